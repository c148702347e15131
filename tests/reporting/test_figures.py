"""What a search teaches, and the figures that show it."""

import re
import shutil
import warnings
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneread.platform.settings import Score, Seeds
from oneread.protocol.score import Row
from oneread.protocol.state import State
from oneread.reporting.render import figures, plots, text, web
from oneread.reporting.render.charts import Plot, Series, Strip, Strips, wrapped
from oneread.reporting.table import show
from oneread.reporting.views import candidate_list, effects, side_by_side, standings, tuning
from oneread.reporting.views.study import StudyView
from tests.reporting.test_answer import view_of
from tests.support.ledger import LOSS, Ledger, candidates
from tests.support.tuning import tuned

ONE_SEED = Seeds(discovery=1, confirm=1, max=1)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def searched(configs, loss, score=LOSS):
    ledger = Ledger(candidates=candidates(**configs), score=score, seeds=ONE_SEED)
    return ledger.search(**{name: [loss(config)] for name, config in configs.items()})


@pytest.mark.parametrize("weight", [1, -1])
def test_the_settings_that_move_the_score_most_come_first_whatever_diverged(weight):
    configs = {
        f"{a}{b}{c}": {"idle": a, "net": {"depth": b, "fixed": 1}, "opt": c}
        for a in (0, 1, 2)
        for b in (1, 2, 4)
        for c in ("adam", "sgd")
    }

    def loss(c):
        diverged = (c["idle"], c["net"]["depth"], c["opt"]) == (2, 4, "sgd")
        return 1e9 if diverged else c["net"]["depth"] + (c["opt"] == "sgd") / 2

    state = searched(configs, loss, Score(weights={"loss": weight})).state
    found = effects.of(state, standings.of(state)).effects
    assert [(e.setting, e.size) for e in found] == [("net.depth", 3), ("opt", 0.5), ("idle", 0)]
    assert [e.best.label for e in found[:2]] == (["1", "adam"] if weight > 0 else ["4", "sgd"])


def test_a_setting_with_many_numbers_is_cut_into_ranges_and_drawn_on_a_log_scale():
    configs = {f"t{n}": {"lr": 10 ** (-n / 4), "path": f"run-{n}"} for n in range(24)}
    state = searched(configs, lambda c: abs(c["lr"] - 0.005) ** 0.5).state
    found = effects.of(state, standings.of(state))
    (effect,) = found.effects
    assert (len(effect.levels), effect.best.label) == (4, "0.001778 to 0.03162")
    assert "lr, on a log scale" in figures.setting(state, found, effect).svg()


def test_a_tuning_can_be_shown_after_every_entry_of_its_ledger(tmp_path, empty_workspace):
    workspace = shutil.copytree(empty_workspace, tmp_path / "workspace")
    tune = {"trials": 9, "finalists": 2}
    study = tuned(tmp_path / "study", workspace, tune=tune, base={"crash_above": 0.45}).study
    study.search(workers=1)
    with study.view() as last:
        state, headlines = State(last.state.study), []
    for entry in last.state.entries:
        state.extend([entry])
        view = view_of(SimpleNamespace(state=state, history=last.past))
        page = web.study(view, {}, "")
        headlines.append(text.summary(view).splitlines()[1])
    best = show(view.status.tuning.best)
    assert f"Tuning: 9 of 9 trials ended. The best gain so far is {best}." in headlines
    scores, line = tuning.progress(state)
    assert len(scores) == view.status.tuning.complete < 9
    assert [score for _, score in line] == sorted(score for _, score in line)
    assert line[-1] == (8, view.status.tuning.best)
    assert {"tuning.svg", "trials.csv", "setting-lr.svg"} <= set(
        re.findall(r'download="(.*?)"', page)
    )


def test_candidates_are_found_by_words_or_conditions_and_sorted_as_a_person_would():
    configs = {"M10": {"lr": 0.1, "opt": "sgd"}, "M2": {"lr": 1e-3}, "M1": {"lr": 1, "opt": "Adam"}}
    state = searched(configs, lambda c: c["lr"]).state
    places = standings.of(state)

    def names(found):
        return " ".join(place.candidate for place in found)

    for typed, wanted in [("adam", "M1"), ("m1", "M10 M1"), ("lr < 0.5 and loss > 0.01", "M10")]:
        assert names(candidate_list.matching(state, places, typed)) == wanted
    assert names(candidate_list.in_order(state, places, "candidate", False)) == "M1 M2 M10"
    assert names(candidate_list.in_order(state, places, "config.opt", True)) == "M10 M1 M2"


@given(st.dictionaries(st.sampled_from(["q", "sort", "order", "page", "download"]), st.text()))
def test_any_query_gives_a_page_and_no_file_that_it_does_not_offer(query):
    view = view_of(Ledger().search())
    assert "A leads." in web.study(view, query, "")
    assert web.file_of_study(view, query | {"download": f"/{query.get('download')}"}) is None


def test_thinning_keeps_a_spike_and_a_dip():
    ledger = Ledger()
    runs = [ledger.accept(Row(candidate=n, seed=0, metrics={"loss": 1, "flag": 0})) for n in "AB"]
    odd = {301: 50.0, 437: -9.0}
    points = [(runs[0].run_id, "curve", step, odd.get(step, 1 - step / 999)) for step in range(600)]
    view = StudyView(
        **vars(view_of(ledger)) | {"curves": lambda ids: points * (runs[0].run_id in ids)}
    )
    ((line,), _) = side_by_side.of(view, "A", "B").curves["curve"]
    assert {*odd.items(), (0, 1.0)} <= set(line)
    assert len(line) <= 122


@given(st.text(), st.lists(FINITE, min_size=1, max_size=4))
def test_any_text_and_numbers_give_well_formed_svg(name, values):
    points = list(zip(values, reversed(values), strict=True))
    for chart in (
        Strips(name, name, [Strip(name, values, values[0])]),
        Plot(name, name, [Series("a", name, [points], points)]),
    ):
        marks = ElementTree.fromstring(chart.svg())
        places = [v for mark in marks for k, v in mark.attrib.items() if k in ("x", "cx", "points")]
        assert not any("nan" in place or "inf" in place for place in places)


def test_long_and_chinese_names_are_whole_and_distinct_without_a_warning():
    stem = "模型=变换器,optimizer=adamw,weight_decay=0.0001,warmup_steps=1000,learning_rate="
    ledger = searched({f"{stem}0.00{n}": {"n": n} for n in range(1, 26)}, lambda c: c["n"])
    chart = figures.of_round(ledger.state, ledger.state.rounds[0])
    labels = ["".join(wrapped(strip.label)) for strip in chart.strips]
    assert labels == [f"{n}. {stem}0.00{n}" for n in range(1, 26)]
    with warnings.catch_warnings(action="error"):
        for image in (plots.png(chart), plots.round_png(ledger.state.rounds[0], False)):
            assert image.startswith(b"\x89PNG")
