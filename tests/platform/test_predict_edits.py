"""Which edits are to `predict` alone, and so keep every result without the author's word."""

import pytest

from oneread.platform.commands import Commands
from oneread.platform.predict_edits import is_of_predict_alone
from oneread.platform.snapshot import COMMANDS, Code

TASK = """from math import sqrt
RATE = 1
def load(model): return max(sqrt(RATE), 0)
def train(trial): return load(trial).predict()
def evaluate(evaluation): return load(evaluation)
"""
PREDICT = "def predict(p): return load(p)\n"


def alone(old, new, entry="task.py"):
    codes = (Code(entry=entry, files={k: v.encode() for k, v in f.items()}) for f in (old, new))
    return is_of_predict_alone(*codes, {"train", "evaluate", "resolve"})


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (TASK + PREDICT, True),
        ("# a comment\nimport json\nNAMES = ['a']\n" + PREDICT + TASK, True),
        (TASK.replace("import sqrt", "import floor, sqrt") + PREDICT, True),
        (TASK + "def apply(p): pass\npredict = apply", True),
        (TASK + "predict = lambda p: load(p)", True),
        (TASK + "def helper(): pass", False),
        (TASK.replace("RATE = 1", "RATE = 2") + PREDICT, False),
        (TASK + PREDICT + "RATE = 2", False),
        (TASK + PREDICT + "def max(a, b): return b", False),
        (TASK + PREDICT + "from cmath import sqrt", False),
        (TASK + PREDICT + "from cmath import *", False),
        (TASK + PREDICT + "import random\nrandom.seed(1)", False),
        (TASK + PREDICT + "import random\nX = random.random()", False),
        (TASK + PREDICT + "def resolve(config, data): return {}", False),
        (TASK + "@register\n" + PREDICT, False),
        (TASK + "def predict(", False),
    ],
)
def test_a_module_gains_its_hook(new, expected):
    assert alone({"task.py": TASK}, {"task.py": new}) is expected


def test_a_hook_may_be_mended_unless_the_rest_of_the_code_can_reach_it():
    def mended(rest="", **others):
        versions = (TASK + rest + text for text in (PREDICT, "def predict(p): return 2"))
        return alone(*({"task.py": text, "lib.py": ""} | others for text in versions))

    assert mended()
    assert not mended("def score(e): return predict(e)\n")
    assert not mended("def score(e): return globals()['predict'](e)\n")
    assert not mended(**{"lib.py": "def score():\n    from task import predict"})


def commands(files, predict=None, train="python src/train.py"):
    keys = {"predict": f"{predict} {{files}} {{predictions}}"} if predict else {}
    task = Commands(train=train, evaluate="python src/train.py {root}", **keys)
    return (
        {"src/train.py": "import src.net, apply", "src/net.py": ""}
        | files
        | {COMMANDS: task.model_dump_json()}
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, commands({}, "python src/train.py --predict"), True),
        (
            {},
            commands({"src/serve.py": "import net", "src/io2.py": ""}, "python src/serve.py"),
            True,
        ),
        ({}, commands({"serve.R": ""}, "Rscript serve.R"), True),
        ({"serve.py": "1"}, commands({"serve.py": "2"}, "python serve.py"), True),
        ({}, commands({"serve.py": ""}), False),
        ({}, commands({"src/train.py": "2"}, "python src/train.py --predict"), False),
        ({}, commands({"src/net.py": "2"}, "python src/net.py"), False),
        ({}, commands({"apply.py": ""}, "python apply.py"), False),
        ({}, commands({"serve.py": "", "conf/model.yaml": ""}, "python serve.py"), False),
        ({}, commands({"serve.py": ""}, "python serve.py", "python src/train.py -x"), False),
        ({"run.sh": "python serve.py"}, commands({"serve.py": ""}, "python serve.py"), False),
    ],
)
def test_commands_gain_theirs(old, new, expected):
    assert alone(commands(old), old | new, COMMANDS) is expected
