"""The command line. Each command imports its heavy parts when it runs, so that all of them start fast."""

import io
import os
import sys
from typing import Annotated

import typer

from allotter.cli.audit import audit
from allotter.cli.check import check
from allotter.cli.demo import demo
from allotter.cli.diff import diff
from allotter.cli.explain import dry_run, explain
from allotter.cli.export import export
from allotter.cli.imports import import_
from allotter.cli.publish import publish
from allotter.cli.replay import replay
from allotter.cli.schema import schema
from allotter.cli.status import status
from allotter.cli.terminal import say
from allotter.cli.worker import worker
from topics.errors import InputError
from topics.versions import RELEASE


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_allotter)
    # One line for each command, in the order of --help.
    app.command()(demo)
    app.command()(replay)
    app.command()(explain)
    app.command()(dry_run)
    app.command()(diff)
    app.command()(audit)
    app.command("import")(import_)
    app.command()(check)
    app.command()(worker)
    app.command()(status)
    app.command()(publish)
    app.command()(export)
    app.command()(schema)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"allotter {RELEASE}")
        raise typer.Exit


def _allotter(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the release.")
    ] = False,
) -> None:
    """A deterministic scheduler for shared GPU and batch clusters. Start with `allotter demo`."""


def main() -> None:
    """Exits with 0 for success, 1 for refused input or a failed check, and 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does
    try:
        try:
            build_app()(prog_name="allotter")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except InputError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
