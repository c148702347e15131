"""What MLflow should show of a record, as pure functions. `mirror` writes and checks it."""

from collections import defaultdict
from dataclasses import dataclass, field

from oneread.platform.declaration import SEARCH
from oneread.registry import names
from oneread.registry.events import Version
from oneread.registry.record import Arm, Record, arm_of
from oneread.registry.runs import KIND, as_params, as_tag
from oneread.search.score import Row, summarise, why_left_out


@dataclass
class Parent:
    """The run that stands for a candidate, with its cells nested below."""

    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)


def labels(record: Record) -> dict[str, str]:
    return {"oneread.simulated": "true"} if record.declaration.simulated else {}


def title(group: str, candidate: str) -> str:
    return candidate if group == SEARCH else f"{group}: {candidate}"


def order(record: Record) -> list[str]:
    """The finalists as the latest round ranks them, then the rest as discovery did."""
    rounds = record.rounds[-1:] + record.rounds[:1]
    return list(dict.fromkeys(s.candidate for round_ in rounds for s in round_.standings))


def parents(record: Record) -> dict[str, Parent]:
    """By run id. An arm that an amendment replaced keeps its run if it has results."""
    arms = record.arms | {arm_of(r.cell): None for r in record.results.values()}
    metrics = _metrics(record)
    found = {}
    for arm in arms:
        group, name, _ = arm
        current = arm in record.arms
        tags = {KIND: "candidate", "oneread.candidate": name} | labels(record)
        found[record.run_id(*arm)] = Parent(
            name=title(group if current else "superseded", name),
            tags=tags | {"oneread.group": group if current else "superseded"},
            params=as_params(record.configs[arm].config),
            metrics=metrics.get(arm, {}),
        )
    return found


def _metrics(record: Record) -> dict[Arm, dict[str, float]]:
    """From closed rounds and concluded comparisons only, so one result does not change them."""
    pools: dict[tuple[str, str], list[Row]] = {}
    own: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    rows, score = record.rows(), record.declaration.score
    for round_ in record.rounds:
        for name in round_.pool:
            seen = (rows[name, seed] for seed in range(round_.seeds))
            pools[SEARCH, name] = [row for row in seen if why_left_out(row, score) is None]
        for place, standing in enumerate(round_.standings, 1):
            # Each round has its own pool of z-scores, so each has columns of its own.
            values = {"rank": place, "composite": standing.composite}
            values["composite_sd"] = standing.composite_sd or 0.0
            own[SEARCH, standing.candidate] |= {
                f"round{round_.number}.{key}": float(value) for key, value in values.items()
            }
    for place, name in enumerate(order(record), 1):
        own[SEARCH, name]["rank"] = float(place)
    for comparison in record.all_comparisons:
        if comparison.name in record.concluded or (
            record.gated and comparison is record.declaration.gate
        ):
            for row in (result.row for result in record.valid(comparison.group)):
                if row.seed < comparison.seeds:
                    pools.setdefault((comparison.group, row.candidate), []).append(row)
    for place_, pool in pools.items():
        own[place_]["valid_seeds"] = float(len(pool))
        for name, (mean, sd) in summarise(pool).items():
            own[place_] |= {name: mean} | ({} if sd is None else {f"{name}.sd": sd})
    return {arm: own[arm[:2]] for arm in record.arms}


def version_tags(record: Record, version: Version) -> dict[str, str]:
    tags = labels(record) | {f"sha256.{part}": digest for part, digest in version.digests.items()}
    own = {
        "stage": record.stage_of(version),
        "candidate": version.cell.candidate,
        "seed": str(version.cell.seed),
    }
    trained_with = record.results[version.cell.key].digests["code"]
    if trained_with != version.digests["code"]:
        own["trained_with_code"] = trained_with
    if record.amendments:
        own["amendments"] = "; ".join(a.reason or "" for a in record.amendments)
    verdicts = [v for c in record.concluded.values() if version in c.versions for v in c.verdicts]
    if record.lock and version == record.lock.version:
        verdicts = record.lock.verdicts
        own |= {"override": record.lock.override} if record.lock.override else {}
    for verdict in verdicts:
        word = "passed" if verdict.passed else "overridden"
        own[f"gate.{verdict.gate.replace(' ', '_')}"] = f"{word}: {verdict.detail}"
    if result := record.evaluations.get(version.key):
        own |= {f"target.{name}": repr(value) for name, value in result.metrics.items()}
        own["post_selection"] = str(result.post_selection).lower()
    return tags | {f"oneread.{key}": as_tag(value) for key, value in own.items()}


def aliases(record: Record) -> dict[str, int]:
    """On the study's own model. A comparison's model has many Locked versions, and no alias."""
    if record.lock is None:
        return {}
    return {names.EVALUATED if record.result else names.LOCKED: record.lock.version.number}
