"""A figure as PNG, for MLflow's preview. It is drawn without pyplot, so that a notebook's or a
script's own state is left alone."""

import io

from matplotlib.figure import Figure
from rich.cells import cell_len

from oneread.platform.words import marked
from oneread.protocol.score import Round
from oneread.reporting.render.charts import Strip, Strips, wrapped
from oneread.training.fonts import fonts_for

_INK, _ACCENT, _SEED = "#1f2933", "#0b6e99", "#9aa5b1"


def round_png(round_: Round, simulated: bool) -> bytes:
    """As released, for a program that has only a round: its best 25 by their composite."""
    strips = [
        Strip(s.candidate, list(s.by_seed.values()), s.composite, s.candidate == round_.leader)
        for s in round_.standings[:25]
    ]
    title = marked(f"Round {round_.number}: ranked on {round_.seeds_each}", simulated)
    return png(Strips(title, "composite (lower is better)", strips))


def png(chart: Strips) -> bytes:
    strips = chart.strips
    fonts, spelled = fonts_for([chart.title, chart.x_label, *(strip.label for strip in strips)])

    def lines(text: str, width: int) -> list[str]:
        return wrapped(spelled(text), width)

    labels = [lines(strip.label, 48) for strip in strips]
    height = 1.0 + (0.09 + 0.15 * max(map(len, labels))) * len(strips)
    margin = 0.25 + 0.078 * max(cell_len(line) for label in labels for line in label)
    figure = Figure(figsize=(6.4 + margin, height), dpi=130)
    axes = figure.add_axes(
        (margin / (6.4 + margin), 0.5 / height, 6.2 / (6.4 + margin), 1 - 0.85 / height)
    )
    seeds = [(value, row) for row, strip in enumerate(strips) for value in strip.values]
    axes.plot(
        [x for x, _ in seeds], [y for _, y in seeds], "o", color=_SEED, markersize=4, alpha=0.8
    )
    colours = [_ACCENT if strip.is_marked else _INK for strip in strips]
    means = [strip.middle for strip in strips]
    axes.scatter(means, range(len(strips)), marker="|", s=170, linewidths=2.5, c=colours, zorder=3)
    names = ["\n".join(label) for label in labels]
    axes.set_yticks(range(len(strips)), names, parse_math=False, fontfamily=fonts)
    axes.set_ylim(len(strips) - 0.5, -0.5)
    axes.set_xlabel(lines(chart.x_label, 200)[0], fontsize=9, parse_math=False, fontfamily=fonts)
    axes.set_title(chart.title, loc="left", fontsize=10)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="x", color="#e4e7eb")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
