"""Drafts from scripts, none of which could be run."""

import re
import shlex

import optuna
import pytest

from oneread.errors import InputError
from oneread.platform import yaml_file
from oneread.platform.study_file import StudyFile
from oneread.verbs.drafts import Origins, write
from tests.support.lab import cli

HEAD = "import not_installed\nraise SystemExit('it was run')\n"


def draft(folder, code, script="train.py", out=".", **origins):
    """The study file's values, and what it says to check."""
    (folder / script).parent.mkdir(exist_ok=True)
    (folder / script).write_text(HEAD + code)
    checks = write(folder / out, "study", Origins(folder / script, **origins))
    StudyFile.read(folder / out)
    text = (folder / out / "study.yaml").read_text()
    assert len(re.search(r"(?m)^task:\n(  .*\n)+", text)[0].splitlines()) <= 10
    return yaml_file.read(folder / out / "study.yaml").data, "\n".join(checks)


ARGPARSE = """
LR = 1e-5
p.add_argument("-d", "--data-dir", default="data")
p.add_argument("--out", default="runs/model.pt")
p.add_argument("--seed", type=int, default=1234)
p.add_argument("--device", default="cuda")
p.add_argument("--lr", type=float, default=LR)
p.add_argument("--no-bias", dest="bias", action="store_false")
"""
CLICK = """
@click.option("-d", "--data-dir", default="data")
@click.option("--out", default="runs/model.pt")
@click.option("--seed", default=1234)
@click.option("--device", default="cuda")
@click.option("--lr", default=1e-5)
@click.option("--bias/--no-bias", default=True)
def main(): match.group(1)
"""
TYPER = """
def main(
    data_dir: Path = Path("data"),
    out: Annotated[str, typer.Option(help="x")] = "runs/model.pt",
    seed: int = typer.Option(1234),
    device: str = "cuda",
    lr: float = 1e-5,
    bias: bool = True,
): ...
typer.run(main)
"""
TYRO = """
@dataclass
class Paths:
    data_dir: Path = Path("data")
    out: str = "runs/model.pt"
@dataclass
class Args(Paths):
    seed: int = 1234
    device: Literal["cpu", "cuda"] | str = "cuda"
    lr: float = field(default=1e-5)
    bias: bool = True
    steps: int = field(init=False)
args = tyro.cli(Args)
"""


@pytest.mark.parametrize("code", [ARGPARSE, CLICK, TYPER, TYRO, "from opts import parser"])
def test_options_become_placeholders_and_the_base(tmp_path, code):
    (tmp_path / "opts.py").write_text(ARGPARSE)
    study, _ = draft(tmp_path, code)
    assert study["task"]["train"] == (
        "python train.py --data-dir {root} --out {out}/model.pt --seed {seed} --device {device} "
        "{flags}"
    )
    assert "--model {model}/model.pt" in study["task"]["evaluate"]
    assert study["base"] == {"lr": 1e-5, "no-bias": False}


def test_what_flags_cannot_pass_is_listed_and_kept_out_of_the_base(tmp_path):
    study, checks = draft(
        tmp_path,
        """
p.add_argument("--verbose", action="store_true")
fit = sub.add_parser("train"); other = sub.add_parser("serve")
other.add_argument("--port", default=80)
fit.add_argument("corpus")
fit.add_argument("-k", default=3)
fit.add_argument("--layers", nargs="+", default=[8, 4])
fit.add_argument("--arch", required=True)
fit.add_argument("--workers", default=os.cpu_count())
fit.add_argument("--amp", type=bool, default=False)
fit.add_argument("--dataset", default="cifar10")
fit.add_argument("--test-batch-size", type=int, default=8)
""",
    )
    assert study["task"]["train"] == "python train.py train CHANGE_ME {flags}"
    assert study["base"] == {
        "arch": "CHANGE_ME",
        "workers": None,
        "amp": "",
        "dataset": "cifar10",
        "test-batch-size": 8,
    }
    for name in ("--verbose", "corpus", "-k", "--layers", "--arch"):
        assert f"`{name}`" in checks


