"""What is guessed of a script: the `task:` block, its config, and what the user must check."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from oneread.platform.blanks import CHANGE_ME
from oneread.platform.spelling import Booleans
from oneread.platform.words import some

SCORING_SCRIPTS = ("score.py", "evaluate.py", "eval.py")
VALIDATION_FILE, VALIDATION_FOLDER = "{validation}", "{validation_root}"

Translate = Callable[[Any], Any]


@dataclass
class TaskDraft:
    folder: Path
    train: list[str] = field(default_factory=list)
    evaluate: list[str] = field(default_factory=list)
    patterns: dict[str, str] = field(default_factory=dict)
    keep: list[str] = field(default_factory=list)
    place: dict[str, str] = field(default_factory=dict)
    booleans: Booleans = "bare"
    base: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    """By key of `base`, the comment on its line."""
    blanks: dict[str, list[str]] = field(default_factory=dict)
    """By key of `task:`, what may stand for each `CHANGE_ME` on its line."""
    metrics: dict[str, bool | None] = field(default_factory=dict)
    """What `train` validates on, with whether higher is better where the script says so."""
    other_figures: list[str] = field(default_factory=list)
    """The other metrics that it seems to know."""
    has_scoring_script: bool = False
    scored: list[str] = field(default_factory=list)
    """What `evaluate` seems to report."""
    keys: dict[str, tuple[str, Translate]] = field(default_factory=dict)
    """For each name that an exploration may use, the config's key and how a value gets there."""
    filled: set[str] = field(default_factory=set)
    """The names of what the command sets itself, such as the data's path."""
    not_passed: list[str] = field(default_factory=list)
    """The options that neither the command nor the config sets."""
    default_seed: int | None = None
    ignores_seed_0: bool = False
    """As `if args.seed:` does."""
    checks: list[str] = field(default_factory=list)

    def blank(self, key: str, what: str, values: Sequence[str] = ()) -> str:
        """Leave `what` open on the line of `key`."""
        self.blanks.setdefault(key, []).append(f"{what}: {likely(values)}" if values else what)
        self.checks.append(f"In `{key}`, replace {CHANGE_ME} with {what}.")
        return CHANGE_ME

    def ask_for_data_path(self) -> None:
        self.place[self.blank("place", "the path from which the script reads its data")] = "{root}"
        self.checks.append("Or delete `place:`, and give `train` {root} or {files}.")

    def ask_to_check_scoring_script(self, name: str) -> None:
        self.has_scoring_script = True
        self.checks.append(
            f"{name} must score all of the data that it is given, and no other. If it draws a "
            "split of its own, write a script that does not."
        )

    def ask_for_scoring_script(self, model: str) -> None:
        if (self.folder / "score.py").exists():  # and its arguments could not be read
            ways = [model, "{files}", "{metrics}", "{units}"]
            others = self.blank("evaluate", "the other arguments of score.py, in its order", ways)
            self.evaluate = ["python", "score.py", others, "{root}"]
            self.ask_to_check_scoring_script("score.py")
            return
        self.evaluate = ["python", "score.py", "--data", "{root}", "--model", model]
        self.evaluate += ["--json", "{metrics}", "--units", "{units}"]
        self.checks.append(
            "Write score.py, which scores a saved model on the data that it is given, and writes "
            'JSON such as {"accuracy": 0.9}. Only that command ever gets the target. For a verdict '
            "that allows for the examples, it also writes a CSV of `id,accuracy` to {units}."
        )


def likely(values: Sequence[str]) -> str:
    return f"perhaps {some(values, 8)}" if values else ""


def validation_for(path: str) -> str:
    """What stands in for the file or folder that a script takes for its validation or test set."""
    return VALIDATION_FILE if PurePosixPath(path).suffix else VALIDATION_FOLDER


def literal(text: str) -> str:
    """The user's text in a command, where braces would be a placeholder."""
    return re.sub(r"(?<!\$)\{[^{}]*\}", r"{\g<0>}", text)


def join(words: list[str]) -> str:
    return " ".join(w if re.fullmatch(r"[\w./{}=+-]+", w) else shlex.quote(w) for w in words)
