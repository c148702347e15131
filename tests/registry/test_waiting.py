"""An embedded workspace that is busy, or fails, while cells train."""

import contextlib
import os
import sqlite3
import threading

import pytest

from oneread import OnereadError, TaskError, Unreachable
from oneread.registry.api.cells import Cells
from oneread.registry.api.files import Files
from oneread.registry.files import FolderFiles
from oneread.registry.ledger import engines
from oneread.registry.ledger.transaction import Ledger
from oneread.runtime import curves
from oneread.steps.cells import RegistryRecorder
from tests.support.lab import until

A_AND_A_SLOW_B = {"A": {"loss": 1}, "B": {"loss": 2, "wait_from": 0}}


def test_a_search_waits_for_another_writer_and_says_so(lab, monkeypatch):
    monkeypatch.setattr(engines, "BUSY_SECONDS", 0.05)
    study, said = lab.edit(seeds=1).study, []
    with contextlib.closing(sqlite3.connect(lab.folder / ".oneread/oneread.db")) as database:

        def say(text):
            said.append(text)
            database.rollback()

        database.execute("BEGIN IMMEDIATE")
        os.environ["ONEREAD_WAIT_SECONDS"] = "0"
        with pytest.raises(Unreachable, match="Another process is writing"):
            study.search(workers=1)
        del os.environ["ONEREAD_WAIT_SECONDS"]
        monkeypatch.setattr(study._progress, "say", say)
        assert study.search(workers=1).runs == 2
    assert said[:2] == [
        "Another process is writing to the workspace's database. Waiting for it; training goes on.",
        "The workspace is back.",
    ]


def test_no_checkpoint_is_hashed_copied_or_removed_under_the_write_lock(lab, monkeypatch):
    (lab.folder / "c.yaml").write_text("{name: c, from: A, seeds: 1, arms: {a: {}, b: {loss: 3}}}")
    lab.edit(seeds=1, retain="finalists", top=1)
    under_lock, seen, writers, writing = [], set(), set(), Ledger.writing

    @contextlib.contextmanager
    def noted(ledger):
        with writing(ledger) as tx:
            writers.add(threading.get_ident())
            yield tx
            writers.remove(threading.get_ident())

    monkeypatch.setattr(Ledger, "writing", noted)

    def watch(name):
        method = getattr(FolderFiles, name)

        def watched(self, location, *arguments):
            seen.add(name)
            if threading.get_ident() in writers:
                under_lock.append(location)
            return method(self, location, *arguments)

        monkeypatch.setattr(FolderFiles, name, watched)

    for name in ("listing", "put", "write", "copy", "remove"):
        watch(name)
    lab.study.run(workers=1)
    lab.study.compare(lab.folder / "c.yaml", workers=1)
    lab.study.report()
    assert len(seen) == 5
    # The snapshot of the code, which is small, is stored with its declaration.
    assert {location.split("/")[1:3] == ["oneread", "code"] for location in under_lock} == {True}


def test_a_hanging_workspace_holds_up_neither_a_cell_nor_its_curves(lab, monkeypatch):
    monkeypatch.setattr(curves, "_FLUSH_SECONDS", 0)
    (lab.folder / "wait").touch()
    released, ended = threading.Event(), threading.Event()

    def hang(*_):
        (lab.folder / "wait").unlink()
        released.wait(60)
        ended.set()
        raise Unreachable("away")

    monkeypatch.setattr(Files, "log", hang)
    lab.edit(candidates={"B": A_AND_A_SLOW_B["B"]}, seeds=1).study.search(workers=1)
    assert not ended.is_set()
    released.set()
    assert lab.calls("train") == ["train B 0"]
    assert set(lab.study.history()["metric"]) >= {"waiting", "curve"}


def test_a_worker_trains_the_next_cell_while_its_last_result_is_recorded(lab, monkeypatch):
    accept = Cells.accept

    def only_once_b_has_started(*arguments):
        until(lambda: lab.calls("train B"), seconds=30)
        accept(*arguments)

    monkeypatch.setattr(Cells, "accept", only_once_b_has_started)
    assert lab.edit(seeds=1).study.search(workers=1).runs == 2


def test_the_search_does_not_give_up_while_a_cell_trains(lab, monkeypatch):
    (lab.folder / "wait").touch()
    accept, refusals = Cells.accept, []

    def away_twice(*arguments):
        if len(refusals) < 2:
            refusals.append(1)
            raise Unreachable("waited long enough")
        (lab.folder / "wait").unlink(missing_ok=True)
        accept(*arguments)

    monkeypatch.setattr(Cells, "accept", away_twice)
    assert lab.edit(candidates=A_AND_A_SLOW_B, seeds=1).study.search(workers=2).runs == 2
    assert len(lab.calls("train")) == 2


def test_a_failure_of_the_workspace_lets_the_cells_in_training_finish(lab, monkeypatch):
    (lab.folder / "wait").touch()
    study = lab.edit(candidates=A_AND_A_SLOW_B, seeds=1).study

    def fail(*_):
        until(lambda: lab.calls("train B"))
        raise OnereadError("The server failed.")

    def letting_b_finish(recorder, text):
        if "Stopping once" in text:
            (lab.folder / "wait").unlink()

    with monkeypatch.context() as patch, pytest.raises(OnereadError, match="The server failed"):
        patch.setattr(Cells, "accept", fail)
        patch.setattr(RegistryRecorder, "say", letting_b_finish)
        study.search(workers=2)
    assert lab.study.search(workers=1).runs == 2
    assert len(lab.calls("train")) == 2


def test_a_worker_that_never_reaches_the_workspace_is_given_up_and_its_cell_kept(lab, monkeypatch):
    def blocked(*_):
        raise Unreachable("no route from this node")

    os.environ["ONEREAD_WAIT_SECONDS"] = "0.1"
    lab.edit(candidates={"A": {"loss": 1}}, seeds=1)
    with monkeypatch.context() as patch, pytest.raises(TaskError, match="no route from this node"):
        patch.setattr(Files, "store", blocked)
        lab.study.search(workers=1)
    assert lab.study.search(workers=1).runs == 1
    assert len(lab.calls("train")) == 1
