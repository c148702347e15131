"""Live functions, written as `task.py`, do what they did, or are refused by name."""

import importlib
import os
import re
import sys
import time
from contextlib import nullcontext

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from oneread import InputError
from oneread.steps.creating import global_settings, imports, loaded_modules, task_file


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs cells in IPython, and gives the text for the `train` that they define."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))

    def written(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return task_file.write({"train": shell.user_ns["train"]}, lambda values: False)

    written.names = shell.user_ns
    yield written
    shell.restore_sys_module_state()


def train_of(text):
    exec(text, namespace := {"__name__": "builtins"})
    return namespace["train"]


SAME = {
    "imports": [
        "import numpy as np, xml.dom.minidom\nfrom scipy.stats import norm as bell",
        "from random import Random\nfrom math import pi, floor",
        "def train(n):\n    tag = xml.dom.minidom.parseString('<a/>').firstChild.tagName\n"
        "    return tag, np.sqrt(n), bell.cdf(n), Random(n).random(), floor(pi)",
    ],
    "constants": [
        "import numpy as np, re\nfrom pathlib import Path\nfrom fractions import Fraction",
        "A = {'x': (1,), 2: [None, -0.0, float('inf')], 'kind': Fraction, 'f': lambda v: v + B}\n"
        "B, C, D, E = np.float32(0.1), {'b', 'a'}, Path('a b'), re.compile('A', re.I)",
        "def train(n):\n"
        "    return repr(A[2]), A['x'], A['kind'](n), A['f'](n), C, D, E.match('a')[0]",
    ],
    "the latest definition": [
        "def helper(n): return 1\nclass Size: n = 1",
        "def train(n): return helper(n), Size.n",
        "def helper(n): return 2\nclass Size: n = 2",
    ],
    "classes": [
        "from dataclasses import dataclass\nimport enum",
        "@dataclass\nclass Options:\n    width: int = 3\nclass Way(enum.Enum):\n    UP = 1",
        "class Base:\n    def make(self): return Net()\n"
        "class Net(Base):\n    def __init__(self):\n        super().__init__()\n"
        "        self.width = Options().width",
        "def train(n): return Base().make().width, Way.UP.name",
    ],
    "a closure, with a string that is indented": [
        "def make(depth):\n    def train(n):\n        text = '''a\n        b'''\n"
        "        return depth * n, text\n    return train",
        "train = make(4)",
    ],
    "two functions of one factory": [
        "def make():\n    def inner(n): return n + 1\n    return inner",
        "one, two = make(), make()\ndef train(n): return one(n), two(n)",
    ],
    "decorators and recursion": [
        "import functools\ndef twice(f):\n    @functools.wraps(f)\n"
        "    def call(n): return 2 * f(n)\n    return call",
        "@functools.cache\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)",
        "@twice\ndef train(n): return fib(n)",
    ],
    "a partial": [
        "from functools import partial\nfrom decimal import Decimal",
        "def fit(n, kind, scale): return kind(n) * scale",
        "train = partial(fit, kind=Decimal, scale=3)",
    ],
    "the builtins as IPython has them": [
        "import os\nmax = 3\ndef train(n):\n    with open(os.devnull) as f: return f.read(), max"
    ],
    "lazy annotations": [
        "from __future__ import annotations",
        "def train(n: NotDefined) -> Neither: return n",
    ],
    "a local with a captured object's name": [
        "import pandas as pd\ntest = pd.DataFrame()",
        "def train(n):\n    test = [n for n in range(n)]\n    return test",
    ],
}


@pytest.mark.parametrize("cells", SAME.values(), ids=SAME)
def test_the_written_function_gives_what_the_live_one_gives(notebook, cells):
    text = notebook(*cells)
    assert train_of(text)(5) == notebook.names["train"](5)
    assert notebook(*cells) == text


FRAME = "import pandas as pd\ntest = pd.DataFrame({'y': [1, 2]})"
REFUSED = {
    "`train` uses `test`, which is a DataFrame": [FRAME, "def train(n): return test"],
    "`helper` uses `test`, which is a DataFrame": [
        FRAME,
        "def helper(rows=test): return rows\ndef train(n): return helper()",
    ],
    "`Net` uses `test`": [FRAME, "class Net:\n    def f(self): test\ndef train(n): Net()"],
    "uses `held`, which is a DataFrame": [
        FRAME,
        "def make(held):\n    def train(n): return held\n    return train\ntrain = make(test)",
    ],
    "`parts`, which is a dict with a Series": [
        FRAME,
        "parts = {'y': test.y}\ndef train(n): return parts",
    ],
    "`train` is a partial with a DataFrame": [
        FRAME,
        "import functools\ndef fit(n, rows): pass\ntrain = functools.partial(fit, rows=test)",
    ],
    "`Net.rows` was set after": [FRAME, "class Net: pass\nNet.rows = test\ndef train(n): Net()"],
    "`Net.size` was set after": [
        "class Net:\n    def size(self): return 1",
        "def larger(self): return 2\nNet.size = larger\ndef train(n): return Net().size()",
    ],
    "`train` calls `globals()`": ["K = 2\ndef train(n): return globals().get('K', 0)"],
    "`scale`, which is a method": [FRAME, "scale = test.mul\ndef train(n): scale(n)"],
    "`y`, which is a list of 20,000 items": ["y = [0] * 20000\ndef train(n): return y"],
    "`text`, which is a str of over": ["text = 'a' * 20000\ndef train(n): return text"],
    "`loop`, which is a list with a value that": ["loop = []\nloop += [loop]\ndef train(n): loop"],
    "`train` uses `later`, which is not defined": ["def train(n): return later"],
    "`train` uses `get_ipython`": ["def train(n):\n    !ls"],
    "The default `RATE` of `train` is 1,": ["RATE = 1\ndef train(n, rate=RATE): pass", "RATE = 2"],
    "`Options.rate` is 2,": ["class Options: rate = 1", "Options.rate = 2\ndef train(n): Options"],
    "the task's `predict` hook": ["def predict(m, x): pass\ndef train(n): predict(1, 2)"],
    "two different things that are called `size`": [
        "size = 1\ndef helper(): return size",
        "def make(size):\n    def train(n): return size, helper()\n    return train",
        "train = make(2)",
    ],
    "give a decorator of your own `functools.wraps`": [
        "def twice(f):\n    def call(n): return 2 * f(n)\n    return call",
        "@twice\ndef train(n): return n",
    ],
    "one of several lambdas": ["f, train = lambda n: 1, lambda n: 2"],
    "no source text for `train`": ["exec('def train(n): pass')"],
    "`train` must be a function": ["train = 'train.py'"],
}


@pytest.mark.parametrize(("message", "cells"), REFUSED.items(), ids=REFUSED)
def test_what_source_cannot_carry_is_refused_by_its_name(notebook, message, cells):
    with pytest.raises(InputError) as refusal:
        notebook(*cells)
    assert message in str(refusal.value)


def test_the_users_own_modules_come_along_and_their_data_does_not(notebook, tmp_path, monkeypatch):
    (tmp_path / "my_features.py").write_text(
        "import json, my_sizes\nclass Rows: pass\nrows = Rows()\ndef width(): return my_sizes.N"
    )
    (tmp_path / "my_sizes.py").write_text("N = 3")
    (tmp_path / "unused.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    text = notebook("from my_features import width, rows\ndef train(n): return width()")
    assert sorted(imports.own_modules(text)) == ["my_features.py", "my_sizes.py"]
    with pytest.raises(InputError, match="`rows`, which is a Rows"):
        notebook("def train(n): return rows")
    with pytest.raises(InputError, match=r"`my_sizes\.test`, which is a DataFrame"):
        notebook(FRAME, "import my_sizes\nmy_sizes.test = test\ndef train(n): my_sizes.test.y")


OWN_MODULE = """
RATE, SEEN = 1, []
SIZE = 1
SIZE += 1
WIDTH: int = 8
OPTIONS = {"k": 0}
CACHE = {}
def width(n):
    CACHE[n] = WIDTH
    return WIDTH
class Net:
    depth = 2
    def size(self): return 1
"""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("mine.width(3)", None),
        ("mine.WIDTH = 5", "`mine.WIDTH` is 5 in memory and 8 in its file"),
        ("mine.OPTIONS['k'] = 100", "`mine.OPTIONS` is {'k': 100} in memory"),
        ("mine.Net.depth = 3", "`mine.Net.depth` is 3"),
        ("mine.Net.size = lambda self: 2", "`mine.Net.size` has been replaced"),
        ("def width(n): pass\nmine.width = width", "`mine.width` has been replaced"),
        ("edit('= 8', '= 9')", "`mine.WIDTH` is 8 in memory and 9 in its file"),
        ("edit('return WIDTH', 'return 0')", "has been edited since `width` was loaded"),
    ],
)
def test_an_own_module_that_differs_from_its_file_is_refused(
    notebook, tmp_path, monkeypatch, request, change, message
):
    def edit(old, new):
        file.write_text(OWN_MODULE.replace(old, new))
        os.utime(file, (time.time() + 5,) * 2)

    (file := tmp_path / "mine.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("mine"))
    notebook.names["edit"] = edit
    files = imports.own_modules(notebook("import mine\ndef train(n): return mine.width(n)", change))
    with pytest.raises(InputError, match=re.escape(message)) if message else nullcontext():
        loaded_modules.require_as_in_files(files)
    assert list(files) == ["mine.py"]


def test_a_file_that_was_edited_after_its_import_is_refused(tmp_path, monkeypatch):
    (file := tmp_path / "edited_later.py").write_text("def train(n):\n    return n + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    functions = {"train": importlib.import_module("edited_later").train}
    assert train_of(task_file.write(functions, lambda values: False))(1) == 2
    file.write_text("def train(n):\n    return n - 1\n")
    os.utime(file, (time.time() + 5,) * 2)
    with pytest.raises(InputError, match="has been edited since `train` was loaded"):
        task_file.write(functions, lambda values: False)


@pytest.mark.parametrize(
    ("line", "is_named"),
    [
        ("sklearn.set_config(transform_output='pandas')", True),
        ("set_config(display='text', assume_finite=True)", True),
        ("np.seterr(all='raise')", True),
        ("pd.options.mode.copy_on_write = True", True),
        ("pd.set_option('mode.copy_on_write', True)", True),
        ("np.SETTINGS['depth'] = 3", True),
        ("np.seterr(all='ignore')", False),  # `train` has it too
        ("set_config(display='text')", False),
        ("pd.set_option('display.width', 200)", False),
        ("np.set_printoptions(precision=3, suppress=True)", False),
        ("np.random.seed(0)", False),
        ("frame.set_index('a', inplace=True)", False),
        ("frame['b'] = 1", False),
        ("gc.set_threshold(1)", False),  # `train` does not use it
    ],
)
@pytest.mark.parametrize("around", ["if False:\n    {}", "def main():\n    {}\n    Study.create()"])
def test_a_global_setting_that_the_task_would_lack_is_named(notebook, around, line, is_named):
    text = notebook(
        "import gc, sklearn, numpy as np, pandas as pd\nfrom sklearn import set_config",
        "frame = pd.DataFrame({'a': [1]})\ndef unused():\n    np.seterr(all='warn')",
        around.format(line),
        "def train(n):\n    np.seterr(all='ignore')\n    return pd, sklearn",
    )
    assert global_settings.left_out([notebook.names], text, []) == [line] * is_named
