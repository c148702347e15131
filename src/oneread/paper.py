"""A paper: methods on data sets, each pair an ordinary study, with one opening for all."""

import contextlib
import copy
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from oneread.errors import InputError
from oneread.platform.disk import explained
from oneread.platform.member import Member
from oneread.platform.paper_file import PaperFile
from oneread.platform.study_file import read_document
from oneread.platform.values import listed
from oneread.platform.words import count, some
from oneread.protocol.declaration import SEARCH
from oneread.protocol.edits import require_reason
from oneread.reporting.render.progress import Progress
from oneread.reporting.views import paper as views
from oneread.reporting.views import paper_results
from oneread.reporting.views.paper import PaperStatus, PaperView
from oneread.reporting.views.paper_table import PaperTable
from oneread.reporting.views.status import Status
from oneread.steps import machine
from oneread.steps import reading as study_reading
from oneread.steps.papers import declaring, members, opening, reading
from oneread.steps.papers.session import PaperSession
from oneread.steps.workspace.session import Session
from oneread.study import Study, Where

if TYPE_CHECKING:
    import pandas as pd

    from oneread.reporting.release.paper_bundle import PaperManifest
    from oneread.steps.cleaning import Cleaned
    from oneread.steps.papers.checking import CheckedPaper
    from oneread.steps.verifying import Verified

Names = str | Sequence[str]
_ON_A_CLUSTER = 16
"""How many members train at once."""


