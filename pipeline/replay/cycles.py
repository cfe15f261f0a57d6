"""Events with their place and time, and how they form cycles."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from pipeline.replay.problems import Problems
from topics.events import Event
from topics.times import format_time


class Entry(Struct, gc=False):
    time: int
    """When it applies. The event's own `time` may be missing, or earlier in a log that is out of order."""
    event: Event
    source: str
    line: int


class Cycle(Struct, gc=False):
    pool: str
    time: int
    entries: list[Entry]
    rows: dict[str, bytes] | None = None
    """In an export, on a pool's first cycle: the checkpoint that it starts from."""


def never_backwards(entries: Iterable[Entry], problems: Problems) -> Iterator[Entry]:
    """A late entry takes the latest time so far."""
    clock = late = 0
    for entry in entries:
        if entry.time >= clock:
            clock = entry.time
        else:
            if not late:
                problems.warn(
                    f"{entry.source} is out of time order: line {entry.line} is at {format_time(entry.time)}, "
                    f"after an event at {format_time(clock)}. The clock never goes back, so such events "
                    "apply late. Sort the log by time, or pass --sort."
                )
            late += 1
            entry.time = clock
        yield entry
    if late > 1:
        problems.warn(f"{late:,} events were out of time order and applied late.")


def cycles_by_time(entries: Iterable[Entry]) -> Iterator[Cycle]:
    """Entries of equal time form one cycle for each pool that they name."""
    now = -1
    cycles: dict[str, Cycle] = {}
    for entry in entries:
        if entry.time != now:
            yield from cycles.values()
            now, cycles = entry.time, {}
        pool = entry.event.pool
        if pool in cycles:
            cycles[pool].entries.append(entry)
        else:
            cycles[pool] = Cycle(pool, now, [entry])
    yield from cycles.values()
