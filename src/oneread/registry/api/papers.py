"""A paper's own entries: its list of members, its joint openings and its releases."""

import sqlalchemy as sa

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform.member import Member
from oneread.platform.settings import FIRST
from oneread.platform.words import some
from oneread.protocol import events, papers
from oneread.protocol.editors import require_editor
from oneread.protocol.events import Headline
from oneread.protocol.openings import require_opener
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger import schema
from oneread.registry.ledger.transaction import actor
from oneread.registry.target import history


class Papers(Routes):
    @route("papers/names", "read")
    def names(self) -> list[str]:
        ledger = schema.ledger.c
        query = sa.select(ledger.study).where(ledger.kind == events.PaperListed.kind).distinct()
        with self.storage.ledger.reading() as tx:
            return sorted(tx.connection.scalars(query))

    @route("papers/declare", "write")
    def declare(
        self, name: str, members: list[Member], headlines: dict[str, Headline], reason: str | None
    ) -> None:
        """List the members, unless they stand as listed. Dropping one needs a `reason`."""
        with self.storage.ledger.writing() as tx:
            paper = tx.paper(name)
            if (paper.members, paper.headlines) == (members, headlines):
                return
            if not members or any(member.paper != name for member in members):
                raise InputError(f"These are not the members of a paper `{name}`.")
            states = {study: tx.state(study) for study in paper.ever}
            for state in states.values():
                require_editor(state, actor())
            if tx.state(name).declared:
                raise _taken(name)
            for member in members:
                state = tx.state(member.study)
                if tx.paper(member.study).entries or (
                    state.declared and state.declaration.paper != member
                ):
                    raise _taken(member.study)
            if not papers.needs_reason(paper, members, states):
                reason = None
            elif not (reason or "").strip():
                raise papers.refuse_drop(paper, members)
            gone = [member.study for member in paper.members if member not in members]
            tried = {study: papers.settings_tried(states[study]).total() for study in gone}
            event = events.PaperListed(
                members=members, headlines=headlines, reason=reason, tried=tried
            )
            tx.append(name, event)

    @route("papers/open", "write")
    def open(self, name: str) -> None:
        """Record the joint opening of every member that none names yet."""
        with self.storage.ledger.reading() as rx:
            if breaks := rx.breaks():
                raise VerificationError(
                    f"Nothing was opened: {some(breaks)}.\nRun `oneread verify`."
                )
        with self.storage.ledger.writing() as tx:
            paper = tx.paper(name)
            states = {study: tx.state(study) for study in paper.ever}
            papers.require_ready(paper, states)
            due = [states[m.study] for m in paper.members if not paper.joint_of(states[m.study])]
            for state in {state.declaration.seal: state for state in due}.values():
                require_opener(history.of_target(tx, state, FIRST), actor())
            if due:
                event = events.JointOpening(
                    locks={state.study: str(state.lock_hash) for state in due},
                    seals=sorted({seal for state in states.values() for seal in state.seals}),
                )
                tx.append(name, event)

    @route("papers/release", "write")
    def release(self, name: str, event: events.PaperReleased) -> None:
        with self.storage.ledger.writing() as tx:
            paper = tx.paper(name)
            if tx.state(name).entries and tx.state(name).entries[-1].event == event:
                return  # the client asks again
            is_whole = paper.members and all(tx.state(m.study).result for m in paper.members)
            if not is_whole or event.entries != [entry.seq for entry in paper.entries]:
                raise Refused(
                    "Nothing was released, as the paper changed meanwhile.\n"
                    "Run the same command again."
                )
            tx.append(name, event)


def _taken(name: str) -> InputError:
    return InputError(
        f"The workspace already has another study or paper named `{name}`. Choose another name."
    )
