"""Stored studies verify, and unfinished ones go on to the results that they would have had."""

import contextlib
import json
import sqlite3
import tarfile

import pytest

from oneread import Study, answer
from oneread.reporting.release.bundle import MANIFEST
from oneread.steps.verifying import verify_release
from tests.compat.studies import (
    FIXTURES,
    edit_study,
    fixture_identity,
    open_fixture,
    read_golden,
    result_of,
)
from tests.support.lab import cli
from tests.support.releases import run_checker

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


@pytest.mark.parametrize("own", [None, "selected", "Selected"])
def test_a_locked_study_gains_the_alias_selected_unless_its_user_took_it(tmp_path, own):
    from mlflow import MlflowClient

    study = open_fixture("locked", tmp_path)
    if own:  # the stored triggers allow this, until the workspace is next opened
        with contextlib.closing(sqlite3.connect(study.workspace / "oneread.db")) as database:
            insert = "INSERT INTO registered_model_aliases (name, alias, version) VALUES (?, ?, 2)"
            database.execute(insert, ("locked", own))
            database.commit()
    study.verify()
    uri = study.evaluate().tracking_uri
    study.verify()
    client = MlflowClient(uri, uri)
    expected = {own: 2} if own else {"selected": 1}
    assert client.get_registered_model("locked").aliases == {"target-evaluated": 1} | expected
    if own:
        client.delete_registered_model_alias("locked", own)
        study.verify()


def test_a_locked_forecast_study_is_read_with_its_code_snapshot(tmp_path):
    study = open_fixture("forecast", tmp_path)
    assert (study.status().stage, study.status().openings) == ("Locked", 0)
    study.run(evaluate=True, workers=1, device="cpu")
    expected = dict(RESULTS["forecast"])
    for name in ("target", "source_test"):  # torch's arithmetic differs between CPUs
        expected[name] = pytest.approx(expected[name], rel=1e-3, abs=2e-3)
    assert result_of(study) == expected
    assert study.verify().unchecked == []


@pytest.mark.parametrize(("final", "seeds"), [("all", [0, 1, 2]), ("refit", [0])])
def test_races_on_named_targets_and_their_releases_verify(tmp_path, final, seeds):
    with tarfile.open(FIXTURES / "final-0002.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    study = Study.open(final, tmp_path / "final/.oneread")
    status = study.status()
    assert (status.locked_seeds, list(status.targets)) == (seeds, ["first", "again"])
    assert status.intervals["middle"] == (0.5, 2.75)
    study.verify()
    verify_release(tmp_path / f"release-{final}", None)


def test_a_card_a_request_and_an_answer_still_fit_each_other(tmp_path):
    with tarfile.open(FIXTURES / "custody-0002.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    theirs, again = tmp_path / "custodian", tmp_path / "again.json"
    assert not answer(tmp_path / "author/request.zip", again, theirs / "workspace").opened
    assert again.read_bytes() == (theirs / "answer.json").read_bytes()
    study = Study.open(tmp_path / "author", quiet=True)
    assert study.evaluate(answer=again).target == {"error": 2, "rows": 9}
    study.verify(theirs / "card.json")
    verify_release(tmp_path / "release", None, [theirs / "card.json"])


def test_a_locked_paper_with_a_tuned_method_is_read_and_its_release_verifies(tmp_path):
    with tarfile.open(FIXTURES / "paper-0002.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    paper = Study.open(tmp_path / "paper", quiet=True)
    assert len(paper.member("tuned", "one").runs(group="tune")) == 3
    paper.run(evaluate=True, workers=1)
    assert paper.verify().unchecked == []
    table = paper.table()
    assert table.mean_rank == {"plain": 1, "tuned": 2}
    assert not any(cell.post_selection for cell in table.cells)
    released = json.loads((tmp_path / "release/table.json").read_text())
    assert json.loads(table.model_dump_json())["cells"] == released["cells"]
    assert run_checker(tmp_path / "release").returncode == 0
    assert json.loads(cli(tmp_path, "verify", "release", "--json").stdout)["verified"]


def unpack(name, folder):
    with tarfile.open(FIXTURES / f"{name}-71dfdf4.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    verify_release(folder / "release", None)
    return Study.open(folder / name, quiet=True)


def test_a_race_that_was_killed_ends_as_it_would_have_and_keeps_its_rule(tmp_path):
    study = unpack("race", tmp_path)
    finished = json.loads((tmp_path / "release" / MANIFEST).read_text())
    assert study.status().stage == "Searching"
    with fixture_identity():
        study.run(workers=1)
        edit_study(tmp_path / "race", top=2)
        study = Study.open(tmp_path / "race", quiet=True)
        study.amend("an amendment keeps the rule")
        status = study.run(evaluate=True, workers=1)
    assert (status.winner, status.runs) == ("B", sum(finished["cells"]["search"].values()))
    for key in ("selection", "seed", "digests", "confidence", "separated", "rivals"):
        assert getattr(status, key) == finished[key]
    assert "too sure" in " ".join(status.caveats)
    assert study.verify().unchecked == []


def test_a_study_of_commands_keeps_its_verdict_and_says_that_it_was_too_sure(tmp_path):
    study = unpack("commands", tmp_path)
    status = study.run(evaluate=True, workers=1)
    assert (status.separated, status.within, status.openings) == (True, None, 1)
    assert "too sure" in " ".join(status.caveats)
    assert study.verify().unchecked == []
