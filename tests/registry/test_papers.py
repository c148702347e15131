"""A paper from its list of members to its release."""

import json
import os
import shutil
import signal
from unittest import mock

import psutil
import pytest

from oneread import InputError, Refused, Study, TaskError, VerificationError
from oneread.reporting.release import check_release
from oneread.steps.verifying import verify_release
from tests.support import releases
from tests.support.lab import Lab, finish, until
from tests.support.paper import DATASETS, LATE, METHODS, THIRD, labels, paper_lab

pytestmark = pytest.mark.slow
FIRST_READS = {(method, dataset): False for method in METHODS for dataset in DATASETS}


@pytest.fixture(scope="module")
def _stages(tmp_path_factory, empty_workspace):
    folder = tmp_path_factory.mktemp("paper")
    lab, copies = paper_lab(folder / "paper"), {}
    shutil.copytree(empty_workspace, lab.folder / ".oneread")
    with mock.patch.dict(os.environ):
        for name, step in [("lock", "run"), ("evaluate", "evaluate")]:
            getattr(lab.study, step)()
            copies[name] = lab.copy(folder / name)
        lab.study.release(folder / "release")
    return copies | {"release": folder / "release"}


@pytest.fixture
def release(_stages, tmp_path):
    return shutil.copytree(_stages["release"], tmp_path / "release")


def test_every_member_is_a_first_read_and_a_late_baseline_alone_is_post_selection(backend):
    lab = paper_lab(backend.folder / "paper", backend.workspace)
    lab.cli("run", "--method", "good")
    assert "2 of the paper's 4 members are not Locked" in lab.cli("evaluate", code=3).stderr
    assert "all its members at once" in lab.cli("evaluate", "--method", "good", code=2).stderr
    lab.cli("run")
    with pytest.raises(Refused, match="all its members at once"):
        lab.study.member("good", "one").evaluate()
    assert not lab.calls("target")
    status = lab.json("evaluate")
    assert [(m["openings"], m["post_selection"]) for m in status["members"]] == [(1, False)] * 4
    before = lab.json("table")
    assert before["mean_rank"] == {"good": 1, "poor": 2}
    assert (before["cells"][0]["mean"], before["cells"][0]["n"]) == (pytest.approx(2.001), 2)

    trained = len(lab.calls("train"))
    lab.edit(methods=METHODS | LATE).redefine("NEW_CODE = 'for the late method'")
    assert "--declare TEXT" in lab.cli("run").stderr
    assert len(lab.calls("train")) == trained + 4
    assert "say why with `--declare" in lab.cli("evaluate", code=3).stderr
    lab.cli("evaluate", "--declare", "a reviewer asked")
    assert labels(lab) == FIRST_READS | {("late", "one"): True, ("late", "two"): True}
    assert len(lab.calls("target")) == 6 * 2
    after = lab.json("table")
    assert (after["mean_rank"], after["pairs"]) == (before["mean_rank"], before["pairs"])
    assert "different versions of it: good and poor; late." in " ".join(after["notes"])
    assert lab.cli("table", "--format", "latex").stdout.count("dagger") == 3
    if backend.kind != "embedded":  # a release over HTTP takes long, and has its own tests
        return
    lab.cli("verify")
    lab.cli("release", "--out", "out", "--anonymous")
    assert (
        "late on every data set are post-selection" in (lab.folder / "out/methods.txt").read_text()
    )
    lab.cli("verify", "out")
    assert (
        f"{lab.name}.one.late is post-selection" in releases.run_checker(lab.folder / "out").stdout
    )


def test_a_late_data_set_is_marked_and_a_prior_read_of_one_target_relabels_all(evaluated):
    lab = evaluated.edit(datasets=DATASETS | THIRD)
    lab.study.run(evaluate=True)
    table = lab.study.table()
    assert {(c.dataset, c.added_later, c.post_selection) for c in table.cells} == {
        ("one", False, False),
        ("two", False, False),
        ("three", True, True),
    }
    assert table.ranked_datasets == ["one", "two"]
    lab.edit(datasets=DATASETS | THIRD | {"two": DATASETS["two"] | {"prior_reads": "a plot"}})
    assert "not on the record yet: a plot" in " ".join(lab.study.table().notes)
    lab.study.evaluate()
    assert set(labels(lab).values()) == {True}


