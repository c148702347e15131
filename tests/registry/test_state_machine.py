"""Any order of operations, with a crash at any write, keeps the record's promises."""

import contextlib
import copy
import itertools
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from mlflow.exceptions import MlflowException

from oneread import InputError, Refused, Study, TaskError
from oneread.protocol import events
from oneread.registry.files import FolderFiles
from oneread.registry.ledger import engines
from oneread.registry.target.vault import Vault
from oneread.reporting.render import plots
from oneread.steps import reading, verifying
from oneread.steps.workspace import receipt
from tests.support.lab import SEESAW, TWO, Lab
from tests.support.paper import DATASETS, LATE, METHODS, THIRD, paper_lab

pytestmark = pytest.mark.slow
SMALL = {
    "candidates": TWO,
    "seeds": {"discovery": 1, "confirm": 2, "step": 1, "max": 3},
    "target": "target/x.txt",  # one file, so that a change leaves nothing in common
}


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
            with contextlib.suppress(Crash, Refused, TaskError, MlflowException):
                operation()
            return self.fuse is not None and self.fuse < 0
        finally:
            self.fuse = None


@pytest.fixture
def crasher(monkeypatch):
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
    monkeypatch.setattr(plots, "png", lambda *_: b"")  # drawing would take most of the time
    monkeypatch.setattr("oneread.registry.api.leases._RENEW_SECONDS", 3600)
    # A crash here is no power cut, so nothing needs to reach the disk.
    monkeypatch.setattr("os.fsync", lambda _: None)
    connect = engines.connect
    monkeypatch.setattr(engines, "connect", lambda url, *_: connect(url, "synchronous = OFF"))
    sa.event.listen(sa.Engine, "commit", commit)
    yield made
    sa.event.remove(sa.Engine, "commit", commit)


