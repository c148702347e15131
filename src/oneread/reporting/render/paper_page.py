"""A paper as text for the terminal, as a live page, and as a report."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from oneread.errors import InputError, Refused
from oneread.platform.member import Member
from oneread.platform.words import count
from oneread.reporting.render import paper_formats
from oneread.reporting.render.page import Page
from oneread.reporting.views import paper, paper_results, paper_table
from oneread.reporting.views.paper import PaperStatus, PaperView
from oneread.reporting.views.paper_table import PaperTable

_MOST_CAVEATS = 5
METHODS_TEXT = "methods.txt"


def table_or_why(view: PaperView) -> tuple[PaperTable | None, str]:
    """Before the read there is neither."""
    try:
        return paper_results.table(view), ""
    except InputError as error:
        return None, " ".join(str(error).split())
    except Refused:
        return None, ""


@dataclass(frozen=True)
class _Shown:
    """What the page and the report's other files share. The diagram takes time to draw."""

    status: PaperStatus
    table: PaperTable | None
    why: str
    paragraph: str
    files: dict[str, bytes]

    @classmethod
    def of(cls, view: PaperView) -> "_Shown":
        table, why = table_or_why(view)
        paragraph = paper_results.methods_text(view, table) if table else ""
        return cls(
            paper.status(view), table, why, paragraph, paper_formats.files(table) if table else {}
        )


def _headline(status: PaperStatus, table: PaperTable | None) -> str:
    members = status.members
    if not (table and table.mean_rank and status.stage == "TargetEvaluated"):
        if read := sum(member.target is not None for member in members):
            return f"{read:,} of {count(len(members), 'member')} have a test result."
        locked = sum(member.stage == "Locked" for member in members)
        targets = "No target has been opened."
        if any(member.openings for member in members):
            targets = "A target has been opened, and no member has a test result yet."
        return f"{locked:,} of {count(len(members), 'member')} Locked. {targets}"
    (first, best), (second, next_best) = list(table.mean_rank.items())[:2]
    label = " These results are post-selection." * table.is_post_selection
    if best == next_best:
        return f"{first} and {second} share the best mean rank.{label}"
    beaten = [pair.significant for pair in table.pairs if pair.a == first]
    shown = f"is shown to differ from {sum(beaten)} of the other {len(beaten)}"
    if all(beaten) or not any(beaten):
        shown = (
            "differs from every other" if all(beaten) else "is not shown to differ from any other"
        )
    return f"{first} has the best mean rank, and {shown}.{label}"


def text(view: PaperView, full: bool = False) -> str:
    status, (table, why) = paper.status(view), table_or_why(view)
    lines = [f"{status.paper}: {status.stage or 'not declared yet'}", _headline(status, table)]
    if not table or status.stage != "TargetEvaluated":
        lines += ["", status.grid().text()]
    own = [] if table else paper.own_caveats(view)
    lines += ["", paper_formats.text(table)] if table else [f"Note: {why}"] * bool(why)
    caveats = paper.member_caveats(view)
    shown = caveats if full else caveats[:_MOST_CAVEATS]
    lines += [f"Note: {caveat}" for caveat in own + shown]
    if len(shown) < len(caveats):
        lines.append(f"`--full` shows {count(len(caveats) - len(shown), 'more note')}.")
    return "\n".join(lines)


def html(view: PaperView, link: Callable[[Member], str | None], version: str | None = None) -> str:
    """`link` gives the address of a member's own page. With a `version` the page is live."""
    return _html(view, _Shown.of(view), link, version)


def _html(
    view: PaperView, shown: _Shown, link: Callable[[Member], str | None], version: str | None
) -> str:
    from oneread.reporting.render import diagram, web
    from oneread.reporting.render.downloads import Downloads

    status, table = shown.status, shown.table
    values: dict[str, Any] = {
        "status": status,
        "headline": _headline(status, table),
        "table": table,
        "why": shown.why,
        "downloads": Downloads(),
        "own_caveats": paper.own_caveats(view),
        "member_caveats": paper.member_caveats(view),
        "cells": {(one.dataset, one.method): one for one in status.members},
        "links": {
            member.study: link(member) for member in view.members if view.members[member].past
        },
    }
    if table:
        values["methods_text"] = shown.paragraph
        values["pairs"] = paper_table.pairs_table(table.pairs)
        values["diagram_caption"] = " ".join(diagram.caption(table).split())
        values["files"] = {
            name: base64.b64encode(content).decode() for name, content in shown.files.items()
        }
    script = None if version is None else "live.js"
    return web.render("paper.html", values, script, version or "")


def report(view: PaperView, link: Callable[[Member], str | None]) -> dict[str, bytes]:
    shown = _Shown.of(view)
    status, table = shown.status, shown.table
    page, files = Page(), dict(shown.files)
    page.heading(status.paper, 1)
    page.text(_headline(status, table), "lead")
    before = page.markdown()
    page = Page()
    if table:
        files[METHODS_TEXT] = f"{shown.paragraph}\n".encode()
        before += f"\n{paper_formats.markdown(table)}\n"
        if table.mean_rank:
            before += f"\n![The critical-difference diagram]({paper_formats.DIAGRAM}.svg)\n"
        page.table(paper_table.pairs_table(table.pairs))
        page.heading("For the methods section")
        page.text(shown.paragraph)
    page.heading("Members")
    page.table(status.grid())
    page.bullets([*filter(None, [shown.why]), *status.caveats])
    markdown = f"{before}\n{page.markdown()}"
    return files | {
        "report.html": _html(view, shown, link, None).encode(),
        "report.md": markdown.encode(),
    }
