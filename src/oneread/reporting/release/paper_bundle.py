"""A paper's release, and the check of it that needs the protocol."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oneread.errors import OnereadError
from oneread.platform.member import Member
from oneread.platform.values import Value
from oneread.protocol.entry import Entry
from oneread.protocol.papers import PaperState
from oneread.reporting.release import bundle, check_release, extract
from oneread.reporting.release.bundle import ExaminedRelease
from oneread.reporting.render import paper_formats
from oneread.reporting.table import json_ready
from oneread.reporting.views import paper_results, paper_table

_LARGEST_MANIFEST = 10_000_000
_FIGURES = {"cells", "mean_rank", "friedman_p", "pairs"}


class PaperManifest(Value):
    format: int = bundle.PAPER_FORMAT
    paper: str
    anonymous: bool
    members: dict[str, str]
    """The folder of each member's release, by its name as a study."""
    layout: int = paper_formats.LAYOUT


@dataclass(frozen=True)
class ExaminedPaper:
    problems: list[str]
    entry: Entry | None = None
    """The one that made the release."""
    members: list[ExaminedRelease] = field(default_factory=list)
    has_present_layout: bool = False
    """Whether the table's other formats could be written again and compared."""
    dropped: list[Member] = field(default_factory=list)


def is_paper(folder: Path) -> bool:
    try:
        if not (folder / bundle.MANIFEST).is_file():
            return False
        with (folder / bundle.MANIFEST).open("rb") as file:
            return "paper" in json.loads(file.read(_LARGEST_MANIFEST))
    except (OSError, ValueError, TypeError, RecursionError):  # the check of a study says why
        return False


def examine(folder: Path) -> ExaminedPaper:
    if problems := check_release.examine(folder).problems:
        return ExaminedPaper(problems)
    try:
        manifest = json.loads((folder / bundle.MANIFEST).read_bytes())
        is_present = manifest["layout"] == paper_formats.LAYOUT
        entries = extract.read((folder / extract.FILE).read_bytes())
        record = PaperState(manifest["paper"], entries)
        found = {
            m: bundle.examine(folder / check_release.MEMBERS / m.study) for m in record.members
        }
        problems = [f"{member}: {text}" for member, one in found.items() for text in one.problems]
        if not problems:
            states = {member: one.state for member, one in found.items() if one.state}
            due = paper_table.of(paper_results.cells_of(record, states))
            stored = json.loads((folder / "table.json").read_bytes())
            fresh = json_ready(due.model_dump(include=_FIGURES))
            problems += _departures({key: stored[key] for key in fresh}, fresh, "table.json")
            worded = due.replace(caption=stored["caption"], notes=stored["notes"])
            for name, text in paper_formats.texts(worded).items() if is_present else ():
                if name != "table.json" and not _has_text(folder / name, text):
                    problems.append(f"{name} is not the table that the members' results give")
    except (OSError, ValueError, LookupError, TypeError, OnereadError) as error:
        return ExaminedPaper([f"the release cannot be read: {error!s:.200}"])
    dropped = [drop.member for drop in record.dropped.values()]
    return ExaminedPaper(problems, entries[-1], list(found.values()), is_present, dropped)


def _has_text(path: Path, text: str) -> bool:
    return path.stat().st_size == len(text.encode()) and path.read_bytes() == text.encode()


def _departures(stored: Any, fresh: Any, place: str) -> Iterator[str]:
    """Another version of SciPy may round a p-value otherwise."""
    if isinstance(fresh, dict) and isinstance(stored, dict):
        for key in fresh | stored:
            yield from _departures(stored.get(key), fresh.get(key), f"{place}.{key}")
    elif isinstance(fresh, list) and isinstance(stored, list) and len(fresh) == len(stored):
        for number, (had, has) in enumerate(zip(stored, fresh, strict=True)):
            yield from _departures(had, has, f"{place}[{number}]")
    elif stored != fresh:
        are_numbers = type(stored) is type(fresh) is float
        if not (are_numbers and math.isclose(stored, fresh, rel_tol=1e-9)):
            yield f"{place} is {stored!r:.60}, and the members' results give {fresh!r:.60}"
