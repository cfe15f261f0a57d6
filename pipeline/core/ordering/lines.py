"""Waiting workloads that are alike stand in one line, and only its head is ever examined."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from pipeline.core.gauges import Bar
from pipeline.core.ordering.margins import File
from pipeline.core.quota.plans import Plan
from pipeline.core.ranked import Ranked
from pipeline.core.workloads import Workload

if TYPE_CHECKING:
    from pipeline.core.ordering.gates import Gate

Entry: TypeAlias = tuple[int, int, "Line"]
"""Where a line stands among all queues: tier and rank."""

Place: TypeAlias = tuple[tuple[Any, ...], int, "Line"]
"""Where it stands in its own queue: the greedy class, if any, and rank."""


class Line(Ranked[Workload]):
    __slots__ = (
        "bars",
        "entry",
        "files",
        "gates",
        "greedy_class",
        "head",
        "hopeless_in",
        "is_awake",
        "key",
        "may_evict",
        "place",
        "plan",
        "queue",
    )

    # The agenda sets these whenever it lists the line.
    head: Workload
    entry: Entry
    place: Place

    def __init__(self, key: tuple[object, ...], plan: Plan, may_evict: bool) -> None:
        Ranked.__init__(self)
        self.key = key
        self.plan = plan
        self.queue = plan.queue
        self.may_evict = may_evict
        self.greedy_class: tuple[Any, ...] = ()
        self.is_awake = False
        self.gates: tuple[Gate, ...] = ()  # while it is parked
        self.bars: list[Bar] | None = None  # what last stood in the head's way
        self.files: tuple[File, ...] = ()  # if it has had to borrow: it still must, unless one is listed
        self.hopeless_in = -1  # the layout in which even an empty pool could not start it

    def is_known_to_borrow(self) -> bool:
        for file in self.files:
            if file.listing is not None:
                return False
        return bool(self.files)
