"""`verify`: holds the ledger's chain, every stored byte and MLflow's view against each other."""

from collections.abc import Iterator

from oneread.errors import VerificationError
from oneread.platform import digests
from oneread.platform.values import Value
from oneread.protocol import custody, events, final
from oneread.protocol.state import State
from oneread.registry.api import score_files
from oneread.registry.ledger.transaction import Reading
from oneread.registry.mlflow import projection, run_content, runs, versions, view
from oneread.registry.target import history
from oneread.registry.target.vault import Vault


class WorkspaceAudit(Value):
    problems: list[str]
    entries: int
    runs: int = 0
    versions: int = 0


def examine(tx: Reading, study: str) -> WorkspaceAudit:
    for _ in range(3):
        head = tx.head()
        findings = _examine(tx, study, head.seq)
        # A study in progress can move between two reads, and that is no fault.
        if not findings.problems or tx.head() == head:
            break
    return findings


def _examine(tx: Reading, study: str, entries: int) -> WorkspaceAudit:
    problems = tx.breaks()
    try:
        state = tx.state(study)
        if state.declared is None:
            return WorkspaceAudit(problems=problems, entries=entries)
        closed = [e.event for e in state.entries if isinstance(e.event, events.Frozen)]
        for check in (_declared, _versions, view.disagreements):
            problems += check(tx, state)
        problems += _runs(tx, state, closed)
    except (VerificationError, LookupError) as error:
        # A broken chain already explains why the entries no longer make a study.
        return WorkspaceAudit(problems=problems or [str(error)], entries=entries)
    return WorkspaceAudit(
        problems=problems, entries=entries, runs=len(closed), versions=len(state.versions)
    )


def _declared(tx: Reading, state: State) -> Iterator[str]:
    made = [e.event for e in state.entries if isinstance(e.event, events.Declared)]
    snapshots = {versions.code_location(e.experiment, e.declaration): e.declaration for e in made}
    for location, declaration in snapshots.items():
        for change in digests.differences(declaration.code, tx.files.listing(location)):
            yield f"the snapshot of the code in {location}: {change}"
    seals, vault = [history.seal(tx, seq) for seq in state.seals], Vault(tx.folder)
    for seal in seals:
        if not seal.custodian and (problem := vault.problem(seal.cipher, seal.recipient)):
            yield problem
    sealings = (entry for entry, _ in history.seals(tx).values())
    yield from custody.departures(state, custody.cards_of(state, sealings))
    measured = (e.event for e in state.entries if isinstance(e.event, events.Measured))
    blobs = {files.inventory for e in made for files in e.declaration.open_data.values()}
    blobs |= {s.target.inventory for s in seals}
    for digest in blobs | {event.environment for event in measured}:
        try:
            tx.blob(digest)
        except VerificationError as error:
            yield str(error)
    try:
        rounds = state.selection(score_files.reader(tx.files, state)).rounds
        if state.rounds != rounds[: len(state.rounds)]:
            yield "the recorded rounds are not those that the accepted results give"
    except VerificationError as error:
        yield f"the verdict cannot be computed again: {str(error).splitlines()[0]}"
    yield from final.departures(state)
    if not tx.is_frozen("experiment", state.experiment):
        yield "the MLflow experiment is no longer frozen"


def _versions(tx: Reading, state: State) -> Iterator[str]:
    for version in state.versions.values():
        stored = tx.files.listing(version.location)
        for change in digests.differences(version.files, stored):
            yield f"model version {version.key} in {version.location}: {change}"


def _runs(tx: Reading, state: State, closed: list[events.Frozen]) -> Iterator[str]:
    for event in closed:
        name = f"run {event.run_id}"
        name += f" ({event.cell})" if isinstance(event, events.Accepted) else ""
        stored = tx.files.listing(runs.location(state.experiment, event.run_id))
        if event.run_id in state.pruned:
            gone = digests.split_parts(event.files)["checkpoint"]
            stored = {f"model/{name}": digest for name, digest in gone.items()} | stored
        for change in digests.differences(event.files, stored):
            yield f"{name}: the file {change}"
        for change in run_content.changes(tx, event.run_id, event.shown):
            yield f"{name}: in MLflow, its {change}"
        if not tx.is_frozen("run", event.run_id):
            yield f"{name} is no longer frozen"
    known = {event.run_id for event in closed} | projection.parents(state).keys()
    posing = runs.tagged(tx, state.experiment, runs.KIND, "candidate")
    for key in ("sha256.checkpoint", "oneread.valid", "oneread.post_selection"):
        posing |= runs.tagged(tx, state.experiment, key)
    for run_id in sorted(posing - known):
        yield f"run {run_id} carries oneread's tags, but the ledger does not know it"
