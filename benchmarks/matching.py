"""Reusing the containers of one host while many requests wait, beside Tez."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Final

from benchmarks.driving import Driver, configure
from benchmarks.peers import peer_seconds
from benchmarks.session import Session
from benchmarks.table import Row, Target
from topics.decisions import Matched
from topics.events import ContainerAllocated, Quantities, WorkloadFinished, WorkloadSubmitted

_CONTAINERS: Final = 100
_SIZE: Final[Quantities] = {"cpu": 1, "memory": "1Gi"}


def matching(session: Session) -> Iterator[Row]:
    waiting, steps = session.size(10_000), session.size(5000)
    for kind, targets, target in (("affinity", _CONTAINERS // 2, Target(3, 10)), ("node-local", 0, None)):
        warm_ups = 5 if targets else 50  # rounds without affinity are over before the JVM has compiled them
        tez = peer_seconds(
            "TezMatching", session.repeats, steps, waiting, _CONTAINERS, targets, warm_ups=warm_ups
        )
        ours = session.median(_match, steps, waiting, targets)
        title = f"Matching with {waiting:,} {kind} requests on one host"
        yield Row(title, steps / ours, "matches/s", ("Tez", steps / tez), target)


def _match(steps: int, waiting: int, targets: int) -> float:
    """The first `targets` containers stay busy, and requests name them in turn. The others turn over."""
    driver = Driver(configure(placement="containers", matching={"locality_delay": 0, "idle_timeout": None}))
    grants = [ContainerAllocated(container=str(n), node="host", resources=_SIZE) for n in range(_CONTAINERS)]
    first = driver.cycle([*(_request(n, 0) for n in range(_CONTAINERS)), *grants])
    running = deque(d.workload for d in first if isinstance(d, Matched) and int(d.container or 0) >= targets)
    requests = [_request(_CONTAINERS + n, targets) for n in range(waiting + steps)]
    driver.cycle(requests[:waiting])
    began = time.perf_counter()
    for request in requests[waiting:]:
        for decision in driver.cycle([WorkloadFinished(workload=running.popleft()), request]):
            if type(decision) is Matched:
                running.append(decision.workload)
    took = time.perf_counter() - began
    driver.audit(finished=steps, matched=_CONTAINERS + steps, released=0)
    return took


def _request(number: int, targets: int) -> WorkloadSubmitted:
    if targets:
        return WorkloadSubmitted(workload=f"w{number}", requests=_SIZE, container=str(number % targets))
    return WorkloadSubmitted(workload=f"w{number}", requests=_SIZE, hosts=("host",))
