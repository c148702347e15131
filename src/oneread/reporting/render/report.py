"""The report: a study's record, verdict first, for someone who was not there."""

from typing import Any

from oneread.platform.words import count, marked, some
from oneread.protocol import gates
from oneread.protocol.declaration import GATE, Comparison
from oneread.protocol.events import Evaluated, ReadFile, Verdict
from oneread.protocol.openings import entries_about
from oneread.protocol.state import State
from oneread.reporting.render import figures, web
from oneread.reporting.render.page import Page
from oneread.reporting.table import Table, show
from oneread.reporting.views import (
    answer,
    attachments,
    baselines,
    comparisons,
    failures,
    identities,
    isolation,
    limits,
    planning,
    resampling,
    results,
    standings,
    statistics,
    target,
    timeline,
)
from oneread.reporting.views.study import StudyView

_MOST_FILES = 8
_MOST_ROWS = 40
_RULES = {
    "fixed": "Each round after the first gave more seeds to the finalists.",
    "race": "This was a race: each round gave seeds to the leader and its closest rivals. Its "
    "first and last rounds are shown.",
}
_SCALES = {
    "fixed": "Each round standardises within its own pool, so composites of different rounds "
    "cannot be compared.",
    "race": "Its scales were fixed at the start.",
}


def render(view: StudyView) -> dict[str, bytes]:
    state, past, read = view.state, view.past, view.read
    assert past is not None
    page = Page()
    _rounds(page, state)
    for comparison in state.all_comparisons:
        _comparison(page, state, comparison, read)
    for key in state.declaration.targets:
        for result in state.results_on(key)[:1]:
            heading = f"The target {state.declaration.name_of(key)}".strip() + " in detail"
            if state.other_seeds:
                heading += f", for seed {state.version_read(result.version).cell.seed} alone"
            page.heading(marked(heading, post_selection=result.post_selection))
            _target(page, result, read)
    if episodes := state.published.get(planning.topic(state)):
        page.heading("Planning (simulated)")
        page.table(planning.summary(planning.parse(read(episodes, planning.EPISODES))))
        page.text(planning.NOTE, "note")
    if state.lock:
        page.heading("Identity of the result")
        trained = state.results[state.lock.version.cell.key]
        fields = identities.of(state, trained, state.result, view.identity)
        fields = {name: fields[name] for name in identities.stated(state, view.identity).columns}
        fields |= {f"sha256.{part}": digest for part, digest in state.lock.version.digests.items()}
        del fields["checkpoint_sha256"]
        rows = [
            {"field": k, "value": "not declared" if v is None else show(v)}
            for k, v in fields.items()
        ]
        page.table(Table.of(rows))
    page.heading("What this does not show")
    page.bullets(limits.of(state, past, read))
    return page.files() | {
        "report.html": web.report(view, page.html()).encode(),
        "report.md": f"{_opening(view).markdown()}\n{page.markdown()}".encode(),
    }


def _opening(view: StudyView) -> Page:
    """For Markdown, what the HTML has from the study's own page."""
    state, status, said, page = view.state, view.status, answer.of(view), Page()
    page.heading(marked(f"{state.study}: selection and held-out result", status.simulated), 1)
    page.text(said.headline, "lead")
    page.bullets(said.caveats)
    for part in said.parts:
        page.text(f"{part.heading}: {' '.join(part.sentences + part.details)}")
        page.bullets(part.caveats)
    if status.isolation == "kernel":
        page.text(isolation.SENTENCES[status.isolation])
    if status.failures:
        rows = [
            {"candidate": f.candidate, "seed": f.seed, "attempts": f.attempts}
            | {"cause": failures.cause(f.error)}
            for f in status.failures
        ]
        page.table(Table.of(rows), most=30)
    for heading, table in target.tables(status.target_results).items():
        page.heading(heading, 3)
        page.table(table)
    for note in target.notes(status.target_results):
        page.text(note, "note")
    page.table(baselines.table(state))
    page.table(_verdicts(status.gates, "overridden"))
    page.heading("Timeline")
    steps = [e for e in entries_about(state, view.past) if not timeline.is_routine(e)]
    rows = [
        {"when (UTC)": e.at[:16].replace("T", "\xa0").replace("-", "\u2011"), "entry": e.seq}
        | {"who": e.user, "event": e.kind, "detail": timeline.say(e)}
        for e in steps
    ]
    page.table(Table.of(rows), most=10_000)
    page.text(f"The ledger also holds {count(len(state.results), 'accepted result')}.", "note")
    return page


def _verdicts(verdicts: list[Verdict], otherwise: str) -> Table:
    rows = [(v.gate, gates.outcome(v, otherwise), v.note or v.detail) for v in verdicts]
    return Table.of([dict(zip(("gate", "verdict", "detail"), row, strict=True)) for row in rows])


