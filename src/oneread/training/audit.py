"""The protocol's audits of the source, run before anything trains."""

from collections import Counter, defaultdict
from itertools import combinations
from typing import Any

import numpy as np

from oneread.task import Audit, Dataset, InputError

from .audit_report import render
from .data.log import Log, read_log
from .data.normalizer import Normalizer
from .data.sessions import Session
from .data.spec import DataSpec, parse_spec
from .data.splits import Splits, split_sessions
from .data.windows import Windows
from .metrics import Errors
from .references import REFERENCES
from .tabular.origin import Tally

MOSTLY = 0.5
FAR_SHIFT = 1.0
"""In train SDs: a split whose mean is further away deserves a look."""


def check(dataset: Dataset) -> Audit:
    spec = parse_spec(dataset.data)
    log = read_log(dataset.files, dataset.root, spec.reading("source"), dataset.cache)
    splits = split_sessions(log.sessions, spec.split)
    normalizer = Normalizer.fit(splits.train, spec)
    windows = {name: Windows(part, normalizer, spec) for name, part in splits._asdict().items()}
    for name, part in windows.items():
        audit_windows(name, part, spec)
    audit_groups(splits)
    overlaps = audit_copies(splits)
    errors = {
        name: sum(
            (
                Errors.of(b.truth, rule(b, np.array(spec.horizons)))
                for b in windows["val"].batches()
            ),
            Errors.none(),
        )
        for name, rule in REFERENCES.items()
    }
    facts = {
        "simulated": spec.simulated,
        "splits": {name: _sizes(part) for name, part in windows.items()},
        "references": {name: error.rmse for name, error in errors.items()},
        "channels": _channels(windows, normalizer, errors, spec),
        "reading": log.counts,
    }
    warnings = _marker_warnings(log) + overlaps + _warnings(facts, spec)
    return Audit(facts=facts, report=render(facts, spec), warnings=warnings)


def audit_windows(name: str, windows: Windows, spec: DataSpec) -> None:
    """Every window lies within one session, and the split has something to score."""
    lengths = [len(session) for session in windows.sessions]
    owner = np.repeat(np.arange(len(lengths)), lengths)
    ends = windows.starts + spec.span - 1
    if (ends >= len(owner)).any() or (owner[windows.starts] != owner[ends]).any():
        raise InputError(f"A window of {name} crosses a session's end. Report this as a bug.")
    scored = np.isfinite(windows.sensors[:, [name in spec.shared for name in spec.sensors]]).any(1)
    if len(windows) < 2 or not scored[ends].any():
        raise InputError(
            f"The {name} split has under two windows, or no shared sensor to forecast in them. "
            "Give it more groups in `split`, or shorten `context` and `horizons`."
        )


def audit_groups(splits: Splits) -> None:
    """No group, and so no window, is in two splits."""
    for (one, first), (other, second) in combinations(splits._asdict().items(), 2):
        if both := {s.group for s in first} & {s.group for s in second}:
            raise InputError(f"{min(both)!r} is in both {one} and {other}. Report this as a bug.")


def audit_copies(splits: Splits) -> list[str]:
    """Refuse a recording that is in two splits under two names; warn of lesser overlaps."""
    placed = [(name, s) for name, part in splits._asdict().items() for s in part]
    holders = defaultdict(list)
    marks = [_marks(session) for _, session in placed]
    for at, digests in enumerate(marks):
        for digest in digests:
            holders[digest].append(at)
    common = Counter(pair for held in holders.values() for pair in combinations(held, 2))
    warnings = []
    for (a, b), count in sorted(common.items()):
        (one, first), (other, second) = placed[a], placed[b]
        pair = f"{first.name!r} ({one}) and {second.name!r} ({other})"
        if count <= MOSTLY * min(len(marks[a]), len(marks[b])):
            if one != other:
                warnings.append(f"{pair} have a stretch of readings in common.")
        elif one == other:
            warnings.append(f"{pair} are the same recording, which therefore counts twice.")
        else:
            raise InputError(
                f"{pair} are the same recording, so {other} is not held out. "
                "Remove one, or keep them together with `group`."
            )
    return warnings[:10] + ([f"{len(warnings) - 10} more pairs overlap."] if warnings[10:] else [])


