"""Comparisons, and the task's gate, which is one."""

import pytest

from oneread import InputError, Refused, Study, TaskError
from tests.support.lab import embedded


def arms(lab, name="ablation", origin="A", more=""):
    file = lab.folder / f"{name}.yaml"
    file.write_text(
        f"name: {name}\nfrom: {origin}\nseeds: 3\narms:\n  control:\n  better: "
        f"{{loss: 0.5{more}}}\n"
    )
    return file


def result(table, on, metric):
    return table.query("on == @on and metric == @metric and arm == 'better'").iloc[0]


def test_a_comparison_between_the_lock_and_the_read_rides_on_the_first_opening(lab):
    lab.edit(seeds=1).study.run()
    lab.study.compare(arms(lab, origin="locked"))
    with pytest.raises(Refused, match="locked model is read first"):
        lab.study.evaluate("early", "ablation")
    assert (lab.study.evaluate().openings, len(lab.calls("target"))) == (1, 7)
    assert not result(lab.study.comparison("ablation"), "target", "error")["post_selection"]


def test_a_comparison_declared_before_the_lock_rides_on_the_first_opening(backend):
    lab = backend.lab()
    row = result(lab.study.compare(arms(lab)), "validation", "loss")
    assert (row["mean"], row["difference"], row["wins"], row["p_one_sided"]) == pytest.approx(
        (0.501, -0.5, 3, 0.125)
    )
    status = lab.study.run(evaluate=True)
    assert (status.winner, status.runs, status.openings, len(lab.calls("target"))) == ("A", 6, 1, 7)
    table = lab.study.comparison("ablation")
    assert not table["post_selection"].any()
    assert result(table, "target", "error")["difference"] == pytest.approx(-1)
    assert result(table, "target units", "error")["differences"] == pytest.approx(
        {"x": -0.998, "y": -1.497, "z": -1.996}
    )
    versions = lab.mlflow().search_model_versions(f"name = '{lab.name} (ablation)'")
    assert [version.tags["oneread.stage"] for version in versions] == ["TargetEvaluated"] * 6
    lab.study.verify()


def test_a_later_comparison_needs_a_declaration_and_leaves_the_result_alone(lab):
    first = lab.study.run(evaluate=True)
    lab.study.compare(arms(lab, origin="locked"))
    assert len(lab.calls("target")) == 1
    with pytest.raises(Refused, match="--declare"):
        lab.study.evaluate(comparison="ablation")
    for _ in range(2):
        later = lab.study.evaluate("a reviewer asked", "ablation")
        assert (later.openings, len(lab.calls("target"))) == (2, 7)
    assert (later.target, later.post_selection, later.winner) == (first.target, False, "A")
    assert result(lab.study.comparison("ablation"), "target", "error")["post_selection"]
    assert "On target (post-selection)" in lab.study.report().read_text()
    lab.study.verify()


def test_an_unfinished_comparison_holds_up_the_opening_until_it_is_skipped(lab):
    with pytest.raises(TaskError):
        lab.study.compare(arms(lab, more=", raise_on: 2"))
    with pytest.raises(Refused, match="has results"):
        lab.study.compare(arms(lab))
    with pytest.raises(Refused, match="no validation verdict"):
        lab.study.run(evaluate=True)
    assert lab.study.evaluate(skip=["ablation"]).stage == "TargetEvaluated"


@embedded
def test_a_changed_arm_stops_the_opening(backend):
    lab = backend.lab()
    lab.study.compare(arms(lab))
    lab.study.run()
    backend.flip(lab.state.concluded["ablation"].versions[-1].location, "model/weights.txt")
    with pytest.raises(Refused, match="better seed 2, the checkpoint"):
        lab.study.evaluate()
    assert lab.study.status().openings == 0


def test_a_comparison_starts_from_something_that_exists(lab):
    with pytest.raises(
        InputError, match=r"line 2: there is no candidate `bse`. Did you mean `base`"
    ):
        lab.study.compare(arms(lab, origin="bse"))
    with pytest.raises(Refused, match="from: locked"):
        lab.study.compare(arms(lab, origin="locked"))


GATE = """
def gate_arms(base, data):
    return {"plain": {}}
def gate_verdicts(results):
    losses = [seed["metrics"]["loss"] for seed in results["plain"]]
    return [("learns", max(losses) < 5, f"{len(losses)} seeds")]
"""


def test_a_failed_gate_refuses_the_search_and_leaves_edits_free(backend):
    lab = backend.lab(base={"loss": 9})
    with (lab.folder / "task.py").open("a") as file:
        file.write(GATE)
    for _ in range(2):
        with pytest.raises(Refused, match="✗ learns: 3 seeds"):
            lab.study.search()
    assert (len(lab.calls("train")), lab.study.status().runs) == (3, 0)
    status = lab.edit(base={"loss": 1}).study.run()
    assert (status.runs, status.caveats, len(lab.calls("train plain"))) == (6, [], 6)
    lab.study.verify()


def test_a_comparison_follows_an_amendment_of_what_it_starts_from(lab):
    lab.study.compare(arms(lab))
    lab.edit(candidates={"A": {"loss": 1.5}, "B": {"loss": 2}}).study.amend("a typo in A")
    assert result(lab.study.compare(arms(lab)), "validation", "loss")[
        "difference"
    ] == pytest.approx(-1)
    assert (len(lab.calls("train control")), len(lab.calls("train better"))) == (6, 3)
    lab.study.verify()


def test_an_arm_that_changes_nothing_is_pointed_out(lab, capsys):
    (file := lab.folder / "c.yaml").write_text(
        "{name: c, from: A, seeds: 2, arms: {control: {}, typo: {los: 3}, real: {loss: 3}}}"
    )
    Study.open(lab.study.path).compare(file)
    warnings = [line for line in capsys.readouterr().err.splitlines() if "Warning" in line]
    assert [line[:52] for line in warnings] == [
        "Warning: `typo` scores exactly as `control` on every"
    ]
