"""A table of data sets against methods in each of its formats. Every one carries the notes."""

import json
import textwrap

from oneread.reporting.table import Table, json_ready, latex_text, markdown_text
from oneread.reporting.views.paper_table import PaperTable

_BOLD = "The best in each row is in bold."
DIAGRAM = "critical-difference"
LAYOUT = 1
"""Raise it whenever `texts` would write a table otherwise, since `verify` compares a release's."""


def text(table: PaperTable, digits: int | None = None) -> str:
    notes = ["* The best in its row.", *table.notes] if len(table.methods) > 1 else table.notes
    wrapped = [
        textwrap.fill(note, 100, subsequent_indent="  ", break_on_hyphens=False) for note in notes
    ]
    return "\n".join([table.caption, "", table.shown(digits).text(), "", *wrapped])


def _caption(table: PaperTable) -> str:
    return f"{table.caption} {_BOLD}" if len(table.methods) > 1 else table.caption


def markdown(table: PaperTable, digits: int | None = None) -> str:
    parts = [markdown_text(_caption(table)), table.shown(digits).markdown()]
    return "\n\n".join([*parts, *map(markdown_text, table.notes)])


def latex(table: PaperTable, digits: int | None = None) -> str:
    tabular = table.shown(digits).latex(booktabs=True, footer=bool(table.mean_rank))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}[tb]",
            r"\centering",
            rf"\caption{{{latex_text(_caption(table))}}}",
            r"\smallskip",
            tabular,
            r"\par\smallskip",
            r"\parbox{\linewidth}{\footnotesize",
            *map(latex_text, table.notes),
            "}",
            r"\end{table}",
        ]
    )


def csv(table: PaperTable) -> str:
    """The notes stand in a column of the first row, so that every row is a cell."""
    first, *rest = (cells := table.long()).rows
    rows = [first | {"notes": " ".join(table.notes)}, *(row | {"notes": ""} for row in rest)]
    return Table(rows, [*cells.columns, "notes"]).csv()


def texts(table: PaperTable, digits: int | None = None) -> dict[str, str]:
    return {
        "table.tex": latex(table, digits) + "\n",
        "table.md": markdown(table, digits) + "\n",
        "table.csv": csv(table),
        "table.json": json.dumps(json_ready(table.model_dump()), indent=2) + "\n",
    }


def files(table: PaperTable, digits: int | None = None) -> dict[str, bytes]:
    found = {name: content.encode() for name, content in texts(table, digits).items()}
    if table.mean_rank:
        from oneread.reporting.render import diagram

        found |= {f"{DIAGRAM}.{kind}": diagram.draw(table, kind) for kind in ("svg", "pdf")}
    return found
