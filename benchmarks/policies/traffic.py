"""Seeded traffic for an overloaded GPU cluster, and the policies that it is run under."""

from collections.abc import Iterator
from enum import Flag, auto
from random import Random
from typing import Any, Final

from benchmarks.driving import configure, sharing
from topics.config import Config
from topics.events import ConfigChanged, Constraint, Event, NodeChanged, WorkloadSubmitted


class Feature(Flag):
    RECLAIM = auto()
    FAIR_SHARING = auto()
    BACKFILL = auto()
    USER_LIMITS = auto()
    USER_SHARE = auto()
    CHURN = auto()
    AUTOSIZED = auto()
    STORM = auto()
    """The backlog has a right to evict, as when preemption is first turned on."""


PLAIN: Final = Feature(0)
PRODUCTION: Final = ~Feature.STORM
ALONE: Final = {
    "reclaim": Feature.RECLAIM,
    "reclaim storm": Feature.RECLAIM | Feature.STORM,
    "fair sharing": Feature.RECLAIM | Feature.FAIR_SHARING,
    "backfill": Feature.BACKFILL,
    "user limits": Feature.USER_LIMITS,
    "user shares": Feature.USER_SHARE,
    "node churn": Feature.CHURN,
    "autosized requests": Feature.AUTOSIZED,
}

CORES: Final = 64
URGENT: Final = 2
ARRIVALS_BEGIN: Final = 600
"""In seconds. The first work runs until then at least, so that evicting it loses something."""

_BACKLOG_COMES: Final = 10
_NODES_PER_QUEUE: Final = 10
_NODES_PER_RACK: Final = 25
_WAITING_PER_NODE: Final = 10
_USERS_PER_QUEUE: Final = 30
_ARRIVALS_PER_NODE_CHANGE: Final = 10
_OVERLOAD: Final = 1.2
_MEAN_SECONDS: Final = 900
_GIB: Final = 2**30

# Queues come in fives with equal guarantees. Two ask for far more, two for about theirs, and one for little.
_DEMAND: Final = (8, 6, 3, 3, 1)
_BACKLOG: Final = (1, 1, 0, 0, 0)

# How often each kind of workload comes: its tasks, and each task's cores and GPUs.
_KINDS: Final = {
    (1, 1, 0): 20,
    (1, 4, 0): 25,
    (1, 16, 0): 12,
    (2, 8, 0): 12,
    (6, 2, 0): 8,
    (8, 8, 0): 3,
    (1, 2, 0.25): 3,
    (1, 2, 0.5): 3,
    (1, 6, 1): 8,
    (1, 12, 2): 3,
    (1, 32, 8): 1,
    (4, 16, 4): 1,
    (2, 32, 8): 0.5,
    (120, 4, 0): 0.4,
}
_MEAN_CORES: Final = sum(n * cores * often for (n, cores, _), often in _KINDS.items()) / sum(_KINDS.values())


