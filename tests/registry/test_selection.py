"""What only a whole study shows of the race and of the verdict."""

import json

import pytest

import oneread
from oneread import TaskError
from oneread.reporting.release import bundle
from oneread.reporting.views import identities
from oneread.steps.verifying import verify_release

CLOSE = {"A": [1, 2, 1, 2, 1.4, 1.5], "B": [2, 1, 2, 1, 1.7, 1.5], "C": [8, 9], "D": [19, 20]}


def test_a_race_resumes_and_its_unseparated_leader_is_called_that_everywhere(lab, tmp_path):
    task = lab.folder / "task.py"  # a release runs it without any variables
    task.write_text(task.read_text().replace('["SCRIPTED_FOLDER"]', '.get("SCRIPTED_FOLDER", ".")'))
    seeds = {"first": 10, "max": 6}
    padded = {name: [0] * 10 + losses for name, losses in CLOSE.items()}
    candidates = {name: {"loss": losses} for name, losses in padded.items()}
    candidates["B"]["raise_on"] = 13
    lab.edit(
        selection="race",
        seeds=seeds,
        candidates=candidates,
        identity=dict.fromkeys(identities.DECLARED, "n/a"),
        licences=dict.fromkeys(["code", "model", "source", "target"], "MIT"),
    )
    with pytest.raises(TaskError):
        lab.study.search(workers=2)
    assert "those still racing" in lab.cli("rank").stdout
    (lab.folder / "mended").touch()
    (lab.folder / "c.yaml").write_text(
        "{name: c, from: C, seeds: 2, arms: {a: {loss: [4]}, b: {loss: [3]}}}"
    )
    lab.study.compare(lab.folder / "c.yaml")
    status = lab.study.run(evaluate=True, workers=2)

    replayed = oneread.replay(padded, lambda n, seed: padded[n][: seed + 1][-1], seeds=seeds)
    assert (status.winner, status.separated, status.rivals, status.runs) == ("A", False, ["B"], 19)
    assert (status.confidence, status.runs) == (replayed.confidence, replayed.runs)
    assert len(lab.study.to_optuna().trials) == len(lab.study.runs(round=len(status.rounds))) == 19
    assert set(lab.study.runs(group="c")["seed"]) == {10, 11}
    assert "refused" not in lab.kinds
    assert list(lab.study.ranking()["verdict"][:2]) == ["not separated", "rival"]

    version = lab.mlflow().get_model_version_by_alias(lab.name, "selected")
    (parent,) = [run for run in lab.mlflow_runs("candidate") if run.info.run_name == "A"]
    for tags in (version.tags, parent.data.tags):
        assert (tags["oneread.verdict"], tags["oneread.rivals"]) == ("not separated", '["B"]')
    manifest = lab.study.release(release := tmp_path / "release")
    assert "was not separated from B" in status.verdict == manifest.verdict
    assert [gate.gate for gate in manifest.gates if not gate.tested] == ["licences", "anonymity"]
    for text in (lab.cli("status", "--full").stdout, (release / "report.html").read_text()):
        assert status.verdict in text
        assert "score on the training set" in text
    verify_release(release, None)
    assert manifest.format == bundle.NEWER_FORMAT  # neither arm varies with the seed

    claimed = json.loads((release / bundle.MANIFEST).read_text()) | {"separated": True}
    (release / bundle.MANIFEST).write_text(json.dumps(claimed))
    assert f"{bundle.MANIFEST}: separated changed" in bundle.examine(release).problems


GATE = """
def gate_arms(base, data):
    return {"plain": {"loss": 1}}
def gate_verdicts(results):
    return [("gain", None, f"none on seed {results['plain'][0]['seed']}")]
"""


def test_a_tie_and_what_was_not_tested_get_no_tick_anywhere(lab):
    with (lab.folder / "task.py").open("a") as file:
        file.write(GATE)
    lab.edit(candidates={"A": {"loss": 1}, "B": {"loss": 1}}, gate_seeds=1)
    status = lab.edit(seeds={"discovery": 1, "confirm": 1, "max": 1, "first": 7}).study.run()
    assert (status.tied, status.separated, status.confidence) == (["B"], False, None)
    report = lab.study.report().with_suffix(".md").read_text()
    assert "| gain | not tested | none on seed 7 |" in report
    (gated,) = [entry for entry in lab.state.entries if entry.kind == "gated"]
    assert "tested" not in gated.text  # the first release's clients would refuse the field
    assert "| stable leader | not tested |" in report
    for text in (report, lab.cli("status").stdout):
        assert "A and B tie" in text
        assert "A leads" not in text
        assert "✓ stable leader" not in text
    tags = lab.mlflow().get_model_version_by_alias(lab.name, "selected").tags
    assert tags["oneread.verdict"] == "tied"
    assert tags["oneread.gate.stable_leader"].startswith("not tested")
    lab.study.verify()
