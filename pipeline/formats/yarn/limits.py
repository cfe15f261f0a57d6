"""User limits, application limits and the order of siblings."""

from fractions import Fraction
from typing import Final

from msgspec.structs import replace

from pipeline.formats.yarn.checks import minimum_user_percent
from pipeline.formats.yarn.hierarchy import NO_LABEL, Hierarchy, YarnQueue
from pipeline.formats.yarn.properties import parse_number
from topics.config import Queue, UserShare
from topics.quantities import Quantity

_DEFAULT_APPLICATIONS: Final = 10_000
_LARGEST_COUNT: Final = 2**31


class Limits:
    def __init__(self, tree: Hierarchy) -> None:
        self._tree = tree
        self._properties = tree.properties
        self._step: dict[str, Quantity] = {"memory": f"{self._minimum_allocation('mb', 1024)}Mi"}
        cores = self._minimum_allocation("vcores", 1)
        if tree.dominant:
            self._step |= {"cpu": cores, "gpu": 1}
        self._parts = {
            (child, label): part
            for parent in tree
            for label in parent.capacities
            for child, part in _parts_of(parent, label).items()
        }
        self._tiers = {child: tier for parent in tree for child, tier in self._tiers_under(parent).items()}
        self._weights = {child: weight for parent in tree for child, weight in _weights_under(parent).items()}

    def apply(self, queue: YarnQueue, translated: Queue) -> Queue:
        running = self._properties.number(queue.key("max-parallel-apps"), "max-parallel-apps")
        translated = replace(
            translated,
            tier=self._tiers.get(queue, 0),
            weight=self._weights.get(queue, 1),
            max_running=None if running is None else _count(running),
        )
        return self._for_leaf(queue, translated) if queue.is_leaf else translated

    def _minimum_allocation(self, unit: str, default: int) -> int:
        name = f"yarn.scheduler.minimum-allocation-{unit}"
        amount = parse_number(self._properties.foreign.pop(name, str(default)))
        if amount is None or amount < 1:
            self._properties.findings.refuse(f"{name} must be a number of at least 1")
            return default
        return int(amount)

    def _tiers_under(self, parent: YarnQueue) -> dict[YarnQueue, int]:
        key = parent.key("ordering-policy")
        policy = (self._properties.text(key, honour=False) or "").strip()
        if policy in ("fifo", "utilization", "priority-utilization"):
            self._properties.text(key)
        if policy != "priority-utilization":
            return {}
        priorities = {child: self._properties.number(child.key("priority")) or 0 for child in parent.children}
        ranks = {priority: rank for rank, priority in enumerate(sorted(set(priorities.values()), reverse=True))}
        return {child: ranks[priority] for child, priority in priorities.items()}

    def _for_leaf(self, queue: YarnQueue, translated: Queue) -> Queue:
        percent = minimum_user_percent(self._properties, queue)
        written = self._properties.number(queue.key("user-limit-factor"), "user-limit-factor")
        factor = Fraction(1) if written is None else None if written < 0 else written
        most = self._applications(queue)
        per_user = most if factor is None else min(most, int(most * percent / 100 * factor))
        share = UserShare(
            minimum_percent=float(percent),
            factor=None if factor is None else float(factor),
            weights={user: float(weight) for user, weight in queue.user_weights.items()},
            step=self._step,
        )
        return replace(
            translated,
            user_share=share,
            max_workloads=most,
            max_workloads_per_user=per_user if per_user < most else None,
        )

    def _applications(self, queue: YarnQueue) -> int:
        own = self._properties.number(queue.key("maximum-applications"))
        base = self._properties.number("maximum-applications")
        each = self._properties.number("global-queue-max-application") or Fraction(0)
        if own is not None and own >= 0:
            return _count(own)
        base = Fraction(_DEFAULT_APPLICATIONS) if base is None else base
        if each > 0:
            base = min(base, each)
            if not queue.capacity(NO_LABEL).is_absolute:
                return _count(base)
        return _count(base * max(self._share(queue, label) for label in queue.capacities))

    def _share(self, queue: YarnQueue, label: str) -> Fraction:
        """The queue's part of the partition. Where that depends on the nodes, it errs high."""
        if queue.parent is None:
            return Fraction(1)
        part = self._parts.get((queue, label), Fraction(0))
        if part is None:
            self._properties.findings.warn(
                "maximum-applications is not scaled by absolute capacities; set it on each leaf"
            )
        return self._share(queue.parent, label) * (1 if part is None else part)


def _count(number: Fraction) -> int:
    return min(max(int(number), 0), _LARGEST_COUNT)


def _parts_of(parent: YarnQueue, label: str) -> dict[YarnQueue, Fraction | None]:
    """Each child's part of the parent's memory, or None if it is an amount."""
    terms = [(child, child.capacity(label).term("memory")) for child in parent.children]
    rest = max(0, 100 - sum(term.value for _, term in terms if term.kind == "percent"))
    weights = sum(term.value for _, term in terms if term.kind == "weight") or 1
    parts: dict[YarnQueue, Fraction | None] = {}
    for child, term in terms:
        if term.kind == "amount":
            parts[child] = None if term.value else Fraction(0)
        else:
            parts[child] = Fraction(term.value, 100) * (Fraction(rest, weights) if term.kind == "weight" else 1)
    return parts


def _weights_under(parent: YarnQueue) -> dict[YarnQueue, float]:
    """YARN serves the sibling that uses least for its capacity: fair sharing, weighted by capacity."""
    terms = {child: child.capacity(NO_LABEL).term("memory") for child in parent.children}
    if len({term.kind for term in terms.values() if term.value}) != 1:
        return {}
    total = sum(term.value for term in terms.values())
    return {child: round(float(100 * term.value / total), 6) for child, term in terms.items()}
