"""The metrics that a script prints or logs to MLflow."""

import ast
import re

from oneread.steps.init.script import Script, called

_FIELD = "\0"
"""Stands for a value in the text of a printed line."""
_BRACES = re.compile(r"\{[^{}]*\}")
_PERCENT = re.compile(r"%(\(\w+\))?[-+ 0#]*\d*(\.\d+)?[sdfgeri]")
_LABEL = re.compile(
    r"(?<![a-z])(loss|acc|accuracy|auc|auroc|f1|error|err|mse|rmse|mae|r2|bleu|iou|dice|reward"
    r"|perplexity|ppl|score)[\s:=]*$",
    re.IGNORECASE,
)
_SPLITS = {"val": "val|valid|validation|validate|dev", "test": "test|eval|evaluate"}
_SPLITS |= {"train": "train|training"}
_PREFERENCE = ("val", "test", None, "train")
_MOST = 2
_PUNCTUATION = " \t,;|)]"


def patterns(script: Script) -> dict[str, str]:
    """By name, of the lines that are most likely about validation.

    What the script calls its test set is the validation data, and so named `val` too.
    """
    functions = [node for node in ast.walk(script.tree) if isinstance(node, ast.FunctionDef)]
    found: dict[str | None, dict[str, str]] = {}
    for call in script.calls("print", "info", "echo", "write"):
        if called(call) == "write" and not ast.unparse(call.func).startswith(("tqdm", "sys.")):
            continue
        around = [f.name for f in functions if f.lineno <= call.lineno <= (f.end_lineno or 0)]
        for line in _printed(call).splitlines():
            pieces = line.split(_FIELD)
            for at, piece in enumerate(pieces[:-1]):
                if (label := _LABEL.search(piece)) and (pattern := _pattern(pieces, at)):
                    split = _split([*reversed(pieces[: at + 1])])
                    if split is None and around and _split(around[-1:]) != "train":
                        split = _split(around[-1:])
                    prefix = {"val": "val_", "test": "val_", "train": "train_", None: ""}[split]
                    found.setdefault(split, {}).setdefault(prefix + label[1].lower(), pattern)
    best = next((found[split] for split in _PREFERENCE if split in found), {})
    return dict(list(best.items())[:_MOST])


def logged(script: Script) -> list[str]:
    """The names of the metrics that it logs, those of validation first."""
    names: list[object] = []
    for call in script.calls("log_metric", "log_metrics"):
        for first in call.args[:1]:
            names += map(script.value, first.keys if isinstance(first, ast.Dict) else [first])
    texts = [name for name in names if isinstance(name, str)]
    return sorted(texts, key=lambda name: _PREFERENCE.index(_split([name])))


def written(script: Script) -> list[str]:
    """The keys of its dicts that are named like a metric, as in `json.dumps({"accuracy": a})`."""
    dicts = (node for node in ast.walk(script.tree) if isinstance(node, ast.Dict))
    keys = (script.value(key) for node in dicts for key in node.keys)
    return [key for key in keys if isinstance(key, str) and _LABEL.search(key)]


def _split(texts: list[str]) -> str | None:
    """By the first of the texts that names one."""
    for text in texts:
        for split, words in _SPLITS.items():
            if re.search(rf"(?<![a-z])({words})(?![a-z])", text.lower()):
                return split
    return None


def _pattern(pieces: list[str], at: int) -> str | None:
    label = _escape(pieces[at].lstrip(_PUNCTUATION).rstrip()) + r"\s*"
    # In `loss 1 acc 2, val loss 3 acc 4`, the second `acc` is known by what comes before it.
    start = next((n for n in range(at, 0, -1) if _split([pieces[n]])), 0)
    if start < at and (before := pieces[start].strip(_PUNCTUATION)):
        label = f"{_escape(before)}.*?{label}"
    if not pieces[at + 1].startswith("/"):
        return label + r"(\S+)"
    # `Accuracy: 98/100 (98%)` has a count first.
    return label + r".*?([\d.]+)%" if "%" in "".join(pieces[at + 1 : at + 4]) else None


def _escape(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _printed(call: ast.Call) -> str:
    if called(call) == "info" and len(call.args) > 1:
        return _PERCENT.sub(_FIELD, _template(call.args[0])).replace("%%", "%")
    return " ".join(map(_template, call.args))


def _template(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_template, parts))
        case ast.Call(func=ast.Attribute(value=text_node, attr="format")):
            return _BRACES.sub(_FIELD, _template(text_node))
        case ast.BinOp(left=left, op=ast.Mod()):
            return _PERCENT.sub(_FIELD, _template(left)).replace("%%", "%")
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _template(left) + _template(right)
    return _FIELD
