"""A table of data sets against methods, with its ranks, its tests and what qualifies them."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

from oneread.platform.values import Value
from oneread.platform.words import count, listing, some, span
from oneread.reporting.table import Bold, Figure, Table, in_notebook, show, spread
from oneread.reporting.views import rank_tests
from oneread.reporting.views.rank_tests import ALPHA, Pair, RankTests

POST_SELECTION, ADDED_LATER = "†", "‡"
_FEW_FOR_FRIEDMAN = 10
"""Up to here SciPy does not call its approximation reliable."""
_MOST_PAIRS = 6
_NUMBERS = ("One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")


class TableCell(Value):
    method: str
    dataset: str
    mean: float | None
    sd: float | None
    n: int
    """The training seeds. With 0 there is no result yet."""
    post_selection: bool
    added_later: bool = False
    """Whether its data set joined the paper after a target was opened."""
    metric: str
    higher_is_better: bool

    @property
    def gain(self) -> float | None:
        """The mean, turned so that higher is better. None unless it is a number."""
        if self.mean is None or not math.isfinite(self.mean):
            return None
        return self.mean if self.higher_is_better else -self.mean


class PaperTable(Value):
    cells: list[TableCell]
    mean_rank: dict[str, float]
    friedman_p: float | None
    pairs: list[Pair]
    ranked_datasets: list[str]
    """Those on which every ranked method has a result that counts."""
    simulated: bool = False
    """Whether any of the data is."""
    caption: str
    notes: list[str]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(cell.method for cell in self.cells))

    @property
    def rows(self) -> dict[str, dict[str, TableCell]]:
        return _rows(self.cells)

    @property
    def tests(self) -> RankTests:
        return RankTests(mean_rank=self.mean_rank, friedman_p=self.friedman_p, pairs=self.pairs)

    @property
    def is_post_selection(self) -> bool:
        return _all_post_selection(self.cells)

    def long(self) -> Table:
        """A row for each cell, with every digit."""
        rows = [c.model_dump() | {"mean_rank": self.mean_rank.get(c.method)} for c in self.cells]
        return Table.of(rows)

    def frame(self) -> Any:
        """As a DataFrame, with a row for each cell."""
        return self.long().frame()

    def shown(self, digits: int | None = None) -> Table:
        """As a reader sees it. The mean ranks, if there are any, are its last row."""
        corner, methods = "Data set", self.methods
        while corner in methods:
            corner += " "
        is_mixed, counted = len(_measures(self.cells)) > 1, _counted(self.cells)
        rows: list[dict[str, Any]] = []
        for dataset, cells in self.rows.items():
            first = next(iter(cells.values()))
            label = dataset + ADDED_LATER * first.added_later
            label += f" ({_measure(first)})" if is_mixed else ""
            rivals = [cell for cell in cells.values() if (cell.dataset, cell.method) in counted]
            decimals = _decimals(list(cells.values())) if digits is None else digits
            figures = {
                m: _figure(cell, _is_best(cell, rivals), decimals) for m, cell in cells.items()
            }
            rows.append({corner: label} | figures)
        if self.mean_rank:
            best = min(self.mean_rank.values())
            ranks = {
                m: (Bold if r == best else Figure)(f"{r:.2f}") for m, r in self.mean_rank.items()
            }
            rows.append({corner: "Mean rank"} | ranks)
        return Table(rows, [corner, *methods])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(text)}</p>" for text in self.notes)
        return in_notebook(f"<p>{html.escape(self.caption)}</p>{self.shown().html()}{notes}")


def of(
    cells: Sequence[TableCell], where: str = "", notes: Sequence[str] = (), simulated: bool = False
) -> PaperTable:
    """`where` says what the figures were measured on, and `notes` are the source's own."""
    counted, rows = _counted(cells), _rows(cells)
    everyone = list(dict.fromkeys(cell.method for cell in cells))
    methods = [m for m in everyone if any((dataset, m) in counted for dataset in rows)]
    datasets = [d for d in rows if methods and all((d, m) in counted for m in methods)]
    tests = rank_tests.of({m: [rows[d][m].gain or 0.0 for d in datasets] for m in methods})
    said = [*_of_marks(cells), *notes]
    if len(everyone) > 1:
        left_out = [m for m in everyone if m not in methods], [d for d in rows if d not in datasets]
        said = [*_of_ranks(tests, datasets, *left_out), *of_tests(tests, len(datasets)), *said]
        if tests.pairs and len(_measures(cells)) > 1:
            said.append(
                "Wilcoxon's test weighs gaps by their size, and these are in several metrics."
            )
    return PaperTable(
        cells=list(cells),
        **tests.model_dump(),
        ranked_datasets=datasets if tests.mean_rank else [],
        simulated=simulated,
        caption=_caption(cells, where + ", with simulated data" * simulated),
        notes=said,
    )


def _rows(cells: Sequence[TableCell]) -> dict[str, dict[str, TableCell]]:
    rows: dict[str, dict[str, TableCell]] = {}
    for cell in cells:
        rows.setdefault(cell.dataset, {})[cell.method] = cell
    return rows


def _all_post_selection(cells: Sequence[TableCell]) -> bool:
    return all(cell.post_selection for cell in cells if cell.n) and any(cell.n for cell in cells)


def _counted(cells: Sequence[TableCell]) -> set[tuple[str, str]]:
    """The data set and method of each cell that may be ranked. Post-selection cells are ranked
    only where there is no other kind."""
    labelled = _all_post_selection(cells)
    usable = (c for c in cells if c.gain is not None and c.post_selection == labelled)
    return {(cell.dataset, cell.method) for cell in usable}


