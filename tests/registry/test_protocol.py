"""Declaring, searching, locking and amending, on every kind of workspace."""

import hashlib
import json
from pathlib import Path

import pytest

from oneread import InputError, Refused, Study, TaskError
from oneread.platform import disk
from tests.support.lab import SEESAW, TWO, everywhere


@everywhere
def test_a_study_runs_to_one_read_and_a_second_evaluate_opens_nothing(backend):
    lab = backend.lab()
    first = lab.study.run(evaluate=True)
    assert (first.stage, first.winner, first.seed, first.runs) == ("TargetEvaluated", "A", 0, 6)
    assert (first.target, first.source_test) == ({"error": 2, "rows": 9}, {"error": 2, "rows": 5})
    assert (first.openings, first.post_selection) == (1, False)
    assert lab.study.evaluate() == lab.study.evaluate(declare="again") == first
    assert lab.calls("target") == ["target"]
    assert [k for k in lab.kinds if k not in ("accepted", "published")] == [
        *("sealed", "declared", "round", "round", "registered", "locked", "opened", "evaluated")
    ]
    assert json.loads(lab.receipt.read_text())["digests"] == first.digests
    assert "the receipt" in lab.study.verify().checked


@everywhere
def test_each_cell_is_one_mlflow_run_whose_tags_are_its_files_digests(backend, tmp_path):
    lab = backend.lab()
    lab.study.run()
    client, cells = lab.mlflow(), lab.mlflow_runs()
    parents = {run.info.run_id: run for run in lab.mlflow_runs("candidate")}
    assert len(cells) == 6
    run = next(run for run in cells if run.info.run_name == "B seed 1")
    assert run.info.status == "FINISHED"
    assert run.data.params == {"candidate": "B", "seed": "1", "loss": "2.0"}
    assert run.data.metrics == {"loss": 2.001, "flag": 0, "curve": 2.001 + 2 - 2}
    assert [point.step for point in client.get_metric_history(run.info.run_id, "curve")] == [
        0,
        1,
        2,
    ]
    parent = parents[run.data.tags["mlflow.parentRunId"]].data.metrics
    assert (parent["rank"], parent["loss"], parent["loss.sd"]) == pytest.approx((2, 2.001, 0.001))
    assert {"round1.composite", "round2.composite"} <= parent.keys()
    files = Path(client.download_artifacts(run.info.run_id, "", str(tmp_path)))
    for part, file in [
        ("config", files / "config.json"),
        ("code", lab.folder / "task.py"),
        ("normalizer", files / "model/normalizer.json"),
        ("checkpoint", files / "model/weights.txt"),
    ]:
        assert run.data.tags[f"sha256.{part}"] == hashlib.sha256(file.read_bytes()).hexdigest()
    (report, *_) = lab.mlflow_runs("report")
    assert {f.path for f in client.list_artifacts(report.info.run_id)} == {
        "ranking.csv",
        "ranking.png",
    }


def test_a_change_of_leader_is_a_recorded_refusal_and_mlflow_ranks_the_finalists_first(lab):
    candidates = {"C": {"loss": 3}, "A": {"loss": [1, 1, 4]}, "B": {"loss": [1.2, 1.1, 1.2]}}
    status = lab.edit(candidates=candidates, top=2).study.run()
    assert (status.stage, status.winner, status.seed, status.runs) == ("Locked", "B", 1, 10)
    (refusal,) = lab.study.ledger().query("kind == 'refused'")["summary"]
    assert "A led at 2 seeds, B at 3" in refusal
    assert len(lab.calls("train")) == len(lab.study.to_optuna().trials) == 10
    ranks = {r.info.run_name: r.data.metrics["rank"] for r in lab.mlflow_runs("candidate")}
    assert ranks == {"B": 1, "A": 2, "C": 3}
    assert lab.study.verify().unchecked == []


def test_a_leader_that_never_settles_needs_an_override_that_shows_everywhere(lab):
    lab.edit(candidates=SEESAW)
    with pytest.raises(Refused, match="cap of 5 seeds"):
        lab.study.search()
    assert (lab.study.status().stage, lab.study.status().winner) == ("Candidate", None)
    with pytest.raises(Refused, match="✗ stable leader: A led at 4 seeds, B at 5"):
        lab.study.lock()
    with pytest.raises(InputError, match="needs a reason"):
        lab.study.lock(override=" ")
    status = lab.study.lock(override="deadline")
    assert any("deadline" in caveat for caveat in status.caveats)
    tags = lab.mlflow().get_model_version_by_alias(lab.name, "locked").tags
    assert tags["oneread.override"] == "deadline"
    assert tags["oneread.gate.stable_leader"].startswith("overridden")
    assert "deadline" in lab.study.report().read_text()


