"""A document that is written once and rendered twice: as one HTML file, and as Markdown."""

import base64
import html
from collections.abc import Iterable
from urllib.parse import quote

from oneread.reporting.table import Table, markdown_text

_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1f2933;max-width:62rem;
  margin:2.5rem auto;padding:0 1.5rem}
h1{font-size:1.8rem;margin:0 0 1rem}h3{font-size:1rem;margin:1.6rem 0 .4rem}
h2{font-size:1.25rem;margin:2.4rem 0 .6rem;padding-bottom:.2rem;border-bottom:1px solid #cbd2d9}
.lead{font-size:1.1rem;background:#f0f6f9;border-left:4px solid #0b6e99;padding:.8rem 1rem}
.note{color:#52606d;font-size:.85rem}.wide{overflow-x:auto;margin:1rem 0}
table{border-collapse:collapse;font-size:.85rem;font-variant-numeric:tabular-nums}
th,td{padding:.2rem .6rem;text-align:left;vertical-align:top;border-bottom:1px solid #e4e7eb}
th{border-bottom:1px solid #52606d}td:first-child{min-width:5.5rem}
.n{text-align:right}td.n{white-space:nowrap}
img{max-width:100%;max-height:36rem}
@media print{body{margin:0;font-size:11px}img,tr{break-inside:avoid}}
"""
# Nothing in the page may load or run anything, whatever a task wrote into a name or a file.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._html: list[str] = []
        self._markdown: list[str] = []
        self._figures: dict[str, bytes] = {}
        self._linked: dict[str, bytes] = {}
        self.heading(title, 1)

    def _add(self, markup: str, markdown: str) -> None:
        self._html.append(markup)
        self._markdown.append(markdown)

    def heading(self, text: str, level: int = 2) -> None:
        self._add(
            f"<h{level}>{html.escape(text)}</h{level}>", f"{'#' * level} {markdown_text(text)}"
        )

    def text(self, text: str, style: str = "") -> None:
        """`style` is `lead`, `note` or nothing."""
        mark = {"lead": "**", "note": "*"}.get(style, "")
        self._add(f'<p class="{style}">{html.escape(text)}</p>', mark + markdown_text(text) + mark)

    def bullets(self, items: Iterable[str]) -> None:
        if texts := list(items):
            markup = "".join(f"<li>{html.escape(text)}</li>" for text in texts)
            self._add(f"<ul>{markup}</ul>", "\n".join(f"- {markdown_text(text)}" for text in texts))

    def table(self, table: Table, most: int = 200) -> None:
        if table.rows:
            shown = table.head(most)
            self._add(f'<div class="wide">{shown.html()}</div>', shown.markdown())
        if len(table.rows) > most:
            self.text(f"The first {most} of {len(table.rows):,} rows.", "note")

    def figure(self, png: bytes, description: str) -> None:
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

    def files(self) -> dict[str, bytes]:
        head = (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            f"<title>{html.escape(self._title)}</title><style>{_STYLE}</style></head><body>"
        )
        return (
            self._figures
            | self._linked
            | {
                "report.html": "\n".join([head, *self._html, "</body></html>\n"]).encode(),
                "report.md": ("\n\n".join(self._markdown) + "\n").encode(),
            }
        )
