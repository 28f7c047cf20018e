"""The entry point, and its exit codes.

Each command imports its work when it runs, so that `--help` waits for neither Spark nor Numba.
"""

import io
import logging
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from topicscan.cli import methods, topics
from topicscan.cli.console import printable
from topicscan.cli.flags import WarningOfRepeats, flag_of
from topicscan.spark.progress import show_messages
from topicscan.version import __version__
from topicscan_udfs.errors import InputError

app = typer.Typer(
    cls=WarningOfRepeats, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
app.add_typer(topics.app)
app.add_typer(methods.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"topicscan {__version__}")
        raise typer.Exit


@app.callback()
def _topicscan(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Topic models for text collections of any size: learn from a sample, then scan once."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit 0 on success, 2 on a fault of the input or settings, and 1 otherwise."""
    show_messages()
    # PySpark logs the whole trace of a faulty query, even where the error is caught and explained.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):  # A word must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Schedulers stop a job with SIGTERM, which would otherwise leave its drafts behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        app(arguments, prog_name="topicscan")
    except InputError as error:
        print(f"Error: {printable(error.spelt(flag_of))}", file=sys.stderr)
        sys.exit(2)


def run_job(command: str) -> None:
    """Run a command with the arguments of a script in jobs/."""
    main([command, *sys.argv[1:]])
