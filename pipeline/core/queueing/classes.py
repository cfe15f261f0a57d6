"""Waiting workloads that ask for the same form an equivalence class, of which only the head is examined."""

from __future__ import annotations

from typing import Any, Final, TypeAlias

from pipeline.core.admission.plans import Plan, amounts_of
from pipeline.core.model.accounts import Account, Charges
from pipeline.core.model.endings import UNKNOWN_END
from pipeline.core.model.queues import Queue
from pipeline.core.model.ranked import Ranked
from pipeline.core.model.signals import QueueingHint
from pipeline.core.model.workloads import Workload

# A standing packs tier, borrow level and rank into one integer. Lower goes first.
LEVEL: Final = 1 << 168
_TIER: Final = LEVEL << 32
LAST: Final = _TIER << 32

Entry: TypeAlias = tuple[int, "EquivalenceClass"]
"""A class with its standing among all queues, if it does not borrow."""

Position: TypeAlias = tuple[Any, "EquivalenceClass"]
"""A class with its sort key within its own queue."""


class EquivalenceClass(Ranked[Workload]):
    # `find_head` sets these.
    head: Workload
    entry: Entry
    position: Position

    def __init__(self, key: tuple[object, ...], plan: Plan, has_right: bool) -> None:
        Ranked.__init__(self)
        self.key = key
        self.plan = plan
        self.queue = plan.queue
        self.has_right = has_right  # whether it may evict at all
        self.may_evict = False  # whether it may look for victims at this moment
        self.greedy_order: tuple[Any, ...] = ()  # under `order: greedy`, this comes before the rank
        # What earlier examinations found. Forgetting any of it changes no decision.
        self.hints: list[QueueingHint] | None = None
        self.missing_headroom: list[Charges] = []
        self.never_fits_in = -1  # the `SchedulingQueue.layout` at which even an empty pool could not start it
        self.never_placed_in = -1  # the same, where only an attempt to place it could tell

    def find_head(self) -> None:
        """Call this while the class is in no sorted list, since it changes the sort keys."""
        self.head, self.hints = self.members[self.order], None
        self.entry = (self.queue.tier * _TIER + self.order, self)
        self.position = ((self.greedy_order, self.order), self) if self.greedy_order else self.entry


class Backlog:
    """The eligible workloads of one queue."""

    def __init__(self, queue: Queue) -> None:
        self.classes: dict[tuple[object, ...], EquivalenceClass] = {}
        self.least: dict[Account, int] | None = None  # what each of its classes is certain to use
        self.strict = queue.settings.order == "strict-fifo"
        self.greedy = queue.settings.order == "greedy"
        self.has_head = self.strict or queue.settings.reserve_after is not None
        self.in_order: list[Position] = []  # only under `strict-fifo` or `reserve_after`, which need the head

    def note(self, plan: Plan) -> None:
        """Call this for each new class. One that leaves does not raise `least`, unless it was the last."""
        least = self.least if len(self.classes) > 1 else None
        if least is None or least:
            options = [choice.options[0] for choice in plan.choices if len(choice.options) == 1]
            own = amounts_of(options, plan.shape.min_counts)
            self.least = {key: min(own[key], size) for key, size in (least or own).items() if own.get(key)}

    def must_borrow(self) -> bool:
        """Whether it is plain that all of its work would."""
        for account in self.least or ():  # noqa: SIM110 - a generator costs three times as much
            if account.used >= account.quota:
                return True
        return False


def shortest_first(position: Position) -> tuple[int, int, int]:
    """The order in which work passes a reserved head, under `backfill: shortest-first`."""
    head = position[1].head
    length = position[1].plan.context.predictions.length(head)
    return -head.priority, UNKNOWN_END if length is None else length, head.rank()
