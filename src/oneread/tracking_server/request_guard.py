"""What every request passes first: login, rights, size, and who the ledger will name."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from anyio import to_thread
from starlette.datastructures import Headers, QueryParams
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oneread.errors import Unreachable
from oneread.protocol.entry import Actor
from oneread.registry.ledger.transaction import ACTOR
from oneread.registry.mlflow import logins
from oneread.tracking_server import limits, pages, routes, wire

_API = r"/(ajax-)?api/\d\.0"
PUBLIC = re.compile(rf"/health|/ready|/favicon\.ico|/static-files/.*|{_API}/mlflow/server-info")
# These run tools, jobs or outbound calls on the machine that holds the vault's key.
CLOSED = re.compile(rf"/gateway/.*|{_API}/(jobs|mlflow/assistant|mlflow/gateway-proxy)(/.*)?")
# MLflow sends some reads by POST. Its GraphQL schema has no writes.
READS = re.compile(
    rf"/graphql|{_API}/mlflow/(users/update-password|experiments/search-datasets"
    r"|(experiments|runs|logged-models|traces|datasets)/search|registered-models/get-latest-versions)"
)


class RequestGuard:
    def __init__(self, app: ASGIApp, rights: Mapping[str, str], authenticate: bool) -> None:
        """`rights` says, by path, what each of oneread's own routes needs."""
        self._app, self._rights, self._authenticate = app, rights, authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        method, path, headers = scope["method"], scope["path"], Headers(scope=scope)
        user = unquote(headers.get(wire.USER_HEADER, "an MLflow client"))[:200]
        host = unquote(headers.get(wire.HOST_HEADER, "")) or (scope.get("client") or ["?"])[0]
        limit, refusal = limits.for_request(method, path), None
        for_browser = "text/html" in headers.get("accept", "")
        if self._authenticate and not (PUBLIC.fullmatch(path) and method in ("GET", "HEAD")):
            user, password = logins.credentials(headers.get("authorization", "")) or ("", "")
            try:
                held = await to_thread.run_sync(logins.rights, user, password) if user else set()
            except Unreachable as error:
                return await _refuse(503, str(error), for_browser)(scope, receive, send)
            reads = method in ("GET", "HEAD", "OPTIONS") or READS.fullmatch(path)
            needed = self._rights.get(path, "read" if reads else "write")
            if not held:
                how = "The user or password is wrong: check" if user else "Log in: set"
                refusal = 401, f"{how} MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            elif needed not in held:
                refusal = 403, f"{user} lacks the right to {needed} on this server. Ask its admin."
        if refusal is None and method == "GET" and _asks_for_endpoints(scope):
            return await JSONResponse({"endpoints": []})(scope, receive, send)
        if refusal is None and CLOSED.fullmatch(re.sub("/+", "/", path)):
            refusal = 404, "oneread's server does not run MLflow's assistant, gateway or jobs."
        if refusal is None and int(headers.get("content-length", 0)) > limit:
            refusal = 413, limits.message(limit)
        if refusal:
            return await _refuse(*refusal, for_browser)(scope, receive, send)
        actor = Actor(user=user, host=host[:200], authenticated=self._authenticate, remote=True)
        token = ACTOR.set(actor)
        try:
            return await self._app(
                scope, limits.counted(receive, limit), _unless_cut_short(scope, send)
            )
        finally:
            ACTOR.reset(token)


def _unless_cut_short(scope: Scope, send: Send) -> Send:
    """MLflow's middleware ends every response properly. Without that end the connection is
    closed, which tells the client to ask again."""
    state = scope.setdefault("state", {})

    async def wrapper(message: Message) -> None:
        is_end = message["type"] == "http.response.body" and not message.get("more_body")
        if not (is_end and state.get(routes.CUT_SHORT)):
            await send(message)

    return wrapper


def _asks_for_endpoints(scope: Scope) -> bool:
    """MLflow's table of runs asks for the gateway's, and would show a refusal as an error."""
    is_proxy = scope["path"] == "/ajax-api/2.0/mlflow/gateway-proxy"
    return is_proxy and "endpoints" in QueryParams(scope["query_string"]).get("gateway_path", "")


def _refuse(status: int, message: str, for_browser: bool) -> Response:
    """A page, or else a form that both MLflow's client and oneread's understand."""
    kind, code = {
        401: ("InputError", "UNAUTHENTICATED"),
        403: ("Refused", "PERMISSION_DENIED"),
        503: ("Unreachable", "TEMPORARILY_UNAVAILABLE"),
    }.get(status, ("InputError", "BAD_REQUEST"))
    challenge = (
        {"WWW-Authenticate": 'Basic realm="mlflow", charset="UTF-8"'} if status == 401 else None
    )
    if for_browser:
        return pages.refusal(status, message, challenge)
    return JSONResponse({"error": kind, "error_code": code, "message": message}, status, challenge)
