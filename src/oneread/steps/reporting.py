"""`report`: writing the page, and logging it to MLflow."""

from pathlib import Path

from oneread.errors import Refused
from oneread.platform.disk import write_files
from oneread.reporting.render.report import render
from oneread.reporting.views import attachments
from oneread.steps import reading
from oneread.steps.target import sealing
from oneread.steps.workspace.session import Session


def report(session: Session, out: Path | None) -> Path:
    session.state().require_declared()
    sealing.note_file_prior_reads(session)
    files = render(reading.view(session, with_notices=False))
    folder = out or (session.folder or Path.cwd()) / f"{session.name}-report"
    write_files(folder, files)
    page = {name: data for name, data in files.items() if not name.startswith(attachments.FOLDER)}
    try:
        session.registry.ledger.publish(session.name, "report", "Report", "See report.html.", page)
    except Refused as error:  # a reader may have the report, though not add it to the record
        session.progress.say(f"The report was not logged to MLflow: {error}")
    return folder / "report.html"
