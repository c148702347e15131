"""The report: a study's record, verdict first, for someone who was not there."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from oneread.platform.declaration import GATE, Comparison
from oneread.platform.words import count, some
from oneread.registry.events import Evaluated, Verdict
from oneread.registry.history import History
from oneread.registry.record import Record
from oneread.reporting import (
    certainty,
    comparisons,
    identities,
    planning,
    plots,
    statistics,
    status,
    tables,
    timeline,
)
from oneread.reporting.comparisons import ReadFile
from oneread.reporting.page import Page
from oneread.reporting.table import Table, show

_MOST_FILES = 8


def render(
    record: Record, past: History, read: ReadFile, identity: Mapping[str, Any]
) -> dict[str, bytes]:
    simulated = " (simulated data)" * record.declaration.simulated
    page = Page(f"{record.study}: selection and held-out result{simulated}")
    _verdict(page, record, past)
    page.heading("Timeline")
    steps = [e for e in timeline.entries(record, past) if e.kind not in timeline.ROUTINE]
    rows = [
        {"when (UTC)": e.at[:16].replace("T", "\xa0").replace("-", "\u2011"), "entry": e.seq}
        | {"who": e.user, "event": e.kind, "detail": timeline.say(e)}
        for e in steps
    ]
    page.table(Table.of(rows), most=10_000)
    page.text(f"The ledger also holds {count(len(record.results), 'accepted result')}.", "note")
    _rounds(page, record)
    for comparison in record.all_comparisons:
        _comparison(page, record, comparison, read)
    if record.result:
        _target(page, record.result, read)
    if episodes := record.published.get(planning.topic(record)):
        page.heading("Planning (simulated)")
        page.table(planning.summary(planning.parse(read(episodes, planning.EPISODES))))
        page.text(planning.NOTE, "note")
    if record.lock:
        page.heading("Identity of the result")
        trained = record.results[record.lock.version.cell.key]
        fields = identities.of(record, trained, record.result, identity)
        fields |= {f"sha256.{part}": digest for part, digest in record.lock.version.digests.items()}
        del fields["checkpoint_sha256"]
        rows = [
            {"field": k, "value": "not declared" if v is None else show(v)}
            for k, v in fields.items()
        ]
        page.table(Table.of(rows))
    page.heading("What this does not show")
    page.bullets(_limits(record, past, read))
    return page.files()


def _verdict(page: Page, record: Record, past: History) -> None:
    lock, result = record.lock, record.result
    if lock is None:
        page.text(f"No model is locked. The study is at the stage {record.stage}.", "lead")
    else:
        how = "by override" if lock.override else "through every gate"
        text = (
            f"{lock.version.cell.candidate} was selected from "
            f"{count(len(record.declaration.candidates), 'candidate')} in "
            f"{count(len(record.accepted()), 'run')} on source data, and its seed "
            f"{lock.version.cell.seed} was locked {how}. "
        )
        if result:
            figures = ", ".join(f"{k} {show(v)}" for k, v in list(result.metrics.items())[:3])
            kind = "post-selection result" if result.post_selection else "first read"
            text += f"Its {kind} on the held-out target: {figures}. "
        times = {0: "not been opened", 1: "been opened once"}
        openings = len(past.openings)
        text += f"The target has {times.get(openings, f'been opened {openings} times')}."
        page.text(text, "lead")
    page.bullets(status.caveats(record, past))
    if result:
        page.table(tables.result(result.metrics, result.source_test, result.post_selection))
    if lock:
        page.table(_verdicts(lock.verdicts, "overridden"))


def _verdicts(verdicts: list[Verdict], otherwise: str) -> Table:
    rows = [(v.gate, "passed" if v.passed else otherwise, v.detail) for v in verdicts]
    return Table.of([dict(zip(("gate", "verdict", "detail"), row, strict=True)) for row in rows])


def _rounds(page: Page, record: Record) -> None:
    score = record.declaration.score
    page.heading("Rounds")
    terms = [f"{weight:g} z({name})" for name, weight in score.weights.items()]
    terms += [f"{penalty:g} {name}" for name, penalty in score.penalties.items()]
    page.text(
        f"Composite = {' + '.join(terms)}; lower is better. Each round standardises within its own "
        "pool, so composites of different rounds cannot be compared. Metrics are means over "
        "valid seeds."
    )
    for round_ in record.rounds:
        page.heading(f"Round {round_.number}: {count(round_.seeds, 'seed')}", 3)
        if round_.standings:
            page.figure(
                plots.round_png(round_, record.declaration.simulated),
                f"Composite by seed in round {round_.number}",
            )
        ranking = tables.ranking(record, round_).only(
            *tables.RANK_COLUMNS, *list(score.weights)[:4]
        )
        page.table(ranking, most=30)
    if record.rounds and record.rounds[-1].standings:
        page.text(certainty.sentence(record, record.rounds[-1]))
    page.heading("Invalid runs")
    if (left_out := tables.left_out(record)).rows:
        page.table(left_out)
    else:
        page.text("None: every accepted run was ranked.")


def _comparison(page: Page, record: Record, comparison: Comparison, read: ReadFile) -> None:
    gate = comparison.name == GATE
    page.heading("The task's gate" if gate else f"Comparison: {comparison.name}")
    if gate and record.gated:
        page.table(_verdicts(record.gated.verdicts, "failed"))
    elif not gate:
        when = "before" if comparison.name in record.before_lock else "after"
        page.text(
            f"Declared {when} the lock, from {comparison.origin}, on "
            f"{count(comparison.seeds, 'matched seed')}. "
            "It is outside the ranking, and does not change the locked result."
        )
    if missing := record.missing(comparison):
        page.text(f"Unfinished: {count(len(missing), 'cell')} missing.")
    for on, table in comparisons.headline(
        record, comparisons.table(record, comparison, read)
    ).items():
        page.heading(f"On {on}", 3)
        page.table(table)
    page.text(comparisons.NOTE, "note")


def _target(page: Page, result: Evaluated, read: ReadFile) -> None:
    page.heading("The target in detail" + " (post-selection)" * result.post_selection)
    for name in [n for n in result.files if n.endswith(".png")][:_MOST_FILES]:
        page.figure(read(result, name), name)
    if intervals := _intervals(result, read):
        page.heading("Bootstrap over the target's units", 3)
        page.table(Table.of(intervals))
    for name in [n for n in result.files if n.endswith(".csv")][:_MOST_FILES]:
        page.heading(name.removesuffix(".csv").replace("_", " ").capitalize(), 3)
        rows = csv.DictReader(io.StringIO(read(result, name).decode("utf-8-sig", "replace")))
        page.table(Table.of([{str(k): _cell(v) for k, v in row.items()} for row in rows]), most=40)
    if not result.files:
        page.text("The task's `evaluate` wrote no per-unit results.")


def _intervals(result: Evaluated, read: ReadFile) -> list[dict[str, Any]]:
    units = comparisons.units(result, read)
    rows = []
    for row in comparisons.contrast({"locked": units}):
        values = [own[row["metric"]] for own in units.values() if row["metric"] in own]
        if interval := statistics.bootstrap(values):
            own = {"metric": row["metric"], "units": row["n"], "mean over units": row["mean"]}
            rows.append(own | {"2.5 %": interval[0], "97.5 %": interval[1]})
    return rows


def _cell(text: Any) -> Any:
    try:
        return float(text) if "." in text else text if text != str(int(text)) else int(text)
    except (TypeError, ValueError):
        return text or None


def _limits(record: Record, past: History, read: ReadFile) -> Iterator[str]:
    if record.declaration.simulated:
        yield "Anything about a real machine: source and target are both simulated."
    if record.result is None:
        yield "How the model does on the target, which has no recorded result."
    else:
        yield "The spread of the target figure over seeds: it is one checkpoint, read once."
        units = len(comparisons.units(record.result, read)) or past.seal.sessions
        if units and units < 30:
            yield (
                f"Small differences on the target: with {count(units, 'unit')}, a paired sign-flip "
                f"test cannot go below p = {0.5**units:.2g}, and bootstrap intervals run narrow."
            )
        if record.result.post_selection:
            yield "A blind result: the target had been seen before this read."
    yield "That the result carries over to other data: there is one source and one target."
    if record.rounds and (last := record.rounds[-1]).standings:
        share = certainty.win_shares(last, record.declaration.top)[last.standings[0].candidate]
        if share < 0.95:
            yield f"That {last.leader} is truly the best: it wins {share:.0%} of seed resamples."
        if len(record.rounds) == 1 or last.leader in tables.identical_seeds(record):
            yield "That the leader is stable: seeds were not added, or made no difference."
        yield "Unbiased validation figures for the winner, which was chosen on them."
    if not any(comparisons.on_target(record, c) for c in record.comparisons.values()):
        yield "That the model beats any trained baseline on the target: none was read there."
    arms = [arm.name for c in record.comparisons.values() for arm in c.arms]
    if in_house := [name for name in arms if "-style" in name or "-like" in name]:
        yield f"How the published methods do: {some(in_house, 10)} are in-house approximations."
    if planning.topic(record) in record.published:
        yield "That the planners control a real machine: the episodes are simulated."
    yield "State of the art. A search among declared candidates cannot establish that."
    yield (
        "That the metrics are true, or that nobody saw the target outside this workspace. They are "
        "what the task reported; the record makes them reproducible."
    )
