"""The files that a page offers: each table as CSV and LaTeX, and each figure as SVG."""

import re
from collections.abc import Callable
from urllib.parse import quote

from markupsafe import Markup

from oneread.reporting.render.charts import Plot, Strips
from oneread.reporting.table import Table

MEDIA_TYPES = {"csv": "text/csv", "tex": "application/x-tex", "svg": "image/svg+xml"}
_WORDS = {"csv": "CSV", "tex": "LaTeX", "svg": "SVG"}


class Downloads:
    """A page names its files as it is rendered, and each call returns the links to them.

    `address` gives the link for a file's name. Without it the links hold the files themselves, so
    that a report needs no server.
    """

    def __init__(self, address: Callable[[str], str] | None = None) -> None:
        self._address = address
        self.files: dict[str, Callable[[], str]] = {}

    def table(self, name: str, shown: Table, data: Table | None = None) -> Markup:
        """`data` is for the CSV, where `shown` has its numbers rounded."""
        return self.large_table(name, lambda: shown, lambda: data or shown)

    def large_table(
        self, name: str, shown: Callable[[], Table], data: Callable[[], Table]
    ) -> Markup:
        """One that is made only when it is asked for."""
        return self._links(name, csv=lambda: data().csv(), tex=lambda: shown().latex() + "\n")

    def figure(self, name: str, chart: Strips | Plot) -> Markup:
        return self._links(name, svg=chart.svg)

    def shown_figure(self, name: str, chart: Strips | Plot) -> Markup:
        """The figure itself, with its link."""
        svg = chart.svg()
        link = self._links(name, svg=lambda: svg)
        return Markup('<figure>{}<p class="downloads">{}</p></figure>').format(Markup(svg), link)

    def _links(self, name: str, **makers: Callable[[], str]) -> Markup:
        stem = base = re.sub(r"[^\w.-]+", "-", name)[:80].strip("-.")
        while any(f"{stem}.{ending}" in self.files for ending in makers):
            stem = f"{base}-{len(self.files)}" if stem == base else f"{stem}-"
        links = []
        for ending, make in makers.items():
            self.files[file := f"{stem}.{ending}"] = make
            if self._address:
                address = self._address(file)
            else:
                address = f"data:{MEDIA_TYPES[ending]};charset=utf-8,{quote(make(), safe=',=;')}"
            link = '<a download="{0}" href="{1}" aria-label="Download {0}">{2}</a>'
            links.append(Markup(link).format(file, address, _WORDS[ending]))
        return Markup(" ").join(links)
