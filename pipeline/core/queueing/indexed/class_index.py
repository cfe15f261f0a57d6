"""Which equivalence classes need examining. Each is in one of three states:

- active: examined at the next admission;
- unschedulable: on wait lists, and examined only while one of those is open;
- always retried: no hint describes what it waits for, so it becomes active before every admission.

After a restore every class is active, and the decisions must be the same.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from pipeline.core.model.accounts import Charges
from pipeline.core.model.queues import Queue
from pipeline.core.model.signals import QueueingHint
from pipeline.core.queueing.classes import EquivalenceClass, Position
from pipeline.core.queueing.indexed.borrowers import BorrowIndex
from pipeline.core.queueing.indexed.candidates import CandidateList
from pipeline.core.queueing.indexed.wait_lists import WaitList, WaitLists

_CLASSES_PER_LIST: Final = 20  # scanning this many costs as much as looking into one wait list


class QueueClasses:
    """One queue's classes by state, in the queue's order."""

    def __init__(self) -> None:
        self.active: list[Position] = []
        self._unschedulable: list[Position] = []  # a class is here once for each of its wait lists
        self._lists: list[WaitList] = []  # in step with `_unschedulable`, so a scan need not touch the classes

    def add_unschedulable(self, eclass: EquivalenceClass, lists: list[WaitList]) -> None:
        index = bisect_left(self._unschedulable, eclass.position)
        self._unschedulable[index:index] = [eclass.position] * len(lists)
        self._lists[index:index] = lists

    def remove_unschedulable(self, eclass: EquivalenceClass, lists: list[WaitList]) -> None:
        first = bisect_left(self._unschedulable, eclass.position)
        del self._unschedulable[first : first + len(lists)], self._lists[first : first + len(lists)]

    def first_rank(self) -> int:
        """None of its candidates ranks before this, unless the queue's order is `greedy`."""
        active, others = self.active, self._unschedulable
        return (active if active and (not others or active[0] < others[0]) else others)[0][1].order

    def on_lists(self, queue: Queue, lists: dict[WaitList, None]) -> Iterable[Position]:
        """If many lists are open, one of the queue's first few classes is likely to be on one."""
        if len(self._unschedulable) < _CLASSES_PER_LIST * len(lists):
            return self._scan(lists)
        listed = [each.by_queue[queue] for each in lists if queue in each.by_queue]
        if len(self._unschedulable) < _CLASSES_PER_LIST * sum(map(len, listed)):
            return self._scan(lists)  # the same holds if a few lists have many of its classes
        return sorted([eclass.position for classes in listed for eclass in classes])

    def _scan(self, lists: dict[WaitList, None]) -> Iterator[Position]:
        for index, wait_list in enumerate(self._lists):
            if wait_list in lists:
                yield self._unschedulable[index]


class ClassIndex:
    def __init__(self) -> None:
        self.queues: defaultdict[Queue, QueueClasses] = defaultdict(QueueClasses)
        self.active = CandidateList()
        self.wait_lists = WaitLists()
        self.borrowers = BorrowIndex()
        self.always_retried: dict[EquivalenceClass, None] = {}
        self.awaiting_a_pass: dict[Queue, dict[EquivalenceClass, None]] = {}  # set aside, too far back
        self._is_active: dict[EquivalenceClass, None] = {}

    def add(self, eclass: EquivalenceClass) -> None:
        if eclass.missing_headroom:
            self.borrowers.add(eclass)
        self._add_active(eclass)

    def remove(self, eclass: EquivalenceClass) -> None:
        self.set_aside(eclass)
        if self.awaiting_a_pass:
            self.awaiting_a_pass.get(eclass.queue, {}).pop(eclass, None)
        if eclass.missing_headroom:
            self.borrowers.remove(eclass)

    def activate(self, eclass: EquivalenceClass) -> None:
        if eclass not in self._is_active:
            self.set_aside(eclass)
            self._add_active(eclass)

    def reset(self, eclass: EquivalenceClass) -> None:
        """Activate a class, and forget all that was learnt about it."""
        if self.awaiting_a_pass and eclass in self.awaiting_a_pass.get(eclass.queue, ()):
            return
        eclass.hints = None
        self._regroup(eclass, [])
        self.activate(eclass)

    def leave_to_passes(self, eclass: EquivalenceClass) -> None:
        """Nothing that happens in the pool wakes it, until `DepthLimit` does."""
        self.set_aside(eclass)
        self._regroup(eclass, [])
        eclass.hints = None
        self.awaiting_a_pass.setdefault(eclass.queue, {})[eclass] = None

    def _add_active(self, eclass: EquivalenceClass) -> None:
        self._is_active[eclass] = None
        self.active.add(eclass, self.borrowers.groups_of.get(eclass, ()))
        insort(self.queues[eclass.queue].active, eclass.position)

    def set_aside(self, eclass: EquivalenceClass) -> None:
        """Take a class out of its state. Only `activate` brings it back."""
        groups = self.borrowers.groups_of.get(eclass, ())
        if eclass in self._is_active:
            del self._is_active[eclass]
            self.active.remove(eclass, groups)
            active = self.queues[eclass.queue].active
            del active[bisect_left(active, eclass.position)]
        elif (lists := self.wait_lists.of.get(eclass)) is not None:
            self.queues[eclass.queue].remove_unschedulable(eclass, lists)
            self.wait_lists.remove(eclass, groups)
        elif self.always_retried:
            self.always_retried.pop(eclass, None)

    def mark_unschedulable(self, eclass: EquivalenceClass, hints: list[QueueingHint] | None) -> None:
        """With None for `hints`, it is always retried."""
        self.set_aside(eclass)
        eclass.hints = hints
        if hints is None:
            self.always_retried[eclass] = None
            return
        self.wait_lists.add(eclass, hints, self.borrowers.groups_of.get(eclass, ()))
        self.queues[eclass.queue].add_unschedulable(eclass, self.wait_lists.of[eclass])

    def mark_borrower(self, eclass: EquivalenceClass, missing: list[Charges]) -> None:
        if self.borrowers.note_scarcity(missing):
            for grouped in list(self.borrowers.groups_of):
                self._regroup(grouped, [])
        if not eclass.missing_headroom:
            self._regroup(eclass, missing)

    def _regroup(self, eclass: EquivalenceClass, missing: list[Charges]) -> None:
        if not missing and not eclass.missing_headroom:
            return
        is_active = eclass in self._is_active
        lists: list[CandidateList] = [self.active] if is_active else [*self.wait_lists.of.get(eclass, ())]
        for each in lists:
            each.remove(eclass, self.borrowers.groups_of.get(eclass, ()))
        if eclass.missing_headroom:
            self.borrowers.remove(eclass)
        eclass.missing_headroom = missing
        if missing:
            self.borrowers.add(eclass)
        for each in lists:
            each.add(eclass, self.borrowers.groups_of.get(eclass, ()))
