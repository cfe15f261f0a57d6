"""The arguments that offline commands share, and opening what they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from allotter.cli.terminal import say

if TYPE_CHECKING:
    from pipeline.replay.log import Log
    from topics.config import Config

Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...", help="Logs of events, merged by time. - is standard input, and .gz works."
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="Use this configuration in place of the log's config-changed events."
    ),
]
MappingFile = Annotated[
    Path | None, typer.Option("--mapping", metavar="FILE", help="Translate foreign events with this mapping.")
]
Sort = Annotated[
    bool, typer.Option("--sort", help="Sort the events by time first, which holds them in memory.")
]


def open_log(logs: list[str], mapping: Path | None = None, sort: bool = False) -> "Log":
    """Bad lines and warnings go to standard error. Exit with 1 at the end if `log.problems.bad_lines`."""
    from pipeline.replay.log import Log
    from pipeline.replay.problems import Problems

    if mapping is None:
        return Log(logs, Problems(say), sort=sort)
    from pipeline.mapping import load_mapping

    return Log(logs, Problems(say), mapping=load_mapping(mapping), sort=sort)


def read_config(path: Path) -> "Config":
    """Warnings go to standard error."""
    from pipeline.formats import load_config

    loaded = load_config(path)
    for warning in loaded.warnings:
        say(f"warning: {warning}")
    return loaded.config
