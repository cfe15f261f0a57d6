"""Who starts next. Each queue nominates its first workload that can start, and the best nominee wins."""

from bisect import bisect_right
from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Final

from pipeline.core.admission.bids import Start
from pipeline.core.admission.obstacles import bars_to_own, bars_to_start
from pipeline.core.admission.proposals import propose
from pipeline.core.gauges import any_reached
from pipeline.core.ordering.agenda import QueueLines
from pipeline.core.ordering.gates import Gate
from pipeline.core.ordering.lines import Entry, Line, Place
from pipeline.core.ordering.reservations import Reservations, is_due
from pipeline.core.ordering.tournament import fairest
from pipeline.core.pool import UNKNOWN_END, Pool
from pipeline.core.preemption.candidates import has_own_candidates
from pipeline.core.quota.tree import Queue

# Most gates that a release opens close again with the next admission, so their lines are examined where
# they stand. Many gates that stay open are cheaper emptied than read at every admission.
_MANY_GATES: Final = 64
_FEW_ADMISSIONS: Final = 4
_LINES_PER_GATE: Final = 10


def next_start(pool: Pool, admissions: int) -> Start | None:
    """`admissions` is how many this cycle has made, which affects only the speed."""
    agenda = pool.agenda
    gates = agenda.open_gates()
    if not gates and not agenda.awake:
        return None
    selection = _Selection(pool, gates, admissions > _FEW_ADMISSIONS and len(gates) > _MANY_GATES)
    return selection.fairest() if pool.config.fair_sharing or pool.history.half_life else selection.first()


