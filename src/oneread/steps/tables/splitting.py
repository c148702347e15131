"""Cutting a file or a folder into parts, by a rule that is written down beside them."""

import json
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import digests, disk
from oneread.platform.removal import remove_tree
from oneread.steps.tables import split_folder, split_jsonl, split_table
from oneread.steps.tables.sides import Rule, assign, lacking_classes
from oneread.training.tabular.header import Wanted
from oneread.training.tabular.origin import Origin

__all__ = ["Rule", "split"]


def split(
    path: Path,
    rule: Rule,
    folder: Path,
    *,
    encoding: str | None = None,
    names: Sequence[str] = (),
    has_header: bool = False,
    has_quotes: bool | None = None,
) -> dict[str, Any]:
    """Write NAME.source.EXT, NAME.target.EXT and NAME.split.json; return the last one's content.

    `names` are the columns of a file without a header. `has_header` settles a doubtful first row,
    and `has_quotes` whether quotes enclose cells.
    """
    origin = Origin(path, str(path))
    is_table = not (path.is_dir() or split_jsonl.is_json(origin))
    if not is_table and (names or has_quotes is not None):
        raise origin.error("it is no table. Leave out `--names`, `--quotes` and `--no-quotes`.")
    if path.is_dir():
        return _split_folder(path, rule, folder)
    if is_table:
        wanted = Wanted(rule.columns, is_log=False, header=names, encoding=encoding)
        rows = split_table.read(origin, wanted, has_header, has_quotes)
    else:
        rows = split_jsonl.read(origin, rule.columns, encoding)
    sides = assign(rows.table, rule, rows.ties)
    note = _note(rule, path.name, disk.file_digest(path), len(sides))
    if rows.table.units_rows:
        note["input"]["units_rows"] = rows.table.units_rows
    stem, files = Path(path.name.removesuffix(".gz")).stem, {}
    for side in rule.sides:
        kept = [one == side for one in sides]
        name = f"{stem}.{side}.{rows.extension}"
        files[name] = rows.to_bytes(kept)
        note[side] = {"file": name, "sha256": digests.of_bytes(files[name]), "rows": sum(kept)}
    if warnings := lacking_classes(rows.table, rule, sides):
        note["warnings"] = warnings
    files[f"{stem}.split.json"] = _as_json(note)
    for name, content in files.items():
        _require_same_file(folder / name, content)
    for name, content in files.items():
        disk.write_atomically(folder / name, content)
    return note


def _split_folder(path: Path, rule: Rule, folder: Path) -> dict[str, Any]:
    if folder.resolve().is_relative_to(path.resolve()):
        raise InputError(f"The parts would be written into {path}. Name another `--out`.")
    cut = split_folder.cut(path, rule)
    stem = path.resolve().name if path.name in ("", "..") else path.name
    note = _note(cut.rule, stem, digests.of_listing(cut.files), len(cut.files))
    parts = {}
    for side in rule.sides:
        files = dict(compress(cut.files.items(), (one == side for one in cut.sides)))
        part = folder / f"{stem}.{side}"
        note[side] = {"file": part.name, "sha256": digests.of_listing(files), "rows": len(files)}
        if not part.exists():
            parts[part] = files
        elif split_folder.digests_of(part) != files:
            raise _another_split(part)
    if cut.warnings:
        note["warnings"] = cut.warnings
    _require_same_file(folder / f"{stem}.split.json", _as_json(note))
    for part, files in parts.items():
        _copy(path, list(files), part)
    disk.write_atomically(folder / f"{stem}.split.json", _as_json(note))
    return note


def _copy(root: Path, names: Sequence[str], part: Path) -> None:
    """The part gets its name only when it is whole."""
    unfinished = part.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        for name in names:
            (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, unfinished / name)
        unfinished.rename(part)
    finally:
        remove_tree(unfinished)


def _note(rule: Rule, name: str, digest: str, rows: int) -> dict[str, Any]:
    given = (replace(rule, seed=rule.seed or 0) if rule.is_random else rule).given
    return {"rule": given, "input": {"file": name, "sha256": digest, "rows": rows}}


def _as_json(note: dict[str, Any]) -> bytes:
    return (json.dumps(note, indent=2) + "\n").encode()


def _require_same_file(path: Path, content: bytes) -> None:
    if path.exists() and path.read_bytes() != content:
        raise _another_split(path)


def _another_split(path: Path) -> InputError:
    return InputError(
        f"{path} is there from another split, and trying splits until one suits is a way of tuning "
        "on the target.\nIf you mean to, name another folder with `--out`."
    )
