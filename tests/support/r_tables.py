"""A data frame as text, in the forms that R's writers give it."""

from typing import NamedTuple

import pandas as pd


class Form(NamedTuple):
    separator: str
    decimal: str = "."
    row_names: bool = True
    is_csv: bool = False
    """The CSV writers give the row names an empty heading, and double a quote in a cell."""
    quote: bool = True


R_FORMS = {
    "write.csv": Form(",", is_csv=True),
    "write.csv2": Form(";", ",", is_csv=True),
    "write.table": Form(" "),
    "write.table(row.names=FALSE)": Form(" ", row_names=False),
    "write.table(sep=',')": Form(","),
    "write.table(sep=tab, quote=FALSE)": Form("\t", quote=False),
}


def as_r_writes(frame, name):
    form = R_FORMS[name]

    def cell(value):
        if not isinstance(value, str):
            return "NA" if pd.isna(value) else f"{value:.15g}".replace(".", form.decimal)
        escaped = value.replace('"', '""' if form.is_csv else '\\"')
        return f'"{escaped}"' if form.quote else value

    rows = [
        [str(number), *row] if form.row_names else row
        for number, row in enumerate(frame.itertuples(index=False), 1)
    ]
    header = ["", *frame] if form.is_csv else list(frame)
    return "".join(form.separator.join(map(cell, row)) + "\n" for row in [header, *rows])
