"""Figures as SVG that stands alone: black on white, with its text as text, and as wide as a
paper's column. A page shows the same markup, and its style sheet recolours it by class."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len, chop_cells

from oneread.protocol.score import mean_sd
from oneread.reporting.render.axes import Axis, LogAxis
from oneread.reporting.table import show

Point = tuple[float, float]
_WIDTH, _LINE, _LETTER = 360, 14, 6.4
"""In pixels. The last is the width of a letter, on the generous side."""
_LETTERS_ACROSS = 54
_LONGEST_BESIDE = 16
"""A longer label stands above its row."""
_MOST_LINES = 3
_PLOT_HEIGHT = 150
_COLOURS = {"ink": "#1c2127", "quiet": "#5a626c", "rule": "#deded8", "a": "#0b6290", "b": "#b4530f"}


@dataclass(frozen=True)
class Strip:
    label: str
    values: Sequence[float]
    middle: float
    is_marked: bool = False

    @classmethod
    def around_mean(cls, label: str, values: Sequence[float], is_marked: bool) -> "Strip":
        return cls(label, values, mean_sd(values)[0], is_marked)


@dataclass(frozen=True)
class Strips:
    """A labelled row of dots for each strip, with a bar at its middle."""

    title: str
    x_label: str
    strips: Sequence[Strip]

    def svg(self) -> str:
        drawing = _Drawing(self.title)
        axis = Axis.fitting([v for strip in self.strips for v in (*strip.values, strip.middle)])
        longest = max((cell_len(show(strip.label)) for strip in self.strips), default=0)
        is_beside = longest <= _LONGEST_BESIDE
        left = max(20.0, longest * _LETTER + 16) if is_beside else 20.0
        ticks = [(_across(left, at), label) for at, label in axis.ticks()]
        for strip in self.strips:
            if is_beside:
                drawing.text(left - 12, drawing.y + 15, show(strip.label), "end")
            else:
                drawing.paragraph(strip.label)
            top, drawing.y = drawing.y, drawing.y + 22
            for x, _ in ticks:
                drawing.line((x, top + 2 * (not is_beside)), (x, drawing.y), "rule")
            for number, value in enumerate(strip.values):
                place = _across(left, axis.at(value)), top + 11 + (number % 3 - 1) * 3
                drawing.dot(place, "a" if strip.is_marked else "quiet")
            x = _across(left, axis.at(strip.middle))
            drawing.line((x, top + 3), (x, top + 19), "ink", 2)
        drawing.x_axis(ticks, axis.titled(self.x_label))
        return drawing.svg()


@dataclass(frozen=True)
class Series:
    colour: str
    """`a`, `b` or `quiet`. Lines of `b` are dashed, so that they differ in print too."""
    label: str = ""
    lines: Sequence[Sequence[Point]] = ()
    dots: Sequence[Point] = ()


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    series: Sequence[Series]
    whole_x: bool = False
    """Whether x counts something, such as steps."""

    def svg(self) -> str:
        points = [p for one in self.series for part in (*one.lines, one.dots) for p in part]
        xs, ys = [x for x, _ in points], [y for _, y in points]
        across, up = Axis.over(xs) if self.whole_x else Axis.fitting(xs), Axis.fitting(ys)
        drawing = _Drawing(f"{self.title} (log y)" if isinstance(up, LogAxis) else self.title)
        left = max((len(label) for _, label in up.ticks()), default=0) * _LETTER + 14
        top, drawing.y = drawing.y + 6, drawing.y + _PLOT_HEIGHT + 12

        def place(point: Point) -> Point:
            return _across(left, across.at(point[0])), height(up.at(point[1]))

        def height(at: float) -> float:
            return top + _PLOT_HEIGHT * (1 - at / 100)

        for at, label in up.ticks():
            drawing.line((left - 4, height(at)), (_WIDTH - 16, height(at)), "rule")
            drawing.text(left - 8, height(at) + 4, label, "end", "quiet")
        for one in reversed(self.series):
            for dot in one.dots:
                drawing.dot(place(dot), one.colour)
            for line in one.lines:
                drawing.curve([place(point) for point in line], one.colour)
        ticks = [(at, text) for at, text in across.ticks() if not (self.whole_x and "." in text)]
        drawing.x_axis(
            [(_across(left, at), text) for at, text in ticks], across.titled(self.x_label)
        )
        for one in self.series:
            drawing.key(one)
        return drawing.svg()


def wrapped(text: str, width: int = _LETTERS_ACROSS) -> list[str]:
    """Lines that end after a space or a comma, so that no number is cut. Of a very long text the
    middle is left out, since the names of a grid differ at their ends."""
    lines = [""]
    for word in re.findall(r"[^ ,]*[ ,]*", show(text)):
        for piece in chop_cells(word, width):
            if cell_len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    if len(lines) > _MOST_LINES:
        lines = [lines[0] + "…", *lines[1 - _MOST_LINES :]]
    return [line.rstrip() for line in lines]


def _across(left: float, at: float) -> float:
    return left + (_WIDTH - 20 - left) * at / 100


@dataclass
class _Drawing:
    title: str
    y: float = 0
    """How far down it has come."""
    _marks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.paragraph(self.title, weight="600")
        self.y += 4

    def text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: str = "start",
        colour: str = "ink",
        weight: str = "400",
    ) -> None:
        self._marks.append(
            f'<text class="{colour}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" '
            f'font-weight="{weight}" fill="{_COLOURS[colour]}">{html.escape(text)}</text>'
        )

    def paragraph(
        self, text: str, x: float = 2, anchor: str = "start", weight: str = "400"
    ) -> None:
        for line in wrapped(text, _LETTERS_ACROSS - 4 * (x > 2)):
            self.y += _LINE
            self.text(x, self.y - 1, line, anchor, weight=weight)

    def line(self, start: Point, end: Point, colour: str, width: float = 1) -> None:
        self._marks.append(
            f'<line class="{colour}" x1="{start[0]:.1f}" y1="{start[1]:.1f}" x2="{end[0]:.1f}" '
            f'y2="{end[1]:.1f}" stroke="{_COLOURS[colour]}" stroke-width="{width}"{_dash(colour)}/>'
        )

    def curve(self, points: Sequence[Point], colour: str) -> None:
        path = " ".join([f"{x:.1f},{y:.1f}" for x, y in points])
        self._marks.append(
            f'<polyline class="{colour}" points="{path}" fill="none" stroke="{_COLOURS[colour]}" '
            f'stroke-width="1.3" stroke-opacity=".8" stroke-linejoin="round"{_dash(colour)}/>'
        )

    def dot(self, point: Point, colour: str) -> None:
        self._marks.append(
            f'<circle class="{colour}" cx="{point[0]:.1f}" cy="{point[1]:.1f}" r="3" '
            f'fill="{_COLOURS[colour]}" fill-opacity=".5"/>'
        )

    def x_axis(self, ticks: Sequence[tuple[float, str]], label: str) -> None:
        self.y += _LINE
        for x, text in ticks:
            self.text(x, self.y, text, "middle", "quiet")
        self.y += 2
        self.paragraph(label, _WIDTH / 2, "middle")

    def key(self, series: Series) -> None:
        if not series.label:
            return
        if series.lines:
            self.line((2, self.y + 9), (24, self.y + 9), series.colour, 2)
        else:
            self.dot((13, self.y + 9), series.colour)
        self.paragraph(series.label, 30)

    def svg(self) -> str:
        height, title = round(self.y + 6), html.escape(show(self.title))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img" width="{_WIDTH}" '
            f'height="{height}" viewBox="0 0 {_WIDTH} {height}" font-size="11" '
            f'font-family="Helvetica, Arial, sans-serif"><title>{title}</title>'
            f'<rect width="100%" height="100%" fill="#fff"/>{"".join(self._marks)}</svg>'
        )


def _dash(colour: str) -> str:
    return ' stroke-dasharray="5 3"' if colour == "b" else ""
