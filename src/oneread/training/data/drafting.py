"""A first `data:` block, guessed from one file. Each guess is said in a comment."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from oneread.task import InputError

from ..arrays import Floats
from ..tabular.chunks import Chunk, read_chunks
from ..tabular.files import explain_failures, is_parquet, open_body
from ..tabular.first_row import is_surely_header
from ..tabular.header import HEADER_ROWS, Wanted, is_text, width
from ..tabular.names import fold
from ..tabular.numbers import Numbers, as_text, matches
from ..tabular.origin import Origin
from .rows import Labels, read_rows, wanted_columns
from .sessions import cut_sessions
from .spec import parse_spec
from .time_column import find_time, is_second_clock
from .times import half_of_stamp

SAMPLE_CHUNKS = 30
MAX_SENSORS = 64

_WHY = {
    "day_first": "  # a guess: the dates fit either order",
    "duplicates": "  # many rows share a time",
    "time_unit": "  # seconds per count: a guess from its name or its values",
}
_ACTION = re.compile(
    r"command|cmd|set_?point|action|soll|override|feed(?!back)|^[au](_|\d|$)|_(sp|ref)$"
)
_SESSION = re.compile(r"(session|run|experiment|trial|batch|job|recording)(_?(id|no|name|number))?")


def draft(file: Path, encoding: str | None) -> str:
    origin = Origin(file, file.name)
    named = [f"encoding: {_text(encoding)}"] if encoding else []
    lines = _preset_lines(origin, encoding) or _lines(origin, encoding)
    return "data:\n" + "".join(f"  {line}\n" for line in (*lines, *named))


def _preset_lines(origin: Origin, encoding: str | None) -> list[str]:
    for preset in ("thws", "joanneum"):
        with suppress(InputError):
            spec = parse_spec({"source": {"preset": preset, "encoding": encoding}})
            with closing(read_chunks(origin, wanted_columns(spec.reading("source")))) as chunks:
                next(chunks, None)
            return [
                f"# The file has the columns of the preset {preset}, which names the channels.",
                f"source: {{preset: {preset}}}",
                f"target: {{preset: {preset}}}  # change this if its layout differs",
            ]
    return []


def _lines(origin: Origin, encoding: str | None) -> Iterator[str]:
    columns = _stand_in_names(origin, encoding)
    sample, complete = _sample(origin, Wanted(others=True, header=columns, encoding=encoding))
    session = next((name for name in sample.columns if _SESSION.fullmatch(fold(name))), None)
    time, seconds, settings = find_time(origin, sample, session)
    notes = [f"{key}: {_yaml(value)}{_WHY.get(key, '')}" for key, value in settings.items()]
    if columns:
        notes.append("# The file has no header. Give its columns better names, here and above.")
        notes.append(f"columns: [{', '.join(columns)}]")
    numbers = Numbers(origin, None)
    try:
        numbers.settle(sample, sample.columns)
    except InputError:
        numbers.decimal = "," if sample.separator == ";" else "."
        notes.append(f'decimal: "{numbers.decimal}"  # a guess: the numbers fit either mark')
    channels, skipped = {}, {}
    for name, column in sample.columns.items():
        values = numbers.attempt(column)
        if name not in (time, session):
            if reason := _why_no_channel(name, column, values):
                skipped[name] = reason
            else:
                channels[name] = values
    if len(channels) < 2:
        raise origin.error(
            "it needs two columns of numbers that vary, a sensor and an action. "
            "Choose another file, or write `data:` by hand."
        )
    actions = [name for name in channels if _ACTION.search(fold(name))]
    why = "guessed from their names"
    if not 0 < len(actions) < len(channels):
        actions = [min(channels, key=lambda name: np.count_nonzero(np.diff(channels[name])))]
        why = "a guess: the column that changes least often"
    sensors = [name for name in channels if name not in actions]
    data: dict[str, Any] = {"sensors": sensors[:MAX_SENSORS], "actions": actions}
    data["encoding"] = encoding

    yield f"# Drafted from {_text(origin.name)}. Check each guess, then run `oneread check`."
    yield "sensors:  # what is forecast"
    yield from (f"  - {_text(name)}" for name in sensors[:MAX_SENSORS])
    yield from (f"  # - {_text(name)}" for name in sensors[MAX_SENSORS:])
    yield f"actions:  # the commands, known ahead of time; {why}"
    yield from (f"  - {_text(name)}" for name in actions)
    if skipped:
        yield "# Left out:"
        yield from (f"#   {_text(name)}: {reason}" for name, reason in skipped.items())
    yield "# shared: [...]  # the sensors that the target has too; by default all"
    if time and seconds is not None:
        data |= {"time": time, "rate": _rate(seconds)}
        yield f"time: {_text(time)}"
        rate = np.format_float_positional(data["rate"], trim="-")
        yield f"rate: {rate}  # Hz, from the usual time step; a lower rate averages rows"
    else:
        yield "# time: ...  # none found, so rows count as evenly spaced"
    yield from notes
    yield from _sessions(
        origin, sample, session, complete, data | (yaml.safe_load("\n".join(notes)) or {})
    )
    yield "context: 32  # steps that the model sees"
    yield "horizons: [1, 2, 4, 8, 16]  # steps ahead that it forecasts"
    yield "split: {val: 0.17, test: 0.16, seed: 0}  # shares of the sessions, or lists of names"


def clock_column(origin: Origin, encoding: str | None) -> str | None:
    """The column that a draft would take for the time."""
    with suppress(InputError):
        sample, _ = _sample(origin, Wanted(others=True, encoding=encoding))
        return find_time(origin, sample, None)[0]
    return None


def _stand_in_names(origin: Origin, encoding: str | None) -> list[str]:
    """Names for the columns of a file that starts with a row of readings; for any other, none."""
    with explain_failures(origin):
        if is_parquet(origin):
            return []
        body = open_body(Origin(origin.path, origin.name), Wanted(encoding=encoding))
        first = [cell.strip() for cell in body.header[: width(body.header)]]
        below = [cells for _, cells in islice(body.rows, HEADER_ROWS) if len(cells) >= len(first)]
    values = sum(not is_text([cell]) for cell in first)
    if values <= len(first) / 2 or is_surely_header(first, below):
        return []
    return [f"column_{at + 1}" for at in range(len(first))]


def _sample(origin: Origin, wanted: Wanted) -> tuple[Chunk, bool]:
    """The top of the file, and whether that is all of it."""
    with closing(read_chunks(origin, wanted)) as stream:
        chunks = list(islice(stream, SAMPLE_CHUNKS))
    if not chunks:
        raise origin.error("there is a header but no rows. Choose another file.")
    columns = {n: pa.concat_arrays([c.columns[n] for c in chunks]) for n in chunks[0].columns}
    lines = np.concatenate([chunk.lines for chunk in chunks])
    return Chunk(lines, columns, chunks[0].separator), len(chunks) < SAMPLE_CHUNKS


def _rate(seconds: Floats) -> float:
    """The roundest rate, or time step, that the clock's jitter cannot tell from its mean."""
    steps = np.diff(np.unique(seconds[np.isfinite(seconds)]))
    usual = np.quantile(steps, 0.5, method="lower")
    steps = steps[np.abs(steps - usual) < usual / 2]
    step = float(steps.mean())
    doubt = 3 * steps.std() / np.sqrt(len(steps)) + 1e-9 * step
    for digits in range(1, 10):
        for rate in (float(f"{1 / step:.{digits}g}"), 1 / float(f"{step:.{digits}g}")):
            if abs(1 / rate - step) <= doubt:
                return rate
    return 1 / step


