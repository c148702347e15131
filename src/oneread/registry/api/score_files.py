"""The scores by example that a study's cells have stored."""

from oneread.errors import VerificationError
from oneread.protocol import examples
from oneread.protocol.events import Frozen, ReadFile
from oneread.protocol.state import State
from oneread.registry.files import FileStore
from oneread.registry.mlflow import runs

CACHE: examples.Cache = {}
"""For the rounds of a search, and keyed by the files' digests. The lock and `verify` do without
it, so that they read every file."""


def reader(files: FileStore, state: State) -> ReadFile:
    def read(run: Frozen, name: str) -> bytes:
        try:
            return files.read(runs.location(state.experiment, run.run_id), name)
        except FileNotFoundError:
            raise VerificationError(
                f"{name} of run {run.run_id} is missing.\nRestore the file from a backup."
            ) from None

    return read