def test_a_drop_takes_an_amendment_and_shows_in_every_table(locked):
    lab = locked.edit(datasets={"one": DATASETS["one"]})
    for verb in (lab.study.run, lab.study.evaluate):
        with pytest.raises(Refused, match="no longer has good on two, poor on two"):
            verb()
    assert lab.study.status().next == "amend"
    assert lab.study.amend("it lost there") == ["good on two: dropped", "poor on two: dropped"]
    lab.study.evaluate()
    said = "with 2 settings tried: every method on two. Reason: it lost there."
    for style in ("terminal", "markdown", "latex", "csv"):
        assert said in " ".join(lab.cli("table", "--format", style).stdout.split())
    folder = lab.study.report().parent
    for name in ("report.html", "report.md", "methods.txt", "table.json"):
        assert said in (folder / name).read_text()
    lab.study.release(lab.folder / "out")
    assert "good on two was dropped from the paper." in lab.cli("verify", "out").stdout


def test_a_result_cannot_be_dropped_or_changed_and_a_narrowed_table_says_so(evaluated):
    lab = evaluated.edit(methods={"good": METHODS["good"]})
    with pytest.raises(Refused, match="stays in the paper"):
        lab.study.amend("it won")
    with pytest.raises(VerificationError, match="leaves that out"):
        lab.study.verify()
    assert lab.study.table().methods == ["good", "poor"]
    lab.edit(methods=METHODS | {"poor": {"base": {"loss": 9}}})
    with pytest.raises(Refused, match="can no longer change"):
        lab.study.run()
    narrowed = lab.json("table", "--dataset", "one")
    assert "The paper also has every method on two, left out here." in narrowed["notes"]
    assert "is another: `error`" in " ".join(lab.study.table("rows", "higher").notes)
    assert "a lower `error` counted as better" in " ".join(lab.study.table(better="higher").notes)
    assert "every member" in lab.cli("release", "--dataset", "one", code=2).stderr


def test_the_table_counts_all_that_was_tried_and_names_a_cell_that_is_one_best_seed(locked):
    tuned = {"space": {"loss": {"uniform": [0, 1]}}, "tune": {"trials": 2, "finalists": 1}}
    locked.edit(methods={"good": tuned, "poor": METHODS["poor"] | {"final": "best"}})
    locked.study.amend("tune it after all")
    locked.study.run(evaluate=True)
    notes = locked.study.table().notes
    budgets = "good, 2 TPE trials and 1 listed setting; poor, 1 listed setting."
    assert f"Tuning budget on each data set, which is unequal: {budgets}" in notes
    assert "Only the best seed on validation was tested: poor on every data set." in notes


def test_nothing_is_opened_while_any_member_would_fail_or_has_other_data(locked):
    (locked.folder / "break_rehearsal").touch()
    with pytest.raises(TaskError, match="Nothing was opened: 4 of 4 members"):
        locked.study.evaluate()
    (locked.folder / "break_rehearsal").unlink()
    locked.edit(datasets=DATASETS | {"two": THIRD["three"]})
    locked.study.only("good", "two").amend("another split")
    locked.study.only("good", "two").run()
    with pytest.raises(Refused, match="differ in their `source`"):
        locked.study.evaluate()
    assert "joint" not in locked.kinds


def test_a_read_that_gave_no_result_is_not_called_unopened(locked):
    assert "No target has been opened." in locked.cli("status").stdout
    (locked.folder / "break_target").touch()
    with pytest.raises(TaskError):
        locked.study.evaluate()
    assert "A target has been opened, and no member" in locked.cli("status").stdout


def test_a_failing_member_holds_up_no_other_and_none_can_read_anothers_target(lab, tmp_path):
    methods = {"broken": {"base": {"loss": 1, "raise_on": 0}}, "prying": {"base": {"pry": 1}}}
    datasets = DATASETS | {"two": {"source": "target/x.txt", "target": "target/y.txt"}}
    paper = paper_lab(tmp_path / "p", lab.folder / ".oneread", datasets=datasets)
    paper.edit(methods=methods | {"good": {"grid": {"loss": [1, 2]}}}).redefine(
        "def train(trial):\n    if 'pry' in trial.config: open('target/y.txt')\n"
        "    return _train(trial)"
    )
    warnings = "\n".join(paper.study.check().warnings)
    assert "unequal. Settings tried on each data set: broken 1, prying 1, good 2" in warnings
    leak = "The members on two train or validate on the target of one"
    assert leak in warnings
    with pytest.raises(TaskError, match="4 of 6 members stopped") as raised:
        paper.study.run(workers=2)
    assert "prying on every data set: The task opened target/y.txt" in str(raised.value)
    status = paper.study.status()
    assert [m.progress for m in status.members if m.dataset == "one"][::2] == ["1 failed", "Locked"]
    assert leak in status.caveats[0]
    assert paper.cli("logs", ".", "broken", 0, *paper.study.pairs()[0].flags).stdout.count(
        "attempt"
    )