class Traffic:
    """One seed gives every policy the same workloads, apart from the fields that only it reads."""

    def __init__(self, features: Feature, nodes: int, seed: int) -> None:
        self.features = features
        self.nodes = nodes
        self._random = Random(seed)
        self._churn = Random(seed)
        self._queues = [f"team-{n}" for n in range(max(len(_DEMAND), nodes // _NODES_PER_QUEUE))]
        self._submitted = 0

    def config(self, search: dict[str, Any] | None = None, reserve_after: int = ARRIVALS_BEGIN) -> Config:
        policies: dict[Feature, dict[str, Any]] = {
            Feature.RECLAIM: {"preemption": {"reclaim": "any", "within_queue": "lower-priority"}},
            Feature.BACKFILL: {"reserve_after": reserve_after},
            Feature.USER_LIMITS: {"user_limits": {"*": {"cpu": 512, "gpu": 24}}},
            Feature.USER_SHARE: {"user_share": {"minimum_percent": 20, "factor": 2}},
        }
        policy = {key: value for each in self.features for key, value in policies.get(each, {}).items()}
        equal_parts = dict.fromkeys(("cpu", "memory", "gpu"), "1w")
        return configure(
            queues=sharing(self._queues, equal_parts, **policy),
            fair_sharing=Feature.FAIR_SHARING in self.features,
            node_score="least-fragmentation" if self.features == PRODUCTION else "best-fit",
            search=search or {},
        )

    def log(self, config: Config, arrivals: int) -> list[Event]:
        events: list[Event] = [ConfigChanged(time=0, config=config), *self.cluster()]
        return [*events, *self.first_work(), *self.backlog(), *self._arrivals(arrivals)]

    def cluster(self) -> list[NodeChanged]:
        return [_node(number, 0) for number in range(self.nodes)]

    def first_work(self) -> Iterator[WorkloadSubmitted]:
        """Nine tenths of the cores, so that it starts without evictions. The backlog takes the rest."""
        for number in range(round(0.9 * self.nodes * CORES / _MEAN_CORES)):
            yield self._workload(1 + number / 1000, _DEMAND, priority=0, extra_seconds=ARRIVALS_BEGIN)

    def backlog(self) -> Iterator[WorkloadSubmitted]:
        for _ in range(_WAITING_PER_NODE * self.nodes):
            if Feature.STORM in self.features:
                yield self.arrival(_BACKLOG_COMES)
            else:
                yield self._workload(_BACKLOG_COMES, _BACKLOG, priority=0)

    def arrival(self, time: float) -> WorkloadSubmitted:
        return self._workload(time, _DEMAND, self._random.choices((0, 1, URGENT), (7, 2, 1))[0])

    def is_entitled(self, work: WorkloadSubmitted) -> bool:
        """Small, and either urgent or in a queue that asks for less than its guarantee."""
        is_modest = _DEMAND[self._queues.index(work.queue) % len(_DEMAND)] == min(_DEMAND)
        return (work.count or 1) <= 8 and (is_modest or work.priority == URGENT)

    def backlogged_queues(self) -> list[str]:
        """They always have work waiting, and equal guarantees, so fair sharing should give each as much."""
        return [name for number, name in enumerate(self._queues) if _BACKLOG[number % len(_BACKLOG)]]

    def _arrivals(self, count: int) -> Iterator[Event]:
        per_second = _OVERLOAD * self.nodes * CORES / _MEAN_CORES / _MEAN_SECONDS
        time, present = float(ARRIVALS_BEGIN), list(range(self.nodes))
        for number in range(count):
            time = round(time + self._random.expovariate(per_second), 3)
            yield self.arrival(time)
            if Feature.CHURN not in self.features or number % _ARRIVALS_PER_NODE_CHANGE:
                continue
            if len(present) > self.nodes:
                lost = present.pop(self._churn.randrange(len(present)))
                yield NodeChanged(time=time, node=f"node-{lost}", state="removed")
            else:
                present.append(present[-1] + 1 + self._churn.randrange(2))
                yield _node(present[-1], time)

    def _workload(
        self, time: float, demand: tuple[int, ...], priority: int, extra_seconds: int = 0
    ) -> WorkloadSubmitted:
        random = self._random
        role = random.choices(range(len(demand)), demand)[0]
        queue = random.choice(self._queues[role :: len(demand)])
        tasks, cores, gpus = random.choices(list(_KINDS), list(_KINDS.values()))[0]
        memory, autosized = cores * random.choice((2, 4, 6)) * _GIB, random.uniform(0.6, 1.4)
        seconds = extra_seconds + 1 + round(random.expovariate(1 / _MEAN_SECONDS))
        estimate = round(seconds * random.uniform(1.1, 3))
        user = int(random.triangular(0, _USERS_PER_QUEUE, 0) * random.random())  # a few submit most
        if Feature.AUTOSIZED in self.features:
            memory = round(memory * autosized)
        self._submitted += 1
        return WorkloadSubmitted(
            time=time,
            workload=f"job-{self._submitted}",
            queue=queue,
            user=f"{queue}-user-{user}",
            priority=priority,
            count=tasks,
            requests={"cpu": cores, "memory": memory, **({"gpu": gpus} if gpus else {})},
            constraints=(Constraint(kind="same", label="rack"),) if gpus and tasks > 1 else (),
            duration=seconds,
            estimate=estimate if Feature.BACKFILL in self.features else None,
        )


def _node(number: int, time: float) -> NodeChanged:
    return NodeChanged(
        time=time,
        node=f"node-{number}",
        rack=f"rack-{number // _NODES_PER_RACK}",
        allocatable={"cpu": CORES, "memory": 384 * _GIB, **({"gpu": 8} if number % 2 else {})},
    )
