"""What `status`, the live page and the report say, from ledgers in memory."""

import html
import math
import re
from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread.platform.settings import Score, Seeds
from oneread.protocol import events, rules
from oneread.protocol.score import Row
from oneread.registry.mlflow import preset_view
from oneread.reporting.render import text, web
from oneread.reporting.render.axes import Axis
from oneread.reporting.views import answer, progress, standings, status
from oneread.reporting.views.study import Activity, StudyView
from tests.support.ledger import LOSS, Ledger, candidates, scripted


def view_of(ledger):
    found = status.of(ledger.state, ledger.history, lambda *_: b"", [], None)
    return StudyView(ledger.state, ledger.history, found, {}, lambda *_: b"")


def part(ledger, topic):
    return next(part for part in answer.of(view_of(ledger)).parts if part.topic == topic)


@pytest.mark.parametrize(
    ("weight", "sentence"),
    [
        (1, "On validation, A has loss 1.10 ± 0.10, 1 ahead of B at 2.10 ± 0.10"),
        (-1, "On validation, B has loss 2.10 ± 0.10, 1 ahead of A at 1.10 ± 0.10"),
    ],
)
def test_the_lead_is_in_the_metrics_own_units(weight, sentence):
    ledger = Ledger(score=Score(weights={"loss": weight}), base={"lr": 1}).search()
    margin, changes = part(ledger, "leader").sentences
    better = "lower" if weight > 0 else "higher"
    assert margin == f"{sentence} (mean ± SD over seeds; {better} is better)."
    assert changes == (
        "It is `base`, unchanged." if weight > 0 else "From `base` it changes lr to 2."
    )


def test_a_tie_is_no_lead():
    ledger = Ledger().search(A=[1, 2, 3], B=[1, 2, 3]).lock()
    assert answer.of(view_of(ledger)).headline == "Too close to call: A and B tie. A is locked."
    assert "level with B" in part(ledger, "leader").sentences[0]


def test_every_caveat_stands_once_and_beside_what_it_weakens():
    ledger = Ledger(data={"simulated": True}).search(A=[1], B=[2]).lock()
    ledger.open(study="another")
    view = view_of(ledger.evaluate())
    said = answer.of(view)
    placed = said.caveats + [c for part in said.parts for c in part.caveats]
    assert sorted(placed) == sorted(view.status.caveats)
    assert [text.summary(view).count(caveat) for caveat in placed] == [1] * len(placed)
    assert "stability says nothing" in part(ledger, "certainty").caveats[0]
    assert "was for another study" in part(ledger, "target").caveats[0]


@pytest.mark.parametrize("selection", ["fixed", "race"])
def test_the_three_faces_say_the_same_at_every_step(selection):
    losses = {"<A>": [1, 1.4, 1.2], "B": [1.3, 1.1, 1.5], "C": [3, 3.1], "D": ["diverged"]}
    ledger = Ledger(
        candidates=candidates(**{n: {"n": n} for n in losses}), selection=selection, top=2
    )
    while True:
        selected = ledger.state.selection()
        for round_ in selected.rounds[len(ledger.state.rounds) :]:
            ledger.add(events.Ranked(round=round_))
        view = view_of(ledger)
        said = answer.of(view)
        assert sorted(place.candidate for place in said.places) == sorted(losses)
        if ledger.state.rounds:
            assert said.places[0].candidate == ledger.state.rounds[-1].leader
        pages = [web.study(view, {}, ""), web.report(view, "")]
        assert "<A>" not in "".join(pages)
        plain = [html.unescape(re.sub("<[^>]+>", "", page)) for page in pages]
        for face in (text.summary(view), text.status(view), *plain):
            for sentence in (said.headline, *(s for part in said.parts for s in part.sentences)):
                assert sentence.replace("`", "") in face.replace("`", "")
        if not selected.missing:
            break
        ledger.accept(scripted(losses, *selected.missing[0]))
    assert standings.of(ledger.state)[-1].rank is None


def read_with_baselines(own, weights, **arms):
    """`own` and each of `arms` are the metrics on the target."""
    losses = {
        "A": [dict.fromkeys(weights, -sum(weights.values()))],
        "B": [dict.fromkeys(weights, 0)],
    }
    ledger = Ledger(score=Score(weights=weights), rule=rules.to_declare("fixed", None))
    ledger.search(**losses).lock().compare("c", **{name: [1] for name in arms})
    versions = ledger.state.concluded["c"].versions
    opening = ledger.open([ledger.state.lock.version, *versions])
    ledger.evaluate(opening, **own)
    for version in versions:
        ledger.evaluate(opening, version, **arms[version.cell.candidate])
    return view_of(ledger)


@pytest.mark.parametrize("scored", ["score", "val_score", "validation.score"])
def test_the_target_leads_with_the_scored_metric_and_names_the_baseline_that_won(scored):
    arms = {f"arm{n}": {"n_rows": 9, "score": n / 10} for n in (1, 2, 3, 4, 5, 8)}
    view = read_with_baselines({"n_rows": 9, "score": 0.7}, {scored: -1}, **arms)
    lines = text.summary(view).splitlines()
    assert lines[1].endswith("The baseline arm8 did better there.")
    assert lines[2].endswith("first read on the held-out target: score 0.7, n_rows 9.")
    assert (
        "On score the locked model loses to the best of 6 baselines, arm8 at 0.8, by 0.1"
        in lines[3]
    )
    assert len(lines) <= 12
    assert not re.search("composite|sha256", text.summary(view) + text.ranking(view, None))
    on_target = [row for row in view.comparison("c").rows if row["on"] == "target"]
    assert {row["better"] for row in on_target if row["metric"] == "score"} == {"higher"}
    assert "n_rows" not in text.comparison(view, "c")
    assert "sha256.checkpoint" in text.status(view)