@pytest.mark.parametrize("flag", ["--test-data", "--test_file", "--test", "--eval-path"])
def test_a_scripts_test_option_gets_the_validation_data(tmp_path, flag):
    code = "p.add_argument('--train-data', default='d/train.csv')\n"
    study, checks = draft(tmp_path, code + f"p.add_argument('{flag}', default='d/test.csv')")
    assert f"--train-data {{files}} {flag} {{validation}}" in study["task"]["train"]
    assert "base" not in study and "Never point it at the target" in checks


@pytest.mark.parametrize(
    ("code", "place"),
    [
        ("datasets.MNIST('../data', train=False)", {"../data": "{root}"}),
        (
            "pd.read_csv('./d/train.csv'); np.load('d/x_test.npy'); open('log.csv', 'w')",
            {"d/train.csv": "{root}/train.csv", "d/x_test.npy": "{validation}"},
        ),
        ("pd.read_csv('/mnt/test.csv')", {"CHANGE_ME": "{root}"}),
    ],
)
def test_hard_coded_data_is_placed_and_never_the_target(tmp_path, code, place):
    study, checks = draft(tmp_path, code)
    assert study["task"].get("place") == place and "never the target" in checks


@pytest.mark.parametrize(
    ("code", "keep"),
    [
        ("torch.save(net.state_dict(), 'net.pt')", ["net.pt"]),
        ("torch.save(net, f'ckpt/epoch{n}.pt'); json.dump(x, file)", ["ckpt/epoch*.pt"]),
        ("pickle.dump(net, open('net.pkl', 'wb'))", ["net.pkl"]),
        ("net.save('/mnt/net.h5')", None),
    ],
)
def test_what_is_saved_is_kept(tmp_path, code, keep):
    assert draft(tmp_path, code)[0]["task"].get("keep") == keep


@pytest.mark.parametrize(
    ("code", "line", "values"),
    [
        (
            r"print('Train: Loss: {}'.format(a)); print('\nTest set: Mean loss: {:.4f}, "
            r"Accuracy: {}/{} ({:.0f}%)\n'.format(a, b, c, d))",
            "Train: Loss: 9\nTest set: Mean loss: 0.25, Accuracy: 45/50 (90%)",
            {"val_loss": "0.25,", "val_accuracy": "90"},
        ),
        (
            "print(f'[{n}] loss {a} acc {b} | val_loss {c:8.2f} acc {d}')",
            "[1] loss 9 acc 8 | val_loss     0.25 acc 0.5",
            {"val_loss": "0.25", "val_acc": "0.5"},
        ),
        ("log.info('dev f1=%.3f', a); print('test f1', b)", "dev f1=0.5", {"val_f1": "0.5"}),
        ("def validate():\n print('AUC: %f' % a)", "AUC: 0.5", {"val_auc": "0.5"}),
        (
            "print('loss_train:', a, 'loss_val:', b); print('Test loss:', c)",
            "loss_train: 9 loss_val: 0.5\nTest loss: 8",
            {"val_loss": "0.5"},
        ),
        (
            "print(f'Loss: {a}, Train: {b}, Valid: {c} Test: {d}')",
            "Loss: 9, Train: 8, Valid: 0.5 Test: 7",
            {"valid": "0.5"},
        ),
        ("print('Loss:', a)\ndef validate():\n print('Loss:', b)", "", {}),
        ("print('loss', a); print('Validation:', path)", "", {}),
    ],
)
def test_the_patterns_find_the_validation_figures(tmp_path, code, line, values):
    study, _ = draft(tmp_path, code)
    patterns = study["task"].get("metrics", {})
    found = {name: re.findall(pattern, line) for name, pattern in patterns.items()}
    assert found == {name: [value] for name, value in values.items()}
    assert study["validation"] == "data/validation"


