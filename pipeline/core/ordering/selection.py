"""Who starts next. Each queue nominates its first workload that can start, and the best nominee wins."""

from collections.abc import Iterable
from heapq import merge
from itertools import chain
from typing import Final, TypeAlias

from pipeline.core.admission.bids import Start
from pipeline.core.admission.obstacles import bars_to_start, beyond_guarantee
from pipeline.core.admission.proposals import certain_level, propose
from pipeline.core.gauges import Bar, any_reached
from pipeline.core.ordering.agenda import QueueLines
from pipeline.core.ordering.gates import Gate
from pipeline.core.ordering.lines import Entry, Line, Place
from pipeline.core.ordering.reservations import Reservations, is_due
from pipeline.core.ordering.rosters import Roster
from pipeline.core.ordering.tournament import fairest
from pipeline.core.pool import UNKNOWN_END, Pool
from pipeline.core.preemption.candidates import has_own_candidates
from pipeline.core.quota.accounts import Charges
from pipeline.core.quota.tree import Queue

# Most gates that a release opens close again with the next admission, so their lines are examined where
# they stand. Many gates that stay open are cheaper emptied than read at every admission.
_MANY_GATES: Final = 64
_FEW_ADMISSIONS: Final = 4
_LINES_PER_GATE: Final = 20
_NOBODY: Final = (1 << 60, 0, 0)

_Nominee: TypeAlias = tuple[int, int, int, Line, Start | None]
"""Tier, borrow level and rank. One that is certain to start, but unlikely to win, has no start yet."""


def next_start(pool: Pool, admissions: int) -> Start | None:
    """`admissions` is how many this cycle has made, which affects only the speed."""
    agenda = pool.agenda
    gates, awake = agenda.open_gates(), agenda.awake
    if not gates and len(awake.unfiled) + len(awake.filed) <= 1:
        lines = awake.unfiled or awake.filed
        if not lines:
            return None
        line = lines[0][2]
        if not pool.tree.reserving and not agenda.queues[line.queue].strict:
            return _unopposed(pool, line)
    selection = _Selection(pool, gates, admissions > _FEW_ADMISSIONS and len(gates) > _MANY_GATES)
    start = selection.fairest() if pool.goes_by_share() else selection.first()
    selection.update_agenda()
    return start


def _unopposed(pool: Pool, line: Line) -> Start | None:
    verdict = _examine(pool, line, None)
    if isinstance(verdict, Start):
        return verdict
    pool.agenda.park(line, verdict)
    return None


def _examine(pool: Pool, line: Line, reservations: Reservations | None) -> Start | list[Bar] | None:
    """A start for the line's head, or else what it waits for, if any gate can tell."""
    bars = line.bars
    if bars is not None and any_reached(bars):
        # A search for victims costs far more than finding the next obstacle.
        bars = bars_to_start(pool, line) if line.may_evict else None
    if bars is not None:
        return bars
    start = propose(pool, line.head, line.plan, line.may_evict)
    if start is not None and reservations is not None:
        start = reservations.allow(line, start)
    return start or bars_to_start(pool, line)