class Paper:
    """A file with `methods:` or `datasets:`, and its workspace. `Study.open` gives one too."""

    def __init__(self, path: Where = ".", workspace: Where | None = None, quiet: bool = False):
        self._progress = Progress(quiet)
        self.path, self.name, self.workspace = study_reading.identify(Path(path), workspace)
        if not study_reading.is_paper(Path(path), workspace):
            raise InputError(f"`{self.name}` has no `methods:` or `datasets:`, so it is one study.")
        self._methods: list[str] = []
        self._datasets: list[str] = []

    def __repr__(self) -> str:
        return f"Paper({self.name!r}, workspace={str(self.workspace)!r})"

    @contextlib.contextmanager
    def session(self) -> Iterator[PaperSession]:
        file = PaperFile.of(read_document(self.path)) if self.path else None
        self.name = file.name if file else self.name
        session = PaperSession(
            self.name, file, self.workspace, self._progress, self._methods, self._datasets
        )
        with explained(), contextlib.closing(session):
            yield session

    @contextlib.contextmanager
    def view(self) -> Iterator[PaperView]:
        with self.session() as session:
            yield reading.view(session)

    def only(self, method: Names = (), dataset: Names = ()) -> "Paper":
        """The same paper, narrowed for every verb but `evaluate` and `release`."""
        narrowed = copy.copy(self)
        narrowed._methods, narrowed._datasets = listed(method), listed(dataset)
        return narrowed

    def pairs(self) -> list[Member]:
        """The members' methods, data sets and names."""
        with self.session() as session:
            return session.chosen(with_listed=True)

    def member(self, method: str | None = None, dataset: str | None = None) -> Study:
        """One pair as an ordinary study: for its runs, its ranking or its locked model."""
        names = (method or self._methods, dataset or self._datasets)
        if len(found := self.only(*names).pairs()) > 1:
            raise InputError(
                f"This needs one study, and that leaves {count(len(found), 'member')}: "
                f"{some(found, 3)}.\nName one with `--method NAME --dataset NAME`."
            )
        return _MemberStudy(self, found[0])

    # The protocol

    def check(self, target_units: bool = False) -> "CheckedPaper":
        """Validate every member, and say what the whole paper can cost."""
        from oneread.steps.papers import checking

        with self.session() as session:
            return checking.check(session, target_units)

    def search(
        self, workers: int | None = None, device: str | None = None, scheduler: str | None = None
    ) -> PaperStatus:
        """List the members on the ledger, and train each of them."""
        with self.session() as session:
            failures = self._search(session, workers, device, scheduler)
            members.require_none(failures, session.chosen())
            return views.status(reading.view(session))

    def lock(self, override: str | None = None) -> PaperStatus:
        """Lock every member whose gates allow it. `override` counts only where a gate needs it."""
        with self.session() as session:
            chosen = session.chosen()
            members.require_none(self._lock(session, chosen, override), chosen)
            return views.status(reading.view(session))

    def evaluate(
        self, declare: str | None = None, device: str | None = None, accept: int | None = None
    ) -> PaperStatus:
        """Open each target once for all its members, provided that every member is Locked."""
        with self.session() as session:
            opening.evaluate(session, declare, device, accept)
            return views.status(reading.view(session))

    def run(
        self,
        evaluate: bool = False,
        workers: int | None = None,
        device: str | None = None,
        scheduler: str | None = None,
    ) -> PaperStatus:
        """Search and lock; read the targets only if `evaluate` is true."""
        with self.session() as session:
            if evaluate:
                opening.require_whole(session)
            chosen, failures = session.chosen(), self._search(session, workers, device, scheduler)
            failures |= self._lock(session, [m for m in chosen if m not in failures], None)
            members.require_none(failures, chosen)
            if evaluate:
                opening.evaluate(session, None, device, None)
            return views.status(reading.view(session))

    def _search(
        self, session: PaperSession, workers: int | None, device: str | None, scheduler: str | None
    ) -> members.Failures:
        chosen = session.chosen()
        declaring.require_sound(session, chosen)
        slots = {m: machine.slots(session.of(m), workers, device, bool(scheduler)) for m in chosen}
        declaring.declare(session)

        def search(member: Member) -> None:
            if session.of(member).state().evaluations:
                declaring.require_unedited(session.of(member))
            else:
                _MemberStudy(self, member, session).search(workers, device, scheduler)

        failures: members.Failures = {}
        # Members whose `resources` divide the machine otherwise take it one group after another.
        for own, group in itertools.groupby(sorted(chosen, key=slots.__getitem__), slots.get):
            # One more member than workers, so that no worker waits while a round is recorded.
            at_once = _ON_A_CLUSTER if scheduler else len(own or []) + 1
            failures |= members.each(
                session, list(group), search, "Training", at_once, says_failures=True
            )
        return failures

    def _lock(
        self, session: PaperSession, chosen: list[Member], override: str | None
    ) -> members.Failures:
        def lock(member: Member) -> None:
            _MemberStudy(self, member, session).lock(override)

        return members.each(session, [m for m in chosen if not session.of(m).state().lock], lock)

    # The record's upkeep

    def amend(self, reason: str, keep_results: bool = False) -> Sequence[str]:
        """Put the paper's edits on the record, and return them. Every table shows a drop."""
        require_reason(reason)
        with self.session() as session:
            declared = [m for m in session.chosen() if session.of(m).state().declared]
            declaring.require_sound(session, session.chosen())
            changes = declaring.declare(session, reason)

            def amend(member: Member) -> None:
                if session.of(member).state().evaluations:
                    declaring.require_unedited(session.of(member))
                else:
                    own = _MemberStudy(self, member, session).amend(reason, keep_results)
                    changes.extend(f"{member}: {change}" for change in own)

            members.require_none(members.each(session, declared, amend), declared)
            return changes

    def clean(self, dry_run: bool = False) -> "Cleaned":
        from oneread.steps import cleaning

        with self.session() as session:
            return cleaning.clean_all(list(map(session.of, session.chosen())), dry_run)

    def verify(self) -> "Verified":
        """Verify every member, and that the file leaves none out."""
        from oneread.steps.papers import releasing

        with self.session() as session:
            return releasing.verify(session)

    # Results

    def status(self) -> PaperStatus:
        with self.view() as view:
            return views.status(view)

    def table(
        self, value: str | None = None, better: Literal["higher", "lower"] | None = None
    ) -> PaperTable:
        """Data sets against methods on the targets, with ranks and tests."""
        with self.session() as session:
            view = reading.view_for_table(session)
            return paper_results.table(view, value, better and better == "higher")

    def report(self, out: Where | None = None) -> Path:
        """Write the page, the table's files, the diagram, the methods text and each member's
        report, and return the page's path."""
        from oneread.steps.papers import releasing

        with self.session() as session:
            return releasing.report(session, Path(out) if out else None)

    def release(
        self,
        out: Where,
        anonymous: bool = False,
        attest: Sequence[str] = (),
        key: Where | None = None,
        redact: Sequence[str] = (),
        install: bool = False,
        without: Sequence[str] = (),
        device: str | None = None,
    ) -> "PaperManifest":
        """Write one folder with every member's release. The arguments are a study's."""
        from oneread.steps.papers import releasing
        from oneread.steps.release.gathering import Options

        options = Options(
            anonymous, listed(attest), listed(redact), install, listed(without), device
        )
        with self.session() as session:
            return releasing.release(session, Path(out), Path(key) if key else None, options)

    def runs(self, where: Names = (), *, group: str = SEARCH) -> "pd.DataFrame":
        """Every member's `Study.runs`, with the columns `method` and `dataset` first."""
        with self.view() as view:
            return view.runs(listed(where), group).frame()

    def ranking(self) -> "pd.DataFrame":
        with self.view() as view:
            return view.ranking().frame()

    def ledger(self) -> "pd.DataFrame":
        with self.view() as view:
            return view.ledger().frame()


class _MemberStudy(Study):
    """With a paper's open session, it works within that. Otherwise each method opens its own."""

    def __init__(self, paper: Paper, member: Member, within: PaperSession | None = None) -> None:
        self._paper, self._member, self._within = paper, member, within
        self.path, self.name, self.workspace = paper.path, member.study, paper.workspace
        self._progress = within.of(member).progress if within else paper._progress

    def _status_after(self, session: Session) -> Status:
        """Within a paper's command nobody reads it, and it takes time."""
        return Status(study=self.name) if self._within else super()._status_after(session)

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        if self._within:
            yield self._within.of(self._member)
            return
        with self._paper.session() as paper:
            session = paper.of(self._member)
            session.progress = self._progress
            yield session
