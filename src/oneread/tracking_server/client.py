"""The registry of a oneread server, with the interface of an embedded one."""

import contextlib
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlparse

import requests

from oneread.errors import InputError, OnereadError, Unreachable
from oneread.platform import identity
from oneread.platform.disk import CHUNK
from oneread.registry.api.registry import PARTS, Registry
from oneread.registry.mlflow.storage import Access
from oneread.tracking_server import wire

_log = logging.getLogger(__name__)

_CONNECT_SECONDS = 3


def connect(url: str, say: Callable[[str], None]) -> Registry:
    server = Server(url, say)
    parts: dict[str, Any] = {
        name: SimpleNamespace(
            **{key: partial(server.call, method) for key, method in part.routes().items()}
        )
        for name, part in PARTS.items()
    }
    access = Access(tracking_uri=url, artifact_uri=f"{url}/api/2.0/mlflow-artifacts/artifacts")
    return Registry(**parts, access=access, close=server.close, patience=server.patience)


def http_session() -> requests.Session:
    """With this user's name, login and certificate authority."""
    http = requests.Session()
    http.headers[wire.USER_HEADER] = quote(identity.user())
    http.headers[wire.HOST_HEADER] = quote(identity.host())
    http.verify = os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH") or True
    if user := os.environ.get("MLFLOW_TRACKING_USERNAME"):
        http.auth = (user.encode(), os.environ.get("MLFLOW_TRACKING_PASSWORD", "").encode())  # type: ignore[assignment]
    return http


class Server:
    def __init__(self, url: str, say: Callable[[str], None]) -> None:
        if urlparse(url).username:
            raise InputError(
                "Leave the login out of the workspace's URL, where it would be shown and logged.\n"
                "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD instead."
            )
        self._url, self._say = url, say
        self._patient: int | None = None
        self._away = False
        self._met = False
        self._http = http_session()

    @contextlib.contextmanager
    def patience(self) -> Iterator[None]:
        self._patient = threading.get_ident()
        try:
            yield
        finally:
            self._patient = None

    def close(self) -> None:
        self._http.close()

    def call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        call = wire.describe(method)
        arguments = call.signature.bind(None, *args, **options).arguments
        chunks, sink = arguments.pop("chunks", None), arguments.pop("sink", None)
        line = call.arguments.model_construct(**arguments).model_dump_json().encode() + b"\n"
        path = call.path
        if chunks is not None:  # a stream cannot be sent twice
            response = self._post(path, itertools.chain([line], chunks))
        else:
            response = self._retrying(lambda: self._post(path, line, stream=sink is not None))
        if sink is None:
            return dict(call.result.model_validate_json(response.content))["result"]
        with response, self._reaching():
            for chunk in response.iter_content(CHUNK):
                sink(chunk)
        return None

    def _retrying(self, post: Callable[[], requests.Response]) -> requests.Response:
        wait = float(os.environ.get("ONEREAD_WAIT_SECONDS", "600"))
        deadline = time.monotonic() + wait
        while True:
            try:
                response = post()
            except Unreachable:
                # The lease's heartbeat never waits, but it is often the first to notice.
                if self._patient and not self._away:
                    self._away = True
                    self._say(
                        f"The server at {self._url} is not answering. Waiting up to {wait:.0f} s; "
                        "finished cells are kept either way."
                    )
                if self._patient != threading.get_ident() or time.monotonic() > deadline:
                    raise
                time.sleep(1)
            else:
                if self._away:
                    self._away = False
                    self._say("The server is back.")
                return response

    def _post(self, path: str, body: Any, stream: bool = False) -> requests.Response:
        # Hashing a large model can take long, but a server's first answer should not.
        timeout = (_CONNECT_SECONDS, 3600 if self._met else 5)
        if not self._met and path != "journal/head":
            self._post("journal/head", b"{}")
            timeout = (_CONNECT_SECONDS, 3600)
        with self._reaching():
            response = self._http.post(
                f"{self._url}{wire.PREFIX}/{path}",
                data=body,
                stream=stream,
                timeout=timeout,
                verify=self._http.verify,
                allow_redirects=False,
            )
        _log.debug("POST %s answered %d", path, response.status_code)
        if response.status_code != 200:
            raise self._error(response)
        self._met = True
        return response

    def _error(self, response: requests.Response) -> OnereadError:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return wire.unpack(response.json())
        status = response.status_code
        if status in (502, 503, 504):
            return self._unreachable()
        if status in (404, 405) and not self._met:
            return InputError(
                f"{self._url} answers, but it is not a oneread server. A stock MLflow server "
                "cannot be a workspace: it has no ledger or vault, and lets any client move an "
                "alias or overwrite a locked file.\n"
                "Start one with `oneread serve`; it is an MLflow server too."
            )
        hint = "Its log says more."
        hint = "Start it with `--hostname` for this name." if "Host" in response.text else hint
        return OnereadError(
            f"The server at {self._url} answered {status}: {response.text:.200}\n{hint}"
        )

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except requests.exceptions.SSLError as error:
            raise OnereadError(
                f"TLS with {self._url} failed: {error}\n"
                "For a private authority, set MLFLOW_TRACKING_SERVER_CERT_PATH."
            ) from None
        except requests.RequestException:
            raise self._unreachable() from None

    def _unreachable(self) -> Unreachable:
        return Unreachable(
            f"The server at {self._url} is not answering.\n"
            "Start it or correct the URL, and run the same command again. No finished cell is lost."
        )
