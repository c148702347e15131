"""A test runs only with a program that works, and CI does not let it skip."""

import os

import pytest

from tests.support.lab import find_program, program


def test_a_program_counts_only_if_it_runs(tmp_path):
    for folder, code in [("shims", 127), ("real", 0)]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tool").write_text(f"#!/bin/sh\nexit {code}\n")
        (tmp_path / folder / "tool").chmod(0o755)
    os.environ["PATH"] = str(tmp_path / "shims")
    assert find_program("tool", also=(tmp_path / "real",)) == str(tmp_path / "real/tool")
    for in_ci, outcome in [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]:
        os.environ["CI"] = in_ci
        with pytest.raises(outcome, match="needs a `tool` that runs"):
            program("tool")
