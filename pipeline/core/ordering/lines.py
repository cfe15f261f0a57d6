"""Waiting workloads that are alike stand in one line, and only its head is ever examined."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, TypeAlias

from pipeline.core.gauges import Bar
from pipeline.core.quota.plans import Plan
from pipeline.core.workloads import Workload

if TYPE_CHECKING:
    from pipeline.core.ordering.gates import Gate

Entry: TypeAlias = tuple[int, int, int, "Line"]
"""The best that a line could do among all queues: tier, borrow level and rank."""

Place: TypeAlias = tuple[tuple[Any, ...], int, "Line"]
"""Where it stands in its own queue: the greedy class, if any, and rank."""


class Line:
    def __init__(
        self, key: tuple[object, ...], serial: int, plan: Plan, head: Workload, may_evict: bool
    ) -> None:
        self.key = key
        self.serial = serial
        self.plan = plan
        self.queue = plan.queue
        self.may_evict = may_evict
        self.head = head
        self.rank = head.rank()
        self.members = {self.rank: head}
        self._ranks = [self.rank]  # a heap that may still hold those who have left
        self.greedy_class: tuple[Any, ...] = ()

        self.place: Place = ((), self.rank, self)
        self.entry: Entry = (0, 0, self.rank, self)
        self.is_awake = False
        self.gates: list[Gate] = []  # while it is parked
        self.borrows_until: list[Bar] = []  # while it is known to have to borrow
        self.bars: list[Bar] | None = None  # what last stood in the head's way
        self.hopeless_in = -1  # the layout in which even an empty pool could not start it

    def add(self, rank: int, workload: Workload) -> None:
        self.members[rank] = workload
        heappush(self._ranks, rank)

    def discard(self, rank: int) -> None:
        del self.members[rank]
        if len(self._ranks) > 2 * len(self.members) + 16:
            self._ranks = sorted(self.members)

    def find_head(self) -> None:
        while self._ranks[0] not in self.members:
            heappop(self._ranks)
        self.rank = self._ranks[0]
        self.head = self.members[self.rank]
        self.bars = None
