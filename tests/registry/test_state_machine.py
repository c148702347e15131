"""Any order of operations, with a crash at any write, keeps the record's promises."""

import contextlib
import itertools
import shutil
from collections import Counter

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from mlflow.exceptions import MlflowException

from oneread import Refused
from oneread.protocol import events
from oneread.registry.files import FolderFiles
from oneread.registry.target.vault import Vault
from oneread.reporting.render import plots
from oneread.steps import receipt
from tests.support.lab import SEESAW, TWO, Lab

SMALL = {"candidates": TWO, "seeds": {"discovery": 1, "confirm": 2, "step": 1, "max": 3}}


class Crash(BaseException):
    pass


class Crasher:
    """Once the fuse has run out, every write fails, as it would for a process that has died."""

    fuse = None

    def tick(self, *_):
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                raise Crash

    def run(self, operation, fuse):
        """Whether the operation crashed."""
        self.fuse = fuse
        try:
            with contextlib.suppress(Crash, Refused, MlflowException):
                operation()
            return self.fuse is not None and self.fuse < 0
        finally:
            self.fuse = None


@pytest.fixture
def crasher(monkeypatch, inline):
    made = Crasher()

    def wrap(owner, name):
        original = getattr(owner, name)

        def write(*args, **options):
            made.tick()
            result = original(*args, **options)
            made.tick()
            return result

        monkeypatch.setattr(owner, name, write)

    # A crash at a commit undoes every statement before it, so commits stand for all SQL writes.
    def commit(connection):
        if (driver := connection.connection.dbapi_connection).in_transaction:
            try:
                made.tick()
            except Crash:
                driver.rollback()  # as the database does for a dead process
                raise

    for owner, name in [
        (FolderFiles, "write"),
        (FolderFiles, "copy"),
        (Vault, "put"),
        (Vault, "get"),
        (receipt, "write"),
    ]:
        wrap(owner, name)
    monkeypatch.setattr(plots, "round_png", lambda *_: b"")  # drawing would take most of the time
    monkeypatch.setattr("oneread.registry.api.leases._RENEW_SECONDS", 3600)
    sa.event.listen(sa.Engine, "commit", commit)
    yield made
    sa.event.remove(sa.Engine, "commit", commit)


def assert_promises(lab):
    state, locked, attempts = lab.state, False, 0
    for entry in state.entries:
        if isinstance(entry.event, events.Declared | events.Locked):
            locked = isinstance(entry.event, events.Locked)
        if isinstance(entry.event, events.Opened | events.Resumed):
            assert locked
            attempts += len(
                state.openings[getattr(entry.event, "opening", entry.seq)].event.versions
            )
    assert len(lab.calls("target")) <= attempts
    results = Counter(e.event.cell.key for e in state.entries if e.kind == "accepted")
    assert set(results.values()) <= {1}
    if state.declared:
        lab.study.verify()


def test_a_crash_at_each_write_of_the_protocol_resumes(tmp_path, empty_workspace, crasher):
    """Each step starts from the same state, and crashes one write later every time."""
    lab, crashes = Lab(tmp_path / "start", **SMALL), 0
    shutil.copytree(empty_workspace, lab.folder / ".oneread")
    for verb in ("search", "lock", "evaluate"):
        start = lab.folder
        for fuse in itertools.count():
            lab.folder = shutil.copytree(start, tmp_path / f"{verb}{fuse}")
            if not crasher.run(getattr(lab.study, verb), fuse):
                break
            crashes += 1
            assert_promises(lab)
            status = getattr(lab.study, verb)()
            assert (status.runs, status.openings, status.running) == (4, verb == "evaluate", [])
            assert_promises(lab)
    assert crashes > 40
    assert lab.study.status().stage == "TargetEvaluated"


def test_no_order_of_operations_and_crashes_breaks_a_promise(tmp_path, empty_workspace, crasher):
    numbers, reached = itertools.count(), set()
    fuses = st.none() | st.integers(0, 12) | st.integers(0, 40)

    class Protocol(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.lab = Lab(tmp_path / str(next(numbers)), **SMALL)
            shutil.copytree(empty_workspace, self.lab.folder / ".oneread")
            self.file = self.lab.folder / "arms.yaml"
            self.file.write_text("{name: c, from: A, seeds: 1, arms: {a: {}, b: {loss: 3}}}")

        @rule(fuse=fuses, verb=st.sampled_from(["search", "lock", "run"]))
        def advance(self, fuse, verb):
            crasher.run(getattr(self.lab.study, verb), fuse)

        @rule(fuse=fuses)
        def override(self, fuse):
            crasher.run(lambda: self.lab.study.lock("because"), fuse)

        @rule(fuse=fuses, declare=st.sampled_from([None, "again"]), run=st.booleans())
        def evaluate(self, fuse, declare, run):
            if run:
                crasher.run(self.lab.study.run, None)
            crasher.run(lambda: self.lab.study.evaluate(declare), fuse)

        @rule(fuse=fuses, candidates=st.sampled_from([TWO, SEESAW, TWO | {"B": {"loss": 0}}]))
        def amend(self, fuse, candidates):
            self.lab.edit(candidates=candidates)
            crasher.run(lambda: self.lab.study.amend("because"), fuse)

        @rule(
            fuse=fuses,
            version=st.integers(1, 3),
            alias=st.sampled_from(["locked", "target-evaluated"]),
        )
        def promote(self, fuse, version, alias):
            if self.lab.state.declared:
                client = self.lab.mlflow()
                crasher.run(
                    lambda: client.set_registered_model_alias(self.lab.name, alias, version), fuse
                )

        @rule(fuse=fuses, read=st.booleans())
        def compare(self, fuse, read):
            crasher.run(lambda: self.lab.study.compare(self.file), fuse)
            if read and self.lab.state.comparisons:
                crasher.run(lambda: self.lab.study.evaluate("late", "c"), fuse)

        @rule(fuse=fuses)
        def seal(self, fuse):
            crasher.run(lambda: self.lab.study.seal("t", [self.lab.folder / "target"]), fuse)

        @invariant()
        def promises_hold(self):
            assert_promises(self.lab)
            reached.update(entry.kind for entry in self.lab.state.entries)

    few = settings(max_examples=20, stateful_step_count=12, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Protocol, settings=few)
    assert {"amended", "refused", "locked", "concluded", "opened", "evaluated"} <= reached
