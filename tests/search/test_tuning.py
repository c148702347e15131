"""Tuning: Optuna's own proposals, every trial on the record, and the best as the candidates."""

import os
import signal

import optuna
import pytest

from oneread.errors import InputError, Refused, TaskError
from oneread.platform import space
from oneread.platform.study_file import StudyFile
from oneread.protocol import events, final
from oneread.protocol.state import State
from oneread.steps import tune_keys
from tests.support.lab import everywhere, finish, until
from tests.support.tuning import SPACE, plain_optuna, recorded, tuned


@pytest.mark.slow
def test_a_killed_tuning_goes_on_to_the_proposals_of_a_plain_optuna_study(tmp_path):
    tune = {"trials": 20, "seed": 4, "prune": "error"}
    lab = tuned(tmp_path, base={"crash_above": 0.42}, tune=tune)
    (tmp_path / "wait").touch()
    search = lab.start("search", "--workers", "1")
    until(lambda: lab.calls("train trial-12") or search.poll() is not None)
    assert lab.state.trials[12].ending == "waiting"  # its settings came first
    os.killpg(search.pid, signal.SIGKILL)
    finish(search, None)
    assert lab.study.status().tuning.trials == 12
    with pytest.raises(Refused, match="finish the tuning"):
        lab.study.lock()
    (tmp_path / "wait").unlink()
    status = lab.study.run(workers=1)

    expected = plain_optuna(20, optuna.samplers.TPESampler(seed=4), 0.42, prune=True)
    assert recorded(lab) == expected
    assert {ending for _, ending in expected} == {"complete", "pruned", "crashed"}
    trained = [call.split()[1] for call in lab.calls("train") if call.endswith(" 1000000")]
    assert trained == [f"trial-{n}" for n in [*range(13), *range(12, 20)]]
    table = lab.study.runs(group="tune")
    assert status.tuning.finalists == list(table.nlargest(3, "gain")["candidate"])
    assert status.tuning.crashed == sum(table["state"] == "crashed")
    assert any("crashed" in caveat and "too much dropout" in caveat for caveat in status.caveats)
    assert set(lab.study.runs()["seed"]) == {0, 1}
    lab.study.verify()


@everywhere
def test_each_trial_is_a_run_without_a_checkpoint_and_the_release_verifies(tmp_path, backend):
    lab = tuned(tmp_path / "study", backend.workspace, licences={"code": "MIT", "model": "MIT"})
    lab.edit(tune={"trials": 3, "finalists": 2, "sampler": "random"})
    checked = lab.study.check()
    assert (checked.trials, checked.candidates, checked.cells["most"]) == (3, 2, 4)
    assert lab.study.run(evaluate=True, workers=2).post_selection is False
    assert recorded(lab) == plain_optuna(3, optuna.samplers.RandomSampler(seed=0))
    runs = [run for run in lab.mlflow_runs() if run.data.tags["oneread.group"] == "tune"]
    assert sorted(float(run.data.params["lr"]) for run in runs) == sorted(
        values["lr"] for values, _ in recorded(lab)
    )
    for run in runs:
        assert [file.path for file in lab.mlflow().list_artifacts(run.info.run_id)] == [
            "config.json"
        ]
    lab.study.verify()
    lab.study.release(tmp_path / "release")
    assert lab.json("verify", tmp_path / "release")["verified"]


def test_an_amendment_keeps_the_trials_that_still_hold_and_counts_the_others(tmp_path):
    lab = tuned(tmp_path)
    lab.study.search(workers=1)
    lab.edit(tune={"trials": 4, "finalists": 2})
    with pytest.raises(Refused, match=r"tune\.trials: 3 → 4"):
        lab.study.search()
    lab.study.amend("one more")
    assert lab.study.clean().bytes == 0  # an earlier finalist may be one again
    assert lab.study.search(workers=1).tuning.trials == 4
    assert recorded(lab) == plain_optuna(4, optuna.samplers.TPESampler(seed=0))

    lab.edit(top=3).study.amend("only the rule")
    assert len(lab.state.declaration.candidates) == 2

    lab.edit(space=SPACE | {"drop": {"uniform": [0, 0.1]}}, tune={"trials": 1})
    lab.study.amend("narrower")
    status = lab.study.run()
    assert (status.tuning.earlier, status.winner) == (4, "trial-4")
    assert "4 further trials gave a result before an amendment." in status.caveats
    lab.study.verify()

    entries = lab.state.entries
    first = next(entry for entry in entries if isinstance(entry.event, events.Tuned))
    state = State(lab.name, [entry for entry in entries if entry.seq <= first.seq])
    assert final.departures(state) == []
    worst = min(state.trials, key=lambda trial: trial.objective).candidate.name
    text = first.text.replace(first.event.finalists[0], worst)
    forged = State(lab.name, [*state.entries[:-1], first.replace(text=text)])
    assert final.departures(forged) == ["the candidates are not the best of the recorded trials"]