def _marks(session: Session) -> set[object]:
    return set(session.digests) or {session.sensors.tobytes() + session.actions.tobytes()}


def _sizes(windows: Windows) -> dict[str, Any]:
    return {
        "sessions": len(windows.sessions),
        "rows": len(windows.sensors),
        "windows": len(windows),
        "groups": list(dict.fromkeys(session.group for session in windows.sessions)),
    }


def _channels(
    windows: dict[str, Windows], normalizer: Normalizer, errors: dict[str, Errors], spec: DataSpec
) -> dict[str, Any]:
    tables = {name: np.hstack([part.sensors, part.actions]) for name, part in windows.items()}
    channels = {}
    for at, channel in enumerate((*normalizer.sensors, *normalizer.actions)):
        known = {name: table[np.isfinite(table[:, at]), at] for name, table in tables.items()}
        facts: dict[str, Any] = {
            "role": "sensor" if channel.name in spec.sensors else "action",
            "shared": channel.name in spec.shared + spec.actions,
            "mean": channel.mean,
            "sd": 0.0 if channel.constant else channel.sd,
            "missing": 1 - sum(map(len, known.values())) / sum(map(len, tables.values())),
            # In the fitted z units, so train must give 0 and 1, and the others have no reason to.
            "refit": {
                name: {"mean": float(z.mean(dtype=float)), "sd": float(z.std(dtype=float))}
                for name, z in known.items()
                if len(z)
            },
        }
        refit = facts["refit"]["train"]
        if abs(refit["mean"]) > 1e-3 or abs(refit["sd"] - (not channel.constant)) > 1e-3:
            raise InputError(
                f"The normalizer of {channel.name!r} is not train's. Report this as a bug."
            )
        if at < len(normalizer.sensors):
            facts["slow"] = normalizer.sensors[at].slow
            facts["error_share"] = {
                name: error.at(channel=at).squared / (error.squared or 1)
                for name, error in errors.items()
            }
        channels[channel.name] = facts
    return channels


def _marker_warnings(log: Log) -> list[str]:
    warnings = []
    for marker, channels in log.markers.items():
        rows = log.counts[Tally.rows_read.name]
        where = [f"{name!r} ({count:,} of {rows:,} rows)" for name, count in channels.items()]
        warnings.append(
            f"{marker} stands apart from the other readings of {', '.join(where[:5])}"
            f"{' and more' if where[5:] else ''}. If it means that there is no reading, set "
            f"`missing: [{marker}]`."
        )
    return warnings


def _warnings(facts: dict[str, Any], spec: DataSpec) -> list[str]:
    warnings = []
    for name, channel in facts["channels"].items():
        if not channel["sd"]:
            warnings.append(f"{name!r} is constant in train, so nothing can be learned of it.")
        if channel["missing"] > MOSTLY:
            warnings.append(f"{name!r} is absent in {channel['missing']:.0%} of the steps.")
        for split, refit in channel["refit"].items():
            if abs(refit["mean"]) > FAR_SHIFT and not channel.get("slow"):
                warnings.append(f"{name!r} sits {refit['mean']:+.1f} SD from train in {split}.")
        share = channel.get("error_share", {}).get("persistence", 0)
        if share > MOSTLY and len(spec.sensors) > 3:
            warnings.append(
                f"{name!r} makes {share:.0%} of persistence's error, and may decide the ranking."
            )
    counts = facts["reading"]
    for what in (
        *(Tally.untimed_rows, Tally.duplicate_rows, Tally.short_rows),
        *(Tally.short_session_rows, Tally.empty_steps),
    ):
        if (count := counts.get(what.name, 0)) > 0.05 * counts[Tally.rows_read.name]:
            text = "rows in sessions dropped as too short" if "session" in what.name else what
            warnings.append(
                f"{count:,} {text}, against {counts[Tally.rows_read.name]:,} rows read."
            )
    timed = spec.reading("source").layout.time
    if timed and "rate" not in spec.model_fields_set and Tally.averaged_rows.name in counts:
        warnings.append("Rows were averaged onto the default grid of 1 Hz. Set `rate` to choose.")
    return warnings