def _is_best(cell: TableCell, rivals: Sequence[TableCell]) -> bool:
    gains = [rank_tests.level(rival.gain or 0.0) for rival in rivals]
    return len(rivals) > 1 and cell in rivals and rank_tests.level(cell.gain or 0.0) == max(gains)


def _decimals(row: Sequence[TableCell]) -> int | None:
    """One number for a row, so that its figures line up: three digits of its best-known mean, and
    more while that would show different leading means as equal, or an SD as 0."""
    gains = sorted({rank_tests.level(cell.gain) for cell in row if cell.gain}, reverse=True)
    if not gains or not 1e-4 <= min(map(abs, gains)) <= max(map(abs, gains)) < 1e7:
        return None
    decimals = max(0, 2 - math.floor(math.log10(min(map(abs, gains)))))
    decimals = max(decimals, 3) if max(map(abs, gains)) <= 1 else decimals
    least_sd = min((cell.sd for cell in row if cell.sd), default=1)
    for more in range(3):
        leading = {f"{gain:.{decimals + more}f}" for gain in gains[:2]}
        if len(leading) == len(gains[:2]) and round(least_sd, decimals + more):
            break
    return decimals + more


def _figure(cell: TableCell, is_best: bool, decimals: int | None) -> Figure | None:
    if (text := spread(cell.mean, cell.sd, decimals)) is None:
        return None
    mark = POST_SELECTION if cell.post_selection else ""
    return (Bold if is_best else Figure)(text.removesuffix(" ± --") + mark)


def _measure(cell: TableCell) -> str:
    return f"{cell.metric}, {'higher' if cell.higher_is_better else 'lower'} is better"


def _measures(cells: Sequence[TableCell]) -> set[str]:
    return set(map(_measure, cells))


def _caption(cells: Sequence[TableCell], where: str) -> str:
    first, what = cells[0], "each data set's own metric"
    if len(_measures(cells)) == 1:
        what = f"{first.metric} ({_measure(first).rpartition(', ')[2]})"
    seeds = sorted({cell.n for cell in cells if cell.n}) or [0]
    spread_over = f"mean ± sample SD over {span(seeds)} training seeds"
    return f"{what}{where}: {'one model each' if seeds == [1] else spread_over}."


def _of_ranks(
    tests: RankTests, ranked: Sequence[str], methods: Sequence[str], datasets: Sequence[str]
) -> list[str]:
    """`methods` and `datasets` are those that are left out."""
    if not tests.mean_rank:
        return ["Nothing is ranked, as no data set has a result that counts for every method."]
    found = []
    if methods:
        found.append(f"Not ranked, having no result that counts: {some(methods, 10)}.")
    if datasets:
        found.append(
            f"The ranks and tests are over {count(len(ranked), 'data set')}. They leave out "
            f"{len(datasets):,} on which a method has no result that counts: {some(datasets, 10)}."
        )
    return found


def of_tests(tests: RankTests, datasets: int) -> list[str]:
    if not tests.mean_rank:
        return []
    methods, found = len(tests.mean_rank), []
    if tests.friedman_p is not None:
        rough = f", a rough figure with {datasets} data sets" * (datasets <= _FEW_FOR_FRIEDMAN)
        found.append(f"Friedman's test: p = {_p(tests.friedman_p)}{rough}.")
    elif methods > 2:
        why = "one data set is too few" if datasets == 1 else "the methods tie on every data set"
        found.append(f"There is no Friedman test, as {why}.")
    test = "Wilcoxon's signed-rank test" + " with Holm's correction" * (methods > 2)
    if datasets < (needed := rank_tests.datasets_needed(methods)):
        size = _NUMBERS[datasets - 1] if datasets <= len(_NUMBERS) else datasets
        return [
            *found,
            f"{size} data set{' is' if datasets == 1 else 's are'} too few for a "
            f"pairwise test: with {methods} methods, {test} needs {needed} to reach p < {ALPHA}.",
        ]
    apart = [pair for pair in tests.pairs if pair.significant]
    if not apart:
        return [*found, f"{test} tells no two methods apart at p < {ALPHA}."]
    named = [f"{p.a} from {p.b} (p = {_p(p.p_holm)})" for p in apart]
    if len(apart) > _MOST_PAIRS:
        named = [f"{len(apart):,} of the {len(tests.pairs):,} pairs"]
        return [*found, f"{test} tells {named[0]} apart at p < {ALPHA}."]
    rest = ", and no other pair" * (len(apart) < len(tests.pairs))
    return [*found, f"{test} tells {listing(named, _MOST_PAIRS)}{rest}."]


def _p(value: float) -> str:
    """Never rounded across the level of the tests."""
    text = f"{value:.2g}"
    return text if (float(text) < ALPHA) == (value < ALPHA) else f"{value:.6g}"


def _of_marks(cells: Sequence[TableCell]) -> list[str]:
    found = []
    if _all_post_selection(cells):
        found.append(
            f"{POST_SELECTION} Post-selection: a target had been seen before. That holds for every "
            "result here, and so for the ranks and tests."
        )
    elif any(cell.post_selection for cell in cells):
        found.append(
            f"{POST_SELECTION} Post-selection: chosen after a target had been seen, and so not "
            "ranked with the others."
        )
    if any(cell.added_later for cell in cells):
        found.append(f"{ADDED_LATER} This data set was added after the others were opened.")
    if odd := [
        f"{c.method} on {c.dataset} ({show(c.mean)})" for c in cells if c.n and c.gain is None
    ]:
        found.append(f"These results are no number: {some(odd)}.")
    return found


def pairs_table(pairs: Sequence[Pair]) -> Table:
    names: Mapping[str, str] = {"a": "method", "b": "against", "p_holm": "p (Holm)"}
    return Table.of([{names.get(k, k): v for k, v in pair.model_dump().items()} for pair in pairs])