def test_an_interrupted_paper_stops_its_workers_and_goes_on(lab, tmp_path):
    paper = paper_lab(tmp_path / "p", lab.folder / ".oneread", base={"wait_from": 1})
    (paper.folder / "wait").touch()
    running = paper.start("run", "--workers", "2")
    until(lambda: sum(call.endswith(" 1") for call in paper.calls("train")) == 2)
    # The system may pick any thread for a signal. This way it picks one that is not the main one.
    others = {thread.id for thread in psutil.Process(running.pid).threads()} - {running.pid}
    os.kill(min(others), signal.SIGINT)
    assert "failed" not in finish(running, 130).stderr
    (paper.folder / "wait").unlink()
    assert paper.study.run().stage == "Locked"
    assert len(paper.study.runs()) == 8


def test_a_member_is_an_ordinary_study_but_for_what_would_reopen_a_target(locked, tmp_path):
    member = ("--method", "good", "--dataset", "two")
    assert locked.json("status", *member)["study"] == f"{locked.name}.two.good"
    assert [row["dataset"] for row in locked.json("rank", "--method", "poor")] == ["one", "two"]
    assert locked.json("table", "--by", "seed", *member)[0]["mean"] == 1
    assert "Did you mean `good`" in locked.cli("status", "--method", "god", code=2).stderr
    assert (
        "cannot have a comparison" in locked.cli("compare", ".", "c.yaml", *member, code=3).stderr
    )
    assert "custodian" in locked.cli("evaluate", "--request", "r.zip", code=2).stderr
    workspace = locked.folder / ".oneread"
    assert Study(locked.name, workspace).status().stage == "Locked"
    with pytest.raises(InputError, match="is a paper here"):
        Lab(tmp_path / "other", workspace, name=locked.name).study.search()


def test_a_new_workspace_does_not_make_the_targets_new(evaluated):
    shutil.rmtree(evaluated.folder / ".oneread")
    evaluated.edit(methods=LATE).study.run()
    with pytest.raises(Refused, match="names an opening"):
        evaluated.study.evaluate()


def test_a_member_that_is_left_out_of_a_release_is_found(release):
    gone = sorted((release / "members").iterdir())[0]
    alone = shutil.move(gone, release.parent / "alone")
    assert "the other members of the paper" in " ".join(verify_release(alone, None).unchecked)
    releases.assert_both_refuse(release, f"the member {gone.name} is left out")

    def unpin(body):
        body["files"] = {k: v for k, v in body["files"].items() if gone.name not in k}

    releases.rewrite(release, "paper_released", unpin)
    releases.assert_both_refuse(release, f"the member {gone.name} is left out")
    releases.rewrite(release, "paper", lambda body: body["members"].pop(0))
    releases.assert_both_refuse(release, "is not this paper's release")


def test_a_table_that_the_members_do_not_give_is_found(release):
    table = json.loads((release / "table.json").read_text())
    table["mean_rank"]["poor"] = 1.0
    (release / "table.json").write_text(json.dumps(table))
    digest = check_release.sha256_of_file(release / "table.json")
    releases.rewrite(release, "paper_released", lambda b: b["files"].update({"table.json": digest}))
    with pytest.raises(VerificationError, match=r"table\.json\.mean_rank\.poor is 1\.0"):
        verify_release(release, None)


def test_a_figure_that_was_edited_in_the_latex_is_found(release):
    (release / "table.tex").write_text((release / "table.tex").read_text().replace("4.00", "5.00"))
    digest = check_release.sha256_of_file(release / "table.tex")
    releases.rewrite(release, "paper_released", lambda b: b["files"].update({"table.tex": digest}))
    with pytest.raises(VerificationError, match=r"table\.tex is not the table"):
        verify_release(release, None)


def test_the_checker_finds_a_first_read_that_no_joint_opening_covers(release):
    members = check_release.examine(release).members.values()
    entries = sorted({e.seq: e for m in members for e in m.entries}.values(), key=lambda e: e.seq)
    assert not list(check_release.check_first_reads(entries))
    joint = next(entry for entry in entries if entry.kind == "joint")
    earlier = check_release.Entry(0, "other", "opened", "", {"seal": joint.body["seals"][1]})
    assert len(list(check_release.check_first_reads([earlier, *entries]))) == 8
    joint.body["locks"].popitem()
    assert len(list(check_release.check_first_reads(entries))) == 2
