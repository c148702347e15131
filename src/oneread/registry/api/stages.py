"""From results to stages: closing rounds, registering the finalists, and the lock."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from oneread.errors import InputError, Refused
from oneread.platform import digests
from oneread.platform.words import some
from oneread.protocol import events, final, gates
from oneread.protocol.declaration import SEARCH, Cell
from oneread.protocol.editors import require_editor
from oneread.protocol.events import Verdict, Version
from oneread.protocol.rules.rule import Selection, select
from oneread.protocol.score import summarise
from oneread.protocol.state import State
from oneread.registry.api import leases, score_files
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Reading, actor
from oneread.registry.mlflow import runs, versions, view
from oneread.registry.mlflow.names import comparison_model

_Hashed = dict[tuple[str, str], dict[str, digests.Listing]]
"""What is stored of a version, by its location and its code's."""


class Stages(Routes):
    @route("stages/pass_gate", "write")
    def pass_gate(self, lease: Lease, verdicts: list[Verdict]) -> None:
        """Record what the task's gate made of its cells."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            gate = state.declaration.gate
            if gate is None or state.missing(gate):
                raise Refused("The gate's cells have not all been trained.")
            if state.gated is None:
                tx.append(lease.study, events.Gated.of(verdicts))

    @route("stages/advance", "write")
    def advance(self, lease: Lease) -> list[Cell]:
        """Record every round that the results complete, and return the cells of the next one.

        A refit comes after the last. When there are none the search has ended, and the finalists
        are model versions.
        """
        with self.storage.ledger.writing() as tx:  # which has the state at hand
            state = leases.require(tx, lease)
            gates.require_task_gate(state)
            if state.is_tuning:
                raise Refused("The tuning has not ended. Run `oneread search`.")
            seq, choose = state.seq, self._chooser(state)
        selection = choose()  # reading scores by example can be slow, and writers would wait
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            declaration = state.declaration
            if state.seq != seq:
                selection = self._chooser(state)()
            new = selection.rounds[len(state.rounds) :]
            for round_ in new:
                tx.append(lease.study, events.Ranked(round=round_))
                if round_.number == 1 or round_.interim:
                    continue
                verdicts = state.rule.judge(selection.rounds[: round_.number])
                if not all(verdict.passed for verdict in verdicts):
                    tx.append(lease.study, events.Refusal(action="lock", verdicts=verdicts))
        if selection.missing:
            return [declaration.cell(declaration.by_name[n], s) for n, s in selection.missing]
        if refit := self._missing_refit(lease):
            return refit
        self._register_finalists(lease)
        return []

    def _chooser(self, state: State) -> Callable[[], Selection]:
        """Holds copies, since the state may change once its transaction has ended."""
        files = state.score_files(score_files.reader(self.storage.files, state), score_files.CACHE)
        return partial(select, state.rule, state.rows(), list(state.rounds), files)

    def _missing_refit(self, lease: Lease) -> list[Cell]:
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            if (plan := final.plan_refit(state, state.rounds[-1])) is None:
                return []
            if state.refit is None:
                tx.append(lease.study, plan, once=str(state.declared_at))
            return [c for c in final.to_lock(state, state.rounds[-1]) if c.key not in state.results]

    def _register_finalists(self, lease: Lease) -> None:
        # Copying checkpoints can take minutes, so it happens outside the write lock.
        with self.storage.file_lock(lease.study):
            with self.storage.ledger.reading() as rx:
                state = leases.require(rx, lease)
                if state.finalists is not None:
                    return
                declaration = state.declaration
                cells = [
                    declaration.cell(declaration.by_name[best.candidate], best.best_seed)
                    for best in state.rounds[-1].standings[: declaration.top]
                ]
                to_lock = final.to_lock(state, state.rounds[-1])
                cells = list(dict.fromkeys([*to_lock[:1], *cells]))
                results = [state.results[cell.key] for cell in [*cells, *to_lock[1:]]]
                built = versions.build(rx, state, lease.study, results)
            event = events.Registered(versions=built[: len(cells)], other_seeds=built[len(cells) :])
            with self.storage.ledger.writing() as tx:
                state = leases.require(tx, lease)
                tx.append(lease.study, event, str(state.declared_at))

    @route("stages/lock", "write")
    def lock(self, study: str, number: int | None, override: str | None) -> events.Locked:
        """Lock version `number`, by default the leader's, if every gate lets it through."""
        if override is not None and not override.strip():
            raise InputError("`--override` needs a reason, which every report will show.")
        hashed: _Hashed = {}
        with self.storage.ledger.reading() as rx:  # hashing is slow, and writers would wait
            state, breaks = rx.state(study), rx.breaks()
            require_editor(state, actor())
            for each in filter(None, [_version(state, number), *state.other_seeds]):
                _stored(rx, state, each, hashed)
            seq, selection = state.seq, state.selection(score_files.reader(rx.files, state))
        with self.storage.ledger.writing() as tx:
            tx.forget(study)
            state = tx.state(study)
            require_editor(state, actor())
            version = _version(state, number)
            if state.seq != seq:
                selection = state.selection(score_files.reader(tx.files, state))
            found = partial(_evidence, tx, state, selection, hashed)
            others = [found(other, []) for other in state.other_seeds]
            evidence = replace(found(version, breaks), other_seeds=others)
            verdicts = gates.judge(evidence)
            failed = gates.blocking(verdicts, overridden=bool(override or state.lock))
            if state.lock and not failed:
                return state.lock
            if version and not failed:
                used = None if all(verdict.passed for verdict in verdicts) else override
                locked = events.Locked(
                    version=version, verdicts=verdicts, override=used, other_seeds=state.other_seeds
                )
                tx.append(study, locked, once=str(state.declared_at))
                return locked
            tx.append(study, events.Refusal(action="lock", verdicts=verdicts))
            name = version.cell.candidate if version else "The study"
            remedy, shown = gates.remedy(state, failed), gates.qualified(state, verdicts)
        raise gates.LockRefused(name, shown, remedy)

    @route("stages/conclude", "write")
    def conclude(self, lease: Lease, name: str) -> None:
        """Record a comparison's validation verdict, and lock a version for each valid cell."""
        with self.storage.file_lock(lease.study):
            with self.storage.ledger.reading() as rx:
                state = leases.require(rx, lease)
                comparison = state.comparisons[name]
                if name in state.concluded:
                    return
                if missing := state.missing(comparison):
                    raise Refused(f"The comparison `{name}` still lacks {some(missing)}.")
                results = state.valid(comparison.group)
                built = versions.build(rx, state, comparison_model(lease.study, name), results)
                verdicts = _integrity(rx, state, built)
            with self.storage.ledger.writing() as tx:
                state = leases.require(tx, lease)
                means = {}
                for arm in comparison.arms:
                    rows = [r.row for r in results if r.cell.candidate == arm.name]
                    means[arm.name] = {key: mean for key, (mean, _) in summarise(rows).items()}
                event = events.Concluded(name=name, means=means, versions=built, verdicts=verdicts)
                tx.append(lease.study, event, once=f"{name}/{state.declared_at}")

    @route("stages/prune", "write")
    def prune(self, study: str) -> int:
        """Delete the checkpoints of the candidates that missed the final; return how many."""
        with self.storage.ledger.writing() as tx:
            state = tx.state(study)
            if state.lock is None:
                raise Refused("Checkpoints are deleted only once the lock holds.")
            finalists = {version.cell.candidate for version in state.finalists or []}
            losers = [r for r in state.accepted(SEARCH) if r.cell.candidate not in finalists]
            if new := [r.run_id for r in losers if r.run_id not in state.pruned]:
                tx.append(study, events.Pruned(runs=new))
        # After the entry, and every time: a crash in between leaves files that the next call takes.
        for result in losers:
            model = f"{runs.location(state.experiment, result.run_id)}/model"
            for name in digests.split_parts(result.files)["checkpoint"]:
                self.storage.files.remove(f"{model}/{name}")
        return len(new)


