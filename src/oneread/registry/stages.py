"""From results to stages: closing rounds, registering the finalists, and the lock."""

from oneread.errors import InputError, Refused
from oneread.platform import digests
from oneread.platform.declaration import SEARCH, Cell
from oneread.platform.words import count, some
from oneread.registry import events, gates, leases, mirror, runs, versions
from oneread.registry.declarations import model_name
from oneread.registry.events import Verdict, Version
from oneread.registry.leases import Lease
from oneread.registry.ledger import Reading, reading, writing
from oneread.registry.part import Part, route
from oneread.registry.record import Record
from oneread.search.score import summarise
from oneread.search.selection import Selection


class Stages(Part):
    @route("write")
    def pass_gate(self, lease: Lease, verdicts: list[Verdict]) -> None:
        """Record what the task's gate made of its cells."""
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            gate = record.declaration.gate
            if gate is None or record.missing(gate):
                raise Refused("The gate's cells have not all been trained.")
            if record.gated is None:
                tx.append(lease.study, events.Gated(verdicts=verdicts))
                mirror.sync_runs(tx, record)

    @route("write")
    def advance(self, lease: Lease) -> list[Cell]:
        """Record every round that the results complete, and return the cells of the next one.

        When there are none the search has ended, and the finalists are model versions.
        """
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            _require_gate(record)
            declaration, selection = record.declaration, record.selection()
            new = selection.rounds[len(record.rounds) :]
            for round_ in new:
                tx.append(lease.study, events.Ranked(round=round_))
                so_far = Selection(selection.rounds[: round_.number])
                case = gates.Case(record, so_far, [], None, {}, {})
                verdicts = gates.judge(case, (gates.stable_leader, gates.enough_seeds))
                if round_.number > 1 and not all(verdict.passed for verdict in verdicts):
                    tx.append(lease.study, events.Refusal(action="lock", verdicts=verdicts))
            if new:
                mirror.sync_runs(tx, record)
        if selection.missing:
            return [declaration.cell(declaration.by_name[n], s) for n, s in selection.missing]
        self._register_finalists(lease)
        return []

    def _register_finalists(self, lease: Lease) -> None:
        # Copying checkpoints can take minutes, so it happens outside the write lock.
        with self.storage.file_lock(lease.study):
            with reading(self.storage) as rx:
                record = leases.require(rx, lease)
                if record.finalists is not None:
                    return
                d = record.declaration
                best = record.rounds[-1].standings[: d.top]
                cells = [d.cell(d.by_name[s.candidate], s.best_seed) for s in best]
                results = [record.results[cell.key] for cell in cells]
                built = versions.build(rx, record, lease.study, results)
            with writing(self.storage) as tx:
                record = leases.require(tx, lease)
                tx.append(lease.study, events.Registered(versions=built), str(record.declared_at))
                mirror.sync_versions(tx, record)

    @route("write")
    def lock(self, study: str, number: int | None, override: str | None) -> events.Locked:
        """Lock version `number`, by default the leader's, if every gate lets it through."""
        if override is not None and not override.strip():
            raise InputError("`--override` needs a reason, which every report will show.")
        with writing(self.storage) as tx:
            self.storage.records.pop(study, None)  # judge what is stored, not what is remembered
            record = tx.record(study)
            version = _version(record, number)
            verdicts = gates.judge(_case(tx, record, version, tx.breaks()))
            waived = bool(override or record.lock)
            failed = [v for v in verdicts if not (v.passed or (v.overridable and waived))]
            if record.lock and not failed:
                return record.lock
            if version and not failed:
                used = None if all(verdict.passed for verdict in verdicts) else override
                locked = events.Locked(version=version, verdicts=verdicts, override=used)
                tx.append(study, locked, once=str(record.declared_at))
                mirror.sync_versions(tx, record)
                return locked
            tx.append(study, events.Refusal(action="lock", verdicts=verdicts))
            name = version.cell.candidate if version else "The study"
            remedy = _remedy(record, failed)
        raise Refused(f"{name} cannot be locked.\n{gates.lines(verdicts)}\n{remedy}")

    @route("write")
    def conclude(self, lease: Lease, name: str) -> None:
        """Record a comparison's validation verdict, and lock a version for each valid cell."""
        with self.storage.file_lock(lease.study):
            with reading(self.storage) as rx:
                record = leases.require(rx, lease)
                comparison = record.comparisons[name]
                if name in record.concluded:
                    return
                if missing := record.missing(comparison):
                    raise Refused(f"The comparison `{name}` still lacks {some(missing)}.")
                results = record.valid(comparison.group)
                built = versions.build(rx, record, model_name(lease.study, name), results)
            with writing(self.storage) as tx:
                record = leases.require(tx, lease)
                means = {}
                for arm in comparison.arms:
                    rows = [r.row for r in results if r.cell.candidate == arm.name]
                    means[arm.name] = {key: mean for key, (mean, _) in summarise(rows).items()}
                verdicts = _integrity(tx, record, built)
                event = events.Concluded(name=name, means=means, versions=built, verdicts=verdicts)
                tx.append(lease.study, event, once=f"{name}/{record.declared_at}")
                mirror.sync_runs(tx, record)
                mirror.sync_versions(tx, record)

    @route("write")
    def prune(self, study: str) -> int:
        """Delete the checkpoints of the candidates that missed the final; return how many."""
        with writing(self.storage) as tx:
            record = tx.record(study)
            if record.lock is None:
                raise Refused("Checkpoints are deleted only once the lock holds.")
            finalists = {version.cell.candidate for version in record.finalists or []}
            losers = [r for r in record.accepted(SEARCH) if r.cell.candidate not in finalists]
            if new := [r.run_id for r in losers if r.run_id not in record.pruned]:
                tx.append(study, events.Pruned(runs=new))
        # After the entry, and every time: a crash in between leaves files that the next call takes.
        for result in losers:
            model = f"{runs.location(record.experiment, result.run_id)}/model"
            for name in digests.split_parts(result.files)["checkpoint"]:
                self.storage.files.remove(f"{model}/{name}")
        return len(new)


