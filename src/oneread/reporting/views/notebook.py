"""A status as Jupyter shows it."""

from html import escape
from itertools import takewhile
from typing import TYPE_CHECKING

from oneread.platform.words import count, marked, some
from oneread.reporting.table import in_notebook, show
from oneread.reporting.views import failures, target
from oneread.reporting.views.next_step import NextStep

if TYPE_CHECKING:
    from oneread.reporting.views.status import Status

_MOST_FAILURES = 5


def status(status: "Status") -> str:
    title = f"{marked(status.study, status.simulated)}: {status.stage or 'not declared yet'}"
    parts = [f"<h4>{escape(title)}</h4>"]
    if status.winner:
        role = "is locked" if status.gates else "leads"
        if settings := [f"{key} = {show(x):.40}" for key, x in status.winner_settings.items()]:
            role += f", with {some(settings, 8)}"
        parts.append(f"<p><b>{escape(status.winner)}</b> {escape(role)}.</p>")
    for heading, table in target.tables(status.target_results).items():
        parts += [f"<p><b>{escape(marked(heading, status.simulated))}</b></p>", table.html()]
    sentences = [*target.notes(status.target_results), status.verdict or ""]
    if status.stage:
        sentences.append(
            f"The study has {count(status.runs, 'accepted run')}, and its target has had "
            f"{count(status.openings, 'opening')}."
        )
    notes = [
        f"{one.candidate} seed {one.seed} failed: {failures.cause(one.error)}"
        for one in status.failures[:_MOST_FAILURES]
    ]
    if len(status.failures) > _MOST_FAILURES:
        notes.append(f"{count(len(status.failures), 'cell')} failed in all.")
    parts += [f"<p>{escape(sentence)}</p>" for sentence in sentences if sentence]
    if notes := notes + status.caveats:
        parts += ["<ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"]
    return in_notebook("".join([*parts, _next(status.next_step)]))


def _next(step: NextStep) -> str:
    said = escape(step.why)
    for way in step.ways[:1]:
        first = f"{escape(way.edit)}, then call " if way.edit else ""
        said += f" Next: {first}<code>{escape(_call(way.command))}</code> to {escape(way.purpose)}."
    return f"<p>{said.strip()}</p>"


def _call(command: list[str]) -> str:
    """The method that does what a command does, as in `study.lock(override='REASON')`."""
    name, *words = command
    arguments = [repr(word) for word in takewhile(lambda word: word[0] != "-", words)]
    for flag, value in zip(words, [*words[1:], "--"], strict=False):
        if flag.startswith("--"):
            given = True if value.startswith("--") else value
            arguments.append(f"{flag[2:].replace('-', '_')}={given!r}")
    return f"study.{name}({', '.join(arguments)})"
