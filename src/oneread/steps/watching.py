"""The server's pages: each study's view, kept between requests and rendered when it changes."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from oneread.errors import OnereadError
from oneread.platform import digests
from oneread.protocol.entry import Link
from oneread.protocol.openings import TargetHistory
from oneread.protocol.state import State
from oneread.registry.api.registry import Registry
from oneread.registry.mlflow import addresses, runs, server
from oneread.registry.storage import Access, Storage
from oneread.registry.target import history
from oneread.reporting.render import paper_page, web
from oneread.reporting.render.downloads import MEDIA_TYPES
from oneread.reporting.render.progress import Progress
from oneread.reporting.views import failures, overview
from oneread.steps import reading
from oneread.steps.papers import reading as papers
from oneread.steps.papers.session import PaperSession
from oneread.steps.workspace.session import Session
from oneread.tracking_server.pages import Reply

_STUDIES_IN_MEMORY = 8


class _Watched(Session):
    """A session that lasts, and reads only what is new in the ledger. Hold `turn` to use it."""

    def __init__(self, name: str, storage: Storage, registry: Registry) -> None:
        super().__init__(name, None, storage.folder, Progress(quiet=True))
        self.registry, self.turn, self._storage = registry, threading.Lock(), storage
        self._head: Link | None = None
        self._past: TargetHistory | None = None
        self.latest: Reply | None = None

    def catch_up(self) -> None:
        """The one place where the state moves, so that a page shows one moment."""
        if (head := self.registry.ledger.head()) == self._head:
            return
        entries = self._record.entries
        if entries and not self.registry.ledger.holds(entries[-1].link):  # restored from a backup
            self._record = State(self.name)
        self._record.extend(self.registry.ledger.entries(self.name, self._record.seq))
        with self._storage.ledger.reading() as tx:
            self._past = history.of_study(tx, self._record) if self._record.declared else None
        self._head = head

    def state(self) -> State:
        return self._record

    def history(self) -> TargetHistory | None:
        return self._past

    def marks(self) -> list[object]:
        """Quick to find, and different whenever the study's page would be."""
        state, past = self._record, self._past
        if past is None:
            return []
        holder = self.registry.leases.holder(self.name)
        hold = holder.since if holder and not holder.process.is_dead() else None
        with self._storage.ledger.reading() as tx:
            running = runs.running(tx, state.experiment) if hold else []
            interruptions = runs.interruptions(tx).get(state.experiment)
        of_target = [
            entry.seq
            for one in past.by_target.values()
            for entry in (*one.openings, *one.looks, *one.resumptions)
        ]
        steps = [(run.run_id, run.step) for run in running]
        return [state.entries[-1].hash, of_target, hold, steps, interruptions]


class LivePages:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # The server's own URI has its database's password, which no view may hold.
        nowhere = Access(tracking_uri="", artifact_uri="")
        self._registry = replace(Registry.embedded(storage), access=nowhere)
        self._watched = lru_cache(_STUDIES_IN_MEMORY)(self._watch)
        self._lines: dict[str, tuple[overview.Line, object]] = {}
        """Each with the interruptions of its runs at that time."""
        self._latest_paper: Reply | None = None
        self._drawing = threading.Lock()

    def _watch(self, name: str) -> _Watched:
        return _Watched(name, self._storage, self._registry)

    def entrance(self) -> Reply:
        return Reply(web.entrance(server.index_page()), "base-uri 'none'")

    def studies(self, query: Mapping[str, str], known: str) -> Reply | None:
        names, running, interruptions, version = self._of_workspace()
        if version == known:
            return None
        lines = [self._line(name, interruptions) for name in names]
        lines.sort(key=lambda line: line.at, reverse=True)
        if file := query.get(web.DOWNLOAD):
            return _download(file, web.file_of_studies(lines, file))
        page = web.studies(lines, running, version, self._registry.papers.names())
        return Reply(page, web.policy("live.js"), 200, version)

    def _of_workspace(self) -> tuple[list[str], dict[str, str], Mapping[int, object], str]:
        """Its studies, what is running, which runs were interrupted, and a version of all that."""
        names = self._registry.ledger.studies()
        holders = {name: self._registry.leases.holder(name) for name in names}
        running = {n: h.doing for n, h in holders.items() if h and not h.process.is_dead()}
        with self._storage.ledger.reading() as tx:
            interruptions = runs.interruptions(tx)
        marks = [self._registry.ledger.head().hash, running, sorted(interruptions.items())]
        return names, running, interruptions, digests.of_json(marks)

    def _paper(self, name: str, known: str) -> Reply | None:
        version, policy = digests.of_json([name, self._of_workspace()[-1]]), web.policy("live.js")
        if version == known:
            return None
        with self._drawing:
            if self._latest_paper is None or self._latest_paper.version != version:
                session = PaperSession(name, None, self._storage.folder, Progress(quiet=True))
                session.registry = self._registry
                try:
                    view = papers.view(session)
                except OnereadError as error:
                    return Reply(web.notice("The paper cannot be read", str(error)), policy, 500)
                page = paper_page.html(view, lambda m: addresses.study(m.study), version)
                self._latest_paper = Reply(page, policy, 200, version)
            return self._latest_paper

    def _line(self, name: str, interruptions: Mapping[int, object]) -> overview.Line:
        try:
            old, mark = self._lines.get(name, (None, None))
            if (
                old is None
                or mark != interruptions.get(old.experiment)
                or self._registry.ledger.entries(name, old.seq)
            ):
                with (session := self._watched(name)).turn:
                    session.catch_up()
                    state = session.state()
                    failed = self._registry.cells.failures(state.experiment)
                    line = overview.of(state, failures.standing(state, failed))
                self._lines[name] = line, interruptions.get(line.experiment)
            return self._lines[name][0]
        except OnereadError:  # its own page says why
            return overview.Line(name, "Unreadable")

    def study(self, name: str, query: Mapping[str, str], known: str) -> Reply | None:
        policy = web.policy("live.js")
        if name not in self._registry.ledger.studies():
            if name in self._registry.papers.names():
                return self._paper(name, known)
            text = f"This workspace has no study named {name}. `oneread search` declares one."
            return Reply(web.notice("No such study", text), policy, 404)
        with (session := self._watched(name)).turn:
            try:
                session.catch_up()
                if file := query.get(web.DOWNLOAD):
                    return _download(file, web.file_of_study(reading.view(session), query))
                version = digests.of_json([session.marks(), dict(query)])
                if version == known:
                    return None
                if session.latest is None or session.latest.version != version:
                    page = web.study(reading.view(session), query, version)
                    session.latest = Reply(page, policy, 200, version)
                return session.latest
            except OnereadError as error:
                return Reply(web.notice("The study cannot be read", str(error)), policy, 500)


def _download(name: str, text: str | None) -> Reply:
    if text is None:
        notice = web.notice("No such file", "The page no longer has this table or figure.")
        return Reply(notice, web.policy("live.js"), 404)
    return Reply(text, web.policy(), media_type=MEDIA_TYPES[name.rpartition(".")[2]])
