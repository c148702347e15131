"""The saved view that opens MLflow's UI on a study's candidates, in rank order, with charts."""

import json

from oneread.protocol.declaration import SEARCH
from oneread.protocol.state import State
from oneread.registry.ledger.transaction import Writing
from oneread.registry.mlflow import names, projection, runs, tables
from oneread.registry.mlflow.addresses import VIEW_KEY

SHORTLIST = "oneread_shortlist"
"""A tag that only the view's filter reads. It is outside the record, so frozen runs can take it."""
_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"
_FIRST_LOAD = 100
"""How many runs MLflow's table asks for."""
_MOST_METRICS = 5  # a tag holds 5,000 characters


def write(tx: Writing, state: State) -> None:
    listed, tagged = shortlist(state), runs.tagged(tx, state.experiment, SHORTLIST)
    for run_id in tagged - set(listed):
        runs.remove_tag(tx, run_id, SHORTLIST)
    for run_id in set(listed) - tagged:
        runs.set_tags(tx, run_id, {SHORTLIST: "yes"})
    tag = tables.experiment_tags.c
    for key, value in tags(state, filtered=bool(listed)).items():
        this_tag = (tag.experiment_id == state.experiment) & (tag.key == key)
        tx.connection.execute(tables.experiment_tags.delete().where(this_tag))
        row = {"experiment_id": state.experiment, "key": key, "value": value}
        tx.connection.execute(tables.experiment_tags.insert(), row)


def shortlist(state: State) -> list[str]:
    """The runs that MLflow's first load should hold, where it cannot hold all: the result, the
    finalists with their seeds, and then the best of the other candidates."""
    others = len(state.configs) + len(state.published) + len(state.evaluations)
    if not state.finalists or len(state.results) + others <= _FIRST_LOAD:
        return []
    parents = {arm[1]: state.run_id(*arm) for arm in state.arms if arm[0] == SEARCH}
    ranked = projection.order(state)
    seeds: dict[str, list[str]] = {name: [] for name in ranked[: state.declaration.top]}
    for result in state.accepted():
        if result.cell.candidate in seeds:
            seeds[result.cell.candidate].append(result.run_id)
    wanted = [state.result.run_id] if state.result else []
    for name in ranked:
        wanted += [parents[name], *seeds.get(name, [])]
    return wanted[:_FIRST_LOAD]


def tags(state: State, filtered: bool) -> dict[str, str]:
    weights = [names.metric_key(name) for name in state.declaration.score.weights if len(name) < 60]
    shown = weights[:_MOST_METRICS]
    rounds = state.rankings[:1] + state.rankings[1:][-2:]
    composites = [f"round{round_.number}.composite" for round_ in reversed(rounds)]
    further = [name + suffix for name in shown[:2] for suffix in ("", ".sd")]
    if len(state.declaration.score.metrics) == 1 and shown:  # the composite would add nothing
        leading, further, composites = ["rank", *further], [], []
    else:
        leading = ["rank", *composites[:1], *(f"{name}_sd" for name in composites[:1])]
    further += ["valid_seeds", *composites[1:]]
    columns = [f"metrics.`{name}`" for name in leading] + [f"tags.`{projection.STAGE}`"]
    columns += [f"metrics.`{name}`" for name in further]
    widths = {f"metrics.`{name}`": 30 + 7 * len(name) for name in leading}
    charts = [
        {"uuid": f"chart{i}", "type": "BAR", "metricKey": name, "metricSectionId": VIEW_KEY}
        | {"runsCountToCompare": 20, "deleted": False, "isGenerated": False}
        for i, name in enumerate(composites + shown)
    ]
    view = {
        # MLflow nests runs only when it sorts by start time, so the parents start in rank order.
        "orderByKey": "attributes.start_time",
        "orderByAsc": True,
        "searchFilter": f"tags.{SHORTLIST} = 'yes'" if filtered else "",
        "selectedColumns": columns,
        "columnOrder": ["attributes.`Run Name`", *columns],
        "columnWidths": widths,
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": VIEW_KEY, "name": "Candidates", "display": True, "isReordered": True}
            | {"deleted": False, "isGenerated": False}
        ],
    }
    return {
        "mlflow.experimentKind": "custom_model_development",
        _TAG: json.dumps(view, separators=(",", ":"), ensure_ascii=False),
    }