def _version(state: State, number: int | None) -> Version | None:
    if number is None:
        return state.finalists[0] if state.finalists else None
    if version := state.versions.get(f"{state.study}/{number}"):
        return version
    raise InputError(f"The model `{state.study}` has no version {number}.")


def _stored(
    tx: Reading, state: State, version: Version, hashed: _Hashed
) -> dict[str, digests.Listing]:
    key = version.location, versions.code_location(state.experiment, state.declaration)
    if key not in hashed:
        hashed[key] = versions.stored(tx, state, version)
    return hashed[key]


def _evidence(
    tx: Reading,
    state: State,
    selection: Selection,
    hashed: _Hashed,
    version: Version | None,
    breaks: list[str],
) -> gates.LockEvidence:
    stored = _stored(tx, state, version, hashed) if version else {}
    tags = view.version_tags(tx, version) if version else {}
    return gates.LockEvidence(state, selection, breaks, version, stored, tags)


def _integrity(tx: Reading, state: State, built: list[Version]) -> list[Verdict]:
    """A comparison has no ranking, so the gates about a leader do not apply to it."""
    breaks, verdicts = tx.breaks(), []
    for version in built:
        stored = versions.stored(tx, state, version)
        evidence = gates.LockEvidence(state, Selection([]), breaks, version, stored, None)
        verdicts = gates.apply(gates.INTEGRITY, evidence)
        if not all(verdict.passed for verdict in verdicts):
            raise gates.LockRefused(str(version.cell), verdicts, gates.RESTORE)
    return verdicts
