"""How large a request may be."""

import os

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from oneread.tracking_server import wire

MLFLOW_BYTES = 32 * 10**6
REGISTRY_BYTES = 256 * 10**6
"""Enough for the inventory of a million files."""


def for_request(method: str, path: str) -> int:
    uploading = method == "PUT" and "/mlflow-artifacts/artifacts/" in path
    if uploading or path in (f"{wire.PREFIX}/targets/seal", f"{wire.PREFIX}/files/store"):
        return int(float(os.environ.get("ONEREAD_MAX_UPLOAD_GB", "100")) * 10**9)
    return REGISTRY_BYTES if path.startswith(wire.PREFIX) else MLFLOW_BYTES


def message(limit: int) -> str:
    return f"The request is over this server's limit of {limit / 1e6:,.0f} MB for its kind."


def counted(receive: Receive, limit: int) -> Receive:
    """For a body that does not state its length."""
    total = 0

    async def wrapper() -> Message:
        nonlocal total
        event = await receive()
        total += len(event.get("body", b""))
        if total > limit:
            raise HTTPException(413, message(limit))
        return event

    return wrapper
