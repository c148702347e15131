"""A study's view as text for a terminal."""

import shlex
from typing import TYPE_CHECKING

from oneread.platform import digests
from oneread.platform.words import count, lead, marked
from oneread.protocol import gates
from oneread.protocol.outcome import Failure
from oneread.reporting.table import Table
from oneread.reporting.views import (
    answer,
    baselines,
    failures,
    isolation,
    results,
    standings,
    target,
    timeline,
)
from oneread.reporting.views.study import StudyView

if TYPE_CHECKING:
    from oneread.reporting.release.bundle import Manifest

_MOST_FAILURES = 10
_MOST_METRICS = 3
"""JSON and CSV have them all."""


def summary(view: StudyView) -> str:
    """The answer and its caveats, a line for each."""
    said = answer.of(view)
    lines = _opening(view, said)
    for part in said.parts:
        lines += [f"  {sentence}" for sentence in part.sentences]
        lines += [f"  Note: {caveat}" for caveat in part.caveats]
        if part.topic == "failures" and view.status.failures:
            lines.append(_where_to_look(view.status.failures[0]))
    return "\n".join(lines)


def _opening(view: StudyView, said: answer.Answer) -> list[str]:
    status = view.status
    lines = [f"{marked(status.study, status.simulated)}: {status.stage or 'not declared yet'}"]
    lines += [said.headline] if status.stage else []
    return lines + [f"Note: {caveat}" for caveat in said.caveats]


def status(view: StudyView) -> str:
    """The summary, with the rounds, the gates, the digests and the tables of the target."""
    status, said = view.status, answer.of(view)
    lines = _opening(view, said)
    for part in said.parts:
        lines += [f"\n{part.heading}", *(f"  {text}" for text in part.sentences + part.details)]
        lines += [f"  Note: {caveat}" for caveat in part.caveats]
    if status.stage:
        lines.append(f"\n{count(status.runs, 'run')} accepted")
    for number, round_ in enumerate(status.rounds, 1):
        if not round_.interim or number == len(status.rounds):
            leaders = lead([round_.leader, *round_.tied] if round_.leader else [])
            lines.append(f"  Round {number}: {leaders} at {count(round_.seeds, 'seed')}")
    for run in status.running:
        lines.append(
            f"  Running: {run.name}" + ("" if run.step is None else f", at step {run.step}")
        )
    if status.isolation == "kernel":
        lines.append(f"  {isolation.SENTENCES[status.isolation]}")
    lines += _failures(status.failures)
    if status.gates and status.digests:
        lines += [f"\nLocked: {status.winner}, {answer.locked(status)}", gates.lines(status.gates)]
        if len(status.locked_seeds) > 1:
            lines.append(f"  Seed {status.seed} has the aliases, and these digests:")
        for name, digest in status.digests.items():
            lines.append(f"  sha256.{name:<10} {'none' if digest == digests.NOTHING else digest}")
    for heading, table in target.tables(status.target_results).items():
        lines += [marked(f"\n{heading}", status.simulated), table.text()]
    lines += target.notes(status.target_results)
    if (beside := baselines.table(view.state)).rows:
        lines += ["", beside.text()]
    return "\n".join(lines)


def _failures(failed: list[Failure]) -> list[str]:
    if not failed:
        return []
    lines = [f"\n{count(len(failed), 'cell')} failed:"]
    for failure in failed[:_MOST_FAILURES]:
        tried = count(failure.attempts, "attempt")
        lines.append(
            f"  {failure.candidate} seed {failure.seed}, {tried}: {failures.cause(failure.error)}"
        )
    if len(failed) > _MOST_FAILURES:
        lines.append(f"  and {len(failed) - _MOST_FAILURES:,} more, which `--json` lists")
    return [*lines, _where_to_look(failed[0])]


def _where_to_look(failure: Failure) -> str:
    name, seed = shlex.quote(failure.candidate), failure.seed
    return (
        f"  `oneread logs STUDY {name} {seed}` has the output, and `oneread try STUDY --candidate "
        f"{name} --seed {seed} --pdb` a debugger."
    )


def ranking(view: StudyView, number: int | None, with_verdict: bool = True) -> str:
    from oneread.reporting.views import resampling

    round_ = results.round_of(view.state, number)
    if round_ is None:
        return "No round is complete yet."
    seeds = f"seeds {round_.first} to {round_.first + round_.seeds - 1}"
    if round_.counts:
        seeds = "those still racing" if round_.interim else f"seeds from {round_.first}"
    heading, resampled = f"Round {round_.number}, {seeds}", resampling.applies(round_)
    metric, better = standings.sole_metric(view.state), "a lower composite"
    if metric:
        is_higher = view.state.declaration.score.weights[metric] < 0
        better = f"a {'higher' if is_higher else 'lower'} {metric}"
    shown, full = results.readable_ranking(view.state, round_), view.ranking(number)
    rows = [whole | row for row, whole in zip(shown.rows, full.rows, strict=True)]
    further = [*(["win_share"] if resampled else []), "verdict"]
    lines = [
        f"{marked(heading, view.status.simulated)}; {better} is better",
        Table(rows, shown.columns + full.only(*further).columns).text(),
    ]
    if with_verdict and (sure := view.state.certainty(round_.number)):
        lines.append(sure.sentence)
    if resampled:
        lines.append(resampling.sentence(view.state, round_))
    ranked = {standing.candidate for standing in round_.standings}
    if unranked := [name for name in round_.pool if name not in ranked]:
        lines.append(f"Unranked, with too few valid seeds: {', '.join(unranked)}")
    if (left_out := results.left_out(view.state, round_)).rows:
        lines.append(f"Left out:\n{left_out.text()}")
    return "\n".join(lines)


def comparison(view: StudyView, name: str, every_metric: bool = False) -> str:
    from oneread.reporting.views import comparisons

    parts = comparisons.headline(view.state, view.comparison(name), None if every_metric else 1)
    tables = [
        marked(f"{name}, on {on}", view.status.simulated) + f"\n{table.text()}\n"
        for on, table in parts.items()
    ]
    [compared] = [one for one in view.state.all_comparisons if one.name == name]
    notes = comparisons.assumptions(view.state, compared, parts.values())
    return "\n".join([*tables, *(f"Note: {note}\n" for note in notes)])


def runs(view: StudyView, table: Table, every_column: bool) -> str:
    if view.state.declared and not every_column:
        table = table.only(*results.RUN_COLUMNS[:-1], *_metrics(view), "reason")
    text = table.text() if table.rows else "No accepted result matches."
    return f"{text}\nNote: the data is simulated." if view.status.simulated else text


def ledger(table: Table, with_routine: bool, with_study: bool = False) -> tuple[str, int]:
    """The text, and how many entries it leaves out."""
    rows = [
        row | {"at": row["at"][:19].replace("T", " ")}
        for row in table.rows
        if with_routine or row["kind"] not in timeline.ROUTINE
    ]
    shown = Table(rows, ["seq", "at", "user", *["study"] * with_study, "kind", "summary"])
    return shown.text() if rows else "Nothing is on the record.", len(table.rows) - len(rows)


def release(manifest: "Manifest") -> str:
    lines = [gates.lines(manifest.gates), manifest.verdict, "What no program can check:"]
    for name, attestation in manifest.attestations.items():
        word = "attested" if attestation.attested else "NOT attested"
        lines.append(f"  {name} ({word}): {attestation.statement}")
    return "\n".join(lines)


def _metrics(view: StudyView) -> list[str]:
    return list(view.state.declaration.score.weights)[:_MOST_METRICS]
