"""Events a second through one worker, beside Faust and with tracing on."""

import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median
from typing import Final

from benchmarks.live.load import Load
from benchmarks.live.subjects import allotter, floor, kafka, running_workloads
from benchmarks.session import Session, expect, paired
from benchmarks.table import Row, Target
from tests.agents.telemetry.collector import Collector, names

_REST_SECONDS: Final = 0.5  # for the last subject to write its views, which it does once it is idle
_SAMPLED_SHARE: Final = 0.01
_TRACING: Final = {
    "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
    "OTEL_TRACES_SAMPLER_ARG": str(_SAMPLED_SHARE),
    # On its timer, the export would mostly run in the other worker's turn. This way only deciding sets it
    # off. A round samples about 60 decisions, so nearly each has an export, and the median includes one.
    "OTEL_BSP_SCHEDULE_DELAY": "3600000",
    "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "40",
}


def throughput(session: Session) -> Iterator[Row]:
    with kafka(session) as broker:
        tracing = _tracing(session, broker)
        yield _beside_faust(session, broker)
    yield tracing


def _beside_faust(session: Session, broker: str) -> Row:
    burst = session.size(30_000, least=1000)
    with (
        allotter(session, broker, running_workloads(session)) as live,
        floor(session, broker, "forwarder") as faust,
    ):
        turns = (live.load, burst), (faust, burst // 10)
        rounds = [[_rested_rate(*turn) for turn in turns] for _ in range(session.repeats)]
    ours, forwarded = map(median, zip(*rounds, strict=True))
    session.facts["events per second"] = ours
    return Row(
        "Live, one worker, submit to finish", ours, "events/s", ("Faust agent", forwarded), Target(5, 10)
    )


def _rested_rate(load: Load, size: int) -> float:
    time.sleep(_REST_SECONDS)
    return load.burst(size)


def _tracing(session: Session, broker: str) -> Row:
    running, burst = running_workloads(session), session.size(2000, least=500)
    with closing(Collector()) as collector:
        environment = {**_TRACING, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/v1/traces"}
        with (
            allotter(session, broker, running) as plain,
            allotter(session, broker, running, environment) as traced,
        ):
            _warm_up, *rounds = (
                _round(plain.load, traced.load, burst) for _ in range(1 + 20 * session.repeats)
            )
            traced.worker.stop()
        share = names(collector.spans).count("admitted") / traced.load.submissions
    expect(f"the share of admissions traced, {share:.2%}, is about 1%", 0.5 < share / _SAMPLED_SHARE < 2, True)
    on, off = paired(rounds)
    return Row("Live, tracing 1%", on, "µs/event", ("tracing off", off), Target(1.1, 1.03))


def _round(plain: Load, traced: Load, burst: int) -> tuple[float, float]:
    """The µs an event with tracing and without. In this order, drift and going first weigh the same on both."""
    first, second, third, fourth = (1e6 / load.burst(burst) for load in (plain, traced, traced, plain))
    return (second + third) / 2, (first + fourth) / 2
