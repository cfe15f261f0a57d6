"""Who starts next. Each queue nominates its first workload that can start, and the best nominee wins."""

from bisect import bisect_right

from pipeline.core.admission.bids import Start
from pipeline.core.admission.obstacles import bars_to_own, bars_to_start
from pipeline.core.admission.proposals import propose
from pipeline.core.ordering.agenda import QueueLines
from pipeline.core.ordering.gates import Gate
from pipeline.core.ordering.lines import Entry, Line
from pipeline.core.ordering.reservations import Reservations, is_due
from pipeline.core.ordering.tournament import fairest
from pipeline.core.pool import UNKNOWN_END, Pool
from pipeline.core.quota.tree import Queue


def next_start(pool: Pool) -> Start | None:
    agenda = pool.agenda
    gates = agenda.open_gates()
    if not gates and not agenda.awake:
        return None
    reservations = Reservations(pool) if pool.tree.reserving else None
    if pool.config.fair_sharing or pool.history.half_life:
        queues = dict.fromkeys(entry[3].queue for entry in agenda.awake)
        queues.update(dict.fromkeys(queue for gate in gates for queue in gate.by_queue))
        starts = [start for queue in queues if (start := _nominee(pool, queue, gates, reservations))]
        return fairest(pool, starts) if starts else None

    # An entry is the best that its line could do, so most queues need not be asked at all.
    best: Start | None = None
    asked: list[Queue] = []
    last: Entry | None = None
    while True:
        last = _next_entry(agenda.awake, gates, asked, last)
        if last is None or (best is not None and best.key < last[:3]):
            return best
        queue = last[3].queue
        start = _nominee(pool, queue, gates, reservations)
        if start is not None:
            if start.key == last[:3]:
                return start
            if start.level:
                _note_who_must_borrow(pool, queue)
            if best is None or start.key < best.key:
                best = start
        asked.append(queue)


def _next_entry(awake: list[Entry], gates: list[Gate], asked: list[Queue], last: Entry | None) -> Entry | None:
    index = 0 if last is None else bisect_right(awake, last)
    while index < len(awake) and awake[index][3].queue in asked:
        index += 1
    best = awake[index] if index < len(awake) else None
    for gate in gates:
        if gate.entries and (best is None or gate.entries[0] < best):
            best = gate.entries[0]
    return best


def _note_who_must_borrow(pool: Pool, queue: Queue) -> None:
    for _, _, line in list(pool.agenda.queues[queue].awake):
        if (
            line.entry is not None
            and not line.entry[1]
            and not line.may_evict
            and bars_to_own(line.plan, False)
        ):
            pool.agenda.wake(line, level=1)


def _nominee(pool: Pool, queue: Queue, gates: list[Gate], reservations: Reservations | None) -> Start | None:
    agenda = pool.agenda
    for gate in gates:
        if queue in gate.by_queue:
            for line in list(gate.by_queue[queue]):
                agenda.wake(line)
    lines = agenda.queues[queue]
    if lines.has_head:
        for line in _behind_a_head(pool, lines):
            if start := _examine(pool, line, reservations):
                return start
    while lines.awake:
        if start := _examine(pool, lines.awake[0][2], reservations):
            return start
    return None


def _behind_a_head(pool: Pool, lines: QueueLines) -> list[Line]:
    """The awake lines in the order that they get their turn, where that is not the queue's own."""
    head = lines.in_order[0][2]
    first = [head] if head.entry is not None else []
    if lines.strict:
        for _, _, line in list(lines.awake):
            if line is not head:
                pool.agenda.dismiss(line)
        return first
    if head.queue.settings.backfill == "shortest-first" and is_due(pool, head.head):
        return first + sorted((line for _, _, line in lines.awake if line is not head), key=_shortest_first)
    return []


def _shortest_first(line: Line) -> tuple[int, int, int]:
    head = line.head
    return -head.priority, UNKNOWN_END if head.estimate is None else head.estimate, head.arrival


def _examine(pool: Pool, line: Line, reservations: Reservations | None) -> Start | None:
    """Propose a start for the line's head, or put the line to sleep."""
    bars = line.bars
    if bars is None or any(gauge.reading(threshold) >= threshold for gauge, threshold in bars):
        start = propose(pool, line.head, line.plan, line.may_evict)
        if start is not None and reservations is not None:
            start = reservations.allow(line, start)
        if start is not None:
            return start
        bars = bars_to_start(pool, line)
    if bars is None:
        pool.agenda.keep_restless(line)
    else:
        pool.agenda.park(line, bars, bars_to_own(line.plan, False))
    return None
