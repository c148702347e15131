"""The protocol from top to bottom: declare, search, lock, evaluate."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from oneread.errors import InputError, Refused
from oneread.platform.disk import explained
from oneread.platform.study_file import StudyFile
from oneread.platform.values import listed
from oneread.platform.words import count
from oneread.protocol.declaration import SEARCH
from oneread.protocol.edits import require_reason
from oneread.protocol.openings import Request
from oneread.reporting.render.progress import Progress
from oneread.reporting.views import directions
from oneread.reporting.views.status import Status
from oneread.reporting.views.study import StudyView, runs_of
from oneread.steps import (
    admission,
    declaring,
    drafting,
    machine,
    outside_code,
    reading,
)
from oneread.steps.target import sealing, unsealing
from oneread.steps.workspace import receipt
from oneread.steps.workspace.session import Session, locate

if TYPE_CHECKING:
    import optuna
    import pandas as pd

    from oneread.reporting.release.bundle import Manifest
    from oneread.steps.checking import Checked
    from oneread.steps.cleaning import Cleaned
    from oneread.steps.trying import Tried
    from oneread.steps.verifying import Verified

Where = str | os.PathLike[str]


class Study:
    """A study file and its workspace. Every method reads both afresh, so edits are always seen."""

    def __new__(cls, *given: Any, **named: Any) -> "Study":
        """A paper's file gives a `Paper`, which has the same verbs."""
        asked = dict(zip(("path", "workspace"), given, strict=False)) | named
        if cls is Study and reading.is_paper(Path(asked.get("path", ".")), asked.get("workspace")):
            from oneread.paper import Paper

            return cast("Study", Paper(*given, **named))
        return super().__new__(cls)

    def __getnewargs__(self) -> tuple[object, ...]:
        return self.path or self.name, self.workspace

    def __init__(self, path: Where = ".", workspace: Where | None = None, quiet: bool = False):
        self._progress = Progress(quiet)
        self.path, self.name, self.workspace = reading.identify(Path(path), workspace)

    @classmethod
    def open(
        cls, path: Where = ".", workspace: Where | None = None, quiet: bool = False
    ) -> "Study":
        """`path` is a study file or its folder; with a `workspace`, also just a study's name."""
        return cls(path, workspace, quiet)

    @classmethod
    def create(
        cls,
        name: str,
        *,
        folder: Where | None = None,
        workspace: Where | None = None,
        quiet: bool = False,
        **keys: Any,
    ) -> "Study":
        """Write a study into `folder`, by default `./NAME`, and seal its target.

        `keys` are those of the study file. `source`, `validation` and `target` may be DataFrames,
        and `train`, `evaluate` and the hooks are functions. The same call again is no edit.
        With `methods` or `datasets`, this gives a `Paper`.
        """
        from oneread.steps.creating import study_folder

        path, place = study_folder.create(name, keys, folder, workspace, Progress(quiet))
        return cls(path, place, quiet)

    @staticmethod
    def list(workspace: Where | None = None) -> "pd.DataFrame":
        """A row for each study in a workspace."""
        return reading.studies(locate(workspace, Path.cwd())).frame()

    def __repr__(self) -> str:
        return f"Study({self.name!r}, workspace={str(self.workspace)!r})"

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        file = StudyFile.read(self.path) if self.path else None
        self.name = file.settings.name if file else self.name
        session = Session(self.name, file, self.workspace, self._progress)
        with explained(), contextlib.closing(session):
            yield session

    @contextlib.contextmanager
    def view(self) -> Iterator[StudyView]:
        """All that `status`, the tables and the report say, as the study stands now."""
        with self.session() as session:
            yield reading.view(session)

    # The protocol

    def check(self, target_units: bool = False) -> "Checked":
        """Validate the study and audit its source. `target_units` is a look at the target."""
        from oneread.steps import checking

        with self.session() as session:
            return checking.check(session, target_units)

    def try_cell(
        self,
        candidate: str | None = None,
        seed: int = 0,
        pdb: bool = False,
        device: str | None = None,
    ) -> "Tried":
        """Train one cell and rehearse `evaluate`, in the foreground and off the record."""
        from oneread.steps import trying

        with self.session() as session:
            return trying.try_cell(session, candidate, seed, pdb, device)

    def search(
        self, workers: int | None = None, device: str | None = None, scheduler: str | None = None
    ) -> Status:
        """Declare the study, and train what is missing, round by round, until a leader holds."""
        from oneread.steps import cells, searching, tuning

        with self.session() as session:
            slots, draft = (
                machine.slots(session, workers, device, bool(scheduler)),
                drafting.draft(session),
            )
            with session.holding("search") as lease, session.pool(draft.setup, slots) as pool:
                declaring.declare(session, lease, draft, pool)
                with cells.executor(draft.setup, pool, scheduler, session) as executor:
                    searching.pass_gate(session, lease, executor)
                    tuning.tune(session, lease, executor)
                    searching.run_rounds(session, lease, executor)
            searching.require_settled(session.state())
            return self._status_after(session)

    def lock(self, override: str | None = None) -> Status:
        """Lock the leader, if the gates allow. `override` gives a reason to waive the evidence."""
        from oneread.steps import forewarning

        with self.session() as session:
            session.state().require_declared()
            receipt.read(session.receipts, session.name)  # a broken one is reported first
            declaring.tell_of_unused_edits(session)
            declaring.warn(
                session, directions.sign_warnings(session.state().declaration.score.weights)
            )
            session.registry.stages.lock(session.name, None, override)
            session.write_receipt()
            if not session.state().evaluations:
                declaring.warn(session, forewarning.of_locked_model(session))
                if changed := outside_code.problem(session.state()):
                    declaring.warn(session, [f"The read will be refused. {changed}"])
            self._retain(session)
            return self._status_after(session)

    def evaluate(
        self,
        declare: str | None = None,
        comparison: str | None = None,
        skip: Sequence[str] = (),
        device: str | None = None,
        accept: int | None = None,
        request: Where | None = None,
        answer: Where | None = None,
        metrics: Sequence[str] = (),
    ) -> Status:
        """Read the target with the Locked model, once. Asked again, return what was recorded.
        `accept` is the entry that a refusal named, after others changed the study on a server.

        If a custodian keeps the target, `request` is the file to write for them, for all of
        `evaluate`'s metrics or just `metrics`, and `answer` is the file that they send back.
        """
        if (request and answer) or (metrics and not request):
            raise InputError(
                "Give `--request`, with any `--metric`; and later `--answer` by itself."
            )
        asked = Request(
            comparison=comparison, skip=listed(skip), declaration=declare, accept=accept
        )
        with self.session() as session:
            if request or answer:
                from oneread.steps.custody import requesting
            if request:
                requesting.write_request(session, asked, Path(request), listed(metrics))
            elif answer:
                requesting.record_answer(session, Path(answer))
            else:
                admission.evaluate(session, asked, device)
            with contextlib.suppress(Refused):  # an opener need not be an editor
                self._retain(session)
            return self._status_after(session)

    def run(
        self,
        evaluate: bool = False,
        workers: int | None = None,
        device: str | None = None,
        scheduler: str | None = None,
    ) -> Status:
        """Search and lock; read the target only if `evaluate` is true."""
        self.search(workers, device, scheduler)
        status = self.lock()
        return self.evaluate(device=device) if evaluate else status

    def _status_after(self, session: Session) -> Status:
        return reading.view(session).status

    def _retain(self, session: Session) -> None:
        if session.file.settings.retain == "finalists" and (
            pruned := session.registry.stages.prune(session.name)
        ):
            self._progress.say(
                f"Deleted the checkpoints of {count(pruned, 'run')} outside the final."
            )

    # The record's upkeep

    def amend(self, reason: str, keep_results: bool = False) -> Sequence[str]:
        """Put the study's edits on the record, and return them. This withdraws a lock."""
        require_reason(reason)
        with self.session() as session:
            session.state().require_declared()
            draft, locked = drafting.draft(session, upgrade=keep_results), session.state().lock
            with session.holding("amend") as lease, session.pool(draft.setup) as pool:
                changes = declaring.declare(session, lease, draft, pool, reason, keep_results)
            if locked and not session.state().lock:
                self._progress.say(f"The lock on {locked.version.cell} is withdrawn.")
            if changes and receipt.read(session.receipts, session.name):
                session.write_receipt()
            return changes

    def seal(
        self,
        name: str,
        files: Sequence[Where],
        prior_reads: Sequence[str] = (),
        openers: Sequence[str] = (),
        move: bool = False,
        card: Where | None = None,
    ) -> sealing.Sealing:
        """Seal a target ahead of time, for `target: sealed:NAME`, with this study's parser.
        `move` deletes the plain files once the sealed ones have been read back. `card` is where
        to write the card with which authors elsewhere name the target."""
        with self.session() as session:
            looks, written = listed(prior_reads), Path(card) if card else None
            return sealing.seal_named(
                session, name, listed(files), looks, listed(openers), move, written
            )

    def unseal(
        self, name: str | None = None, out: Where | None = None, reason: str | None = None
    ) -> unsealing.Unsealing:
        """Write a sealed target, by default this study's, to `out` or back to where it was.
        That is an opening, and makes every later result on the target post-selection."""
        with self.session() as session:
            return unsealing.unseal(session, name, Path(out) if out else None, reason)

    def clean(self, dry_run: bool = False) -> "Cleaned":
        """Free the space that no result, lock or release needs, and say how much that was."""
        from oneread.steps import cleaning

        with self.session() as session:
            return cleaning.clean(session, dry_run)

    def verify(self, custodians: Sequence[Where] = ()) -> "Verified":
        """Check the chain, every digest and MLflow's view; raise VerificationError on a fault."""
        from oneread.steps import verifying

        with self.session() as session:
            return verifying.verify(session, [Path(card) for card in listed(custodians)])

    # Context for the winner

    def compare(
        self,
        file: Where,
        workers: int | None = None,
        device: str | None = None,
        scheduler: str | None = None,
    ) -> "pd.DataFrame":
        """Train a comparison's arms on matched seeds, and return its statistics. The frame's
        `attrs["name"]` is the comparison's."""
        from oneread.steps import comparing

        with self.session() as session:
            name = comparing.compare(
                session,
                Path(file),
                machine.slots(session, workers, device, bool(scheduler)),
                scheduler,
            )
            frame = reading.view(session).comparison(name).frame()
        frame.attrs["name"] = name
        return frame

    def comparison(self, name: str) -> "pd.DataFrame":
        """A declared comparison's statistics, with those on the target once it has been read."""
        with self.session() as session:
            return reading.view(session).comparison(name).frame()

    def predict(self, inputs: Any, out: Where | None = None) -> Any:
        """Apply the locked model to a file or a DataFrame. Plots go into the folder `out`."""
        from oneread.steps import applying

        with self.session() as session:
            return applying.predict(session, inputs, Path(out) if out else None)

    def plan(
        self,
        state: Where,
        goal: Mapping[str, float],
        limits: Mapping[str, tuple[float, float]] | None = None,
        interface: str | None = None,
    ) -> Any:
        """Actions that take the machine from the end of the log `state` toward `goal`."""
        from oneread.steps import applying

        with self.session() as session:
            return applying.plan(session, Path(state), goal, limits or {}, interface)

    def episodes(
        self, count: int = 100, interface: str | None = None, workers: int | None = None
    ) -> "pd.DataFrame":
        """Run the planners in closed loop on the task's simulator; a row for each episode."""
        from oneread.steps import applying

        with self.session() as session:
            return applying.episodes(
                session, count, interface, machine.slots(session, workers, None)
            ).frame()

    def report(self, out: Where | None = None) -> Path:
        """Write the HTML report and its Markdown twin, log both, and return the HTML's path."""
        from oneread.steps import reporting

        with self.session() as session:
            return reporting.report(session, Path(out) if out else None)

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
    ) -> "Manifest":
        """Write a folder that a reviewer can verify, if the contract's gates allow. `install`
        tries it in a new environment, with the locked packages but for those in `without`."""
        from oneread.steps.release import releasing

        with self.session() as session:
            return releasing.release(
                session,
                Path(out),
                anonymous,
                listed(attest),
                Path(key) if key else None,
                listed(redact),
                install,
                listed(without),
                device,
            )

    # Reading the record

    def status(self) -> Status:
        with self.session() as session:
            return reading.view(session).status

    def logs(
        self, candidate: str, seed: int, follow: bool = False, group: str | None = None
    ) -> Iterator[str]:
        """What a cell printed in every attempt, piece by piece. `group` names a comparison."""
        from oneread.steps import logs

        with self.session() as session:
            yield from logs.read(session, candidate, seed, group, follow)

    def runs(
        self,
        where: str | Sequence[str] = (),
        *,
        candidate: str | Sequence[str] | None = None,
        seed: int | Sequence[int] | None = None,
        round: int | None = None,
        valid: bool | None = None,
        group: str = SEARCH,
    ) -> "pd.DataFrame":
        """A row for each accepted result. `where` takes filters such as `"lr < 1e-3"`."""
        with self.session() as session:
            session.catch_up_receipt()
            equal = {"candidate": candidate, "seed": seed, "valid": valid}
            return runs_of(session.state(), where, round, group, equal).frame()

    def history(self, where: str | Sequence[str] = (), **filters: Any) -> "pd.DataFrame":
        """The curves of the runs that `runs` would give: a row for each metric and step."""
        chosen = self.runs(where, **filters)
        with self.session() as session:
            return reading.curves(session, chosen)

    def ranking(self, round: int | None = None) -> "pd.DataFrame":
        """A round's candidates, best first; by default the latest round's."""
        with self.session() as session:
            return reading.view(session).ranking(round).frame()

    def identities(self) -> "pd.DataFrame":
        """The reproducibility contract's identity fields, a row for each result."""
        with self.session() as session:
            return reading.view(session).identities().frame()

    def ledger(self) -> "pd.DataFrame":
        """The study's entries, and those of its target."""
        with self.session() as session:
            return reading.view(session).ledger().frame()

    rank = ranking
    log = ledger

    def to_optuna(
        self, storage: "Where | optuna.storages.BaseStorage | None" = None
    ) -> "optuna.Study":
        """The trials as an Optuna study: in memory, or in `storage`, a URL or an SQLite file."""
        from oneread.steps import cells

        with self.session() as session:
            return cells.trials_of(session.state()).export(storage)