def test_invalid_and_non_finite_runs_are_listed_and_made_up_for(backend):
    nan = float("nan")
    candidates = {"A": {"loss": [1, 1.1, nan, 1.2]}, "B": {"loss": 2, "invalid_on": [0]}}
    lab = backend.lab(candidates=candidates | {"C": {"loss": 3}})
    status = lab.study.run()
    assert [(r.seeds, r.leader) for r in status.rounds] == [(2, "A"), (3, "A"), (4, "A")]
    left_out = lab.study.runs(valid=False)[["candidate", "seed", "reason"]].to_numpy().tolist()
    assert left_out == [["A", 2, "loss is nan"], ["B", 0, "scripted invalid run"]]
    assert list(lab.study.ranking(1)["candidate"]) == ["A", "C"]
    lab.study.verify()


def test_a_search_with_nothing_valid_is_refused_with_the_reasons(lab):
    lab.edit(candidates={"A": {"loss": 1, "invalid_on": [0, 1]}})
    with pytest.raises(Refused, match="scripted invalid run"):
        lab.study.search()
    with pytest.raises(Refused, match="no model version"):
        lab.study.lock(override="please")


def test_one_changed_byte_in_any_part_stops_lock_and_evaluate(backend):
    lab = backend.lab()
    lab.study.search()
    version = lab.state.finalists[0]
    run = f"{lab.state.experiment}/{version.run_id}/artifacts"
    copies = [
        ("config", version.location, "config.json"),
        ("code", version.location, "code/task.py"),
        ("normalizer", version.location, "model/normalizer.json"),
        ("checkpoint", version.location, "model/weights.txt"),
        ("checkpoint", run, "model/weights.txt"),
    ]
    for step in (lambda: lab.study.lock(override="no override helps"), lab.study.evaluate):
        for part, location, name in copies:
            backend.flip(location, name)
            with pytest.raises(Refused, match=f"the {part} is not the recorded one"):
                step()
            backend.flip(location, name)
        assert lab.study.status().openings == 0
        step()
    assert lab.study.status().stage == "TargetEvaluated"


def test_edits_are_free_until_a_result_is_accepted(backend):
    lab = backend.lab(candidates={"bad": {"loss": 1, "invalid_on": [0, 1]}} | TWO)
    (lab.folder / "break_rehearsal").touch()
    with pytest.raises(TaskError, match="scripted evaluation failure"):
        lab.study.search()
    assert (lab.study.status().stage, lab.study.status().runs) == ("Declared", 0)
    (lab.folder / "break_rehearsal").unlink()
    lab.edit(candidates={"C": {"loss": 1}, "A": {"loss": 5}})
    assert lab.study.search().caveats == []
    assert sorted(run.info.run_name for run in lab.mlflow_runs("candidate")) == ["A", "C"]
    assert len(lab.mlflow_runs()) == 6
    lab.study.verify()


def test_an_edit_is_refused_until_amended_and_untouched_results_are_kept(backend):
    lab = backend.lab()
    lab.study.run()
    lab.edit(candidates={"A": {"loss": 1.0}, "B": {"loss": 0.5}})
    with pytest.raises(Refused, match=r"candidates\.B\.loss: 2\.0 → 0\.5"):
        lab.study.search()
    assert lab.study.amend("a typo in B") == ["candidates.B.loss: 2.0 → 0.5"]
    assert (lab.study.status().stage, lab.study.status().runs) == ("Searching", 3)
    assert lab.mlflow().get_registered_model(lab.name).aliases == {}
    with pytest.raises(Refused, match="only a Locked model"):
        lab.study.evaluate()
    assert (lab.study.status().openings, lab.calls("target")) == (0, [])
    status = lab.study.run(evaluate=True)
    assert (status.winner, len(lab.calls("train A")), len(lab.calls("train B"))) == ("B", 3, 6)
    assert "a typo in B" in status.caveats[0]
    assert lab.mlflow().get_model_version(lab.name, "1").tags["oneread.stage"] == "Withdrawn"
    lab.study.verify()
    with pytest.raises(Refused, match="target has a result"):
        lab.edit(top=1).study.amend("too late")


def test_comments_and_formatting_are_not_edits(searched):
    (searched.folder / "study.yaml").write_text(
        "# JSON is YAML\n" + json.dumps(searched.settings, indent=8)
    )
    with (searched.folder / "task.py").open("a") as file:
        file.write("\n\n# a remark\n")
    assert searched.study.run().caveats == []
    assert searched.kinds.count("declared") == 1


@pytest.mark.parametrize("keep", [False, True])
def test_a_code_change_retrains_unless_results_are_kept(lab, keep):
    before = lab.study.run().digests["code"]
    task = lab.folder / "task.py"
    task.write_text(task.read_text().replace("loss * 2", "loss * 3"))
    with pytest.raises(Refused, match=r"(?s)task\.py changed.*--keep-results"):
        lab.study.search()
    lab.study.amend("wrong factor", keep_results=keep)
    assert lab.study.run(evaluate=True).target["error"] == 3
    assert len(lab.calls("train")) == (6 if keep else 12)
    tags = lab.mlflow().get_model_version_by_alias(lab.name, "target-evaluated").tags
    assert tags.get("oneread.trained_with_code") == (before if keep else None)
    assert tags["sha256.code"] != before
    lab.study.verify()


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("raise SystemExit")])
def test_a_locked_study_needs_neither_its_task_file_nor_the_plain_target(locked, harm):
    harm(locked.folder / "task.py")
    for file in (locked.folder / "target").iterdir():
        file.unlink()
    assert locked.study.evaluate().target == {"error": 2, "rows": 9}


