"""An executor on a Dask scheduler. Each Dask worker hands its jobs to a pool of its own, so a cell
runs the same way there as here."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from oneread.errors import InputError, OnereadError
from oneread.platform import identity
from oneread.runtime.crash import JobLost
from oneread.runtime.environment.devices import GpuPool
from oneread.runtime.jobs import Job
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup

T = TypeVar("T")
GPU = "GPU"
"""The Dask resource that counts a worker's GPUs."""
CPU = "CPU"
"""The one that counts its cores, where cells take several."""


class Cluster:
    def __init__(self, address: str, setup: Setup, embedded: bool, say: Callable[[str], None]):
        self._client = _connect(address)
        self._key, self._setup = secrets.token_hex(8), setup
        self._only_on = identity.host() if embedded else None
        self._seen_at, self._slots = 0.0, 0
        self._needs: dict[str, int] = {}
        if not self._client.scheduler_info(n_workers=-1)["workers"]:
            say(f"Waiting for a worker to join the scheduler at {address}.")
            self._client.wait_for_workers(1)
        self._look()
        if not self._slots:
            self._client.close()
            raise InputError(
                "No Dask worker has the cores or GPUs that `resources:` asks for a cell.\n"
                "Start them with enough `--nthreads`, and with `--resources GPU=N`."
            )

    def _look(self) -> None:
        """Workers come and go on a cluster."""
        if time.monotonic() - self._seen_at < 2:
            return
        workers = list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        wanted = self._setup.resources
        declared = {name for worker in workers for name in worker["resources"]} | set(self._needs)
        self._needs = {}
        if wanted.gpus or (GPU in declared and wanted.gpus is None):
            self._needs[GPU] = wanted.gpus or 1
        if wanted.cpus and CPU in declared:
            self._needs[CPU] = wanted.cpus
        self._slots = sum(map(self._room_on, workers))
        self._seen_at = time.monotonic()

    def _room_on(self, worker: dict[str, Any]) -> int:
        by_resource = [worker["resources"].get(name, 0) // n for name, n in self._needs.items()]
        return int(min(by_resource or [worker["nthreads"] // (self._setup.resources.cpus or 1)]))

    @property
    def slots(self) -> int:
        self._look()
        return max(1, self._slots)

    def submit(self, job: Job[T]) -> Future[T]:
        remote = self._client.submit(
            _RemoteJob(self._key, self._setup, job, self._needs.get(GPU, 0), self._only_on),
            key=f"oneread-{secrets.token_hex(8)}",
            resources=dict(self._needs) or None,
        )
        local: Future[T] = Future()

        def settle(done: Any) -> None:
            try:
                local.set_result(done.result())
            except OnereadError as error:
                local.set_exception(error)
            except BaseException as error:  # Dask gave up on the job, or lost its scheduler
                local.set_exception(JobLost(f"Dask lost the job: {error!r:.300}"))

        remote.add_done_callback(settle)
        local.add_done_callback(lambda _: remote.release())  # holds `remote` until then
        return local

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._client.status == "running":
                self._client.run(_close, self._key, on_error="ignore")
        finally:
            self._client.close()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("`--scheduler` needs the extra `dask`: `pip install '.[dask]'`.") from None
    # Made in two steps, so that one which fails to connect can be closed. Left to the end of the
    # process, it would hang there and print a traceback.
    client: Any = Client.__new__(Client)
    try:
        client.__init__(address, timeout=5, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        with contextlib.suppress(AttributeError, OSError):
            client.close()
        raise OnereadError(
            f"Cannot reach a Dask scheduler at {address}: {error}\n"
            "Start one with `dask scheduler`, or leave out `--scheduler`. One that uses TLS needs "
            "a tls:// address and a certificate, as docs/clusters.md describes."
        ) from None
    return client


# The state below lives in each Dask worker's process.
_lock = threading.Lock()
_gpus = GpuPool()
_idle: list[tuple[str, str, Pool]] = []
"""Worker processes between two jobs: the search that each belongs to, and its devices."""


class _RemoteJob:
    """A callable, so that Dask does not search its arguments for tasks."""

    def __init__(self, key: str, setup: Setup, job: Job[Any], gpus: int, only_on: str | None):
        self.key, self.setup, self.job, self.gpus, self.only_on = key, setup, job, gpus, only_on

    def __call__(self) -> Any:
        if self.only_on not in (None, identity.host()):
            raise InputError(
                f"A Dask worker runs on {identity.host()}, and an embedded workspace is safe on "
                "one machine only.\nStart `oneread serve`, and set ONEREAD_WORKSPACE to its URL."
            )
        with _gpus.slot(self.gpus) as slot:
            pool = self._take_pool(slot)
            try:
                return pool.run(self.job)
            finally:
                with _lock:
                    _idle.append((self.key, slot, pool))

    def _take_pool(self, slot: str) -> Pool:
        """A new one takes the place of another search's, whose coordinator may have been killed."""
        with _lock:
            own = [entry for entry in _idle if entry[:2] == (self.key, slot)]
            others = [entry for entry in _idle if entry[0] != self.key]
            if taken := next(iter(own + others), None):
                _idle.remove(taken)
        if own:
            return own[0][2]
        if taken:
            taken[2].close()
        return Pool(self.setup, [slot])


def _close(key: str) -> None:
    with _lock:
        closing = [pool for owner, _, pool in _idle if owner == key]
        _idle[:] = [entry for entry in _idle if entry[0] != key]
    for pool in closing:
        pool.close()
