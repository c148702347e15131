"""What tasks really return, log, write and leave behind."""

import math
import os
import re
import signal

import numpy as np
import pytest

from oneread import Refused, TaskError
from oneread.registry.mlflow import names
from oneread.runtime.guest.numbers import as_metrics
from tests.support.lab import TWO, everywhere, finish, until


def test_what_is_no_number_costs_only_itself():
    reported = {"a": np.float32(0.5), "b": np.ones((1, 1)), "c": "0.25", "d": True, 7: 1}
    reported |= {"seed": 3, "val": {"f1": 1, "report": "text"}, "e": None, "f": [1, 2]}
    assert as_metrics(reported) == (
        {"a": 0.5, "b": 1, "c": 0.25, "d": 1, "7": 1, "task.seed": 3, "val.f1": 1},
        {"val.report": "of type str", "e": "None", "f": "of type list"},
    )


def test_mlflows_key_for_a_metric_is_legal_and_its_own():
    from mlflow.utils.validation import _validate_metric_name

    given = ["recall@10", "acc (%)", "acc [%]", "../up", "a//b", "val/loss", "x" * 300, "a:b"]
    keys = [names.metric_key(name) for name in given]
    for key in keys:
        _validate_metric_name(key)
    assert (len(set(keys)), keys[0], keys[5]) == (len(given), "recall_at_10", "val/loss")


ODD = """
def train(trial):
    trial.log(0, first=1.0, val_loss=None)
    for step in (0.25, 0.5, 0.75):
        trial.log(step, **{"ndcg@5": step})
    (trial.out / "ck").mkdir()
    for name in ("ck/fold#1.txt", "ckpt-2026-01-02T03:04:05.pt", "50%?.bin", "ü\\n"):
        (trial.out / name).write_text(name)
    (trial.out / "latest").symlink_to("ck")
    (trial.out / "broken").symlink_to("nowhere")
    (trial.out / "loop").symlink_to(".")
    open(os.fsencode(trial.out) + b"/\\xff", "w").close()
    return _train(trial) | {"recall@10": 1 - trial.config["loss"], "note": "text"}
def evaluate(evaluation):
    assert (evaluation.model / "latest/fold#1.txt").read_text() == "ck/fold#1.txt"
    return _evaluate(evaluation) | {"recall@10": 0.5}
"""


@everywhere
def test_odd_names_and_links_are_kept_through_to_the_result(backend):
    lab = backend.lab(seeds=1, score={"weights": {"recall@10": -1}}).redefine(ODD)
    assert lab.study.run(evaluate=True).target["recall@10"] == 0.5
    assert {name for name in lab.state.accepted()[0].files if "." not in name or "#" in name} == {
        *("model/ck/fold#1.txt", "model/latest/fold#1.txt", "model/ü\n"),
        "model/%FF",
    }
    curves = lab.study.history(candidate="A").groupby("metric")["value"].apply(list)
    assert (curves["ndcg@5"], "val_loss" in curves) == ([0.25, 0.5, 0.75], False)
    assert all("recall_at_10" in run.data.metrics for run in lab.mlflow_runs())
    lab.study.verify()


@pytest.mark.slow
def test_what_was_left_out_is_a_warning(lab):
    warnings = " ".join(lab.redefine(ODD).study.try_cell().warnings)
    for text in ("no whole number", "`note` is missing", "`broken` was left", "`loop` was left"):
        assert text in warnings


STATEFUL = """
import logging, threading
seen = []
if os.environ.get("START_THREAD"):
    threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
note("import")
def train(trial):
    seen.append(bytearray(1000))
    state = len(seen), os.getcwd(), "MINE" in os.environ, len(logging.root.handlers)
    note(f"state {state} {threading.active_count()} {os.environ['OMP_NUM_THREADS']}")
    os.makedirs("outputs", exist_ok=True)
    os.chdir("outputs")
    os.environ["MINE"] = "1"
    logging.basicConfig()
    return _train(trial)
"""


@pytest.mark.parametrize("with_thread", [False, True])
def test_every_cell_starts_alike_and_the_task_is_imported_once_where_that_is_safe(lab, with_thread):
    os.environ.update(START_THREAD="1" if with_thread else "", OMP_NUM_THREADS="2")
    lab.edit(seeds=2, resources={"cpus": 3} if with_thread else {}).redefine(STATEFUL)
    lab.study.search(workers=1)
    threads = "2 3" if with_thread else "1 2"
    assert lab.calls("state") == [f"state {(1, str(lab.folder), False, 0)} {threads}"] * 4
    # One of the imports is by the worker that fingerprints the target.
    assert len(lab.calls("import")) > 6 if with_thread else len(lab.calls("import")) == 2


