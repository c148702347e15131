"""The Markdown that MLflow shows above a study's experiment, candidates, model and versions.

Each is written only where there is no description, so what a user wrote or cleared stays.
"""

import re
from urllib.parse import urlencode

import sqlalchemy as sa

from oneread.platform.values import changed_settings
from oneread.protocol.declaration import SEARCH
from oneread.protocol.state import Arm, State
from oneread.registry.ledger.transaction import Writing
from oneread.registry.mlflow import addresses, names, runs, tables

_MOST_SETTINGS, _MOST_CHARACTERS = 20, 150
_RANK = re.compile(r"(★ LEADER|Finalist, rank \d+|Another seed of the leader)\.")


def describe_runs(tx: Writing, state: State) -> None:
    tag = tables.experiment_tags.c
    of_study = sa.select(1).where(tag.experiment_id == state.experiment, tag.key == names.NOTE)
    if not tx.connection.scalar(of_study):
        row = {"experiment_id": state.experiment, "key": names.NOTE, "value": _link(state)}
        tx.connection.execute(tables.experiment_tags.insert(), row)
    described = runs.tagged(tx, state.experiment, names.NOTE)
    for arm in state.arms:
        if (run_id := state.run_id(*arm)) not in described:
            runs.set_tags(tx, run_id, {names.NOTE: of_candidate(state, arm)})


def describe_models(tx: Writing, state: State) -> None:
    _describe_finalists(tx, state)
    for table in (tables.models, tables.versions):
        for model in {state.study} | {version.model for version in state.versions.values()}:
            text = _of_model(state) if model == state.study else _of_comparison(state)
            without = table.update().where(table.c.name == model, table.c.description.is_(None))
            tx.connection.execute(without.values(description=text))


def _describe_finalists(tx: Writing, state: State) -> None:
    """Each description starts with the version's rank, since MLflow's list shows the first line.
    An amendment changes that, unless a user has edited the description."""
    first = 0 if state.refit else 1  # a refit's version stands before the finalists
    ranks = {v.number: f"Finalist, rank {n}." for n, v in enumerate(state.finalists or [], first)}
    ranks |= {v.number: "★ LEADER." for v in (state.finalists or [])[:1]}
    ranks |= {v.number: "Another seed of the leader." for v in state.other_seeds}
    version, rest = tables.versions.c, f"\n\n{_of_model(state)}"
    query = sa.select(version.version, version.description).where(version.name == state.study)
    for number, old in tx.connection.execute(query).all():
        new = ranks.get(number, "Withdrawn by an amendment.") + rest
        is_ours = old is None or (old.endswith(rest) and _RANK.fullmatch(old.removesuffix(rest)))
        if is_ours and old != new:
            this = tables.versions.update().where(
                version.name == state.study, version.version == number
            )
            tx.connection.execute(this.values(description=new))


def of_candidate(state: State, arm: Arm) -> str:
    group, name, _ = arm
    changes = list(changed_settings(state.declaration.base, state.arms[arm].settings).items())
    # Indented, they are a block of code, in which nothing is read as Markdown or HTML.
    lines = [
        "    " + " ".join(f"{key}: {value}".split())[:_MOST_CHARACTERS]
        for key, value in changes[:_MOST_SETTINGS]
    ]
    if len(changes) > _MOST_SETTINGS:
        lines.append(f"    and {len(changes) - _MOST_SETTINGS} more, which the parameters list")
    text = "Declared as `base`, unchanged."
    if lines:
        text = "Declared with these changes from `base`:\n\n" + "\n".join(lines)
    links = _link(state)
    if group == SEARCH:
        beside = f"{addresses.study(state.study)}?{urlencode({'b': name})}#pair"
        links += f" [Put this candidate beside the leader]({beside})."
    return f"{text}\n\n{links}"


def _of_model(state: State) -> str:
    return (
        "The versions are the study's finalists. To lock the leader, run `oneread lock`, or give "
        f"its version the alias `{names.LOCKED}`. Both pass the same gates.\n\n{_link(state)}"
    )


def _of_comparison(state: State) -> str:
    return f"The versions are a comparison's models, outside the ranking.\n\n{_link(state)}"


def _link(state: State) -> str:
    return f"[The study's page]({addresses.study(state.study)}) has the leader and any failures."
