"""One replay of the traffic, up to its last arrival: what it cost, and how well it was scheduled."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, Final, NamedTuple

from benchmarks.driving import verify
from benchmarks.policies.traffic import ARRIVALS_BEGIN, CORES, Feature, Traffic
from benchmarks.session import expect
from pipeline.audit import audit_steps
from pipeline.core.model.resources import Resources, add, dominant_share
from pipeline.replay.engine import Replay
from pipeline.replay.log import Log
from pipeline.replay.pools import Step
from pipeline.replay.problems import Problems
from pipeline.replay.results import Results
from pipeline.replay.tally import PoolTally
from topics.codec import encode
from topics.decisions import Admitted, Finished, Preempted
from topics.events import WorkloadSubmitted
from topics.quantities import parse_amounts

_AT_ONCE: Final = 0.01  # in seconds; a search that is put off to a timer comes later than this


class Scenario(NamedTuple):
    features: Feature
    nodes: int
    arrivals: int
    seed: int
    search: dict[str, Any] | None = None


class Cost(NamedTuple):
    """In CPU seconds, from the first arrival on."""

    per_event: float
    longest_cycle: float


class Quality(NamedTuple):
    """From the first arrival on. Work is in core seconds."""

    finished: int
    finished_work: float
    lost_share: float
    """Of the cluster's cores, spent on runs that were then evicted for other work."""
    entitled_at_once: float
    mean_wait: float
    """Seconds until a workload first starts, or until the end if it still waits. The backlog counts too."""
    entitled_wait: float
    evictions: int
    evenness: float
    """The lowest dominant share over the highest, among the queues with a backlog, as a mean over time."""


def replay(scenario: Scenario, folder: Path) -> tuple[Cost, Quality]:
    traffic = Traffic(scenario.features, scenario.nodes, scenario.seed)
    log = folder / "events.jsonl"
    events = traffic.log(traffic.config(scenario.search), scenario.arrivals)
    log.write_bytes(b"".join(encode(event) + b"\n" for event in events))
    timed = list(_timed_steps(log))
    steps = [step for step, _ in timed]
    decisions = [decision for step in steps for decision in step.outcome.decisions]
    verify(audit_steps([(step.time, step.events) for step in steps], decisions), decisions, rejected=0)
    steady = [(len(step.events), took) for step, took in timed if step.time >= 1000 * ARRIVALS_BEGIN]
    counts, seconds = zip(*steady, strict=True)
    return Cost(sum(seconds) / sum(counts), max(seconds)), quality(traffic, steps)


def _timed_steps(log: Path) -> Iterator[tuple[Step, float]]:
    """Each with the time to read, decide, tally and encode it, as `allotter replay` does."""
    problems = Problems(lambda message: expect("the log", message, "no complaint"))
    engine = Replay(problems)
    results = Results(engine, PoolTally)
    began = time.process_time()
    for cycle in Log([log], problems).cycles():
        for step in engine.feed(cycle):
            results.observe(step)
            list(map(encode, step.outcome.decisions))
            yield step, time.process_time() - began
            began = time.process_time()


def quality(traffic: Traffic, steps: Sequence[Step]) -> Quality:
    begin, end = ARRIVALS_BEGIN, steps[-1].time / 1000
    work: dict[str, WorkloadSubmitted] = {}
    arrived: dict[str, float] = {}
    first_start: dict[str, float] = {}
    last_start: dict[str, float] = {}
    finished, lost = [], []
    for step in steps:
        now = step.time / 1000
        for event in step.events:
            if type(event) is WorkloadSubmitted:
                work[event.workload], arrived[event.workload] = event, now
        for decision in step.outcome.decisions:
            if type(decision) is Admitted:
                first_start.setdefault(decision.workload, now)
                last_start[decision.workload] = now
            elif type(decision) is Finished and now >= begin:
                finished.append(_cores(work[decision.workload]) * (now - last_start[decision.workload]))
            elif type(decision) is Preempted and decision.by is not None and now >= begin:
                lost.append(_cores(work[decision.workload]) * (now - max(begin, last_start[decision.workload])))
    waits = {
        name: first_start.get(name, end) - max(begin, since)
        for name, since in arrived.items()
        if first_start.get(name, end) >= begin
    }
    entitled = [name for name in waits if arrived[name] >= begin and traffic.is_entitled(work[name])]
    return Quality(
        finished=len(finished),
        finished_work=sum(finished),
        lost_share=sum(lost) / ((end - begin) * traffic.nodes * CORES),
        entitled_at_once=fmean(name in first_start and waits[name] < _AT_ONCE for name in entitled),
        mean_wait=fmean(waits.values()),
        entitled_wait=fmean(waits[name] for name in entitled),
        evictions=len(lost),
        evenness=_evenness(traffic, steps),
    )


def _evenness(traffic: Traffic, steps: Sequence[Step]) -> float:
    size: Resources = {}
    for node in traffic.cluster():
        add(size, parse_amounts(node.allocatable or {}))
    held: defaultdict[str, Resources] = defaultdict(dict)
    running: dict[str, Resources] = {}
    ratios, lengths = [], []
    for step, following in pairwise(steps):
        for decision in step.outcome.decisions:
            if type(decision) is Admitted:
                running[decision.workload] = parse_amounts(decision.requests or {})
                add(held[decision.queue], running[decision.workload])
            elif isinstance(decision, Finished | Preempted):
                add(held[decision.queue], running.pop(decision.workload, {}), -1)
        if step.time >= 1000 * ARRIVALS_BEGIN:
            shares = [dominant_share(held[queue], size) for queue in traffic.backlogged_queues()]
            ratios.append(min(shares) / max(shares) if any(shares) else 1)
            lengths.append(following.time - step.time)
    return fmean(ratios, lengths)


def _cores(work: WorkloadSubmitted) -> float:
    return sum(tasks.count * float(tasks.requests["cpu"]) for _, tasks in work.named_pod_sets())
