"""Whole workloads, without nodes, that need a choice of flavor or a victim."""

import time
from collections.abc import Iterator
from typing import Final

from benchmarks.driving import Driver, configure, sharing
from benchmarks.session import Session, expect
from benchmarks.table import Row
from topics.decisions import Admitted
from topics.events import Event, WorkloadFinished, WorkloadSubmitted

_QUEUES: Final = ("q0", "q1", "q2", "q3")
_FLAVORS: Final = ("reserved", "on-demand", "spot", "spare")


def flavors(session: Session) -> Iterator[Row]:
    steps = session.size(5000)
    one, four = (1e6 * session.median(_choose, steps, offered) / steps for offered in (1, len(_FLAVORS)))
    yield Row("Submit, admit and finish, with three of four flavors full", four, "µs", ("one flavor", one))


def preemption(session: Session) -> Iterator[Row]:
    running, steps = session.size(1000), session.size(200)
    evicting, roomy = (1e6 * session.median(_preempt, running, steps, room) / steps for room in (0, steps))
    yield Row(f"Submit and admit, evicting one of {running:,} workloads", evicting, "µs", ("with room", roomy))


def _submission(name: str, queue: str, cores: int = 1) -> WorkloadSubmitted:
    return WorkloadSubmitted(workload=name, queue=queue, requests={"cpu": cores})


def _timed(driver: Driver, cycles: list[list[Event]]) -> float:
    began = time.perf_counter()
    for events in cycles:
        driver.cycle(events)
    return time.perf_counter() - began


def _choose(steps: int, offered: int) -> float:
    quotas = [{"flavor": flavor, "resources": {"cpu": 100}} for flavor in _FLAVORS[:offered]]
    queues = sharing(_QUEUES, {}, quotas=quotas)
    driver = Driver(configure(placement="none", flavors={name: {} for name in _FLAVORS}, queues=queues))
    fillers = [_submission(f"{queue}-{n}", queue, cores=100) for n in range(offered - 1) for queue in _QUEUES]
    for filler in fillers:
        driver.cycle([filler])
    first = driver.cycle([_submission("w0", "q0")])
    taken = [decision.pod_sets[0].flavors for decision in first if isinstance(decision, Admitted)]
    expect("the flavor", taken, [{"cpu": _FLAVORS[offered - 1]}])
    took = _timed(
        driver,
        [[WorkloadFinished(workload=f"w{n}"), _submission(f"w{n + 1}", _QUEUES[n % 4])] for n in range(steps)],
    )
    driver.audit(admitted=len(fillers) + 1 + steps, finished=steps, pending=0)
    return took


def _preempt(running: int, steps: int, room: int) -> float:
    """A queue takes its guarantee back, one core at a time, from a sibling that borrowed all of it."""
    owner = sharing(["owner"], {"cpu": running}, preemption={"reclaim": "any"})
    driver = Driver(configure(placement="none", queues=owner | sharing(["borrower"], {"cpu": room})))
    driver.cycle([_submission(f"held{n}", "borrower") for n in range(running)])
    took = _timed(driver, [[_submission(f"w{n}", "owner")] for n in range(steps)])
    driver.audit(admitted=running + steps, preempted=steps - room)
    return took
