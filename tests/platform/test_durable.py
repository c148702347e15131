"""On macOS only F_FULLFSYNC reaches the disk. Its `fcntl` is stood in for here."""

import errno
from types import SimpleNamespace

import pytest

from oneread.platform import durable


def calls_on_a_mac(monkeypatch, path, failure=None):
    calls = []

    def control(_descriptor, request):
        calls.append(request)
        if failure:
            raise OSError(failure, "failed")

    monkeypatch.setattr(durable, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=control))
    monkeypatch.setattr(durable.os, "fsync", lambda _: calls.append("fsync"))
    durable.sync_file(path)
    return calls


def test_a_mac_flushes_its_drive_or_else_does_what_its_file_system_can(monkeypatch, tmp_path):
    assert calls_on_a_mac(monkeypatch, tmp_path) == [51]
    assert calls_on_a_mac(monkeypatch, tmp_path, errno.ENOTSUP) == [51, "fsync"]
    with pytest.raises(OSError, match="failed"):
        calls_on_a_mac(monkeypatch, tmp_path, errno.EIO)
