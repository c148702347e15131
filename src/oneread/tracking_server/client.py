"""The registry of a oneread server, with the interface of an embedded one."""

import configparser
import contextlib
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlparse

import requests

from oneread.errors import InputError, OnereadError, Unreachable
from oneread.platform import identity, outages
from oneread.platform.disk import CHUNK
from oneread.registry.api.registry import PARTS, Registry
from oneread.registry.storage import Access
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
    """With this user's name, and the login and certificates that MLflow's client would use."""
    http, variables = requests.Session(), os.environ
    http.headers[wire.USER_HEADER] = quote(identity.user())
    http.headers[wire.HOST_HEADER] = quote(identity.host())
    http.verify = variables.get("MLFLOW_TRACKING_SERVER_CERT_PATH") or True
    if variables.get("MLFLOW_TRACKING_INSECURE_TLS", "").lower() in ("true", "1"):
        http.verify = False
    http.cert = variables.get("MLFLOW_TRACKING_CLIENT_CERT_PATH") or None
    saved = _saved_login()
    user, password = (
        variables.get(name) or saved.get(name.lower(), "")
        for name in ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
    )
    if user:
        http.auth = (user.encode(), password.encode())  # type: ignore[assignment]
    elif token := variables.get("MLFLOW_TRACKING_TOKEN"):  # for a proxy in front of the server
        http.headers["Authorization"] = f"Bearer {token}"
    return http


def _saved_login() -> dict[str, str]:
    path, config = Path("~/.mlflow/credentials").expanduser(), configparser.ConfigParser()
    try:
        config.read(path)
        return dict(config["mlflow"]) if "mlflow" in config else {}
    except (configparser.Error, UnicodeError):  # its text would quote the password
        raise InputError(
            f"{path} cannot be read.\nIt takes a line `[mlflow]`, and then "
            "`mlflow_tracking_username = …` and `mlflow_tracking_password = …`, with `%` as `%%`."
        ) from None


class Server:
    def __init__(self, url: str, say: Callable[[str], None]) -> None:
        if urlparse(url).username:
            raise InputError(
                "Leave the login out of the workspace's URL, where it would be shown and logged.\n"
                "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD instead."
            )
        self._url, self._notices = url, outages.Notices(say)
        self._patient: set[int] = set()
        self._met = False
        self._http = http_session()

    @contextlib.contextmanager
    def patience(self) -> Iterator[None]:
        self._patient.add(threading.get_ident())
        try:
            yield
        finally:
            self._patient.discard(threading.get_ident())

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
            response = self._retrying(path, line, stream=sink is not None)
        if sink is None:
            return dict(call.result.model_validate_json(response.content))["result"]
        with response, self._reaching():
            for chunk in response.iter_content(CHUNK):
                sink(chunk)
        return None

    def _retrying(self, path: str, line: bytes, stream: bool) -> requests.Response:
        started = time.monotonic()
        while True:
            try:
                response = self._post(path, line, stream)
            except Unreachable as error:
                # Only a study's thread waits, but the lease's heartbeat often notices first.
                if self._patient:
                    self._notices.failed(path, error)
                waited = time.monotonic() - started
                if threading.get_ident() not in self._patient or waited > outages.wait_seconds():
                    raise
                time.sleep(1)
            else:
                self._notices.answered(path)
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
            if self._met:  # the certificates have worked, so a proxy has dropped the connection
                raise self._unreachable() from None
            raise OnereadError(
                f"TLS with {self._url} failed: {error}\n"
                "For a private authority, set MLFLOW_TRACKING_SERVER_CERT_PATH; for a certificate "
                "of your own, MLFLOW_TRACKING_CLIENT_CERT_PATH."
            ) from None
        except requests.RequestException:
            raise self._unreachable() from None

    def _unreachable(self) -> Unreachable:
        return outages.unreachable(
            f"The server at {self._url} is not answering", "Start it or correct the URL"
        )
