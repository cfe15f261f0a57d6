"""Reusing the containers of one host while many requests wait, beside Tez."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Final

from benchmarks.driving import Driver, configure
from benchmarks.peers import peer
from benchmarks.session import Session, fresh, paired
from benchmarks.table import Row, Target
from topics.decisions import Matched
from topics.events import ContainerAllocated, Quantities, WorkloadFinished, WorkloadSubmitted

_CONTAINERS: Final = 100
_SIZE: Final[Quantities] = {"cpu": 1, "memory": "1Gi"}


class _Host:
    """The first `targets` containers stay busy, and requests name them in turn. The others turn over."""

    def __init__(self, waiting: int, targets: int) -> None:
        self._targets, self._numbers, self._steps = targets, count(), 0
        settings = {"locality_delay": 0, "idle_timeout": None}
        self._driver = Driver(configure(placement="containers", matching=settings))
        grants = [
            ContainerAllocated(container=str(n), node="host", resources=_SIZE) for n in range(_CONTAINERS)
        ]
        first = self._driver.cycle([*self._requests(_CONTAINERS, 0), *grants])
        self._running = deque(
            d.workload for d in first if isinstance(d, Matched) and int(d.container or 0) >= targets
        )
        self._driver.cycle(self._requests(waiting, targets))

    def _requests(self, many: int, targets: int) -> list[WorkloadSubmitted]:
        return [_request(next(self._numbers), targets) for _ in range(many)]

    def turn_over(self, steps: int) -> float:
        driver, running, requests = self._driver, self._running, self._requests(steps, self._targets)
        self._steps += steps
        began = time.perf_counter()
        for request in requests:
            for decision in driver.cycle([WorkloadFinished(workload=running.popleft()), request]):
                if type(decision) is Matched:
                    running.append(decision.workload)
        return time.perf_counter() - began

    def audit(self) -> None:
        self._driver.audit(finished=self._steps, matched=_CONTAINERS + self._steps, released=0)


def matching(session: Session) -> Iterator[Row]:
    waiting, steps = session.size(10_000), session.size(2000)
    for kind, targets, target in (("affinity", _CONTAINERS // 2, Target(3, 10)), ("node-local", 0, None)):
        ours, tez = fresh(_beside_tez, steps, waiting, targets, 7 * session.repeats)
        title = f"Matching with {waiting:,} {kind} requests on one host"
        yield Row(title, steps / ours, "matches/s", ("Tez", steps / tez), target)


def _beside_tez(steps: int, waiting: int, targets: int, rounds: int) -> tuple[float, float]:
    host = _Host(waiting, targets)
    warm_ups = 15 if targets else 150  # rounds without affinity are over before the JVM has compiled them
    with peer("TezMatching", steps, waiting, _CONTAINERS, targets, warm_ups=warm_ups) as tez:
        seconds = paired([(host.turn_over(steps), tez()) for _ in range(rounds)])
    host.audit()
    return seconds


def _request(number: int, targets: int) -> WorkloadSubmitted:
    if targets:
        return WorkloadSubmitted(workload=f"w{number}", requests=_SIZE, container=str(number % targets))
    return WorkloadSubmitted(workload=f"w{number}", requests=_SIZE, hosts=("host",))
