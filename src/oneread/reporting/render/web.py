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
from dataclasses import replace
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oneread.errors import InputError
from oneread.platform import digests
from oneread.platform.values import changed_settings
from oneread.platform.words import count, marked, some
from oneread.protocol import gates
from oneread.protocol.declaration import SEARCH
from oneread.protocol.openings import entries_about
from oneread.protocol.state import State
from oneread.registry.mlflow import addresses
from oneread.reporting.render import figures
from oneread.reporting.render.axes import Axis
from oneread.reporting.render.downloads import Downloads
from oneread.reporting.table import Table, html_text, printable, show, show_setting, spread
from oneread.reporting.views import (
    answer,
    baselines,
    candidate_list,
    effects,
    failures,
    isolation,
    overview,
    progress,
    side_by_side,
    standings,
    target,
    timeline,
    tuning,
)
from oneread.reporting.views.standings import Place
from oneread.reporting.views.study import StudyView

_STAGES = ("Declared", "Searching", "Candidate", "Locked", "TargetEvaluated")
_CANDIDATES_LIVE, _CANDIDATES_IN_REPORT = 30, 200
_CELLS_ON_A_PAGE = 3000
_MOST_OPTIONS = 200
_MOST_EVENTS_LIVE = 200
_QUERY = ("q", "sort", "order", "page", "a", "b")
DOWNLOAD = "download"
"""The field of a query that names one of the page's files."""


def study(view: StudyView, query: Mapping[str, str], version: str) -> str:
    """`query` may have `q`, which searches or filters the candidates; their `sort`, `order` and
    `page`; and the two, `a` and `b`, to put side by side."""
    return render("study.html", _study(view, query, live=True), "live.js", version)


def file_of_study(view: StudyView, query: Mapping[str, str]) -> str | None:
    """The file that `query` names, if the page offers it."""
    return _file("study.html", _study(view, query, live=True), query[DOWNLOAD])


def report(view: StudyView, record: str) -> str:
    """`record` is HTML that follows the page's own sections."""
    return render("study.html", _study(view, {}, live=False) | {"record": Markup(record)})


def studies(
    lines: Sequence[overview.Line],
    running: Mapping[str, str],
    version: str,
    papers: Sequence[str] = (),
) -> str:
    return render("studies.html", _studies(lines, running) | {"papers": papers}, "live.js", version)


def file_of_studies(lines: Sequence[overview.Line], name: str) -> str | None:
    return _file("studies.html", _studies(lines, {}), name)


def _studies(lines: Sequence[overview.Line], running: Mapping[str, str]) -> dict[str, Any]:
    downloads = Downloads(lambda file: "?" + urlencode({DOWNLOAD: file}))
    table = overview.table(lines)
    return {
        "lines": lines,
        "running": running,
        "table": table,
        "downloads": downloads,
        "papers": [],
    }


def _file(template: str, values: dict[str, Any], name: str) -> str | None:
    render(template, values, "live.js")  # a page names its files as it is rendered
    make = values["downloads"].files.get(name)
    return make() if make else None


def notice(title: str, text: str) -> str:
    return render("notice.html", {"title": title, "text": text}, "live.js")


def entrance(mlflows_page: str) -> str:
    """MLflow's page, with the script that presets its table."""
    return mlflows_page.replace("<head>", f"<head><script>{_asset('entrance.js')}</script>", 1)


def policy(script: str | None = None) -> str:
    text = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash('style.css')}"
    if script:
        return f"{text}; script-src {_hash(script)}; connect-src 'self'; form-action 'self'"
    return f"{text}; form-action 'none'"


def _study(view: StudyView, query: Mapping[str, str], live: bool) -> dict[str, Any]:
    state, said = view.state, answer.of(view)
    query = {key: query[key] for key in _QUERY if query.get(key)}

    def link(**changes: object) -> str:
        return "?" + urlencode({key: v for key, v in {**query, **changes}.items() if v})

    downloads = Downloads((lambda file: link(**{DOWNLOAD: file})) if live else None)
    varied = effects.of(state, said.places)
    listing = _candidates(state, said.places, varied, query, live, downloads)
    arms = {arm[1]: arm for arm in state.arms if arm[0] == SEARCH}
    in_grid = [arms[place.candidate] for place in listing["shown"]]
    if listing["page"] == 1:
        in_grid += [arm for arm in state.arms if arm[0] != SEARCH][: listing["size"]]
    pair = _pair(view, said.places, query)
    options = [place.candidate for place in (*said.places[:_MOST_OPTIONS], *listing["shown"])]
    events = [e for e in entries_about(state, view.past) if not timeline.is_routine(e)]
    return listing | {
        "view": view,
        "state": state,
        "status": view.status,
        "answer": said,
        "stages": _STAGES,
        "query": query,
        "link": link,
        "downloads": downloads,
        "effects": varied,
        "arms": arms,
        "versions": {v.cell.candidate: v for v in reversed(state.finalists or [])},
        "pair": pair,
        "unknown": [query[key] for key in ("a", "b") if query.get(key) not in (None, *arms)],
        "options": list(dict.fromkeys([*options, *(pair.names if pair else ())])),
        "grid": progress.grid(view, in_grid, said.stretch.missing if said.stretch else []),
        "most_seeds": _CELLS_ON_A_PAGE,
        "target_tables": _target_tables(view),
        "events": events[-_MOST_EVENTS_LIVE:] if live else events,
        "all_events": len(events),
    }


