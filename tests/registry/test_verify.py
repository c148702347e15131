"""What the owner of the disk can change, `verify` reports."""

import contextlib
import shutil
import sqlite3

import pytest

from oneread import Refused, VerificationError

CHANGES = {
    "UPDATE oneread_ledger SET text = replace(text, '2.001', '0')": r"\d \(accepted\) was edited",
    "UPDATE oneread_ledger SET private = '{}' WHERE kind = 'locked'": r"\(locked\) was edited",
    "UPDATE oneread_ledger SET study = 'other' WHERE kind = 'opened'": r"\(opened\) was edited",
    "UPDATE oneread_ledger SET text = 'junk' WHERE seq = 2": "entry 2 .* was edited",
    "DELETE FROM oneread_ledger WHERE seq = 4": "entry 4 was removed",
    "DELETE FROM oneread_ledger WHERE kind IN ('opened', 'evaluated')": "truncated: entries",
    "DELETE FROM oneread_ledger": "truncated",
    "UPDATE oneread_blobs SET content = content || ' '": "missing or was edited",
    "DELETE FROM oneread_frozen": "no longer frozen",
    "UPDATE latest_metrics SET value = 0 WHERE key = 'target.error'": "its metrics changed",
    "DELETE FROM metrics WHERE key = 'curve' AND step = 1": "its curves changed",
    "UPDATE params SET value = '7' WHERE key = 'seed'": "its params changed",
    "UPDATE latest_metrics SET value = 3 WHERE key = 'rank'": "parent run of A .* rank changed",
    "UPDATE runs SET lifecycle_stage = 'deleted' WHERE name = 'B seed 0'": r"\(B seed 0\).* status",
    "UPDATE registered_model_aliases SET version = 2": "alias target-evaluated changed",
    "UPDATE model_version_tags SET value = '0' WHERE key LIKE '%error'": "target.error changed",
    "UPDATE model_versions SET storage_location = 'x'": "storage_location changed",
    "UPDATE experiments SET name = 'x' WHERE experiment_id = 1": "experiment was renamed",
}


def tamper(workspace, script):
    with contextlib.closing(sqlite3.connect(workspace / "oneread.db")) as database:
        for (name,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.executescript(script)


def test_each_change_to_the_database_is_named(evaluated):
    for number, (script, message) in enumerate(CHANGES.items()):
        evaluated.workspace = shutil.copytree(
            evaluated.folder / ".oneread", evaluated.folder.parent / str(number)
        )
        evaluated.study.verify()
        tamper(evaluated.workspace, script)
        with pytest.raises(VerificationError, match=message):
            evaluated.study.verify()


def test_each_changed_file_is_named(evaluated):
    workspace = evaluated.folder / ".oneread"
    files = [p for p in (workspace / "artifacts").rglob("*") if p.is_file()]
    files += [
        *workspace.glob("vault/*.age"),
        workspace / "vault/key.txt",
        evaluated.folder / "source/a.txt",
    ]
    assert len(files) > 35
    for file in files:
        content = file.read_bytes()
        file.write_bytes(content + b"x")
        with pytest.raises(VerificationError, match=file.name):
            evaluated.study.verify()
        file.write_bytes(content)


def test_a_ledger_put_back_to_before_the_read_is_caught_by_the_receipt(locked):
    backup = shutil.copytree(locked.folder / ".oneread", locked.folder.parent / "backup")
    locked.study.evaluate()
    locked.workspace = backup
    assert "truncated or replaced" in locked.cli("verify", code=4).stderr
    assert "this ledger lacks" in locked.cli("evaluate", code=3).stderr


def test_a_broken_chain_stops_the_lock_and_the_read(searched):
    edit = "UPDATE oneread_ledger SET text = replace(text, '\"{}\"', '\"{}\"') WHERE seq = 3"
    tamper(searched.folder / ".oneread", edit.format("cpu", "gpu"))
    with pytest.raises(Refused, match="✗ ledger intact"):
        searched.study.lock(override="no")
    tamper(searched.folder / ".oneread", edit.format("gpu", "cpu"))
    searched.study.lock()
    tamper(searched.folder / ".oneread", edit.format("cpu", "gpu"))
    with pytest.raises(VerificationError, match="Nothing was opened"):
        searched.study.evaluate()


def test_dropped_triggers_are_back_at_the_next_start(searched):
    tamper(searched.folder / ".oneread", "")
    searched.study.status()
    with (
        contextlib.closing(sqlite3.connect(searched.folder / ".oneread/oneread.db")) as database,
        pytest.raises(sqlite3.IntegrityError, match="frozen"),
    ):
        database.execute("DELETE FROM oneread_ledger")


def test_locking_again_does_not_erase_the_sign_of_a_replaced_ledger(locked):
    backup = shutil.copytree(locked.folder / ".oneread", locked.folder.parent / "backup")
    locked.edit(top=1).study.amend("soon to be hidden")
    locked.workspace = backup
    assert "replaced or cut short" in locked.study.lock().caveats[0]
    assert "replaced or cut short" in locked.study.report().read_text()


def test_a_clone_without_the_workspace_is_told_so_before_anything_trains(evaluated):
    shutil.rmtree(evaluated.folder / ".oneread")
    assert "at TargetEvaluated, and" in evaluated.study.status().caveats[0]
    with pytest.raises(VerificationError, match=r"(?s)no workspace at.*ONEREAD_WORKSPACE"):
        evaluated.study.verify()
