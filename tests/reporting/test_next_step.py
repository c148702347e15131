"""Whatever is offered next runs, and changes something. A study that cannot go on says why."""

import contextlib
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from oneread import TaskError
from oneread.platform.settings import Seeds
from oneread.protocol import events, gates, rules
from oneread.protocol.openings import Request, admit
from oneread.reporting.views import answer
from tests.reporting.test_answer import view_of
from tests.support.lab import SEESAW
from tests.support.ledger import ADA, Ledger, candidates
from tests.support.paper import DATASETS, paper_lab

CLOSE = {"A": [1, 1.4, 1.2, 1.0, 1.3], "B": [1.3, 1.1, 1.5, 1.2, 1.3]}
NOISY = """
def train(trial):
    _train(trial)
    return {"loss": trial.seed % 2 * trial.config["x"], "flag": 0}
"""
ARMS = "{name: c, from: base, seeds: 1, arms: {plain: {loss: 3}, odd: {loss: 1, raise_on: 0}}}"


def seeds_in(edit):
    return yaml.safe_load(re.search(r"`(seeds: .*?)`", edit)[1])["seeds"]


def entries_of(lab):
    with lab.study.view() as view:
        return {row["seq"]: row["kind"] for row in view.ledger().rows}


def follow(lab, way):
    """Do as a user would: the edit, and then the command as it is printed."""
    if way.edit and "`seeds:" in way.edit:
        lab.edit(seeds=seeds_in(way.edit))
    elif way.edit and "--keep-results" in way.command:
        lab.redefine("def switch(name):\n    return name == 'mended'")
    elif way.edit and way.command[0] == "amend":
        lab.edit(candidates={"A": {"loss": 1}, "B": {"loss": 2}})
    elif way.edit:
        (lab.folder / "mended").touch()
    words = ["arms.yaml" if word == "FILE" else word for word in way.words(".")]
    assert f"`oneread {' '.join(way.words('.'))}`" in lab.cli("status").stderr
    before = max(entries_of(lab), default=0)
    trains = words[0] in ("run", "search", "compare")
    done = lab.cli(*words, *(["--workers", 1] * trains), code=None)
    new = {kind for seq, kind in entries_of(lab).items() if seq > before}
    assert new - {"refused"} or lab.study.status().failures, (words, done.stderr)
    # A search may train and then find a failure, or no leader. No other command may fail.
    assert done.returncode == 0 or words[0] == "search", (words, done.stderr)


def walk(lab, choices):
    """Follow the offers to the end. Where there are several, `choices` has the place of one."""
    taken, choices = [], iter(choices)
    while not (step := lab.study.status().next_step).finished:
        way = step.ways[next(choices, 0) if step.is_choice else 0]
        follow(lab, way)
        taken.append(" ".join(way.command))
        assert len(taken) < 12, taken
    assert "is finished: " in lab.cli("status").stderr
    return taken


@pytest.mark.parametrize(
    ("study", "choices", "detour"),
    [
        ({name: {"loss": losses} for name, losses in CLOSE.items()}, [1], "amend --reason TEXT"),
        (SEESAW, [0], "amend --reason TEXT"),
        (SEESAW, [1], "lock --override REASON"),
        ({"A": {"loss": 1}, "B": {"loss": 2, "raise_on": 1}}, [1], "--keep-results"),
        ({"A": {"loss": 1, "invalid_on": [0, 1]}}, [], "amend --reason TEXT"),
    ],
    ids=["near tie", "higher cap", "override", "failed cell", "nothing valid"],
)
def test_the_offers_take_a_study_to_its_end(lab, study, choices, detour):
    taken = walk(lab.edit(candidates=study), choices)
    assert detour in "\n".join(taken)
    assert taken[-2:] == ["evaluate", "report"]


def test_more_seeds_for_a_tuned_near_tie_keep_its_trials(lab):
    del lab.settings["candidates"]
    lab.edit(base={"loss": 1}, space={"x": {"uniform": [0, 1]}}, tune={"trials": 2, "finalists": 2})
    lab.redefine(NOISY)
    assert walk(lab, [1])[:3] == ["search", "amend --reason TEXT", "search"]
    assert lab.study.status().tuning.trials == len(lab.state.all_trials) == 2


@pytest.mark.slow
def test_the_offers_take_a_paper_to_its_end_and_there_they_stop(tmp_path):
    lab = paper_lab(tmp_path / "paper", datasets={"one": DATASETS["one"]})
    assert walk(lab, []) == ["run", "evaluate", "report"]
    assert lab.study.status().next_step.ways == []
    recorded = entries_of(lab)
    lab.edit(headline={"rows": "higher"}).study.evaluate()
    assert entries_of(lab) == recorded
    table = lab.cli("table", "--format", "latex")
    assert ("amend" in table.stderr, "amend" in table.stdout) == (True, False)
    assert walk(lab, []) == ["amend --reason TEXT", "report"]


