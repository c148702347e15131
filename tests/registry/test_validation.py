"""Studies with `validation:`, from the file to the release. The examples are simulated."""

import json

import pytest

from oneread import InputError, Refused, TaskError, VerificationError
from oneread.steps.verifying import verify_release
from tests.fixtures.make import RELEASABLE

TASK = """
def train(trial):
    (trial.out / "skill").write_text(str(trial.config["skill"]))


def evaluate(evaluation):
    skill = int((evaluation.model / "skill").read_text())
    note(f"{evaluation.side} {sorted(path.name for path in evaluation.root.iterdir())}")
    right = {f"private-{n}": n % 100 < skill for n in range(200)}
    lines = [f"{name},{value}" for name, value in right.items()]
    if evaluation.candidate == "broken":
        lines[7] = lines[3]
    evaluation.units.write_text("\\n".join(["id,accuracy", *lines]))
    return {"accuracy": sum(right.values()) / 200}
"""
SCRIPT = """
import json, pathlib, sys

if sys.argv[1] == "train":
    assert pathlib.Path(sys.argv[4]).read_text() == pathlib.Path("dev.txt").read_text() == "val"
    pathlib.Path(sys.argv[2], "skill").write_text(sys.argv[3])
else:
    side, model, metrics, units, data = sys.argv[1], *map(pathlib.Path, sys.argv[2:6])
    assert (side == "validation") == (data.name == "val.txt")
    assert not pathlib.Path("dev.txt").exists()
    right = [n < int((model / "skill").read_text()) for n in range(100)]
    units.write_text("n,accuracy\\n" + "".join(f"{n},{r:d}\\n" for n, r in enumerate(right)))
    metrics.write_text(json.dumps({"accuracy": sum(right) / 100}))
"""
SKILLS = {"A": {"skill": 80}, "B": {"skill": 79}, "C": {"skill": 40}}


def validated(lab, **settings):
    (lab.folder / "val.txt").write_text("val")
    score = {"weights": {"validation.accuracy": -1}}
    usual = {"validation": "val.txt", "candidates": SKILLS, "score": score, "selection": "race"}
    return lab.redefine(TASK).edit(**usual | {"seeds": {}} | settings)


def test_a_study_is_ranked_by_its_saved_models_and_its_verdict_is_checked_again(backend, tmp_path):
    lab = validated(backend.lab(), **RELEASABLE)
    lab.study.search()
    (arms := lab.folder / "arms.yaml").write_text(
        "{name: c, from: A, seeds: 1, arms: {low: {skill: 60}, same: {}}}"
    )
    lab.study.compare(arms)
    status = lab.study.run(evaluate=True)
    assert (status.winner, status.runs, status.covers) == ("A", 6, ["examples"])
    assert (status.separated, status.rivals, list(status.needs)) == (False, ["B"], ["examples"])
    assert (status.within_metric, 0 < status.within < 0.02) == ("validation.accuracy", True)
    assert "optimistic" not in status.verdict
    assert set(lab.calls("validation")) == {"validation ['val.txt']"}
    assert status.intervals["accuracy"] == pytest.approx((0.74, 0.85), abs=0.02)
    compared = lab.study.comparison("c").set_index(["on", "arm"])
    assert compared.loc[("validation", "low"), "mean"] == 0.6
    paired = compared.loc[("target rows", "low")]
    assert paired["low"] < paired["difference"] == pytest.approx(-0.2)
    (leader,) = (r for r in lab.mlflow_runs("candidate") if "oneread.covers" in r.data.tags)
    assert json.loads(leader.data.tags["oneread.within"]) == status.within

    assert "1 validation file" in lab.study.verify().checked
    lab.study.release(release := tmp_path / "release")
    verify_release(release, None)
    assert not any(b"private-" in p.read_bytes() for p in release.glob("results/*/*.*"))
    next(release.glob("results/*/by-example/*")).write_bytes(bytes(1600))
    with pytest.raises(VerificationError, match="scores by example"):
        verify_release(release, None)


def test_the_lock_and_verify_read_the_scores_again(lab):
    validated(lab, seeds=1, selection="fixed").study.search()
    next(lab.folder.glob(".oneread/artifacts/*/*/artifacts/by-example/*")).write_bytes(bytes(1600))
    for verb in (lab.study.lock, lab.study.verify):
        with pytest.raises(VerificationError, match="not the recorded ones"):
            verb()


def test_commands_get_the_files_the_side_and_a_place_for_their_scores(lab):
    (lab.folder / "run.py").write_text(SCRIPT)
    task = {
        "train": "python run.py train {out} {config.skill} {validation}",
        "evaluate": "python run.py {side} {model} {metrics} {units} {files}",
        "place": {"dev.txt": "{validation}"},
    }
    candidates = {name: SKILLS[name] for name in "AC"}
    validated(lab, task=task, candidates=candidates, final="refit", seeds=1, selection="fixed")
    status = lab.study.run(evaluate=True)
    assert (status.separated, status.within, status.target) == (True, 0, {"accuracy": 0.8})
    assert "optimistic, as `train` was given the validation data" in status.verdict
    with pytest.raises(InputError, match="no `validation:`"):
        lab.edit(validation=[]).study.check()


def test_bad_scores_leave_a_deterministic_lead_not_tested_everywhere(lab):
    validated(lab, candidates={"A": SKILLS["A"], "broken": SKILLS["C"]})
    status = lab.study.run()
    assert (status.covers, status.separated, status.confidence) == ([], False, None)
    assert "in broken seed 0 the file of scores by example repeats the name" in status.verdict
    assert set(lab.study.ranking()["verdict"]) == {"not tested"}
    tags = lab.mlflow().get_model_version(lab.name, "1").tags
    assert (tags["oneread.verdict"], tags["oneread.separated"]) == ("not tested", "false")


def test_bootstrap_and_scores_out_of_fold_serve_too(lab):
    validated(lab, seeds=1, selection="fixed").redefine("""
def train(trial):
    _train(trial)
    trial.units.write_text("id,loss\\na,1\\nb,3")
    return {"loss": 2, "validation.accuracy": 9}

def evaluate(evaluation):
    skill = int((evaluation.model / "skill").read_text())
    return evaluation.bootstrap(100, lambda rows: {"accuracy": (rows < skill).mean()})
""")
    status = lab.study.search()
    assert (status.covers, status.rivals, "optimistic" in status.verdict) == (
        ["examples"],
        ["B"],
        False,
    )
    lab.edit(score={"weights": {"loss": 1}}).study.amend("another score")
    assert "optimistic" in lab.study.search().verdict


def test_validation_data_is_declared_and_kept_apart_from_the_target(lab):
    validated(lab, validation="target/x.txt", seeds=1, selection="fixed")
    for verb in (lab.study.check, lab.study.try_cell):
        with pytest.raises(Refused, match="validation data overlaps the target"):
            verb()
    (lab.folder / "val.txt").write_text(
        "  ".join((lab.folder / "target/x.txt").read_text().split())
    )
    with pytest.raises(Refused, match="1 of the validation data's sessions"):
        lab.edit(validation="val.txt").study.search()
    (lab.folder / "val.txt").write_text("val")
    with pytest.raises(TaskError, match="Did you mean `accuracy`"):
        lab.edit(score={"weights": {"validation.acuracy": -1}}).study.try_cell()
    lab.edit(score={"weights": {"validation.accuracy": -1}}).study.search()
    (lab.folder / "val.txt").write_text("other")
    with pytest.raises(Refused, match="validation: the files changed"):
        lab.study.search()
