import json

import pandas as pd
import pytest

from oneread import InputError
from oneread.platform.splitting import Rule, split
from tests.support.lab import cli

TABLE = "site,day,y\n" + "".join(f"S{n % 5},2024-01-{n + 1:02},{n}77\n" for n in range(20))


def held_out(folder, rule, text=TABLE):
    folder.mkdir(exist_ok=True)
    (folder / "t.csv").write_text(text)
    split(folder / "t.csv", rule, folder)
    source, target = (
        (folder / f"t.{side}.csv").read_text().splitlines() for side in ("source", "target")
    )
    assert sorted(source[1:] + target[1:]) == sorted(text.splitlines()[1:])
    return [line.split(",") for line in target[1:]]


def test_by_value_and_by_time(tmp_path):
    assert {
        row[0] for row in held_out(tmp_path / "v", Rule(column="Site", values=["s1", "S2"]))
    } == {"S1", "S2"}
    assert [row[2] for row in held_out(tmp_path / "t", Rule(time="day", after="2024-01-19"))] == [
        "1877",
        "1977",
    ]
    assert len(held_out(tmp_path / "n", Rule(time="y", after="977"))) == 11


def test_a_share_takes_whole_groups_by_seed_whatever_the_row_order(tmp_path):
    header, *lines = TABLE.splitlines()
    chosen = set()
    for seed in range(4):
        rule = Rule(group="site", share=0.4, seed=seed)
        rows = held_out(tmp_path / f"a{seed}", rule)
        assert (len(rows), len({row[0] for row in rows})) == (8, 2)
        assert sorted(rows) == sorted(
            held_out(tmp_path / f"b{seed}", rule, "\n".join([header, *lines[::-1]]))
        )
        chosen.add(frozenset(row[0] for row in rows))
    assert len(chosen) > 1


def test_the_command_records_the_rule_shows_no_value_and_never_overwrites(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    done = cli(tmp_path, "split", "t.csv", "--share", 0.2, "--group", "site")
    assert not any(
        text in done.stdout + done.stderr for text in ("77", "2024", "S0", "S1", "S2", "S3", "S4")
    )
    note = json.loads((tmp_path / "t.split.json").read_text())
    assert (note["rule"], note["target"]["rows"]) == ({"group": "site", "share": 0.2, "seed": 0}, 4)
    assert "another split" in cli(tmp_path, "split", "t.csv", "--share", 0.5, code=2).stderr


@pytest.mark.parametrize(
    ("rule", "text", "message"),
    [
        ({"column": "sight", "values": ["S1"]}, TABLE, "Did you mean `site`"),
        ({"column": "site", "values": ["S9"]}, TABLE, "No row has `S9`"),
        ({"time": "day", "after": "2030-01-01"}, TABLE, "leaves the target without rows"),
        (
            {"time": "day", "after": "2024-01-09"},
            TABLE.replace("2024-01-03", "03/01/2024"),
            "line 4",
        ),
        ({"share": 20}, TABLE, "between 0 and 1"),
        ({"share": 0.2, "time": "day"}, TABLE, "Give one rule"),
    ],
)
def test_a_bad_rule_is_explained(tmp_path, rule, text, message):
    with pytest.raises(InputError, match=message):
        held_out(tmp_path, Rule(**rule), text)


@pytest.mark.parametrize(
    "rule",
    [
        Rule(column="Site", values=["s1"]),
        Rule(time="day", after="2024-01-19"),
        Rule(time="y", after="977"),
        Rule(group="site", share=0.4),
    ],
)
def test_parquet_is_cut_as_its_csv_is_and_keeps_its_types(tmp_path, rule):
    wanted = [int(row[2]) for row in held_out(tmp_path / "csv", rule)]
    frame = pd.read_csv(tmp_path / "csv/t.csv", parse_dates=["day"], dtype={"site": "category"})
    frame.to_parquet(tmp_path / "t.parquet")
    assert split(tmp_path / "t.parquet", rule, tmp_path) == split(
        tmp_path / "t.parquet", rule, tmp_path
    )
    for side, rows in [("target", frame.y.isin(wanted)), ("source", ~frame.y.isin(wanted))]:
        pd.testing.assert_frame_equal(
            pd.read_parquet(tmp_path / f"t.{side}.parquet"), frame[rows].reset_index(drop=True)
        )


def test_parquet_keeps_equal_rows_together_and_explains_what_it_cannot_cut(tmp_path):
    path = tmp_path / "t.parquet"
    columns = {"id": [*range(5)], "gap": [1, None, 1, 1, 1], "pixels": [[0, 1]] * 5}
    pd.DataFrame({name: values * 2 for name, values in columns.items()}).to_parquet(path)
    split(path, Rule(share=0.4), tmp_path)
    assert list(pd.read_parquet(tmp_path / "t.target.parquet").id.value_counts()) == [2, 2]
    with pytest.raises(InputError, match="line 2: `gap` is empty"):
        split(path, Rule(share=0.4, group="gap"), tmp_path)
    with pytest.raises(InputError, match="Did you mean `gap`"):
        split(path, Rule(share=0.4, group="gab"), tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short or damaged"):
        split(path, Rule(share=0.4), tmp_path)
