"""Settings that may not reach the task as their author means them, found before any training."""

import ast
import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from oneread.errors import InputError
from oneread.platform import inputs, placeholders, syntax
from oneread.platform.commands import Commands
from oneread.platform.settings import Config
from oneread.platform.snapshot import Code
from oneread.platform.study_file import StudyFile
from oneread.platform.values import flatten, written_settings
from oneread.platform.words import count, listing, nearest, some

_MOST_OF_A_KIND = 5
_OPTION_OR_OVERRIDE = re.compile(r"--([\w.-]+)(?:=.*)?|\+{0,2}([\w./-]+)=.*", re.DOTALL)


def setting_warnings(
    file: StudyFile, candidates: dict[str, Config], code: Code | None = None
) -> list[str]:
    """With `code`, a false or null is not reported where the script's default is seen to agree."""
    kinds = [_words_read_as_booleans(file), _replaced(file), _short_revisions(file)]
    if isinstance(task := file.settings.task, Commands):
        kinds = [
            _same_commands(task, candidates, bool(file.settings.validation)),
            _without_seed(task),
            _given_twice(task, candidates),
            _left_out(task, candidates, code.files if code else {}),
            _unknown_options(task, candidates, code.files if code else {}),
            *kinds,
        ]
    warnings = []
    for kind in (*kinds, _spelled_twice(file, candidates)):
        found = list(dict.fromkeys(kind))
        if (rest := len(found) - _MOST_OF_A_KIND) > 0:
            found[_MOST_OF_A_KIND - 1] += f" The study has {count(rest, 'more such case')}."
        warnings += found[:_MOST_OF_A_KIND]
    return warnings


def _same_commands(task: Commands, candidates: dict[str, Config], validated: bool) -> Iterator[str]:
    """With `validation:`, candidates may also differ only in how they are evaluated."""
    commands = ["train", "evaluate"] if validated else ["train"]
    by_command: dict[str, list[str]] = {}
    has_file = any("config_file" in task.placeholders(command) for command in commands)
    for name, config in candidates.items():
        with contextlib.suppress(InputError):  # `require_config_keys` refuses that candidate
            given = [
                [task.outline(c, name, config) for c in commands],
                config if has_file else None,
            ]
            by_command.setdefault(json.dumps(given, sort_keys=True), []).append(name)
    for names in by_command.values():
        if len(names) > 1:
            yield (
                f"{listing([f'`{name}`' for name in names])} would start the very same `train` "
                f"command. {_why_the_same(task, [candidates[name] for name in names])}"
            )


def _why_the_same(task: Commands, configs: list[Config]) -> str:
    written = [written_settings(config) for config in configs]
    keys = dict.fromkeys(key for settings in written for key in settings)
    differing = [key for key in keys if len({settings.get(key) for settings in written}) > 1]
    if not differing:
        return "Their settings are the same too, so keep one."
    cause = f"They differ in {some(f'`{key}`' for key in differing)}"
    if not task.placeholders("train") & {"flags", "overrides"}:
        return f"{cause}. Pass that with `{{flags}}`, `{{overrides}}` or `{{config.KEY}}`."
    values = {settings.get(key) for settings in written for key in differing}
    if "false" in values and task.booleans == "bare":
        return (
            f"{cause}, and `{{flags}}` leaves false out. Under `task:`, set `booleans: value` "
            "for --key=False, or `booleans: negated` for --no-key."
        )
    if "null" in values:
        return f"{cause}, and `{{flags}}` leaves null out. Write the value that the script takes."
    return f"{cause}, whose values are written alike. Keep one, or use `{{config_file}}`."


def _without_seed(task: Commands) -> Iterator[str]:
    if "seed" not in task.placeholders("train"):
        yield (
            "`train` has no `{seed}`, so the seed cannot reach the script. If the script fixes its "
            "own, every seed gives the same run; if not, no run can be repeated. Pass it, as in "
            "`--seed {seed}`."
        )


def _given_twice(task: Commands, candidates: dict[str, Config]) -> Iterator[str]:
    """A script takes the last of two values for one option."""
    words = task.train
    spread = [i for i, word in enumerate(words) if word in ("{flags}", "{overrides}")]
    if not spread:
        return
    keys = {key.lstrip("+") for config in candidates.values() for key in flatten(config)}
    for position, word in enumerate(words):
        match = _OPTION_OR_OVERRIDE.fullmatch(word)
        if not match or (key := match[1] or match[2]) not in keys:
            continue
        names = placeholders.names_in(words[position : position + (1 if "=" in word else 2)])
        if position > spread[-1] and f"config.{key}" not in names:
            yield (
                f"`train` has `{word}` after `{words[spread[-1]]}`, so the script will not use "
                f"the config's `{key}`. Remove one of the two."
            )
        elif position < spread[-1] and "seed" in names:
            yield (
                f"The config's `{key}` comes after `{{seed}}` in `train`, so every seed gives "
                f"the script that one value. Remove `{key}` from the config."
            )


