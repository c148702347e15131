"""The coordinator's retries, pauses and failures, on a stand-in executor and a stand-in clock."""

from concurrent.futures import Future
from dataclasses import dataclass, field

import pytest

from oneread import InputError, OnereadError, Refused, TaskError, Unreachable
from oneread.protocol.declaration import Cell
from oneread.protocol.outcome import Outcome, Slot
from oneread.runtime.crash import BadResult, Failed, TimedOut, WorkerLost
from oneread.runtime.jobs import Rehearse, Train
from oneread.search import coordinator
from oneread.search.sampler import Trials
from tests.support.runner import SCORE

GOOD = Outcome(metrics={"loss": 1}, files={}, environment="", device="cpu")


@dataclass
class StandIn:
    """Executor, recorder and clock. `script` has what each attempt gives, and then all is well."""

    script: dict[str, list]
    slots: int = 1
    rehearsed: bool = True
    committed: bool = False
    now: float = 0
    calls: list[str] = field(default_factory=list)
    accepted: dict[str, Outcome] = field(default_factory=dict)

    def _next(self, call):
        self.calls.append(call)
        return self.script[call].pop(0) if self.script.get(call) else GOOD

    def submit(self, job):
        is_rehearsal = isinstance(job, Rehearse)
        given = self._next("rehearse" if is_rehearsal else f"train {job.cell.candidate}")
        future = Future()
        (future.set_exception if isinstance(given, Exception) else future.set_result)(given)
        return future

    def begin(self, cell):
        return Train(cell, "", SCORE, Slot(experiment=0, run_id=cell.candidate), None)

    def accept(self, job, outcome):
        if isinstance(error := self._next(f"accept {job.cell.candidate}"), Exception):
            raise error
        self.accepted[job.cell.candidate] = outcome

    def fail(self, job, error):
        self.calls.append(f"fail {job.cell.candidate}")

    def wait_for_workspace(self):
        pass

    def say(self, text):
        pass

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def run(self, names="AB"):
        cells = [Cell(group="search", candidate=name, seed=0, inputs="") for name in names]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(coordinator, "time", self)
            coordinator.train(cells, Trials("s", list(names), 1, SCORE, []), self, self)
        return self


@pytest.mark.parametrize(
    ("error", "attempts"),
    [(Failed("x"), 3), (TimedOut("x"), 3), (WorkerLost("x"), 5), (BadResult("x"), 1)],
)
def test_a_cell_is_given_up_by_its_kind_of_failure_and_the_others_train(error, attempts):
    stand_in = StandIn({"train A": [error] * 9})
    with pytest.raises(TaskError, match=r"1 cell failed \(A seed 0\)"):
        stand_in.run()
    assert (stand_in.calls.count("train A"), stand_in.calls.count("fail A")) == (attempts, attempts)
    assert list(stand_in.accepted) == ["B"]


def test_lost_workers_do_not_use_up_a_cells_attempts():
    stand_in = StandIn({"train A": [WorkerLost("x")] * 4 + [Failed("x")] * 2}).run()
    assert (stand_in.calls.count("train A"), list(stand_in.accepted)) == (7, ["A", "B"])


@pytest.mark.parametrize("error", [InputError("x"), Refused("x"), OnereadError("x")])
def test_an_error_that_is_not_the_cells_own_ends_the_search(error):
    stand_in = StandIn({"train A": [error]})
    with pytest.raises(type(error)):
        stand_in.run()
    assert "train B" not in stand_in.calls


def test_a_cell_that_cannot_be_handed_in_pauses_ever_longer_and_never_fails():
    stand_in = StandIn({"train A": [Unreachable("away")] * 5}).run("A")
    assert ("fail A" in stand_in.calls, list(stand_in.accepted)) == (False, ["A"])
    assert stand_in.now == pytest.approx(0.5 + 0.5 + 1 + 2 + 4, abs=0.6)


def test_a_worker_that_never_reaches_the_workspace_is_given_up(monkeypatch):
    monkeypatch.setenv("ONEREAD_WAIT_SECONDS", "100")
    stand_in = StandIn({"train A": [Unreachable("away")] * 99})
    with pytest.raises(TaskError, match="away"):
        stand_in.run()
    assert (100 < stand_in.now < 135, list(stand_in.accepted)) == (True, ["B"])


def test_a_workspace_that_stays_away_ends_a_search_that_trains_nothing():
    with pytest.raises(Unreachable):
        StandIn({"accept A": [Unreachable("away")]}).run("A")


def test_nothing_is_accepted_before_a_rehearsal_and_its_outside_code_is_recorded():
    invalid, rehearsal = GOOD.replace(invalid="diverged"), GOOD.replace(outside={"lab.py": "1"})
    stand_in = StandIn({"train A": [invalid], "rehearse": [rehearsal]}, rehearsed=False).run()
    assert stand_in.calls == ["train A", "train B", "rehearse", "accept A", "accept B"]
    assert stand_in.accepted["B"].outside == {"lab.py": "1"}


def test_two_failed_rehearsals_end_the_search_while_edits_are_still_free():
    stand_in = StandIn({"rehearse": [Failed("broken")] * 2}, rehearsed=False)
    with pytest.raises(TaskError, match="Rehearsing on the source") as error:
        stand_in.run("ABC")
    assert ("train C" in stand_in.calls, stand_in.accepted) == (False, {})
    assert "amend" not in str(error.value)