def test_trials_that_all_crashed_are_trained_again_once_the_cause_is_mended(tmp_path):
    lab = tuned(tmp_path).redefine(
        "def train(trial, _train=train):\n    assert switch('mended'), 'no GPU'\n"
        "    return _train(trial)"
    )
    with pytest.raises(TaskError, match=r"None of the 3 trials gave a score: .*no GPU"):
        lab.study.search()
    assert "no GPU" in "".join(lab.study.logs("trial-1", 0))
    (tmp_path / "mended").touch()
    assert lab.study.search().tuning.complete == 3


def test_a_broken_evaluate_is_found_before_any_trial_is_kept(tmp_path):
    lab = tuned(tmp_path, tune={"trials": 9})
    (tmp_path / "break_rehearsal").touch()
    with pytest.raises(TaskError, match="Rehearsing on the source"):
        lab.study.search(workers=1)
    assert (len(lab.state.trials), lab.state.committed) == (2, False)


def test_a_pruned_command_is_stopped_and_does_not_run_to_its_end(tmp_path):
    (tmp_path / "fit.sh").write_text(
        'case "$1" in trial-5) echo "loss 9"; sleep 400;; *) echo "loss 1";; esac\n'
        'echo w > "$2/w"\n'
    )
    task = {"train": "sh fit.sh {candidate} {out} {seed}", "evaluate": "echo loss 1 {root}"}
    lab = tuned(tmp_path, task=task | {"metrics": {"loss": r"loss (\S+)"}}, code=["fit.sh"])
    lab.edit(score={"weights": {"loss": 1}}, seeds=1, timeout=300)
    lab.edit(tune={"trials": 6, "finalists": 1, "prune": "loss"}).study.search(workers=1)
    assert [ending for _, ending in recorded(lab)] == ["complete"] * 5 + ["pruned"]


@pytest.mark.parametrize(
    ("lines", "line", "said"),
    [
        ("space:\n  lr: [1, 2]", 7, "takes one of"),
        ("space:\n  lr: {loguniform: [1, 2]}", 7, "unknown kind `loguniform`"),
        ("space:\n  lr: {log: [-5, -1]}", 7, "not their exponents"),
        ("space:\n  lr: {log: [0.1, 0.01]}", 7, "lower one first"),
        ("space:\n  lr: {uniform: [0, .inf]}", 7, "takes bounds between"),
        ("space:\n  lr: {uniform: [0, 1, 2]}", 7, "use `choice`"),
        ("space:\n  n: {int: [1, 2.5]}", 7, "whole numbers"),
        ("space:\n  n: {int: [false, true]}", 7, "two numbers"),
        ("space:\n  n: {choice: [a, a]}", 7, "twice"),
        ("space:\n  n: {choice: a}", 7, "list of values"),
        ("space: {}", 6, "needs a setting"),
        ("grid: {a: [1]}\nspace: {n: {int: [1, 2]}}", 7, "cannot stand beside `grid`"),
        ("grid: {a: [1]}\ntune: {trials: 3}", 7, "needs a `space:`"),
        ("space: {n: {int: [1, 2]}}\ntune: {trails: 3}", 7, "Did you mean `trials`"),
        ("space: {n: {int: [1, 2]}}\ntune: {sampler: cma}", 7, "'tpe' or 'random'"),
        ("space: {n: {int: [1, 2]}}", 6, "one metric"),
        ("space: {n: {int: [1, 2]}}\ntune: {metric: c}", 7, "must have a weight"),
        ("space: {n: {int: [1, 2]}}\ntune: {metric: a, prune: x}", 7, "which way `x`"),
        ("base: {n: a}\nspace:\n  n.m: {int: [1, 2]}\ntune: {metric: a}", 8, "cannot both reach"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, lines, line, said):
    head = "name: s\ntask: t.py\nsource: a\ntarget: b\nscore: {weights: {a: 1, b: -1}}\n"
    (tmp_path / "study.yaml").write_text(head + lines)

    def read():
        file = StudyFile.read(tmp_path)
        tune_keys.to_declare(file, file.settings.score)
        file.candidates(None)

    with pytest.raises(InputError, match=f"line {line}: ") as raised:
        read()
    assert said in str(raised.value)


def test_the_samples_hold_every_bound_and_choice():
    points = [point for _, point in space.samples(SPACE)]
    for key, dimension in SPACE.items():
        assert all(
            value in [p[key] for p in points] for value in space.kind_and_values(dimension)[1]
        )
