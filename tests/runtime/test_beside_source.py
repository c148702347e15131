"""A task that trains on a file beside its declared source does not pass in silence."""

import pytest

from oneread.runtime.pool import Pool
from tests.support.paper import paper_lab
from tests.support.runner import NO_EVALUATE, setup_of, train, write

pytestmark = pytest.mark.slow

BESIDE = {"data/whole.txt": "rows\n", "data/notes.md": "text\n"}
LISTS = "import glob, sys\n[open(f).read() for f in glob.glob(sys.argv[1] + '/*')]\nprint('loss 1')"
SHELL = 'cat "${1#*=}"; echo loss 1'


def doubts(folder, task, files):
    with Pool(setup_of(write(folder, BESIDE | files), task)) as pool:
        first, second = (pool.run(train(seed)).doubts for seed in (0, 1))
    assert first == second
    return [doubt.partition(" from the source's folder")[0] for doubt in first]


@pytest.mark.parametrize(
    ("line", "is_named"),
    [
        ("(trial.root / 'whole.txt').read_text()", True),
        ("[file.read_text() for file in trial.root.iterdir()]", True),
        ("trial.files[0].read_text(), (trial.root / 'notes.md').read_text()", False),
        ("(own := trial.root / 'whole.txt').write_text('made here'), own.read_text()", False),
    ],
)
def test_a_python_task(tmp_path, line, is_named):
    files = {"task.py": f"def train(trial):\n    {line}\n    return {{'loss': 1}}{NO_EVALUATE}"}
    assert doubts(tmp_path, "task.py", files) == ["`train` used whole.txt"] * is_named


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
    assert found == ["`train` used whole.txt"] * is_named


def test_a_link_to_the_source_is_the_source(tmp_path):
    (write(tmp_path, {"data/a.txt": ""}) / "data/latest.txt").symlink_to("a.txt")
    assert not doubts(tmp_path, {"train": "sh run.sh {root}/latest.txt"}, {"run.sh": SHELL})


def test_a_papers_table_names_the_members_that_trained_on_another_file(tmp_path):
    lab = paper_lab(tmp_path / "paper").redefine(
        "def train(trial):\n    (trial.root / 'a.txt').read_text()\n    return _train(trial)"
    )
    lab.cli("run", "--evaluate", "--workers", 1)
    (note,) = [note for note in lab.json("table")["notes"] if "used a.txt" in note]
    assert "two" in note.partition(":")[0] and "one" not in note.partition(":")[0]
    assert "used a.txt" in lab.cli("table", "--format", "latex").stdout
    assert "read files that the study does not list" in lab.cli("table").stdout
