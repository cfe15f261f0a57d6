"""Dominant shares, exact: how far a queue is past its guarantee, for its weight."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Final, TypeAlias

from pipeline.core.model.accounts import NO_FLAVOR
from pipeline.core.model.queues import Queue
from pipeline.core.model.resources import Resources

Share: TypeAlias = int
"""A fraction in fixed point, with enough bits that two different shares never round to the same value."""

NO_SHARE: Final[Share] = 0
_BITS: Final = 256
_WEIGHTLESS: Final = 1 << 2 * _BITS  # a borrower of weight zero outranks every other share


@lru_cache(maxsize=1024)
def _ratio(weight: float) -> tuple[int, int]:
    return Fraction(str(weight)).as_integer_ratio()


def weighted_share(queue: Queue, amounts: Resources, total: Resources) -> Share:
    """Resources of which there is no total do not count."""
    part, whole = 0, 1
    for resource, amount in amounts.items():
        size = total.get(resource, 0)
        if size and amount * whole > part * size:
            part, whole = amount, size
    if not part:
        return NO_SHARE
    numerator, denominator = _ratio(queue.settings.weight)
    if not numerator:
        return _WEIGHTLESS + (part << _BITS) // whole
    return (part * denominator << _BITS) // (whole * numerator)


def share(queue: Queue, cluster: Resources) -> Share:
    """Use without a quota is all borrowed, and is measured against the `cluster`."""
    borrowed: Resources = {}
    unquoted: Resources = {}
    for (flavor, resource), account in queue.accounts.items():
        if flavor == NO_FLAVOR:
            if account.used:
                unquoted[resource] = account.used
        elif account.used > account.quota:
            borrowed[resource] = borrowed.get(resource, 0) + account.used - account.quota
    own = weighted_share(queue, borrowed, queue.parent.lendable) if queue.parent else NO_SHARE
    return max(own, weighted_share(queue, unquoted, cluster)) if unquoted else own


def with_margin(own: Share, percent: int, halvings: int) -> Share:
    """The mark of weight zero is not scaled, or no such borrower could exceed another by the margin."""
    return own + (own % _WEIGHTLESS * percent // 100 >> halvings)


def borrows_anything(queue: Queue) -> bool:
    return any(account.used > account.quota for account in queue.accounts.values())


class ShareRanking:
    """Each parent's children in ascending order of share. It follows real usage, and ignores simulations."""

    def __init__(self) -> None:
        self._children: dict[Queue | None, list[tuple[Share, str, Queue]]] = {}
        self._shares: dict[Queue, Share] = {}
        self.on_usage: Callable[[Queue], None] | None = None  # told of each leaf whose usage has changed

    def children(self, parent: Queue | None) -> list[tuple[Share, str, Queue]]:
        return self._children.get(parent, [])

    def share(self, queue: Queue) -> Share:
        return self._shares.get(queue, NO_SHARE)

    def rebuild(self, queues: Iterable[Queue], cluster: Resources) -> None:
        self._children, self._shares = {}, {}
        for parent in queues:
            for queue in parent.branches if parent.parent else [parent, *parent.branches]:
                own = self._shares[queue] = share(queue, cluster)
                insort(self._children.setdefault(queue.parent, []), (own, queue.name, queue))

    def usage_changed(self, leaf: Queue, cluster: Resources) -> None:
        if self.on_usage is not None:
            self.on_usage(leaf)
        for queue in leaf.path if self._shares else ():
            old = self._shares.get(queue)
            if old is not None and (new := share(queue, cluster)) != old:
                siblings, self._shares[queue] = self._children[queue.parent], new
                del siblings[bisect_left(siblings, (old, queue.name))]
                insort(siblings, (new, queue.name, queue))
