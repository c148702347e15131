"""`Study.create`: DataFrames become files and a sealed target, and the same call is no edit."""

import io
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from oneread import InputError, Refused, Study
from oneread.platform.disk import folder_digests
from oneread.reporting.table import Table
from oneread.reporting.views.next_step import NextStep, Way
from oneread.reporting.views.status import Status
from oneread.steps.tables.frames import Frame
from tests.support.lab import cli

ROWS = pd.DataFrame(
    {"x": np.linspace(0.1, 4, 40), "n": range(40), "word": [f"secret-{n}" for n in range(40)]}
)
SOURCE, TARGET = ROWS[:28], ROWS[28:]


def train(trial):
    (trial.out / "size").write_text(str(trial.config["size"]))
    return {"loss": trial.config["size"] + trial.seed / 10}


def evaluate(evaluation):
    return {"bytes": evaluation.files[0].stat().st_size}


def create(name="mine", **changes):
    keys = {"train": train, "evaluate": evaluate, "source": SOURCE, "target": TARGET, "seeds": 1}
    keys |= {"grid": {"size": np.arange(1, 3)}, "score": {"weights": {"loss": 1}}}
    return Study.create(name, **{k: v for k, v in (keys | changes).items() if v is not None})


@pytest.fixture
def here(tmp_path, monkeypatch, empty_workspace):
    shutil.copytree(empty_workspace, tmp_path / ".oneread")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def through_csv(rows):
    return pd.read_csv(io.StringIO(rows.to_csv()))


@pytest.mark.parametrize(
    "again",
    [
        TARGET.sample(frac=1, random_state=0),
        TARGET[::-1].reset_index(drop=True),
        TARGET[::-1].reset_index(),
        TARGET[["word", "x", "n"]].rename(columns=str.upper),
        TARGET.astype({"x": "float32", "n": float, "word": "category"}),
        TARGET.astype(object),
        TARGET.convert_dtypes(),
        TARGET.set_index("word"),
        through_csv(TARGET),
    ],
)
def test_the_same_rows_have_a_mark_in_common_however_they_are_saved(again):
    assert set(Frame.of(TARGET, "target").marks) & set(Frame.of(again, "target").marks)


@pytest.mark.parametrize(
    "other", [SOURCE, TARGET[1:], TARGET.assign(n=TARGET["n"].to_numpy()[::-1]), TARGET[["n"]]]
)
def test_other_rows_have_no_mark_in_common(other):
    ours, theirs = Frame.of(TARGET, "target"), Frame.of(other, "target")
    assert set(ours.marks).isdisjoint(theirs.marks)
    assert ours.digest != theirs.digest


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[["word", "n", "x"]],
        lambda rows: rows.assign(word=rows.word.cat.reorder_categories(rows.word[::-1].tolist())),
        lambda rows: rows.assign(word=rows.word.cat.add_categories("more")),
        lambda rows: rows.assign(word=rows.word.cat.as_ordered()),
    ],
    ids=["columns", "codes", "categories", "ordered"],
)
def test_a_target_that_a_task_would_read_otherwise_is_sealed_again_as_the_same_rows(change):
    rows = TARGET.astype({"word": "category"})
    ours, shuffled, theirs = (Frame.of(one, "target") for one in (rows, rows[::-1], change(rows)))
    assert ours.digest == shuffled.digest != theirs.digest
    assert ours.marks == theirs.marks


def test_a_targets_mark_never_changes():
    """Workspaces hold these marks, so another value would make a read target look unread."""
    rows = pd.DataFrame({"x": [0.5, None], "word": ["a", None], "flag": [True, False]})
    assert Frame.of(rows, "target").marks == [
        "8f94d23ddbd09e60f8d374940408f4613a648f37f061d419508d474e27265f78"
    ]


def test_a_created_study_is_an_ordinary_one_whose_target_is_read_once(here, capsys):
    status = create().run(evaluate=True)
    assert (status.winner, status.post_selection, status.overlap) == ("size=1", False, 0)
    assert "TargetEvaluated" in cli(here / "mine", "status").stdout
    pd.testing.assert_frame_equal(pd.read_parquet("mine/source/source.parquet"), SOURCE)
    stored = b"".join(path.read_bytes() for path in here.rglob("*") if path.is_file())
    assert stored.count(b"PAR1") == 2  # a Parquet file starts and ends with this

    files, entries = folder_digests(here / "mine"), len(create().ledger())
    shuffled = TARGET.sample(frac=1, random_state=0)
    assert len(create(target=shuffled).ledger()) == entries
    assert "keeps them in the order that they had then" in capsys.readouterr().err
    with pytest.raises(Refused, match="can no longer change"):
        create(source=SOURCE[1:], grid={"size": [3]})
    files.pop(".created.json")
    assert files.items() <= folder_digests(here / "mine").items()

    other = create("other", target=shuffled, grid={"size": [1]})
    with pytest.raises(Refused, match="for the study `mine`"):
        other.run(evaluate=True)
    assert other.evaluate(declare="again").post_selection


