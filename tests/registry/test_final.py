"""What is locked and read: all seeds, a refit, named targets, and intervals over rows."""

import json
import shutil

import pytest
import yaml

from oneread import InputError, Refused, TaskError, VerificationError
from oneread.reporting.views import identities
from oneread.steps.verifying import verify_release
from tests.support.lab import Lab

RELEASABLE = {
    "identity": dict.fromkeys(identities.DECLARED, "n/a"),
    "licences": dict.fromkeys(["code", "model", "source", "target"], "MIT"),
}
SEEDS = {"A": {"loss": [3, 1, 2]}, "B": {"loss": [7, 8, 9]}}
RESAMPLING = """
def evaluate(evaluation):
    metrics = _evaluate(evaluation)
    note(f"name {evaluation.target} {evaluation.rehearsal}")
    errors = [metrics["error"] * row / 10 for row in range(21)]
    evaluation.bootstrap(21, lambda rows: {"error": sum(errors[i] for i in rows) / 21})
    return metrics
"""
REFITTING = """
def train(trial):
    if not trial.final:
        return _train(trial)
    if switch("invalid"):
        raise oneread.InvalidRun("it diverged")
    (trial.out / "weights.txt").write_text(f"refit {trial.selected['loss'] * 10}")
"""


def baseline(lab):
    arms = {"same": {}, "worse": {"loss": 5}}
    text = yaml.safe_dump({"name": "base", "from": "A", "seeds": 1, "arms": arms})
    (file := lab.folder / "base.yaml").write_text(text)
    return file


def second_target(lab, name="shifted"):
    (lab.folder / name).mkdir()
    (lab.folder / name / "w.txt").write_text(f"{name}\n{lab.name}\n")
    return name


@pytest.mark.parametrize("backend", ["embedded", "served"], indirect=True)
def test_all_seeds_on_two_targets_with_a_baseline_reach_a_verified_release(backend, tmp_path):
    lab = backend.lab().redefine(RESAMPLING)
    target = {"in domain": "target", "shifted": second_target(lab)}
    lab.edit(final="all", candidates=SEEDS, target=target, **RELEASABLE)
    lab.study.compare(baseline(lab))
    status = lab.study.run(evaluate=True)
    assert (status.seed, status.locked_seeds, status.openings) == (1, [0, 1, 2], 1)
    assert (status.target, status.target_sd) == ({"error": 4, "rows": 9}, {"error": 2, "rows": 0})
    assert status.targets == {"in domain": status.target, "shifted": {"error": 4, "rows": 2}}
    assert status.intervals["error"] == pytest.approx((3, 5), abs=0.15)
    assert not any(result.post_selection for result in status.target_results)
    reads = [call for call in lab.calls("name") if call.endswith("False")]
    assert reads == ["name in domain False"] * 5 + ["name shifted False"] * 5
    assert lab.study.evaluate() == status
    assert (lab.kinds.count("opened"), len(lab.calls("target"))) == (2, 10)

    rows = lab.study.comparison("base").query("on == 'target rows of shifted'").set_index("arm")
    assert rows.loc["locked (A, 3 seeds)", "mean"] == pytest.approx(4)
    paired = rows.loc["worse", ["difference", "low", "high"]]
    assert list(paired) == pytest.approx([6, 4.5, 7.5], abs=0.25)
    tags = lab.mlflow().get_model_version_by_alias(lab.name, "selected").tags
    assert (tags["oneread.target.error"], tags["oneread.target_mean.error"]) == ("2.0", "4.0")
    assert json.loads(lab.receipt.read_text())["result"] == status.target

    lab.study.release(folder := tmp_path / "release")
    verify_release(folder, None)
    report = (folder / "report.html").read_text()
    assert "seeds 0, 1 and 2 were locked" in report
    assert "first read on the held-out target shifted, as mean ± SD over 3 seeds" in report
    assert (folder / "tables/target-shifted.csv").read_text().splitlines()[1].startswith("error,4")
    assert str(lab.folder) not in (folder / "manifests/ledger.jsonl").read_text()
    (folder / "seeds/2/model/weights.txt").write_text("another model")
    with pytest.raises(VerificationError, match=r"seeds/2/model/weights\.txt"):
        verify_release(folder, None)


