"""The paths that a script hard-codes, and where its data goes instead."""

import ast
import posixpath
import re

from oneread.steps.init.roles import Shape
from oneread.steps.init.script import Script, called, keyword

_READERS = re.compile(
    r"read_(csv|table|parquet|json|excel|feather)|loadtxt|genfromtxt|load_from_disk|ImageFolder"
)
_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".npy", ".npz", ".parquet")
_SAVERS = ("save", "savez", "save_model", "save_pretrained", "save_weights", "save_file", "dump")
_HELD_OUT = re.compile(r"(?<![a-z])(test|testing|t10k|holdout)(?![a-z])")
_VALIDATION = re.compile(r"(?<![a-z])(val|valid|validation|dev)(?![a-z])")


def read_from(script: Script) -> list[str]:
    found = []
    for call in script.calls():
        path = script.value(keyword(call, "root") or (call.args[0] if call.args else None))
        if not isinstance(path, str) or not path or "://" in path or _writes(script, call):
            continue
        is_dataset = re.search(r"(^|\.)datasets\.[A-Z]\w*$", ast.unparse(call.func))
        is_data_file = called(call) in ("open", "load") and path.endswith(_DATA_SUFFIXES)
        if is_dataset or is_data_file or _READERS.fullmatch(called(call)):
            found.append(posixpath.normpath(path))
    return list(dict.fromkeys(found))


def shape_by_use(script: Script, name: str) -> Shape | None:
    """Whether the script reads the option `name` as a file, or looks for files below it."""
    value = rf"(Path\()?(\w+\.)?{re.escape(name)}\b\)?"
    as_folder = (
        rf"(join|listdir|ImageFolder)\({value}|root={value}|\b{value}( /|\.r?glob|\.iterdir|}}/)"
    )
    as_file = rf"(read_\w+|loadtxt|genfromtxt|np\.load|open)\({value}[,)]|\b{value}\.(open|read_)"
    is_folder, is_file = (bool(re.search(use, script.text)) for use in (as_folder, as_file))
    return None if is_folder == is_file else "folder" if is_folder else "file"


def saved_to(script: Script) -> list[str]:
    """As globs."""
    found = []
    for node in _destinations(script):
        path = script.value(node)
        if isinstance(node, ast.JoinedStr) and isinstance(node.values[0], ast.Constant):
            path = "".join(
                str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values
            )
        if isinstance(path, str) and path:
            found.append(posixpath.normpath(path))
    return list(dict.fromkeys(found))


def saves_to_option(script: Script, name: str) -> bool:
    return any(ast.unparse(node).rpartition(".")[2] == name for node in _destinations(script))


def saved_below_option(script: Script) -> str | None:
    """The file name in `torch.save(model, args.out / "model.pt")`."""
    for node in (inner for outer in _destinations(script) for inner in ast.walk(outer)):
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and re.fullmatch(r"/?\w[\w-]*\.\w+", text):
            return text.lstrip("/")
    return None


def is_relative(path: str) -> bool:
    return not path.startswith(("/", "~")) and posixpath.basename(path) not in (".", "..")


def is_held_out(path: str) -> bool:
    return bool(_HELD_OUT.search(path.lower()))


def is_validation(path: str) -> bool:
    return bool(_VALIDATION.search(posixpath.basename(path).lower()))


def tests_itself(script: Script) -> bool:
    """Whether a dataset is asked for its test split."""
    return any(
        script.value(keyword(call, "train")) is False
        or script.value(keyword(call, "split")) == "test"
        for call in script.calls()
    )


def _writes(script: Script, call: ast.Call) -> bool:
    mode = script.value(call.args[1] if len(call.args) > 1 else keyword(call, "mode"))
    return called(call) == "open" and mode in ("w", "wb", "a")


def _destinations(script: Script) -> list[ast.expr]:
    found = []
    for call in script.calls(*_SAVERS, "open"):
        function, arguments = ast.unparse(call.func), call.args
        if function in ("torch.save", "joblib.dump", "dump") or called(call) == "save_file":
            found += arguments[1:2]
        elif function == "open":
            found += arguments[:1] if "wb" in map(script.value, arguments[1:2]) else []
        elif called(call) not in ("dump", "open"):
            found += arguments[:1]
    return found
