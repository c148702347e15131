"""Checking a release both ways, and forging one."""

import json
import subprocess
import sys

import pytest

from oneread import VerificationError
from oneread.platform import digests, disk
from oneread.protocol.entry import GENESIS, chained
from oneread.reporting.release import check_release, extract
from oneread.steps.verifying import verify_release


def run_checker(folder, python=sys.executable):
    command = [python, "-I", "-S", check_release.__file__, folder]
    return subprocess.run(command, capture_output=True, text=True)


def assert_both_refuse(folder, match=None):
    """`verify`, and the one file by itself."""
    with pytest.raises(VerificationError, match=match):
        verify_release(folder, None)
    assert check_release.examine(folder).problems


def lines_of(folder):
    return [json.loads(line) for line in (folder / extract.FILE).read_text().splitlines()]


def forge(folder, lines):
    """As someone who writes these ledger lines, drops the signature and writes new checksums."""
    (folder / extract.FILE).write_text("".join(json.dumps(line) + "\n" for line in lines))
    for name in ("SHA256SUMS", "release.sig", "release.pub"):
        (folder / name).unlink(missing_ok=True)
    (folder / "SHA256SUMS").write_text(digests.sha256sum(disk.folder_digests(folder)))


def rewrite(folder, kind, change):
    """As an author who lets `change` edit the last entry of a kind, and mends the whole chain."""
    lines, head = lines_of(folder), GENESIS
    chosen = [line for line in lines if line.get("kind") == kind][-1]
    content = json.loads(chosen["text"])
    change(content["body"])
    chosen["text"] = json.dumps(content, separators=(",", ":"))
    for line in lines:
        head = chained(head, line.get("digest") or digests.of_bytes(line["text"]))
        if "text" in line:
            line["hash"] = head
    forge(folder, lines)
