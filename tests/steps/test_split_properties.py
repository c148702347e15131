"""In every format and by every rule, each row comes out once and unchanged, and rows that belong
together stay on one side. The parts are read back by other readers than oneread's."""

import csv
import gzip
import io
import json
import random
from collections import Counter
from functools import partial

import openpyxl
import pandas as pd
import pytest

import oneread
from oneread.steps.tables.splitting import Rule, split

COLUMNS = ["kind", "text", "site", "day"]
ON_ONE_LINE = [
    *'"",;|\\ ',
    '\\"',
    "it's",
    "é",
    "東京",
    "\u2028",
    "007",
    "1e3",
    "NA",
    "#",
    "=1",
    "x",
]
ANY_TEXT = [*ON_ONE_LINE, "\t", "\n", "\r\n", "\r"]
DRAWS = [
    {**stratify, **group, **validation}
    for stratify in ({}, {"stratify": "kind"})
    for group in ({}, {"group": "site"})
    for validation in ({}, {"validation": 0.2})
]
RULES = [
    *({"share": 0.3, **draw} for draw in DRAWS),
    *({"column": "site", "values": ["s1", "s2"], **d} for d in DRAWS if "validation" in d or not d),
    {"time": "day", "after": "8"},
    {"time": "day", "after": "8", "validation": 0.2},
]


def random_rows(rng, pieces):
    """Some rows occur several times."""
    rows = [
        (f"k{n % 3}", "".join(rng.choices(pieces, k=rng.randint(1, 4))), f"s{n % 10}", str(n % 11))
        for n in range(40)
    ]
    return rng.sample(rows := rows + rng.choices(rows, k=12), len(rows))


def cut(path, rule, read, **options):
    note = split(path, rule, path.parent / "out", **options)
    parts = [read(path.parent / "out" / note[side]["file"]) for side in rule.sides]
    assert [len(part) for part in parts] == [note[side]["rows"] for side in rule.sides]
    return parts


def read_csv(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert header == COLUMNS
    return list(map(tuple, rows))


def read_lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def as_delimited(separator, folder, rows, rule, rng):
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
        [COLUMNS, *rows]
    )
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    (folder / "t").write_bytes(rng.choice([bytes, gzip.compress])(content))
    return cut(folder / "t", rule, partial(read_csv, separator=separator), has_header=True)


def as_unquoted_tsv(folder, rows, rule, rng):
    (folder / "t.tsv").write_text("".join("\t".join(row) + "\n" for row in [COLUMNS, *rows]))

    def read(path):
        return [tuple(line.split("\t")) for line in read_lines(path)[1:]]

    try:
        return cut(folder / "t.tsv", rule, read, has_header=True)
    except oneread.InputError as refusal:
        assert "`--no-quotes`" in str(refusal)
        return cut(folder / "t.tsv", rule, read, has_header=True, has_quotes=False)


def as_jsonl(folder, rows, rule, rng):
    """Equal records are spelled in different ways."""
    records = (dict(rng.sample(list(zip(COLUMNS, row, strict=True)), 4)) for row in rows)
    lines = [json.dumps(record, ensure_ascii=rng.random() < 0.5) for record in records]
    (folder / "t.jsonl").write_text("\n".join(lines))
    parts = cut(folder / "t.jsonl", rule, read_lines)
    assert sorted(line for part in parts for line in part) == sorted(lines)
    return [[tuple(map(json.loads(line).get, COLUMNS)) for line in part] for part in parts]


def as_parquet(folder, rows, rule, rng):
    pd.DataFrame(rows, range(5, 5 + 2 * len(rows), 2), COLUMNS).to_parquet(folder / "t", index=True)
    return cut(folder / "t", rule, lambda path: list(map(tuple, pd.read_parquet(path).to_numpy())))


def as_workbook(folder, rows, rule, rng):
    book = openpyxl.Workbook()
    for row in [COLUMNS, *rows]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.data_type = "s"  # and no formula
    book.save(folder / "t.xlsx")
    return cut(folder / "t.xlsx", rule, read_csv, has_header=True)


def as_frame(folder, rows, rule, rng):
    parts = oneread.split(pd.DataFrame(rows, columns=COLUMNS), **rule.given)
    return [list(map(tuple, part.to_numpy())) for part in parts]


def as_folder(folder, rows, rule, rng):
    """Each row is a file KIND/SITE/NUMBER.json."""
    for number, row in enumerate(rows):
        (place := folder / "t" / row[0] / row[2]).mkdir(parents=True, exist_ok=True)
        (place / f"{number}.json").write_text(json.dumps(row))

    def read(part):
        found = {path: tuple(json.loads(path.read_text())) for path in part.glob("*/*/*")}
        assert all(path.parts[-3:-1] == (row[0], row[2]) for path, row in found.items())
        assert all(rows[int(path.stem)] == row for path, row in found.items())
        return list(found.values())

    names = {"kind": "folder", "site": "parent"}
    rule = Rule(**{key: names.get(str(value), value) for key, value in rule.given.items()})
    return cut(folder / "t", rule, read)


FORMATS = {
    "csv": (partial(as_delimited, ","), ANY_TEXT),
    "semicolons": (partial(as_delimited, ";"), ANY_TEXT),
    "tsv": (partial(as_delimited, "\t"), ANY_TEXT),
    "unquoted tsv": (as_unquoted_tsv, ON_ONE_LINE),
    "jsonl": (as_jsonl, ANY_TEXT),
    "parquet": (as_parquet, ANY_TEXT),
    "xlsx": (as_workbook, [" x " if piece == " " else piece for piece in ON_ONE_LINE]),
    "DataFrame": (as_frame, ANY_TEXT),
    "folder": (as_folder, ANY_TEXT),
}
TAKES = {"DataFrame": {"share"}, "folder": {"share", "column"}}


@pytest.mark.parametrize("form", FORMATS)
def test_each_row_comes_out_once_unchanged_and_with_its_like(tmp_path, form):
    write_and_cut, pieces = FORMATS[form]
    rules = [options for options in RULES if options.keys() & TAKES.get(form, options)]
    for seed, options in enumerate(rules * 2):
        rng, case = random.Random(f"{form} {seed}"), (seed, options)
        rows = random_rows(rng, pieces)
        rule = Rule(**options, seed=seed if Rule(**options).is_random else None)
        (folder := tmp_path / str(seed)).mkdir()
        parts = write_and_cut(folder, rows, rule, rng)
        assert len(parts) == (3 if rule.validation else 2) and all(parts), case
        assert sum(map(Counter, parts), Counter()) == Counter(rows), case
        assert sum(len(set(part)) for part in parts) == len(set(rows)), case
        if rule.group:
            assert sum(len({row[2] for row in part}) for part in parts) == 10, case
        if rule.stratify:
            assert all(len({row[0] for row in part}) == 3 for part in parts), case
        if rule.column:
            assert set(parts[-1]) == {row for row in rows if row[2] in rule.values}, case
        if rule.time:
            days = [day for part in parts for day in sorted({int(row[3]) for row in part})]
            assert days == list(range(11)) and min(int(row[3]) for row in parts[-1]) == 8, case