def _why_no_channel(name: str, column: Any, values: Floats) -> str | None:
    known = values[np.isfinite(values)]
    is_empty = len(known) <= len(values) / 10
    if (is_empty or known.min() > 1e7) and half_of_stamp(column) == "date":  # as 20240313 too
        return "dates, without a time of day"
    if is_empty:
        cells = as_text(column)
        if matches(cells, r"\d").mean() > 0.5:
            return "not all cells are plain numbers; `check` names the first if you list it"
        return "text, or mostly empty"
    if not np.ptp(known):
        return "constant"
    if len(np.unique(np.diff(known))) == 1:
        return "a counter"
    return "a clock" if is_second_clock(name, known) else None


def _sessions(
    origin: Origin, sample: Chunk, column: str | None, complete: bool, data: dict[str, Any]
) -> Iterator[str]:
    """A way to get three sessions, so that the study runs even if this is its only file."""
    if column and len(np.unique(Labels().encode(as_text(sample.columns[column])))) >= 3:
        yield f"session: {_text(column)}"
        return
    rows = len(sample.lines)
    if complete:
        reading = parse_spec(data).reading("source")
        try:
            sessions = cut_sessions(read_rows(origin, reading), origin, "", reading)
        except InputError as error:
            yield f"# To mend first: {' '.join(str(error).split())}"
        else:
            if len(sessions) >= 3:
                return
            rows = sum(map(len, sessions))
    if rows < 3 * 64:
        yield "# Each file is one session of at least 64 rows; a study needs three or more."
        return
    yield "# Cut so that one file gives train, val and test. With three or more files, delete this:"
    yield "# whole files are a stricter split."
    yield f"session: {{rows: {max(64, rows // 12)}}}"


def _yaml(value: str | float) -> str:
    return _text(value) if isinstance(value, str) else json.dumps(value)


def _text(name: str) -> str:
    """A name as YAML that no parser takes for a number, a flag or a comment."""
    if re.fullmatch(r"[A-Za-z_][\w.-]*", name) and yaml.safe_load(name) == name:
        return name
    quoted = json.dumps(name, ensure_ascii=False)
    return re.sub(
        "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", quoted
    )
