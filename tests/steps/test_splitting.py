import csv
import io
import json
import random
from collections import Counter

import pandas as pd
import pytest

from oneread import InputError
from oneread.steps.tables.splitting import Rule, split
from tests.support.lab import cli
from tests.support.r_tables import R_FORMS, as_r_writes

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


@pytest.mark.slow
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
        ({"column": "sight", "values": ["S1"]}, TABLE, "Choose from: site, day, y"),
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
    with pytest.raises(InputError, match="Choose from: id, gap, pixels"):
        split(path, Rule(share=0.4, group="gab"), tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated or damaged"):
        split(path, Rule(share=0.4), tmp_path)


def parts(folder, content, rule, **options):
    """The lines of the source and of the target."""
    (folder / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    note = split(folder / "t.csv", rule, folder, **options)
    sides = ("source", "target")
    return [(folder / note[side]["file"]).read_text("utf-8").splitlines() for side in sides]


@pytest.mark.parametrize(
    "row", ["{0},2,{0}", "{0}.5;{0};x{0}", "{0} 7 {0}", "x{0},,{0}", "2024-01-0{0},a,b", "a,b,c{0}"]
)
def test_a_file_without_a_header_needs_names_and_has_each_row_on_one_side(tmp_path, row):
    rows = [row.format(n) for n in range(1, 7)]
    with pytest.raises(InputError, match=r"no header.*`--names"):
        parts(tmp_path, "\n".join(rows), Rule(share=0.4))
    source, target = parts(tmp_path, "\n".join(rows), Rule(share=0.4), names=["p", "q", "r"])
    assert source[0] == target[0] == ("p;q;r" if ";" in row else "p,q,r")
    assert sorted(source[1:] + target[1:]) == [line.replace(" ", ",") for line in rows]
    assert len(target[1:]) == 2


@pytest.mark.parametrize(
    ("header", "row", "rows"),
    [
        ("name,2019,2020", "n{0},{0}.5,1.5", 4),
        ("name,2019,2020", "n{0},{0},7", 4),
        ("name,1990,2000", "n{0},5000{0},6000{0}", 30),
        ("0,1,2", "{0}.0,0.5,x", 4),
        (",0,1,2", "{0},0.{0},0.5,1.5", 4),
        ("0,1,2", "10{0},200,300", 30),
        ("text,label", "word{0}s,yes", 30),
        ("file", "img{0}.png", 30),
        ("id,1st_run,2nd_run", "{0},0.5,0.7", 4),
        ("id,400.5,401.5", "{0},0.5,0.7", 4),
        ("id,1,2,3", "{0},0.5,0.7,0.9", 4),
    ],
)
def test_a_header_that_is_unlike_the_data_needs_no_option(tmp_path, header, row, rows):
    lines = [row.format(n) for n in range(rows)]
    source, target = parts(tmp_path, "\n".join([header, *lines]), Rule(share=0.4))
    assert source[0] == target[0] == header
    assert sorted(source[1:] + target[1:]) == sorted(lines)


@pytest.mark.parametrize(
    "lines",
    [
        ["red,apple", "green,pear", "blue,plum"],
        [f"{a}{b},{b}{a}" for a in "abcdef" for b in "ghijkl"],
        [f"{a} {b},{b}" for a in "abcdef" for b in "ghijkl"],
        ["ada,2019,2020", "lin,2001,2015", "kim,1999,2003"],
        [f"{n},{n + 1},{n + 2}" for n in range(30)],
        ["0,1", "0.1,0.995", "0.2,0.98"],
        ["Inf,#DIV/0!", "2,2", "3,3"],
        ["overload,1.5", "2,2.5", "3,3.5"],
        ["0,warmup", "0.1,2.5", "0.2,3.5"],
        ["2024-01-01,warmup", "2024-01-02,2.5", "2024-01-03,3.5"],
    ],
)
def test_a_first_row_that_could_be_data_is_refused(tmp_path, lines):
    with pytest.raises(InputError, match=r"may have no header.*`--header`.*`--names"):
        parts(tmp_path, "\n".join(lines), Rule(share=0.4))
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_header_of_numbers_can_be_confirmed(tmp_path):
    sides = parts(tmp_path, "400,410\n1,2\n3,4\n", Rule(share=0.5), has_header=True)
    assert sorted(sides) == [["400,410", "1,2"], ["400,410", "3,4"]]


@pytest.mark.parametrize(
    ("title", "lines"),
    [
        ("", ["name,label", "Total,cat", "#x,dog", "n/a,n/a"]),
        ("", ["text", "hello big world", "good small morning", "so long now"]),
        ("", ["id,2019,2020", "1,5,6", "2,7,8"]),
        ("", ["id,tags", "1,a; b", "2,c; d", "3,e; f"]),
        ("Export, final\n", ["a;b;c", "1,5;2;3", "2,5;3;4", "3,5;4;5"]),
    ],
)
def test_every_row_below_the_header_is_kept_as_it_is(tmp_path, title, lines):
    source, target = parts(tmp_path, title + "\n".join(lines), Rule(share=0.4), has_header=True)
    assert source[0] == target[0] == lines[0]
    assert sorted(source[1:] + target[1:]) == sorted(lines[1:])


@pytest.mark.parametrize(("title", "separator"), [("", " "), ("unit\n", ","), ("By unit\n", ",")])
def test_groups_are_found_between_spaces_or_under_a_title(tmp_path, title, separator):
    text = "unit cycle temp\n1 1 20\n1 2 21\n2 1 22\n2 2 23\n".replace(" ", separator)
    sides = parts(tmp_path, title + text, Rule(share=0.5, group="unit"))
    assert sorted(sides) == [
        ["unit,cycle,temp", "1,1,20", "1,2,21"],
        ["unit,cycle,temp", "2,1,22", "2,2,23"],
    ]


@pytest.mark.parametrize(
    "days",
    [
        ["13/05/2024", "13/06/2024", "14/06/2024"],
        ["05/13/2024", "06/13/2024", "06/01/2024"],
        ["01.05.2024", "01.06.2024", "02.06.2024"],
        ["31/05/2024 23.59.59", "13/06/2024 0.00", "14/06/2024 18h30"],
        ["2024-05-31_23-59-59", "2024-06-01 000000", "2024-06-02 18.00.00"],
        ["20240531", "20240601T000000", "2024-W23-1"],
    ],
)
def test_dates_are_compared_in_the_order_that_they_show(tmp_path, days):
    sides = parts(tmp_path, "\n".join(["day", *days]), Rule(time="day", after="2024-06-01"))
    assert sides == [["day", days[0]], ["day", *days[1:]]]


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "held"), [("--day-first", "01/07"), ("--month-first", "07/01")])
def test_a_doubtful_order_of_day_and_month_is_asked_for(tmp_path, flag, held):
    (tmp_path / "t.csv").write_text("day,y\n01/07/2024,1\n07/01/2024,1\n")
    command = ["split", "t.csv", "--time", "day", "--after", "2024-06-01"]
    error = cli(tmp_path, *command, code=2).stderr
    assert "line 2" in error and flag in error and "01/07" not in error
    cli(tmp_path, *command, flag)
    assert (tmp_path / "t.target.csv").read_text() == f"day,y\n{held}/2024,1\n"


