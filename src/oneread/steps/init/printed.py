"""The metrics that a script prints or logs to MLflow."""

import ast
import re
from dataclasses import dataclass

from oneread.steps.init.options import texts
from oneread.steps.init.script import Script, called
from oneread.steps.init.task_draft import TaskDraft

_FIELD = "\0"
"""Stands for a value in the text of a printed line."""
_BRACES = re.compile(r"\{[^{}]*\}")
_PERCENT = re.compile(r"%(\(\w+\))?[-+ 0#]*\d*(\.\d+)?[sdfgeri]")
_METRIC = re.compile(
    r"(?<![a-z])(loss|acc|accuracy|auc|auroc|f1|error|err|mse|rmse|mae|r2|bleu|m?iou|dice|reward"
    r"|perplexity|ppl|score|precision|recall|psnr|ssim|wer|cer)(?![a-z])"
)
_SPLITS = {"val": "val|vali|valid|validation|validate|dev", "test": "test|testing|eval|evaluate"}
_SPLITS |= {"train": "train|training"}
_FILLER = re.compile("|".join([*_SPLITS.values(), "set|mean|average|avg|the|on|of|is|results?"]))
_PUNCTUATION = " \t,;|)]%"


@dataclass(frozen=True)
class _Figure:
    """A value that the script prints."""

    name: str
    split: str | None
    pattern: str | None
    number: int
    """What stands for it in the lines on which the patterns are tried."""


def read(script: Script, task: TaskDraft) -> None:
    """Give the draft the figures that the script calls validation or, if it has none, test.

    A script's test set is given the validation data, so its figures are named `val` too.
    """
    figures, lines = _figures(script)
    figures += [_Figure(name, _split([name]), None, 0) for name in _logged(script)]
    split = "val" if any(figure.split == "val" for figure in figures) else "test"
    for figure in figures:
        if figure.split != split or (split == "test" and not figure.number):
            task.other_figures += filter(None, [figure.name])
        elif not figure.number:
            task.metrics[figure.name] = None
        else:
            name = f"val_{figure.name}" if figure.name else "valid"
            task.metrics |= {name: None} if figure.name else {}
            own = {str(f.number) for f in figures if (f.name, f.split) == (figure.name, split)}
            matches = re.findall(figure.pattern, "\n".join(lines)) if figure.pattern else []
            if matches and all(re.sub(r"\D.*", "", match) in own for match in matches):
                task.patterns.setdefault(name, str(figure.pattern))


def _figures(script: Script) -> tuple[list[_Figure], list[str]]:
    """With all the lines that it prints, in which each field is the number of its figure."""
    functions = [node for node in script.nodes if isinstance(node, ast.FunctionDef)]
    figures, lines, number = [], [], 0
    for call in script.calls("print", "info", "echo", "write"):
        if called(call) == "write" and not ast.unparse(call.func).startswith(("tqdm", "sys.")):
            continue
        around = [f.name for f in functions if f.lineno <= call.lineno <= (f.end_lineno or 0)]
        for line in _printed(call).splitlines():
            pieces, shown = line.split(_FIELD), ""
            for at, piece in enumerate(pieces[:-1]):
                number += bool(re.search(r"[A-Za-z]", piece)) or not at
                shown += f"{piece}{number}"
                if (name := _name(piece)) is not None and (name or any(map(_name, pieces))):
                    label = re.split(r"[,;|\t]", piece)[-1]
                    split = _split([label, *reversed(pieces[: at + 1]), *around[-1:]])
                    figures.append(_Figure(name, split, _pattern(pieces, at), number))
            lines.append(shown + pieces[-1])
    return figures, lines


def _name(piece: str) -> str | None:
    """The metric that a label names, as `dice_score`. Empty for `Valid:`, None for no metric."""
    label = re.split(r"[,;|\t:.()\[\]]", piece.lower().rstrip(" :=\t"))[-1]
    words = re.findall(r"[a-z0-9]+", label)
    name = "_".join(word for word in words if not _FILLER.fullmatch(word))
    if _METRIC.search(name) and name.count("_") < 3:
        return name
    return "" if len(words) == 1 and _split(words) == "val" else None


def _logged(script: Script) -> list[str]:
    """The names of the metrics that it logs to MLflow."""
    names = [call.args[0] for call in script.calls("log_metric") if call.args]
    for call in script.calls("log_metrics"):
        names += getattr(next(iter(call.args), None), "keys", [])
    return texts(script, names)


def written(script: Script) -> list[str]:
    """The keys of each dict that has a metric among them, as in `json.dumps({"accuracy": a})`."""
    found = []
    for node in script.nodes:
        keys = texts(script, [k for k in node.keys if k]) if isinstance(node, ast.Dict) else []
        found += keys if any(_METRIC.search(key.lower()) for key in keys) else []
    return list(dict.fromkeys(found))


def _split(labels: list[str]) -> str | None:
    """By the first of the labels that names one. None if that label names several."""
    for text in map(str.lower, labels):
        named = [
            s for s, words in _SPLITS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", text)
        ]
        if named:
            return named[0] if len(named) == 1 else None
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
