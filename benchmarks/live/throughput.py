"""Events a second through one worker, beside Faust and with tracing on."""

import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median
from typing import Final

from benchmarks.live.load import Load
from benchmarks.live.subjects import allotter, floor, kafka, running_workloads
from benchmarks.session import Session, expect
from benchmarks.table import Row, Target
from tests.agents.telemetry.collector import Collector

_REST_SECONDS: Final = 0.5  # for the last subject to write its views, which it does once it is idle


def throughput(session: Session) -> Iterator[Row]:
    running, burst = running_workloads(session), session.size(30_000, least=1000)
    with kafka(session) as broker, closing(Collector()) as collector:
        sampled = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/v1/traces",
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0.01",
        }
        with (
            allotter(session, broker, running) as plain,
            allotter(session, broker, running, sampled) as traced,
            floor(session, broker, "forwarder") as faust,
        ):
            turns = (plain.load, burst), (traced.load, burst), (faust, burst // 10)
            rounds = [[_rate(*turn) for turn in turns] for _ in range(2 * session.repeats)]
            traced.worker.stop()
        expect("any span exported", bool(collector.spans), True)
    off, on, forwarded = map(median, zip(*rounds[1:], strict=True))  # the first round warms up
    session.facts["events per second"] = off
    yield Row("Live, one worker, submit to finish", off, "events/s", ("Faust agent", forwarded), Target(5, 10))
    yield Row("Live, tracing 1%", 1e6 / on, "µs/event", ("tracing off", 1e6 / off), Target(1.1, 1.03))


def _rate(load: Load, size: int) -> float:
    time.sleep(_REST_SECONDS)
    return load.burst(size)
