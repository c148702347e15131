"""A task that trains on a file that its study does not list does not pass in silence."""

import pytest

from oneread.runtime.pool import Pool
from tests.support.paper import paper_lab
from tests.support.runner import NO_EVALUATE, setup_of, train, write

pytestmark = pytest.mark.slow

BESIDE = {"data/whole.txt": "rows\n", "data/notes.md": "text\n", "words.txt": "a\n"}
TABLES = {"raw/all.csv": "rows\n", "data/all.CSV.gz": "rows\n"}
LISTS = "import glob, sys\n[open(f).read() for f in glob.glob(sys.argv[1] + '/*')]\nprint('loss 1')"
SHELL = 'cat "${1#*=}"; echo loss 1'


def doubts(folder, task, files, others=BESIDE):
    with Pool(setup_of(write(folder, others | files), task)) as pool:
        first, second = (pool.run(train(seed)).doubts for seed in (0, 1))
    assert first == second
    return [doubt.partition(", which the study")[0] for doubt in first]


@pytest.mark.parametrize(
    ("line", "is_named"),
    [
        ("(trial.root / 'whole.txt').read_text()", True),
        ("[file.read_text() for file in trial.root.iterdir()]", True),
        ("trial.files[0].read_text(), (trial.root / 'notes.md').read_text()", False),
        ("(own := trial.root / 'whole.txt').write_text('made here'), own.read_text()", False),
        ("open('words.txt').read()", False),
    ],
)
def test_a_python_task(tmp_path, line, is_named):
    files = {"task.py": f"def train(trial):\n    {line}\n    return {{'loss': 1}}{NO_EVALUATE}"}
    assert doubts(tmp_path, "task.py", files) == ["`train` used data/whole.txt"] * is_named


@pytest.mark.parametrize(
    ("task", "is_named"),
    [
        ({"train": "python lists.py {root}"}, True),
        ({"train": "sh run.sh {root}/whole.txt"}, True),
        ({"train": "sh run.sh --data={root}/whole.txt"}, True),
        ({"train": "sh run.sh in.txt", "place": {"in.txt": "{root}/whole.txt"}}, True),
        ({"train": "python lists.py in", "place": {"in": "{root}"}}, False),
        ({"train": "sh run.sh {root}/a.txt"}, False),
        ({"train": "sh run.sh {files}"}, False),
    ],
)
def test_a_command(tmp_path, task, is_named):
    found = doubts(tmp_path, task, {"lists.py": LISTS, "run.sh": SHELL})
    assert found == ["`train` used data/whole.txt"] * is_named


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_seen_wherever_it_lies_and_however_it_is_packed(tmp_path, name):
    script = f"import sys\nopen(sys.argv[1] + '/../{name}').read()\nprint('loss 1')"
    found = doubts(tmp_path, {"train": "python t.py {root}"}, {"t.py": script}, TABLES)
    assert found == [f"`train` used {name}"]


def test_a_source_that_is_a_link_and_a_tasks_own_tables_are_no_other_data(tmp_path):
    write(tmp_path, {"store/kept.txt": "", "data/.keep": "", "log.csv": ""})
    (tmp_path / "data/a.txt").symlink_to(tmp_path / "store/kept.txt")
    script = (
        "import sys\nroot, scratch = sys.argv[1:]\nopen('data/a.txt').read()\n"
        "open(root + '/../log.csv', 'a').write('x'), open(root + '/../log.csv').read()\n"
        "open(scratch + '/cache.csv', 'a+').read()\nprint('loss 1')"
    )
    assert not doubts(tmp_path, {"train": "python t.py {root} {scratch}"}, {"t.py": script})


def test_the_targets_rows_cannot_come_in_unseen_as_an_input(lab):
    write(lab.folder, {"s.csv": "x,y\n1,2\n", "t.csv": "x,y\n3,4\n", "all.csv": "x,y\n1,2\n3,4\n"})
    lab.edit(source="s.csv", target="t.csv", inputs=["all.csv"], seeds=1)
    said = "1 of its 1 row is also a source or input row"
    assert any(said in caveat for caveat in lab.json("run", "--evaluate")["caveats"])


def test_a_link_to_the_source_is_the_source(tmp_path):
    (write(tmp_path, {"data/a.txt": ""}) / "data/latest.txt").symlink_to("a.txt")
    assert not doubts(tmp_path, {"train": "sh run.sh {root}/latest.txt"}, {"run.sh": SHELL})


def test_a_papers_table_has_the_warnings_that_put_its_figures_in_doubt(tmp_path):
    lab = paper_lab(tmp_path / "paper", score={"weights": {"loss": -1}}).redefine(
        "def train(trial):\n    (trial.root / 'a.txt').read_text()\n    return _train(trial)"
    )
    lab.cli("run", "--evaluate", "--workers", 1)
    (note,) = [note for note in lab.json("table")["notes"] if "used source/a.txt" in note]
    assert "two" in note.partition(":")[0] and "one" not in note.partition(":")[0]
    assert "used source/a.txt" in lab.cli("table", "--format", "latex").stdout
    notes = " ".join(lab.json("table")["notes"])
    assert "read files that the study does not list" in notes and "sign goes against" in notes
