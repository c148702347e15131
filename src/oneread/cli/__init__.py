"""The `oneread` command. Commands import what they need when run, so that `--help` is instant."""

import atexit
import functools
import gc
import inspect
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from oneread.cli import (
    cells,
    outsiders,
    papers,
    reading,
    results,
    running,
    serving,
    starting,
    tables,
)
from oneread.errors import OnereadError, Refused

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": starting.demo,
    "init": starting.init,
    "split": starting.split,
    "check": running.check,
    "try": cells.try_cell,
    "run": running.run,
    "search": running.search,
    "lock": running.lock,
    "evaluate": running.evaluate,
    "status": reading.status,
    "rank": reading.rank,
    "runs": reading.runs,
    "log": reading.log,
    "logs": cells.logs,
    "studies": reading.studies,
    "amend": running.amend,
    "clean": cells.clean,
    "seal": running.seal,
    "unseal": running.unseal,
    "verify": outsiders.verify,
    "compare": results.compare,
    "predict": results.predict,
    "plan": results.plan,
    "table": tables.table,
    "report": results.report,
    "release": results.release,
    "checker": outsiders.checker,
    "reproduce": outsiders.reproduce,
    "answer": outsiders.answer,
    "ui": serving.ui,
    "serve": serving.serve,
    "user": serving.user,
}


def _show_diagnostics(wanted: bool) -> None:
    logger = logging.getLogger("oneread")
    if wanted and not logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)


Verbose = Annotated[
    bool, typer.Option("--verbose", callback=_show_diagnostics, help="Show diagnostics on stderr.")
]


def _with_verbose(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(verbose: bool, **arguments: object) -> None:
        command(**arguments)

    signature = inspect.signature(command)
    flag = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose
    )
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), flag])  # type: ignore[attr-defined]
    return run


for _name, _command in COMMANDS.items():
    app.command(_name)(_with_verbose(papers.with_papers(_name, _command)))


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"oneread {version('oneread')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Select a model on many seeds, lock it by SHA-256, and read the held-out target once.

    Start with `oneread demo`, or with `oneread init DIR --from-script FILE` for your own model.
    """


def _interrupt(number: int, _: object) -> None:
    print("\nStopped. The same command takes up any unfinished work.", file=sys.stderr)
    raise SystemExit(128 + number)


def main() -> None:
    from oneread.platform.disk import explained

    atexit.register(gc.freeze)  # collecting MLflow's modules at exit can take a second
    gc.set_threshold(200_000)  # by default, collecting takes a fifth of a large study's `status`
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    for stream in (sys.stdout, sys.stderr):  # a terminal that lacks ✓ must not crash on it
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    if not sys.stdout.isatty():  # what goes to a file or a program is UTF-8 under any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        with explained():
            app(prog_name="oneread")
    except OnereadError as error:
        from oneread.reporting.table import printable

        word = "Refused" if isinstance(error, Refused) else "Error"
        print(printable(f"{word}: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