OPEN = {"validation.CHANGE_ME": "CHANGE_ME"}


@pytest.mark.parametrize(
    ("code", "scorer", "weights", "likely"),
    [
        ("print('validation Dice score:', a)", "", {"validation.dice_score": -1}, ""),
        ("print('val dice loss', a); print('test acc', b)", "", {"validation.dice_loss": 1}, ""),
        ("print('dev ppl', a)", "", {"validation.ppl": 1}, ""),
        ("print('val score', a)", "", {"validation.score": "CHANGE_ME"}, "-1 if higher"),
        ("print('val neg mse', a)", "", {"validation.neg_mse": "CHANGE_ME"}, ""),
        (
            "log_metric('val_error_reduction', a)",
            "",
            {"validation.error_reduction": "CHANGE_ME"},
            "",
        ),
        ("print('val loss', a, 'acc', b)", "", OPEN, "{validation.loss: 1}, {validation.acc: -1}"),
        ("print(f'Loss: {a}, Valid: {b}')", "", OPEN, ""),
        ("trainer.log_metrics('eval', metrics)", "", OPEN, ""),
        ("print('val loss', a)", "{'f1': a}", {"validation.f1": -1}, ""),
        ("print('val loss', a)", "{'f1': a, 'kappa': b}", OPEN, "{validation.kappa: -1 or 1}"),
        ("print('val loss', a)", "report()", OPEN, "{validation.loss: 1}"),
    ],
)
def test_a_score_is_drafted_only_where_it_is_certain(tmp_path, code, scorer, weights, likely):
    if scorer:
        options = "p.add_argument('--model'); p.add_argument('--data-dir')\n"
        (tmp_path / "score.py").write_text(options + scorer)
    assert draft(tmp_path, code)[0]["score"]["weights"] == weights
    assert likely in re.search("weights:.*", (tmp_path / "study.yaml").read_text())[0]


def test_a_blank_is_refused_until_every_candidate_has_a_value(tmp_path):
    draft(tmp_path, "p.add_argument('--data-dir'); p.add_argument('--arch', required=True)")
    for side in ("source", "validation", "target"):
        (tmp_path / "data" / side).mkdir(parents=True)
        (tmp_path / "data" / side / "rows.csv").write_text(side)
    for command in ("check", "run"):
        refusal = cli(tmp_path, command, code=2).stderr
        assert re.search(r"line \d+: base.arch\n +line \d+: score.weights", refusal)
    text = (tmp_path / "study.yaml").read_text().replace("CHANGE_ME: CHANGE_ME", "f1: -1")
    (tmp_path / "study.yaml").write_text(text + "grid: {arch: [a, b]}")
    cli(tmp_path, "check")


@pytest.mark.parametrize(
    ("condition", "seeds"),
    [("args.seed", {"first": 1}), ('cfg.get("seed")', {"first": 1}), ("seed is not None", None)],
)
def test_a_race_leaves_out_a_seed_that_the_script_would_ignore(tmp_path, condition, seeds):
    study, _ = draft(tmp_path, f"if {condition}: seed_all()")
    assert (study["selection"], study.get("seeds")) == ("race", seeds)


def test_the_users_text_stays_text(tmp_path):
    odd = "no: 'a' #\n- \"b\" {seed}"
    code = f"p.add_argument('--note', default={odd!r}); p.add_argument('-x\\nname: y')"
    study, _ = draft(tmp_path, code, "my code: 1/it's {seed}.py", "elsewhere")
    assert study["base"] == {"note": odd} and study["task"]["folder"] == "../my code: 1"
    assert shlex.split(study["task"]["train"])[1] == "it's {{seed}}.py"


