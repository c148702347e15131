"""The record's runs and rankings as tables."""

from typing import Any

from oneread.errors import InputError
from oneread.platform.declaration import SEARCH, flatten
from oneread.registry.record import Record, arm_of
from oneread.reporting.table import Table
from oneread.search.score import Row, summarise, why_left_out
from oneread.search.selection import Round

RUN_COLUMNS = ("candidate", "seed", "run_id", "valid", "reason")
RANK_COLUMNS = ("candidate", "composite", "composite_sd", "valid_seeds")


def round_of(record: Record, number: int | None) -> Round | None:
    """Round `number`, or by default the latest, if there is one."""
    if number is None:
        return record.rounds[-1] if record.rounds else None
    if not 1 <= number <= len(record.rounds):
        raise InputError(f"There is no round {number}; {len(record.rounds)} are complete.")
    return record.rounds[number - 1]


def runs(record: Record, group: str = SEARCH, round_: Round | None = None) -> Table:
    """A row for each accepted result, with its metrics and then its config."""
    configs = {arm: flatten(c.config, "config.") for arm, c in record.arms.items()}
    pool, rows = set(round_.pool if round_ else ()), []
    for result in record.accepted(group):
        cell = result.cell
        if round_ and (cell.candidate not in pool or cell.seed >= round_.seeds):
            continue
        reason = why_left_out(result.row, record.declaration.score_of(group))
        own = (cell.candidate, cell.seed, result.run_id, reason is None, reason)
        rows.append(
            dict(zip(RUN_COLUMNS, own, strict=True)) | result.metrics | configs[arm_of(cell)]
        )
    table = Table.of(rows, *RUN_COLUMNS)
    return Table(rows, sorted(table.columns, key=lambda name: name.startswith("config.")))


def valid_rows(record: Record, round_: Round) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {name: [] for name in round_.pool}
    for row in round_.rows(record.rows()):
        if why_left_out(row, record.declaration.score) is None:
            found[row.candidate].append(row)
    return found


def ranking(record: Record, round_: Round | None) -> Table:
    rows: list[dict[str, Any]] = []
    if round_:
        valid = valid_rows(record, round_)
        for s in round_.standings:
            own = (s.candidate, s.composite, s.composite_sd, s.valid_seeds)
            means = {name: mean for name, (mean, _) in summarise(valid[s.candidate]).items()}
            rows.append(dict(zip(RANK_COLUMNS, own, strict=True)) | means)
    return Table.of(rows, *RANK_COLUMNS)


def left_out(record: Record, round_: Round | None = None) -> Table:
    rows = [row for row in runs(record, round_=round_).rows if not row["valid"]]
    return Table(rows, ["candidate", "seed", "reason"])


def identical_seeds(record: Record) -> list[str]:
    """Candidates whose score is the same on every seed, so that adding seeds tests nothing."""
    seen: dict[str, list[tuple[float, ...]]] = {}
    for result in record.valid():
        score = tuple(result.metrics[name] for name in record.declaration.score.metrics)
        seen.setdefault(result.cell.candidate, []).append(score)
    return [name for name, values in seen.items() if len(values) > 1 and len(set(values)) == 1]


def result(target: dict[str, float], source_test: dict[str, float], post_selection: bool) -> Table:
    """The target's metrics beside those of the rehearsal on the source: the transfer gap."""
    heading = "target (post-selection)" if post_selection else "target"
    rows = [{"metric": k, heading: v, "source_test": source_test.get(k)} for k, v in target.items()]
    return Table.of(rows)