def test_predict_is_added_freely_and_another_edit_is_named(here, capsys):
    create(grid={"size": [1]}).search()
    study = create(grid={"size": [1]}, predict=lambda prediction: np.log2(prediction.inputs["n"]))
    assert study.run().runs == 1
    assert study.predict(ROWS[8:9]).tolist() == [3]
    with pytest.raises(Refused, match="This DataFrame is part of the held-out target"):
        study.predict(TARGET[::-1])
    study = create(grid={"size": [1]}, source=SOURCE[1:])
    assert "source: the files changed" in capsys.readouterr().err
    (kept,) = here.glob("mine/replaced/*/source.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(kept), SOURCE)
    with pytest.raises(Refused, match="has been edited"):
        study.search()


def test_a_paper_has_frames_for_each_data_set_and_functions_for_each_method(here, capsys):
    def own_train(trial):
        return {"loss": 0}

    other = ROWS.assign(x=-ROWS["x"])
    datasets = {"a": {}, "b (2/2)": {"source": other[:30], "target": other[30:]}}
    methods = {"tuned": {"space": {"size": {"int": [1, 9]}}, "tune": {"trials": 1, "finalists": 1}}}
    methods["own"] = {"train": own_train}
    keys = {"grid": None, "headline": {"bytes": "lower"}, "datasets": datasets}
    paper = create(methods=methods, **keys)
    assert paper.run(evaluate=True).post_selection is False
    losses = paper.runs().set_index(["method", "dataset"])["loss"]
    assert losses["own"].tolist() == [0, 0] and (losses["tuned"] >= 1).all()
    assert len({cell.mean for cell in paper.table().cells}) == 2
    assert "b (2/2)" in paper.table()._repr_html_()

    entries = len(paper.ledger())
    capsys.readouterr()
    assert (
        len(create(methods=methods | {"later": {"base": {"size": 1}}}, **keys).ledger()) == entries
    )
    assert capsys.readouterr().err == ""
    with pytest.raises(Refused, match="can no longer change"):
        create(methods=methods, **keys | {"source": SOURCE[1:]})
    paper.verify()


def test_paths_start_at_the_working_folder_and_shared_rows_are_named_at_once(here, capsys):
    for name in ("val.csv", "weights.bin", "options.toml"):
        (here / name).write_text(name)
    keys = {"validation": here / "val.csv", "inputs": ["weights.bin"], "code": "options.toml"}
    study = create(folder="studies/one", source=ROWS[:30], **keys)
    assert "2 of the 12 rows of `target` are also in the source" in capsys.readouterr().err
    written = yaml.safe_load(study.path.read_text())
    assert (written["inputs"], written["code"]) == (
        ["../../weights.bin"],
        ["options.toml", "task.py"],
    )
    assert Study.open("studies/one").workspace == study.workspace == here / ".oneread"


def test_a_setting_that_stays_behind_is_named_once_for_a_whole_paper(here, capsys):
    (here / "mine.py").write_text(
        "import numpy as np\nnp.seterr(all=None)\ndef train(trial): return {'loss': np.pi}\n"
    )
    own = runpy.run_path("mine.py")["train"]
    create(train=own, methods={"a": None, "b": None}, headline={"bytes": "lower"})
    assert capsys.readouterr().err.count("`np.seterr(all=None)` is outside the task's") == 1


def test_a_file_that_the_user_wrote_or_edited_is_never_replaced(here):
    task = create().path.with_name("task.py")
    task.write_text(edited := task.read_text() + "# mine\n")
    with pytest.raises(InputError, match=r"would replace task\.py"):
        create()
    assert task.read_text() == edited


def peeking(labels):
    return lambda evaluation: {"right": len(labels)}


BAD = {
    "unknown key `gird`. Did you mean `grid`?": {"gird": {}},
    "needs the function `evaluate=`": {"evaluate": None},
    "`source` takes a pandas DataFrame or paths, not a ndarray": {"source": np.ones(3)},
    "`target` is an empty DataFrame": {"target": TARGET[:0]},
    "Conversion failed for column n": {"target": TARGET.assign(n=[1, *"abcdefghijk"])},
    "the categories of `x` are not text": {"source": SOURCE.assign(x=pd.cut(SOURCE.x, 3))},
    "the categories of `n` are not text": {"target": TARGET.astype({"n": "category"})},
    "`grid.size` holds a type": {"grid": {"size": [int]}},
    "`base.weights` has the key 0": {"base": {"weights": {0: 1.0}}},
    "Give either `task=` or functions": {"task": "task.py"},
    "`labels`, which is a list that holds a column of the target": {
        "evaluate": peeking(list(TARGET.n))
    },
    "is a list that holds a column": {"evaluate": peeking(TARGET.to_dict("records"))},
    "is a dict with a list that holds": {"evaluate": peeking(TARGET.to_dict("split"))},
    "Study.create: `grid` under `datasets.a` belongs under `methods:`": {
        "datasets": {"a": {"grid": {}}}
    },
    "`evaluate=` for methods.a": {"evaluate": None, "methods": {"a": {}}},
    "A study's name takes": {"name": "../up"},
}


@pytest.mark.parametrize(("message", "changes"), BAD.items(), ids=BAD)
def test_a_bad_call_is_refused_and_writes_nothing(tmp_path, monkeypatch, message, changes):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as refusal:
        create(**changes)
    assert message in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def test_a_notebook_shows_a_users_text_as_text():
    text = "<script>$x$</script>"
    status = Status(study=text, stage="Locked", winner=text, verdict=text, caveats=[text])
    way = Way(command=["amend", "--reason", text, "--keep-results"], purpose=text)
    status = status.replace(winner_settings={"key": text}, next_step=NextStep(ways=[way]))
    assert "&#x27;, keep_results=True)</code>" in status._repr_html_()
    for shown, times in [(status, 7), (Table.of([{text: text}]), 2)]:
        html = shown._repr_html_()
        assert html.count("&lt;script&gt;$x$&lt;/script&gt;") == times
        assert "<script" not in html and "mathjax_ignore" in html