def test_a_changed_byte_in_any_seed_stops_the_lock_and_the_read(lab):
    lab.edit(final="all", candidates=SEEDS).study.search()
    (weights,) = lab.folder.glob(
        f".oneread/**/{lab.state.other_seeds[1].location}/model/weights.txt"
    )
    intact = weights.read_bytes()
    weights.chmod(0o644)
    for step in (lab.study.lock, lab.study.evaluate):
        weights.write_text("changed")
        with pytest.raises(Refused, match=r"[Ii]n A seed 2, the checkpoint is not"):
            step()
        weights.write_bytes(intact)
        step()
    assert lab.study.status().openings == 1


def test_a_refit_is_given_the_means_and_is_all_that_can_be_locked(lab, tmp_path):
    lab.edit(final="refit", candidates=SEEDS, **RELEASABLE).redefine(REFITTING)
    (lab.folder / "invalid").touch()
    with pytest.raises(TaskError, match=r"refit is invalid.*it diverged"):
        lab.study.search()
    with pytest.raises(Refused, match="the refit has not been trained"):
        lab.study.lock("even so")
    (lab.folder / "invalid").unlink()
    lab.study.search()
    with lab.study.session() as session, pytest.raises(Refused, match="does not lock A seed 1"):
        session.registry.stages.lock(lab.name, 2, "the best seed instead")
    status = lab.study.run(evaluate=True)
    assert (status.winner, status.runs, status.target["error"]) == ("A", 6, 40)
    assert len(lab.calls("train")) == 6
    lab.study.release(folder := tmp_path / "release")
    verify_release(folder, None)
    config = json.loads((folder / "configs/locked.json").read_text())
    assert (config["final"], config["selected"]["loss"]) == (True, 2)


def test_a_target_that_is_added_later_leaves_the_lock_alone_and_is_called_late(lab):
    first = lab.edit(seeds=1).study.run(evaluate=True)
    shutil.copytree(lab.folder / "target", lab.folder / "part")
    (lab.folder / "part/z.txt").unlink()
    lab.edit(target={"test": "target", "shifted": second_target(lab)})
    with pytest.raises(Refused, match=r"(?s)has shifted, which.*amend"):
        lab.study.evaluate()
    assert "target.shifted: added" in lab.study.amend("a reviewer asked")
    assert (lab.study.status().digests, lab.study.status().next) == (first.digests, "evaluate")
    with pytest.raises(Refused, match="held-out target"):
        lab.study.predict(lab.folder / "shifted/w.txt")
    shutil.rmtree(lab.folder / "shifted")
    status = lab.study.evaluate()
    assert status.targets == {"test": first.target, "shifted": {"error": 2, "rows": 2}}
    assert [(r.added_later, r.post_selection) for r in status.target_results] == [
        (False, False),
        (True, False),
    ]
    assert "shifted: This target was added later" in "".join(status.caveats)

    lab.edit(target=lab.settings["target"] | {"part": "part"}).study.amend("a subset")
    with pytest.raises(Refused, match="shares data"):
        lab.study.evaluate()
    late = [r.post_selection for r in lab.study.evaluate("it was seen").target_results]
    assert late == [False, False, True]
    with pytest.raises(Refused, match=r"can no longer change:\s+target.shifted: dropped"):
        lab.edit(target={"test": "target", "part": "part"}).study.amend("it looked bad")
    lab.study.verify()


def test_every_named_target_is_kept_from_training_and_none_is_opened_if_one_is_refused(lab):
    target = {"test": "target", "shifted": second_target(lab)}
    with pytest.raises(Refused, match="source overlaps the target"):
        lab.edit(seeds=1, target=target | {"leak": "source/a.txt"}).study.search()
    code = (lab.folder / "task.py").read_text()
    lab.redefine("def train(trial):\n    open('shifted/w.txt').read()")
    with pytest.raises((Refused, TaskError), match=r"w\.txt"):
        lab.edit(target=target).study.search()
    (lab.folder / "task.py").write_text(code)
    lab.study.run()
    with pytest.raises(InputError, match=r"several targets\. Name one: test, shifted"):
        lab.study.unseal()
    lab.study.unseal("shifted", lab.folder / "plain")
    with pytest.raises(Refused, match="oneread unseal"):
        lab.study.evaluate()
    assert lab.calls("target") == []
    results = lab.study.evaluate("it was unsealed").target_results
    assert [result.post_selection for result in results] == [False, True]


