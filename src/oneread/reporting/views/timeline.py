"""The ledger in words."""

from collections.abc import Iterable

from oneread.platform import digests
from oneread.platform.words import count, marked, some
from oneread.protocol import events
from oneread.protocol.entry import Entry
from oneread.protocol.openings import is_unsealing
from oneread.reporting.table import Table, show

ROUTINE = (events.Accepted.kind, events.Proposed.kind, events.Crashed.kind, events.Published.kind)


def is_routine(entry: Entry) -> bool:
    event = entry.event
    return entry.kind in ROUTINE or (isinstance(event, events.Ranked) and event.round.interim)


def table(ledger: Iterable[Entry]) -> Table:
    columns = ["seq", "at", "user", "host", "study", "kind", "summary", "hash"]
    rows = [
        dict(
            zip(
                columns, (e.seq, e.at, e.user, e.host, e.study, e.kind, say(e), e.hash), strict=True
            )
        )
        for e in ledger
    ]
    return Table(rows, columns)


def say(entry: Entry) -> str:
    match event := entry.event:
        case events.Sealed(custodian=card) if card:
            return f"kept by {card.title}, sha256 {card.target[:12]}"
        case events.Sealed():
            name = f" as {event.name}" if event.name else ""
            return f"{count(event.target.count, 'file')}{name}, sha256 {event.target.digest[:12]}"
        case events.Looked():
            return f"{event.how}: {event.text}"
        case events.Amended():
            return f"{event.reason} ({some(event.changes)})"
        case events.Declared(declaration=d):
            code = digests.of_listing(d.code)
            size = (
                count(d.tuning.trials, "trial")
                if d.tuning
                else count(len(d.candidates), "candidate")
            )
            return (
                f"{size}; code {code[:12]}, source "
                f"{d.source.digest[:12]}, target {d.target.digest[:12]}"
            )
        case events.Accepted():
            return f"{event.cell.group}: {event.cell}" + (
                f", invalid: {event.invalid}" if event.invalid else ""
            )
        case events.Proposed():
            values = some(f"{key}={show(value)}" for key, value in event.values.items())
            return f"{event.candidate.name}: {values}"
        case events.Crashed():
            return f"{event.name}: {event.cause}"
        case events.Tuned():
            return f"the candidates are {some(event.finalists)}"
        case events.Gated():
            checks = count(len(event.verdicts) - len(event.stated), "check")
            return _failures(event.verdicts) or f"the task's {checks} passed"
        case events.Ranked(round=r):
            pool = count(len(r.pool), "candidate")
            if len(r.leaders) > 1:
                pool = f"among {pool}"
            return f"round {r.number}: {r.headline} {pool} at {count(r.seeds, 'seed')}"
        case events.Refusal():
            return f"{event.action}: {_failures(event.verdicts) or event.reason.splitlines()[0]}"
        case events.RefitPlanned():
            return f"{event.candidate} is to be trained once more"
        case events.Registered():
            built = [*event.versions, *event.other_seeds]
            return some(f"v{v.number} {v.cell}" for v in built) or "no finalist"
        case events.Locked(version=v):
            override = f", by override: {event.override}" if event.override else ""
            saved = v.digests["checkpoint"][:12] if v.has_checkpoint else "none"
            more = f", and {count(n, 'other seed')}" if (n := len(event.other_seeds)) else ""
            return f"v{v.number} {v.cell}, checkpoint {saved}{more}{override}"
        case events.Compared(comparison=c):
            return f"{c.name}: {some(arm.name for arm in c.arms)} on {count(c.seeds, 'seed')}"
        case events.Concluded():
            models = count(len(event.versions), "model")
            return f"{event.name}: validation verdict fixed, {models} locked"
        case events.Requested(question=asked):
            return f"request {asked.request[:12]}, for {count(len(asked.models), 'model')}"
        case events.Answered(answer=answer):
            numbers = count(sum(len(model.metrics) for model in answer.models.values()), "number")
            return f"request {answer.request[:12]}: {numbers} signed as opening {answer.opening}"
        case events.Opened():
            declared = f", declared: {event.declaration}" if event.declaration else ""
            if is_unsealing(entry):
                return f"opening {event.number}: unsealed{declared}"
            if event.question:
                declared = f" of the study {event.question.study}, by request{declared}"
            if event.answer:
                declared = f", at {event.answer.card.title}{declared}"
            if event.accepted:
                declared += f", accepting the changes in entry {some(event.accepted, 20)}"
            opening = f"opening {event.number}" + (f" of {event.target}" if event.target else "")
            return f"{opening}, for {count(len(event.versions), 'model')}{declared}"
        case events.Resumed():
            declared = f", declared: {event.declaration}" if event.declaration else ""
            return f"another attempt at the opening in entry {event.opening}{declared}"
        case events.Evaluated():
            figures = some((f"{name} {show(value)}" for name, value in event.metrics.items()), 3)
            return marked(f"{event.version}: {figures}", post_selection=event.post_selection)
        case events.Relabelled():
            return f"{some(event.versions)}: post-selection, as an earlier read has been declared"
        case events.Published():
            return event.title
        case events.Pruned():
            return (
                f"the checkpoints of {count(len(event.runs), 'run')} outside the final were deleted"
            )
        case events.EditorsNamed():
            reason = f" ({event.reason})" if event.reason else ""
            return f"{some(event.editors, 20) or 'every writer'}{reason}"
        case events.PaperListed():
            reason = f", dropping others: {event.reason}" if event.reason else ""
            return f"{count(len(event.members), 'member')}{reason}"
        case events.JointOpening():
            return f"{count(len(event.locks), 'Locked member')} may meet the targets"
        case events.Released() | events.PaperReleased():
            return "anonymously" if event.anonymous else "under the authors' names"
    return "the target's sessions were fingerprinted"


def _failures(verdicts: list[events.Verdict]) -> str:
    return "; ".join(f"{v.gate}: {v.detail}" for v in verdicts if not v.passed)
