"""Figures, drawn without pyplot so that a notebook's or script's own state is left alone."""

import io

from matplotlib.figure import Figure

from oneread.platform.words import marked
from oneread.protocol.score import Round

_MOST_CANDIDATES = 25
_INK, _ACCENT, _SEED = "#1f2933", "#0b6e99", "#9aa5b1"


def round_png(round_: Round, simulated: bool) -> bytes:
    """Each candidate's composite on every seed, with its mean, best at the top."""
    shown = round_.standings[:_MOST_CANDIDATES]
    names = [s.candidate if len(s.candidate) <= 47 else f"{s.candidate[:47]}…" for s in shown]
    height, margin = 1.0 + 0.24 * len(shown), 0.25 + 0.078 * max(map(len, names))
    figure = Figure(figsize=(6.4 + margin, height), dpi=130)
    axes = figure.add_axes(
        (margin / (6.4 + margin), 0.5 / height, 6.2 / (6.4 + margin), 1 - 0.85 / height)
    )
    seeds = [(value, row) for row, s in enumerate(shown) for value in s.by_seed.values()]
    axes.plot(
        [x for x, _ in seeds], [y for _, y in seeds], "o", color=_SEED, markersize=4, alpha=0.8
    )
    colours = [_ACCENT] + [_INK] * (len(shown) - 1)
    means = [s.composite for s in shown]
    axes.scatter(means, range(len(shown)), marker="|", s=170, linewidths=2.5, c=colours, zorder=3)
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.set_xlabel("composite, lower is better (dots: seeds; bar: mean)", fontsize=9)
    part = f"best {len(shown)} of " if len(shown) < len(round_.standings) else ""
    title = f"Round {round_.number}: {part}{len(round_.standings)} ranked on {round_.seeds_each}"
    axes.set_title(marked(title, simulated), loc="left", fontsize=10)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="x", color="#e4e7eb")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
