"""The table of data sets against methods: its ranks, its tests, and what it may claim."""

import itertools
import json
import math
import subprocess
from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from oneread.reporting.render import paper_formats
from oneread.reporting.views import paper_table, rank_tests
from oneread.reporting.views.paper_table import TableCell
from tests.support.lab import cli, shared_data
from tests.support.latex import compiled


def table_of(means, late=(), higher=True):
    """`means` has a list for each method, with a figure for each data set."""
    return paper_table.of(
        [
            TableCell(
                method=method,
                dataset=f"d{place}",
                mean=mean,
                sd=0.01,
                n=0 if mean is None else 3,
                post_selection=method in late or f"d{place}" in late,
                metric="score",
                higher_is_better=higher,
            )
            for method, row in means.items()
            for place, mean in enumerate(row)
        ]
    )


@pytest.mark.parametrize("name", ["optimizers", "tabm"])
def test_the_ranks_and_tests_of_real_results_equal_an_independent_computation(name, tmp_path):
    file = shared_data("seed_tables") / f"{name}.csv"
    options = "--rows problem --columns candidate --value test --train-seed seed --better higher"
    found = json.loads(cli(tmp_path, "table", file, *options.split(), "--json").stdout)

    scores = pd.read_csv(file).groupby(["problem", "candidate"])["test"]
    for cell in found["cells"]:
        own = scores.get_group((cell["dataset"], cell["method"]))
        expected = pytest.approx([own.mean(), own.std(), len(own)], 1e-9, 1e-12)
        assert [cell["mean"], cell["sd"], cell["n"]] == expected
    written = pd.read_csv(file, dtype=str).groupby(["problem", "candidate"])["test"]
    exact = written.apply(lambda own: sum(map(Fraction, own)) / len(own)).unstack().dropna()
    means = exact.astype(float)
    assert sorted(found["ranked_datasets"]) == list(means.index)
    ranks = means.rank(axis=1, ascending=False)
    assert found["mean_rank"] == pytest.approx(ranks.mean().to_dict())
    # Friedman's statistic in Conover's form, which allows for ties, and its tail.
    n, k = ranks.shape
    spread = ((ranks - (k + 1) / 2) ** 2).sum().sum()
    statistic = (k - 1) * ((ranks.sum() - n * (k + 1) / 2) ** 2).sum() / spread
    assert found["friedman_p"] == pytest.approx(special.gammaincc((k - 1) / 2, statistic / 2))
    raw = {
        frozenset(pair): stats.wilcoxon(gaps).pvalue if gaps.any() else 1
        for pair in itertools.combinations(means, 2)
        for gaps in [(exact[pair[0]] - exact[pair[1]]).astype(float)]
    }
    ordered = pd.Series(list(raw.values()), list(raw)).sort_values()
    holm = dict((ordered * list(range(len(ordered), 0, -1))).cummax().clip(upper=1).items())
    for key, expected in [("p", raw), ("p_holm", holm)]:
        given = {frozenset([pair["a"], pair["b"]]): pair[key] for pair in found["pairs"]}
        assert given == pytest.approx(expected)


@pytest.mark.parametrize("methods", [2, 3, 5])
def test_it_says_that_there_are_too_few_data_sets_exactly_when_no_pair_could_differ(methods):
    needed = rank_tests.datasets_needed(methods)
    for size in (needed - 1, needed):
        table = table_of({f"m{m}": [m * (d + 1) for d in range(size)] for m in range(methods)})
        assert any("too few for a pairwise test" in n for n in table.notes) == (size < needed)
        assert {pair.significant for pair in table.pairs} == {size == needed}


def test_a_late_method_or_data_set_is_marked_and_neither_ranked_nor_bold():
    means = {"a": [0.7, 0.6, 0.1], "b": [0.6, 0.5, 0.9], "new": [0.9, 0.9, 0.9]}
    table = table_of(means, late=["new", "d2"])
    assert (table.mean_rank, table.ranked_datasets) == ({"a": 1, "b": 2}, ["d0", "d1"])
    assert paper_formats.markdown(table).splitlines()[4:8] == [
        "| d0 | **0.700 ± 0.010** | 0.600 ± 0.010 | 0.900 ± 0.010† |",
        "| d1 | **0.600 ± 0.010** | 0.500 ± 0.010 | 0.900 ± 0.010† |",
        "| d2 | 0.100 ± 0.010† | 0.900 ± 0.010† | 0.900 ± 0.010† |",
        "| Mean rank | **1.00** | 2.00 | -- |",
    ]
    assert "and so for the ranks" in " ".join(table_of(means, late=list(means)).notes)


