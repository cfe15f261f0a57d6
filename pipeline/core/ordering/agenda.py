"""Every waiting line, and which of them are worth examining.

A line is awake, parked at gates, or restless: blocked by something that no gate expresses, and so woken
by any change. Parking only saves work. Decisions are the same with every line awake, as after a restore.
"""

from bisect import bisect_left, insort
from typing import Final

from pipeline.core.gauges import Bar, Gauge
from pipeline.core.ordering.gates import Gate, Gates
from pipeline.core.ordering.lines import Entry, Line, Place
from pipeline.core.placement.cluster import Cluster
from pipeline.core.quota.accounts import Account
from pipeline.core.quota.plans import Plan
from pipeline.core.quota.tree import Queue
from pipeline.core.resources import Resources, dominant_share
from pipeline.core.workloads import Workload

_ASKED_OUT_OF_TURN: Final = 2


class QueueLines:
    def __init__(self, queue: Queue) -> None:
        self.by_key: dict[tuple[object, ...], Line] = {}
        self.awake: list[Place] = []
        self.parked: list[Place] = []
        self.strict = queue.settings.order == "strict-fifo"
        self.greedy = queue.settings.order == "greedy"
        self.has_head = self.strict or queue.settings.reserve_after is not None
        self.in_order: list[Place] = []  # every line, if the queue's head has special rights


