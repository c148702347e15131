"""`clean` frees what nothing needs, and the study goes on as it would have."""

import pytest

from oneread import Refused, TaskError
from tests.support.lab import TWO

BULKY = """
def train(trial):
    (trial.out / "bulk").write_bytes(bytes(10_000))
    (trial.scratch / "bulk").write_bytes(bytes(1_000))
    (trial.cache / "bulk").write_bytes(bytes(100))
    return _train(trial)
"""


def sizes(cleaned):
    return {
        what.split(" that ")[0].split(",")[0]: size // 100 * 100 for what, size in cleaned.items()
    }


@pytest.mark.parametrize("retain", ["all", "finalists"])
def test_replaced_checkpoints_go_only_where_the_study_allows_it(lab, retain):
    study = lab.redefine(BULKY).edit(seeds=1, retain=retain).study
    study.search(workers=1)
    lab.edit(base={"new": 1}).study.amend("every cell is replaced")
    study.run(workers=1)
    planned, before = study.clean(dry_run=True), len(list(lab.folder.rglob("bulk")))
    assert (cleaned := study.clean()) == planned.replace(dry_run=False)
    replaced = {"checkpoints of runs": 20_000}
    assert sizes(cleaned.freed) == {"caches": 100} | (replaced if retain == "finalists" else {})
    assert sizes(cleaned.kept) == ({} if retain == "finalists" else replaced)
    assert before - len(list(lab.folder.rglob("bulk"))) == (3 if retain == "finalists" else 1)
    assert lab.cli("clean").stdout.startswith("Freed 0 bytes.")
    assert study.evaluate().target == {"error": 2, "rows": 9}
    study.verify()


def test_a_failed_or_dropped_cells_files_go_and_a_running_study_is_left_alone(lab):
    candidates = TWO | {name: {"loss": 3, "raise_on": 0} for name in ("dropped", "failing")}
    study = lab.redefine(BULKY).edit(seeds=1, candidates=candidates).study
    with pytest.raises(TaskError):
        study.search(workers=1)
    del candidates["dropped"]
    lab.edit(candidates=candidates).study.amend("it crashes")
    with study.session() as session, session.holding("search"), pytest.raises(Refused):
        study.clean()
    assert len(study.clean().freed) == 3
    assert not list((lab.folder / ".oneread/local").rglob("bulk"))
    assert "scripted failure" in "".join(study.logs("failing", 0))
    (lab.folder / "mended").touch()
    assert study.search(workers=1).runs == 3
