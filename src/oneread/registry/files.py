"""The registry's own, unguarded, access to stored files: in a folder, or in an S3 bucket."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.platform import digests
from oneread.platform.disk import inside, write_files


class FolderFiles:
    """Locations are relative paths, such as `1/RUN_ID/artifacts`."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def repository(self) -> Any:
        from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

        return LocalArtifactRepository(self._root.as_uri())

    @contextlib.contextmanager
    def _local(self, location: str) -> Iterator[Path]:
        yield inside(self._root, location)

    def _put(self, folder: Path, location: str) -> None:
        if folder.is_dir():
            target = inside(self._root, location)
            shutil.copytree(folder, target, dirs_exist_ok=True, copy_function=shutil.copyfile)

    def remove(self, location: str) -> None:
        path = inside(self._root, location)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def listing(self, location: str) -> digests.Listing:
        """Digests of the bytes that are stored now."""
        with self._local(location) as folder:
            return digests.list_folder(folder)

    def read(self, location: str, name: str) -> bytes:
        return inside(self._root, f"{location}/{name}").read_bytes()

    def write(self, location: str, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), files)
            self._put(Path(folder), location)

    def copy(self, source: str, destination: str) -> None:
        with self._local(source) as folder:
            self._put(folder, destination)


class BucketFiles(FolderFiles):
    """The same through MLflow's S3 repository; `root` only holds downloads in passing."""

    def __init__(self, root: Path, uri: str) -> None:
        super().__init__(root)
        self._uri = uri.rstrip("/")

    @cached_property
    def repository(self) -> Any:
        return self._at(self._uri)

    def _at(self, uri: str) -> Any:
        from mlflow.store.artifact.s3_artifact_repo import S3ArtifactRepository

        return S3ArtifactRepository(uri)

    @contextlib.contextmanager
    def _local(self, location: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._root) as folder:
            self._at(f"{self._uri}/{location}").download_artifacts("", folder)
            yield Path(folder)

    def _put(self, folder: Path, location: str) -> None:
        self.repository.log_artifacts(str(folder), location)

    def remove(self, location: str) -> None:
        self.repository.delete_artifacts(location)

    def read(self, location: str, name: str) -> bytes:
        from mlflow.exceptions import MlflowException

        with tempfile.TemporaryDirectory(dir=self._root) as folder:
            try:
                path = self.repository.download_artifacts(f"{location}/{name}", folder)
            except MlflowException as error:
                raise FileNotFoundError(f"{location}/{name}") from error
            return Path(path).read_bytes()
