"""The docs' commands and the examples, run as written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import nbclient
import nbformat
import pytest
import typer
import yaml

from oneread import Study
from oneread.cli import app
from oneread.platform.settings import Settings
from oneread.runtime.environment import fresh_environment
from oneread.runtime.environment.fresh_environment import Built
from tests.support.lab import ROOT, bare_python, cli
from tests.support.latex import compiled

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]
# What a reader of docs/starting.md has already: an Optuna study, and MLflow runs.
EXPLORE = """
import mlflow
import optuna
from train import fit, right


def objective(trial):
    lr, steps = trial.suggest_float("lr", 0.01, 2, log=True), trial.suggest_int("steps", 10, 300)
    weights = fit("data/source/digits.csv", lr, steps, seed=0)
    return right(weights, "data/validation/digits.csv").mean()


sampler = optuna.samplers.TPESampler(seed=0)
study = optuna.create_study(storage="sqlite:///optuna.db", sampler=sampler, direction="maximize")
study.optimize(objective, n_trials=12)

mlflow.set_tracking_uri("sqlite:///mlflow.db")
mlflow.set_experiment("digits")
for lr in (0.01, 0.1, 1.0):
    with mlflow.start_run(run_name=f"lr={lr}"):
        mlflow.log_params({"lr": lr, "seed": 0})
        weights = fit("data/source/digits.csv", lr, 100, seed=0)
        mlflow.log_metric("val_accuracy", right(weights, "data/validation/digits.csv").mean())
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell(script, folder):
    """In the activated environment, as the manual has it."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "VIRTUAL_ENV": sys.prefix},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_scripts(page, folder):
    for code in blocks(page, "python"):
        (folder / code.splitlines()[0].removeprefix("# ")).write_text(code)


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    """Its commands in order, with each block of YAML put into the study as a reader would."""
    write_scripts("docs/tutorial.md", tmp_path)
    page, printed, file = (ROOT / "docs/tutorial.md").read_text(), [], tmp_path / "study.yaml"
    for language, text in re.findall(r"```(sh|yaml|text)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            printed.append(shell(text, tmp_path))
        elif language == "text":
            assert text in printed[-1]
        elif text.startswith("task:"):
            assert text in file.read_text()
        else:
            settings = yaml.safe_load(file.read_text()) | yaml.safe_load(text)
            file.write_text(yaml.safe_dump(settings, sort_keys=False))
    checked, paper = printed[-2:]
    assert "Checked: the files" in checked
    assert "✓ the signature" in checked
    assert "few rows" in paper and "post-selection" in paper
    assert "all rows" in (tmp_path / "table/table.tex").read_text()


@pytest.mark.slow
def test_the_recipes_for_starting(tmp_path):
    write_scripts("docs/tutorial.md", tmp_path)
    (tmp_path / "explore.py").write_text(EXPLORE)
    data = blocks("docs/tutorial.md", "sh")[0]
    commands = [data, "python explore.py\n", *blocks("docs/starting.md", "sh")]
    printed = shell("".join(commands), tmp_path)
    status = Study.open(tmp_path / "tuned").status()
    assert (status.stage, status.explored) == ("TargetEvaluated", 12)
    assert status.target["accuracy"] > 0.8
    assert "an exploration of 12 trials" in printed
    assert "explored: 3" in (tmp_path / "tracked/study.yaml").read_text()


@pytest.mark.slow
def test_the_quick_demo_gives_a_whole_result(tmp_path):
    done = cli(tmp_path, "demo", "--quick")
    assert "deep is locked, and was read on the target" in done.stdout
    assert list(tmp_path.glob("quick-demo/*-report/report.html"))
    cli(tmp_path, "predict", "quick-demo", "quick-demo/data/source.csv", "--out", "out")
    assert len((tmp_path / "out/prediction.csv").read_text().splitlines()) == 1001


@pytest.mark.slow
def test_the_python_page_in_a_notebook(tmp_path):
    cli(tmp_path, "init", "digits", "--template", "custom")
    assert "holds a real study" in cli(tmp_path, "demo", "digits", "--quick", code=2).stderr
    cells = [nbformat.v4.new_code_cell(code) for code in blocks("docs/python-api.md", "python")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    nbclient.execute(notebook, cwd=str(tmp_path / "digits"), kernel_name="python3")
    assert "█" in "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert all("<table" in cell.outputs[-1]["data"]["text/html"] for cell in notebook.cells[1:])


@pytest.mark.slow
def test_the_example_notebook_goes_from_a_dataframe_to_a_release_that_reproduces(tmp_path):
    notebook = nbformat.read(ROOT / "examples/notebook/boosting.ipynb", 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(bool(line.strip()) for cell in code for line in cell.source.splitlines()) <= 30
    more = [
        "def peek(evaluation): return {'rows': len(target)}",
        "try: oneread.Study.create('other', **data, **search, train=train, evaluate=peek)\n"
        "except oneread.InputError as refusal: print(refusal)",
        "licences = {'code': 'MIT', 'model': 'MIT'}\n"
        "keys = data | search | task | {'seeds': 3, 'licences': licences}\n"
        "oneread.Study.create('cancer', **keys).release('release');",
    ]
    notebook.cells += map(nbformat.v4.new_code_cell, more)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    nbclient.execute(notebook, cwd=str(tmp_path))
    result, predictions = (cell.outputs[-1]["data"]["text/html"] for cell in code[-2:])
    assert "95 % interval" in result and "learning_rate = " in result
    assert predictions.count("<td>") == 3
    assert "`peek` uses `target`, which is a DataFrame" in notebook.cells[-2].outputs[0]["text"]
    status = Study.open(tmp_path / "cancer").status()
    low, high = status.intervals["brier"]
    assert low < status.target["brier"] < min(high, 0.1)
    assert (status.tuning.trials, status.openings, status.post_selection) == (8, 1, False)
    assert json.loads(cli(tmp_path, "verify", "release", "--json").stdout)["verified"]
    data = ["--source", "cancer/source", "--validation", "cancer/validation"]
    installed = Built(sys.executable, "this one, as a test may not reach an index", [])
    with mock.patch.object(fresh_environment, "build", return_value=installed):
        done = cli(tmp_path, "reproduce", "release", *data, "--json")
    assert json.loads(done.stdout)["verdict"] == "identical"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "candidates"), [("digits-images", 3), ("cancer-grid", 48)])
def test_an_example_runs_as_its_study_file_says(tmp_path, name, candidates):
    ignored = shutil.ignore_patterns("data", ".oneread", "*.lock.json")
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / "examples" / name, ignore=ignored)
    shell("\n".join(re.findall(r"(?m)^#   (.*)", (folder / "study.yaml").read_text())), tmp_path)
    study = Study.open(folder)
    assert (len(study.ranking(1)), study.status().openings) == (candidates, 1)
    status = study.status()
    assert status.target["accuracy"] > 0.8
    if name == "cancer-grid":
        low, high = status.intervals["auc"]
        assert (status.final, low < status.target["auc"] < high) == ("refit", True)
        rows = study.comparison("baseline").query("on == 'target rows' and metric == 'auc'")
        assert (rows["low"] < rows["high"]).sum() == 2
    assert len((folder / "task.py").read_text().splitlines()) < 60


@pytest.mark.slow
def test_the_example_paper_goes_to_a_table_that_compiles_and_a_verified_release(tmp_path):
    """With two of its data sets, and a smaller budget."""
    folder = shutil.copytree(ROOT / "examples/paper", tmp_path / "paper")
    text = (folder / "study.yaml").read_text()
    assert len(text.splitlines()) <= 30
    settings = yaml.safe_load(text) | {"tune": {"trials": 2, "finalists": 1}, "seeds": 2}
    settings["datasets"] = {name: settings["datasets"][name] for name in ("iris", "wine")}
    (folder / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    printed = shell(blocks("docs/paper.md", "sh")[0].replace("cd examples/paper", ""), folder)
    assert "too few for a pairwise test" in printed
    assert "✓ that no member is left out" in printed
    assert compiled({}, folder / "paper-release").exists()


def test_every_command_flag_key_and_link_in_the_docs_exists():
    commands = typer.main.get_command(app).commands
    for page in PAGES:
        text = page.read_text()
        for name, rest in re.findall(
            r"(?m)(?:^|`)oneread ([a-z]+)([^`\n]*)",
            "\n".join(blocks(page, "sh") + re.findall(r"`oneread [^`]*`", text)),
        ):
            flags = {option for parameter in commands[name].params for option in parameter.opts}
            assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}, (page, name)
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / link).exists(), (page, link)
        for link, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", text):
            headings = re.findall(
                r"(?m)^#+ (.*)", (page.parent / link if link else page).read_text()
            )
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, (page, link, anchor)
    assert [
        n for n in commands if f"`oneread {n}" not in (ROOT / "docs/commands.md").read_text()
    ] == []
    assert [
        k
        for k in Settings.model_fields
        if f"`{k}`" not in (ROOT / "docs/study-file.md").read_text()
    ] == []


@pytest.mark.slow
def test_bad_input_is_a_short_message_that_creates_nothing(tmp_path):
    assert "oneread init DIR" in cli(tmp_path, "status", code=2).stderr
    (tmp_path / "study.yaml").write_text(
        "{name: a, task: forecast, source: '${NOT_SET_X}/a.csv', target: b}"
    )
    assert json.loads(cli(tmp_path, "status", "--json").stdout)["stage"] is None
    assert "oneread search" in cli(tmp_path, "evaluate", code=3).stderr
    assert "NOT_SET_X" in cli(tmp_path, "search", code=2).stderr
    assert "already has" in cli(tmp_path, "init", ".", code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


@pytest.mark.slow
def test_the_argparse_example_runs_in_an_interpreter_without_oneread(tmp_path):
    ignored = shutil.ignore_patterns("data", ".oneread", "*.lock.json")
    name = "examples/argparse-script"
    folder = shutil.copytree(ROOT / name, tmp_path / name, ignore=ignored)
    python = bare_python(tmp_path / "env")
    assert subprocess.run([python, "-c", "import oneread"], capture_output=True).returncode
    with (folder / "study.yaml").open("a") as file:
        file.write(f"python: {python}\n")
    shell("\n".join(re.findall(r"(?m)^#   (.*)", (folder / "study.yaml").read_text())), tmp_path)
    study = Study.open(folder)
    assert study.status().target["accuracy"] > 0.9
    assert list(study.history(candidate="lr=0.01", seed=0)["step"]) == [0, 1, 2, 3, 4, 5]
