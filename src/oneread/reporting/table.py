"""A table, and the formats it is written in. In each of them, text stays text."""

import csv
import html
import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

MISSING = "--"
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's `\\`, a bracket or star would be read as its argument
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}
_BOOKTABS = [r"\toprule", r"\midrule", r"\bottomrule"]


@dataclass(frozen=True)
class Table:
    rows: list[dict[str, Any]]
    columns: list[str]

    @classmethod
    def of(cls, rows: list[dict[str, Any]], *first: str) -> "Table":
        """With the columns `first`, and then whatever else the rows have."""
        columns = dict.fromkeys(first)
        for row in rows:
            if not row.keys() <= columns.keys():
                columns |= dict.fromkeys(row)
        return cls(rows, list(columns))

    def only(self, *columns: str) -> "Table":
        return Table(self.rows, [name for name in dict.fromkeys(columns) if name in self.columns])

    def head(self, count: int) -> "Table":
        return Table(self.rows[:count], self.columns)

    def records(self) -> list[dict[str, Any]]:
        return [{name: row.get(name) for name in self.columns} for row in self.rows]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=self.columns)

    def csv(self, missing: str = MISSING) -> str:
        """With every digit."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, self.columns))
        for row in self.rows:
            values = (row.get(name) for name in self.columns)
            writer.writerow(missing if v is None else spreadsheet_text(v) for v in values)
        return buffer.getvalue()

    def text(self) -> str:
        from rich.cells import cell_len

        lines, right = self._cells(str, "* {}"), self._numeric()
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def pad(cell: str, column: int) -> str:
            gap = " " * (widths[column] - cell_len(cell))
            return gap + cell if right[column] else cell + gap

        return "\n".join("  ".join(pad(c, i) for i, c in enumerate(x)).rstrip() for x in lines)

    def markdown(self) -> str:
        header, *body = self._cells(markdown_text, "**{}**")
        rule = ["--:" if right else "---" for right in self._numeric()]
        return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))

    def latex(self, booktabs: bool = False, footer: bool = False) -> str:
        """With `footer`, a rule sets the last row apart."""
        top, middle, bottom = _BOOKTABS if booktabs else [r"\hline"] * 3
        lines = self._cells(latex_text, r"\textbf{{\boldmath {}}}")
        header, *body = (" & ".join(line) + r" \\" for line in lines)
        if footer:
            body.insert(-1, middle)
        layout = "".join("r" if right else "l" for right in self._numeric())
        opening = [rf"\begin{{tabular}}{{{layout}}}", top, header, middle]
        return "\n".join([*opening, *body, bottom, r"\end{tabular}"])

    def html(self) -> str:
        styles = [' class="n"' if right else "" for right in self._numeric()]

        header = [html.escape(show(name)) for name in self.columns]
        _, *body = self._cells(html_text, "<b>{}</b>")
        # A phone shows a wide table as a block for each row, in which each cell needs its heading.
        is_wide = len(header) > 3
        labels = [f' data-label="{name}"' * is_wide for name in header]
        rows = ["".join(f"<th{s}>{name}</th>" for s, name in zip(styles, header, strict=True))]
        for line in body:
            cells = zip(styles, labels, line, strict=True)
            rows.append("".join(f"<td{style}{label}>{cell}</td>" for style, label, cell in cells))
        kind = ' class="stacks"' * is_wide
        return f"<table{kind}>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def _repr_html_(self) -> str:
        return in_notebook(self.html())

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        def cell(value: Any) -> str:
            text = escape(show(value))
            return bold.format(text) if isinstance(value, Bold) else text

        body = [[cell(row.get(name)) for name in self.columns] for row in self.rows]
        return [list(map(cell, self.columns)), *body]

    def _numeric(self) -> list[bool]:
        return [
            any(
                type(value) in (int, float, Figure, Bold)
                for value in (row.get(name) for row in self.rows)
            )
            for name in self.columns
        ]


class Figure(str):
    """Numbers that are already written out, such as `0.82 ± 0.01`."""


class Bold(Figure):
    """The best in its row."""


def spread(mean: float | None, sd: float | None, digits: int | None = None) -> Figure | None:
    if mean is None:
        return None
    if not (math.isfinite(mean) and math.isfinite(sd or 0)):
        return Figure(show(mean) + (f" ± {show(sd)}" if math.isfinite(mean) else ""))
    if digits is None:  # as far as the SD's second digit, and never short of the mean's third
        leading = [math.floor(math.log10(abs(x))) for x in (sd or mean, mean or sd) if x]
        digits = max(1 - leading[0], 2 - leading[1], 0) if leading else 0
        if digits > 6 or abs(mean) >= 1e7 or not sd:
            return Figure(show(mean) + ("" if sd is None else f" ± {sd:.2g}"))
    return Figure(f"{mean:.{digits}f} ± " + (MISSING if sd is None else f"{sd:.{digits}f}"))


def show(value: Any) -> str:
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
    return printable(" ".join(str(value).splitlines()))


def show_setting(written: str) -> str:
    """A setting that is written as JSON, with a sampler's long fractions cut to four digits."""
    return re.sub(r"^-?\d+\.\d{9,}(e-?\d+)?$", lambda number: show(float(number[0])), written)


def printable(text: str) -> str:
    """Without the control characters by which text could drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def in_notebook(content: str) -> str:
    """Without these classes, Jupyter would set a user's text between two `$` as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def html_text(text: str) -> str:
    """Escaped. A line may break after a comma in a grid's long name, and so not within a number."""
    return re.sub(r",(?=[^\d ])", ",<wbr>", html.escape(text))


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return html.escape(escaped, quote=False).replace("\n", " ")


def spreadsheet_text(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    risky = type(value) is str and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def json_ready(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return value
