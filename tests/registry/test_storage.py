import contextlib
import gc
import os
import shutil
import sqlite3
import subprocess
import tarfile

import pytest
import sqlalchemy as sa
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from oneread import InputError, OnereadError, Refused, Study
from oneread.platform import disk
from oneread.registry.ledger import migrations, schema
from oneread.registry.mlflow import formats
from oneread.registry.storage import Storage
from tests.support.lab import ROOT


def stored(workspace):
    with contextlib.closing(sqlite3.connect(workspace / "oneread.db")) as database:
        return list(database.iterdump()), disk.folder_digests(workspace / "artifacts")


def test_the_named_revision_is_the_newest_migration():
    assert migrations.revisions()[0] == schema.REVISION


def test_a_later_migration_keeps_the_record(lab, tmp_path, monkeypatch):
    before = lab.study.run()
    scripts = shutil.copytree(migrations.__path__[0], tmp_path / "migrations")
    (scripts / "versions/r9999.py").write_text(
        "import sqlalchemy as sa\nfrom alembic import op\nrevision, down_revision = '9999', "
        f"'{schema.REVISION}'\n"
        "def upgrade():\n    with op.batch_alter_table('oneread_ledger', recreate='always') as "
        "table:\n"
        "        table.add_column(sa.Column('later', sa.Text))\n"
    )
    monkeypatch.setattr(migrations, "__file__", str(scripts / "__init__.py"))
    monkeypatch.setattr(schema, "REVISION", "9999")
    assert lab.study.status() == before
    lab.study.verify()
    assert any(
        "TRIGGER oneread_oneread_ledger_delete" in line
        for line in stored(lab.folder / ".oneread")[0]
    )


def test_a_workspace_from_a_newer_release_is_refused_untouched(lab):
    workspace = lab.folder / ".oneread"
    with contextlib.closing(sqlite3.connect(workspace / "oneread.db")) as database:
        database.executescript("UPDATE oneread_version SET version_num = '9999'")
    before = disk.folder_digests(workspace)
    with pytest.raises(InputError, match="from a newer oneread"):
        Storage(workspace)
    assert disk.folder_digests(workspace) == before


def test_a_copy_opens_and_verifies_and_never_writes_to_the_original(searched, tmp_path):
    original = searched.folder / ".oneread"
    before = stored(original)
    searched.folder = shutil.copytree(searched.folder, tmp_path / "copy #2?")
    searched.study.run(evaluate=True)
    if sa.__version__.startswith("2.0."):
        with pytest.raises(MlflowException, match="Rename the folder"):
            searched.mlflow()
    else:
        client = searched.mlflow()
        client.log_text(client.create_run(str(searched.state.experiment)).info.run_id, "x", "x.txt")
    assert stored(original) == before
    shutil.rmtree(original.parent)
    searched.study.verify()


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def make_read_only(disk):
    gc.collect()  # no file may be open for writing
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)


def assert_readable(study, out):
    assert (study.status().stage, list(study.rank()["candidate"])) == ("Locked", ["A", "B"])
    assert study.verify().unchecked == []
    assert "A" in study.report(out).read_text()
    with pytest.raises(Refused, match="is read-only"):
        study.lock()
    client = MlflowClient(study.status().tracking_uri)
    assert client.get_experiment_by_name(study.name)
    with pytest.raises(MlflowException, match="readonly"):
        client.create_experiment("lost with the copy")


@pytest.mark.parametrize("left", [["-wal"], ["-wal", "-shm"]])
def test_a_study_on_a_read_only_disk_can_be_read(lab, small_disk, tmp_path, left):
    """`left` is what a crash, or a copy made during a search, leaves beside the database."""
    with contextlib.closing(sqlite3.connect(lab.folder / ".oneread/oneread.db")) as holding:
        holding.execute("SELECT * FROM oneread_head").fetchall()  # so the study stays in the log
        lab.edit(seeds=1).study.run(workers=1)
        absent = [f"oneread.db{suffix}" for suffix in ("-wal", "-shm") if suffix not in left]
        shutil.copytree(lab.folder, small_disk / "study", ignore=shutil.ignore_patterns(*absent))
    make_read_only(small_disk)
    assert_readable(Study.open(small_disk / "study", quiet=True), tmp_path / "report")


@pytest.mark.slow
@pytest.mark.skipif(
    formats.installed().mlflow != formats.MLFLOW_HEADS["3.18"], reason="MLflow 3.18 wrote it"
)
def test_so_can_one_in_an_older_format(small_disk, tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format-0001.tar.xz") as archive:
        archive.extractall(small_disk, filter="data")
    make_read_only(small_disk)
    assert_readable(Study.open(small_disk / "study", quiet=True), tmp_path / "report")


def leave(disk, kilobytes):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(max(0, shutil.disk_usage(disk).free - kilobytes * 1024)))


def test_a_full_disk_gives_a_clear_error_and_a_workspace_that_resumes(lab, small_disk):
    lab.workspace = shutil.move(lab.folder / ".oneread", small_disk / "workspace")
    messages = []
    for kilobytes in range(0, 8000, 90):
        leave(small_disk, kilobytes)
        try:
            lab.study.run(evaluate=True)
            break
        except OnereadError as error:
            messages.append(str(error))
        gc.collect()
    assert len(messages) > 3
    assert [message for message in messages if "space" not in message] == []
    (small_disk / "filler").unlink()
    status = lab.study.run(evaluate=True)
    assert (status.stage, status.runs, status.openings) == ("TargetEvaluated", 6, 1)
    lab.study.verify()


def test_too_little_room_for_the_target_is_found_before_the_opening(lab, small_disk):
    (lab.folder / "target/big.txt").write_text("word " * 1_000_000)
    lab.study.run()
    leave(small_disk, 2000)
    os.environ["ONEREAD_TMP"] = str(small_disk)
    with pytest.raises(OnereadError, match=r"Nothing was opened.*\n.*ONEREAD_TMP"):
        lab.study.evaluate()
    assert lab.study.status().openings == 0
