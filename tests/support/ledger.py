"""A study's ledger entries, written in memory, for tests of the protocol's pure functions."""

from oneread.platform import digests
from oneread.platform.inventory import Inventory
from oneread.platform.settings import Score, Seeds
from oneread.protocol import events, gates
from oneread.protocol.declaration import SEARCH, Candidate, Comparison, Declaration, Files
from oneread.protocol.entry import GENESIS, Actor, Link
from oneread.protocol.openings import TargetHistory
from oneread.protocol.score import Row
from oneread.protocol.state import State
from oneread.registry.ledger.chain import entry_after

LOSS = Score(weights={"loss": 1})
FEW_SEEDS = Seeds(discovery=2, confirm=3, step=1, max=5)
ADA = Actor(user="ada", host="here")
_MEASURED = {"shown": {}, "environment": "", "device": "cpu"}


def files(*names):
    listing = {name: digests.of_bytes(name) for name in names}
    return Files.of(Inventory(files=listing, sizes=dict.fromkeys(listing, 1)))


def candidates(**configs):
    return [Candidate(name=name, settings=c, config=c) for name, c in configs.items()]


def declaration(**changes):
    return Declaration(
        entry="task",
        hooks=[],
        code={"task.py": digests.of_bytes("code")},
        trained_with="first code",
        data={},
        base={},
        candidates=candidates(A={"lr": 1}, B={"lr": 2}),
        score=Score(weights={"loss": 1}, penalties={"flag": 3}),
        seeds=FEW_SEEDS,
        top=5,
        gate=None,
        source=files("a", "b"),
        target=files("x"),
        seal=1,
    ).replace(**changes)


def scripted(losses, name, seed):
    """A list has a result for each seed, and its last goes for all later seeds. A result is a
    loss, a mapping of metrics, or the reason why the run is invalid."""
    result = losses[name][min(seed, len(losses[name]) - 1)]
    if isinstance(result, str):
        return Row(candidate=name, seed=seed, metrics={}, invalid=result)
    metrics = result if isinstance(result, dict) else {"loss": result}
    return Row(candidate=name, seed=seed, metrics={"flag": 0} | metrics)


def play(rule, result):
    """Train what a rule asks for until it ends. `result` takes a candidate and a seed."""
    results = {}
    for selection in rule.play(results):
        assert results.keys().isdisjoint(selection.missing)
        results |= {cell: result(*cell) for cell in selection.missing}
    return selection.rounds, results