def test_a_cell_that_keeps_failing_leaves_the_round_open_and_loses_nothing(backend):
    lab = backend.lab(candidates={"A": {"loss": 1}, "B": {"loss": 2, "raise_on": 1}})
    with pytest.raises(TaskError, match=r'(?s)File "task\.py".*ZeroDivisionError.*stays open'):
        lab.study.search()
    assert (lab.study.status().runs, len(lab.calls("train B 1"))) == (3, 3)
    with pytest.raises(Refused, match="round 1 lacks 1 cell"):
        lab.study.lock()
    (lab.folder / "mended").touch()
    assert lab.study.search().runs == 6
    assert [run.info.status for run in lab.mlflow_runs()] == ["FINISHED"] * 6


def test_retain_deletes_the_losers_checkpoints_on_the_record(backend):
    lab = backend.lab(candidates=TWO | {"C": {"loss": 3}}, top=2, retain="finalists")
    lab.study.run()
    with pytest.raises(Refused, match="deleted checkpoints"):
        lab.edit(top=3).study.amend("more finalists")
    lab.edit(top=2, target="target/x.txt").study.amend("a smaller target")
    assert lab.study.run(evaluate=True).target["rows"] == 2
    for result in lab.state.accepted():
        kept = {file.path for file in lab.mlflow().list_artifacts(result.run_id, "model")}
        assert ("model/weights.txt" in kept) == (result.cell.candidate != "C")
        assert "model/normalizer.json" in kept
    assert lab.kinds.count("pruned") == 1
    lab.study.verify()


def test_a_study_can_be_read_by_name_and_listed(backend):
    lab = backend.lab()
    lab.study.run()
    by_name = Study.open(lab.name, backend.workspace)
    assert by_name.status() == lab.study.status()
    assert Study.list(backend.workspace).set_index("study").loc[lab.name, "stage"] == "Locked"
    with pytest.raises(InputError, match="needs the study file"):
        by_name.search()


@everywhere
def test_the_locked_model_loads_through_pyfunc(backend):
    import mlflow

    signature = mlflow.models.infer_signature([1, 2], ["text"])
    text = json.dumps(signature.to_dict())
    lab = backend.lab().redefine(
        "def train(trial):\n"
        f"    (trial.out / 'mlflow-signature.json').write_text({text!r})\n"
        "    return _train(trial)"
    )
    lab.study.run()
    mlflow.set_tracking_uri(lab.study.status().tracking_uri)
    try:
        model = mlflow.pyfunc.load_model(f"models:/{lab.name}@locked")
    finally:
        mlflow.set_tracking_uri(None)
    assert model.predict([1, 2]) == ["A 0 1.0"] * 2
    assert model.metadata.signature == signature


def test_reordering_keys_along_with_an_amendment_keeps_the_results_lockable(lab):
    lab.edit(candidates={"A": {"loss": 1, "x": 0}}).study.search()
    lab.edit(candidates={"A": {"x": 0, "loss": 1}}, top=1).study.amend("one finalist")
    assert (lab.study.run().stage, len(lab.calls("train"))) == ("Locked", 3)


def test_the_read_is_not_spent_on_a_target_that_the_study_file_has_dropped(locked):
    with pytest.raises(Refused, match="other data than the declared target"):
        locked.edit(target="target/x.txt").study.evaluate()
    (locked.folder / "target/x.txt").unlink()
    stderr = locked.edit(target="target", top=1).cli("evaluate").stderr
    assert "without these changes: top: 5 → 1" in stderr
    assert "1 file of the sealed target no longer on disk" in stderr
    assert locked.study.status().target["rows"] == 9


def test_new_comments_enter_the_snapshot_only_when_asked(locked):
    with (locked.folder / "task.py").open("a") as file:
        file.write("# tidied\n")
    assert locked.study.amend("tidy") == []
    assert (
        "The lock on A seed 0 is withdrawn"
        in locked.cli("amend", "--reason", "tidy", "--keep-results").stderr
    )
    status = locked.study.run()
    assert status.digests["code"] == disk.file_digest(locked.folder / "task.py")
    assert len(locked.calls("train")) == 6


def test_a_weight_whose_sign_goes_against_the_name_is_doubted(lab):
    weights = {"loss": -1, "val_accuracy": 2, "f1": -1, "rmse": 1, "throughput": -1}
    assert lab.edit(score={"weights": weights}).study.check().warnings == [
        f"The score counts a {way} as better. If it is the other way round, "
        f"its weight must be {due}."
        for way, due in [("higher `loss`", 1), ("lower `val_accuracy`", -2)]
    ]
