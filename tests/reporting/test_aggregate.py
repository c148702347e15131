import csv
import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from oneread import InputError
from oneread.reporting.table import Table, show, spread
from oneread.reporting.views.aggregate import Recipe, aggregate, of_study, readable
from oneread.steps.tables import results_file
from tests.support.lab import cli, shared_data
from tests.support.ledger import Ledger, candidates, scripted
from tests.support.r_tables import R_FORMS, as_r_writes

RECIPE = Recipe("score", ["model"], "seed", "eval", "task")
CLEAN = """\
model,task,seed,eval,score
m,x,0,0,1.5
m,x,0,1,2.5
m,x,1,0,4
m,y,0,0,10
m,y,1,0,20
né,x,0,0,7
"""


def table(tmp_path, content, recipe=RECIPE):
    (file := tmp_path / "r.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return aggregate(results_file.read(file, recipe), recipe)


@pytest.mark.slow
def test_all_thirty_published_cells_regenerate():
    folder = shared_data("intact_official")
    options = "--value sr_percent --by layout,protocol,task --train-seed train_seed"
    options += " --eval-seed eval_seed --macro task"
    rows = json.loads(
        cli(folder, "table", "all_216_seed_results.csv", *options.split(), "--json").stdout
    )
    published = {}
    for name, mean, sd in [
        ("task_cell_summary.csv", "mean_sr_percent", "train_seed_std_percent"),
        ("macro_summary.csv", "macro_sr_percent", "train_seed_macro_std_percent"),
    ]:
        for row in csv.DictReader((folder / name).read_text().splitlines()):
            key = row["layout"], row["protocol"], row.get("task", "macro")
            published[key] = pytest.approx((float(row[mean]), float(row[sd]), 3), abs=1e-9, rel=0)
    assert len(published) == 30
    assert {
        (r["layout"], r["protocol"], r["task"]): (r["mean"], r["sd"], r["n"]) for r in rows
    } == published


def test_seeds_are_averaged_in_order_and_a_missing_cell_is_not_zero(tmp_path):
    assert readable(table(tmp_path, CLEAN), "score").csv().splitlines()[1:] == [
        "m,x,3.00 ± 1.41,2",
        "m,y,15.00 ± 7.07,2",
        "m,macro,9.00 ± 4.24,2",
        "né,x,7.00 ± --,1",
        "né,y,--,0",
        "né,macro,--,0",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        ("sep=\t\n" + CLEAN.replace(",", "\t")).encode("utf-16"),
        ("Results, final\n\n" + CLEAN.replace("\n", ",,\r") + ",,,,,,\r").encode("utf-8-sig"),
        CLEAN.replace("model,task", " Model , TASK").replace(",1,0,", ",1.0,0,"),
        CLEAN + "m,x,1,1,n/a\n",
        *(as_r_writes(pd.read_csv(io.StringIO(CLEAN + "m,x,1,1,")), form) for form in R_FORMS),
        CLEAN + "ne\u0301,x,2,0,n/a\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, saved):
    assert table(tmp_path, saved) == table(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + 'm,x,2,0,"1,234"', "line 8, column 'score': '1,234'"),
        (CLEAN + "m,x,0,0,3", "Two results have model m, task x, seed 0, eval 0"),
        (CLEAN + "M,x,2,0,3", "both `m` and `M`"),
        (CLEAN + "m.,x,2,0,3", "line 8: `model` has both"),
        (CLEAN + ",,,,45", "line 8: `model` is empty"),
        (CLEAN + "m,x,Mittel,0,3", "line 8: `seed` is `Mittel`, which looks like a summary"),
        (CLEAN + "m,x,0,std,3", "line 8: `eval` is `std`"),
        ("model,task,seed,eval,score\nm,1,0,0,1\nm,2,0,0,3\nm,Mittel,0,0,2", "`task` is `Mittel`"),
        (CLEAN + "m,Avg.,0,0,3", "line 8: `task` is `Avg.`"),
        ("model,task,seed,eval,score,pilot\nm,x,0,0,1,FALSCH", "line 2: `pilot` is `FALSCH`"),
        (CLEAN + "m,x,2", "line 8: 3 cells"),
        (CLEAN.replace("score", "scor"), "Did you mean 'scor'"),
        ("", "the file is empty"),
        (b"PK\x03\x04\0\0", "an archive"),
        (b"model,task\n\x81,1", "`--encoding`"),
        (CLEAN.replace("né", "n\0"), "a binary file"),
    ],
)
def test_an_unclear_table_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text)


