"""Studies that e36bd22 left unfinished go on to the results that it would have given."""

import pytest

from tests.compat.studies import fixture_identity, open_fixture, read_golden, result_of

pytestmark = pytest.mark.slow
RESULTS = read_golden("fixture_results")


def test_a_search_that_was_killed_resumes(tmp_path):
    study = open_fixture("stopped", tmp_path)
    accepted = set(study.runs()["run_id"])
    assert len(accepted) == 3
    # On the host that left the lease, it is taken over whatever the clock says.
    with fixture_identity():
        study.run(evaluate=True, workers=1)
    runs = study.runs()
    assert accepted < set(runs["run_id"])
    found_scratch = runs[runs["resumed"] == 1]
    assert found_scratch[["candidate", "seed"]].to_numpy().tolist() == [["B", 1]]
    assert result_of(study) == RESULTS["stopped"]
    assert study.verify().unchecked == []


def test_a_locked_study_is_read(tmp_path):
    study = open_fixture("locked", tmp_path)
    assert (study.status().stage, study.status().openings) == ("Locked", 0)
    study.evaluate()
    assert result_of(study) == RESULTS["locked"]
    assert study.verify().unchecked == []


def test_a_locked_forecast_study_is_read_with_its_code_snapshot(tmp_path):
    study = open_fixture("forecast", tmp_path)
    assert (study.status().stage, study.status().openings) == ("Locked", 0)
    study.run(evaluate=True, workers=1, device="cpu")
    expected = dict(RESULTS["forecast"])
    for name in ("target", "source_test"):  # torch's arithmetic differs between CPUs
        expected[name] = pytest.approx(expected[name], rel=1e-3, abs=2e-3)
    assert result_of(study) == expected
    assert study.verify().unchecked == []
