"""A workspace under two minor versions of MLflow, which adds migrations only between those."""

import contextlib
import os
import sqlite3
import subprocess

import pytest
import sqlalchemy as sa
from mlflow.store.db.utils import _get_latest_schema_revision

from oneread import InputError
from oneread.platform import disk
from oneread.registry.mlflow import formats, triggers
from oneread.registry.storage import Storage
from tests.support.services import Stack

# Dies in the last statement of a migration, when its tables have been changed.
CRASH = """
import os, pathlib, sys, sqlalchemy as sa
from oneread.registry.storage import Storage

@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def crash(connection, cursor, statement, *_):
    if statement.startswith("UPDATE alembic_version"):
        os._exit(9)

Storage(pathlib.Path(sys.argv[1]))
"""


def newer(*arguments, folder=None):
    python = os.environ["ONEREAD_TEST_NEWER_PYTHON"]
    return subprocess.run([python, *arguments], cwd=folder, capture_output=True, text=True)


def tables(workspace):
    with contextlib.closing(sqlite3.connect(workspace / "oneread.db")) as database:
        return [line for line in database.iterdump() if not line.startswith("CREATE TRIGGER")]


def test_the_named_head_is_that_of_the_installed_mlflow():
    assert formats.installed().mlflow == _get_latest_schema_revision()


def test_the_tables_of_an_unknown_mlflow_are_refused_untouched(lab):
    workspace = lab.folder / ".oneread"
    with contextlib.closing(sqlite3.connect(workspace / "oneread.db")) as database:
        database.executescript("UPDATE alembic_version SET version_num = 'later'")
    before = disk.folder_digests(workspace)
    with pytest.raises(InputError, match=r"tables of a newer MLflow.*\nUpgrade oneread and MLflow"):
        Storage(workspace)
    assert disk.folder_digests(workspace) == before


@pytest.mark.floors
def test_the_newer_takes_a_study_over_even_after_a_crash_and_the_older_then_refuses(lab):
    workspace = lab.folder / ".oneread"
    lab.study.run()
    before = tables(workspace)
    assert newer("-c", CRASH, workspace).returncode == 9
    assert tables(workspace) == before
    lab.study.verify()

    for command in ("verify", "evaluate", "verify"):
        done = newer("-m", "oneread", command, folder=lab.folder)
        assert done.returncode == 0, done.stderr
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(workspace / "oneread.db")))
    assert formats.stored(engine).mlflow == formats.MLFLOW_HEADS["3.18"]
    with engine.connect() as connection:
        assert triggers.are_installed(connection)
    engine.dispose()

    before = disk.folder_digests(workspace)
    assert "pip install 'mlflow==3.18.*'" in lab.cli("status", code=2).stderr
    assert disk.folder_digests(workspace) == before


@pytest.mark.floors
def test_the_newer_takes_over_a_servers_postgresql(lab):
    with Stack() as stack:
        own = stack.environment
        os.environ["MLFLOW_TRACKING_USERNAME"] = "admin"
        os.environ["MLFLOW_TRACKING_PASSWORD"] = own["ONEREAD_ADMIN_PASSWORD"]
        lab.workspace = stack.url
        lab.study.run()
        stack.stop("server")
        stack.python = os.environ["ONEREAD_TEST_NEWER_PYTHON"]
        stack.start("server")
        assert lab.study.evaluate().stage == "TargetEvaluated"
        assert len(lab.mlflow_runs()) == 6
        lab.study.verify()
        with pytest.raises(InputError, match="tables of a newer MLflow"):
            Storage(stack.folder, own["ONEREAD_DATABASE"])
