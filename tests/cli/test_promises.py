"""What has been released keeps working: its names, and what users stored with it."""

import dataclasses
import importlib
import inspect
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import typer

import oneread
from oneread.cli import app
from oneread.moved import MOVED
from oneread.platform.settings import Settings
from oneread.platform.study_file import PAPER_KEYS
from oneread.registry.api.registry import PARTS
from oneread.registry.ledger import schema
from oneread.reporting.views.paper import PaperStatus
from oneread.reporting.views.paper_table import PaperTable
from oneread.reporting.views.status import Status
from tests.support.lab import ROOT, cli

FIXTURES = sorted((ROOT / "tests/fixtures").glob("format-*.tar.xz"))


def interface():
    def arguments(function):
        return [name for name in inspect.signature(function).parameters if name != "self"]

    found = {
        f"oneread {name}": [o for p in c.params for o in p.opts]
        for name, c in typer.main.get_command(app).commands.items()
    }
    found |= {
        "import oneread": oneread.__all__,
        "study file": Settings.model_fields,
        "status": Status.model_fields,
        "a paper's file": [*PAPER_KEYS, "headline"],
        "a paper's status": PaperStatus.model_fields,
        "a paper's table": PaperTable.model_fields,
    }
    for name in oneread.__all__:
        if dataclasses.is_dataclass(kind := getattr(oneread, name)):
            found[name] = [field.name for field in dataclasses.fields(kind)]
    for kind in (oneread.Study, oneread.Paper):
        methods = inspect.getmembers(kind, inspect.isroutine)
        found |= {f"{kind.__name__}.{name}": arguments(m) for name, m in methods if name[0] != "_"}
    for part in PARTS.values():
        found |= {f"route {method.path}": arguments(method) for method in part.routes().values()}
    return [f"{owner}: {' '.join(names)}".strip() for owner, names in found.items()]


def test_the_commands_flags_routes_and_public_names_are_the_listed_ones():
    """Add to interface.txt freely. Removing or renaming anything in it breaks users' programs."""
    assert interface() == Path(__file__).with_name("interface.txt").read_text().splitlines()


def test_no_released_name_is_gone_whatever_interface_txt_says():
    present = {line.partition(":")[0]: line.partition(":")[2].split() for line in interface()}
    for line in (ROOT / "tests/compat/golden/interface-71dfdf4.txt").read_text().splitlines():
        owner, _, names = line.partition(":")
        assert set(names.split()) <= set(present[owner]), owner
        if owner.startswith("Study."):  # a caller may give these by position
            assert present[owner][: len(names.split())] == names.split(), owner


def test_this_format_has_a_fixture():
    assert FIXTURES[-1].name == f"format-{schema.REVISION}.tar.xz"


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_stored_workspace_opens_verifies_and_evaluates(fixture, tmp_path):
    with tarfile.open(fixture) as archive:
        archive.extractall(tmp_path, filter="data")
    study = oneread.Study.open(tmp_path / "study")
    assert study.verify().unchecked == []
    assert (study.status().stage, len(study.runs())) == ("Locked", 6)
    assert study.evaluate().target == {"error": 2, "rows": 9}
    assert "target" in set(study.comparison("c")["on"])
    study.verify()
    assert json.loads(cli(tmp_path, "verify", "release", "--json").stdout)["verified"]


def test_reading_the_record_imports_nothing_heavy(evaluated):
    for command, heavy in [
        ("--help", "pydantic sqlalchemy"),
        ("status", "mlflow torch numpy pandas scipy optuna alembic"),
        ("log", "mlflow"),
    ]:
        line = [sys.executable, "-X", "importtime", "-m", "oneread", command]
        timings = subprocess.run(
            line, cwd=evaluated.folder, capture_output=True, text=True, check=True
        ).stderr
        imported = {row.rpartition("|")[2].strip() for row in timings.splitlines()}
        assert "typer" in imported
        assert imported.isdisjoint(heavy.split())


@pytest.mark.parametrize(("released", "present"), MOVED.items())
def test_a_moved_module_is_imported_by_its_released_name(released, present):
    module = importlib.import_module(f"oneread.{released}")
    assert module is importlib.import_module(f"oneread.{present}")
