"""The receipt beside a study. Kept in git, it exposes a ledger that was cut short or replaced."""

from functools import lru_cache
from pathlib import Path

from pydantic import ConfigDict, ValidationError

from oneread.errors import InputError
from oneread.platform import durable
from oneread.platform.settings import FIRST
from oneread.platform.values import Value, added
from oneread.protocol import final
from oneread.protocol.entry import Entry, Link
from oneread.protocol.state import State

SUFFIX = ".lock.json"
OF_PAPER = ".locks"
"""How the name ends of the folder that has the receipts of a paper's members."""


class OpeningLink(Link):
    at: str


class Receipt(Value):
    model_config = ConfigDict(extra="ignore", ser_json_inf_nan="null")

    format: int = 1
    study: str
    stage: str | None
    candidate: str | None = None
    seed: int | None = None
    version: int | None = None
    digests: dict[str, str] | None = None
    target: str
    more_targets: dict[str, str] = added({})
    openings: list[OpeningLink]
    result: dict[str, float | None] | None = None
    post_selection: bool | None = None
    ledger_head: Link


def path(folder: Path, study: str) -> Path:
    return folder / f"{study}{SUFFIX}"


@lru_cache(maxsize=1024)  # each member of a paper looks at the receipts of all the others
def _parsed(content: bytes) -> Receipt:
    return Receipt.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))


def read(folder: Path, study: str) -> Receipt | None:
    file = path(folder, study)
    try:
        return _parsed(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise InputError(f"{file} is not a readable receipt. Restore it from git.") from None


def write(folder: Path, state: State, head: Link, unsealings: list[Entry]) -> None:
    """Openings that an older receipt names are carried along, whatever became of their ledger."""
    old = read(folder, state.study)
    recorded = [*unsealings, *(opening.entry for opening in state.openings.values())]
    openings = {opening.hash: opening for opening in (old.openings if old else [])}
    openings |= {e.hash: OpeningLink(seq=e.seq, hash=e.hash, at=e.at) for e in recorded}
    version, result = state.lock and state.lock.version, final.headline(state.results_on(FIRST))
    new = Receipt(
        study=state.study,
        stage=state.stage,
        candidate=version.cell.candidate if version else None,
        seed=version.cell.seed if version else None,
        version=version.number if version else None,
        digests=version.digests if version else None,
        target=state.declaration.target.digest,
        more_targets={
            name: held.files.digest for name, held in state.declaration.more_targets.items()
        },
        openings=list(openings.values()),
        result=dict(result.metrics) if result else None,
        post_selection=result.post_selection if result else None,
        ledger_head=head,
    )
    durable.make_folder(folder)
    durable.write(path(folder, state.study), f"{new.model_dump_json(indent=2)}\n".encode())


def openings_of(folder: Path, study: str, targets: set[str]) -> list[tuple[Path, OpeningLink]]:
    """What receipts in `folder` know of this study's openings, or its targets' by any name."""
    found = []
    for file in sorted([*folder.glob(f"*{SUFFIX}"), *folder.glob(f"*{OF_PAPER}/*{SUFFIX}")]):
        name = file.name.removesuffix(SUFFIX)
        try:
            receipt = read(file.parent, name)
        except InputError:
            if name == study:
                raise
            continue  # other tools write files with this ending too
        if receipt and (
            name == study or targets & {receipt.target, *receipt.more_targets.values()}
        ):
            found += [(file, opening) for opening in receipt.openings]
    return found