def _candidates(
    state: State,
    places: list[Place],
    varied: effects.Effects | None,
    query: Mapping[str, str],
    live: bool,
    downloads: Downloads,
) -> dict[str, Any]:
    """What the table of candidates shows: those `found`, of which one page is `shown`."""
    metric, first_metric = standings.sole_metric(state), standings.first_metric(state)
    found, problem = places, None
    try:
        found = candidate_list.matching(state, places, query.get("q", "").strip())
    except InputError as error:
        problem = str(error)
    settings = [f"config.{effect.setting}" for effect in (varied.effects if varied else [])]
    reported = (name for place in places[:1] for row in place.rows[:1] for name in row.metrics)
    metrics = [*([] if metric else ["composite"]), *state.declaration.score.weights, *reported]
    columns = list(dict.fromkeys(["rank", "candidate", *settings, *metrics, "valid_seeds"]))
    sort = query["sort"] if query.get("sort") in columns else "rank"
    descending = query.get("order") == "desc"
    if sort != "rank" or descending:
        title = f"By {sort.removeprefix('config.')}"
        ordered = candidate_list.in_order(state, found, sort, descending)
        # One axis serves all, and the composites of different rounds have no common one.
        found, metric = [replace(place, group=title) for place in ordered], metric or first_metric
    most_seeds = max([state.declaration.seeds.discovery, *(len(place.rows) for place in places)])
    size = _CANDIDATES_LIVE if live else _CANDIDATES_IN_REPORT
    size = max(1, min(size, _CELLS_ON_A_PAGE // most_seeds))
    pages, asked = max(1, math.ceil(len(found) / size)), query.get("page", "")
    page = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 9 else 1
    shown = found[(page - 1) * size : page * size]
    listed = found if live else shown
    links = downloads.large_table(
        "candidates",
        lambda: candidate_list.readable(state, listed),
        lambda: candidate_list.data(state, listed),
    )
    drawn = figures.candidates(
        state, shown[:_CANDIDATES_LIVE], metric or first_metric, "Candidates"
    )
    return {
        "found": found,
        "shown": shown,
        "groups": _groups(shown[:_CANDIDATES_LIVE], metric),
        "folded_groups": _groups(shown[_CANDIDATES_LIVE:], metric),
        "metric": metric,
        "first_metric": first_metric,
        "problem": problem,
        "example_filter": f"{first_metric} < 0.5",
        "sort_columns": columns,
        "sort": sort,
        "descending": descending,
        "size": size,
        "page": page,
        "pages": pages,
        "candidate_downloads": links + " " + downloads.figure("candidates", drawn),
    }


def _target_tables(view: StudyView) -> list[tuple[str, str, Table, Table | None, str]]:
    """Each one's file name, its heading if it needs one, itself, its figures for a CSV, and the
    note that goes below it."""
    read = view.status.target_results
    found: list[tuple[str, str, Table, Table | None, str]] = []
    if (beside := baselines.table(view.state)).rows:
        where = f" on {read[0].name}" if read[0].name else ""
        note = f"A compared arm's figure{where} is its mean ± SD over seeds."
        found.append(("baselines", "", beside, baselines.figures(view.state), note))
    for result, (heading, table) in zip(read, target.tables(read).items(), strict=True):
        name, title = f"target-{result.name}".strip("-"), heading * (heading != target.HEADING)
        note = " ".join(target.notes(read)) if result is read[-1] else ""
        found.append((name, title, table, target.figures(result), note))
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


def _groups(places: list[Place], metric: str | None) -> list[dict[str, Any]]:
    """Each has an axis of its own, so that those far behind do not squeeze the finalists."""
    groups = []
    for title, members in itertools.groupby(places, lambda place: place.group):
        dots = [(place, standings.by_seed(place, metric)) for place in members]
        axis = Axis.over(value for _, by_seed in dots for value in by_seed.values())
        groups.append({"title": title, "dots": dots, "axis": axis})
    return groups


def _breakable(text: str) -> Markup:
    return Markup(html_text(printable(text)))


def _with_code(text: str) -> Markup:
    """What stands between backticks is set as code, and no line breaks within a mean ± SD."""
    escaped = html_text(printable(text))
    escaped = re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped)
    figure = r"(?<= )-?\d[\d.e+-]{0,20} ± [\d.e+-]{0,20}\d"
    return Markup(re.sub(figure, r'<span class="figure">\g<0></span>', escaped))


def render(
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
    environment.filters.update(breakable=_breakable, setting=show_setting)
    environment.filters.update(moment=lambda at: at[:16].replace("T", " "))
    environment.globals.update(
        addresses=addresses,
        cause=failures.cause,
        changed_settings=changed_settings,
        count=count,
        figures=figures,
        gates=gates,
        isolation=isolation.SENTENCES,
        marked=marked,
        command_line=lambda way: shlex.join(["oneread", *way.words(".")]),
        no_digest=digests.NOTHING,
        names_its_settings=answer.names_its_settings,
        quote=shlex.quote,
        say=timeline.say,
        side_by_side=side_by_side,
        some=some,
        spread=spread,
        tuning=tuning,
    )
    return environment


@cache
def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text("utf-8")


def _hash(asset: str) -> str:
    digest = hashlib.sha256(_asset(asset).encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
