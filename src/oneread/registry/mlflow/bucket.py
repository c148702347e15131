"""A workspace's files in an S3 bucket, through MLflow's own client for it."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from oneread.errors import OnereadError
from oneread.platform import digests
from oneread.platform.disk import CHUNK, inside


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._pending = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size


class BucketFiles:
    def __init__(self, uri: str) -> None:
        """The bucket is created if it does not exist."""
        if "AWS_ACCESS_KEY_ID" in os.environ:  # with keys given, boto3 need not look for any
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        from boto3.s3.transfer import TransferConfig
        from botocore.exceptions import BotoCoreError, ClientError
        from mlflow.store.artifact.s3_artifact_repo import S3ArtifactRepository

        self.repository: Any = S3ArtifactRepository(uri.rstrip("/"))
        # A request's body can be read only by the thread that serves the request.
        self._in_order = TransferConfig(use_threads=False, multipart_chunksize=16 * CHUNK)
        self._bucket, _, self._prefix = f"{uri.rstrip('/')}/".removeprefix("s3://").partition("/")
        try:
            try:
                self._s3.head_bucket(Bucket=self._bucket)
            except ClientError:
                self._s3.create_bucket(Bucket=self._bucket)
        except (BotoCoreError, ClientError) as error:
            raise OnereadError(
                f"The bucket `{self._bucket}` cannot be used: {error}\n"
                "Check MLFLOW_S3_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None

    @property
    def _s3(self) -> Any:
        return self.repository._get_s3_client()

    def _object(self, location: str, name: str) -> dict[str, str]:
        inside(Path("/bucket"), name)
        return {"Bucket": self._bucket, "Key": f"{self._prefix}{location}/{name}"}

    def _names(self, location: str) -> Iterator[str]:
        start = f"{self._prefix}{location}/"
        for page in self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=start
        ):
            keys = (item["Key"] for item in page.get("Contents", []))
            yield from (key.removeprefix(start) for key in keys if not key.endswith("/"))

    def names(self, location: str) -> list[str]:
        return sorted(self._names(location))

    def listing(self, location: str) -> digests.Listing:
        found = {}
        for name in self._names(location):
            digest = hashlib.sha256()
            for chunk in self.chunks(location, name):
                digest.update(chunk)
            found[name] = digest.hexdigest()
        return found

    def read(self, location: str, name: str) -> bytes:
        return b"".join(self.chunks(location, name))

    def chunks(self, location: str, name: str) -> Iterator[bytes]:
        try:
            yield from self._s3.get_object(**self._object(location, name))["Body"].iter_chunks(
                CHUNK
            )
        except self._s3.exceptions.NoSuchKey:
            raise FileNotFoundError(f"{location}/{name}") from None

    def size(self, location: str, name: str) -> int:
        try:
            return int(self._s3.head_object(**self._object(location, name))["ContentLength"])
        except self._s3.exceptions.ClientError as error:
            if error.response["Error"]["Code"] == "404":
                raise FileNotFoundError(f"{location}/{name}") from None
            raise

    def put(self, location: str, name: str, chunks: Iterable[bytes]) -> None:
        extra = self.repository.get_s3_file_upload_extra_args()
        stream = io.BufferedReader(_Stream(iter(chunks)), CHUNK)
        self._s3.upload_fileobj(
            stream, **self._object(location, name), ExtraArgs=extra, Config=self._in_order
        )

    def sync(self, location: str) -> None:
        """S3 has an object for good once it has answered."""

    def write(self, location: str, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self._s3.put_object(**self._object(location, name), Body=content)

    def copy(self, source: str, destination: str) -> None:
        for name in self._names(source):
            self._s3.copy(self._object(source, name), **self._object(destination, name))

    def remove(self, location: str) -> None:
        self.repository.delete_artifacts(location)
