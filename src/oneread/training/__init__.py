"""The built-in `forecast` task: an action-conditioned JEPA for a machine's sensors.

A study runs a snapshot of this package under another name, so it imports itself relatively and,
of oneread, only `oneread.task`. Each hook imports what it needs when called: most need no torch.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneread.task import Audit, Dataset, Evaluation, Planning, Prediction, Trial

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "check",
    "draft",
    "episodes",
    "evaluate",
    "fingerprints",
    "gate_arms",
    "gate_verdicts",
    "identity",
    "odd_units",
    "plan",
    "predict",
    "resolution",
    "resolve",
    "train",
]


def resolve(config: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Validate a candidate and the `data:` block, and fill in the candidate's defaults."""
    from .config import parse_config
    from .data.spec import parse_spec

    parse_spec(data)
    return parse_config(config).model_dump(mode="json")


def identity(config: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """What the reproducibility contract asks to be said of this model's results."""
    from . import identities

    return identities.identity(config, data)


def gate_arms(base: dict[str, Any], data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The A/B/C experiment that runs before the search, as overrides on `base`."""
    from . import gate

    return gate.arms()


def gate_verdicts(results: dict[str, list[dict[str, Any]]]) -> list[tuple[str, bool | None, str]]:
    """The name, outcome and detail of each check, from each arm's results by seed."""
    from . import gate

    return gate.verdicts(results)


def check(dataset: Dataset) -> Audit:
    """Audit the source. Raises InputError where a search on it would be unsound."""
    from . import audit

    return audit.check(dataset)


def resolution(runs: int) -> str:
    """How little a test on this many target runs can resolve."""
    from . import audit_report

    return audit_report.resolution(runs)


def fingerprints(dataset: Dataset) -> list[list[str]]:
    """Each session's digests. Two sets of files that share one share a recording."""
    from . import sides

    return sides.fingerprints(dataset)


def odd_units(source: Dataset, target: Dataset) -> list[str]:
    """The channels whose scale on the target is more than five times off the source's."""
    from . import sides

    return sides.odd_units(source, target)


def draft(file: Path, encoding: str | None = None) -> str:
    """A commented `data:` block for files like this one, as YAML."""
    from .data import drafting

    return drafting.draft(file, encoding)


def train(trial: Trial) -> dict[str, float]:
    """Pretrain, fine-tune and validate one candidate on one seed."""
    from . import cell

    return cell.train(trial)


def evaluate(evaluation: Evaluation) -> dict[str, float]:
    """Score the shared sensors of the target or, in a rehearsal, of the source's test split."""
    from . import evaluation as scoring

    return scoring.evaluate(evaluation)


def predict(prediction: Prediction) -> "pd.DataFrame":
    """Forecast from the end of each session in a file or DataFrame, in physical units."""
    from . import prediction as forecasting

    return forecasting.predict(prediction)


def plan(planning: Planning) -> dict[str, Any]:
    """Actions that lead from the end of a log toward a goal, and the forecast under them."""
    from .planning import request

    return request.plan(planning)


def episodes(planning: Planning) -> list[dict[str, Any]]:
    """Closed-loop control of the simulated source machine: a row per interface and episode."""
    from .planning import closed_loop

    return closed_loop.episodes(planning)