def assert_promises(lab):
    """Returns the study's state."""
    with lab.study.session() as session:
        state, locked, attempts = session.state(), False, 0
        if state.declared:
            verifying.verify(session)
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
    return state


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
    start = Lab(tmp_path / "new", **SMALL)
    shutil.copytree(empty_workspace, start.folder / ".oneread")
    (start.folder / "c.yaml").write_text(
        "{name: c, from: A, seeds: 1, arms: {a: {}, b: {loss: 3}}}"
    )
    start.folder = shutil.copytree(start.folder, tmp_path / "locked")
    start.study.run()
    start.folder = shutil.copytree(start.folder, tmp_path / "crashed")
    (start.folder / "break_target").touch()
    crasher.run(start.study.evaluate, None)
    (start.folder / "break_target").unlink()

    class Protocol(RuleBasedStateMachine):
        @initialize(stage=st.sampled_from(["crashed", "locked", "new"]))
        def begin(self, stage):
            self.lab = copy.deepcopy(start)
            self.lab.folder = shutil.copytree(tmp_path / stage, tmp_path / str(next(numbers)))
            self.sights = [(self.lab.state.declared_at, None)] if stage == "crashed" else []
            """Each time that a target was seen: by which lock and comparison, or which copy."""
            self.blind = None
            """Whether, by the time of the result, nothing but its own lock had seen a target."""
            self.openings = 0

        def read(self, fuse, declare, comparison=None):
            calls = len(self.lab.calls("target"))
            crasher.run(lambda: self.lab.study.evaluate(declare, comparison), fuse)
            if len(self.lab.calls("target")) > calls:
                self.sights.append((self.lab.state.declared_at, comparison))

        @rule(fuse=fuses, verb=st.sampled_from(["search", "lock", "run"]))
        def advance(self, fuse, verb):
            crasher.run(getattr(self.lab.study, verb), fuse)

        @rule(fuse=fuses)
        def override(self, fuse):
            crasher.run(lambda: self.lab.study.lock("because"), fuse)

        @rule(fuse=fuses, declare=st.sampled_from([None, "again"]), fails=st.booleans())
        def evaluate(self, fuse, declare, fails):
            if fails:
                (self.lab.folder / "break_target").touch()
            self.read(fuse, declare)
            (self.lab.folder / "break_target").unlink(missing_ok=True)

        @rule(fuse=fuses, candidates=st.sampled_from([TWO, SEESAW, TWO | {"B": {"loss": 0}}]))
        def amend(self, fuse, candidates):
            self.lab.edit(candidates=candidates)
            crasher.run(lambda: self.lab.study.amend("because"), fuse)

        @rule(fuse=fuses, name=st.sampled_from("xy"), declare=st.sampled_from([None, "mended"]))
        def change_the_target_and_read_it(self, fuse, name, declare):
            (self.lab.folder / f"target/{name}.txt").write_text(f"mended {next(numbers)}")
            self.lab.edit(target=f"target/{name}.txt")
            crasher.run(lambda: self.lab.study.amend("because"), fuse)
            crasher.run(self.lab.study.run, None)
            self.read(None, declare)

        @rule(fuse=fuses)
        def unseal(self, fuse):
            out = tmp_path / f"unsealed{next(numbers)}"
            crasher.run(lambda: self.lab.study.unseal(out=out), fuse)
            if any(out.glob("*.txt")):
                self.sights.append(out)

        @rule(fuse=fuses)
        def declare_a_prior_read(self, fuse):
            self.lab.edit(prior_reads="a plot")
            crasher.run(self.lab.study.search, fuse)
            self.lab.edit(prior_reads=[])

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
            crasher.run(lambda: self.lab.study.compare(self.lab.folder / "c.yaml"), fuse)
            if read and self.lab.state.comparisons:
                self.read(fuse, "late", "c")

        @rule(fuse=fuses)
        def seal(self, fuse):
            name = f"t{next(numbers)}"
            crasher.run(lambda: self.lab.study.seal(name, [self.lab.folder / "target"]), fuse)

        @invariant()
        def promises_hold(self):
            state = assert_promises(self.lab)
            with self.lab.study.session() as session:
                status = reading.view(session).status
                kinds = {entry.kind for entry in session.registry.ledger.entries(None, 0)}
            assert status.attempts >= len(self.sights)
            assert status.openings >= max(len(set(self.sights)), self.openings)
            self.openings = status.openings
            if state.result and self.blind is None:
                self.blind = set(self.sights) == {(state.declared_at, None)}
            if status.post_selection is False:
                assert self.blind and "looked" not in kinds
            reached.update(kinds, [f"post-selection: {status.post_selection}"])
            if any(isinstance(sight, Path) for sight in self.sights):
                reached.add("unsealed")
            if len({opening.event.seal for opening in state.openings.values()}) > 1:
                reached.add("two targets opened")

    # The ways to a false first read that a short random walk is apt to miss.
    for stage, steps in [
        ("crashed", [("change_the_target_and_read_it", None, "x", say) for say in (None, "yes")]),
        ("locked", [("unseal", None), ("change_the_target_and_read_it", None, "y", None)]),
        ("crashed", [("evaluate", None, None, False), ("declare_a_prior_read", None)]),
        (
            "crashed",
            [("compare", None, False), ("evaluate", None, None, False), ("compare", None, True)],
        ),
    ]:
        (machine := Protocol()).begin(stage)
        for name, *arguments in steps:
            getattr(machine, name)(*arguments)
            machine.promises_hold()
    few = settings(max_examples=18, stateful_step_count=7, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Protocol, settings=few)
    assert {
        *("amended", "refused", "locked", "concluded", "resumed", "looked", "unsealed"),
        *("two targets opened", "post-selection: True", "post-selection: False"),
    } <= reached


