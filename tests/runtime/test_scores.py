"""The number that ranks is the script's real result, whether it is printed or logged."""

import json
import math
import os

import pytest
import requests

from oneread import TaskError
from oneread.platform.commands import Pattern
from oneread.registry.mlflow import runs
from oneread.runtime import curves, matches, score_checks
from oneread.runtime.curves import Curves
from oneread.runtime.matches import Matches, number_in
from oneread.runtime.pool import Pool
from oneread.runtime.relay import Relay, RelayedRun
from tests.support.runner import setup_of, train, write


@pytest.mark.parametrize(
    "text",
    [
        *("0.5", "0.5}", "0.5,", "'0.5'", '"0.5",', "np.float64(0.5)", "np.float32(0.5)},", ".5"),
        *(
            "tensor(0.5000,",
            "tensor([0.5])",
            "Array(0.5,",
            "5e-1",
            "+0.5|",
            "0.5%",
            "(0.5).",
            " 0.5 ",
        ),
        "tensor(0.5, device='cuda:0')",
    ],
)
def test_a_number_is_read_out_of_what_surrounds_it(text):
    assert number_in(text) == 0.5


@pytest.mark.parametrize(
    "text", ["None", "0,5", "1,234.5", "0.5,acc=0.3", "[0.5,0.3]", "3/4", "1.2k"]
)
def test_text_that_could_be_another_number_is_none(text):
    assert number_in(text) is None


def matched(take, *texts):
    found = Matches({"loss": Pattern(pattern=r"loss (\S+)", take=take)})
    found.add([f"loss {text}" for text in texts])
    return found


@pytest.mark.parametrize(("take", "expected"), [("last", 2), ("min", 1), ("max", 3)])
def test_take_chooses_among_the_matches(take, expected):
    assert matched(take, "value", "nan", 3, 1, "nan", 2).values == {"loss": expected}
    assert math.isnan(matched(take, "nan").values["loss"])


@pytest.mark.parametrize(("last", "not_taken"), [(0.08, ["loss"]), (0.01, [])])
def test_evaluate_is_never_scored_by_its_best_batch(last, not_taken):
    found = Matches({"loss": Pattern(pattern=r"loss (\S+)", take="min")}, training=False)
    found.add(["running loss 0.04", "running loss 0.12", f"final loss {last}"])
    assert (found.values, found.not_taken) == ({"loss": last}, not_taken)


@pytest.mark.parametrize(("take", "texts"), [("last", [1, "N/A"]), ("min", [2, "0,5", 1])])
def test_a_match_that_may_be_the_result_is_never_replaced_by_another(take, texts):
    found = matched(take, *texts)
    assert (found.values, found.unreadable) == ({}, {"loss": texts[1]})


def test_a_flood_of_matches_is_thinned_and_the_result_stays_exact(monkeypatch):
    monkeypatch.setattr(matches, "_FULL_CURVE", 10)
    found = Matches({"loss": Pattern(pattern=r"loss (\S+)", take="min")})
    points = found.add([f"loss {abs(n - 7777)}" for n in range(10_000)])
    assert (found.values, len(points) < 110) == ({"loss": 0}, True)
    assert all(value == abs(step - 7777) for _, value, _, step in points)


@pytest.mark.slow
def test_an_unreadable_score_is_an_error_and_a_kept_best_checkpoint_is_noticed(tmp_path):
    script = "echo loss 1; touch $1/best; sleep 0.4; echo loss 2; echo loss $2"
    write(tmp_path, {"run.sh": script})
    with Pool(setup_of(tmp_path, {"train": "sh run.sh {out} {config.last}"})) as pool:
        assert "use `take: min`" in pool.run(train(0, {"last": 3})).notes[0]
        with pytest.raises(TaskError, match="matched `N/A`, text that is no number"):
            pool.run(train(1, {"last": "N/A"}))
    best = {"loss": {"pattern": r"loss (\S+)", "take": "min"}}
    with Pool(setup_of(tmp_path, {"train": "sh run.sh {out} 3", "metrics": best})) as pool:
        outcome = pool.run(train())
    assert (outcome.metrics, outcome.notes) == ({"loss": 1}, [])
    write(tmp_path, {"run.sh": f"{script}; sleep 0.1; touch $1/best"})
    with Pool(setup_of(tmp_path, {"train": "sh run.sh {out} 3", "metrics": best})) as pool:
        assert "written again after a worse one" in pool.run(train()).notes[0]


@pytest.mark.parametrize(
    ("takes_best", "written", "doubted"),
    [
        (True, {"best.pt": 21}, False),
        (True, {"best.pt": 21, "last.pt": 41, "events.out.tfevents.1": 41}, False),
        (True, {"model.pt": 41}, True),
        (True, {"model.pt": 41, "vocabulary.bin": 1, "notes.txt": 21}, True),
        (False, {"model.pt": 41}, False),
        (False, {"best.pt": 21, "train.log": 41}, True),
        (False, {"model.json": 21}, True),
    ],
)
def test_the_time_of_the_weights_is_held_against_that_of_the_score(
    tmp_path, takes_best, written, doubted
):
    points = Curves(tmp_path / "curves")
    points.add([("loss", loss, 10_000 * (n + 1), n) for n, loss in enumerate([5, 1, 2, 3])])
    (model := tmp_path / "model").mkdir()
    for name, second in written.items():
        (model / name).touch()
        os.utime(model / name, (second, second))
    doubts = score_checks.of("loss", 1 if takes_best else 3, takes_best, model, [points.path])
    assert bool(list(doubts)) == doubted


