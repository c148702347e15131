"""Which workspace a `oneread+` URI means."""

from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlparse

import sqlalchemy as sa

from oneread.errors import OnereadError
from oneread.registry.mlflow.serving import refusal, served
from oneread.registry.storage import DATABASE, SCHEME, Storage


def by_database(uri: str, by_server: bool = False) -> Storage:
    if uri.startswith(f"{SCHEME}sqlite") and "?" in uri and uri.endswith(f"/{DATABASE}"):
        raise refusal(
            "With SQLAlchemy 2.0, MLflow cannot open a workspace whose path has a `?`. Rename the "
            "folder, or install SQLAlchemy 2.1."
        )
    for storage in served:
        if uri == storage.access.tracking_uri:
            return storage
    url = sa.make_url(uri.removeprefix(SCHEME))
    if by_server or url.get_backend_name() != "sqlite":
        raise refusal(
            "This workspace is served by `oneread serve` or `oneread ui`, which guard its files "
            "too. Start one, and point MLflow at its URL."
        )
    path = Path(url.database or "").absolute()
    if path.name != DATABASE or not path.is_file():
        raise refusal(
            f"{path} is not a workspace's {DATABASE}. `oneread status --full` prints the URI."
        )
    return _open(path.parent, path.stat().st_ino)


def by_artifacts(uri: str) -> tuple[Storage, str]:
    """The workspace, and the location inside its artifacts."""
    path = Path(unquote(urlparse(uri).path))
    if ".." not in PurePosixPath(path).parts:
        # From the top, so that an uploaded file cannot pass for a workspace.
        for root in (*reversed(path.parents), path):
            if root.name == "artifacts":
                location = "/".join(path.relative_to(root).parts)
                for storage in served:
                    if storage.folder == root.parent:
                        return storage, location
                if not served and (database := root.parent / DATABASE).is_file():
                    return _open(root.parent, database.stat().st_ino), location
    raise refusal(f"{uri} is not inside a workspace's artifacts.")


@cache
def _open(folder: Path, inode: int) -> Storage:
    """The inode is in the cache's key, so that a workspace made anew is opened anew."""
    try:
        return Storage(folder)
    except OnereadError as error:
        raise refusal(str(error)) from None
