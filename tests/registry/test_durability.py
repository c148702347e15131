"""What a ledger entry names is on disk, under its name, before the entry is committed."""

import os
import stat
from pathlib import Path

import pytest
import sqlalchemy as sa

from oneread.registry.storage import DATABASE, Storage
from oneread.registry.target.vault import Vault
from tests.support.lab import Lab

pytestmark = pytest.mark.slow


class Disk:
    """What a power cut would leave: only the content and the names that were synced."""

    def __init__(self, root):
        self.root, self._contents, self._names = root, set(), set()

    def note_sync(self, descriptor):
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            with os.scandir(descriptor) as entries:
                self._names |= {(status.st_ino, entry.name, entry.inode()) for entry in entries}
        else:
            self._contents.add((status.st_ino, status.st_size))

    def keeps_name(self, path):
        named = (path.parent.stat().st_ino, path.name, path.stat().st_ino) in self._names
        return named and (path.parent == self.root or self.keeps_name(path.parent))

    def keeps(self, path):
        status = path.stat()
        return (status.st_ino, status.st_size) in self._contents and self.keeps_name(path)


@pytest.fixture
def disk(tmp_path, monkeypatch):
    made, fsync = Disk(tmp_path), os.fsync

    def noting(descriptor):
        fsync(descriptor)
        made.note_sync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    return made


def test_a_new_database_the_vault_its_key_and_the_receipt_outlast_a_power_cut(
    tmp_path, disk, monkeypatch
):
    workspace, kept = tmp_path / "new/workspace", {}
    replace = Path.replace

    def renaming(draft, path):
        replace(draft, path)
        if path.name == DATABASE:  # later writes are SQLite's to sync
            kept["database"] = (path.stat().st_ino, path.stat().st_size) in disk._contents

    monkeypatch.setattr(Path, "replace", renaming)
    storage = Storage(workspace)
    with storage.engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    storage.close()
    assert disk.keeps_name(workspace / DATABASE)

    def inserting(connection, cursor, statement, values, *_):
        if "INSERT INTO oneread_ledger" in statement and "sealed" in values:
            (cipher,) = Vault(workspace).folder.glob("*.age")
            kept.update(cipher=disk.keeps(cipher), key=disk.keeps(cipher.with_name("key.txt")))

    lab = Lab(tmp_path / "study", workspace, seeds=1)
    sa.event.listen(sa.Engine, "before_cursor_execute", inserting)
    try:
        lab.study.run()
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", inserting)
    assert kept == {"database": True, "cipher": True, "key": True}
    assert stat.S_IMODE((workspace / "vault/key.txt").stat().st_mode) == 0o600
    disk.root = lab.folder
    assert disk.keeps(lab.receipt)
