import pytest

from oneread import InputError
from oneread.platform import snapshot
from oneread.platform.study_file import StudyFile

CLEAN = """\
name: toy
task: task.py
source: data/*.csv  # 20 °C
target: held/out.csv
base: {lr: 3e-4, net: {depth: 2, width: 8}}
candidates:
  A: {net: {depth: 3}}
  B:
score:
  weights: {loss: 1}
"""
CODE = snapshot.Code(entry="task.py", files={})


def read(tmp_path, content):
    (tmp_path / "study.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    file = StudyFile.read(tmp_path)
    return file.candidates(CODE), file.score(CODE), file.settings


def test_candidates_are_the_base_merged_deeply_and_3e_4_is_a_number(tmp_path):
    assert read(tmp_path, CLEAN)[0] == {
        "A": {"lr": 0.0003, "net": {"depth": 3, "width": 8}},
        "B": {"lr": 0.0003, "net": {"depth": 2, "width": 8}},
    }


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n  ", "\n\xa0\xa0"),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace("\n", " \t\n"),
        "---\n" + CLEAN.rstrip(),
        CLEAN.replace("A: {", "A: &a {<<: {lr: 0.0003}, "),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, saved):
    assert read(tmp_path, saved)[:2] == read(tmp_path, CLEAN)[:2]


def test_what_yaml_1_1_would_convert_stays_text(tmp_path):
    base = "base: {no: 010, at: 1:30, day: 2024-01-02, on: yes, n: '1e3', top: .inf, k: 1_000}"
    config = read(tmp_path, CLEAN.replace(CLEAN.splitlines()[4], base))[0]["B"]
    assert config == {
        "no": "010",
        "at": "1:30",
        "day": "2024-01-02",
        "on": True,
        "n": "1e3",
        "top": float("inf"),
        "k": 1000,
    }


LAUGHS = "\n".join(
    f"  k{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else '0'] * 9)}]" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("candidates:", "candiates:"),
            "line 6: unknown key `candiates`. Did you mean `candidates`",
        ),
        (
            CLEAN.replace("weights", "wieghts"),
            "line 10: unknown key `score.wieghts`. Did you mean `weights`",
        ),
        (CLEAN + "seeds: {discover: 2}", "Did you mean `discovery`"),
        (CLEAN.replace("  B:", "  A:"), "line 8: `A` is already set on line 7"),
        (CLEAN.replace("name: toy\n", ""), "`name` is missing"),
        (CLEAN.split("score")[0], "`score` is missing"),
        (CLEAN.replace("toy", "../toy"), "line 1: `name` takes"),
        (CLEAN.replace("  B:", "  B: 3"), "must give `B` a mapping"),
        (CLEAN.replace("loss: 1", "loss: 0"), "weight other than 0"),
        (CLEAN.replace("loss: 1", "loss: 0,5"), "decimals with a point"),
        (CLEAN.replace("3e-4", "0,0003"), "decimals with a point"),
        (CLEAN + "data:\n  rate: 0,5", "line 12: `0,5` could be a number"),
        (CLEAN.replace("task.py", "\u201ctask.py\u201d"), "line 2: .*curly quotes"),
        (CLEAN + "seeds: {discovery: 6}", "discovery ≤ confirm ≤ max"),
        (CLEAN + "top: 0", "line 11: `top`"),
        (CLEAN.replace("\n  A", "\n\tA"), "line 7: .*spaces, not tabs"),
        (CLEAN + "data: !!python/object/apply:os.getcwd []", "not supported"),
        (CLEAN + "data: &a {b: *a}", "limit"),
        (CLEAN + "data:\n" + LAUGHS, "aliases expand past the limit"),
        (CLEAN + f"data: {{a: &a {'x' * 10_000}, b: [{'*a, ' * 5000}]}}", "10,000,000 characters"),
        (CLEAN + f"data: {{a: &a {{{'k' * 1000}: 1}}, b: [{'*a, ' * 11_000}]}}", "characters"),
        (CLEAN + f"grid: {{a: [{'x' * 10_000}], b: {list(range(6000))}}}", "limit of 50 MB"),
        (CLEAN + "data: " + "[" * 100_000, "nested deeper"),
        (CLEAN + "#" * 2_000_000, "larger than the limit"),
        (CLEAN + "seeds: 60000", "120,000 cells"),
        (
            CLEAN + f"grid: {{{', '.join(f'k{n}: [1, 2, 3, 4]' for n in range(30))}}}",
            "the limit is 100,000",
        ),
        (CLEAN + "grid: {lr: [1, 1]}", "lists a value twice"),
        ("", "expected lines of `key: value`"),
        (b"\x89PNG\r\n\x1a\n\0\0", "binary"),
    ],
    ids=lambda value: None if len(value) < 60 else "",
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_grid_expands_to_named_candidates(tmp_path):
    text = CLEAN.replace(
        "candidates:\n  A: {net: {depth: 3}}\n  B:", "grid: {lr: [0.1, 1], net.act: [relu, null]}"
    )
    candidates = read(tmp_path, text)[0]
    assert list(candidates) == [
        f"lr={lr},net.act={act}" for lr in (0.1, 1) for act in ("relu", "null")
    ]
    assert candidates["lr=1,net.act=relu"] == {
        "lr": 1,
        "net": {"depth": 2, "width": 8, "act": "relu"},
    }


def test_candidates_can_be_a_folder(tmp_path):
    (tmp_path / "c").mkdir()
    (tmp_path / "c/A.yaml").write_text("net: {depth: 3}")
    (tmp_path / "c/B.yml").write_text("")
    text = CLEAN.replace("candidates:\n  A: {net: {depth: 3}}\n  B:", "candidates: c")
    assert read(tmp_path, text)[0] == read(tmp_path, CLEAN)[0]


def test_forecast_brings_its_candidates_and_score(tmp_path):
    (tmp_path / "study.yaml").write_text("{name: f, task: forecast, source: a, target: b}")
    file, code = StudyFile.read(tmp_path), snapshot.take("forecast", [], tmp_path)
    assert list(file.candidates(code)) == [f"M{n:02}" for n in range(20)]
    assert file.score(code).penalties == {"collapse_flag": 3, "weak_action_flag": 1}


def test_a_name_is_the_same_however_its_accents_are_encoded(tmp_path):
    assert read(tmp_path, CLEAN.replace("toy", "e\u0301tude"))[2].name == "\xe9tude"