def _left_out(
    task: Commands, candidates: dict[str, Config], code: Mapping[str, bytes]
) -> Iterator[str]:
    has_chosen = task.booleans == "bare" and "booleans" in task.model_fields_set
    if "{flags}" not in task.train or has_chosen:
        return
    passed = task.placeholders("train")
    left_out = {
        (key, value): None
        for config in candidates.values()
        for key, value in flatten(config).items()
        if task.spelling.leaves_out(value) and f"config.{key}" not in passed
    }
    defaults = _argparse_defaults(task, code) if left_out else {}
    doubtful = [(key, value) for key, value in left_out if defaults.get(key, ...) is not value]
    if keys := [f"`{key}`" for key, value in doubtful if value is False]:
        yield (
            f"`{{flags}}` passes nothing where {listing(keys)} is false, so the script's default "
            "holds, even if that is on. Under `task:`, set `booleans: value` for --key=False, "
            "`booleans: negated` for --no-key, or `booleans: bare` if the default is off."
        )
    if keys := [f"`{key}`" for key, value in doubtful if value is None]:
        yield (
            f"`{{flags}}` passes nothing where {listing(keys)} is null, so the script's default "
            'holds. If that is another value, write the text that the script takes, such as "None".'
        )


def _unknown_options(
    task: Commands, candidates: dict[str, Config], code: Mapping[str, bytes]
) -> Iterator[str]:
    """`parse_known_args` passes over a misspelt option, where other parsers stop."""
    if "{flags}" not in task.train or b"parse_known_args" not in _script(task, code):
        return
    text = b"\n".join(code.values()).decode(errors="replace")
    options = list(dict.fromkeys(re.findall(r"""["']--([\w.-]+)["']""", text)))
    for key in dict.fromkeys(key for config in candidates.values() for key in flatten(config)):
        if options and not any(option.startswith(key) for option in options):  # it may be cut short
            yield (
                f"The code has no option `--{key}`, and `parse_known_args` would pass over it in "
                f"silence. {nearest(key, options)}"
            )


def _script(task: Commands, code: Mapping[str, bytes]) -> bytes:
    return next((code[word] for word in task.train if word.endswith(".py") and word in code), b"")


def _argparse_defaults(task: Commands, code: Mapping[str, bytes]) -> dict[str, Any]:
    """False or None, for the options whose default is plainly that in the script of `train`."""
    script = _script(task, code)
    try:
        calls = [node for node in ast.walk(syntax.parse(script)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    defaults: dict[str, Any] = {}
    for call in calls:
        method = getattr(call.func, "attr", "")
        given = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
        if method == "set_defaults":
            return {}
        if method != "add_argument" or None in given or "dest" in given:
            continue
        implied = {None: "None", "'store_true'": "False"}.get(given.get("action"), "")
        default = {"None": None, "False": False}.get(given.get("default", implied), ...)
        for name in (str(arg.value) for arg in call.args if isinstance(arg, ast.Constant)):
            key = name.removeprefix("--")
            defaults[key] = default if defaults.get(key, default) is default else ...
    return defaults


def _words_read_as_booleans(file: StudyFile) -> Iterator[str]:
    for document in (file.document, *file.candidate_files.values()):
        for place, line, word in document.words_read_as_booleans:
            if document is not file.document or place[:1] != ("identity",):
                meaning = "true" if word.lower() in ("yes", "on") else "false"
                yield (
                    f"{document.path.name}, line {line}: YAML reads `{word}` as {meaning}. "
                    f'Write "{word}" in quotes if you mean the text, or else {meaning}.'
                )


def _replaced(file: StudyFile) -> Iterator[str]:
    seen = set()
    for old, new in file.replaced_settings():
        if (old.key, old.layer.place, new.layer.place) not in seen:
            seen.add((old.key, old.layer.place, new.layer.place))
            yield (
                f"{file.document.path.name}, line {file.document.line_of(new.layer.place)}: {new} "
                f"replaces {old}, which the task will not get. If it needs both, give them "
                "different keys."
            )


def _spelled_twice(file: StudyFile, candidates: dict[str, Config]) -> Iterator[str]:
    for config in candidates.values():
        if dotted := [key for key in config if "." in key and not file.is_argument(key)]:
            nested = flatten({key: value for key, value in config.items() if "." not in key})
            yield from (
                f"The config has `{key}` twice, nested and as one key with a dot, and the task may "
                "read the wrong one. Write it nested: dots nest only under `grid`."
                for key in dotted
                if key in nested and nested[key] != config[key]
            )


def _short_revisions(file: StudyFile) -> Iterator[str]:
    for text in file.settings.inputs:
        if (given := inputs.on_hub(text)) and not given.is_pinned:
            yield (
                f"The input `{text}` is not pinned: `{given.for_task}` could be a tag or a branch, "
                "which can move. Write all 40 digits of the commit's hash."
            )
