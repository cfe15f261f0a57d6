"""Comparing a fix with the others of its kind, smallest first, for a bounded number of steps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from math import comb
from typing import Final

from pipeline.explain.fixes import capacity, endings
from pipeline.explain.fixes.attempts import AttemptResult
from pipeline.explain.fixes.changes import Change, Changes, Kind
from pipeline.explain.fixes.what_if import WhatIfRunner
from topics.config import Preemption

STEPS: Final = 20_000
"""For each kind of part in a fix. A step is about the work of restoring one row."""
_STEPS_OF_A_RUN: Final = 40  # beside its rows
_PARTS: Final[dict[Kind, Callable[[AttemptResult], list[Change]]]] = {
    "ending": endings.every_ending,
    "repair": capacity.every_repair,
    "nodes": capacity.every_new_node,
}


def smaller_alternative(runner: WhatIfRunner, changes: Changes) -> Changes | None:
    """A fix that works with fewer endings, repairs or new nodes, and is otherwise the same."""
    for kind, every_part in _PARTS.items():
        size = sum(size for change, size in changes.items() if change.kind == kind)
        search = _Search(runner, {change: size for change, size in changes.items() if change.kind != kind})
        if size > 1 and search.can_run(2) and isinstance(attempt := runner.attempt(search.rest), AttemptResult):
            parts = every_part(attempt)
            find = {"ending": search.of_endings, "repair": search.of_sets, "nodes": search.of_nodes}[kind]
            if (found := find(attempt, parts, size)) is not None:
                return found
    return None


class _Search:
    def __init__(self, runner: WhatIfRunner, rest: Changes) -> None:
        self.rest = rest
        self._runner = runner
        self._steps = STEPS
        self._run_steps = _STEPS_OF_A_RUN + runner.rows

    def can_run(self, times: int) -> bool:
        return times * self._run_steps <= self._steps

    def _first_that_works(self, choices: Iterator[Sequence[Change]]) -> Changes | None:
        for chosen in choices:
            if not self.can_run(1):
                return None
            self._steps -= self._run_steps
            if self._runner.works(changes := {**self.rest, **Counter(chosen)}):
                return changes
        return None

    def _sets(self, parts: list[Change], below: int, steps_each: int) -> Iterator[Sequence[Change]]:
        """By size, up to the first size that has too many to try them all."""
        for size in range(1, below):
            if comb(len(parts), size) * steps_each > self._steps:
                return
            yield from combinations(parts, size)

    def of_sets(self, attempt: AttemptResult, parts: list[Change], below: int) -> Changes | None:
        return self._first_that_works(self._sets(parts, below, self._run_steps))

    def of_nodes(self, attempt: AttemptResult, parts: list[Change], below: int) -> Changes | None:
        def choices() -> Iterator[Sequence[Change]]:
            yield from ([part] * (below - 1) for part in parts)
            for size in range(1, below):
                if not self.can_run(comb(len(parts) + size - 1, size)):
                    return
                yield from combinations_with_replacement(parts, size)

        return self._first_that_works(choices()) if parts else None

    def of_endings(self, attempt: AttemptResult, parts: list[Change], below: int) -> Changes | None:
        """The fit check rules out most sets at a fraction of the cost of a run, but it knows no evictions."""
        pool, workload = attempt.pool, attempt.workload
        steps = 2 + (len(pool.nodes) + workload.shape.size) // 8

        def fits(chosen: Sequence[Change]) -> bool:
            self._runner.budget.check()
            self._steps -= steps
            return pool.fits_without(workload, [pool.workloads[change.subject or ""] for change in chosen])

        if workload.run is not None:
            return self.of_sets(attempt, parts, below)
        found = self._first_that_works(filter(fits, self._sets(parts, below, steps)))
        may_evict = workload.submission.preempts and workload.queue.settings.preemption != Preemption()
        return self.of_sets(attempt, parts, below) if found is None and may_evict else found
