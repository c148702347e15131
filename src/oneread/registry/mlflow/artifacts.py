"""A workspace's files as an MLflow artifact repository that will not touch what is frozen.

It offers no multipart or presigned uploads, so every write passes through `_allowed`.
"""

import contextlib
import os
import posixpath
from collections.abc import AsyncIterable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from anyio import from_thread, to_thread
from mlflow.entities import FileInfo
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import TEMPORARILY_UNAVAILABLE
from mlflow.store.artifact.artifact_repo import ArtifactRepository, StreamUploadMixin
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from oneread.errors import Unreachable
from oneread.platform.disk import CHUNK
from oneread.registry.mlflow import guards, serving
from oneread.registry.mlflow.bucket import BucketFiles

if TYPE_CHECKING:
    from oneread.registry.storage import Storage


class GuardedArtifacts(ArtifactRepository, StreamUploadMixin):
    def __init__(
        self,
        storage: "Storage",
        location: str,
        artifact_uri: str,
        tracking_uri: str | None,
        registry_uri: str | None,
    ):
        super().__init__(artifact_uri, tracking_uri, registry_uri)
        self._storage, self._location = storage, location
        files, folder = self._storage.files, self._storage.folder / "artifacts"
        self._inner: Any = (
            files.repository
            if isinstance(files, BucketFiles)
            else LocalArtifactRepository(folder.as_uri())
        )

    def _path(self, *steps: str | None) -> str:
        parts = [p for step in (self._location, *steps) for p in (step or "").split("/")]
        if any(part == ".." or "\\" in part for part in parts):
            raise serving.refusal("An artifact path may not hold `..` or a backslash.")
        return "/".join(part for part in parts if part not in ("", "."))

    @contextlib.contextmanager
    def _allowed(self, path: str) -> Iterator[None]:
        # Lower case, because on macOS and Windows both spellings are one file.
        experiment, owner, model = [*path.lower().split("/"), "", ""][:3]
        with self._storage.ledger.reading() as tx:
            ours = not experiment or tx.is_frozen("experiment", experiment)
            if ours and owner == "models" and model:
                owner = guards.source_run(tx, model) or model
        if not ours:
            yield
            return
        with self._storage.file_lock(owner):
            with self._storage.ledger.reading() as tx:
                if owner in ("", "oneread", "models") or tx.is_frozen("run", owner):
                    raise serving.refusal(
                        f"Refused by oneread. `{path or '/'}` holds files that are on the record."
                    )
            yield

    def log_artifact(self, local_file: str, artifact_path: str | None = None) -> None:
        with self._allowed(self._path(artifact_path, Path(local_file).name)):
            self._inner.log_artifact(local_file, self._path(artifact_path) or None)

    def log_artifact_from_stream(
        self, stream: BinaryIO, artifact_file_name: str, artifact_path: str | None = None
    ) -> None:
        self._put(iter(partial(stream.read, CHUNK), b""), artifact_file_name, artifact_path)

    async def log_artifact_from_async_stream(
        self,
        chunks: AsyncIterable[bytes],
        artifact_file_name: str,
        artifact_path: str | None = None,
    ) -> None:
        """A server stores an upload as it arrives, so that its client never waits in silence."""
        body = aiter(chunks)

        async def more() -> bytes | None:
            return await anext(body, None)

        def pulled() -> Iterator[bytes]:
            while (chunk := from_thread.run(more)) is not None:
                yield chunk

        await to_thread.run_sync(self._put, pulled(), artifact_file_name, artifact_path)

    def _put(self, chunks: Iterable[bytes], name: str, artifact_path: str | None) -> None:
        path = self._path(artifact_path, posixpath.basename(name))
        try:
            with self._allowed(path):
                self._storage.files.put(*posixpath.split(path), chunks)
        except Unreachable as error:  # as a 503, which MLflow's clients retry
            raise MlflowException(str(error), TEMPORARILY_UNAVAILABLE) from None

    def log_artifacts(self, local_dir: str, artifact_path: str | None = None) -> None:
        for parent, _, files in os.walk(local_dir, followlinks=True):
            folder = posixpath.join(
                artifact_path or "", Path(parent).relative_to(local_dir).as_posix()
            )
            for name in files:
                self.log_artifact(str(Path(parent, name)), folder)

    def delete_artifacts(self, artifact_path: str | None = None) -> None:
        path = self._path(artifact_path)
        with self._allowed(path):
            # Not MLflow's: it decodes `%31` once more, after the check above has seen the path.
            self._storage.files.remove(path)

    def list_artifacts(self, path: str | None = None) -> list[FileInfo]:
        start = len(self._location) + bool(self._location)
        found = self._inner.list_artifacts(self._path(path) or None)
        return [FileInfo(info.path[start:], info.is_dir, info.file_size) for info in found]

    def _download_file(self, remote_file_path: str, local_path: str) -> None:
        self._inner._download_file(self._path(remote_file_path), local_path)

    def get_local_path(self, artifact_path: str) -> Any:
        return self._inner.get_local_path(self._path(artifact_path))
