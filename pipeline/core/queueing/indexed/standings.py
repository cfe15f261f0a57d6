"""What is known of how queues stand under fair sharing, before they are asked for a nominee."""

from typing import TypeAlias

from pipeline.core.context import Context
from pipeline.core.model.queues import Queue
from pipeline.core.queueing.classes import LAST, Backlog
from pipeline.core.queueing.fair_sharing import Standing, present_share, standing_with
from pipeline.core.queueing.indexed.class_index import ClassIndex
from pipeline.core.quota.shares import Share

Place: TypeAlias = tuple[int, Share, int, str, Queue]
"""A queue's tier, its present share, and a rank that its nominee cannot beat. Siblings are asked in order."""


class Standings:
    """A start changes only its own queue and that one's ancestors, so the rest is kept until the cycle ends."""

    def __init__(self, context: Context, backlogs: dict[Queue, Backlog], index: ClassIndex) -> None:
        self._context = context
        self._backlogs = backlogs
        self._index = index
        self._places: dict[Queue, Place] = {}
        self._best_cases: dict[Queue, Standing] = {}

    def forget(self, queue: Queue) -> None:
        """Its usage or its waiting work has changed."""
        for each in queue.path if self._places else ():
            self._places.pop(each, None)
        self._best_cases.pop(queue, None)

    def clear(self) -> None:
        self._places.clear()
        self._best_cases.clear()

    def in_order(self, branches: dict[Queue, list[Queue]]) -> list[Place]:
        """`branches` gives, for each sibling, the queues below it that may have a nominee."""
        known = self._places
        return sorted([known.get(branch) or self._place(branch, below) for branch, below in branches.items()])

    def _place(self, branch: Queue, below: list[Queue]) -> Place:
        context = self._context
        has_past = context.history.half_life
        share = present_share(context, branch) if has_past else context.tree.ranking.share(branch)
        # All queues within their guarantees tie at no share, and the rank then decides.
        rank = -LAST if share else min(map(self._first_rank, below))
        place = branch.settings.tier, share, rank, branch.name, branch
        if share or below[0] is branch:  # otherwise the rank depends on which queues are below
            self._places[branch] = place
        return place

    def best_case(self, queue: Queue) -> Standing:
        """None of the queue's own waiting work could stand better."""
        known = self._best_cases.get(queue)
        if known is None:
            least = self._backlogs[queue].least or {}
            known = standing_with(self._context, self._first_rank(queue), least, queue)
            self._best_cases[queue] = known
        return known

    def _first_rank(self, queue: Queue) -> int:
        return -LAST if self._backlogs[queue].greedy else self._index.queues[queue].first_rank()