def test_no_member_of_a_paper_gets_a_first_read_if_it_could_change_after_a_sight(
    tmp_path, empty_workspace, crasher
):
    numbers, reached = itertools.count(), set()
    fuses = st.none() | st.integers(0, 30) | st.integers(0, 120)
    start = paper_lab(tmp_path / "locked", seeds=1, final="best")
    shutil.copytree(empty_workspace, start.folder / ".oneread")
    start.study.run(workers=1)

    class PaperProtocol(RuleBasedStateMachine):
        @initialize()
        def begin(self):
            self.lab = start.copy(tmp_path / str(next(numbers)))
            self.frozen = None
            """By member, its lock just before anybody first saw one of the targets."""
            self.has_prior_read, self.results = False, set()

        def states(self):
            with self.lab.study.session() as paper:
                return {str(m): paper.of(m).state() for m in paper.record().members}

        def may_see(self, operation, fuse, out=tmp_path / "nothing"):
            """Returns each member's lock as it was before, if a target was seen."""
            locks = {name: state.lock_hash for name, state in self.states().items()}
            calls = len(self.lab.calls("target"))
            crasher.run(operation, fuse)
            if len(self.lab.calls("target")) == calls and not any(out.glob("*.txt")):
                return {}
            self.frozen = self.frozen or locks
            return locks

        @rule(fuse=fuses, declare=st.sampled_from([None, "again"]), fails=st.booleans())
        def evaluate(self, fuse, declare, fails):
            if fails:
                (self.lab.folder / "break_target").touch()
            assert all(self.may_see(lambda: self.lab.study.evaluate(declare), fuse).values())
            (self.lab.folder / "break_target").unlink(missing_ok=True)

        @rule(fuse=fuses, dataset=st.sampled_from(list(DATASETS)))
        def evaluate_one_member(self, fuse, dataset):
            with contextlib.suppress(InputError):  # it has been dropped
                self.may_see(self.lab.study.member("good", dataset).evaluate, fuse)

        @rule(fuse=fuses, relock=st.booleans(), dataset=st.sampled_from(list(DATASETS)))
        def amend(self, fuse, relock, dataset):
            kept = self.lab.settings["datasets"]
            if dataset in kept:
                self.lab.edit(
                    datasets=kept | {dataset: kept[dataset] | {"base": {"n": next(numbers)}}}
                )
                crasher.run(lambda: self.lab.study.amend("because"), fuse)
                if relock:
                    crasher.run(self.lab.study.run, None)

        @rule(fuse=fuses, methods=st.sampled_from([METHODS, METHODS | LATE]), third=st.booleans())
        def change_the_members(self, fuse, methods, third):
            kept = {
                name: keys
                for name, keys in self.lab.settings["datasets"].items()
                if name != "three"
            }
            self.lab.edit(methods=methods, datasets=kept | (THIRD if third else {}))
            crasher.run(lambda: self.lab.study.amend("because"), None)
            crasher.run(lambda: self.lab.study.run(workers=1), fuse)

        @rule()
        def drop_a_data_set(self):
            self.lab.edit(datasets={"one": self.lab.settings["datasets"]["one"]})
            crasher.run(lambda: self.lab.study.amend("because"), None)

        @rule(fuse=fuses)
        def unseal(self, fuse):
            out = tmp_path / f"unsealed{next(numbers)}"
            study = Study(f"{self.lab.name}.two.good", self.lab.folder / ".oneread", quiet=True)
            self.may_see(lambda: study.unseal(out=out), fuse, out)

        @rule()
        def read_by_another_study(self):
            settings = {"name": f"s{next(numbers)}", "task": "task.py", "grid": {"loss": [1]}}
            settings |= DATASETS["two"] | {key: start.settings[key] for key in ("seeds", "score")}
            (file := self.lab.folder / "other.yaml").write_text(json.dumps(settings))
            self.may_see(lambda: Study(file, quiet=True).run(evaluate=True, workers=1), None)

        @rule()
        def declare_a_prior_read(self):
            with self.lab.study.session() as paper:
                seal = paper.of(paper.record().ever[f"{paper.name}.two.good"]).history().sealed
                paper.registry.targets.note(events.Looked(seal=seal.seq, how="before", text="x"))
            self.has_prior_read = True

        @invariant()
        def promises_hold(self):
            states = self.states()
            read = {
                name: state for name, state in states.items() if state.declared and state.result
            }
            assert self.results <= read.keys()
            self.results = set(read)
            for name, state in read.items():
                if not state.result.post_selection:
                    assert (self.frozen.get(name), self.has_prior_read) == (state.lock_hash, False)
            reached.add(frozenset(state.result.post_selection for state in read.values()))

    # The ways to a false first read that a short random walk is apt to miss.
    read, declared = ("evaluate", None, None, False), ("evaluate", None, "again", False)
    for steps in [
        [("unseal", None), ("drop_a_data_set",), read],
        [("read_by_another_study",), ("amend", None, True, "one"), declared],
        [("evaluate", None, None, True), ("amend", None, True, "one"), declared],
        [read, ("change_the_members", None, METHODS | LATE, True), declared],
        [read, ("drop_a_data_set",), ("declare_a_prior_read",)],
    ]:
        (machine := PaperProtocol()).begin()
        for name, *arguments in steps:
            getattr(machine, name)(*arguments)
            machine.promises_hold()
        assert machine.results
    few = settings(max_examples=8, stateful_step_count=5, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(PaperProtocol, settings=few)
    assert {frozenset([False]), frozenset([True]), frozenset([False, True])} <= reached
