import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneread import Refused
from oneread.protocol import events
from oneread.protocol.declaration import GATE, Comparison
from oneread.protocol.state import State, arm_of
from tests.support.ledger import FEW_SEEDS, Ledger, candidates, files, scripted

GATED = Comparison(name=GATE, origin="base", seeds=1, arms=candidates(plain={}))


def test_each_step_of_the_protocol_is_a_stage():
    ledger = Ledger().search().lock().evaluate()
    state, stages = State("toy"), {}
    assert (state.stage, state.seq) == (None, 0)
    with pytest.raises(Refused, match="has not been declared"):
        state.require_declared()
    for entry in ledger.entries[1:]:
        state.extend([entry])
        stages[entry.kind] = state.stage
    assert stages == {
        "declared": "Declared",
        "accepted": "Searching",
        "round": "Searching",
        "registered": "Candidate",
        "locked": "Locked",
        "opened": "Locked",
        "evaluated": "TargetEvaluated",
    }
    assert [state.stage_of(v) for v in state.finalists] == ["TargetEvaluated", "Candidate"]


def test_an_amendment_withdraws_all_that_was_derived():
    ledger = Ledger().search().compare("c").lock()
    ledger.add(events.Gated(verdicts=[]))
    state = ledger.state
    stages = [state.stage_of(version) for version in state.versions.values()]
    assert stages == ["Locked", "Candidate", "Locked", "Locked"]
    ledger.amend(top=1)
    assert (state.lock, state.finalists, state.gated) == (None, None, None)
    assert (state.rounds, state.concluded, state.compared_since) == ([], {}, set())
    assert {state.stage_of(version) for version in state.versions.values()} == {"Withdrawn"}
    assert (len(state.amendments), state.declared_at) == (1, state.seq)


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"top": 1, "seeds": FEW_SEEDS.replace(max=9), "target": files("y")}, "AAABBB"),
        ({"code": {"task.py": "mended"}}, "AAABBB"),
        ({"candidates": candidates(B={"lr": 2}, A={"lr": 1})}, "BBBAAA"),
        ({"candidates": candidates(A={"lr": 1}, B={"lr": 3})}, "AAA"),
        ({"trained_with": "other code"}, ""),
        ({"entry": "other"}, ""),
        ({"selection": "race"}, "AAABBB"),
        ({"seeds": FEW_SEEDS.replace(first=1)}, ""),
        ({"data": {"horizon": 2}}, ""),
        ({"source": files("a", "c")}, ""),
    ],
)
def test_an_amendment_keeps_the_results_whose_inputs_it_leaves_alone(change, kept):
    ledger = Ledger().search()
    before = ledger.state.declaration
    ledger.amend(**change)
    assert "".join(result.cell.candidate for result in ledger.state.accepted()) == kept
    assert {arm_of(r.cell) for r in ledger.state.results.values()} <= ledger.state.configs.keys()
    undone = {key: getattr(before, key) for key in change}
    assert len(ledger.amend(**undone).state.accepted()) == 6


def test_results_are_listed_by_candidate_and_seed_whenever_they_came():
    ledger = Ledger()
    for cell in [("B", 1), ("A", 1), ("B", 0), ("A", 0)]:
        ledger.accept(scripted({"A": [1, float("inf")], "B": ["diverged", 2]}, *cell))
    assert list(ledger.state.rows()) == [("A", 0), ("A", 1), ("B", 0), ("B", 1)]
    assert [str(result.cell) for result in ledger.state.valid()] == ["A seed 0", "B seed 1"]


def test_the_gates_results_leave_edits_free_and_any_other_result_ends_that():
    ledger = Ledger(gate=GATED)
    assert len(ledger.state.missing(GATED)) == 1
    ledger.accept(scripted({"plain": [1]}, "plain", 0), GATE)
    assert (ledger.state.committed, ledger.state.missing(GATED)) == (False, [])
    assert ledger.compare("c").state.committed
    assert (ledger.state.accepted(), len(ledger.state.all_accepted())) == ([], 3)


def test_a_comparison_counts_from_its_latest_declaration():
    ledger = Ledger().compare("early").compare("again").search().lock().compare("late")
    ledger.compare("again", conclude=False)
    assert ledger.state.before_lock == {"early"}
    assert list(ledger.state.concluded) == ["early", "late"]
    assert ledger.state.compared_since == {"early", "again", "late"}


def test_the_latest_publication_on_a_topic_stands():
    ledger = Ledger()
    for title in ("first", "second"):
        ledger.add(events.Published(run_id=title, files={}, shown={}, title=title, topic="report"))
    assert ledger.state.published["report"].title == "second"


def test_an_opening_keeps_its_attempts_and_first_declaration_until_every_model_has_a_result():
    ledger = Ledger().search().lock()
    first, second = ledger.state.finalists
    entry = ledger.open([first, second])
    for attempt in ("second", "third"):
        ledger.add(events.Resumed(opening=entry.seq, attempt=attempt, declaration=attempt))
    opening = ledger.state.openings[entry.seq]
    assert (len(opening.attempts), opening.attempt, opening.declaration) == (3, "third", "second")
    ledger.evaluate(entry, second)
    assert (opening.finished, ledger.state.result) == (False, None)
    ledger.evaluate(entry, first)
    ledger.add(events.Relabelled(versions=[first.key]))
    assert opening.finished
    assert [result.post_selection for result in ledger.state.evaluations.values()] == [False, True]


STEPS = {
    "search": lambda ledger: ledger.state.finalists or ledger.search(),
    "lock": lambda ledger: ledger.state.finalists and ledger.lock(),
    "amend": lambda ledger: ledger.state.evaluations or ledger.amend(top=ledger.state.seq),
    "compare": lambda ledger: ledger.compare(f"c{ledger.state.seq}"),
    "evaluate": lambda ledger: ledger.state.lock and ledger.evaluate(),
}


@settings(max_examples=30)
@given(st.lists(st.sampled_from(list(STEPS)), max_size=8))
def test_after_any_steps_a_lock_stands_on_the_current_ranking_and_folding_again_agrees(steps):
    ledger = Ledger()
    for step in steps:
        STEPS[step](ledger)
        state = ledger.state
        if state.lock:
            assert state.lock.version == state.finalists[0]
            assert state.rounds == state.selection().rounds
    stored = [entry.model_validate_json(entry.model_dump_json()) for entry in ledger.entries[1:]]
    assert vars(State("toy", stored)) == vars(ledger.state)
