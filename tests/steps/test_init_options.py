"""A draft's command starts the script with the settings that it would have by itself."""

import runpy
import sys

import pytest

from oneread.platform import yaml_file
from oneread.platform.study_file import StudyFile
from oneread.verbs.drafts import Origins, write

ARGPARSE = "import argparse\np = argparse.ArgumentParser()\n"
FILLED = {"seed": 77, "root": "ROOT", "files": ["FILE"], "out": "OUT", "validation": ["VAL"]}


def draft(folder, code):
    (folder / "train.py").write_text(code)
    checks = write(folder, "study", Origins(folder / "train.py"))
    study = yaml_file.read(folder / "study.yaml").data
    return study["task"], study.get("base", {}), "\n".join(checks)


@pytest.fixture
def parsed(tmp_path, monkeypatch):
    """The `args` that the real script makes of some arguments, by default those of its draft."""

    def run(*arguments):
        if not arguments:
            settings = StudyFile.read(tmp_path).settings
            arguments = settings.task.fill(settings.task.train, FILLED | {"config": settings.base})[
                1:
            ]
        monkeypatch.setattr(sys, "argv", list(arguments))
        monkeypatch.syspath_prepend(tmp_path)
        return runpy.run_path(str(tmp_path / "train.py"))["args"]

    return run


def test_argparse_gets_its_own_defaults_back(tmp_path, parsed):
    _, base, checks = draft(
        tmp_path,
        ARGPARSE
        + """
WIDTH = 8
if p: WIDTH = 16
p.add_argument("--resume", type=str, default=False)
p.add_argument("--load", default=False)
p.add_argument("--untyped", default=0.5)
p.add_argument("--steps", type=int, default=1e5)
p.add_argument("--width", type=int, default=WIDTH)
p.add_argument("--amp", type=bool, default=False)
p.add_argument("--lr", type=float, default=0.1)
p.add_argument("--distil", action="store_false")
p.add_argument("--no-cuda", action="store_false")
p.add_argument("--ema", action="store_true")
p.add_argument("--no-ema", action="store_false", dest="ema")
p.add_argument("--pin", action="store_true")
p.add_argument("--flip", action=argparse.BooleanOptionalAction, default=True)
p.add_argument("--sum", action="store_const", const=1, default=1)
p.set_defaults(ema=True, pin=True, lr=0.3)
args = vars(p.parse_args())
""",
    )
    assert repr(parsed()) == repr(parsed("train.py"))
    assert {key: value for key, value in base.items() if value is not None} == {
        "amp": "",
        "lr": 0.3,
        "no-ema": False,
        "pin": True,
        "no-flip": False,
    }
    assert "`--distil` turns `distil` off" in checks


def test_defaults_from_a_config_file_are_not_overridden(tmp_path):
    code = "p.add_argument('--lr', type=float, default=0.1); p.set_defaults(**config)"
    assert draft(tmp_path, ARGPARSE + code)[1] == {"lr": None}


def test_a_click_group_gets_only_the_options_of_its_training_command(tmp_path, parsed):
    task, base, _ = draft(
        tmp_path,
        """
import click
@click.group()
@click.option("--seed", default=0)
def main(seed): ...
@main.command()
@click.option("--lr", default=9.0)
def serve(lr): ...
@main.command("train")
@click.option("--lr", default=0.1)
@click.option("--pretrain", type=bool, default=False)
@click.option("--resume", type=str, default=False)
def run(**given): return given
args = main(standalone_mode=False)
""",
    )
    assert task["train"] == "python train.py --seed {seed} train {flags}" and base["lr"] == 0.1
    assert parsed() == parsed("train.py", "train")


SEED = ".add_argument('--seed', type=int, default=1)\n"


@pytest.mark.parametrize(
    "code",
    [
        f"c = argparse.ArgumentParser(add_help=False)\nc{SEED}sub.add_parser('fit', parents=[c])",
        f"t = sub.add_parser('fit')\ng = t.add_argument_group('g')\ng{SEED}",
        f"t = sub.add_parser('fit')\nt{SEED}t = sub.add_parser('test')\nt.add_argument('x')",
        f"def add(parser):\n parser{SEED}add(sub.add_parser('fit'))",
        "from draft_lab.options import common\nsub.add_parser('fit', parents=[common()])",
        "from draft_lab import options\nt = sub.add_parser('fit')\noptions.add(parser=t)",
    ],
)
def test_a_seed_reaches_its_subcommand(tmp_path, parsed, code):
    (tmp_path / "draft_lab").mkdir()
    (tmp_path / "draft_lab/options.py").write_text(
        f"import argparse\ndef add(parser):\n parser{SEED}"
        "def common():\n c = argparse.ArgumentParser(add_help=False)\n add(c)\n return c\n"
        "if __name__ == '__main__':\n argparse.ArgumentParser().add_argument('other')"
    )
    start = ARGPARSE + "sub = p.add_subparsers()\nsub.add_parser('serve')\n"
    task, _, _ = draft(tmp_path, f"{start}{code}\nargs = p.parse_args()")
    assert task["train"] == "python train.py fit --seed {seed} {flags}" and parsed().seed == 77


def test_only_the_methods_that_the_script_calls_add_options(tmp_path, parsed):
    (tmp_path / "draft_options.py").write_text(
        """
import argparse
class Options:
    def __init__(self): self.parser = argparse.ArgumentParser()
    def add_reader(self): self.parser.add_argument("--lr", type=float, default=0.1)
    def add_retriever(self): self.parser.add_argument("--width", type=int, default=8)
"""
    )
    code = "from draft_options import Options\no = Options()\no.add_reader()\n"
    assert (
        draft(tmp_path, code + "args = o.parser.parse_args()")[1] == vars(parsed()) == {"lr": 0.1}
    )


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("Trainer.add_argparse_args(p)", "`Trainer.add_argparse_args`"),
        ("argparse.ArgumentParser(parents=[library.parser])", "`argparse.ArgumentParser`"),
        ("for key in config: p.add_argument(f'--{key}')", "train.py, line 4"),
    ],
)
def test_options_that_cannot_be_read_are_named(tmp_path, code, said):
    checks = draft(tmp_path, f"{ARGPARSE}p{SEED}{code}")[2]
    assert f"Further options may come from {said}," in checks


