"""A status as Jupyter shows it."""

from html import escape
from typing import TYPE_CHECKING

from oneread.platform.words import count, marked
from oneread.reporting.table import in_notebook
from oneread.reporting.views import failures, target

if TYPE_CHECKING:
    from oneread.reporting.views.status import Status

_MOST_FAILURES = 5


def status(status: "Status") -> str:
    title = f"{marked(status.study, status.simulated)}: {status.stage or 'not declared yet'}"
    parts = [f"<h4>{escape(title)}</h4>"]
    if status.winner:
        role = "is locked" if status.gates else "leads"
        parts.append(f"<p><b>{escape(status.winner)}</b> {role}.</p>")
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
    return in_notebook("".join([*parts, f"<p>Next: <code>study.{status.next}()</code></p>"]))
