"""The time from an event to its decision, beside relays that decide nothing."""

from collections.abc import Iterator
from statistics import median, quantiles
from typing import Final

from benchmarks.live.load import Load
from benchmarks.live.subjects import allotter, floor, kafka, running_workloads
from benchmarks.session import Session
from benchmarks.table import Row, Target

_WINDOW_SECONDS: Final = 3


def latency(session: Session) -> Iterator[Row]:
    with (
        kafka(session) as broker,
        allotter(session, broker, running_workloads(session)) as live,
        floor(session, broker, "relay") as bare,
        floor(session, broker, "relay", "patched") as patched,
    ):
        loads = live.load, bare, patched
        for load in loads:  # the broker's transaction code has to be compiled too
            _percentiles(session, load, 1000)
        rows = []
        for rate in (1000, 5000):
            rounds = [[_percentiles(session, load, rate) for load in loads] for _ in range(session.repeats)]
            ours, relay, quicker = (
                [median(windows) for windows in zip(*subject, strict=True)]
                for subject in zip(*rounds, strict=True)
            )
            rows += [
                Row(
                    f"Live p99 at {rate:,} events/s", ours[98], "ms", ("bare relay", relay[98]), Target(2, 1.3)
                ),
                Row(f"Live p99 at {rate:,} events/s", ours[98], "ms", ("patched relay", quicker[98])),
                Row(f"Live p50 at {rate:,} events/s", ours[49], "ms", ("bare relay", relay[49])),
            ]
    yield from rows


def _percentiles(session: Session, load: Load, rate: int) -> list[float]:
    """The 1st to the 99th, in milliseconds."""
    seconds = load.paced(rate, session.size(rate * _WINDOW_SECONDS, least=100))
    return [1000 * cut for cut in quantiles(seconds, n=100, method="inclusive")]
