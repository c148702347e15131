"""A read of the target yields all that it can, and leaves nothing of the target behind."""

import math
import os

import pytest

from oneread import OnereadError, Refused, TaskError
from oneread.registry.files import FolderFiles
from tests.support.lab import everywhere, finish, is_gone, until

TROUBLE = """
def evaluate(evaluation):
    metrics = _evaluate(evaluation)
    if evaluation.rehearsal:
        return metrics | {"auc": 0.5}
    (evaluation.out / "pump #3.csv").write_text("a,b")
    (evaluation.out / "copy.txt").write_bytes(evaluation.files[0].read_bytes())
    (evaluation.out / "link").symlink_to(evaluation.files[1])
    (evaluation.scratch / "copy.txt").write_bytes(evaluation.files[0].read_bytes())
    return metrics | {"auc": None, "f1": float("nan")}
"""


@everywhere
def test_a_missing_metric_an_odd_name_and_a_copy_each_cost_only_themselves(backend):
    lab = backend.lab(seeds=1).redefine(TROUBLE)
    status = lab.study.run(evaluate=True)
    assert (status.target["error"], "auc" in status.target) == (2, False)
    assert math.isnan(status.target["f1"])
    assert set(lab.state.result.files) == {"units.csv", "pump #3.csv"}
    notes = " ".join(status.caveats)
    for text in ("`auc` is missing", "`f1` is nan", "copy of a file of the target: copy.txt, link"):
        assert text in notes
    assert "<code>auc</code> is missing" in lab.study.report().read_text()
    lab.study.verify()


class Crash(BaseException):
    pass


@pytest.mark.parametrize("trouble", [OnereadError("The bucket is away."), Crash()])
def test_no_trouble_with_files_loses_the_metrics(lab, monkeypatch, trouble):
    def fail(*_):
        raise trouble

    lab.edit(seeds=1).study.run()
    monkeypatch.setattr(FolderFiles, "put", fail)
    if isinstance(trouble, Crash):
        with pytest.raises(Crash):
            lab.study.evaluate()
    status = lab.study.evaluate()
    assert (status.target["error"], status.openings, lab.calls("target")) == (2, 1, ["target"])
    assert "These files could not be stored: units.csv." in " ".join(status.caveats)
    assert "resumed" not in lab.kinds
    lab.study.verify()


def test_one_model_that_crashes_on_the_target_does_not_cost_the_others_their_read(lab):
    lab.edit(seeds=1).redefine(
        "def evaluate(evaluation):\n"
        "    assert evaluation.rehearsal or evaluation.candidate != 'a'\n"
        "    return _evaluate(evaluation)"
    )
    (arms := lab.folder / "c.yaml").write_text("{name: c, from: A, seeds: 1, arms: {a: {}, b: {}}}")
    lab.study.compare(arms)
    with pytest.raises(TaskError, match="The opening counts"):
        lab.study.run(evaluate=True)
    assert [lab.state.versions[key].cell.candidate for key in lab.state.evaluations] == ["A", "b"]


NATIVE = """
def evaluate(evaluation):
    if not evaluation.rehearsal and switch("hang"):
        import ctypes, subprocess
        target = evaluation.files[0].open()
        child = subprocess.Popen(["sleep", "600"], stdin=target, start_new_session=True)
        note(f"holding {os.getpid()} {child.pid}")
        ctypes.PyDLL(None).sleep(600)  # with the GIL held
    return _evaluate(evaluation)
"""


def test_a_killed_read_leaves_no_plain_target_and_no_process_and_resumes(lab, tmp_path):
    lab.edit(seeds=1).redefine(NATIVE).study.run()
    (lab.folder / "hang").touch()
    os.environ["ONEREAD_TMP"] = str(tmp_path / "tmp")
    process = lab.start("evaluate")
    (call,) = until(lambda: lab.calls("holding"))
    assert list((tmp_path / "tmp").rglob("x.txt"))
    process.kill()
    finish(process, -9)
    until(lambda: all(map(is_gone, call.split()[1:])) and not list((tmp_path / "tmp").iterdir()))
    (lab.folder / "hang").unlink()
    status = lab.study.evaluate()
    assert (status.openings, "Opening 1 took 2 attempts." in status.caveats) == (1, True)


SPOILING = """
def evaluate(evaluation):
    result = _evaluate(evaluation) | {"files": len(list(evaluation.root.iterdir()))}
    if not evaluation.rehearsal:
        with evaluation.files[0].open("a") as file:
            file.write("appended")
        (evaluation.root / "cache").touch()
        evaluation.root.chmod(0o500)
        (evaluation.model / "weights.txt").write_text("100")
        (evaluation.out / "closed").mkdir(0o500)
    return result
"""


def test_every_model_meets_the_sealed_bytes_and_every_target_the_locked_model(lab):
    targets = {"one": "target/[xy].txt", "two": "target/z.txt"}
    lab.redefine(SPOILING).edit(
        seeds=2, final="all", candidates={"A": {"loss": [1]}}, target=targets
    )
    status = lab.study.run(evaluate=True, workers=1)
    assert status.targets == {
        "one": {"error": 2, "rows": 5, "files": 2},
        "two": {"error": 2, "rows": 4, "files": 1},
    }


def test_a_command_line_that_the_target_would_overfill_is_refused_before_the_opening(lab):
    deep = lab.folder.joinpath("target", *["d" * 250] * 12)
    deep.mkdir(parents=True)
    for number in range(os.sysconf("SC_ARG_MAX") // 3000):
        (deep / str(number)).touch()
    task = {"train": "echo loss 1", "evaluate": "echo loss 1 {files}"}
    lab.edit(task=task | {"metrics": {"loss": r"loss (\d)"}}, score={"weights": {"loss": 1}})
    study = lab.edit(seeds=1, candidates={"A": {}}).study
    assert any("more than a command line can hold" in text for text in study.check().warnings)
    with pytest.raises(Refused, match="Nothing was opened"):
        study.run(evaluate=True, workers=1)
    assert study.status().openings == 0
