"""The result of a failed attempt at a fix, from which remedies propose further changes."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from pipeline.core.model.workloads import Workload
from pipeline.core.queries import Queries
from pipeline.explain.budget import Budget
from pipeline.explain.fixes.changes import Change
from pipeline.explain.obstacles import Obstacle
from pipeline.explain.snapshot import Snapshot
from topics.limits import MAX_AMOUNT
from topics.quantities import parse_quantity, to_number
from topics.reasons import Reason


@dataclass(frozen=True)
class AttemptResult:
    snapshot: Snapshot
    """The pool without any change."""
    pool: Queries
    """The copy on which the changes were tried."""
    workload: Workload
    obstacles: list[Obstacle]
    competitors: list[str]
    """The workloads that started instead."""
    starts: int
    """How many admissions and matches the attempt led to."""
    budget: Budget
    """A remedy checks it in any loop that a large gang could make long."""
    scale: int = 1
    """Remedies propose this multiple of the shortfall. It doubles while the same obstacles remain."""

    def without_flavors(self, flavors: Collection[str]) -> "AttemptResult":
        """Remedies then work on the workload's other flavors."""
        kept = [
            each
            for each in self.obstacles
            if each.workload is not self.workload or each.reason.flavor not in flavors
        ]
        return replace(self, obstacles=kept)

    def with_code(self, *codes: str) -> list[Obstacle]:
        return [each for each in self.obstacles if each.reason.code in codes and can_be_written(each.reason)]


def can_be_written(reason: Reason) -> bool:
    """A gang's total can pass the largest quantity, and then no quota or limit could be set to hold it."""
    numbers = (reason.requested, reason.used, reason.limit, reason.missing) if reason.resource else ()
    return all(number is None or number <= to_number(reason.resource or "", MAX_AMOUNT) for number in numbers)


Proposals: TypeAlias = Iterator[tuple[Change, int]]
Remedy: TypeAlias = Callable[[AttemptResult], Proposals]
"""Proposes changes, each with a size, for the obstacles it handles. Any excess is trimmed later."""


def shortfall(reason: Reason) -> int:
    """How far past its quota or limit the workload would go, in thousandths or bytes (or as a count)."""

    def units(number: float | None) -> int:
        return parse_quantity(reason.resource, number or 0) if reason.resource else int(number or 0)

    if reason.missing is not None:
        # After a quota cut or an adoption, what is held past the limit must be covered too.
        return units(reason.missing) + max(0, units(reason.used) - units(reason.limit))
    return max(1, units(reason.used) + units(reason.requested or 1) - units(reason.limit))