def test_a_hydra_app_is_given_overrides(tmp_path):
    configs = {
        "train.yaml": "defaults: [_self_, {model: small}, {logger: null}]\nseed: null\ntest: true\n"
        "data: {root: '${paths.data_dir}', test_file: d/test.csv}\npaths: {data_dir: data/}",
        "model/small.yaml": "optimizer: {lr: 1e-3}\nsaver: {_target_: a.ModelCheckpoint, "
        "dirpath: x, filename: y, monitor: val/hits, mode: max}",
        "eval.yaml": "defaults: [{model: small}]\nckpt_path: ???\ndata_dir: data/",
    }
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "src").mkdir()
    for name, text in configs.items():
        (tmp_path / "conf" / name).write_text(text)
    app = "@hydra.main(config_path='../conf', config_name='{}')\ndef main(cfg): ..."
    (tmp_path / "src/eval.py").write_text(app.format("eval.yaml"))
    study, _ = draft(tmp_path, app.format("train"), "src/train.py", metric="val/hits")
    assert study["task"] == {
        "train": "python src/train.py seed={seed} test=false data.test_file={validation} "
        "paths.data_dir={root} model.saver.dirpath={out} model.saver.filename=best "
        "+model.saver.save_last=false {overrides}",
        "evaluate": "python src/eval.py data_dir={root} ckpt_path={model}/best.ckpt {overrides}",
    }
    assert study["base"] == {"model.optimizer.lr": 0.001}
    assert study["score"]["weights"] == {"validation.hits": -1}
    # Hydra would move this file's keys to the top, where they replace others.
    (tmp_path / "conf/model/small.yaml").write_text("# @package _global_\nlr: 1")
    (tmp_path / "conf/train.yaml").write_text(configs["train.yaml"] + "\nlr: 2\ndataset: cifar-10")
    study, checks = draft(tmp_path, app.format("train"), "src/train.py", "other")
    assert "base" not in study and "what small.yaml sets" in checks
    assert "dataset" not in study["task"]["train"]


def test_an_explorations_parameters_are_matched_to_the_options(tmp_path):
    url = f"sqlite:///{tmp_path}/o.db"
    explored = optuna.create_study(storage=url, direction="maximize")
    for value, bias in enumerate([True, False]):
        explored.enqueue_trial({"bias": bias, "width": value, "data_dir": "ab"[value]})
        trial = explored.ask()
        for name, choices in [("bias", [True, False]), ("width", [0, 1]), ("data_dir", "ab")]:
            trial.suggest_categorical(name, list(choices))
        trial.suggest_categorical("lr", [0.5])
        trial.suggest_categorical("host", ["x"])
        trial.suggest_categorical("resume", [False])
        explored.tell(trial, value)
    code = ARGPARSE + "p.add_argument('--resume', default=False); print(f'val acc {b}')"
    study, checks = draft(tmp_path, code, optuna=url)
    assert study["base"] == {"lr": 0.5, "no-bias": False, "resume": None}
    assert study["candidates"] == {
        "trial-1": {"no-bias": True, "width": 1},
        "trial-0": {"no-bias": False, "width": 0},
    }
    assert study["score"]["weights"] == {"validation.acc": -1}
    assert study["seeds"] == {"first": 2000}  # the script's default is 1234
    assert "no option for width" in checks and "candidates: data_dir, host" in checks


@pytest.mark.parametrize("content", [b"x <- function() {", b"\0\1", None])
def test_what_is_no_python_is_explained(tmp_path, content):
    if content:
        (tmp_path / "train.R").write_bytes(content)
    with pytest.raises(InputError, match=r"by hand|Check the path"):
        write(tmp_path / "out", "study", Origins(tmp_path / "train.R"))
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_options_that_do_not_go_together_are_refused(tmp_path):
    for more in (["--top", "3"], ["--from-script", "a.py", "--template", "custom"]):
        assert "`--" in cli(tmp_path, "init", "out", *more, code=2).stderr
    assert not list(tmp_path.iterdir())
