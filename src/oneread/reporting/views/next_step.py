"""What to do next: decided once, for the terminal, the JSON and the page.

A command is offered only if the protocol would take it now, or after the edit that the offer names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from oneread.platform.values import Value
from oneread.platform.words import count, listing, some
from oneread.protocol import gates, trials
from oneread.protocol.openings import (
    Request,
    TargetHistory,
    entries_about,
    is_answered,
    pending_opening,
)
from oneread.protocol.outcome import Failure
from oneread.protocol.rules.rule import Selection
from oneread.protocol.state import State
from oneread.reporting.views import more_evidence

AMEND = ["amend", "--reason", "TEXT"]
_DECLARE = ["--declare", "TEXT"]
_SHOWN = "every report shows the amendment"
_LEAVE_THE_REPORT_CURRENT = ("published", "refused", "released", "pruned")


class Way(Value):
    """One way to take a study on."""

    command: list[str]
    """The words after `oneread`. Those in capitals are for the user to fill in."""
    purpose: str
    edit: str | None = None
    """What the user must do before the command."""
    cost: str | None = None

    def words(self, study: str) -> list[str]:
        return with_study(self.command, study)

    def sentence(self, line: str) -> str:
        """`line` is the command as the reader would type it."""
        text = f"`{line}` to {self.purpose}."
        if self.edit:
            text = f"{self.edit}, then run {text}"
        return f"{text} Cost: {self.cost}." if self.cost else text


class NextStep(Value):
    ways: list[Way] = []  # noqa: RUF012
    """The usual one first. Empty if nothing can or need be run now."""
    waits_for: Literal["command", "edit", "custodian"] | None = None
    finished: bool = False
    why: str = ""
    """What the reader must know before the ways, if anything."""

    @property
    def is_choice(self) -> bool:
        """Going on is itself a choice once the study is finished."""
        return len(self.ways) > (0 if self.finished else 1)


def with_study(command: Sequence[str], study: str) -> list[str]:
    """The study's path follows the command's name. `.` is left out unless another path follows."""
    name, *more = command
    is_needed = study != "." or (more and not more[0].startswith("-"))
    return [name, study, *more] if is_needed else [name, *more]


class Folder:
    """What the study's folder would add to the record. The page has no folder, and so gets these
    answers. They are methods because finding them takes time, and few states need them."""

    def edits(self) -> list[str]:
        """Those since the declaration."""
        return []

    def has_new_predict(self) -> bool:
        """Whether the code differs from the declared code in `predict` alone."""
        return False

    def has_lost_opening(self) -> bool:
        """Whether a receipt names an opening that the ledger lacks."""
        return False

    def changed_outside_code(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Facts:
    state: State
    past: TargetHistory
    failures: list[Failure]
    folder: Folder


UNDECLARED = NextStep(ways=[Way(command=["search"], purpose="train the candidates")])


def while_running(command: str) -> NextStep:
    return NextStep(waits_for="command", why=f"Wait for `oneread {command}` to end.")


def of(facts: Facts) -> NextStep:
    state = facts.state
    if state.lock:
        return _after_lock(facts)
    step = _search(facts) if state.finalists is None else _lock(state)
    # `lock` goes by the declaration, and so is not refused after an edit.
    if step.ways[0].command != ["lock"] and (edits := facts.folder.edits()):
        return after_edits(state, edits)
    return step


def _only(command: list[str], purpose: str, edit: str | None = None, why: str = "") -> NextStep:
    way = Way(command=command, purpose=purpose, edit=edit)
    return NextStep(ways=[way], waits_for="edit" if edit else None, why=why)


def after_edits(state: State, edits: list[str]) -> NextStep:
    if state.evaluations and not all(edit.startswith("target") for edit in edits):
        why = "The target has a result, so the study can no longer change. Undo the edit."
        return NextStep(waits_for="edit", why=why)
    if not state.committed:
        return _only(["search"], "declare the edited study, and train it")
    why = f"The study has been edited since it was declared: {some(edits, 3)}."
    record = Way(command=AMEND, purpose="put the edit on the record")
    if not any(edit.startswith(("code:", "outside code:")) for edit in edits):
        return NextStep(ways=[record], why=why)
    keep = Way(
        command=[*AMEND, "--keep-results"],
        purpose="record the edit, if it leaves the finished runs as they would have been",
    )
    again = f"{count(len(state.all_accepted()), 'finished run')} to train again"
    return NextStep(ways=[record.replace(cost=again), keep], why=why)


def _search(facts: Facts) -> NextStep:
    state = facts.state
    if state.gated and not all(verdict.passed for verdict in state.gated.verdicts):
        edit, why = "Change the data or `base:`", "The task's gate stops the search."
        if state.committed:
            return _only(AMEND, "put the change on the record", edit, why)
        return _only(["search"], "try the gate again", edit, why)
    if (
        state.is_tuning
        and not state.trials_left
        and not trials.best(state.trials, state.declaration)
    ):
        edit = "Mend what makes the trials invalid, or raise `tune.trials`"
        return _only(AMEND, "put the change on the record", edit)
    if len(state.trials) == state.trials_left > 0 and all(trial.crash for trial in state.trials):
        return _only(["search"], "train the trials again", "Mend what made every trial crash")
    compared = {comparison.group for comparison in state.comparisons.values()}
    if not any(failure.group not in compared for failure in facts.failures):
        return _only(["search"], "train what is missing")
    if not state.committed:
        return _only(["search"], "train the failed cells again", "Mend the cause")
    retry = Way(
        command=["search"],
        purpose="train the failed cells again",
        edit="Mend a cause that lies outside the study, such as a full disk",
    )
    amend = Way(
        command=[*AMEND, "--keep-results"],
        purpose="record that and keep the finished runs",
        edit="Mend the code or drop the candidate",
        cost=_SHOWN,
    )
    return NextStep(ways=[retry, amend], waits_for="edit")


def _lock(state: State) -> NextStep:
    if not state.finalists:
        return _only(AMEND, "put the change on the record", "Mend what makes the runs invalid")
    leader = state.finalists[0].cell.candidate
    evidence = gates.LockEvidence(state, Selection(state.rounds), [], None, {}, None)
    of_rule = [verdict for verdict in state.rule.judge(state.rounds) if not verdict.passed]
    flagged = [v for v in gates.apply(gates.OVERRIDABLE, evidence) if not v.passed]
    if not (of_rule or flagged):
        return _with_more_evidence(state, Way(command=["lock"], purpose=f"lock {leader}"))
    if flagged:
        edit = more_evidence.Edit(f"Drop {leader} or mend it", "put the change on the record")
    else:
        edit = more_evidence.higher_cap(state)
    override = Way(
        command=["lock", "--override", "REASON"],
        purpose=f"lock {leader} all the same",
        cost="no more runs, but every report shows the override",
    )
    against = "; ".join(verdict.detail for verdict in of_rule + flagged)
    return NextStep(
        ways=[_amendment(state, edit), override],
        waits_for="edit",
        why=f"The gates do not let {leader} be locked: {against}.",
    )


def _with_more_evidence(state: State, onward: Way) -> NextStep:
    """Where the leader is not separated, going on is one way among several."""
    sure = state.certainty()
    if sure is None or sure.separated or not sure.others or state.openings:
        return NextStep(ways=[onward])
    risk = "a rival may be better" if sure.covers else "the order was not tested"
    cost = f"no more runs, but {risk}, and every report says so"
    edits = more_evidence.to_decide(state, sure)
    return NextStep(ways=[onward.replace(cost=cost), *(_amendment(state, e) for e in edits)])


def _amendment(state: State, edit: more_evidence.Edit) -> Way:
    costs = [edit.runs, "the lock is withdrawn" if state.lock else None, _SHOWN]
    cost = "; ".join(filter(None, costs))
    return Way(command=AMEND, purpose=edit.purpose, edit=edit.text, cost=cost)


def _after_lock(facts: Facts) -> NextStep:
    state, past = facts.state, facts.past
    unread = [key for key in past.by_target if not is_answered(state, Request(target=key))]
    if not unread:
        return _after_read(facts)
    if facts.folder.has_new_predict():
        why = "The locked model lacks the new `predict`, and cannot gain it after the read."
        return _only(["run"], "take it in, keeping every result", why=why)
    if changed := facts.folder.changed_outside_code():
        edit = f"Restore the outside code that has changed ({some(changed)})"
        step = _read(facts, unread)
        return step.replace(ways=[step.ways[0].replace(edit=edit)], waits_for="edit")
    return _read(facts, unread)


def _read(facts: Facts, unread: list[str]) -> NextStep:
    state, past = facts.state, facts.past
    here = [key for key in unread if not past.by_target[key].seal.custodian]
    sent = [(request.target, request.question.lock) for request in state.requests.values()]
    if not here and (unread[0], state.lock_hash) in sent:
        way = Way(
            command=["evaluate", "--answer", "answer.json"],
            purpose="record it",
            edit="Send the request to the custodian and wait for the answer",
        )
        return NextStep(ways=[way], waits_for="custodian")
    way = _opening(facts, here) if here else _request()
    if past.paper and not past.paper.joint:
        why = "The paper's targets are opened together, once every member is Locked."
        return NextStep(ways=[way], why=why)
    unfinished = [name for name in state.comparisons if name not in state.concluded]
    if not unfinished or (here and all(pending_opening(state, None, key) for key in here)):
        return _with_more_evidence(state, way)
    skip = way.replace(
        command=[*way.command, *(word for name in unfinished for word in ("--skip", name))],
        purpose=f"go on without {listing(unfinished)}",
        cost="a later read of what was skipped is post-selection",
    )
    finish = _finish_comparison(facts, unfinished[0])
    return NextStep(
        ways=[finish, skip],
        waits_for="edit" if finish.edit else None,
        why=f"The comparison {some(unfinished)} is unfinished.",
    )


def _request() -> Way:
    command = ["evaluate", "--request", "request.zip"]
    return Way(command=command, purpose="pack the Locked model for the custodian")


def _opening(facts: Facts, targets: list[str]) -> Way:
    needs_reason, resumed = facts.folder.has_lost_opening(), False
    for key in targets:
        history = facts.past.by_target[key]
        if pending := pending_opening(facts.state, None, key):
            resumed = True
            needs_reason |= bool(history.before(pending)) and not (
                pending.results or pending.declaration
            )
        else:
            needs_reason |= bool(history.openings)
    purpose = "resume the unfinished read" if resumed else "read the target, once"
    if needs_reason:
        purpose = "read a target that has been opened before, which makes the result post-selection"
    if openers := facts.past.by_target[targets[0]].openers:
        purpose += f" (only {listing([facts.past.sealed.user, *openers])} may)"
    return Way(command=["evaluate", *(_DECLARE if needs_reason else [])], purpose=purpose)


def _finish_comparison(facts: Facts, name: str) -> Way:
    group = facts.state.comparisons[name].group
    failed = any(failure.group == group for failure in facts.failures)
    edit = "Mend what made its cells fail"
    edit += ", if that lies outside the study" * bool(facts.state.evaluations)
    return Way(
        command=["compare", "FILE"],
        purpose=f"finish {name}, from the file that declares it",
        edit=edit if failed else None,
    )


def _after_read(facts: Facts) -> NextStep:
    state = facts.state
    ways = []
    if not _has_current_report(facts):
        ways.append(Way(command=["report"], purpose="write the report"))
    is_here = not any(history.seal.custodian for history in facts.past.by_target.values())
    for name in state.comparisons:
        concluded = state.concluded.get(name)
        asked = (Request(comparison=name, target=key) for key in facts.past.by_target)
        if concluded is None:
            ways.append(_finish_comparison(facts, name))
        elif concluded.versions and not all(is_answered(state, request) for request in asked):
            how = _DECLARE if is_here else ["--request", "request.zip", *_DECLARE]
            way = Way(
                command=["evaluate", "--comparison", name, *how],
                purpose=f"read the arms of {name} on the target",
                cost="another opening, and their results are post-selection",
            )
            ways.append(way)
    if ways and ways[0].command == ["report"]:
        return NextStep(ways=ways)
    why = "The study is finished: its result is on the record, and its report is written."
    return finished(why, [state]).replace(ways=ways)


def finished(why: str, states: Sequence[State]) -> NextStep:
    """`release` is mentioned and not offered, as its gates may still refuse it."""
    if not all(any(entry.kind == "released" for entry in state.entries) for state in states):
        why += " For reviewers, see `oneread release --help`."
    return NextStep(finished=True, why=why)


def _has_current_report(facts: Facts) -> bool:
    report = facts.state.published.get("report")
    for entry in reversed(entries_about(facts.state, facts.past) if report else []):
        if entry.event == report:
            return True
        if entry.kind not in _LEAVE_THE_REPORT_CURRENT:
            break
    return False