def _rounds(page: Page, state: State) -> None:
    score = state.declaration.score
    page.heading("Rounds")
    page.text(f"{_RULES[state.declaration.selection]} Metrics are means over valid seeds.")
    if not standings.sole_metric(state):
        terms = [f"{weight:g} z({name})" for name, weight in score.weights.items()]
        terms += [f"{penalty:g} {name}" for name, penalty in score.penalties.items()]
        scales = _SCALES[state.declaration.selection]
        page.text(f"Composite = {' + '.join(terms)}; lower is better. {scales}")
    for round_ in state.rankings:
        page.heading(f"Round {round_.number}: {round_.seeds_each}", 3)
        if round_.standings:
            page.chart(figures.of_round(state, round_))
        data = results.ranking(state, round_).head(30)
        page.table(results.readable_ranking(state, round_), most=30, data=data)
    if state.rounds and resampling.applies(state.rounds[-1]):
        page.text(resampling.sentence(state, state.rounds[-1]))
    page.heading("Invalid runs")
    if (left_out := results.left_out(state)).rows:
        page.table(left_out)
    else:
        page.text("None: every accepted run was ranked.")


def _comparison(page: Page, state: State, comparison: Comparison, read: ReadFile) -> None:
    gate = comparison.name == GATE
    page.heading("The task's gate" if gate else f"Comparison: {comparison.name}")
    if gate and state.gated:
        page.table(_verdicts(state.gated.qualified, "failed"))
    elif not gate:
        when = "before" if comparison.name in state.before_lock else "after"
        page.text(
            f"Declared {when} the lock, from {comparison.origin}, on "
            f"{count(comparison.seeds, 'matched seed')}. "
            "It is outside the ranking, and does not change the locked result."
        )
    if missing := state.missing(comparison):
        page.text(f"Unfinished: {count(len(missing), 'cell')} missing.")
    full = comparisons.table(state, comparison, read)
    shown = comparisons.headline(state, full, least=2)
    for on, table in shown.items():
        page.heading(f"On {on}", 3)
        rows = [r for r in full.rows if marked(r["on"], post_selection=r["post_selection"]) == on]
        page.table(
            table, data=Table(rows, [name for name in full.columns if name != "differences"])
        )
    for note in [*comparisons.assumptions(state, comparison, shown.values()), comparisons.NOTE]:
        page.text(note, "note")


def _target(page: Page, result: Evaluated, read: ReadFile) -> None:
    images = [name for name in result.files if name.endswith(".png")][:_MOST_FILES]
    tables = [name for name in result.files if name.endswith(".csv")][:_MOST_FILES]
    for name in images:
        _attachment(page, result, name, read)
    if intervals := _intervals(result, read):
        page.heading("Bootstrap over the target's units", 3)
        page.table(Table.of(intervals))
    elif comparisons.UNITS in result.files and not comparisons.units(result, read):
        page.text(f"No interval or test comes from {comparisons.UNITS}, which has no usable units.")
    for name in tables:
        page.heading(name.removesuffix(".csv").replace("_", " ").capitalize(), 3)
        _attachment(page, result, name, read)
    if others := [name for name in result.files if name not in images + tables]:
        page.text(f"The MLflow run {result.run_id} also has {some(others, 20)}.", "note")
    if not result.files:
        page.text("The task's `evaluate` wrote no per-unit results.")


def _attachment(page: Page, result: Evaluated, name: str, read: ReadFile) -> None:
    try:
        if name.endswith(".png"):
            page.figure(attachments.png(result, name, read), name)
        else:
            header, *lines = attachments.rows(result, name, read)
            rows = [
                dict(zip(header, map(_cell, line), strict=False)) for line in lines[:_MOST_ROWS]
            ]
            page.table(Table.of(rows, *header))
            if len(lines) > _MOST_ROWS:
                page.text(f"The first {_MOST_ROWS} of {len(lines):,} rows.", "note")
    except attachments.TooLarge as why:
        page.text(f"{name} is not shown, as {why}. It is in the MLflow run {result.run_id}.")
    except attachments.Unusable as why:
        path = attachments.path(result, name)
        page.link(name, path, read(result, name), f"is not shown, as {why}.")


def _intervals(result: Evaluated, read: ReadFile) -> list[dict[str, Any]]:
    units = comparisons.units(result, read)
    rows = []
    for row in comparisons.contrast({"locked": units}):
        values = [unit[row["metric"]] for unit in units.values() if row["metric"] in unit]
        if interval := statistics.bootstrap(values):
            summary = {"metric": row["metric"], "units": row["n"], "mean over units": row["mean"]}
            rows.append(summary | {"2.5 %": interval[0], "97.5 %": interval[1]})
    return rows


def _cell(text: str) -> Any:
    try:
        return float(text) if "." in text else text if text != str(int(text)) else int(text)
    except ValueError:
        return text or None
