"""A row that the source and the target share is counted, however either file was saved."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from oneread import InputError
from oneread.platform.fileset import FileSet
from oneread.steps.tables import shared_rows
from oneread.steps.target import overlap

_RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "width": _RANDOM.normal(size=100),
        "count": _RANDOM.integers(-2, 3, 100),
        "ratio": np.where(_RANDOM.random(100) < 0.2, np.nan, _RANDOM.random(100)).astype("f4"),
        "day": pd.date_range("2024-01-01", periods=100),
        "fresh": _RANDOM.random(100) < 0.5,
        "label": _RANDOM.choice(["café, noir", 'a "b"', "plain"], 100),
    }
)
SOURCE, TARGET = ROWS[:70], ROWS[58:].sample(frac=1, random_state=0)
SAVED = {
    "plain.csv": lambda f, p: f.to_csv(p, index=False),
    "index.csv": lambda f, p: f.reset_index(drop=True).to_csv(p),
    "windows.csv": lambda f, p: f.to_csv(p, encoding="utf-8-sig", lineterminator="\r\n\r\n"),
    "german.csv": lambda f, p: f.to_csv(p, sep=";", decimal=",", encoding="cp1252", index=False),
    "quoted.csv": lambda f, p: f.to_csv(p, quoting=1, na_rep="NA", index=False),
    "reordered.tsv.gz": lambda f, p: f[f.columns[::-1]].to_csv(p, sep="\t"),
    "unlabelled.csv": lambda f, p: f.drop(columns="label").to_csv(p, index=False),
    "headerless.csv": lambda f, p: f.to_csv(p, index=False, header=False),
    "floats.csv": lambda f, p: f.astype({"count": float}).to_csv(p, index=False),
    "table.txt": lambda f, p: f.to_csv(p, sep="\t", index=False, encoding="utf-16"),
    "typed.parquet": lambda f, p: f.to_parquet(p),
    "book.xlsx": lambda f, p: f.astype({"ratio": str}).to_excel(p, index=False),
}


def counted(folder, target, *others):
    found = shared_rows.count(FileSet(folder, [target]), [FileSet(folder, [o]) for o in others])
    return found and (found.shared, found.rows)


def written(folder, **texts):
    for name, text in texts.items():
        (folder / name.replace("_", ".")).write_text(text, encoding="utf-8")
    return counted(folder, *(name.replace("_", ".") for name in texts))


@pytest.mark.parametrize("name", SAVED)
def test_the_way_a_table_is_saved_hides_no_row(name, tmp_path):
    SOURCE.to_csv(tmp_path / "source.csv", index=False)
    SAVED[name](TARGET, tmp_path / name)
    assert counted(tmp_path, name, "source.csv") == (12, 42)
    assert counted(tmp_path, "source.csv", name) == (12, 70)


@pytest.mark.parametrize(
    ("target", "source", "expected"),
    [
        ("a,b\n1,0\n-1,5\n", "a,b\n0,1\n-2,5\n", (0, 2)),
        ("name,kind\nann,x\nbo,y\n", "name,kind\ncy,x\nbo,y\n", (1, 2)),
        ("1,2\n3,4\n3,4\n5,6\n", "1,2\n3,4\n", (3, 4)),
        ("id,x\n9007199254740993,1\n", "id,x\n9007199254740992,1\n", (0, 1)),
        (",0,1\n0,.5,.25\n1,.5,.75\n", ",0,1\n0,.5,.75\n1,.1,.2\n", (1, 2)),
        ('a;b\n"\u22122.019,5";x y\n', "a,b\n-2019.5,x  y\n", (1, 1)),
        ("at,b\n2024-01-02T03:04:05.000,1\n", "at,b\n2024-01-02 03:04:05,1\n", (1, 1)),
        ("id,u,v\n1,.3,7\n2,.9,9\n", "id,u,v\n1,.1,5\n2,.3,7\n", (1, 2)),
        ("id,u,v\n3,.3,7\n4,.9,9\n", "id,u,v\n1,.1,5\n2,.3,7\n", (0, 2)),
        ("a,b,c\n1,2,3\n", "y\n1\n", None),
    ],
)
def test_only_equal_rows_count_and_no_header(target, source, expected, tmp_path):
    assert written(tmp_path, t_csv=target, s_csv=source) == expected


def test_lines_and_records_are_compared_with_each_of_several_sets(tmp_path):
    texts = {"t_txt": "\ufeffone\r\n\r\ntwo\r\nthree", "s_txt": "\none\n", "v_txt": "three\n"}
    assert written(tmp_path, **texts) == (2, 3)
    records = [{"text": "é", "y": 1}, {"text": "b", "y": 0}]
    (tmp_path / "t.jsonl.gz").write_bytes(
        gzip.compress("\n".join(map(json.dumps, records)).encode())
    )
    (tmp_path / "s.jsonl").write_text('{"y":1,"text":"é"}\n{"y":1,"text":"b"}\n', encoding="utf-8")
    assert counted(tmp_path, "t.jsonl.gz", "s.jsonl") == (1, 2)
    unlabelled = '{"text": "b"}\n{"text": "c"}\n{"text": "\\u00e9"}\n'
    (tmp_path / "u.jsonl").write_text(unlabelled)
    assert counted(tmp_path, "u.jsonl", "s.jsonl") == (2, 3)


@pytest.mark.parametrize("lines", [0, 1, 16, 17, 201, 40_000])
def test_every_line_counts_however_long_the_text(lines, tmp_path):
    text = "".join(f"word{n}\n" for n in range(lines))
    ends = f"word0\nword{lines - 1}\nother\n"
    assert written(tmp_path, t_txt=ends, s_txt=text) == (2 if lines else 0, 3)
    assert written(tmp_path, t_txt=f"{text}\n", s_txt=ends) == (min(lines, 2), lines)


def test_the_count_is_the_same_in_small_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_rows, "BLOCK", 1)
    monkeypatch.setattr(shared_rows.row_hashes, "_BATCH_BYTES", 5000)
    target, source = ("a,b\n" + "".join(f"{n},x\n" for n in range(0, 900, k)) for k in (2, 3))
    assert written(tmp_path, t_csv=target, s_csv=source) == (150, 450)
    untidy = target + ",\na,b\n" + "1,y\n" * 2000 + "short\n3,x\n"
    assert written(tmp_path, t_csv=untidy, s_csv=source) == (151, 2452)


def test_what_cannot_be_counted_is_not_called_zero(tmp_path):
    assert written(tmp_path, t_npy="1\n", s_npy="1\n") is None
    with pytest.raises(InputError, match="dates are spelled otherwise"):
        written(tmp_path, t_csv="day,x\n01/02/2024,1\n", s_csv="day,x\n2024-02-01,1\n")
    with pytest.raises(InputError, match="a quote opens"):
        written(tmp_path, t_tsv='y\ttext\n1\t"so\n0\tno\n1\tyes"\n', s_tsv="y\ttext\n0\tno\n")
    (tmp_path / "t.parquet").write_bytes(b"PAR1\x15cut short")
    SOURCE.to_parquet(tmp_path / "s.parquet")
    with pytest.raises(InputError, match="truncated"):
        counted(tmp_path, "t.parquet", "s.parquet")
    sides = FileSet(tmp_path, ["t.parquet"]), [FileSet(tmp_path, ["s.parquet"])]
    assert overlap.of_opened_target(*sides) is None
