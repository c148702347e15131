"""Views as web pages: the list of studies, and a study's page, live or as the report.

The templates escape every value. A page loads nothing, and its policy lets only its own style and
script take effect, whatever a task wrote into a name or a log.
"""

import base64
import hashlib
import itertools
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oneread.platform import digests
from oneread.platform.values import changed_settings
from oneread.platform.words import count, marked, some
from oneread.protocol import gates
from oneread.protocol.declaration import SEARCH
from oneread.protocol.openings import entries_about
from oneread.registry.mlflow import addresses
from oneread.reporting.render.axes import Axis
from oneread.reporting.table import Table, printable, show, spread
from oneread.reporting.views import (
    answer,
    baselines,
    failures,
    isolation,
    overview,
    progress,
    side_by_side,
    standings,
    target,
    timeline,
)
from oneread.reporting.views.standings import Place
from oneread.reporting.views.study import StudyView

_STAGES = ("Declared", "Searching", "Candidate", "Locked", "TargetEvaluated")
_CANDIDATES_LIVE, _CANDIDATES_IN_REPORT = 30, 200
_CELLS_ON_A_PAGE = 3000
_MOST_OPTIONS = 200
_MOST_EVENTS_LIVE = 200


def study(view: StudyView, query: Mapping[str, str], version: str) -> str:
    """`query` may have the `page` of candidates, and the two, `a` and `b`, to put side by side."""
    return _render("study.html", _study(view, query, live=True), "live.js", version)


def report(view: StudyView, record: str) -> str:
    """`record` is HTML that follows the page's own sections."""
    return _render("study.html", _study(view, {}, live=False) | {"record": Markup(record)})


def studies(lines: Sequence[overview.Line], running: Mapping[str, str], version: str) -> str:
    return _render("studies.html", {"lines": lines, "running": running}, "live.js", version)


def notice(title: str, text: str) -> str:
    return _render("notice.html", {"title": title, "text": text}, "live.js")


def entrance(views: Mapping[int, str]) -> str:
    """`views` are the saved views of MLflow's table, by experiment."""
    return _render("entrance.html", {"views": views}, "entrance.js")


def policy(script: str | None = None) -> str:
    text = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash('style.css')}"
    if script:
        return f"{text}; script-src {_hash(script)}; connect-src 'self'; form-action 'self'"
    return f"{text}; form-action 'none'"


def _study(view: StudyView, query: Mapping[str, str], live: bool) -> dict[str, Any]:
    state, said = view.state, answer.of(view)
    most_seeds = max(
        1, *(len(place.rows) for place in said.places), state.declaration.seeds.discovery
    )
    size = _CANDIDATES_LIVE if live else _CANDIDATES_IN_REPORT
    size = max(1, min(size, _CELLS_ON_A_PAGE // most_seeds))
    pages = math.ceil(len(said.places) / size)
    asked = query.get("page", "")
    page = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 9 else 1
    shown = said.places[(page - 1) * size : page * size]
    arms = {arm[1]: arm for arm in state.arms if arm[0] == SEARCH}
    in_grid = [arms[place.candidate] for place in shown]
    if page == 1:
        in_grid += [arm for arm in state.arms if arm[0] != SEARCH][:size]
    pair = _pair(view, said.places, query)
    options = [place.candidate for place in (*said.places[:_MOST_OPTIONS], *shown)]
    kept = {key: query[key] for key in ("page", "a", "b") if key in query}
    events = [e for e in entries_about(state, view.past) if not timeline.is_routine(e)]
    return {
        "view": view,
        "state": state,
        "status": view.status,
        "answer": said,
        "stages": _STAGES,
        "groups": _groups(view, shown),
        "metric": standings.sole_metric(state),
        "arms": arms,
        "versions": {v.cell.candidate: v for v in reversed(state.finalists or [])},
        "page": page,
        "pages": pages,
        "shown": shown,
        "link": lambda **changes: "?" + urlencode(kept | changes),
        "pair": pair,
        "unknown": [query[key] for key in ("a", "b") if query.get(key) not in (None, *arms)],
        "options": list(dict.fromkeys([*options, *(pair.names if pair else ())])),
        "grid": progress.grid(view, in_grid, said.stretch.missing if said.stretch else []),
        "most_seeds": _CELLS_ON_A_PAGE,
        "target_tables": _target_tables(view),
        "events": events[-_MOST_EVENTS_LIVE:] if live else events,
        "all_events": len(events),
    }


def _target_tables(view: StudyView) -> list[tuple[str, Table, str]]:
    """Each with a heading, if it needs one, and the note that goes below it."""
    read = view.status.target_results
    tables = target.tables(read)
    notes = {len(tables): " ".join(target.notes(read))}
    found = [
        (heading if heading != target.HEADING else "", table, notes.get(number, ""))
        for number, (heading, table) in enumerate(tables.items(), 1)
    ]
    if (beside := baselines.table(view.state)).rows:
        where = f" on {read[0].name}" if read[0].name else ""
        found.insert(
            0, ("", beside, f"A compared arm's figure{where} is its mean ± SD over seeds.")
        )
    return found


def _pair(
    view: StudyView, places: list[Place], query: Mapping[str, str]
) -> side_by_side.Pair | None:
    """By default the leader and the runner-up."""
    if len(places) < 2:
        return None
    known = view.state.declaration.by_name
    first, second = (query[key] if query.get(key) in known else None for key in ("a", "b"))
    first = first or next(place.candidate for place in places if place.candidate != second)
    second = second or next(place.candidate for place in places if place.candidate != first)
    return side_by_side.of(view, first, second)


def _groups(view: StudyView, places: list[Place]) -> list[dict[str, Any]]:
    """Each has an axis of its own, so that those far behind do not squeeze the finalists."""
    metric, groups = standings.sole_metric(view.state), []
    for title, members in itertools.groupby(places, lambda place: place.group):
        dots = [(place, standings.by_seed(place, metric)) for place in members]
        axis = Axis.over(value for _, by_seed in dots for value in by_seed.values())
        groups.append({"title": title, "dots": dots, "axis": axis})
    return groups


def _with_code(text: str) -> Markup:
    """What stands between backticks is set as code, and no line breaks within a mean ± SD."""
    escaped = str(Markup.escape(printable(text)))
    escaped = re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped)
    figure = r"(?<= )-?\d[\d.e+-]{0,20} ± [\d.e+-]{0,20}\d"
    return Markup(re.sub(figure, r'<span class="figure">\g<0></span>', escaped))


def _render(
    template: str, values: dict[str, Any], script: str | None = None, version: str = ""
) -> str:
    frame = {"style": Markup(_asset("style.css")), "policy": policy(script), "version": version}
    frame |= {"script": Markup(_asset(script)) if script else ""}
    return _environment().get_template(template).render(values | frame, live=script is not None)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(show=show, printable=printable, with_code=_with_code, cut=answer.cut)
    environment.filters.update(moment=lambda at: at[:16].replace("T", " "))
    environment.globals.update(
        addresses=addresses,
        Axis=Axis,
        cause=failures.cause,
        changed_settings=changed_settings,
        count=count,
        gates=gates,
        isolation=isolation.SENTENCES,
        marked=marked,
        command_line=lambda way: shlex.join(["oneread", *way.words(".")]),
        no_digest=digests.NOTHING,
        quote=shlex.quote,
        say=timeline.say,
        side_by_side=side_by_side,
        some=some,
        spread=spread,
    )
    return environment


@cache
def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text("utf-8")


def _hash(asset: str) -> str:
    digest = hashlib.sha256(_asset(asset).encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