def test_an_unreadable_number_is_not_quoted(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'y': the value is not"):
        parts(tmp_path, "x,y\n1,2\n1,777 kg\n", Rule(time="y", after="5"))


def test_text_that_does_not_decode_names_the_option(tmp_path):
    content, rule = "site,y\n東京、,1\nb,2\n".encode("cp932"), Rule(column="site", values=["b"])
    for wrong in (None, "utf-8"):
        with pytest.raises(InputError, match="`--encoding`"):
            parts(tmp_path, content, rule, encoding=wrong)
    with pytest.raises(InputError, match="'utf-9' is not an encoding"):
        parts(tmp_path, content, rule, encoding="utf-9")
    assert parts(tmp_path, content, rule, encoding="cp932")[0] == ["site,y", "東京、,1"]


def test_an_accent_far_down_decides_the_encoding(tmp_path):
    content = ("site,y\n" + f"a,{'1' * 999}\n" * 400 + "Zürich,2\n").encode("cp1252")
    assert parts(tmp_path, content, Rule(column="y", values=["2"]))[1] == ["site,y", "Zürich,2"]


CELLS = [
    lambda rng, n: str(n),
    lambda rng, n: str(rng.randint(-3, 3)),
    lambda rng, n: str(rng.randint(1990, 2030)),
    lambda rng, n: f"{rng.gauss(0, 1) * 10 ** rng.randint(-2, 4):.4g}",
    lambda rng, n: f"2024-03-{rng.randint(1, 28):02}",
    lambda rng, n: rng.choice(["cat", "dog", "emu"]),
    lambda rng, n: "".join(rng.choices("abcdefgh", k=5)),
    lambda rng, n: f"img{rng.randint(0, 99)}.png",
]


def random_table(rng):
    """Rows whose first cell is never a gap. Some rows occur twice."""
    kinds = rng.choices(CELLS, k=rng.randint(2, 4))
    rows = []
    for n in range(rng.choice([3, 6, 12, 40])):
        gaps = [at and rng.random() < 0.1 for at in range(len(kinds))]
        marks = ["NA", "n/a", "Inf", "#DIV/0!", "ERR"]
        cells = zip(kinds, gaps, strict=True)
        rows.append(tuple(rng.choice(marks) if gap else kind(rng, n) for kind, gap in cells))
    return rows + rng.choices(rows[1:], k=2)


def test_no_row_is_ever_on_both_sides_or_lost(tmp_path):
    """Whatever is said of the file, and whether it has a header, a short one or none."""
    outcomes = Counter()
    for seed in range(400):
        rng = random.Random(seed)
        rows = random_table(rng)
        names = list("pqrs"[: len(rows[0])])
        layout = rng.choice(["header", "no header", "no header", "row names"])
        lines = {
            "header": [names, *rows],
            "no header": rows,
            "row names": [names, *([str(n), *row] for n, row in enumerate(rows, 1))],
        }[layout]
        text, separator = io.StringIO(), rng.choice(",;\t ")
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text, delimiter=separator, quoting=quoting).writerows(lines)
        options = {"names": names} if layout == "no header" else {"has_header": True}
        options = rng.choice([options, {}])
        # Without names, people try a column's number.
        column = "1" if layout == "no header" and not options else "p"
        rule = rng.choice(
            [
                Rule(share=0.4, seed=seed),
                Rule(share=0.4, seed=seed, group=column),
                Rule(column=column, values=[rows[-1][0]]),
            ]
        )
        (folder := tmp_path / str(seed)).mkdir()
        try:
            sides = parts(folder, text.getvalue(), rule, **options)
        except InputError:
            assert [path.name for path in folder.iterdir()] == ["t.csv"], seed
            outcomes[layout, "refused"] += 1
            continue
        source, target = (
            [
                tuple(row[-len(names) :])
                for row in csv.reader(side, delimiter=separator.strip(" ") or ",")
            ]
            for side in sides
        )
        if len(source[0]) == 1:  # words between spaces are one column of sentences
            source, target = (
                [tuple(next(csv.reader(row, delimiter=" "))[-len(names) :]) for row in side]
                for side in (source, target)
            )
        assert source[0] == target[0] == tuple(names), seed
        assert not set(source[1:]) & set(target[1:]), seed
        assert sorted(source[1:] + target[1:]) == sorted(rows), seed
        outcomes[layout, "split"] += 1
    assert len(outcomes) == 6
    assert min(count for (_, outcome), count in outcomes.items() if outcome == "split") > 40


