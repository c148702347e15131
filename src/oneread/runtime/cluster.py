"""An executor on a Dask scheduler. Each Dask worker hands its jobs to local worker processes, so
a cell runs the same way there as here."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from oneread.errors import InputError, OnereadError
from oneread.platform import identity
from oneread.runtime.jobs import Job
from oneread.runtime.pool import Pool, WorkerLost
from oneread.runtime.runner import Setup

T = TypeVar("T")
GPU = "GPU"
"""The Dask resource that counts a worker's GPUs."""


class Cluster:
    def __init__(self, address: str, setup: Setup, embedded: bool, say: Callable[[str], None]):
        self._client = _connect(address)
        self._key, self._setup = secrets.token_hex(8), setup
        self._only_on = identity.host() if embedded else None
        self._seen: tuple[float, int, bool] = (0.0, 0, False)
        if not self._capacity()[0]:
            say(f"Waiting for a worker to join the scheduler at {address}.")
            self._client.wait_for_workers(1)
            self._seen = (0.0, 0, False)

    def _capacity(self) -> tuple[int, bool]:
        """Slots now, and whether they are GPUs. Workers come and go on a cluster."""
        if time.monotonic() - self._seen[0] > 2:
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            gpus = sum(int(worker["resources"].get(GPU, 0)) for worker in workers)
            threads = sum(worker["nthreads"] for worker in workers)
            self._seen = (time.monotonic(), gpus or threads, bool(gpus) or self._seen[2])
        return self._seen[1:]

    @property
    def slots(self) -> int:
        return max(1, self._capacity()[0])

    def submit(self, job: Job[T]) -> Future[T]:
        on_gpu = self._capacity()[1]
        remote = self._client.submit(
            _RemoteJob(self._key, self._setup, job, on_gpu, self._only_on),
            key=f"oneread-{secrets.token_hex(8)}",
            resources={GPU: 1} if on_gpu else None,
        )
        local: Future[T] = Future()

        def settle(done: Any) -> None:
            try:
                local.set_result(done.result())
            except OnereadError as error:
                local.set_exception(error)
            except BaseException as error:  # Dask gave up on the job, or lost its scheduler
                local.set_exception(WorkerLost(f"Dask lost the job: {error!r:.300}"))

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
            "a tls:// address and a certificate, as docs/team-server.md describes."
        ) from None
    return client


# The state below lives in each Dask worker's process.
_lock = threading.Lock()
_pools: dict[int, tuple[str, Pool]] = {}
"""By slot: the search that last used it, and its worker process."""
_busy: set[int] = set()


class _RemoteJob:
    """A callable, so that Dask does not search its arguments for tasks."""

    def __init__(self, key: str, setup: Setup, job: Job[Any], on_gpu: bool, only_on: str | None):
        self.key, self.setup, self.job, self.on_gpu, self.only_on = key, setup, job, on_gpu, only_on

    def __call__(self) -> Any:
        if self.only_on not in (None, identity.host()):
            raise InputError(
                f"A Dask worker runs on {identity.host()}, and an embedded workspace is safe on "
                "one machine only.\nStart `oneread serve`, and set ONEREAD_WORKSPACE to its URL."
            )
        with _lock:
            slot = min(set(range(len(_busy) + 1)) - _busy)
            key, pool = _pools.get(slot, (None, None))
            if pool is None or key != self.key:
                if pool:
                    pool.close()
                pool = Pool(self.setup, [f"cuda:{slot}" if self.on_gpu else "cpu"])
                _pools[slot] = (self.key, pool)
            _busy.add(slot)
        try:
            return pool.run(self.job)
        finally:
            with _lock:
                _busy.discard(slot)


def _close(key: str) -> None:
    with _lock:
        for slot, (owner, pool) in list(_pools.items()):
            if owner == key:
                del _pools[slot]
                pool.close()
