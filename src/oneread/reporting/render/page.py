"""A part of the report that is written once and rendered twice: as HTML, and as Markdown."""

import base64
import html
from collections.abc import Iterable
from urllib.parse import quote

from oneread.reporting.render.charts import Strips
from oneread.reporting.render.downloads import Downloads
from oneread.reporting.table import Table, html_text, markdown_text


class Page:
    def __init__(self) -> None:
        self._html: list[str] = []
        self._markdown: list[str] = []
        self._figures: dict[str, bytes] = {}
        self._linked: dict[str, bytes] = {}
        self._downloads, self._topic = Downloads(), "table"

    def _add(self, markup: str, markdown: str) -> None:
        self._html.append(markup)
        self._markdown.append(markdown)

    def heading(self, text: str, level: int = 2) -> None:
        self._topic = text.lower()
        self._add(
            f"<h{level}>{html.escape(text)}</h{level}>", f"{'#' * level} {markdown_text(text)}"
        )

    def text(self, text: str, style: str = "") -> None:
        """`style` is `lead`, `note` or nothing."""
        mark = {"lead": "**", "note": "*"}.get(style, "")
        self._add(f'<p class="{style}">{html_text(text)}</p>', mark + markdown_text(text) + mark)

    def bullets(self, items: Iterable[str]) -> None:
        if texts := list(items):
            markup = "".join(f"<li>{html_text(text)}</li>" for text in texts)
            self._add(f"<ul>{markup}</ul>", "\n".join(f"- {markdown_text(text)}" for text in texts))

    def table(self, table: Table, most: int = 200, data: Table | None = None) -> None:
        """`data` is for the CSV, where `table` has its numbers rounded."""
        if table.rows:
            shown = table.head(most)
            links = f'<p class="downloads">{self._downloads.table(self._topic, shown, data)}</p>'
            self._add(f'<div class="wide">{shown.html()}</div>{links}', shown.markdown())
        if len(table.rows) > most:
            self.text(f"The first {most} of {len(table.rows):,} rows.", "note")

    def chart(self, chart: Strips) -> None:
        name = f"figures/{len(self._figures) + 1}.svg"
        self._figures[name] = chart.svg().encode()
        markup = self._downloads.shown_figure(self._topic, chart)
        self._add(str(markup), f"![{markdown_text(chart.title)}]({name})")

    def figure(self, png: bytes, description: str) -> None:
        """One that the task drew."""
        name = f"figures/{len(self._figures) + 1}.png"
        self._figures[name] = png
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        markup = f'<p><img alt="{html.escape(description)}" src="{source}"></p>'
        self._add(markup, f"![{markdown_text(description)}]({name})")

    def link(self, name: str, path: str, content: bytes, note: str) -> None:
        """To a file that goes beside the page."""
        self._linked[path] = content
        markup = f'<p><a href="{quote(path)}">{html.escape(name)}</a> {html.escape(note)}</p>'
        self._add(markup, f"[{markdown_text(name)}]({quote(path)}) {markdown_text(note)}")

    def html(self) -> str:
        return "\n".join(self._html)

    def markdown(self) -> str:
        return "\n\n".join(self._markdown) + "\n"

    def files(self) -> dict[str, bytes]:
        """Those that the text refers to."""
        return self._figures | self._linked
