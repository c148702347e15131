"""All of one side's files as sessions, parsed once and then served from the cache."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from oneread.task import InputError

from ..cache import Arrays, cached
from ..tabular.origin import Origin, Tally, in_words
from .markers import likely_markers
from .rows import read_rows
from .sessions import Session, cut_sessions
from .spec import Reading

# What operating systems and spreadsheets leave beside data files.
_LITTER = (".*", "~$*", "thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Log:
    sessions: list[Session]
    counts: dict[str, int]
    """By the names of `Tally`."""
    markers: dict[str, dict[str, int]]
    """Numbers that may mean no reading, with how often each channel has them."""


def read_log(files: Sequence[Path], root: Path, reading: Reading, folder: Path | None) -> Log:
    """`folder` is the cache. With None, nothing is written anywhere."""
    origins = list_origins(files, root, reading)
    ignored = len(files) - len(origins)
    if folder is None:
        return _parse(origins, ignored, reading)
    inputs = [reading.model_dump_json(), str(ignored), *_digests(origins)]
    return _unpack(cached(folder, "log", inputs, lambda: _pack(_parse(origins, ignored, reading))))


def list_origins(files: Sequence[Path], root: Path, reading: Reading) -> list[Origin]:
    patterns = [pattern.lower() for pattern in (*_LITTER, *reading.layout.ignore)]
    return [
        Origin(path, _relative(path, root), reading.secret)
        for path in files
        if not any(fnmatchcase(path.name.lower(), pattern) for pattern in patterns)
    ]


def _relative(path: Path, root: Path) -> str:
    inside = path != root and path.is_relative_to(root)
    return path.relative_to(root).as_posix() if inside else path.name


def _stem(name: str) -> str:
    path = Path(name)
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem


def _parse(origins: list[Origin], ignored: int, reading: Reading) -> Log:
    stems = Counter(_stem(origin.name) for origin in origins)
    counts = Counter({Tally.ignored_files.name: ignored})
    sessions: list[Session] = []
    markers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for origin in origins:
        stem = _stem(origin.name)
        if stems[stem] > 1:
            stem = (Path(origin.name).parent / stem).as_posix()
        rows = read_rows(origin, reading)
        for name, readings in () if reading.secret else rows.channels.items():
            for marker, count in likely_markers(readings).items():
                markers[marker][name] += count
        sessions += cut_sessions(rows, origin, stem, reading)
        del rows  # so that two files are never in memory together
        counts += origin.counts
    tallies = {what.name: counts[what.name] for what in Tally if counts[what.name]}
    if not sessions:
        raise InputError(_why_nothing(origins, tallies, reading))
    uses = Counter(session.name for session in sessions)
    sessions = [replace(s, name=f"{s.stem}:{s.name}") if uses[s.name] > 1 else s for s in sessions]
    return Log(sessions, tallies, {marker: dict(found) for marker, found in markers.items()})


def _why_nothing(origins: list[Origin], counts: dict[str, int], reading: Reading) -> str:
    if not origins:
        return "No data file is left once `ignore` and hidden files are set aside. Check the path."
    files = origins[0].name + (f" and {len(origins) - 1} more" if origins[1:] else "")
    timing = "`time`, `rate`, `max_gap`, `time_unit`, " if reading.layout.time else ""
    return (
        f"{files}: no usable session; one needs at least {reading.min_rows} steps and a reading "
        f"({in_words(counts)}). Check {timing}`session`, `keep` and `min_rows`."
    )


def _digests(origins: list[Origin]) -> list[str]:
    parts = []
    for origin in origins:
        try:
            with origin.path.open("rb") as file:
                parts += [origin.name, hashlib.file_digest(file, "sha256").hexdigest()]
        except OSError as error:
            raise origin.error(f"the file cannot be read: {error.strerror}.") from None
    return parts


def _pack(log: Log) -> Arrays:
    index = [[s.name, s.group, s.stem, s.digests, len(s)] for s in log.sessions]
    return {
        "index": np.frombuffer(json.dumps([index, log.counts, log.markers]).encode(), np.uint8),
        "sensors": np.concatenate([session.sensors for session in log.sessions]),
        "actions": np.concatenate([session.actions for session in log.sessions]),
    }


def _unpack(stored: Arrays) -> Log:
    index, counts, markers = json.loads(stored["index"].tobytes())
    sensors, actions = stored["sensors"], stored["actions"]
    sessions, start = [], 0
    for name, group, stem, digests, length in index:
        rows = slice(start, start + length)
        sessions.append(Session(name, group, stem, sensors[rows], actions[rows], tuple(digests)))
        start += length
    return Log(sessions, counts, markers)
