import io
import json
import subprocess
import sys
import zipfile

import pytest
from mlflow.utils.environment import _PythonEnv

from oneread.platform.needed_packages import Imports
from oneread.platform.snapshot import Code
from oneread.registry.mlflow import flavour

ENVIRONMENT = "# Python 3.11.7 on Linux x86_64\nnumpy==2.0.1\noneread==0.1.0\ntorch==2.13.0+cpu\n"


def test_the_environment_asks_an_index_only_for_what_it_has(tmp_path):
    files = flavour.files("run", ENVIRONMENT, None)
    *pins, wheel = files["requirements.txt"].decode().splitlines()[1:]
    assert pins == ["numpy==2.0.1", "torch==2.13.0"]
    assert "oneread/registry/pyfunc.py" in zipfile.ZipFile(io.BytesIO(files[wheel])).namelist()
    named = json.loads(files["MLmodel"])["flavors"]["python_function"]["env"]
    for kind, load in [("virtualenv", _PythonEnv.from_yaml), ("conda", _PythonEnv.from_conda_yaml)]:
        (tmp_path / named[kind]).write_bytes(files[named[kind]])
        read = load(tmp_path / named[kind])
        assert (read.python, read.dependencies) == ("3.11.7", ["-r requirements.txt"])


def test_the_requirements_are_what_train_used_and_what_the_code_imports():
    modules = {"numpy": ["numpy"], "torch": ["torch"], "Pillow": ["PIL"], "by-conda": []}
    code = Code(entry="task.py", files={"task.py": b"def predict(p):\n    from PIL import Image"})
    needed = Imports(used=["numpy", "json"], of=modules).needed(code)
    assert needed == {"numpy", "Pillow", "by-conda"}
    files = flavour.files("run", ENVIRONMENT, None, needed)
    _, pin, _, constraints = files["requirements.txt"].decode().splitlines()
    assert (pin, constraints) == ("numpy==2.0.1", "-c constraints.txt")
    assert files["constraints.txt"].decode().splitlines()[1:] == ["numpy==2.0.1", "torch==2.13.0"]


@pytest.mark.slow
def test_pip_installs_the_wheel(tmp_path):
    files = flavour.files("run", ENVIRONMENT, None)
    (name,) = [name for name in files if name.endswith(".whl")]
    (wheel := tmp_path / name.removeprefix("wheels/")).write_bytes(files[name])
    install = ["install", "--no-index", "--no-deps", "--no-compile", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, wheel], check=True, capture_output=True)
    assert (tmp_path / "site/oneread/runtime/guest/supervisor.py").is_file()


@pytest.mark.parametrize("content", [b"\xff", b"[]", b"{}", b'{"inputs": [1]}', b'{"inputs": "1"}'])
def test_a_file_that_is_no_signature_is_left_out(content):
    assert "signature" not in json.loads(flavour.files("run", ENVIRONMENT, content)["MLmodel"])