def test_cohorts_evaluators_and_labelled_rows_are_never_pooled(tmp_path):
    text = "model,seed,score,cohort,evaluator,post_selection,status\n" + "\n".join(
        ["m,1,5,a,e,true,", "m,0,1,a,e,false,", "m,1,2,b,e,,", "m,2,3,a,f,,", "m,3,4,a,e,,Pilot"]
    )
    rows = table(tmp_path, text, Recipe("score", ["model"], "seed")).rows
    assert [(row["mean"], row["n"], row["label"]) for row in rows] == [
        *((1, 1, None), (2, 1, None), (3, 1, None), (5, 1, "post-selection"), (4, 1, "pilot"))
    ]


def test_names_stay_text_in_every_format():
    names = Table.of(
        [{"name": name, "x": -1.5} for name in ("<script>x</script>", "=1+1", "a_b&c%", "a|*b*")]
    )
    assert "<td>&lt;script&gt;x&lt;/script&gt;</td>" in names.html()
    assert names.csv().splitlines()[2] == "'=1+1,-1.5"
    assert names.markdown().splitlines()[2::3] == [
        "| &lt;script&gt;x&lt;/script&gt; | -1.5 |",
        r"| a\|\*b\* | -1.5 |",
    ]
    assert r"a\_b\&c\% & -1.5 \\" in names.latex()
    assert r"\textless{}script\textgreater{}" in names.latex()


def test_a_word_that_only_holds_a_label_is_none(tmp_path):
    text = "model,seed,score,kind\nm,0,1,autopilot\nm,1,2,non-pilot\nm,2,9,pilot_2"
    rows = table(tmp_path, text, Recipe("score", ["model"], "seed")).rows
    assert [(row["mean"], row["label"]) for row in rows] == [(1.5, None), (9, "pilot")]


def test_a_large_row_does_not_round_the_small_ones_to_zero(tmp_path):
    text = "model,seed,score\na,0,.0012\na,1,.0014\nb,0,12.1\nb,1,12.5\nc,0,3.001\nc,1,3.002"
    shown = readable(table(tmp_path, text, Recipe("score", ["model"], "seed")), "score")
    assert shown.csv().splitlines()[1:] == [
        *("a,0.00130 ± 0.00014,2", "b,12.30 ± 0.28,2", "c,3.00150 ± 0.00071,2")
    ]


def test_a_task_may_have_a_number_for_its_name(tmp_path):
    rows = table(tmp_path, "model,task,seed,eval,score\nm,2048,0,0,1\nm,pong,0,0,3").rows
    assert {row["task"]: row["mean"] for row in rows} == {"2048": 1, "pong": 3, "macro": 2}


@pytest.mark.parametrize("cells", [("1,250.5", "1,260.75"), ("1.250,5", "1.260,75")])
def test_thousands_separators_are_read(tmp_path, cells):
    text = 'model,seed,score\nm,0,"{}"\nm,1,"{}"\n'.format(*cells)
    [row] = table(tmp_path, text, Recipe("score", ["model"], "seed")).rows
    assert (row["mean"], row["sd"]) == (1255.625, pytest.approx(7.248, abs=1e-3))


@pytest.mark.slow
def test_a_named_encoding_comes_out_as_utf_8_under_the_c_locale(tmp_path):
    (tmp_path / "r.csv").write_text("model,seed,score\nGaußř,0,1\n", "cp1250")
    options = "table r.csv --value score --by model --train-seed seed --csv --encoding cp1250"
    done = subprocess.run(
        [sys.executable, "-m", "oneread", *options.split()],
        cwd=tmp_path,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
        check=True,
    )
    assert done.stdout.decode().splitlines()[1].startswith("Gaußř,1")


def test_a_mean_that_one_seed_lacks_is_shown_as_missing():
    nan = float("nan")
    assert (spread(nan, nan), spread(1.5, nan)) == (show(nan), f"1.5 ± {show(nan)}")


def test_a_study_is_tabulated_by_a_setting_without_pooling_its_candidates():
    def table(**configs):
        ledger = Ledger(candidates=candidates(**configs))
        for name, config in configs.items():
            for seed in (0, 1):
                ledger.accept(scripted({name: [config["lr"] + seed]}, name, seed))
        return of_study(ledger.state, None, ["lr"])[0].records()

    assert [(row["lr"], row["mean"]) for row in table(A={"lr": 1}, B={"lr": 2})] == [
        (1, 1.5),
        (2, 2.5),
    ]
    shared = table(A={"lr": 1, "depth": 2}, B={"lr": 1, "depth": 4})
    assert [(row["lr"], row["candidate"], row["n"]) for row in shared] == [(1, "A", 2), (1, "B", 2)]
