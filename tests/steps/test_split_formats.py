"""What is particular to splitting unquoted text, JSON Lines and folders."""

import json

import pytest

from oneread import InputError
from oneread.steps.tables.splitting import Rule, split
from tests.support.lab import cli

HELD = Rule(column="id", values=["2"])


def cut(path, text, rule=HELD, **options):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    note = split(path, rule, path.parent / "out", **options)
    return [(path.parent / "out" / note[side]["file"]).read_text() for side in rule.sides]


@pytest.mark.parametrize("separator", "\t|,;")
@pytest.mark.parametrize("last", ['a 5"', 'so" he said', "never closed"])
def test_a_stray_quote_joins_no_rows(tmp_path, separator, last):
    rows = [["id", "text"], ["1", '"well'], ["2", "held"], ["3", last], ["4", "end"]]
    lines = [separator.join(row) + "\n" for row in rows]
    with pytest.raises(InputError, match=r"line 2: a quote joins .*`--no-quotes`"):
        cut(tmp_path / "t.txt", "".join(lines))
    source, target = cut(tmp_path / "t.txt", "".join(lines), has_quotes=False)
    assert (source, target) == ("".join(lines[:2] + lines[3:]), lines[0] + lines[2])


def test_a_line_break_in_quotes_can_be_confirmed(tmp_path):
    text = 'id\ttext\n1\t"a\nb\tc"\n2\td\n'
    assert cut(tmp_path / "t.tsv", text, has_quotes=True)[0] == 'id\ttext\n1\t"a\nb\tc"\n'


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ('id\ttext\n1\t"Yes"\n2\tb\n', 'id\ttext\n1\t"Yes"\n'),
        ('id,text\n1,"Yes" he said\n2,b\n', 'id,text\n1,"Yes" he said\n'),
        ("id,code\n1,  return\n2,b\n", "id,code\n1,  return\n"),
        ("id, text\n1, a\n2, b\n", "id,text\n1,a\n"),
        ('"id"\t"text"\r\n1\t"a"\r\n2\t"b"\r\n', "id\ttext\n1\ta\n"),
    ],
)
def test_only_quotes_and_spaces_that_the_header_has_too_are_dropped(tmp_path, text, source):
    assert cut(tmp_path / "t.txt", text)[0] == source


@pytest.mark.parametrize(("name", "encoding"), [("t.jsonl", "utf-8-sig"), ("t.txt", "utf-16")])
def test_json_lines_are_cut_by_a_nested_key_and_copied(tmp_path, name, encoding):
    lines = ['{"meta": {"id": 1}, "x": 1.50}', '{"x":"é", "meta":{"id":2.0}}', '{"x": NaN}']
    text = ("\r\n".join(lines) + "\r\n\r\n").encode(encoding)
    source, target = cut(tmp_path / name, text, Rule(column="meta.id", values=["2"]))
    assert (source, target) == (f"{lines[0]}\n{lines[2]}\n", f"{lines[1]}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"id": 1}, {"id": 2}]', "one record on each line"),
        ('[\n{"id": 1},\n{"id": 2}\n]', "line 1: this is not one JSON value"),
        ('{"id": 1}\n{"id": 2, "secret', "line 2: this is not one JSON value"),
        ('{"key": 1}\n{"key": 2}', "no column 'id'. Choose from: key"),
    ],
)
def test_other_json_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        cut(tmp_path / "t.json", text)


def files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_every_part_of_a_folder_gets_each_class(tmp_path):
    names = [f"{kind}/{kind}{n}.png" for kind, size in [("a", 5), ("b", 20)] for n in range(size)]
    files(tmp_path / "pets", [*names, ".DS_Store", "a/Thumbs.db"])
    command = ["split", "pets", "--share", 0.2, "--validation", 0.2]
    assert "validation: pets.validation  # 5 files" in cli(tmp_path, *command).stdout
    parts = [names_in(tmp_path / f"pets.{side}") for side in ("source", "validation", "target")]
    assert sorted(name for part in parts for name in part) == sorted(names)
    assert [sum(name[0] == "a" for name in part) for part in parts] == [3, 1, 1]
    note = json.loads(cli(tmp_path, *command, "--stratify", "class", "--json").stdout)
    assert note["rule"] == {"share": 0.2, "seed": 0, "stratify": "folder", "validation": 0.2}
    assert "another split" in cli(tmp_path, *command, "--seed", 1, code=2).stderr


def test_a_class_that_a_part_lacks_is_a_warning(tmp_path):
    root = files(tmp_path / "t", ["a/1.png", "b/2.png", "b/3.png", "b/4.png"])
    [warning] = split(root, Rule(share=0.5), tmp_path)["warnings"]
    assert "has only 1 of the 2 classes in `folder`" in warning


def test_the_files_of_one_example_stay_together(tmp_path):
    beside = files(tmp_path / "a", [f"{n}.{kind}" for n in range(10) for kind in ("png", "txt")])
    apart = files(tmp_path / "b", [f"{kind}/{n}.png" for n in range(10) for kind in ("x", "mask")])
    assert "`--group stem`" in split(apart, Rule(share=0.3), tmp_path / "first")["warnings"][0]
    for root, group in [(beside, None), (apart, "stem")]:
        assert "warnings" not in split(root, Rule(share=0.3, group=group), tmp_path)
        held = list((tmp_path / f"{root.name}.target").rglob("*.*"))
        assert (len(held), len({path.stem for path in held})) == (6, 3)


@pytest.mark.parametrize(
    ("names", "out", "message"),
    [
        (["a/1.png", "a/2.png", "README"], ".", "holds README, which may describe"),
        (["1.png", "2.png", "labels.csv"], ".", "holds labels.csv, which may describe"),
        (["1.png", "2.png"], "t/parts", "would be written into"),
    ],
)
def test_a_folder_that_cannot_be_cut_is_left_as_it_is(tmp_path, names, out, message):
    with pytest.raises(InputError, match=message):
        split(files(tmp_path / "t", names), Rule(share=0.5), tmp_path / out)
    assert names_in(tmp_path) == sorted(f"t/{name}" for name in names)