@pytest.mark.parametrize(
    ("metric", "said"),
    [
        ("error", "On error the locked model beats the best of 2 baselines, x at 3, by 1 ("),
        ("accuracy", "On accuracy the locked model loses to the best of 2 baselines, y at 4, by 2"),
        ("zest", "On zest the baselines have x at 3 up to y at 4. No winner is named"),
    ],
)
def test_a_target_without_the_scored_metric_names_a_winner_only_by_a_known_direction(metric, said):
    own, x, y = ({"n_rows": 9, metric: value} for value in (2, 3, 4))
    assert said in text.summary(read_with_baselines(own, {"loss": 1}, x=x, y=y))


def read_with_seeds(own, **arms):
    """Each of `arms` has its errors on the target by seed. `control` has the winner's config."""
    ledger = Ledger().search(A=[1, 1.1], B=[2, 2.1]).lock()
    winner = ledger.state.declaration.by_name["A"].config
    configs = {name: winner if name == "control" else {"arm": name} for name in arms}
    ledger.compare("c", seeds=3, configs=configs, **dict.fromkeys(arms, (1, 1, 1)))
    versions = ledger.state.concluded["c"].versions
    opening = ledger.open([ledger.state.lock.version, *versions])
    ledger.evaluate(opening, loss=own)
    for version in versions:
        ledger.evaluate(opening, version, loss=arms[version.cell.candidate][version.cell.seed])
    return text.summary(view_of(ledger))


def test_an_arm_with_the_winners_own_config_is_no_baseline():
    assert "baseline" not in read_with_seeds(1.0, control=[1.0, 1.2, 1.4])
    assert "baseline" not in read_with_seeds(1.4, control=[1.0, 1.2, 1.4])
    said = read_with_seeds(1.0, control=[1.0, 1.2, 1.4], none=[1.1, 1.3, 1.5])
    assert "beats the baseline, none at 1.30 ± 0.20, by 0.3" in said
    assert "best seed against a mean over seeds" in said
    assert "The winner's own mean is that of control, 1.20 ± 0.20." in said


@pytest.mark.parametrize(("own", "may_be_undone"), [(9.1, True), (8.9, False), (11.1, False)])
def test_a_gap_that_seeds_could_undo_is_said_to_be_that(own, may_be_undone):
    # With an SD of 0.2 on three seeds, one more seed lies within 4.30 * 0.2 * sqrt(4 / 3) = 0.99.
    said = read_with_seeds(own, other=[9.8, 10, 10.2])
    assert ("other seeds could undo the gap" in said) == may_be_undone


def test_a_baselines_mean_says_if_it_lacks_a_seed():
    assert "at 2.00 ± 1.41 (2 of 3 seeds)" in read_with_seeds(0.5, flaky=[1, float("nan"), 3])


def test_a_direction_that_is_only_assumed_is_said_to_be_that():
    own, x, y = ({"error": value, "zest": value} for value in (2, 3, 4))
    view = read_with_baselines(own, {"loss": 1}, x=x, y=y)
    assert "way flag and zest is better" in text.comparison(view, "c", every_metric=True)
    assert "Nothing says" not in text.comparison(view, "c")


def test_the_reason_for_an_invalid_run_is_said():
    ledger = Ledger().search(A=[1, "the GPU ran hot", 1.1], B=[2, 2.1])
    assert "the GPU ran hot (A seed 1)" in text.summary(view_of(ledger))


def test_the_time_left_goes_by_the_running_commands_own_pace():
    ledger = Ledger()
    for name in "AB":
        ledger.accept(Row(candidate=name, seed=0, metrics={"loss": 1, "flag": 0}))
    last, view = datetime.fromisoformat(ledger.entries[-1].at), view_of(ledger)
    began = replace(view, activity=Activity("search", last - timedelta(minutes=10)))
    assert progress.stretch(began).seconds_left == 600
    assert "that takes about 10 min" in text.status(began)
    resumed = replace(view, activity=Activity("search", last + timedelta(minutes=1)))
    assert progress.stretch(resumed).seconds_left is None
    assert "Nothing is training now." in text.status(view)


@pytest.mark.parametrize("query", [{"page": "9" * 5000}, {"page": "-1"}, {"a": "<x>", "b": "A"}])
def test_any_query_gives_a_page(query):
    page = web.study(view_of(Ledger().search()), query, "")
    assert "A leads." in page
    assert "<x>" not in page


@given(st.lists(st.floats(), max_size=5))
def test_any_values_lie_on_their_axis(values):
    axis = Axis.over(values)
    assert all(0 <= axis.at(value) <= 100 for value in values)
    assert all(math.isfinite(at) and -0.1 <= at <= 100.1 for at, _ in axis.ticks())
    assert len(axis.ticks()) <= 6


def test_mlflows_first_load_has_the_result_and_the_finalists_seeds_among_many_candidates():
    losses = {f"c{n}": [200 - n] for n in range(120)}
    arms, seeds = candidates(**{n: {"n": n} for n in losses}), Seeds(discovery=1, confirm=3, max=3)
    state = (
        Ledger(candidates=arms, score=LOSS, seeds=seeds).search(**losses).lock().evaluate().state
    )
    finalists = [r.run_id for r in state.accepted() if r.cell.candidate in state.rounds[-1].pool]
    listed = preset_view.shortlist(state)
    assert (len(listed), len(finalists)) == (100, 15)
    assert {state.result.run_id, *finalists} <= set(listed)
    assert preset_view.shortlist(Ledger().search().state) == []