class _Selection:
    """It walks the agenda's lists, and so keeps what it learns until `update_agenda`."""

    def __init__(self, pool: Pool, gates: list[Gate], empties_gates: bool) -> None:
        self._pool = pool
        self._agenda = pool.agenda
        self._gates = dict.fromkeys(gates)
        self._rosters: dict[Roster, None] = dict.fromkeys([pool.agenda.awake, *gates])
        self._empties_gates = empties_gates
        self._reservations = Reservations(pool) if pool.tree.reserving else None
        self._asked: dict[Queue, None] = {}
        self._nominees: list[_Nominee] = []
        self._best = _NOBODY
        self._blocked: dict[Line, list[Bar] | None] = {}
        self._borrowing: dict[Line, Charges] = {}
        self._behind_a_head: list[Line] = []

    def update_agenda(self) -> None:
        agenda = self._agenda
        for queue in self._asked if self._empties_gates else ():
            for _, _, line in list(self._gated(queue, agenda.queues[queue])):
                agenda.wake(line)
        for line in self._behind_a_head:
            agenda.dismiss(line)
        for line, bars in self._blocked.items():
            agenda.park(line, bars)
        for line, lacked in self._borrowing.items():
            agenda.file_under(line, lacked)

    def fairest(self) -> Start | None:
        queues = {line.queue: None for _, _, line in self._agenda.awake.unfiled + self._agenda.awake.filed}
        queues.update(dict.fromkeys(queue for gate in self._gates for queue in gate.by_queue))
        for queue in queues:
            self._ask(queue)
        starts = [self._start(nominee) for nominee in self._nominees]
        return fairest(self._pool, starts) if starts else None

    def first(self) -> Start | None:
        """By tier, borrow level, priority and arrival.

        A line's entry, at the level that it might have, is the best it could do, so few queues need be asked.
        """
        self._agenda.margins.review()
        rosters = self._rosters
        self._ask_by_files()
        self._ask_in_turn(0, [roster.unfiled for roster in rosters if roster.unfiled])
        if self._best[:2] > (0, 0):
            self._ask_in_turn(
                1, [each for roster in rosters for each in (roster.filed, roster.unfiled) if each]
            )
        if not self._nominees:
            return None
        best = min(self._nominees)
        if best[1]:
            # Among borrowers, a queue goes first if later work of its own could start within its guarantee.
            rivals = sorted([nominee for nominee in self._nominees if nominee[0] == best[0]])
            best = next((rival for rival in rivals if len(rivals) > 1 and self._is_owed(rival[3].queue)), best)
        return self._start(best)

    def _ask_by_files(self) -> None:
        """Ask the queues that have come by a margin which one of their lines here lacked."""
        is_elsewhere = self._rosters.keys().isdisjoint
        margins = {margin: None for roster in self._rosters for margin in roster.margins if margin.listed}
        for tier, rank, _, file in merge(*[margin.listed for margin in margins]):
            if self._best < (tier, 0, rank):
                return
            if file.queue in self._asked or is_elsewhere(file.rosters):
                continue
            for tier, rank, line in file.entries:
                if self._best < (tier, 0, rank):
                    break
                if (line.is_awake or not is_elsewhere(line.gates)) and not self._must_borrow(line):
                    self._ask(line.queue)
                    break

    def _ask_in_turn(self, level: int, runs: list[list[Entry]]) -> None:
        asked = self._asked
        has_rivals = bool(self._gates) and len(self._agenda.queues) > 1
        for tier, rank, line in merge(*runs) if len(runs) > 1 else chain(*runs):
            if self._best < (tier, level, rank):
                return
            if line.queue not in asked and (level or not (has_rivals or asked) or not self._must_borrow(line)):
                self._ask(line.queue)

    def _must_borrow(self, line: Line) -> bool:
        if line.is_known_to_borrow():
            return True
        lacked = [] if line.may_evict and has_own_candidates(line.head) else beyond_guarantee(line.plan)
        if lacked:
            self._borrowing[line] = lacked
        return bool(lacked)

    def _is_owed(self, queue: Queue) -> bool:
        for _, _, line in self._candidates(queue):
            if line not in self._blocked and not self._must_borrow(line):
                nominee = self._nominate(line, may_win=False)
                if nominee is not None and not nominee[1]:
                    return True
        return False

    def _ask(self, queue: Queue) -> None:
        self._asked[queue] = None
        for _, _, line in self._candidates(queue):
            if line not in self._blocked and (nominee := self._nominate(line, not line.is_known_to_borrow())):
                self._nominees.append(nominee)
                self._best = min(self._best, nominee[:3])
                return

    def _nominate(self, line: Line, may_win: bool) -> _Nominee | None:
        if not may_win and self._reservations is None:
            level = certain_level(self._pool, line.head, line.plan)
            if level is not None:
                return line.queue.tier, level, line.order, line, None
        verdict = _examine(self._pool, line, self._reservations)
        if isinstance(verdict, Start):
            return line.queue.tier, verdict.level, line.order, line, verdict
        self._blocked[line] = verdict
        return None

    def _start(self, nominee: _Nominee) -> Start:
        _, _, _, line, start = nominee
        start = start or propose(self._pool, line.head, line.plan, line.may_evict)
        assert start is not None
        return start

    def _candidates(self, queue: Queue) -> Iterable[Place]:
        """The queue's lines that are awake or at an open gate, in turn. One at several gates is repeated."""
        lines = self._agenda.queues[queue]
        candidates: Iterable[Place] = lines.awake
        if self._gates:
            gated = self._gated(queue, lines)
            candidates = merge(lines.awake, gated) if lines.awake else gated
        if lines.has_head and lines.in_order:
            head = lines.in_order[0]
            shortest = queue.settings.backfill == "shortest-first" and is_due(self._pool, head[2].head)
            if lines.strict or shortest:
                return self._behind(head, lines, list(candidates))
        return candidates

    def _gated(self, queue: Queue, lines: QueueLines) -> Iterable[Place]:
        """Where many gates are open, one of the queue's first few lines is likely to be at one."""
        if len(lines.parked.items) < _LINES_PER_GATE * len(self._gates):
            return lines.parked.having(self._gates)
        return sorted([line.place for gate in self._gates for line in gate.by_queue.get(queue, ())])

    def _behind(self, head: Place, lines: QueueLines, candidates: list[Place]) -> list[Place]:
        others = [place for place in candidates if place is not head]
        first = [head] if len(others) < len(candidates) else []
        if lines.strict:
            self._behind_a_head += [line for _, _, line in others]
            return first
        return first + sorted(others, key=_shortest_first)


def _shortest_first(place: Place) -> tuple[int, int, int]:
    head = place[2].head
    return -head.priority, UNKNOWN_END if head.estimate is None else head.estimate, head.arrival
