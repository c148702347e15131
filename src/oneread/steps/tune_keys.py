"""What a study file's `tune:` amounts to, once its score is known."""

from oneread.platform.settings import Score, directed
from oneread.platform.study_file import StudyFile
from oneread.platform.words import listing, nearest
from oneread.protocol.declaration import Tuning
from oneread.reporting.views import directions


def to_declare(file: StudyFile, score: Score) -> Tuning | None:
    if not file.settings.space:
        return None
    prune, prune_higher = _pruning(file, score)
    return Tuning(
        **file.settings.tune.model_dump(include={"trials", "finalists", "sampler", "seed"}),
        space=file.settings.space,
        metric=_metric(file, score),
        prune=prune,
        prune_higher=prune_higher,
    )


def _metric(file: StudyFile, score: Score) -> str:
    weighted = [name for name, weight in score.weights.items() if weight]
    named = file.settings.tune.metric
    if named in weighted or (named is None and len(weighted) == 1):
        return named or weighted[0]
    if named:
        message = f"`tune.metric` must have a weight in the score. {nearest(named, weighted)}"
        raise file.document.error(("tune", "metric"), message)
    raise file.document.error(
        ("tune",) if "tune" in file.document.data else ("space",),
        f"trials are ranked by one metric, and the score has {listing(weighted)}. Name one, as "
        f"in `tune: {{metric: {weighted[0]}}}`.",
    )


def _pruning(file: StudyFile, score: Score) -> tuple[str | None, bool]:
    """The curve, and whether higher is better on it."""
    if file.settings.tune.prune is None:
        return None, False
    given, higher = directed(file.settings.tune.prune)
    if higher is None:
        higher = directions.higher_by_score(given, score.weights)
    if higher is None:
        raise file.document.error(
            ("tune", "prune"),
            f"neither the score nor the name says which way `{given}` is better. Write "
            f"`prune: {{{given}: lower}}` or `prune: {{{given}: higher}}`.",
        )
    return given, higher


def warnings(file: StudyFile, score: Score) -> list[str]:
    if not (file.settings.space and any(score.penalties.values())):
        return []
    return [
        "Trials are ranked by one metric. The score's penalties count only among the finalists."
    ]
