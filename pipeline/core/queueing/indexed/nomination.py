"""Asks queues for their nominees. A queue's nominee is its first workload that can start."""

from collections.abc import Iterable
from heapq import merge
from typing import TypeAlias

from pipeline.core.admission.requests import Admission
from pipeline.core.admission.search import certain_level, find_admission
from pipeline.core.model.accounts import Account, Charges
from pipeline.core.model.queues import Queue
from pipeline.core.model.signals import QueueingHint, any_reached
from pipeline.core.queueing.classes import LAST, LEVEL, EquivalenceClass, Position, shortest_first
from pipeline.core.queueing.indexed.class_index import ClassIndex
from pipeline.core.queueing.indexed.hints import Hints
from pipeline.core.queueing.indexed.wait_lists import WaitList
from pipeline.core.queueing.reservations.backfill import examined_always, is_among
from pipeline.core.queueing.reservations.book import ReservationBook
from pipeline.core.queueing.reservations.passing import Passer, Refusal
from pipeline.core.queueing.reservations.planning import is_due
from pipeline.core.queueing.scheduling_queue import SchedulingQueue

Nominee: TypeAlias = tuple[int, int, EquivalenceClass, Admission | None]
"""Its standing and borrow level come first. One that is sure to start but unlikely to win is not placed yet."""


def amounts_of_nominee(nominee: Nominee) -> dict[Account, int]:
    _, _, eclass, admission = nominee
    return eclass.plan.first_assignment().amounts if admission is None else admission.amounts()


def examine(
    eclass: EquivalenceClass, hints: Hints, reservations: ReservationBook | None
) -> Admission | list[QueueingHint] | None:
    """An admission for the class's head, or else its queueing hints, or None if no hint can tell."""
    if eclass.hints is not None and not any_reached(eclass.hints):
        return eclass.hints
    if reservations is None and eclass.plan.only_assignment is not None:
        return find_admission(eclass.head, eclass.plan, eclass.may_evict) or hints.find(eclass)
    # A hint costs far less than a full search, and outlives the reservations that a refusal would wait on.
    if (found := hints.find(eclass)) is not None:
        return found
    if reservations is None:
        return find_admission(eclass.head, eclass.plan, eclass.may_evict) or hints.after_a_search(eclass)
    verdict = Passer(reservations, eclass).attempt(eclass.may_evict)
    return verdict.hints if isinstance(verdict, Refusal) else verdict or hints.after_a_search(eclass)


class NominationRound:
    """The search for one admission. No signal may change during it.

    The round walks the index's lists, so it changes them only at its end, in `update_index`.
    """

    def __init__(self, queue: SchedulingQueue, index: ClassIndex, hints: Hints, opened: list[WaitList]) -> None:
        self._queue = queue
        self._index = index
        self._hints = hints
        self._opened = dict.fromkeys(opened)
        self._reservations = queue.reservations if queue.reservations.held else None
        self.asked: dict[Queue, None] = {}
        self.nominees: list[Nominee] = []
        self.best = LAST  # of their standings
        self._unschedulable: dict[EquivalenceClass, list[QueueingHint] | None] = {}
        self._borrowers: dict[EquivalenceClass, list[Charges]] = {}
        self._behind_a_head: list[EquivalenceClass] = []
        self._awaiting_a_pass: list[EquivalenceClass] = []

    def ask(self, queue: Queue, may_win: bool = True) -> Nominee | None:
        self.asked[queue] = None
        for _, eclass in self._candidates(queue):
            if eclass not in self._unschedulable:
                nominee = self._nominate(eclass, may_win and not self._index.borrowers.must_borrow(eclass))
                if nominee is not None:
                    self.nominees.append(nominee)
                    self.best = min(self.best, nominee[0])
                    return nominee
        return None

    def must_borrow(self, eclass: EquivalenceClass) -> bool:
        if self._index.borrowers.must_borrow(eclass):
            return True
        if eclass.may_evict:
            return False  # its victims may bring it within the guarantee
        if missing := eclass.plan.missing_headroom():
            self._borrowers[eclass] = missing
        return bool(missing)

    def has_work_within_guarantee(self, queue: Queue) -> bool:
        for _, eclass in self._candidates(queue):
            if eclass not in self._unschedulable and not self.must_borrow(eclass):
                nominee = self._nominate(eclass, may_win=False)
                if nominee is not None and not nominee[1]:
                    return True
        return False

    def admission_of(self, nominee: Nominee) -> Admission:
        _, _, eclass, admission = nominee
        admission = admission or find_admission(eclass.head, eclass.plan, eclass.may_evict)
        assert admission is not None
        return admission

    def update_index(self, activates_opened: bool) -> None:
        index = self._index
        for queue in self.asked if activates_opened else ():
            for _, eclass in list(index.queues[queue].on_lists(queue, self._opened)):
                index.activate(eclass)
        for eclass in self._behind_a_head:
            index.set_aside(eclass)
        for eclass, hints in self._unschedulable.items():
            index.mark_unschedulable(eclass, hints)
        for eclass, missing in self._borrowers.items():
            index.mark_borrower(eclass, missing)
        for eclass in self._awaiting_a_pass:
            index.leave_to_passes(eclass)

    def _nominate(self, eclass: EquivalenceClass, may_win: bool) -> Nominee | None:
        if not may_win and self._reservations is None:
            level = certain_level(eclass.head, eclass.plan)
            if level is not None:
                return eclass.entry[0] + level * LEVEL, level, eclass, None
        verdict = examine(eclass, self._hints, self._reservations)
        if isinstance(verdict, Admission):
            if verdict.level and may_win and eclass.missing_headroom:
                self.must_borrow(eclass)  # it borrows a resource that its groups leave out, so note that one
            return eclass.entry[0] + verdict.level * LEVEL, verdict.level, eclass, verdict
        self._unschedulable[eclass] = verdict
        return None

    def _candidates(self, queue: Queue) -> Iterable[Position]:
        """The queue's classes that are active or on an open list, in turn. One on several lists is repeated."""
        classes, backlog = self._index.queues[queue], self._queue.backlogs[queue]
        candidates: Iterable[Position] = classes.active
        if self._opened:
            listed = classes.on_lists(queue, self._opened)
            candidates = merge(classes.active, listed) if classes.active else listed
        if not backlog.in_order:
            return candidates
        if (front := examined_always(self._queue.reservations, queue)) is not None:
            candidates = list(candidates)
            self._awaiting_a_pass += [position[1] for position in candidates if not is_among(position, front)]
            candidates = [position for position in candidates if is_among(position, front)]
        head = backlog.in_order[0]
        reorders = queue.settings.backfill == "shortest-first" and is_due(self._queue.context, head[1].head)
        if not backlog.strict and not reorders:
            return candidates
        everyone = list(candidates)
        others = [position for position in everyone if position[1] is not head[1]]
        first = [head] if len(others) < len(everyone) else []
        if backlog.strict:
            self._behind_a_head += [eclass for _, eclass in others]
            return first
        return first + sorted(others, key=shortest_first)
