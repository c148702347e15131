"""Whole studies: outside code, shared rows, and what `check` and `try` foresee."""

import pytest

from oneread import Refused, Study
from oneread.platform import disk
from oneread.runtime.jobs import Train
from tests.compat.studies import IDENTITY_FIELDS

RELEASABLE = {
    "licences": dict.fromkeys(["code", "model", "source", "target"], "CC0"),
    "identity": dict.fromkeys(IDENTITY_FIELDS, "n/a"),
}


def share_a_row(lab):
    row = (lab.folder / "source/a.txt").read_text().split()[0]
    with (lab.folder / "target/x.txt").open("a") as file:
        file.write(row + "\n")


def test_changed_outside_code_is_refused_until_it_is_amended(lab, tmp_path_factory, monkeypatch):
    (library := tmp_path_factory.mktemp("library") / "shared.py").write_text("SCALE = 1\n")
    run = Train.run

    def loading(job, task):
        loaded = {"shared.py": disk.file_digest(library)}
        return run(job, task).replace(outside=loaded, outside_paths={"shared.py": str(library)})

    monkeypatch.setattr(Train, "run", loading)
    study = lab.edit(seeds=1, **RELEASABLE).study
    assert study.run().outside == ["shared.py"]
    library.write_text("SCALE = 2\n")
    assert study.check().edits == ["outside code: shared.py changed"]
    for refused in (study.search, study.evaluate):
        with pytest.raises(Refused, match=r"(?s)shared\.py.*--keep-results"):
            refused()
    assert study.status().openings == 0
    assert study.amend("a faster loop", keep_results=True) == ["outside code: shared.py changed"]
    assert study.run(evaluate=True).post_selection is False
    assert len(lab.calls("train")) == 2
    study.release(out := lab.folder / "release")
    for name in ("README.md", "report.md"):
        assert "outside the release: shared.py" in (out / name).read_text()
    assert str(library.parent) not in "".join(p.read_text() for p in out.rglob("*.jsonl"))


def test_a_plain_target_is_counted_before_training_and_an_idle_key_is_said_once(lab, capsys):
    share_a_row(lab)
    lab.edit(candidates={name: {"loss": 0.318792526, "augment": name == "A"} for name in "AB"})
    assert lab.study.check().overlap == 1
    status = Study.open(lab.folder).search()
    said = capsys.readouterr().err
    assert (status.overlap, status.no_effect) == (1, ["augment"])
    assert said.index("1 of its 10 rows") < said.index("Round 1")
    assert said.count("`augment` had no effect") == 1


def test_a_sealed_target_is_counted_only_with_its_result(lab):
    share_a_row(lab)
    lab.study.seal("held", [lab.folder / "target"])
    study = lab.edit(target="sealed:held", seeds=1).study
    assert (study.check().overlap, study.run().overlap) == (None, None)
    status = study.evaluate()
    assert status.overlap == 1
    assert any("1 of its 10 rows" in caveat for caveat in status.caveats)
    warnings = lab.edit(name="again", target="target").study.check().warnings
    assert any("will need `--declare TEXT`" in warning for warning in warnings)


def test_try_and_lock_foresee_what_a_release_would_refuse(lab, monkeypatch, capsys):
    assert lab.study.try_cell().warnings == []
    assert lab.study.check().undeclared == {"licences": ["code", "model"]}
    monkeypatch.setenv("SCALE", "2")
    lab.edit(seeds=1).redefine("""
CACHE = "/home/ada/cache"
def train(trial):
    (trial.out / "options.txt").write_text(f"out_dir = {trial.out}")
    return _train(trial)
def evaluate(evaluation):
    return {"error": float(os.environ["SCALE"])}
""")
    code, model, clean = lab.study.try_cell().warnings
    assert "code/task.py holds an internal path" in code
    assert "model/options.txt holds an internal path" in model
    assert "KeyError: 'SCALE'" in clean
    Study.open(lab.folder).run()
    assert "--attest model-paths" in capsys.readouterr().err
    lab.redefine("""
def train(trial):
    return {"loss": 1, "flag": 0}
def evaluate(evaluation):
    (evaluation.out / "scored.txt").write_text(str(evaluation.files[0]))
    return {"error": 1}
""")
    assert "scored.txt holds an internal path" in lab.study.try_cell().warnings[-1]
