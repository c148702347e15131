"""`logs`: what a cell printed, in every attempt."""

import codecs
import contextlib
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from oneread.errors import InputError
from oneread.platform.words import nearest
from oneread.protocol.declaration import COMPARE, TUNE, Cell
from oneread.protocol.outcome import Failure, Slot
from oneread.runtime.jobs import LOGS, VALIDATION_LOG, cell_folder
from oneread.runtime.printed import END
from oneread.steps.workspace.session import Session

_POLL_SECONDS = 0.2
_LAST_BYTES = 4000


class Follower:
    """Reads what has been added to a file since the last time."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def text(self) -> str:
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            content = file.read()
            self._offset += len(content)
            return self._decoder.decode(content)
        return ""


def read(
    session: Session, candidate: str, seed: int, group: str | None, follow: bool
) -> Iterator[str]:
    """With `follow`, go on for as long as a search is working toward that cell."""
    cell, state = _cell(session, candidate, seed, group), session.state()
    slot = Slot(experiment=state.experiment, run_id=state.run_id(*cell.key))
    is_local = isinstance(session.place, Path) or session.folder
    folder = cell_folder(session.local, slot.run_id) / LOGS if is_local else None
    shown: dict[str, int] = {}  # characters, by attempt
    followers: dict[str, Follower] = {}
    while True:
        going_on = follow and _is_awaited(session, cell)
        # The files here come first: once they are gone, the stored ones are complete.
        for path in folder.glob("*.log") if folder else []:
            followers.setdefault(path.name, Follower(path))
        stored = session.registry.files.names(f"{slot.location}/{LOGS}")
        for name in sorted({*followers, *stored}):
            if name not in shown:
                shown[name] = 0
                yield _heading(shown, name)
            if folder and (folder / name).exists() and name in followers:
                text = followers[name].text()
                if not going_on:  # the log of an attempt that runs, or was killed, lacks its end
                    text += Follower(folder / f"{name}{END}").text()
            elif name in stored and shown[name] >= 0:
                yield _stored(session, slot, name)[shown[name] :]
                shown[name], text = -1, ""
            else:
                text = ""
            if text:
                shown[name] += len(text)
                yield text
        if not going_on:
            break
        time.sleep(_POLL_SECONDS)
    if not shown:
        done = cell.key in session.state().results
        session.progress.say(f"{cell} printed nothing." if done else f"{cell} has no output yet.")


def last_output(session: Session, failure: Failure) -> str:
    """The end of what a failed cell printed in its last attempt."""
    state = session.state()
    inputs = next(arm[2] for arm in state.arms if arm[:2] == (failure.group, failure.candidate))
    run_id = state.run_id(failure.group, failure.candidate, failure.seed, inputs)
    location = f"{Slot(experiment=state.experiment, run_id=run_id).location}/{LOGS}"
    end = bytearray()

    def keep_the_end(chunk: bytes) -> None:
        end[:] = (end + chunk)[-_LAST_BYTES:]

    if stored := session.registry.files.names(location):
        session.registry.files.fetch(location, max(stored), keep_the_end)
    return end.decode(errors="replace")


def _cell(session: Session, candidate: str, seed: int, group: str | None) -> Cell:
    """By default the search's candidate of that name, or else a comparison's arm or a trial."""
    session.state().require_declared()
    arms = [arm for arm in session.state().arms if group in (None, arm[0].removeprefix(COMPARE))]
    for arm_group, name, inputs in arms:
        if name == candidate:
            return Cell(group=arm_group, candidate=name, seed=seed, inputs=inputs)
    if group in (None, TUNE) and (trial := session.state().all_trials.get(candidate)):
        return trial.cell
    if group == TUNE or (group is None and session.state().is_tuning):
        hint = nearest(candidate, session.state().all_trials)
        raise InputError(f"There is no trial `{candidate}`. {hint}")
    if not arms:
        raise InputError(f"There is no comparison `{group}`. `oneread log` lists them.")
    hint = nearest(candidate, [name for _, name, _ in arms])
    raise InputError(f"There is no candidate `{candidate}`. {hint}")


def _is_awaited(session: Session, cell: Cell) -> bool:
    holder = session.registry.leases.holder(session.name)
    return bool(holder and not holder.process.is_dead() and cell.key not in session.state().results)


def _heading(names: Collection[str], name: str) -> str:
    """`names` are the logs so far, with this one."""
    if name.endswith(VALIDATION_LOG):
        return "\n--- `evaluate` on the validation data\n"
    number = sum(not known.endswith(VALIDATION_LOG) for known in names)
    day, clock = name[:8], name[9:15]
    started = f"{day[:4]}-{day[4:6]}-{day[6:]} {clock[:2]}:{clock[2:4]}:{clock[4:]} UTC"
    return ("\n" if number > 1 else "") + f"--- attempt {number}, {started}\n"


def _stored(session: Session, slot: Slot, name: str) -> str:
    chunks: list[bytes] = []
    session.registry.files.fetch(f"{slot.location}/{LOGS}", name, chunks.append)
    return b"".join(chunks).decode(errors="replace")
