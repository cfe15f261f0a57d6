"""A full cluster of mixed shapes with a backlog, in which one workload ends and one arrives in each cycle."""

import time
from collections.abc import Iterator
from itertools import count
from random import Random
from statistics import median
from typing import Final, NamedTuple

from benchmarks.driving import Driver, configure, sharing
from benchmarks.session import Session, expect, fresh, paired, peak_memory
from benchmarks.table import Row, Target
from topics.decisions import Admitted
from topics.events import Event, NodeChanged, Quantities, WorkloadFinished, WorkloadSubmitted

_NODES_PER_QUEUE: Final = 50
_CORES_AND_GPUS: Final = (1, 0), (2, 0), (4, 0), (8, 0), (16, 0), (2, 0.5), (4, 1), (8, 1), (16, 2), (32, 4)
_SHAPES: Final[list[Quantities]] = [
    {"cpu": cores, "memory": f"{cores * gib}Gi", "gpu": gpus}
    for cores, gpus in _CORES_AND_GPUS
    for gib in (2, 4, 8)
]


class Cost(NamedTuple):
    seconds: list[float]
    """For a cycle, in each round."""
    starts: float
    """In each cycle."""
    running: int
    waiting: int
    memory: int


class _Cluster:
    def __init__(self, queues: int) -> None:
        self.running: list[str] = []
        self.starts = self.workloads = 0
        self._queues, self._random, self._numbers = queues, Random(1), count()
        share = {
            "cpu": 64 * _NODES_PER_QUEUE,
            "memory": f"{512 * _NODES_PER_QUEUE}Gi",
            "gpu": 4 * _NODES_PER_QUEUE,
        }
        self.driver = Driver(configure(queues=sharing((f"q{n}" for n in range(queues)), share)))
        self.cycle(
            [
                NodeChanged(node=f"n{n}", allocatable={"cpu": 64, "memory": "512Gi", "gpu": 8 * (n % 2)})
                for n in range(queues * _NODES_PER_QUEUE)
            ]
        )

    def submission(self) -> WorkloadSubmitted:
        return WorkloadSubmitted(
            workload=f"w{next(self._numbers)}",
            queue=f"q{self._random.randrange(self._queues)}",
            requests=self._random.choice(_SHAPES),
            count=self._random.choice((1, 1, 1, 1, 2, 4)),
            priority=self._random.choice((0, 0, 0, 1)),
        )

    def cycle(self, events: list[Event]) -> None:
        started = [decision.workload for decision in self.driver.cycle(events) if type(decision) is Admitted]
        self.running += started
        self.starts += len(started)

    def turn_over(self, cycles: int) -> float:
        running, arrivals = self.running, [self.submission() for _ in range(cycles)]
        began = time.perf_counter()
        for arrival in arrivals:
            chosen = self._random.randrange(len(running))
            running[chosen], running[-1] = running[-1], running[chosen]
            self.cycle([WorkloadFinished(workload=running.pop()), arrival])
        return time.perf_counter() - began


def overload(session: Session) -> Iterator[Row]:
    queues, cycles = session.size(10), session.size(1000, least=20)
    sizes = [(n, 100 * n) for n in (queues, 10 * queues)]
    small, big = fresh(_measure, sizes, 30, 100, cycles, 3 * session.repeats)
    ours, beside = paired(list(zip(big.seconds, small.seconds, strict=True)))
    title = f"Overloaded: {_described(10 * queues, big)}"
    yield Row(title, ours * 1e6, "µs/workload", (_described(queues, small), beside * 1e6), Target(1.5, 1.1))


def large(session: Session) -> Iterator[Row]:
    queues, cycles = session.size(1000), session.size(500, least=20)
    (cost,) = fresh(_measure, [(queues, cycles)], 4, 0.05, cycles, session.repeats)
    session.facts["seconds per large workload"] = median(cost.seconds)
    session.facts["bytes per large workload"] = cost.memory / (cost.running + cost.waiting)
    yield Row(f"Large: {_described(queues, cost)}", median(cost.seconds) * 1e6, "µs/workload")


def _described(queues: int, cost: Cost) -> str:
    return (
        f"{queues * _NODES_PER_QUEUE:,} nodes, {queues:,} queues, {cost.running:,} running, "
        f"{cost.waiting:,} waiting, {cost.starts:.2f} starts a cycle"
    )


def _measure(
    sizes: list[tuple[int, int]], workloads_per_node: int, burst: float, cycles: int, rounds: int
) -> list[Cost]:
    """`sizes` gives each cluster's queues and warm-up cycles. They take turns, and so share the noise.

    While a cluster fills, each cycle brings `burst` workloads for each queue.
    """
    before = peak_memory()
    clusters = [_Cluster(queues) for queues, _ in sizes]
    for cluster, (queues, warm_up) in zip(clusters, sizes, strict=True):
        batch = max(1, round(queues * burst))
        filling = queues * _NODES_PER_QUEUE * workloads_per_node // batch
        for _ in range(filling):
            cluster.cycle([cluster.submission() for _ in range(batch)])
        cluster.workloads = batch * filling
        cluster.turn_over(warm_up)
        cluster.starts = 0
    timings = [[cluster.turn_over(cycles) for cluster in clusters] for _ in range(rounds)]
    memory = peak_memory() - before

    costs = []
    for cluster, (_, warm_up), seconds in zip(clusters, sizes, zip(*timings, strict=True), strict=True):
        starts, running = cluster.starts / (rounds * cycles), len(cluster.running)
        expect("starts keeping up with half of the finishes", starts >= 0.5, True)
        cluster.driver.audit(finished=warm_up + rounds * cycles, rejected=0)
        each = [taken / cycles for taken in seconds]
        costs.append(Cost(each, starts, running, cluster.workloads - running, memory))
    return costs
