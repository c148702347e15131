"""A run's files and curves, to and from workers. Unlike MLflow's, these routes take any name."""

from collections.abc import Iterable

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.protocol import events
from oneread.protocol.declaration import SEARCH
from oneread.protocol.outcome import Point, Slot
from oneread.protocol.state import State, arm_of
from oneread.registry.api import leases
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Reading
from oneread.registry.mlflow import runs
from oneread.registry.target.vault import Sink


class Files(Routes):
    @route("files/store", "write")
    def store(self, lease: Lease, slot: Slot, name: str, chunks: Iterable[bytes]) -> None:
        """Add a file to a run that is still open."""
        with self.storage.file_lock(slot.run_id):
            with self.storage.ledger.reading() as tx:
                _require_open(tx, lease, slot)
            self.storage.files.put(slot.location, name, chunks)

    @route("files/log", "write")
    def log(self, lease: Lease, slot: Slot, points: list[Point], replace: bool = False) -> None:
        """With `replace`, the run first loses the points that it has."""
        with self.storage.ledger.writing() as tx:
            _require_open(tx, lease, slot)
            if replace:
                runs.clear(tx, slot.run_id, [])
            runs.add_points(tx, slot.run_id, points)

    @route("files/names", "read")
    def names(self, location: str) -> list[str]:
        self._require_study(location)
        return self.storage.files.names(location)

    @route("files/fetch", "read")
    def fetch(self, location: str, name: str, sink: Sink) -> None:
        self._require_study(location)
        try:
            for chunk in self.storage.files.chunks(location, name):
                sink(chunk)
        except FileNotFoundError:
            raise VerificationError(
                f"{name} is missing from {location}.\nRun `oneread verify`, and restore it."
            ) from None

    @route("files/replaced", "read")
    def replaced(self, study: str) -> int:
        """The bytes that `prune_replaced` would free."""
        with self.storage.ledger.reading() as tx:
            checkpoints = _replaced_checkpoints(tx.state(study))
        files = self.storage.files
        return sum(
            files.size(folder, name)
            for folder, names in checkpoints.values()
            for name in names.intersection(files.names(folder))
        )

    @route("files/prune-replaced", "write")
    def prune_replaced(self, lease: Lease) -> None:
        """Delete the checkpoints of the search's runs that an amendment has replaced."""
        with self.storage.ledger.writing() as tx:
            checkpoints = _replaced_checkpoints(state := leases.require(tx, lease))
            if new := [run_id for run_id in checkpoints if run_id not in state.pruned]:
                tx.append(lease.study, events.Pruned(runs=new))
        # After the entry, and every time: a crash in between leaves files that the next call takes.
        for folder, names in checkpoints.values():
            for name in names:
                self.storage.files.remove(f"{folder}/{name}")

    def _require_study(self, location: str) -> None:
        with self.storage.ledger.reading() as tx:
            experiment, *rest = location.split("/")
            if ".." in rest or not tx.is_frozen("experiment", experiment):
                raise InputError(f"{location} is not among a study's files.")


def _replaced_checkpoints(state: State) -> dict[str, tuple[str, set[str]]]:
    """By run, the model's folder and the names of the checkpoint's files in it."""
    return {
        result.run_id: (
            f"{runs.location(state.experiment, result.run_id)}/model",
            set(digests.split_parts(result.files)["checkpoint"]),
        )
        for result in state.results.values()
        if result.cell.group == SEARCH
        and arm_of(result.cell) not in state.arms
        and not state.is_tuning  # an earlier finalist may be one again
    }


def _require_open(tx: Reading, lease: Lease, slot: Slot) -> None:
    leases.require_holder(tx, lease)
    if runs.study_of(tx, slot) != lease.study or tx.is_frozen("run", slot.run_id):
        raise Refused(f"Run {slot.run_id} is not an open run of `{lease.study}`.")
