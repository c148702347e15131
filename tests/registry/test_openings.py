"""Sealing, and the rule that openings belong to the target."""

import os
import shutil

import pytest

from oneread import InputError, Refused, Study, TaskError, VerificationError
from oneread.protocol.openings import Request
from oneread.registry.api import leases
from oneread.reporting.render import text
from oneread.steps.target import sealing
from oneread.steps.workspace.session import Session
from tests.support.lab import embedded, everywhere


def renamed(source, folder):
    for file in source.iterdir():
        shutil.copy(file, folder / f"new-{file.name}")


def resaved(source, folder):
    for file in source.iterdir():
        (folder / file.name).write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))


def one_session(source, folder):
    (folder / "extra.txt").write_text((source / "y.txt").read_text().replace("\n", " "))


def seal_unparsed(lab, name):
    session = Session("", None, lab.study.workspace, lab.study._progress)
    return sealing.seal_named(session, name, [lab.folder / "target"], (), ())


@pytest.mark.parametrize(
    ("backend", "copy"),
    [("embedded", renamed), ("embedded", resaved), ("embedded", one_session), ("stack", renamed)],
    indirect=["backend"],
)
def test_a_second_study_on_the_same_data_needs_a_declaration(backend, copy):
    first, second = backend.lab(), backend.lab()
    first.study.run(evaluate=True)
    copy(first.folder / "target", second.folder / "target")
    assert second.study.run().openings == 1
    with pytest.raises(Refused, match=f"for the study `{first.name}`"):
        second.study.evaluate()
    assert second.calls("target") == []
    status = second.study.evaluate(declare="a reviewer asked")
    assert (status.openings, status.post_selection) == (2, True)
    tags = second.mlflow().get_model_version_by_alias(second.name, "target-evaluated").tags
    assert tags["oneread.post_selection"] == "true"
    assert "post_selection.target.error" in second.mlflow_runs("evaluation")[0].data.metrics
    assert "post-selection" in second.study.report().read_text()
    assert (first.study.status().openings, first.study.status().post_selection) == (2, False)


@embedded
def test_another_target_is_not_held_up_by_an_opening(backend):
    backend.lab().study.run(evaluate=True)
    status = backend.lab().study.run(evaluate=True)
    assert (status.openings, status.post_selection) == (1, False)


@pytest.mark.parametrize("copy", [renamed, one_session])
def test_a_source_that_overlaps_the_target_is_refused_at_declaration(lab, copy):
    copy(lab.folder / "target", lab.folder / "source")
    with pytest.raises(Refused, match="source overlaps the target"):
        lab.study.search()
    assert (lab.study.status().stage, lab.calls("train")) == (None, [])


def test_a_target_sealed_ahead_needs_no_plain_copy_and_none_is_stored(backend):
    lab = backend.lab()
    secret = (lab.folder / "target/x.txt").read_bytes()[:16]
    sealed = lab.study.seal(lab.name, [lab.folder / "target"])
    assert (sealed.files, sealed.sessions, sealed.openings) == (3, 3, 0)
    assert lab.study.seal(lab.name, [lab.folder / "target"]) == sealed
    with pytest.raises(Refused, match="never changes"):
        lab.study.seal(lab.name, [lab.folder / "source"])
    shutil.rmtree(lab.folder / "target")
    os.environ["ONEREAD_TMP"] = str(backend.folder / "tmp")
    assert lab.edit(target=f"sealed:{lab.name}").study.run(evaluate=True).target["rows"] == 9
    files = [*backend.folder.rglob("*"), *backend.storage.folder.rglob("*")]
    assert [path for path in files if path.is_file() and secret in path.read_bytes()] == []
    assert list((backend.folder / "tmp").iterdir()) == []


def test_sealing_without_a_parser_does_not_hide_a_resaved_copy(backend):
    first, second = backend.lab(), backend.lab()
    first.study.run(evaluate=True)
    shutil.rmtree(second.folder / "target")
    (second.folder / "target").mkdir()
    resaved(first.folder / "target", second.folder / "target")
    assert seal_unparsed(second, second.name).sessions is None
    second.edit(target=f"sealed:{second.name}").study.run()
    for _ in range(2):
        with pytest.raises(Refused, match="--declare"):
            second.study.evaluate()
    assert second.calls("target") == []
    assert second.study.evaluate(declare="it is the same data").post_selection


