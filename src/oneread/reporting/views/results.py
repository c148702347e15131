"""The record's runs and rankings as tables."""

from typing import Any

from oneread.errors import InputError
from oneread.platform.values import flatten
from oneread.protocol.certainty import Certainty
from oneread.protocol.declaration import SEARCH
from oneread.protocol.score import Round, Row, summarise, why_left_out
from oneread.protocol.state import State, arm_of
from oneread.reporting.table import Table, spread
from oneread.reporting.views import standings

RUN_COLUMNS = ("candidate", "seed", "run_id", "valid", "reason")
RANK_COLUMNS = ("candidate", "composite", "composite_sd", "valid_seeds")
_MOST_METRICS = 3
SOURCE_TEST = (
    "source_test is the same evaluation on the source: on the files that the study names for its "
    "rehearsal, or else on all of them. Unless the task keeps those rows out of training, it is a "
    "score on the training set, and no test score."
)


def round_of(state: State, number: int | None) -> Round | None:
    """Round `number`, or by default the latest, if there is one."""
    if number is None:
        return state.rounds[-1] if state.rounds else None
    if not 1 <= number <= len(state.rounds):
        raise InputError(f"There is no round {number}; {len(state.rounds)} are complete.")
    return state.rounds[number - 1]


def runs(state: State, group: str = SEARCH, round_: Round | None = None) -> Table:
    """A row for each accepted result, with its metrics and then its config."""
    configs = {arm: flatten(c.config, "config.") for arm, c in state.arms.items()}
    ranked, rows = set(round_.cells if round_ else ()), []
    for result in state.accepted(group):
        cell = result.cell
        if round_ and (cell.candidate, cell.seed) not in ranked:
            continue
        reason = why_left_out(result.row, state.declaration.score_of(group))
        values = (cell.candidate, cell.seed, result.run_id, reason is None, reason)
        rows.append(
            dict(zip(RUN_COLUMNS, values, strict=True)) | result.metrics | configs[arm_of(cell)]
        )
    table = Table.of(rows, *RUN_COLUMNS)
    return Table(rows, sorted(table.columns, key=lambda name: name.startswith("config.")))


def valid_rows(state: State, round_: Round) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {name: [] for name in round_.pool}
    for row in round_.rows(state.rows()):
        if why_left_out(row, state.declaration.score) is None:
            found[row.candidate].append(row)
    return found


def ranking(state: State, round_: Round | None) -> Table:
    rows: list[dict[str, Any]] = []
    if round_:
        valid = valid_rows(state, round_)
        for s in round_.standings:
            values = (s.candidate, s.composite, s.composite_sd, s.valid_seeds)
            means = {name: mean for name, (mean, _) in summarise(valid[s.candidate]).items()}
            rows.append(dict(zip(RANK_COLUMNS, values, strict=True)) | means)
    return Table.of(rows, *RANK_COLUMNS)


def readable_ranking(state: State, round_: Round) -> Table:
    """With the first scored metrics as mean ± SD, and the composite only where it decides."""
    weights, rows = state.declaration.score.weights, []
    scored = [name for name, weight in weights.items() if weight][:_MOST_METRICS]
    metrics = [*scored, *([] if standings.sole_metric(state) else [None])]
    for place in standings.of_round(state, round_):
        figures = {metric or "composite": spread(*place.mean_sd(metric)) for metric in metrics}
        rows.append({"candidate": place.candidate, **figures, "valid_seeds": len(place.rows)})
    return Table.of(rows, "candidate")


def verdicts(sure: Certainty | None) -> dict[str, dict[str, Any]]:
    """A ranking's further columns, for the leader and its rivals."""
    if sure is None:
        return {}
    word = "not tested" if sure.word == "not tested" else "rival"
    found: dict[str, dict[str, Any]] = {name: {"verdict": word} for name in sure.rivals}
    found |= {name: {"verdict": "tied"} for name in sure.tied}
    return found | {sure.leader: {"verdict": sure.word, "leader_confidence": sure.confidence}}


def left_out(state: State, round_: Round | None = None) -> Table:
    rows = [row for row in runs(state, round_=round_).rows if not row["valid"]]
    return Table(rows, ["candidate", "seed", "reason"])


def identical_seeds(state: State) -> list[str]:
    """Candidates whose score is the same on every seed, so that adding seeds tests nothing."""
    seen: dict[str, list[tuple[float, ...]]] = {}
    metrics = state.declaration.score.metrics
    for result in state.valid():
        score = tuple([result.metrics[name] for name in metrics])
        seen.setdefault(result.cell.candidate, []).append(score)
    return [name for name, values in seen.items() if len(values) > 1 and len(set(values)) == 1]