@pytest.mark.parametrize(
    ("options", "words", "base"),
    [
        ({"data": "ETTh1", "root_path": "./data/"}, "--root_path {root}", {"data": "ETTh1"}),
        ({"root": "d", "data_path": "a.csv"}, "--root {root}", {"data_path": "a.csv"}),
        ({"dataset": "cifar-10", "data": "./d"}, "--data {root}", {"dataset": "cifar-10"}),
        ({"data": "a.csv"}, "--data {files}", {}),
        ({"data": "cora"}, "--data CHANGE_ME", {}),
        ({"train_data": "none"}, "--train_data CHANGE_ME", {}),
        ({"data_path": None}, "--data_path CHANGE_ME", {}),
        ({"data_dir": "a", "train_dir": "b"}, "--data_dir CHANGE_ME --train_dir CHANGE_ME", {}),
    ],
)
def test_only_a_path_gets_the_data(tmp_path, options, words, base):
    code = "".join(f"p.add_argument('--{k}', default={v!r})\n" for k, v in options.items())
    task, found, _ = draft(tmp_path, code)
    assert (task["train"], found) == (f"python train.py {words} {{flags}}", base)


@pytest.mark.parametrize(
    ("use", "value"), [("pd.read_csv(args.data)", "{files}"), ("f'{args.data}/x'", "{root}")]
)
def test_the_use_of_a_path_shows_whether_it_is_a_file(tmp_path, use, value):
    assert f"--data {value} " in draft(tmp_path, f"p.add_argument('--data')\n{use}")[0]["train"]


def test_hugging_face_dataclasses(tmp_path):
    task, base, checks = draft(
        tmp_path,
        """
@dataclass
class Data:
    model_name: str = field(metadata={"help": "A name on the hub"})
    train_file: Optional[str] = field(default=None)
    pad: bool = field(default=True)
    length: "int | None" = 128
@dataclass
class TrainingArguments(transformers.TrainingArguments):
    learning_rate: float = 1e-4
HfArgumentParser((Data, TrainingArguments))
""",
    )
    assert (
        task["train"]
        == "python train.py --train_file {files} --output_dir {out} --seed {seed} {flags}"
    )
    assert task["booleans"] == "value" and "come from `TrainingArguments`" in checks
    assert {key: value for key, value in base.items() if value is not None} == {
        "model_name": "CHANGE_ME",
        "pad": True,
        "length": 128,
        "do_train": True,
        "learning_rate": 1e-4,
    }


@pytest.mark.parametrize(
    ("default", "base"),
    [
        ("field(default_factory=Optimizer)", {"opt.base-lr": 0.1, "opt.no-decay": False}),
        ("Optimizer(base_lr=9, decay=False)", {"opt.base-lr": None, "opt.decay": None}),
    ],
)
def test_nested_dataclasses_of_tyro(tmp_path, default, base):
    code = "@dataclass\nclass Optimizer:\n base_lr: float = 0.1\n decay: bool = True\n"
    code += f"@dataclass\nclass Args:\n opt: Optimizer = {default}\ntyro.cli(Args)"
    assert draft(tmp_path, code)[1] == base


@pytest.mark.parametrize(
    "code",
    [
        "flags.DEFINE_integer('seed', 0, ''); flags.DEFINE_bool('flip', default=True, help='')",
        "def train(seed=0, flip: bool = True): ...\nfire.Fire(train)",
    ],
)
def test_absl_and_fire_take_booleans_as_values(tmp_path, code):
    task, base, _ = draft(tmp_path, code)
    assert (task["train"], task["booleans"]) == ("python train.py --seed {seed} {flags}", "value")
    assert base == {"flip": True}


@pytest.mark.parametrize(
    ("code", "likely"),
    [
        ("@ex.automain\ndef main(lr): ...", "{flags}, {overrides}, {config_file}"),
        (ARGPARSE + "s = p.add_subparsers(); s.add_parser('a'); s.add_parser('b')", "a, b"),
    ],
)
def test_an_unknown_way_to_start_the_script_is_left_open(tmp_path, code, likely):
    assert draft(tmp_path, code)[0]["train"].startswith("python train.py CHANGE_ME")
    assert f"perhaps {likely}" in (tmp_path / "study.yaml").read_text()


def test_the_scoring_script_gets_the_settings_that_it_shares(tmp_path):
    shared = "p.add_argument('--data-dir'); p.add_argument('--size', type=int, default=32)\n"
    (tmp_path / "eval.py").write_text(
        f"{shared}p.add_argument('--ckpt'); p.add_argument('--split', default='all')"
    )
    task, _, _ = draft(tmp_path, f"{shared}p.add_argument('--split', default='train')")
    assert (
        task["evaluate"] == "python eval.py --data-dir {root} --size {config.size} --ckpt {model}"
    )


def test_no_arguments_are_invented_for_a_scoring_script(tmp_path):
    (tmp_path / "score.py").write_text("model, data = sys.argv[1:]")
    task, _, _ = draft(tmp_path, "print('val loss', a)")
    assert task["evaluate"] == "python score.py CHANGE_ME {root}"
    assert "{validation.CHANGE_ME: CHANGE_ME}" in (tmp_path / "study.yaml").read_text()