class Agenda:
    def __init__(self, cluster: Cluster, size: Resources) -> None:
        self.queues: dict[Queue, QueueLines] = {}
        self.awake: list[Entry] = []
        self._cluster = cluster
        self._size = size
        self._gates = Gates()
        self._restless: dict[Line, None] = {}
        self._borrowers: dict[Gauge, list[tuple[int, int, Line]]] = {}  # by threshold, then serial
        self._relieved: dict[Account, None] = {}  # those of them with a refund since the last review
        self._serial = 0

    def add(self, workload: Workload, key: tuple[object, ...], plan: Plan, may_evict: bool) -> None:
        lines = self.queues.get(workload.queue)
        if lines is None:
            lines = self.queues[workload.queue] = QueueLines(workload.queue)
        line = lines.by_key.get(key)
        if line is None:
            self._serial += 1
            line = lines.by_key[key] = Line(key, self._serial, plan, workload, may_evict)
            if lines.greedy:
                self._classify(line)
            self._list(lines, line)
        else:
            rank = workload.rank()
            line.add(rank, workload)
            if rank < line.rank:
                self._unlist(lines, line)
                self._forget_borrowing(line)  # a more urgent head may have victims
                line.find_head()
                self._list(lines, line)
        workload.line = line

    def remove(self, workload: Workload) -> None:
        line = workload.line
        if line is None:
            return
        workload.line = None
        if line.head is not workload:
            line.discard(workload.rank())
            return
        lines = self.queues[line.queue]
        self._unlist(lines, line)
        line.discard(line.rank)
        if line.members:
            line.find_head()
            self._list(lines, line)
        else:
            del lines.by_key[line.key]
            self._forget_borrowing(line)
        if lines.strict and lines.in_order:
            self.wake(lines.in_order[0][2])

    def _classify(self, line: Line) -> None:
        shape = line.plan.shape
        line.greedy_class = (not shape.pinned, -dominant_share(shape.total, self._size))

    def _list(self, lines: QueueLines, line: Line) -> None:
        line.place = (line.greedy_class, line.rank, line)
        if lines.has_head:
            insort(lines.in_order, line.place)
        line.entry = (line.queue.tier, 1 if line.borrows_until else 0, line.rank, line)
        line.is_awake = True
        insort(self.awake, line.entry)
        insort(lines.awake, line.place)

    def _unlist(self, lines: QueueLines, line: Line) -> None:
        if lines.has_head:
            del lines.in_order[bisect_left(lines.in_order, line.place)]
        self.dismiss(line)

    def wake(self, line: Line) -> None:
        if not line.is_awake:
            self.dismiss(line)
            line.is_awake = True
            insort(self.awake, line.entry)
            insort(self.queues[line.queue].awake, line.place)

    def dismiss(self, line: Line) -> None:
        """Leave it alone until it is woken by name."""
        if line.is_awake:
            line.is_awake = False
            del self.awake[bisect_left(self.awake, line.entry)]
            awake = self.queues[line.queue].awake
            del awake[bisect_left(awake, line.place)]
        elif line.gates:
            self._gates.unpark(line)
            parked = self.queues[line.queue].parked
            del parked[bisect_left(parked, line.place)]
        elif self._restless:
            self._restless.pop(line, None)

    def park(self, line: Line, bars: list[Bar]) -> None:
        self.dismiss(line)
        line.bars = bars
        for bar in bars:
            self._gates.park(line, bar)
        if bars:
            insort(self.queues[line.queue].parked, line.place)

    def keep_restless(self, line: Line) -> None:
        self.dismiss(line)
        line.bars = None
        self._restless[line] = None

    def wake_restless(self) -> None:
        if self._restless:
            for line in list(self._restless):
                self.wake(line)

    def wake_afresh(self, line: Line) -> None:
        line.bars = None
        self._forget_borrowing(line)
        self.wake(line)

    def wake_all(self) -> None:
        for lines in self.queues.values():
            for line in lines.by_key.values():
                self.wake_afresh(line)

    def resize(self, size: Resources) -> None:
        """The cluster has changed, and with it every dominant share."""
        self._size = size
        for lines in self.queues.values():
            if lines.greedy:
                for line in lines.by_key.values():
                    self._unlist(lines, line)
                    self._classify(line)
                    self._list(lines, line)

    def note_borrowing(self, line: Line, bars: list[Bar]) -> None:
        """The line has to borrow, and so ranks lower among queues, until one of the bars is reached."""
        line.borrows_until = bars
        for gauge, threshold in bars:
            insort(self._borrowers.setdefault(gauge, []), (threshold, line.serial, line))
        self._set_level(line, 1)

    def _forget_borrowing(self, line: Line) -> None:
        if line.borrows_until:
            for gauge, threshold in line.borrows_until:
                borrowers = self._borrowers[gauge]
                del borrowers[bisect_left(borrowers, (threshold, line.serial))]
            line.borrows_until = []
            self._set_level(line, 0)

    def _set_level(self, line: Line, level: int) -> None:
        old = line.entry
        line.entry = (old[0], level, old[2], line)
        for entries in [self.awake] if line.is_awake else [gate.entries for gate in line.gates]:
            del entries[bisect_left(entries, old)]
            insort(entries, line.entry)

    def refunded(self, account: Account) -> None:
        if self._borrowers.get(account):
            self._relieved[account] = None
        if self._gates.in_use():
            level: Account | None = account
            while level is not None:
                self._gates.ease(level)
                level = level.parent

    def underrated(self) -> list[Queue]:
        """Queues with lines that are listed as borrowers and may no longer be.

        A queue that dips below its guarantee mostly fills it again within the cycle, so asking it out of
        turn is cheaper than listing its lines anew twice.
        """
        if not self._relieved:
            return []
        queues = {line.queue: None for account in self._relieved if (line := self._first_relieved(account))}
        if len(queues) <= _ASKED_OUT_OF_TURN:
            return list(queues)
        self._review_borrowers()
        return []

    def _first_relieved(self, account: Account) -> Line | None:
        borrowers = self._borrowers[account]
        return borrowers[0][2] if borrowers and borrowers[0][0] <= account.reading(0) else None

    def _review_borrowers(self) -> None:
        for account in self._relieved:
            while line := self._first_relieved(account):
                self._forget_borrowing(line)
        self._relieved.clear()

    def ease(self, gauge: Gauge) -> None:
        self._gates.ease(gauge)

    def open_gates(self) -> list[Gate]:
        if not self._gates.in_use():
            return []
        self._cluster.refresh()
        if self._cluster.eased:
            for demand in self._cluster.eased:
                self._gates.ease(demand)
                self._gates.ease(demand.offers)
            self._cluster.eased.clear()
        return self._gates.opened()

    def tidy(self) -> None:
        if self._relieved:
            self._review_borrowers()
        self._gates.tidy()
