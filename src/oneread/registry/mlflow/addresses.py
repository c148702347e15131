"""Where a study's page and MLflow's pages are, below the server's address."""

from urllib.parse import quote

STUDIES = "/studies"
VIEW_KEY = "oneread"
"""The name of a study's saved view."""
_CLASSIC = "workflowType=machine_learning"  # without this, MLflow opens its GenAI view


def study(name: str) -> str:
    return f"{STUDIES}/{quote(name, safe='')}"


def candidates(experiment: int) -> str:
    return f"/#/experiments/{experiment}/runs?{_CLASSIC}&viewStateShareKey={VIEW_KEY}"


def run(experiment: int, run_id: str) -> str:
    return f"/#/experiments/{experiment}/runs/{run_id}"


def version(model: str, number: int) -> str:
    return f"/#/models/{quote(model, safe='')}/versions/{number}"