def test_prior_reads_are_recorded_once_and_label_the_result(lab):
    status = lab.edit(prior_reads="I plotted it in May").study.run(evaluate=True)
    assert (status.post_selection, lab.kinds.count("looked")) == (True, 1)
    assert "Read before oneread: I plotted it in May." in status.caveats


@pytest.mark.parametrize(
    ("backend", "command"),
    [("embedded", "evaluate"), ("embedded", "report"), ("stack", "report")],
    indirect=["backend"],
)
def test_a_prior_read_that_is_declared_late_relabels_the_result(backend, command):
    lab = backend.lab()
    assert lab.study.run(evaluate=True).post_selection is False
    lab.edit(prior_reads="I had forgotten the plot in May")
    for _ in range(2):
        getattr(lab.study, command)()
    assert (lab.study.status().post_selection, lab.kinds.count("relabelled")) == (True, 1)
    version = lab.mlflow().get_model_version_by_alias(lab.name, "target-evaluated")
    assert version.tags["oneread.post_selection"] == "true"
    assert "post-selection result" in lab.study.report().read_text()
    lab.study.evaluate()
    assert '"post_selection": true' in lab.receipt.read_text()
    lab.study.verify()


def test_a_source_that_now_overlaps_the_target_is_noted_and_not_used(searched, capsys):
    shutil.copy(searched.folder / "target/x.txt", searched.folder / "source/x.txt")
    assert Study.open(searched.folder).lock().stage == "Locked"
    assert "without these changes: The source overlaps the target" in capsys.readouterr().err


def test_a_broken_rehearsal_does_not_spend_the_read(locked):
    (locked.folder / "break_rehearsal").touch()
    with pytest.raises(TaskError):
        locked.study.evaluate()
    assert locked.study.status().openings == 0


def test_an_opening_counts_without_a_result_and_is_resumed_as_the_same_one(backend):
    lab = backend.lab()
    lab.study.run()
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError, match="The opening counts"):
        lab.study.evaluate()
    assert (lab.study.status().stage, lab.study.status().openings) == ("Locked", 1)
    (lab.folder / "break_target").unlink()
    status = lab.study.evaluate()
    assert (status.openings, status.attempts, status.post_selection) == (1, 2, False)
    assert status.caveats == ["Opening 1 took 2 attempts."]


def test_an_amendment_after_a_failed_read_makes_the_next_one_post_selection(lab):
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError):
        lab.study.run(evaluate=True)
    (lab.folder / "break_target").unlink()
    lab.edit(top=1).study.amend("after a glimpse")
    with pytest.raises(Refused, match="--declare"):
        lab.study.run(evaluate=True)
    assert lab.study.evaluate(declare="the first read crashed").post_selection


def with_one_target_file(lab):
    """Mending it then leaves no file and no session in common with what was sealed."""
    return lab.edit(target="target/x.txt", seeds=1), lab.folder / "target/x.txt"


def test_a_target_that_is_mended_after_a_crashed_read_keeps_its_opening(lab):
    lab, file = with_one_target_file(lab)
    (lab.folder / "break_target").touch()
    with pytest.raises(TaskError):
        lab.study.run(evaluate=True)
    (lab.folder / "break_target").unlink()
    file.write_text(file.read_text() + "mended\n")
    with pytest.raises(Refused, match="now names other data"):
        lab.study.evaluate()
    lab.edit(score={"weights": {"loss": -1}}).study.amend("the target was broken")
    with pytest.raises(Refused, match=r"(?s)one that this study had before.*--declare"):
        lab.study.run(evaluate=True)
    status = lab.study.evaluate(declare="the first read crashed")
    assert (status.winner, status.openings, status.post_selection) == ("B", 2, True)
    assert "The study's target was changed after opening 1, which still counts." in status.caveats


def test_a_prior_read_follows_the_study_to_its_mended_target(lab):
    lab, file = with_one_target_file(lab)
    lab.edit(prior_reads="a plot").study.search()
    file.write_text(file.read_text() + "mended\n")
    lab.edit(prior_reads=[]).study.amend("the target was broken")
    status = lab.study.run(evaluate=True)
    assert (status.openings, status.post_selection) == (1, True)
    assert "Read before oneread: a plot." in status.caveats


def test_the_result_is_not_repeated_for_other_data(lab):
    lab, file = with_one_target_file(lab)
    result = lab.study.run(evaluate=True).target
    with pytest.raises(Refused, match=r"(?s)now names other data.*add this one by name"):
        lab.edit(target="target/y.txt").study.evaluate()
    assert lab.edit(target=str(shutil.copy(file, lab.folder))).study.evaluate().target == result
    file.write_text("other rows")
    with pytest.raises(Refused, match="now names other data"):
        lab.edit(target="target/x.txt").study.evaluate()
    file.unlink()
    assert lab.study.evaluate().target == result


