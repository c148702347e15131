"""The saved view that opens MLflow's UI on a study's candidates, in rank order, with charts."""

import json

from oneread.protocol.state import State
from oneread.registry.mlflow.names import metric_key

KEY = "oneread"
_MOST_METRICS = 6  # a tag holds 5,000 characters


def path(experiment: int) -> str:
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={KEY}"


def tags(state: State) -> dict[str, str]:
    weights = [metric_key(name) for name in state.declaration.score.weights if len(name) < 60]
    shown = weights[:_MOST_METRICS]
    rounds = state.rankings[:1] + state.rankings[1:][-2:]
    composites = [f"round{round_.number}.composite" for round_ in reversed(rounds)]
    columns = ["rank", "valid_seeds", *composites]
    columns += [name + suffix for name in shown[:2] for suffix in ("", ".sd")]
    charts = [
        {"uuid": f"chart{i}", "type": "BAR", "metricKey": name, "metricSectionId": KEY}
        | {"runsCountToCompare": 20, "deleted": False, "isGenerated": False}
        for i, name in enumerate(composites + shown)
    ]
    view = {
        # MLflow nests runs only when it sorts by start time, so the parents start in rank order.
        "orderByKey": "attributes.start_time",
        "orderByAsc": True,
        "selectedColumns": [f"metrics.`{name}`" for name in columns],
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": KEY, "name": "Candidates", "display": True, "isReordered": True}
            | {"deleted": False, "isGenerated": False}
        ],
    }
    return {
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{KEY}": json.dumps(view, separators=(",", ":")),
    }
