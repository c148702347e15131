"""A client of e36bd22 works with the server of the working tree."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from tests.compat.studies import read_golden, write_study
from tests.support.lab import ROOT, need, program

pytestmark = pytest.mark.slow
COMMIT = "e36bd22"
CLIENT = "import oneread.cli; print(oneread.__file__); oneread.cli.main()"


@pytest.fixture
def old_source(tmp_path):
    git = program("git")
    archived = subprocess.run([git, "archive", COMMIT, "src"], cwd=ROOT, capture_output=True)
    need(archived.returncode == 0, f"the commit {COMMIT} in this clone")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old/src"


def test_an_old_client_runs_a_whole_study(old_source, server, tmp_path):
    # The same study as the fixture `locked`, so it has the same result.
    folder = write_study(tmp_path / "locked")
    path = os.pathsep.join([str(old_source), os.environ["PYTHONPATH"]])

    def client(*arguments):
        done = subprocess.run(
            [sys.executable, "-c", CLIENT, *arguments, "--json", "--workspace", server.url],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
            timeout=500,
        )
        assert done.returncode == 0, done.stderr
        imported, _, output = done.stdout.partition("\n")
        assert imported == str(old_source / "oneread/__init__.py")
        return json.loads(output)

    expected = read_golden("fixture_results")["locked"]
    assert client("run", "--evaluate", "--workers", "1")["target"] == expected["target"]
    verified = client("verify")
    assert (verified["verified"], verified["unchecked"]) == (True, [])
    report = (folder / client("report")["markdown"]).read_text(encoding="utf-8")
    assert "A was selected from 2 candidates in 6 runs" in report
    status = client("status")
    for name in ("stage", "winner", "seed", "runs", "openings", "post_selection", "target"):
        assert status[name] == expected[name]
