"""Files of decisions, one a line."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from pipeline.replay.lines import LineFile
from pipeline.replay.problems import Problems
from topics.codec import decode_decision
from topics.decisions import Decision
from topics.times import parse_time


def read_decisions(path: str | Path, problems: Problems) -> Iterator[Decision]:
    file = LineFile(path, problems)
    readable_time = None
    for number, line in file:
        try:
            decision = decode_decision(line)
            if decision.time != readable_time:
                parse_time(decision.time)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            problems.bad_line(file.name, number, f"not a decision: {error}")
        else:
            readable_time = decision.time
            yield decision