def test_the_direction_ties_and_missing_results_decide_the_ranks():
    means = {"a": [0.1 + 0.2, 1, 5, 1], "b": [0.3, 2, None, math.nan]}
    assert table_of(means).mean_rank == {"b": 1.25, "a": 1.75}
    table = table_of(means, higher=False)
    assert table.mean_rank == {"a": 1.25, "b": 1.75}
    assert "They leave out 2 on which a method has no result that counts: d2, d3." in table.notes[0]
    assert table_of({"a": [1, 1], "b": [1, 1], "c": [1, 1]}).friedman_p is None


def test_a_bold_figure_is_not_shown_equal_to_the_one_that_it_beats():
    shown = table_of({"a": [0.81244], "b": [0.81236]}).shown().rows[0]
    assert shown["a"].split()[0] > shown["b"].split()[0]


@given(st.lists(st.booleans(), min_size=10, max_size=10))
def test_two_methods_without_a_common_bar_do_differ(apart):
    names, counts = "abcde", {"wins": 0, "ties": 0, "losses": 0, "p": 1, "p_holm": 1}
    pairs = [
        rank_tests.Pair(a=a, b=b, significant=differs, **counts)
        for (a, b), differs in zip(itertools.combinations(names, 2), apart, strict=True)
    ]
    ranks = {name: place for place, name in enumerate(names, 1)}
    bars = rank_tests.groups(rank_tests.RankTests(mean_rank=ranks, pairs=pairs))
    for pair in pairs:
        assert pair.significant or any(first <= pair.a and pair.b <= last for first, last in bars)
    assert bool(bars) != all(apart)


def test_names_stay_text_in_every_format(tmp_path):
    names = [r"\input{x} & 100%", "=1+1", "<b>a_b$#</b>", "[1]*"]
    files = paper_formats.files(table_of({n: [k, 2 * k] for k, n in enumerate(names)}, names[:1]))
    text = subprocess.check_output(["pdftotext", compiled(files, tmp_path), "-"], text=True)
    assert all(part in text for part in ("input{x} & 100%", "=1+1", "$#</b>", "[1]*"))
    assert b"\n'=1+1,d0" in files["table.csv"]
    assert b"<b>" not in files["table.md"] + files["critical-difference.svg"]


def test_a_mean_that_leaves_out_a_diverged_seed_is_named_in_the_table(tmp_path):
    (tmp_path / "r.csv").write_text("d,m,s,acc\nx,a,0,.8\nx,a,1,.8\nx,b,0,.9\nx,b,1,nan\n")
    options = "--rows d --columns m --train-seed s --value acc --format latex"
    assert "may flatter: b on x." in cli(tmp_path, "table", "r.csv", *options.split()).stdout


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        ("d,m,val\nx,a,1\nx,b,2", "--value val", "`--better higher` or `--better lower`"),
        ("d,m,acc\nx,a,1\nx,a,2", "--value acc", "`--train-seed COL`"),
        ("d,m,acc\nx,a,1\nAverage,a,1", "--value acc", "summary of other rows"),
        ("d,m,acc,pilot\nx,a,1,yes", "--value acc", "pilot results"),
        ("d,m,acc\nx,a,\nx,b,", "--value acc", "no number"),
        ("d,m,acc\nx,a,1", "", "Give those three"),
    ],
)
def test_a_file_that_leaves_the_ranks_in_doubt_is_refused(tmp_path, rows, options, said):
    (tmp_path / "r.csv").write_text(rows + "\n")
    arguments = ["table", "r.csv", "--rows", "d", "--columns", "m", *options.split()]
    assert said in cli(tmp_path, *arguments, code=2).stderr
