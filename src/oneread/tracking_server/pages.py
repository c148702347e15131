"""The routes of the pages for people. What they show is handed in from above."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from oneread.registry.mlflow import addresses

_HTML = "text/html"


@dataclass(frozen=True)
class Reply:
    text: str
    policy: str
    """Its Content-Security-Policy."""
    status: int = 200
    version: str = ""
    """Changes whenever the page would."""
    media_type: str = _HTML
    """Any other is a file to download."""


class Pages(Protocol):
    """`known` is the version that the reader has. None says that it is still current."""

    def studies(self, query: Mapping[str, str], known: str) -> Reply | None: ...

    def study(self, name: str, query: Mapping[str, str], known: str) -> Reply | None: ...

    def entrance(self) -> Reply:
        """MLflow's page. Without a query or a fragment it leads on to the studies."""


def as_routes(pages: Pages) -> list[Route]:
    def studies(request: Request) -> Response:
        return _respond(pages.studies(request.query_params, _known(request)))

    def study(request: Request) -> Response:
        name = request.path_params["name"].rstrip("/")
        if not name:
            return studies(request)
        return _respond(pages.study(name, request.query_params, _known(request)))

    return [
        Route(addresses.STUDIES, studies),
        Route(addresses.STUDIES + "/{name:path}", study),
        Route("/", lambda _: _respond(pages.entrance())),
    ]


def refusal(status: int, message: str, headers: Mapping[str, str] | None) -> Response:
    """For someone who may not see any page."""
    title = {401: "Log in", 503: "Not available"}.get(status, "Refused")
    if status == 401:
        message = (
            "This server needs a user name and a password, and it has none that match. Reload the "
            "page to try again, or ask the server's admin for a login."
        )
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{title} · oneread</title>'
        '<body style="font:17px/1.5 system-ui;max-width:34rem;margin:20vh auto;padding:0 1rem">'
        f"<h1>{title}</h1><p>{html.escape(message)}</p></body></html>"
    )
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(page, status, {**(headers or {}), **policy})


def _known(request: Request) -> str:
    # A proxy that compresses marks the tag as weak.
    return request.headers.get("if-none-match", "").removeprefix("W/").strip('"')


def _respond(reply: Reply | None) -> Response:
    # Not stored, so that no page outlasts its login. The page's script sends its version itself.
    headers = {"Cache-Control": "no-store"}
    if reply is None:
        return Response(status_code=304, headers=headers)
    headers["Content-Security-Policy"] = f"{reply.policy}; frame-ancestors 'none'"
    if reply.version:
        headers["ETag"] = f'"{reply.version}"'
    if reply.media_type != _HTML:
        headers["Content-Disposition"] = "attachment"
    return Response(reply.text, reply.status, headers, f"{reply.media_type}; charset=utf-8")
