"""In a large pool where work turns over quickly, a preemptor waits a little for cheaper victims.

There, room comes free and young work starts every few seconds, so stopping old work at once mostly wastes it.
That also evens out shares that differ a little, which evictions would only pass from queue to queue. What a
preemptor may cost doubles as it waits, so it never starves. In a quiet pool it evicts at once.
"""

from bisect import bisect_left
from typing import Final, NamedTuple

from pipeline.core.model.resources import Resources
from pipeline.core.preemption.preemptor import Preemptor
from topics.times import to_millis

SHARE_BITS: Final = 40

# The pool is busy if one in so many of its running workloads has ended within so many `preemption_interval`.
_BUSY_ONE_IN: Final = 32
_BUSY_INTERVALS: Final = 4

_INTERVALS_TO_DOUBLE: Final = 8
_URGENT_DOUBLINGS: Final = 4  # of its steps
_URGENT_ONE_IN: Final = 10
_MOST_DOUBLINGS: Final = 24  # by then no bound is left


def size_of(amounts: Resources, total: Resources) -> int:
    """A dominant share in fixed point. It is never 0, so that lost work always counts time."""
    size = 1
    for resource, amount in amounts.items():
        if whole := total.get(resource):
            size = max(size, (amount << SHARE_BITS) // whole)
    return size


class Patience(NamedTuple):
    """Past either bound, the preemptor would rather wait."""

    steps: int
    lost_work: int
    cheap: int
    """Victims that lose no more than this are taken without looking for cheaper ones."""


def doublings_of(preemptor: Preemptor) -> int | None:
    """How often its allowance has doubled. None if it need not wait at all."""
    context = preemptor.context
    search, now = context.config.search, context.now()
    if not preemptor.is_patient or search.small_pool is None or context.runs.count <= search.small_pool:
        return None  # so few runs turn over too seldom
    interval = to_millis(search.preemption_interval)
    ended = context.tombstones.time_of_latest(max(1, context.runs.count // _BUSY_ONE_IN))
    if ended is None or now - ended > _BUSY_INTERVALS * interval:
        return None
    doublings = (now - preemptor.workload.since) // (_INTERVALS_TO_DOUBLE * interval)
    return doublings if doublings < _MOST_DOUBLINGS else None


def patience_of(preemptor: Preemptor, steps: int) -> Patience | None:
    """None if it need not wait for cheaper victims."""
    context, workload, search = preemptor.context, preemptor.workload, preemptor.context.config.search
    if search.cheap_eviction is None or (doublings := doublings_of(preemptor)) is None:
        return None
    cheap = size_of(workload.shape.total, context.tree.size) * to_millis(search.cheap_eviction)
    lost = cheap << doublings
    if not _is_urgent(preemptor):
        return Patience(steps << doublings, lost, cheap)
    if search.urgent_eviction is None:
        return None
    # This does not grow with its size, since a few large workloads would then cause most of the loss.
    average = (1 << SHARE_BITS) // context.runs.count
    steps <<= max(doublings, _URGENT_DOUBLINGS)
    return Patience(steps, max(lost, average * to_millis(search.urgent_eviction)), cheap)


def _is_urgent(preemptor: Preemptor) -> bool:
    """Hardly any of its queue's work outranks it, or the queue would stay within half of its guarantee.

    Half is also the default threshold at which YARN's fair scheduler preempts.
    """
    running = preemptor.context.runs.victims[preemptor.queue]
    if _URGENT_ONE_IN * bisect_left(running, (-preemptor.workload.priority,)) <= len(running):
        return True
    return bool(preemptor.queue.quotas) and all(2 * each.used <= each.quota for each in preemptor.amounts)