@pytest.mark.parametrize(
    ("text", "group"), [("a,1\nb,2\na,3\nc,4\n", "a"), ("a,1\nb,2\nc,3\nd,4\n", "b")]
)
def test_a_value_given_as_a_column_makes_no_row_the_header(tmp_path, text, group):
    with pytest.raises(InputError, match="copied to both sides"):
        parts(tmp_path, text, Rule(share=0.5, group=group))


def test_spellings_of_one_number_are_one_group(tmp_path):
    sides = parts(tmp_path, "g;y\n7;1\n7,0;2\n7.00;3\n8;4\n", Rule(share=0.5, group="g"))
    assert sorted(map(len, sides)) == [2, 4]


@pytest.mark.parametrize("form", R_FORMS)
@pytest.mark.parametrize("group", [None, "seed"])
def test_a_table_from_r_is_cut_with_its_columns_in_place(tmp_path, form, group):
    frame = pd.DataFrame(
        {"model": ["a b", 'c "d" e'] * 2, "seed": [0, 0, 1, 1], "y": [1.5, None, 2, 3]}
    )
    (tmp_path / "t.txt").write_text(as_r_writes(frame, form))
    note = split(tmp_path / "t.txt", Rule(share=0.5, group=group), tmp_path)
    options = {"sep": R_FORMS[form].separator.strip(" ") or ",", "decimal": R_FORMS[form].decimal}
    sides = [pd.read_csv(tmp_path / note[side]["file"], **options) for side in ("source", "target")]
    together = pd.concat(sides)[list(frame)].sort_values(["seed", "model"], ignore_index=True)
    pd.testing.assert_frame_equal(together, frame)
    assert list(map(len, sides)) == [2, 2]


@pytest.mark.parametrize(
    ("top", "units_rows"),
    [
        ("# logger 3, v2\nt,x", None),
        ("t,x\ns,mm", 1),
        ("t,x\n,-", 1),
        ("TOA5,Hall,CR1000\nt,x\nTS,mm\nSmp,Avg", 2),
    ],
)
def test_a_loggers_comments_and_units_are_no_rows(tmp_path, top, units_rows):
    sides = parts(tmp_path, top + "\n1,2\n3,4\n", Rule(share=0.5))
    assert sorted(sides) == [["t,x", "1,2"], ["t,x", "3,4"]]
    note = json.loads((tmp_path / "t.split.json").read_text())
    assert note["input"].get("units_rows") == units_rows


def test_a_first_record_with_remarks_for_numbers_is_no_row_of_units(tmp_path):
    sides = parts(tmp_path, "m,x,y\na,OOM,slow\nb,1,2\n", Rule(column="m", values=["a"]))
    assert sides[1] == ["m,x,y", "a,OOM,slow"]


def test_merged_cells_above_the_names_are_no_header(tmp_path):
    sides = parts(tmp_path, "Where,,Values\nsite,room,y\na,b,1\nc,d,2\n", Rule(share=0.5))
    assert sorted(sides) == [["site,room,y", "a,b,1"], ["site,room,y", "c,d,2"]]


def test_a_total_of_both_sides_goes_to_neither(tmp_path):
    text, rule = "firm;y\na;1,5\nb;2\nTotal;{}\n", Rule(column="firm", values=["a"])
    with pytest.raises(InputError, match="line 4: this row sums up the others"):
        parts(tmp_path, text.format("3,50"), rule)
    assert parts(tmp_path, text.format(9), rule)[0] == ["firm;y", "b;2", "Total;9"]
