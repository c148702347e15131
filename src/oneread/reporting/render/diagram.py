"""The critical-difference diagram: methods on an axis of mean rank, joined where no test tells
them apart."""

import io
import math

from matplotlib import rc_context
from matplotlib.figure import Figure

from oneread.platform.words import count, marked
from oneread.reporting.views import rank_tests
from oneread.reporting.views.paper_table import PaperTable
from oneread.training.fonts import fonts_for

_LINE, _BAR_STEP, _AXIS_WIDTH = 0.21, 0.09, 3.4
"""In inches, as are all heights here."""
_SAME_EVERY_TIME = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


def caption(table: PaperTable) -> str:
    datasets, methods = len(table.ranked_datasets), len(table.mean_rank)
    ranks = f"Mean rank over {count(datasets, 'data set')}; 1 is the best"
    ranks = marked(ranks, table.simulated, table.is_post_selection)
    if datasets < rank_tests.datasets_needed(methods):
        return f"{ranks}.\nThat is too few for a pairwise test, so one bar joins all methods."
    return (
        f"{ranks}.\nTwo methods with no common bar differ (Wilcoxon's test, Holm's correction, "
        f"p < {rank_tests.ALPHA})."
    )


def draw(table: PaperTable, kind: str) -> bytes:
    """`kind` is svg or pdf."""
    ranks, bars = table.mean_rank, rank_tests.groups(table.tests)
    methods, half = len(ranks), math.ceil(len(ranks) / 2)
    first_label = 0.22 + _BAR_STEP * len(bars)
    depth = first_label + _LINE * (half - 1)
    figure = Figure(figsize=(_AXIS_WIDTH, depth))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(1, methods), ylim=(depth, 0), yticks=[])
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.xaxis.tick_top()
    axes.set_xticks([1, *range(methods, 1, -math.ceil(methods / 12))][: methods + 1])
    axes.tick_params(labelsize=9)
    fonts, spelled = fonts_for(ranks)
    inch = (methods - 1) / _AXIS_WIDTH
    for place, (name, rank) in enumerate(ranks.items()):
        is_left = place < half
        y = first_label + _LINE * (place if is_left else methods - 1 - place)
        end, gap = (
            (1 - 0.15 * inch, -0.05 * inch) if is_left else (methods + 0.15 * inch, 0.05 * inch)
        )
        axes.plot([rank, rank, end], [0, y, y], color="0.25", linewidth=0.8, clip_on=False)
        label = f"{name}  {rank:.2f}" if is_left else f"{rank:.2f}  {name}"
        side = "right" if is_left else "left"
        axes.text(
            end + gap,
            y,
            spelled(label),
            ha=side,
            va="center",
            size=9,
            family=fonts,
            parse_math=False,
        )
    for number, (first, last) in enumerate(bars):
        ends, y = [ranks[first] - 0.02 * inch, ranks[last] + 0.02 * inch], 0.12 + _BAR_STEP * number
        axes.plot(ends, [y, y], color="black", linewidth=3, solid_capstyle="butt", clip_on=False)
    middle = (1 + methods) / 2
    axes.text(middle, depth + 0.2, caption(table), ha="center", va="top", fontsize=7, color="0.25")
    buffer = io.BytesIO()
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": "oneread"}):  # journals refuse type 3
        figure.savefig(buffer, format=kind, bbox_inches="tight", metadata=_SAME_EVERY_TIME[kind])
    return buffer.getvalue()