@pytest.mark.slow
def test_a_score_that_may_be_of_other_weights_stays_on_the_record(lab):
    (lab.folder / "run.sh").write_text(
        'echo loss 1; touch "$1/best"; sleep 1; echo loss 2; echo loss 3'
    )
    task = {"train": "sh run.sh {out}", "evaluate": "echo loss 1 {root}"}
    lab.edit(task=task | {"metrics": {"loss": r"loss (\d)"}}, candidates={"A": {}}, seeds=1)
    lab.edit(score={"weights": {"loss": 1}}).study.search()
    said = "In A (seed 0): The score is the last value of `loss`, and the model was saved at least"
    assert said in " ".join(lab.study.status().caveats)


@pytest.fixture
def run(tmp_path):
    return RelayedRun(0, "r", "cell", tmp_path, Curves(tmp_path / "curves"))


def log(run, *points, **more):
    keys = ("key", "value", "timestamp", "step")
    metrics = [dict(zip(keys, point, strict=True)) | more for point in points]
    run.answer("runs/log-batch", {"run_id": "r", "metrics": metrics})


def test_the_latest_logged_value_has_the_greatest_step_and_then_time(run):
    log(run, ("a", 1, 10, 2), ("a", 2, 30, 0), ("b", 3, 20, 0), ("b", 4, 10, 0))
    assert run.metrics == {"a": 1, "b": 3}


def test_the_copies_that_log_model_makes_stay_out_of_the_curve(run):
    log(run, ("a", 9, 10, 0), ("a", 1, 20, 1))
    history = run.answer("metrics/get-history", {"run_id": "r", "metric_key": "a"})["metrics"]
    assert [point["value"] for point in history] == [9, 1]
    log(run, ("a", 9, 10, 0), ("of the model", 5, 30, 0), model_id="m-1")
    assert run.metrics == {"a": 1, "of the model": 5}
    assert [value for _, value, _, _ in curves.read(run.points.path)] == [9, 1, 5]


def test_values_that_are_not_finite_are_quoted_as_protobuf_wants(run):
    log(run, ("a", "NaN", 1, 0), ("b", "-Infinity", 1, 0))
    text = json.dumps(run.answer("runs/get", {"run_id": "r"}), allow_nan=False)
    assert [m["value"] for m in json.loads(text)["run"]["data"]["metrics"]] == ["NaN", "-Infinity"]


def test_a_bug_in_the_relay_fails_the_attempt_though_the_script_goes_on(run, monkeypatch):
    monkeypatch.setattr(run, "answer", lambda *_: 1 / 0)
    relay = Relay()
    relay.run = run
    try:
        assert requests.get(f"{relay.uri}/api/2.0/mlflow/runs/get").status_code == 400
    finally:
        relay.close()
    with pytest.raises(ZeroDivisionError):
        run.require_no_fault()


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([range(6), range(3)], "1:0 1:1 1:2"),
        ([range(6), range(2, 4)], "0:0 0:1 1:2 1:3"),
        ([range(6), range(3), range(2, 4)], "1:0 1:1 2:2 2:3"),
        ([range(2), range(0), range(2, 3)], "0:0 0:1 2:2"),
    ],
)
def test_a_curve_has_the_last_attempts_points_and_those_before_it_resumed(
    tmp_path, attempts, expected
):
    files = [Curves(tmp_path / str(number)) for number in range(len(attempts))]
    for number, steps in enumerate(attempts):
        files[number].add([("loss", number, 0, step) for step in steps])
    files[0].add([("only before the crash", 0, 0, 5)])
    points = sorted(curves.of_the_run([file.path for file in files]), key=lambda point: point[3])
    assert " ".join(f"{value}:{step}" for _, value, _, step in points) == expected


CRASHING = """
def train(trial):
    crashed = trial.scratch / "crashed"
    for step in range(3 if crashed.exists() else 6):
        trial.log(step, own=step + 10 * crashed.exists())
    if not crashed.exists():
        crashed.touch()
        while not switch("sent"):
            time.sleep(0.01)
        raise RuntimeError
    return _train(trial)
"""


def test_a_crashs_points_leave_the_stored_curve_in_requests_of_bounded_size(lab, monkeypatch):
    monkeypatch.setattr(curves, "_FLUSH_SECONDS", 0)
    monkeypatch.setattr(curves, "BATCH", 2)
    add_points, sizes = runs.add_points, []

    def noting(tx, run_id, points):
        add_points(tx, run_id, points)
        sizes.append(sum(name in ("own", "curve") for name, *_ in points))
        if any(step == 5 for *_, step in points):
            (lab.folder / "sent").touch()

    monkeypatch.setattr(runs, "add_points", noting)
    lab.redefine(CRASHING).edit(seeds=1, candidates={"A": {"loss": 1}}).study.search()
    assert list(lab.study.history().query("metric == 'own'")["value"]) == [10, 11, 12]
    assert max(sizes) == 2
    lab.study.verify()


def test_a_backlog_is_not_sent_with_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "BATCH", 2)
    points = Curves(tmp_path / "curves")
    points.add([("a", 1, 0, step) for step in range(2)])
    assert len(points.unsent()) == 2
    points.add([("a", 1, 0, 2)])
    assert points.unsent() is None