def _require_gate(record: Record) -> None:
    if record.declaration.gate is None:
        return
    if record.gated is None:
        raise Refused("The task's gate has not been run. Run `oneread search`.")
    if not all(verdict.passed for verdict in record.gated.verdicts):
        raise Refused(
            f"The task's gate stops the search.\n{gates.lines(record.gated.verdicts)}\n"
            "Change the data or `base:`, and run `oneread search` again."
        )


def _version(record: Record, number: int | None) -> Version | None:
    if number is None:
        return record.finalists[0] if record.finalists else None
    if version := record.versions.get(f"{record.study}/{number}"):
        return version
    raise InputError(f"The model `{record.study}` has no version {number}.")


def _case(tx: Reading, record: Record, version: Version | None, breaks: list[str]) -> gates.Case:
    stored = versions.stored(tx, record, version) if version else {}
    tags = mirror.version_tags(tx, version) if version else {}
    return gates.Case(record, record.selection(), breaks, version, stored, tags)


def _integrity(tx: Reading, record: Record, built: list[Version]) -> list[Verdict]:
    """A comparison has no ranking, so the gates about a leader do not apply to it."""
    breaks, verdicts = tx.breaks(), []
    for version in built:
        stored = versions.stored(tx, record, version)
        case = gates.Case(record, Selection([]), breaks, version, stored, None)
        verdicts = gates.judge(case, (gates.ledger_intact, gates.digests_match))
        if not all(verdict.passed for verdict in verdicts):
            raise Refused(f"{version.cell} cannot be locked.\n{gates.lines(verdicts)}\n{_RESTORE}")
    return verdicts


_RESTORE = "Run `oneread verify`, and restore what it names from a backup."


def _remedy(record: Record, failed: list[Verdict]) -> str:
    selection, names = record.selection(), {verdict.gate for verdict in failed}
    if "ledger intact" in names:
        return _RESTORE
    if selection.missing and selection.rounds:
        have = selection.rounds[-1].seeds
        seeds = range(have, record.declaration.seeds.after(have))
        words = " and ".join(map(str, seeds)) if len(seeds) < 3 else f"{have} to {seeds[-1]}"
        return f"Run `oneread search` to add {count(len(seeds), 'seed').split()[1]} {words}."
    if "rounds complete" in names:
        return "Run `oneread search` to finish the search."
    if not record.finalists:
        return "`oneread runs` says why. Mend that, and record it with `oneread amend`."
    if "leader" in names:
        return f"Only the leader can be locked: version {record.finalists[0].number}."
    if "digests match" in names:
        return _RESTORE
    return (
        "Change the study with `oneread amend` (a higher `seeds.max`, say), or lock all the same "
        "with `oneread lock --override REASON`, which every report will show."
    )
