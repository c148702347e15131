"""A workspace's files in an S3 bucket, through MLflow's own client for it."""

import contextlib
import hashlib
import io
import mimetypes
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from oneread.errors import OnereadError
from oneread.platform import digests, outages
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
        from botocore.exceptions import ClientError
        from mlflow.store.artifact.s3_artifact_repo import S3ArtifactRepository

        self.repository: Any = S3ArtifactRepository(uri.rstrip("/"))
        # A request's body can be read only by the thread that serves the request.
        self._in_order = TransferConfig(use_threads=False, multipart_chunksize=16 * CHUNK)
        self._bucket, _, self._prefix = f"{uri.rstrip('/')}/".removeprefix("s3://").partition("/")
        with self._client() as s3:
            try:
                s3.head_bucket(Bucket=self._bucket)
            except ClientError as error:
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status == 403:  # keys that are limited to a prefix may not ask about the bucket
                    self.require_ready()
                    return
                if status != 404:
                    raise
                # S3 wants to be told every region but its first, and refuses to be told that one.
                region = s3.meta.region_name
                place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
                is_first = region in (None, "us-east-1", "aws-global")
                s3.create_bucket(Bucket=self._bucket, **({} if is_first else place))

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        """Only a request that is wrong in itself is not worth sending again later."""
        from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

        try:
            yield self.repository._get_s3_client()
        except (BotoCoreError, ClientError) as error:
            response = getattr(error, "response", None) or {}
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            passing = response.get("Error", {}).get("Code") in ("ExpiredToken", "RequestTimeout")
            if isinstance(error, ParamValidationError) or (status == 400 and not passing):
                raise OnereadError(
                    f"The bucket `{self._bucket}` refused a request: {error}\n"
                    "Check AWS_DEFAULT_REGION and MLFLOW_S3_UPLOAD_EXTRA_ARGS."
                ) from None
            raise outages.unreachable(
                f"The bucket `{self._bucket}` cannot be used: {outages.first_line(error)}",
                "Check it and the server's MLFLOW_S3_ENDPOINT_URL and AWS_ keys",
            ) from None

    def require_ready(self) -> None:
        with self._client() as s3:
            s3.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)

    def _object(self, location: str, name: str) -> dict[str, str]:
        inside(Path("/bucket"), name)
        return {"Bucket": self._bucket, "Key": self._prefix + posixpath.join(location, name)}

    def _upload_arguments(self, name: str) -> dict[str, Any]:
        """As for MLflow's own uploads: the content's type, and MLFLOW_S3_UPLOAD_EXTRA_ARGS."""
        return {
            "ContentType": mimetypes.guess_type(name)[0] or "application/octet-stream",
            **self.repository._bucket_owner_params,
            **(self.repository.get_s3_file_upload_extra_args() or {}),
        }

    def names(self, location: str) -> list[str]:
        start = f"{self._prefix}{location}/"
        with self._client() as s3:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=start)
            keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return sorted(key.removeprefix(start) for key in keys if not key.endswith("/"))

    def listing(self, location: str) -> digests.Listing:
        found = {}
        for name in self.names(location):
            digest = hashlib.sha256()
            for chunk in self.chunks(location, name):
                digest.update(chunk)
            found[name] = digest.hexdigest()
        return found

    def read(self, location: str, name: str) -> bytes:
        return b"".join(self.chunks(location, name))

    def chunks(self, location: str, name: str) -> Iterator[bytes]:
        with self._client() as s3:
            try:
                yield from s3.get_object(**self._object(location, name))["Body"].iter_chunks(CHUNK)
            except s3.exceptions.NoSuchKey:
                raise FileNotFoundError(f"{location}/{name}") from None

    def size(self, location: str, name: str) -> int:
        with self._client() as s3:
            try:
                return int(s3.head_object(**self._object(location, name))["ContentLength"])
            except s3.exceptions.ClientError as error:
                if error.response["Error"]["Code"] == "404":
                    raise FileNotFoundError(f"{location}/{name}") from None
                raise

    def put(self, location: str, name: str, chunks: Iterable[bytes]) -> None:
        stream = io.BufferedReader(_Stream(iter(chunks)), CHUNK)
        with self._client() as s3:
            s3.upload_fileobj(
                stream,
                **self._object(location, name),
                ExtraArgs=self._upload_arguments(name),
                Config=self._in_order,
            )

    def sync(self, location: str) -> None:
        """S3 has an object for good once it has answered."""

    def write(self, location: str, files: Mapping[str, bytes]) -> None:
        with self._client() as s3:
            for name, content in files.items():
                extra = self._upload_arguments(name)
                s3.put_object(**self._object(location, name), Body=content, **extra)

    def copy(self, source: str, destination: str) -> None:
        with self._client() as s3:
            for name in self.names(source):
                extra = self._upload_arguments(name)
                s3.copy(
                    self._object(source, name), **self._object(destination, name), ExtraArgs=extra
                )

    def remove(self, location: str) -> None:
        with self._client():
            self.repository.delete_artifacts(location)