class _Selection:
    def __init__(self, pool: Pool, gates: list[Gate], empties_gates: bool) -> None:
        self._pool = pool
        self._agenda = pool.agenda
        self._gates = dict.fromkeys(gates)
        self._empties_gates = empties_gates
        self._reservations = Reservations(pool) if pool.tree.reserving else None

    def fairest(self) -> Start | None:
        queues = dict.fromkeys(entry[3].queue for entry in self._agenda.awake)
        queues.update(dict.fromkeys(queue for gate in self._gates for queue in gate.by_queue))
        starts = [start for queue in queues if (start := self._nominee(queue))]
        return fairest(self._pool, starts) if starts else None

    def first(self) -> Start | None:
        """By tier, borrow level, priority and arrival.

        An entry is the best that its line could do, so most queues need not be asked at all.
        """
        best: Start | None = None
        asked: dict[Queue, Start | None] = {}
        for queue in self._agenda.underrated():
            best = _better(best, asked.setdefault(queue, self._nominee(queue)))
        has_rivals = bool(self._gates) and len(self._agenda.queues) > 1
        sources = [self._agenda.awake, *[gate.entries for gate in self._gates]]
        heap = [(entries[0], index) for index, entries in enumerate(sources) if entries]
        heapify(heap)
        while heap and (best is None or heap[0][0][:3] < best.key):
            entry, source = heappop(heap)
            line = entry[3]
            may_be_overrated = (asked or has_rivals) and not entry[1]
            if line.queue not in asked and not (may_be_overrated and self._must_borrow(line)):
                start = asked[line.queue] = self._nominee(line.queue)
                if start is not None and not start.level and start.key == entry[:3]:
                    return start
                best = _better(best, start)
            if (following := _first_unasked(sources[source], asked, entry)) is not None:
                heappush(heap, (following, source))
        if best is None or not best.level or len(asked) == 1:
            return best
        # Among borrowers, a queue goes first if later work of its own could start within its guarantee.
        rivals = sorted((start for start in asked.values() if start and start.key[0] == best.key[0]), key=_key)
        return next((start for start in rivals if len(rivals) > 1 and self._is_owed(start.plan.queue)), best)

    def _must_borrow(self, line: Line) -> bool:
        if line.borrows_until:
            return not any_reached(line.borrows_until)
        bars = [] if line.may_evict and has_own_candidates(line.head) else bars_to_own(line.plan)
        if bars:
            self._agenda.note_borrowing(line, bars)
        return bool(bars)

    def _is_owed(self, queue: Queue) -> bool:
        for line in self._candidates(queue):
            start = None if self._must_borrow(line) else self._examine(line)
            if start is not None and not start.level:
                return True
        return False

    def _nominee(self, queue: Queue) -> Start | None:
        lines = self._agenda.queues[queue]
        if not self._gates and not lines.has_head:
            while lines.awake:
                if start := self._examine(lines.awake[0][2]):
                    return start
            return None
        for line in self._candidates(queue):
            if start := self._examine(line):
                return start
        return None

    def _candidates(self, queue: Queue) -> Iterator[Line]:
        """The queue's lines that are awake or at an open gate, in the order that they get their turn."""
        lines = self._agenda.queues[queue]
        gated = self._gated(queue, lines)
        if self._empties_gates:
            for _, _, line in list(gated):
                self._agenda.wake(line)
        if lines.has_head and lines.in_order:
            head = lines.in_order[0][2]
            shortest = queue.settings.backfill == "shortest-first" and is_due(self._pool, head.head)
            if lines.strict or shortest:
                return self._behind(head, lines, [line for _, _, line in (*lines.awake, *gated)])
        return _merged(lines.awake, gated)

    def _gated(self, queue: Queue, lines: QueueLines) -> Iterator[Place]:
        """Where many gates are open, one of the queue's first few lines is likely to be at one."""
        if len(lines.parked) <= _LINES_PER_GATE * len(self._gates):
            return filter(self._is_at_an_open_gate, list(lines.parked))
        gated = {line: None for gate in self._gates for line in gate.by_queue.get(queue, ())}
        return iter(sorted([line.place for line in gated]))

    def _is_at_an_open_gate(self, place: Place) -> bool:
        return not self._gates.keys().isdisjoint(place[2].gates)

    def _behind(self, head: Line, lines: QueueLines, candidates: list[Line]) -> Iterator[Line]:
        others = [line for line in candidates if line is not head]
        if lines.strict:
            for line in others:
                self._agenda.dismiss(line)
        if len(others) < len(candidates):
            yield head
        if not lines.strict:
            yield from sorted(others, key=_shortest_first)

    def _examine(self, line: Line) -> Start | None:
        """Propose a start for the line's head, or put the line to sleep."""
        pool, bars = self._pool, line.bars
        if bars is not None and any_reached(bars):
            # A search for victims costs far more than finding the next obstacle.
            bars = bars_to_start(pool, line) if line.may_evict else None
        if bars is None:
            start = propose(pool, line.head, line.plan, line.may_evict)
            if start is not None and self._reservations is not None:
                start = self._reservations.allow(line, start)
            if start is not None:
                return start
            bars = bars_to_start(pool, line)
        if bars is None:
            self._agenda.keep_restless(line)
        else:
            self._agenda.park(line, bars)
        return None


def _first_unasked(entries: list[Entry], asked: dict[Queue, Start | None], last: Entry) -> Entry | None:
    for index in range(bisect_right(entries, last), len(entries)):
        if entries[index][3].queue not in asked:
            return entries[index]
    return None


def _merged(awake: list[Place], gated: Iterator[Place]) -> Iterator[Line]:
    """`awake` loses each line that fails while this runs."""
    last: Place | None = None
    upcoming = next(gated, None)
    while True:
        index = 0 if last is None else bisect_right(awake, last)
        if upcoming is not None and (index == len(awake) or upcoming < awake[index]):
            last = upcoming
            yield last[2]
            upcoming = next(gated, None)
        elif index < len(awake):
            last = awake[index]
            yield last[2]
        else:
            return


def _better(best: Start | None, start: Start | None) -> Start | None:
    return start if start is not None and (best is None or start.key < best.key) else best


def _key(start: Start) -> tuple[int, int, int]:
    return start.key


def _shortest_first(line: Line) -> tuple[int, int, int]:
    head = line.head
    return -head.priority, UNKNOWN_END if head.estimate is None else head.estimate, head.arrival