@pytest.mark.parametrize(("choice", "first"), [(0, "compare FILE"), (1, "evaluate --skip c")])
def test_a_crashed_comparison_is_finished_or_skipped(locked, choice, first):
    (arms := locked.folder / "arms.yaml").write_text(ARMS)
    with contextlib.suppress(TaskError):
        locked.study.compare(arms, workers=1)
    assert walk(locked, [choice])[0] == first
    while ways := locked.study.status().next_step.ways:  # what a finished study may still add
        follow(locked, ways[0])
    assert "The baseline" not in locked.cli("status").stdout  # odd is level with the winner


def test_an_edit_in_mid_search_is_amended_before_the_search_goes_on(lab):
    lab.edit(candidates={"A": {"loss": 1}, "B": {"loss": 2, "raise_on": 0}})
    lab.cli("search", "--workers", 1, code=1)
    lab.edit(candidates={"A": {"loss": 1}, "B": {"loss": 2}})
    assert lab.json("status")["next"] == "amend"
    assert "has been edited since it was declared" in lab.cli("status").stderr


RESULTS = st.one_of(st.integers(0, 4), st.just("diverged"), st.just({"loss": 0, "flag": 1}))


@settings(max_examples=60)
@given(
    losses=st.lists(st.lists(RESULTS, min_size=1, max_size=5), min_size=1, max_size=3),
    selection=st.sampled_from(["fixed", "race"]),
    compared=st.sampled_from([None, True, False]),
    opened_by=st.sampled_from([None, "toy", "another"]),
)
def test_the_protocol_admits_what_is_offered(losses, selection, compared, opened_by):
    losses = dict(zip("ABC", losses, strict=False))
    ledger = Ledger(
        candidates=candidates(**{name: {"name": name} for name in losses}),
        selection=selection,
        rule=rules.to_declare(selection, None),
    ).search(**losses)
    state, ways = ledger.state, view_of(ledger).status.next_step.ways
    verdicts = gates.judge(ledger.evidence())
    for way in ways:
        if way.command[0] == "lock":
            assert not gates.blocking(verdicts, "--override" in way.command)
        else:
            assert way.edit
        if "`seeds:" in (way.edit or ""):
            assert Seeds(**seeds_in(way.edit)) != state.declaration.seeds
    assert (ways[0].command == ["lock"]) == (not gates.blocking(verdicts, False))
    if not state.finalists:
        return
    ledger.lock()
    if compared is not None:
        ledger.compare("c", conclude=compared)
    if opened_by and not (opened_by == "toy" and compared is False):
        ledger.open(study=opened_by)
    reads = [w.command for w in view_of(ledger).status.next_step.ways if "evaluate" in w.command]
    (words,) = reads
    reason = "why" if "--declare" in words else None
    asked = Request(skip=["c"] * ("--skip" in words), declaration=reason)
    assert admit(state, ledger.history, asked, ADA)
    assert bool(reason) == (opened_by == "another")


@pytest.mark.parametrize("selection", ["fixed", "race"])
def test_a_near_tie_is_the_headline_and_more_seeds_cost_what_is_said(selection):
    losses = {name: values * 100 for name, values in CLOSE.items()}
    rule = rules.to_declare(selection, None)
    ledger = Ledger(selection=selection, rule=rule).search(**losses)
    view = view_of(ledger)
    assert answer.of(view).headline == "Too close to call: A leads, but B may be as good."
    lock, more = view.status.next_step.ways
    assert (view.status.next, lock.cost.split(",")[0]) == ("lock", "no more runs")

    before, seeds = len(ledger.state.accepted()), Seeds(**seeds_in(more.edit))
    assert seeds.confirm == view.status.needs["seeds"]
    ledger.amend(seeds=seeds).search(**losses)
    said = int(re.match(r"about (\d+) more runs", more.cost)[1])
    assert len(ledger.state.accepted()) - before == pytest.approx(said, abs=2 * 2 * seeds.step)
    assert view_of(ledger).status.separated


def test_a_lead_that_would_take_thousands_of_seeds_is_offered_twice_as_many():
    ledger = Ledger(rule=rules.to_declare("fixed", None))
    view = view_of(ledger.search(A=[1, 1.4, 1.2], B=[1.4, 1.01, 1.2]).lock())
    assert view.state.certainty().needs["seeds"] > 1000
    more = view.status.next_step.ways[1]
    assert (seeds_in(more.edit)["confirm"], more.purpose) == (6, "try more seeds")


def test_more_seeds_reach_a_rival_that_missed_the_final():
    arms = candidates(**{name: {"name": name} for name in "ABC"})
    ledger = Ledger(candidates=arms, top=2, rule=rules.to_declare("fixed", None))
    status = view_of(ledger.search(**CLOSE, C=[1.1, 1.5])).status
    assert "C" in status.rivals
    assert status.next_step.ways[1].edit.endswith("and `top: 3`")


def test_a_report_is_offered_again_only_after_something_has_happened():
    ledger = Ledger().search().lock().evaluate()
    report = {"run_id": "r", "files": {}, "shown": {}, "title": "Report", "topic": "report"}
    ledger.add(events.Published(**report))
    step = view_of(ledger).status.next_step
    assert (step.finished, step.ways) == (True, [])
    ledger.open(study="another")
    assert [way.command for way in view_of(ledger).status.next_step.ways] == [["report"]]
