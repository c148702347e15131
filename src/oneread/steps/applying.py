"""Using the locked model: predictions, plans and closed-loop episodes. The vault stays shut."""

import contextlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oneread.errors import InputError, Refused
from oneread.platform import digests, disk, fileset, waiting
from oneread.platform.fileset import expand_home
from oneread.platform.words import count, some
from oneread.protocol import events
from oneread.registry.mlflow import runs
from oneread.reporting.table import Table
from oneread.reporting.views import planning
from oneread.runtime import predictions
from oneread.runtime.hooks import Plan, Predict
from oneread.runtime.pool import Pool
from oneread.steps import drafting, machine
from oneread.steps.target import evaluator
from oneread.steps.workspace import run_store
from oneread.steps.workspace.session import Session
from oneread.task import Planning


def predict(session: Session, inputs: Any, out: Path | None) -> Any:
    import pandas as pd

    version = _locked(session).version
    if isinstance(inputs, str | Path):
        inputs = _not_the_target(session, Path(inputs))
    elif isinstance(inputs, pd.DataFrame):
        _refuse_target_rows(session, inputs)
    source = session.registry.declarations.inventory(session.state().declaration.source.inventory)
    tables = predictions.table_format(list(source.files)) or predictions.CSV
    with Pool(drafting.model_setup(session), machine.slots(session, 1, None)) as pool:
        (plots := pool.folder / "out").mkdir()
        model = evaluator.fetch(session.registry, version, pool.folder)
        result = pool.run(Predict(model, inputs, plots if out else None, tables))
        if out:
            shutil.copytree(plots, out, dirs_exist_ok=True)
    return result


def plan(
    session: Session,
    state: Path,
    goal: Mapping[str, float],
    limits: Mapping[str, tuple[float, float]],
    interface: str | None,
) -> Any:
    version = _locked(session).version
    request = {"state": _not_the_target(session, state), "interface": interface}
    with Pool(drafting.model_setup(session), machine.slots(session, 1, None)) as pool:
        model = evaluator.fetch(session.registry, version, pool.folder)
        return pool.run(Plan("plan", model, request | {"goal": dict(goal), "limits": dict(limits)}))


def episodes(session: Session, number: int, interface: str | None, slots: list[str]) -> Table:
    """On the winner's first valid training seeds, each with every evaluation seed."""
    winner, state = _locked(session).version.cell.candidate, session.state()
    if number < 1:
        raise InputError("Run at least one episode.")
    valid = [r for r in state.valid() if r.cell.candidate == winner]
    rows: list[dict[str, Any]] = []
    with Pool(drafting.model_setup(session), slots) as pool:
        jobs = []
        for result in valid[: Planning.CHECKPOINTS]:
            folder, location = (
                pool.folder / result.run_id,
                runs.location(state.experiment, result.run_id),
            )
            run_store.download(session.registry, location, list(result.files), folder)
            if changed := digests.differences(result.files, disk.folder_digests(folder)):
                raise Refused(
                    f"{result.cell} is not as accepted: {some(changed)}. Run `oneread verify`."
                )
            for seed in Planning.SEEDS:
                request = {"interface": interface, "seed": seed, "episodes": number}
                place = {
                    "train_seed": result.cell.seed,
                    "eval_seed": seed,
                    "checkpoint": result.digests["checkpoint"],
                }
                jobs.append((place, Plan("episodes", folder, request)))
        with session.progress.bar(
            f"Running {count(len(jobs), 'set')} of episodes", len(jobs), "sets"
        ) as advance:
            for place, future in [(place, pool.submit(job)) for place, job in jobs]:
                rows += [place | row for row in waiting.result(future)]
                advance(1)
    table = Table.of(rows, "interface", "train_seed", "eval_seed", "episode")
    files, note = {planning.EPISODES: table.csv().encode()}, planning.summary(table.rows).markdown()
    topic = planning.topic(state)
    session.registry.ledger.publish(
        state.study, topic, "Planning episodes (simulated)", note, files
    )
    return table


def _locked(session: Session) -> events.Locked:
    if (lock := session.state().lock) is None:
        raise Refused(
            "Only the locked model is applied, and there is none. Run `oneread run` first."
        )
    return lock


def _not_the_target(session: Session, path: Path) -> Path:
    """Predicting on a target's file would be a read that the ledger never saw."""
    path = expand_home(path).absolute()
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if unread := _unread_marks(session):
        for file in fileset.find([str(path)], path.parent, "input").paths:
            if file.is_file() and disk.file_digest(file) in unread:
                raise _target_refusal(file.name)
    return path


def _refuse_target_rows(session: Session, rows: Any) -> None:
    from oneread.steps.tables.frames import Frame

    with contextlib.suppress(InputError):  # what Parquet cannot hold was never sealed
        if (unread := _unread_marks(session)) and unread & set(Frame.of(rows, "inputs").marks):
            raise _target_refusal("This DataFrame")


def _unread_marks(session: Session) -> frozenset[str]:
    state, inventory = session.state(), session.registry.declarations.inventory
    unread = [held for key, held in state.declaration.targets.items() if not state.results_on(key)]
    return frozenset().union(*(inventory(held.files.inventory).marks for held in unread))


def _target_refusal(what: str) -> Refused:
    return Refused(
        f"{what} is part of the held-out target, which has not been read yet.\n"
        "Run `oneread evaluate` first, or use other data."
    )
