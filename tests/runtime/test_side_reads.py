"""A task that reads files from its folder, as scripts do, in real workers."""

from oneread.reporting.views import identities

BY_FOLDER = """
_train, _evaluate = train, evaluate
def train(trial):
    Path("own.log").write_text("x")
    return _train(trial) | {"own": len(Path("own.log").read_text() + trial.files[0].read_text())}
def evaluate(evaluation):
    return _evaluate(evaluation) | {"scale": float(WHERE.joinpath("scale.txt").read_text())}
def note(text): pass
def switch(name): return False
"""


def reading(lab, where="Path()"):
    with (lab.folder / "task.py").open("a") as file:
        file.write(BY_FOLDER.replace("WHERE", where))
    (lab.folder / "scale.txt").write_text("16")
    return lab.edit(
        seeds=1,
        identity=dict.fromkeys(identities.DECLARED, "n/a"),
        licences=dict.fromkeys(["code", "model", "source", "target"], "MIT"),
    )


def test_an_edited_copy_of_a_locked_file_never_reaches_the_target(lab):
    reading(lab).edit(code="scale.txt").cli("run", "--workers", 1)
    (lab.folder / "scale.txt").write_text("160")
    assert "scale.txt, which has been edited since" in lab.cli("evaluate", code=3).stderr
    (lab.folder / "scale.txt").unlink()
    assert "scale.txt was declared under `code:`" in lab.cli("evaluate", code=1).stderr
    assert lab.study.status().openings == 0
    (lab.folder / "scale.txt").write_text("16")
    status = lab.json("evaluate")
    assert status["target"]["scale"] == 16
    assert not any("The task read" in caveat for caveat in status["caveats"])
    assert "✓ clean environment" in lab.cli("release").stdout


def test_a_file_that_no_digest_covers_is_named_and_can_be_added_to_a_release(lab):
    caveats = reading(lab).json("run", "--evaluate", "--workers", 1)["caveats"]
    assert caveats[-1].startswith("The task read scale.txt, which neither `code:` nor `source:`")
    assert "add one to `code:`" in lab.cli("release", code=3).stderr
    lab.edit(code="scale.txt").cli("release", "--redact", "scale.txt", "--out", "out")
    assert "code/scale.txt: edited or added" in lab.cli("verify", "out").stdout


def test_a_file_that_the_snapshot_lacks_points_to_the_key(lab):
    stderr = reading(lab, "Path(__file__).parent").cli("search", "--workers", 1, code=1).stderr
    assert "lacks scale.txt. List it under `code:`" in stderr
