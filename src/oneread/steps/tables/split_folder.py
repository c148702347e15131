"""Which side each file of a folder goes to. A file is a row, and its path gives its columns."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NoReturn

from oneread.errors import InputError
from oneread.platform import digests, fileset
from oneread.platform.words import count, some
from oneread.steps.tables.sides import NamedRows, Rule, assign, lacking_classes
from oneread.training.tabular.table import Table

_COLUMNS = ["folder", "parent", "stem"]
"""Of `cat/clinic/7.png`, these are `cat`, `clinic` and `7`."""
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".txt")


@dataclass(frozen=True)
class FolderCut:
    rule: Rule
    """As it was applied."""
    files: digests.Listing
    sides: list[str]
    warnings: list[str]


def digests_of(folder: Path) -> digests.Listing:
    return fileset.find(["."], folder.absolute(), "data").inventory().files


def cut(folder: Path, rule: Rule) -> FolderCut:
    files = digests_of(folder)
    for _ in os.walk(folder, onerror=_refuse_unreadable):
        pass  # `digests_of` passes over a folder that it cannot list
    paths = list(map(PurePosixPath, files))
    _refuse_indexes(folder, paths)
    records = [
        [path.parts[0] if path.parent.name else "", path.parent.name, path.stem] for path in paths
    ]
    origin = NamedRows(folder, str(folder), secret=True, rows=list(files))
    table = Table(origin, _COLUMNS, range(1, len(paths) + 1), records)
    ties = {
        "the same name before its extension": [str(path.with_name(path.stem)) for path in paths],
        "the same content": [n if d == digests.NOTHING else d for n, d in files.items()],
    }
    column, group, stratify = (
        "folder" if name in ("class", "label") else name
        for name in (rule.column, rule.group, rule.stratify)
    )
    rule = replace(rule, column=column, group=group, stratify=stratify)
    sides, by_folder = None, rule
    if rule.share and not rule.stratify and rule.group != "folder" and records[0][0]:
        # Loaders number the classes by the folders that they find, so each part needs them all.
        by_folder = replace(rule, stratify="folder")
        with suppress(InputError):  # too few files for that, which gives the warning below
            sides, rule = assign(table, by_folder, ties), by_folder
    sides = sides or assign(table, rule, ties)
    warnings = lacking_classes(table, by_folder, sides) + _parted_namesakes(paths, sides)
    return FolderCut(rule, files, sides, warnings)


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}. Allow that, or move it out.")


def _refuse_indexes(folder: Path, paths: Sequence[PurePosixPath]) -> None:
    """A file that describes the others, such as `labels.csv`, would reach only one part."""
    suffixes = Counter(path.suffix.lower() for path in paths)
    stems = Counter(path.stem for path in paths)
    has_folders = any(path.parent.name for path in paths)
    indexes = [
        path
        for path in paths
        if (has_folders and not path.parent.name)
        or (
            path.suffix.lower() in _TABLES
            and suffixes[path.suffix.lower()] == stems[path.stem] == 1
        )
    ]
    if indexes:
        raise InputError(
            f"{folder} holds {some(indexes, 3)}, which may describe the other files, and would "
            "reach only one part.\nMove that out. If a table lists the files with their labels, "
            "split the table instead."
        )


def _parted_namesakes(paths: Sequence[PurePosixPath], sides: Sequence[str]) -> list[str]:
    """`images/7.png` and `masks/7.png` are one example, but `cat/7.png` and `dog/7.png` are two."""
    places = Counter(stem for stem, _ in {(p.stem, s) for p, s in zip(paths, sides, strict=True)})
    if not (parted := sum(number > 1 for number in places.values())):
        return []
    return [
        f"Files of one name are in different parts ({count(parted, 'name')}). If they belong "
        "together, as an image and its mask do, split with `--group stem`."
    ]