def test_a_declaration_for_all_targets_outlives_a_failed_read(lab):
    lab.edit(seeds=1, target={"a": "target", "b": second_target(lab)}).study.run()
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError):
        lab.study.evaluate("I had looked at both")
    (lab.folder / "break_target").unlink()
    assert [result.post_selection for result in lab.study.evaluate().target_results] == [True] * 2


def test_a_target_that_a_lost_ledger_opened_is_no_first_read_when_it_is_added_again(lab):
    both = {"a": "target", "b": second_target(lab)}
    lab.edit(seeds=1, target=both).study.run(evaluate=True)
    shutil.rmtree(lab.folder / ".oneread")
    lab.edit(target={"a": "target"}).study.run()
    lab.study.evaluate("the workspace was lost")
    lab.edit(target=both).study.amend("b again")
    with pytest.raises(Refused, match="that this ledger lacks"):
        lab.study.evaluate()


def test_a_comparison_made_after_the_same_files_were_read_is_post_selection(lab):
    lab.edit(seeds=1, target={"a": "target", "b": "target"}).study.run()
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError):
        lab.study.evaluate()
    (lab.folder / "break_target").unlink()
    lab.study.compare(baseline(lab))
    with pytest.raises(Refused, match="shares data"):
        lab.study.evaluate()
    assert [r.post_selection for r in lab.study.evaluate("late").target_results] == [False, True]


def test_a_further_target_without_a_result_can_be_dropped_and_its_opening_stays(lab, tmp_path):
    lab.edit(seeds=1, **RELEASABLE).study.run(evaluate=True)
    lab.edit(target={"a": "target", "b": second_target(lab)}).study.amend("one more")
    with pytest.raises(Refused, match="the target b has not been read"):
        lab.study.release(tmp_path / "release")
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError):
        lab.study.evaluate()
    lab.edit(target={"a": "target"}).study.amend("the task cannot read it")
    status = lab.study.status()
    assert (status.openings, status.post_selection, status.next) == (2, False, "report")
    assert "target.b: dropped" in "".join(status.caveats)
    lab.study.release(tmp_path / "release")
    verify_release(tmp_path / "release", None)


SCRIPT = """
import pathlib, sys
from oneread.task import bootstrap

step, out, first, second = sys.argv[1:]
if step == "train":
    pathlib.Path(out, "model.txt").write_text(second)
    if first == "false":
        print("loss: 2")
else:
    print("chars:", len(first))
    bootstrap(50, lambda rows: {"middle": sum(rows) / 50}, out)
"""


@pytest.mark.slow
def test_commands_are_told_of_the_refit_and_the_target_and_can_resample(tmp_path):
    task = {
        "train": "python run.py train {out} {final} {selected}",
        "evaluate": "python run.py evaluate {out} {target} {model}",
        "place": {"data": "{root}"},
        "metrics": {"loss": r"loss: (\S+)", "chars": r"chars: (\S+)"},
    }
    settings = {"score": {"weights": {"loss": 1}}, "candidates": {"A": {}}, "seeds": 1}
    lab = Lab(tmp_path, task=task, final="refit", target={"four": "target"}, **settings)
    (tmp_path / "run.py").write_text(SCRIPT)
    status = lab.study.run(evaluate=True)
    assert status.targets == {"four": {"chars": 4, "middle": 24.5}}
    assert status.intervals["middle"] == pytest.approx((20.5, 28.5), abs=0.6)
    (model,) = tmp_path.glob(f".oneread/**/{lab.state.lock.version.location}/model/model.txt")
    assert json.loads(model.read_text()) == {"loss": 2}