class Ledger:
    """Starts with a sealed target and a declared study. No step checks that it is allowed."""

    def __init__(self, **declared):
        self.entries, self.state = [], State("toy")
        sealed = events.Sealed(
            name=None, target=files("x"), sessions=None, size=1, cipher="", recipient=""
        )
        self.add(sealed, study="")
        self.add(events.Declared(declaration=declaration(**declared), experiment=1))

    def add(self, event, actor=ADA, study="toy"):
        head = self.entries[-1].link if self.entries else Link(seq=0, hash=GENESIS)
        entry = entry_after(head, study, event, actor)
        self.entries.append(entry)
        if study == self.state.study:
            self.state.extend([entry])
        return entry

    @property
    def history(self):
        return TargetHistory(
            sealed=self.entries[0],
            openings=[entry for entry in self.entries if entry.kind == "opened"],
            looks=[entry for entry in self.entries if entry.kind == "looked"],
        )

    def amend(self, **changes):
        amended = self.state.declaration.replace(**changes)
        self.add(events.Amended(declaration=amended, experiment=1, reason="a reason"))
        return self

    def accept(self, row, group=SEARCH, weights=None, **recorded):
        """`weights` is the checkpoint's content, empty for none. By default each is different."""
        arm = next(c for key, c in self.state.arms.items() if key[:2] == (group, row.candidate))
        cell = self.state.declaration.cell(arm, row.seed, group)
        listing = {
            name: digests.of_bytes(f"{name} of {cell}")
            for name in ("config.json", "model/normalizer.json", "model/weights")
        }
        if weights is not None:
            saved = {"model/weights": digests.of_bytes(weights)} if weights else {}
            listing = {"config.json": listing["config.json"]} | saved
        accepted = events.Accepted(
            cell=cell,
            run_id=self.state.run_id(*cell.key),
            metrics=row.metrics,
            invalid=row.invalid,
            files=listing,
            digests=digests.of_parts(listing | self._code()),
            **_MEASURED | recorded,
        )
        self.add(accepted)
        return accepted

    def search(self, **losses):
        """Train, record every round and register the finalists. See `scripted` for `losses`."""
        losses = losses or {"A": [1, 1.1, 1.2], "B": [2, 2.1, 2.2]}
        while (selection := self.state.selection()).missing:
            for cell in selection.missing:
                self.accept(scripted(losses, *cell))
        for round_ in selection.rounds:
            self.add(events.Ranked(round=round_))
        declared = self.state.declaration
        best = selection.rounds[-1].standings[: declared.top]
        cells = [declared.cell(declared.by_name[s.candidate], s.best_seed) for s in best]
        self.add(events.Registered(versions=self._versions("toy", cells)))
        return self

    def evidence(self, version=None):
        """What the registry would find for an untouched version, by default the leader's."""
        version = version or next(iter(self.state.finalists or []), None)
        stored = {version.location: version.files} if version else {}
        tags = {f"sha256.{k}": v for k, v in version.digests.items()} if version else {}
        return gates.LockEvidence(self.state, self.state.selection(), [], version, stored, tags)

    def lock(self):
        verdicts = gates.judge(self.evidence())
        self.add(events.Locked(version=self.state.finalists[0], verdicts=verdicts))
        return self

    def compare(self, name, seeds=1, conclude=True, configs=None, **losses):
        losses = losses or {"control": [1], "other": [2]}
        arms = candidates(**configs or {arm: {"arm": arm} for arm in losses})
        comparison = Comparison(name=name, origin="base", seeds=seeds, arms=arms)
        self.add(events.Compared(comparison=comparison))
        if conclude:
            cells = self.state.missing(comparison)
            for cell in cells:
                self.accept(scripted(losses, cell.candidate, cell.seed), comparison.group)
            versions = self._versions(f"toy ({name})", cells)
            self.add(events.Concluded(name=name, means={}, versions=versions, verdicts=[]))
        return self

    def open(self, versions=None, comparison=None, declaration=None, actor=ADA, study="toy"):
        versions = [self.state.lock.version] if versions is None else versions
        opened = events.Opened(
            seal=1,
            number=len(self.history.openings) + 1,
            comparison=comparison,
            versions={version.key: version.digests for version in versions},
            attempt="first",
            declaration=declaration,
        )
        return self.add(opened, actor, study)

    def evaluate(self, opening=None, version=None, outside=None, **metrics):
        """Record one model's result: by default the locked one's, in a new opening."""
        opening, version = opening or self.open(), version or self.state.lock.version
        evaluated = events.Evaluated(
            opening=opening.seq,
            version=version.key,
            run_id=self.state.run_id(version.key),
            files={},
            metrics=metrics or {"error": 2.0},
            source_test={"error": 1.0},
            post_selection=False,
            evaluator="test",
            outside=outside or {},
            **_MEASURED,
        )
        self.add(evaluated)
        return self

    def _code(self):
        return {f"code/{name}": digest for name, digest in self.state.declaration.code.items()}

    def _versions(self, model, cells):
        earlier = sum(version.model == model for version in self.state.versions.values())
        versions = []
        for number, cell in enumerate(cells, earlier + 1):
            result = self.state.results[cell.key]
            listing = result.files | self._code()
            version = events.Version(
                model=model,
                number=number,
                cell=cell,
                run_id=result.run_id,
                location=f"{model}/{number}",
                digests=digests.of_parts(listing),
                files=listing,
            )
            versions.append(version)
        return versions
