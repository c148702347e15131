"""The `oneread` command. Commands import what they need when run, so that `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from oneread.cli import context, protocol, record, serving, starting
from oneread.errors import OnereadError, Refused

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    *(starting.demo, starting.init, starting.split, protocol.check),
    *(protocol.run, protocol.search, protocol.lock, protocol.evaluate),
    *(record.status, record.rank, record.runs, record.log, record.studies),
    *(protocol.amend, protocol.seal, protocol.verify),
    *(
        context.compare,
        context.predict,
        context.plan,
        context.table,
        context.report,
        context.release,
    ),
    *(serving.ui, serving.serve, serving.user),
):
    app.command()(_command)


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
) -> None:
    """Select a model on many seeds, lock it by SHA-256, and read the held-out target once.

    Start with `oneread demo`, or with `oneread init DIR --template custom` for your own model.
    """


def _interrupt(number: int, _: object) -> None:
    print("\nStopped. The same command takes up any unfinished work.", file=sys.stderr)
    raise SystemExit(128 + number)


def main() -> None:
    from oneread.platform.disk import explained

    atexit.register(gc.freeze)  # collecting MLflow's modules at exit can take a second
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    for stream in (sys.stdout, sys.stderr):  # a terminal that lacks ✓ must not crash on it
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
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