def test_a_lock_without_a_checkpoint_and_a_score_equal_to_the_targets_are_caveats(lab):
    (lab.folder / "task.py").write_text(
        "def train(trial):\n    return {'loss': trial.config['loss'] / 3, 'flag': 0}\n"
        "def evaluate(evaluation):\n    return {'error': 1 / 3, 'misses': 0}\n"
    )
    status = lab.edit(seeds=1).study.run(evaluate=True)
    assert status.gates[1].detail == "config, code; no checkpoint is locked"
    with lab.study.view() as view:
        assert "sha256.checkpoint none" in text.status(view)
    assert "so no checkpoint is locked" in status.caveats[-2]
    assert "score `loss` equals its `error` on the target (0.333333)" in status.caveats[-1]


@everywhere
def test_the_vault_streams_only_inside_a_recorded_opening(backend):
    lab = backend.lab()
    lab.study.run()
    received = []
    with lab.study.session() as session:
        openings = session.registry.openings
        with session.holding("test") as lease:
            with pytest.raises(Refused, match="No opening"):
                openings.stream(lease, session.state().seq, received.append)
            opening = openings.open(lease, Request())
            with pytest.raises(Refused, match="took over"):
                openings.stream(leases.Lease(study=lab.name, token="x"), opening, received.append)
        with session.holding("test") as later, pytest.raises(Refused, match="No opening"):
            openings.stream(later, opening, received.append)
    assert received == []


def test_a_damaged_vault_is_found_before_the_opening(backend):
    lab = backend.lab()
    lab.study.run()
    with lab.study.session() as session:
        cipher = backend.storage.folder / "vault" / f"{session.history().seal.cipher}.age"
    cipher.write_bytes(cipher.read_bytes()[:-1])
    with pytest.raises(VerificationError, match="Nothing was opened"):
        lab.study.evaluate()
    assert lab.study.status().openings == 0


def test_only_the_opener_resumes(lab):
    (lab.folder / "break_target").touch()
    os.environ["LOGNAME"] = "first"
    with pytest.raises(TaskError):
        lab.study.run(evaluate=True)
    os.environ["LOGNAME"] = "second"
    with pytest.raises(Refused, match="first opened the target"):
        lab.study.evaluate()
    assert len(lab.calls("target")) == 1


@pytest.mark.parametrize("rename", [{}, {"name": "fresh-start"}])
def test_a_receipt_outlives_a_deleted_workspace(evaluated, empty_workspace, rename):
    evaluated.workspace = shutil.copytree(empty_workspace, evaluated.folder.parent / "another")
    evaluated.edit(**rename).study.run()
    with pytest.raises(Refused, match=r"names an opening on .* that this ledger lacks"):
        evaluated.study.evaluate()
    with pytest.raises(VerificationError, match="this ledger lacks"):
        evaluated.study.verify()
    assert len(evaluated.calls("target")) == 1
    assert evaluated.study.evaluate(declare="the laptop was lost").post_selection
    evaluated.study.verify()


def test_an_unknown_seal_is_named(lab):
    seal_unparsed(lab, "held-out")
    with pytest.raises(InputError, match="Did you mean `held-out`"):
        lab.edit(target="sealed:heldout").study.search()


def test_the_target_cannot_be_reached_through_predict(locked):
    with pytest.raises(Refused, match="part of the held-out target"):
        locked.study.predict(locked.folder / "target/x.txt")


def test_a_parser_that_crashes_on_the_target_does_not_quote_it(lab):
    with (lab.folder / "task.py").open("a") as file:
        file.write("\ndef fingerprints(dataset):\n    return float(dataset.files[0].read_text())\n")
    with pytest.raises(TaskError, match="withheld") as caught:
        lab.study.seal("t", [lab.folder / "target"])
    assert (lab.folder / "target/x.txt").read_text()[:16] not in str(caught.value)


def test_prior_reads_that_say_there_were_none_label_nothing(lab):
    assert lab.edit(prior_reads=["None.", "n/a"]).study.run(evaluate=True).post_selection is False
    lab.edit(prior_reads="a plot")
    assert "not on the record yet: a plot" in lab.study.status().caveats[-1]
    assert "not on the record yet: a plot" in lab.cli("table").stderr