def test_a_crashing_candidate_holds_up_no_other_and_is_listed_with_the_way_on(lab):
    lab.redefine(
        "def train(trial):\n    print('at work')\n    if not switch('mended'):\n"
        "        1 / trial.config['loss']\n    return _train(trial)"
    )
    lab.edit(candidates={"bad one": {"loss": 0}} | TWO)
    stderr = lab.cli("search", "--workers", 1, code=1).stderr
    assert "bad one seed 0 failed: ZeroDivisionError: division by zero" in stderr
    status = lab.study.status()
    assert status.runs == 4
    assert [(f.candidate, f.seed, f.attempts) for f in status.failures] == [
        *(("bad one", 0, 3), ("bad one", 1, 3))
    ]
    assert "`oneread logs STUDY 'bad one' 0`" in lab.cli("status").stdout
    assert "ZeroDivisionError" in lab.study.report().read_text()
    printed = "".join(lab.study.logs("bad one", 1))
    assert (printed.count("at work"), printed.count("ZeroDivisionError")) == (3, 3)
    (lab.folder / "mended").touch()
    assert lab.study.search().failures == []


def test_a_result_that_cannot_be_used_is_not_trained_again(lab):
    lab.redefine("def train(trial):\n    return _train(trial) | {'loss': None}")
    with pytest.raises(TaskError, match="what `train` gave for it is None"):
        lab.study.search(workers=1)
    assert lab.calls("train") == ["train A 0", "train B 0"]


def test_output_is_followed_live_and_outlives_a_kill(lab):
    lab.edit(candidates={"A": {"loss": 1, "wait_from": 0}}, seeds=1)
    lab.redefine("def train(trial):\n    print('pid', os.getpid())\n    return _train(trial)")
    (lab.folder / "wait").touch()
    search = lab.start("search")
    until(lambda: lab.calls("train"))
    os.killpg(search.pid, signal.SIGKILL)
    finish(search, -9)
    assert "".join(lab.study.logs("A", 0)).count("pid") == 1
    search = lab.start("search")
    until(lambda: len(lab.calls("train")) == 2)
    follower = lab.start("logs", ".", "A", 0, "--follow")
    assert any("attempt 2" in line for line in follower.stdout)
    assert follower.poll() is None
    (lab.folder / "wait").unlink()
    finish(search)
    finish(follower)
    assert "".join(lab.study.logs("A", 0)).count("pid") == 2


def test_a_link_to_the_target_is_not_stored(lab):
    lab.redefine(
        "def train(trial):\n    (trial.out / 'x').symlink_to(Path('target').absolute())\n"
        "    return _train(trial)"
    )
    with pytest.raises(Refused, match="link to the held-out target"):
        lab.study.search()
    secret = (lab.folder / "target/x.txt").read_bytes()
    stored = (f for f in (lab.folder / ".oneread").rglob("*") if f.is_file() and not f.is_symlink())
    assert not any(secret in file.read_bytes() for file in stored)


def test_a_diverged_run_is_a_result_and_no_failure(lab):
    tried = lab.edit(candidates={"A": {"loss": math.inf}}).study.try_cell()
    assert (tried.invalid, tried.rehearsal) == ("loss is inf", None)


def test_a_failures_cause_is_the_exception_that_ended_it(lab):
    raising = {
        "StopIteration": "next(iter([]))",
        "Diverged: at step 3": "raise type('Diverged', (Exception,), {})('at step 3')",
        "ValueError: too big": "try: {}['a']\nexcept KeyError: raise ValueError('too big')",
    }
    arms = {"fine": {"code": ""}} | {cause[:4]: {"code": code} for cause, code in raising.items()}
    lab.edit(candidates=arms, base={"loss": 1}, seeds=1)
    lab.redefine("def train(trial):\n    exec(trial.config['code'])\n    return _train(trial)")
    lab.cli("search", "--workers", 1, code=1)
    said = lab.cli("status", "--full").stdout
    assert re.findall(r"(?m)attempts?: (.*)", said) == list(raising)


def test_a_candidate_without_a_valid_seed_is_not_green_in_mlflow(lab):
    lab.edit(candidates={"A": {"loss": 1}, "B": {"loss": float("nan")}}, seeds=1).study.search(1)
    statuses = {run.info.run_name: run.info.status for run in lab.mlflow_runs("candidate")}
    assert statuses == {"A": "FINISHED", "B": "FAILED"}
    lab.study.verify()
