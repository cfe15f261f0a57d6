"""`allotter replay`."""

from contextlib import ExitStack
from typing import Annotated

import typer

from allotter.cli.inputs import ConfigFile, Logs, MappingFile, Sort, open_log, read_config


def replay(
    logs: Logs,
    config: ConfigFile = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write the decisions as JSON Lines. - is standard output."),
    ] = None,
    mapping: MappingFile = None,
    sort: Sort = False,
) -> None:
    """Run logs of events through the scheduler, with no broker, and sum up what happened."""
    from pipeline.files import atomic_output
    from pipeline.replay.engine import Replay
    from topics.codec import encode

    policy = read_config(config) if config else None
    log = open_log(logs, mapping, sort)
    with ExitStack() as stack:
        output = stack.enter_context(atomic_output(out)) if out else None
        for step in Replay(log.problems, policy, exported=log.exported).run(log.cycles()):
            if output:
                output.writelines(encode(decision) + b"\n" for decision in step.outcome.decisions)
    if log.problems.bad_lines:
        raise typer.Exit(1)
