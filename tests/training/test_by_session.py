import numpy as np
import pandas as pd
import pytest

from oneread import training
from oneread.task import Evaluation
from oneread.training.by_session import shares
from oneread.training.metrics import Errors
from tests.training import logs


def test_a_groups_score_is_its_influence_on_the_pooled_figure():
    generator = np.random.default_rng(0)
    truths = [generator.normal(0, 1 + n % 3, (10 + n, 2, 2)) for n in range(60)]
    groups = {str(n): Errors.of(truth, 0 * truth) for n, truth in enumerate(truths)}
    found, pooled = shares(groups, "rmse"), sum(groups.values(), Errors.none()).rmse
    assert np.mean(list(found.values())) == pytest.approx(pooled)
    without = sum((errors for name, errors in groups.items() if name != "20"), Errors.none()).rmse
    assert found["20"] - pooled == pytest.approx(60 * (pooled - without), rel=0.05)


def test_train_and_evaluate_report_by_validation_session(source, tmp_path):
    source = source | {"data": source["data"] | {"split": {"val": 0.4, "test": 0.1}}}
    model, units, config = tmp_path / "model", tmp_path / "units.csv", {"model": "ridge"}
    metrics = logs.train(source, model, config, units=units)
    table = pd.read_csv(units, index_col="session")
    assert (len(table), "long_horizon_rmse" in table) == (3, False)
    assert table.mean().to_dict() == pytest.approx({name: metrics[name] for name in table})
    assert table["clean_rmse"].nunique() == 3

    given = {"config": training.resolve(config, source["data"]), "seed": 0, "out": tmp_path}
    metrics = training.evaluate(
        Evaluation(**source, **given, model=model, rehearsal=False, side="validation", units=units)
    )
    table = pd.read_csv(units, index_col="session")
    assert (len(table), table["rmse"].mean()) == (8, pytest.approx(metrics["rmse"]))
