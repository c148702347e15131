"""YAML as people write it: read strictly, within limits, and with a line for every error."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from charset_normalizer import from_bytes
from pydantic import BaseModel, ValidationError

from oneread.errors import InputError
from oneread.platform.settings import MAX_DEPTH
from oneread.platform.words import nearest

MAX_BYTES = 2_000_000
MAX_VALUES = 500_000  # counted with every alias expanded
MAX_CHARACTERS = 10_000_000  # likewise

_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]
_CORE = "tag:yaml.org,2002:"
_INT = re.compile(r"[-+]?(0|[1-9][0-9_]*)")
_FLOAT = re.compile(r"[-+]?((\d[\d_]*\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")

_CURLY = ("\u201c", "\u201e", "\u2018")

Place = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)


class MistakeInFile(InputError):
    """Its message already names the file, and the line where there is one."""


@dataclass
class Document:
    """A file's values, and the line on which each one starts."""

    path: Path
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    words_read_as_booleans: list[tuple[Place, int, str]] = field(default_factory=list)
    """Each `yes`, `no`, `on` and `off` without quotes, with its line."""

    def line_of(self, place: Place) -> int | None:
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place)

    def error(self, place: Place, message: str) -> InputError:
        return _error(self.path, self.line_of(place), message)

    def parse(self, model: type[M]) -> M:
        if not isinstance(self.data, dict):
            raise self.error((), "expected lines of `key: value`, such as `name: my-study`.")
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            # A mistyped key is also a missing one; the typo is the more useful report.
            first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
            place, key = first["loc"], ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                owner: Any = model
                for step in place[:-1]:
                    annotation = owner.model_fields[step].annotation
                    kinds = (annotation, *get_args(annotation))
                    owner = next(kind for kind in kinds if hasattr(kind, "model_fields"))
                valid = [info.alias or name for name, info in owner.model_fields.items()]
                message = f"unknown key `{key}`. {nearest(str(place[-1]), valid)}"
            elif first["type"] == "missing":
                message = f"the key `{key}` is missing. Add it."
            elif first["type"] == "value_error":
                message = f"`{key}` {first['ctx']['error']}"
            else:
                message = f"`{key}`: {first['msg'].lower()}, not {first['input']!r:.60}."
            raise self.error(place, message) from None


def read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return parse(raw, path)


@lru_cache(maxsize=2)  # one command reads a study file several times
def parse(raw: bytes, path: Path) -> Document:
    if len(raw) > MAX_BYTES:
        raise _error(path, None, f"larger than the limit of {MAX_BYTES:,} bytes. Is it YAML?")
    # With no chunk to judge for plausibility, the first of the encodings that decodes wins.
    decoded = from_bytes(
        raw, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise _error(path, None, "is binary, or in another encoding. Save it as UTF-8 text.")
    # Spaces pasted from a web page or a word processor.
    text = re.sub(r"(?m)(^|(?<=:))[ \xa0]+", lambda run: " " * len(run[0]), str(decoded))
    text = re.sub(r"(?m)(?<![ \t\xa0])[ \t\xa0]+(?=[\r\n]|\Z)", "", text)
    builder = _Builder(Document(path))
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        hint = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else _SYNTAX
        raise _error(path, line, f"{error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise _error(path, None, "holds binary data. Save it as UTF-8 text.") from None
    except (ValueError, OverflowError):
        raise _error(path, None, f"has an escape that is no character. {_BACKSLASH}") from None
    builder.document.data = builder.build(root, ()) if root else None
    return builder.document


_BACKSLASH = "Correct it, or use single quotes if the backslash is text."
_SYNTAX = "Check the indentation and brackets, and quote text that holds `: `, `#`, `*` or `{`."


def _error(path: Path, line: int | None, message: str) -> InputError:
    return MistakeInFile(f"{path}, line {line}: {message}" if line else f"{path}: {message}")


class _Loader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if self.depth > MAX_DEPTH:
            problem = f"nested deeper than the limit of {MAX_DEPTH} levels"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


@dataclass
class _Builder:
    """Turns nodes into JSON values. Unlike YAML 1.1, `3e-4` is a number, while keys, dates,
    `010` and `1:30` stay text."""

    document: Document
    values: int = 0
    characters: int = 0

    def build(self, node: yaml.Node, place: Place) -> Any:
        self.values += 1
        if isinstance(node, yaml.ScalarNode):
            self.characters += len(node.value)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS or len(place) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, {MAX_CHARACTERS:,} characters or {MAX_DEPTH} levels"
            raise self.fail(node, f"its aliases expand past the limit of {limits}. Use fewer.")
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        if not node.tag.startswith(_CORE) or "/" in node.tag:
            raise self.fail(node, f"the tag `{node.tag}` is not supported. Write a plain value.")
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, i)) for i, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if node.style:
            return self.text(node)
        if re.fullmatch(r"[-+]?\d+,\d+", node.value):
            hint = "Write decimals with a point and lists in [brackets], or quote it as text."
            raise self.fail(node, f"`{node.value}` could be a number or a list. {hint}")
        if node.value.startswith(_CURLY):
            raise self.fail(node, "YAML does not take curly quotes. Use straight ones.")
        value = _plain(node)
        if isinstance(value, bool) and node.value.lower() not in ("true", "false"):
            found = (place, node.start_mark.line + 1, node.value)
            self.document.words_read_as_booleans.append(found)
        return value

    def text(self, node: yaml.ScalarNode) -> str:
        """JSON writes a character beyond U+FFFF as two escapes, which YAML leaves apart."""
        try:
            return str(node.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeDecodeError:
            message = f"{node.value!a:.60} has an escape that is no character. {_BACKSLASH}"
            raise self.fail(node, message) from None

    def mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.fail(key, "a key must be plain text.")
            if key.tag == _CORE + "merge":
                parents = self.build(value, (*place, "<<"))
                for parent in parents if isinstance(parents, list) else [parents]:
                    if not isinstance(parent, dict):
                        raise self.fail(key, "`<<` takes a mapping, or a list of mappings.")
                    inherited = parent | inherited
                continue
            key.value = self.text(key)
            here = (*place, key.value)
            self.characters += len(key.value)
            if key.value in own:
                first = self.document.lines[here]
                raise self.fail(key, f"`{key.value}` is already set on line {first}. Keep one.")
            if node.flow_style and value.value == "" and not getattr(value, "style", None):
                hint = "Write `key: value` with a space, and decimals with a point."
                raise self.fail(key, f"`{key.value}` has no value. {hint}")
            self.document.lines[here] = key.start_mark.line + 1
            own[key.value] = self.build(value, here)
        return inherited | own

    def fail(self, node: yaml.Node, message: str) -> InputError:
        return _error(self.document.path, node.start_mark.line + 1, message)


def _plain(node: yaml.ScalarNode) -> Any:
    text: str = node.value
    if _INT.fullmatch(text) and len(text) < 100:
        return int(text.replace("_", ""))
    if _FLOAT.fullmatch(text):
        return float(text.replace("_", ""))
    kind = node.tag.removeprefix(_CORE)
    if kind in ("null", "bool") or (kind == "float" and ":" not in text):
        return yaml.safe_load(text)
    return text
