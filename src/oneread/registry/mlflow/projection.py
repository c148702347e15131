"""What MLflow should show of a record, as pure functions. `mirror` writes and checks it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from oneread.protocol import final, gates
from oneread.protocol.certainty import Certainty
from oneread.protocol.declaration import SEARCH, TUNE, Cell
from oneread.protocol.events import Version
from oneread.protocol.score import Row, summarise, why_left_out
from oneread.protocol.state import Arm, State, arm_of
from oneread.protocol.verdict_words import CorrectedCertainty
from oneread.registry.mlflow import names
from oneread.registry.mlflow.runs import KIND, as_params, as_tag

STAGE = "oneread.stage"
_ALL_TRIALS: Arm = (TUNE, "trials", "")


@dataclass
class Parent:
    """The run that stands for a candidate, with its cells nested below."""

    arm: Arm
    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)


def labels(state: State) -> dict[str, str]:
    return {"oneread.simulated": "true"} if state.declaration.simulated else {}


def title(group: str, candidate: str) -> str:
    return candidate if group == SEARCH else f"{group}: {candidate}"


def parent_of(cell: Cell) -> Arm:
    """All trials share one parent, since each has a single run."""
    return _ALL_TRIALS if cell.group == TUNE else arm_of(cell)


def order(state: State) -> list[str]:
    """The finalists as the latest round ranks them, then the rest as discovery did."""
    rounds = state.rankings[-1:] + state.rankings[:1]
    return list(dict.fromkeys(s.candidate for round_ in rounds for s in round_.standings))


def selection_tags(sure: Certainty | None, candidate: str) -> dict[str, str]:
    """For the leader. `verify` compares them, so they hold no sentence that might be reworded."""
    if sure is None or sure.leader != candidate:
        return {}
    facts = {"verdict": sure.word, "separated": str(sure.separated).lower()}
    facts |= {"confidence": json.dumps(sure.confidence)}
    facts |= {"rivals": json.dumps(sure.rivals, ensure_ascii=False)}
    if isinstance(sure, CorrectedCertainty):
        facts |= {"covers": json.dumps(sure.covers), "within": json.dumps(sure.within)}
    return {f"oneread.{key}": as_tag(value) for key, value in facts.items()}


def parents(state: State, first_release: bool = False) -> dict[str, Parent]:
    """By run id. An arm that an amendment replaced keeps its run if it has results.
    With `first_release`, as that wrote them; a study keeps those until it next changes."""
    trained = (r.cell for r in state.results.values() if r.cell.group != TUNE)
    arms = state.arms | dict.fromkeys(map(arm_of, trained))
    metrics = _metrics(state)
    shown = state.rankings and not first_release
    sure = state.certainty(state.rankings[-1].number) if shown else None
    stages = {} if first_release else _stages(state)
    found = {}
    for arm in arms:
        group, name, _ = arm
        current = arm in state.arms
        tags = {KIND: "candidate", "oneread.candidate": name} | labels(state)
        if current and group == SEARCH:
            tags |= selection_tags(sure, name)
            tags |= {STAGE: stages[name]} if name in stages else {}
        found[state.run_id(*arm)] = Parent(
            arm=arm,
            name=title(group if current else "superseded", name),
            tags=tags | {"oneread.group": group if current else "superseded"},
            params=as_params(state.configs[arm].config),
            metrics=metrics.get(arm, {}),
        )
    if state.declaration.tuning or state.all_trials:
        tags = {KIND: "candidate", "oneread.group": TUNE} | labels(state)
        found[state.run_id(*_ALL_TRIALS)] = Parent(_ALL_TRIALS, title(*_ALL_TRIALS[:2]), tags, {})
    return found


def _stages(state: State) -> dict[str, str]:
    """Of the finalists, by name."""
    versions = [*(state.finalists or []), *([state.lock.version] if state.lock else [])]
    return {version.cell.candidate: state.stage_of(version) for version in versions}


def _metrics(state: State) -> dict[Arm, dict[str, float]]:
    """From closed rounds and concluded comparisons only, so one result does not change them."""
    pools: dict[tuple[str, str], list[Row]] = {}
    metrics: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    rows, score = state.rows(), state.declaration.score
    for round_ in state.rankings:
        for name in round_.pool:
            seen = (rows[name, seed] for seed in round_.seeds_of(name))
            pools[SEARCH, name] = [row for row in seen if why_left_out(row, score) is None]
        for place, standing in enumerate(round_.standings, 1):
            # Each round has its own pool of z-scores, so each has columns of its own.
            values = {"rank": place, "composite": standing.composite}
            values["composite_sd"] = standing.composite_sd or 0.0
            metrics[SEARCH, standing.candidate] |= {
                f"round{round_.number}.{key}": float(value) for key, value in values.items()
            }
    for place, name in enumerate(order(state), 1):
        metrics[SEARCH, name]["rank"] = float(place)
    for comparison in state.all_comparisons:
        if comparison.name in state.concluded or (
            state.gated and comparison is state.declaration.gate
        ):
            for row in (result.row for result in state.valid(comparison.group)):
                if row.seed in state.declaration.seeds.numbers(comparison.seeds):
                    pools.setdefault((comparison.group, row.candidate), []).append(row)
    for place_, pool in pools.items():
        metrics[place_]["valid_seeds"] = float(len(pool))
        for name, (mean, sd) in summarise(pool).items():
            metrics[place_] |= {name: mean} | ({} if sd is None else {f"{name}.sd": sd})
    return {arm: metrics[arm[:2]] for arm in state.arms}


def version_tags(state: State, version: Version, first_release: bool = False) -> dict[str, str]:
    tags = labels(state) | {f"sha256.{part}": digest for part, digest in version.digests.items()}
    facts = {
        "stage": state.stage_of(version),
        "candidate": version.cell.candidate,
        "seed": str(version.cell.seed),
    }
    trained_with = state.results[version.cell.key].digests["code"]
    if trained_with != version.digests["code"]:
        facts["trained_with_code"] = trained_with
    if state.amendments:
        facts["amendments"] = "; ".join(a.reason or "" for a in state.amendments)
    verdicts = [v for c in state.concluded.values() if version in c.versions for v in c.verdicts]
    if state.lock and version in state.lock.versions:
        verdicts = state.lock.verdicts
        if not first_release:
            verdicts = gates.qualified(state, verdicts)
        facts |= {"override": state.lock.override} if state.lock.override else {}
    for verdict in verdicts:
        word = gates.outcome(verdict, "overridden")
        facts[f"gate.{verdict.gate.replace(' ', '_')}"] = (
            f"{word}: {verdict.note or verdict.detail}"
        )
    if state.finalists and version == state.finalists[0] and not first_release:
        tags |= selection_tags(state.certainty(), version.cell.candidate)
    if result := state.evaluations.get(version.key):
        facts |= {
            f"target.{names.metric_key(name)}": repr(value)
            for name, value in result.metrics.items()
        }
        facts["post_selection"] = str(result.post_selection).lower()
    facts |= _headlines(state, version)
    return tags | {f"oneread.{key}": as_tag(value) for key, value in facts.items()}


def _headlines(state: State, version: Version) -> dict[str, str]:
    """A version's results on further targets and, under `final: all`, those over all seeds."""
    figures, facts = {}, {}
    for target in state.declaration.targets:
        prefix = f"targets.{target}" if target else "target"
        if target and (result := state.evaluations.get(version.key_on(target))):
            figures[prefix] = result.metrics
            facts[f"post_selection.{target}"] = str(result.post_selection).lower()
        summary = final.headline(state.results_on(target))
        if summary and summary.sd and state.lock and version == state.lock.version:
            figures |= {f"{prefix}_mean": summary.metrics, f"{prefix}_sd": summary.sd}
    for prefix, metrics in figures.items():
        facts |= {names.metric_key(f"{prefix}.{name}"): repr(v) for name, v in metrics.items()}
    return {key[:240]: value for key, value in facts.items()}


def aliases(state: State, with_selected: bool) -> dict[str, int]:
    """On the study's own model. A comparison's model has many Locked versions, and no alias."""
    if state.lock is None:
        return {}
    stage = names.EVALUATED if state.result else names.LOCKED
    given = [stage, names.SELECTED] if with_selected else [stage]
    return dict.fromkeys(given, state.lock.version.number)
