"""A worker's access to the workspace: curves, files, and MLflow's routes for the relay."""

import contextlib
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from oneread.errors import OnereadError, Unreachable
from oneread.platform import outages
from oneread.platform.disk import CHUNK, chunks_of, explained, inside
from oneread.protocol.outcome import Point, Slot
from oneread.registry.api.leases import Lease
from oneread.registry.api.registry import Registry
from oneread.reporting.render.progress import Progress
from oneread.runtime.relay import Reply
from oneread.steps.workspace.session import Place, connect

_STORES_ON_A_WORKER = 4


class WorkspaceStore:
    def __init__(self, place: Place, lease: Lease, registry: Registry) -> None:
        self._place, self._lease, self._registry = place, lease, registry
        self._in_doubt = False
        """Whether the last request that was passed on failed for a reason of the workspace's."""
        self._starting = threading.Lock()
        self._address = place if isinstance(place, str) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _connected, (self._place, self._lease.study, self._lease.token)

    def log(self, slot: Slot, points: list[Point], replace: bool = False) -> None:
        with explained():
            self._registry.files.log(self._lease, slot, points, replace)

    def upload(self, slot: Slot, folder: Path, names: Sequence[str]) -> None:
        with explained():
            for name in names:
                self._registry.files.store(self._lease, slot, name, chunks_of(folder / name))

    def download(self, location: str, names: Sequence[str], folder: Path) -> None:
        download(self._registry, location, names, folder)

    def forward(self, method: str, path: str, headers: Mapping[str, str], body: IO[bytes]) -> Reply:
        """MLflow reports a lost database or bucket, and SQLite's lock, as errors like any other."""
        started, resent = time.monotonic(), False
        while True:
            if self._in_doubt:
                self._registry.leases.renew(self._lease)
                self._registry.ledger.ready()
            body.seek(0)
            status, *_ = reply = self._request(method, path, headers, body)
            self._in_doubt = status >= 500
            # A bucket that has just come back can be read some time before it can be written.
            recovering = status == 503 and time.monotonic() - started < outages.wait_seconds()
            if status < 500 or (resent and not recovering):
                return reply
            time.sleep(1 if resent else 0)
            resent = True

    def _request(
        self, method: str, path: str, headers: Mapping[str, str], body: IO[bytes]
    ) -> Reply:
        import requests

        from oneread.tracking_server.client import http_session

        with self._starting:
            self._address = self._address or self._start_private_server()
        http, is_served = http_session(), isinstance(self._place, str)
        http.trust_env = is_served  # no proxy stands before loopback
        is_large = int(headers.get("Content-Length", 0)) > CHUNK
        try:
            response = http.request(
                method,
                self._address + path,
                headers={**headers, "Accept-Encoding": "identity"},
                data=body if is_large else body.read(),
                stream=True,
                verify=http.verify,
                timeout=(10, 3600),
            )
        except requests.RequestException:
            kind = Unreachable if is_served else OnereadError  # a private server does not return
            raise kind(f"The workspace {self._place} is not answering.") from None
        return response.status_code, response.headers, response.iter_content(CHUNK)

    def _start_private_server(self) -> str:
        command = [sys.executable, "-P", "-m", "oneread.registry.private_server"]
        server = subprocess.Popen(
            [*command, str(self._place)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        weakref.finalize(self, _stop, server)
        assert server.stdout is not None
        if address := server.stdout.readline().strip():
            return str(address)
        raise OnereadError("MLflow's routes could not be started for the task.")


def _stop(server: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(OSError):
        server.communicate()


@lru_cache(_STORES_ON_A_WORKER)  # on a Dask worker, which is sent the store with every job
def _connected(place: Place, study: str, token: str) -> WorkspaceStore:
    registry = connect(place, Progress(True))
    store = WorkspaceStore(place, Lease(study=study, token=token), registry)
    weakref.finalize(store, registry.close)
    return store


def download(registry: Registry, location: str, names: Sequence[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (path := inside(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            registry.files.fetch(location, name, file.write)
