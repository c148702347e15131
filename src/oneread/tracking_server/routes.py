"""The registry's methods as routes."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any

from anyio import from_thread, to_thread
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from oneread.errors import InputError, OnereadError, Unreachable
from oneread.platform import outages
from oneread.platform.disk import explained
from oneread.registry.api.route import Routes
from oneread.registry.storage import Storage
from oneread.tracking_server import limits, wire

_log = logging.getLogger(__name__)

CUT_SHORT = "oneread_cut_short"
"""In a request's state: its download failed part of the way, and must not end as if whole."""


def table(parts: list[Routes]) -> dict[str, "Endpoint"]:
    """By path."""
    return {
        f"{wire.PREFIX}/{wire.describe(method).path}": Endpoint(part, method)
        for part in parts
        for method in part.routes().values()
    }


def as_routes(endpoints: Mapping[str, "Endpoint"]) -> list[Route]:
    return [Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()]


def readiness(storage: Storage) -> Route:
    """MLflow's `/health` says only that the process runs. This needs no login either."""

    def ready(_: Request) -> Response:
        try:
            storage.require_ready()
        except Unreachable as error:  # the detail names hosts and users
            return PlainTextResponse(outages.first_line(error).partition(": ")[0], 503)
        return PlainTextResponse("OK")

    return Route("/ready", ready)


class Endpoint:
    def __init__(self, part: Routes, method: Callable[..., Any]) -> None:
        self._part, self._method = part, method
        self.right: str = method.right  # type: ignore[attr-defined]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, body = wire.describe(self._method), Request(scope, receive).stream()
        streaming = False

        async def forward(chunk: bytes) -> None:
            nonlocal streaming
            if not streaming:
                streaming = True
                await send({"type": "http.response.start", "status": 200, "headers": []})
            await send({"type": "http.response.body", "body": chunk, "more_body": True})

        def run(line: bytes, rest: bytes) -> Response:
            try:
                arguments = dict(call.arguments.model_validate_json(line))
            except ValidationError as error:
                raise InputError(
                    f"The server cannot read the request ({error.errors()[0]['msg']}).\n"
                    "Use the same release of oneread as the server."
                ) from None
            arguments |= {"chunks": _pull(rest, body)} if call.uploads else {}
            arguments |= (
                {"sink": lambda chunk: from_thread.run(forward, chunk)} if call.downloads else {}
            )
            with explained():
                result = self._method(self._part, **arguments)
            if call.downloads:
                return Response()
            text = call.result.model_construct(result=result).model_dump_json()
            return Response(text, media_type="application/json")

        try:
            response = await to_thread.run_sync(run, *await _first_line(body))
        except OnereadError as error:
            response = JSONResponse(*wire.pack(error))
        except (ClientDisconnect, HTTPException):
            raise
        except Exception as error:
            _log.exception("%s failed", call.path)
            cause = f"{type(error).__name__}: {outages.first_line(error)}"
            failure = OnereadError(f"The server failed at {call.path} with {cause}\nSee its log.")
            response = JSONResponse(wire.pack(failure)[0], 500)
        if streaming:
            # After any other error the client's check of its digests has the better message.
            scope["state"][CUT_SHORT] = response.status_code >= 500
            await send({"type": "http.response.body", "body": b""})
        else:
            await response(scope, receive, send)


async def _first_line(body: AsyncIterator[bytes]) -> tuple[bytes, bytes]:
    line = bytearray()
    async for chunk in body:
        start, newline, rest = chunk.partition(b"\n")
        line += start
        if len(line) > limits.REGISTRY_BYTES:
            raise InputError(limits.message(limits.REGISTRY_BYTES))
        if newline:
            return bytes(line), rest
    return bytes(line), b""


def _pull(first: bytes, body: AsyncIterator[bytes]) -> Iterator[bytes]:
    async def more() -> bytes | None:
        return await anext(body, None)

    yield first
    while (chunk := from_thread.run(more)) is not None:
        yield chunk
