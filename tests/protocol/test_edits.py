import math

import pytest

from oneread import Refused
from oneread.platform.settings import Score
from oneread.protocol import events
from oneread.protocol.declaration import GATE, Comparison
from oneread.protocol.edits import changes, refuse_edit, refuse_reranking
from tests.support.ledger import FEW_SEEDS, LOSS, Ledger, candidates, declaration, files

GATED = Comparison(name=GATE, origin="base", seeds=3, arms=[])
HIGHER = Score(weights={"loss": -1}, penalties={"flag": 3})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"top": 1}, "top: 5 → 1"),
        ({"entry": "other"}, 'task: "task" → "other"'),
        ({"data": {"a": [1]}}, "data.a: absent → [1]"),
        ({"base": {"a": None}}, "base.a: absent → null"),
        ({"score": HIGHER}, "score.weights.loss: 1.0 → -1.0"),
        ({"seeds": FEW_SEEDS.replace(max=7)}, "seeds.max: 5 → 7"),
        ({"seeds": FEW_SEEDS.replace(first=7)}, "seeds.first: 0 → 7"),
        ({"selection": "race"}, 'selection: "fixed" → "race"'),
        ({"gate": GATED}, "gate_seeds: 0 → 3"),
        ({"candidates": candidates(A={"lr": 1}, B={"lr": 3})}, "candidates.B.lr: 2 → 3"),
        ({"candidates": candidates(A={"lr": 1})}, 'candidates.B: {"lr": 2} → absent'),
        (
            {"candidates": candidates(B={"lr": 2}, A={"lr": 1})},
            "candidates: their order, which settles ties, changed",
        ),
        ({"code": {"task.py": "other"}}, "code: task.py changed"),
        ({"source": files("a")}, "source: the files changed (2 then, 1 now)"),
        (
            {"target": files("x").replace(listing="under another name")},
            "target: the files changed (1 then, 1 now)",
        ),
        ({"target": files("y")}, "target: the files changed (1 then, 1 now)"),
    ],
)
def test_each_edit_is_named_in_the_study_files_words(change, said):
    assert changes(declaration(), declaration(**change)) == [said]


def test_the_order_of_keys_and_a_nan_are_no_edits():
    old = declaration(base={"a": math.nan, "b": 1})
    assert changes(old, declaration(base={"b": 1, "a": float("nan")})) == []


@pytest.mark.parametrize("reason", [None, " "])
def test_an_edit_needs_a_reason(reason):
    state = Ledger().search().state
    with pytest.raises(Refused, match=r"top: 5 → 1\nUndo the edit, or .* --reason TEXT`.$"):
        refuse_edit(state, declaration(top=1), reason, {"ada"})
    refuse_edit(state, declaration(top=1), "one finalist", {"ada"})


def test_a_refusal_tells_of_keeping_results_and_of_another_author():
    with pytest.raises(Refused, match=r"(?s)ada declared it.*--keep-results"):
        refuse_edit(Ledger().search().state, declaration(code={}), None, {"lin"})


def test_no_reason_allows_an_edit_once_the_target_has_a_result():
    with pytest.raises(Refused, match="target has a result"):
        refuse_edit(Ledger().search().lock().evaluate().state, declaration(top=1), "why", {"ada"})


@pytest.mark.parametrize(
    "change",
    [
        {"top": 2},
        {"score": LOSS},
        {"selection": "race"},
        {"seeds": FEW_SEEDS.replace(max=7)},
        {"candidates": candidates(A={"lr": 3}, B={"lr": 2})},
    ],
)
def test_runs_whose_checkpoints_are_deleted_cannot_be_ranked_again(change):
    ledger = Ledger(top=1).search()
    declared = ledger.state.declaration
    refuse_reranking(ledger.state, declared.replace(**change))
    losers = [result.run_id for result in ledger.state.accepted() if result.cell.candidate == "B"]
    ledger.add(events.Pruned(runs=losers))
    with pytest.raises(Refused, match="deleted checkpoints"):
        refuse_reranking(ledger.state, declared.replace(**change))
    refuse_reranking(ledger.state, declared.replace(target=files("y")))
    refuse_reranking(ledger.state, declared.replace(candidates=candidates(A={"lr": 1})))
