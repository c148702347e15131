"""Eight processes at once."""

import subprocess
import sys

import pytest
from filelock import Timeout

from oneread.registry.storage import Storage
from tests.support.lab import finish

RACER = """
import os, sys
import oneread.study
from oneread import Refused, Study
study = Study.open(sys.argv[2], sys.argv[3], quiet=True)
print("ready", flush=True)
input()
try:
    getattr(study, sys.argv[1])()
except Refused as error:
    assert "is held by" in str(error), error
"""


def race(lab, verb):
    command = [sys.executable, "-c", RACER, verb, lab.folder, str(lab.study.workspace)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    racers = [subprocess.Popen(command, text=True, **pipes) for _ in range(8)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    for racer in racers:
        finish(racer)


def test_eight_lockers_give_one_lock_and_eight_evaluators_one_opening(backend):
    lab = backend.lab()
    lab.study.search()
    race(lab, "lock")
    race(lab, "evaluate")
    assert [lab.kinds.count(kind) for kind in ("locked", "opened", "resumed", "evaluated")] == [
        1,
        1,
        0,
        1,
    ]
    assert lab.calls("target") == ["target"]
    lab.study.verify()


def test_a_write_in_flight_cannot_land_after_a_result_is_accepted(lab, tmp_path, monkeypatch):
    """The write is past the guard's check when the coordinator comes to accept the run."""
    import threading

    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

    from oneread.registry.api.cells import Cells

    (late := tmp_path / "late.txt").write_text("late")
    accept, write, checked, threads = (
        Cells.accept,
        LocalArtifactRepository.log_artifact,
        threading.Event(),
        [],
    )

    file_lock, accepting = Storage.file_lock, threading.Event()

    def noting_the_wait(storage, run_id):
        """The write goes on only once the coordinator has found the run's files locked."""
        if checked.is_set() and not accepting.is_set():
            with pytest.raises(Timeout):
                file_lock(storage, run_id).acquire(timeout=0)
            accepting.set()
        return file_lock(storage, run_id)

    def slow_write(repository, file, path=None):
        if file == str(late):
            checked.set()
            assert accepting.wait(60)
        write(repository, file, path)

    def racing_accept(cells, lease, cell, slot, *rest):
        if not threads:
            threads.append(
                threading.Thread(target=lab.mlflow().log_artifact, args=(slot.run_id, str(late)))
            )
            threads[0].start()
            assert checked.wait(60)
        accept(cells, lease, cell, slot, *rest)

    monkeypatch.setattr(LocalArtifactRepository, "log_artifact", slow_write)
    monkeypatch.setattr(Cells, "accept", racing_accept)
    monkeypatch.setattr(Storage, "file_lock", noting_the_wait)
    lab.study.search()
    threads[0].join()
    assert "late.txt" in lab.state.accepted()[0].files
    lab.study.verify()
