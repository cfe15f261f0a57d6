"""The search for fixes: add changes until the workload starts, remove what is not needed, and compare."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Final, NamedTuple

from pipeline.explain.answers import Fix
from pipeline.explain.budget import Budget, OutOfTimeError
from pipeline.explain.fixes import capacity, policy, timing, workloads
from pipeline.explain.fixes.alternatives import smaller_alternative
from pipeline.explain.fixes.attempts import AttemptResult, Remedy
from pipeline.explain.fixes.changes import Change, Changes, event_change, size_of
from pipeline.explain.fixes.endings import endings
from pipeline.explain.fixes.what_if import WhatIfRunner
from pipeline.explain.snapshot import Snapshot
from topics.events import WorkloadChanged

_MOST_ROUNDS: Final = 14
_MOST_STALLED_ROUNDS: Final = 3
_MOST_MOVES: Final = 4
_MOST_FIXES: Final = 6
_MOST_FLAVORS_RANKED: Final = 32
_MOST_FLAVORS_TRIED: Final = 8

_OVERTAKING: Final = (workloads.higher_priority, workloads.held_competitors)
_ELIGIBILITY: Final = (workloads.lifted_holds, timing.met_dependencies)
_ROOM: Final = (capacity.repaired_nodes, capacity.more_nodes, timing.removed_windows)
_MORE_RESOURCES: Final = (
    *(policy.more_borrowing, policy.more_quota, *_ROOM),
    *(capacity.more_containers, workloads.confirmed_stops, endings),
)
_PAIRS: Final = tuple((first, second) for first in (policy.more_quota, endings) for second in _ROOM)
_EVERYTHING: Final = (policy.more_quota, *_ROOM, capacity.more_containers, endings, *_OVERTAKING)


def find_fixes(snapshot: Snapshot, name: str, seconds: float) -> tuple[list[Fix], bool]:
    """The fixes, smallest first, and whether there was time to try every kind."""
    search = _Search(snapshot, name, Budget(seconds))
    try:
        search.run()
        search.compare()
    except OutOfTimeError:
        return search.fixes(), False
    return search.fixes(), True


class _FlavorChoice(NamedTuple):
    estimate: tuple[int, float]
    """The size of the first changes that are proposed for it. A whole fix is seldom smaller."""
    left_out: frozenset[str]


class _Untried(NamedTuple):
    """The other flavors in which the remedies of a fix could be applied."""

    fix: Fix
    remedies: Sequence[Remedy]
    base: Changes
    attempt: AttemptResult
    choices: Sequence[_FlavorChoice]


class _Search:
    def __init__(self, snapshot: Snapshot, name: str, budget: Budget) -> None:
        self._name = name
        self._budget = budget
        self._runner = WhatIfRunner(snapshot, name, budget)
        self._found: list[tuple[Changes, Fix]] = []
        self._untried: list[_Untried] = []

    def fixes(self) -> list[Fix]:
        needed = [
            ((not fix.minimal, size_of(changes)[0]), fix)
            for changes, fix in self._found
            if not any(other is not changes and _is_within(other, changes) for other, _ in self._found)
        ]
        return [fix for _, fix in sorted(needed, key=lambda each: each[0])[:_MOST_FIXES]]

    def run(self) -> None:
        first = self._runner.attempt({})
        if first is True:  # it can start by now, but no event has triggered a scheduling cycle
            trigger = event_change(
                "send any event, so that it is looked at again", None, WorkloadChanged(workload=self._name)
            )
            self._keep({trigger: 1}, minimal=True)
            return
        base, attempt = self._grow(_ELIGIBILITY, {}, first)
        if isinstance(attempt, AttemptResult):
            self._try([timing.shorter_run], base, attempt)
        base, attempt = self._grow([timing.reopened_pool, *_ELIGIBILITY], base, attempt)
        if not isinstance(attempt, AttemptResult):
            if attempt:
                self._minimize(base)
            return
        for remedy in (workloads.eviction_now, workloads.shorter_estimate, workloads.higher_priority):
            self._try([remedy], base, attempt)
        # New quota or capacity goes first to the workloads ahead. Overtaking them as well makes the fix
        # smaller and quicker to find, so the same remedies are tried without overtaking only at the end.
        resource_fixes: dict[tuple[Remedy, ...], Fix] = {}
        for remedies in (*((remedy,) for remedy in _MORE_RESOURCES), *_PAIRS):
            is_new = not any((remedy,) in resource_fixes for remedy in remedies)
            applies = is_new and any(any(remedy(attempt)) for remedy in remedies)
            if applies and (fix := self._try([*remedies, *_OVERTAKING], base, attempt)):
                resource_fixes[remedies] = fix
        self._try([workloads.held_competitors], base, attempt)
        possible_moves = [] if attempt.workload.run else workloads.moves(attempt)[:_MOST_MOVES]
        moves = [{**base, move: 1} for move in possible_moves]
        if moved := next(filter(self._runner.works, moves), None):
            self._minimize(moved)
        for start in (base, *moves):
            if not self._found:
                self._try(_EVERYTHING, start, self._runner.attempt(start))
        for kinds, fix in resource_fixes.items():
            if any(type(event) is WorkloadChanged for event in fix.events):
                self._try(kinds, base, attempt)

    def compare(self) -> None:
        """Replace each fix by the smallest of its kind. It comes last, so that other kinds get time first."""
        for fix, remedies, base, attempt, choices in self._untried:
            for choice in choices:
                size = next((size_of(changes) for changes, each in self._found if each is fix), None)
                if size is not None and choice.estimate < size:
                    changes, result = self._grow(remedies, base, attempt, choice.left_out)
                    fix = self._prefer(changes, fix) if result is True else fix
        for changes, fix in list(self._found):
            while smaller := smaller_alternative(self._runner, changes):
                if (better := self._prefer(smaller, fix)) is fix:
                    break
                changes, fix = next(found for found in self._found if found[1] is better)

    def _prefer(self, changes: Changes, fix: Fix) -> Fix:
        """Keep `changes` in place of `fix`, if they shrink to something smaller."""
        changes, minimal = self._shrink(changes)
        for index, (former, each) in enumerate(self._found):
            if (
                each is fix
                and size_of(changes) < size_of(former)
                and (better := self._keep(changes, minimal=minimal))
            ):
                del self._found[index]
                return better
        return fix

    def _try(self, remedies: Sequence[Remedy], base: Changes, attempt: AttemptResult | bool) -> Fix | None:
        """In the flavor that seems to lack the least or, if that fails, in all of them at once."""
        choices = _flavor_choices(remedies, base, attempt) if isinstance(attempt, AttemptResult) else []
        for left_out in (*(choice.left_out for choice in choices[:1]), ()):
            changes, result = self._grow(remedies, base, attempt, left_out)
            if result is True and (fix := self._minimize(changes)):
                if isinstance(attempt, AttemptResult):
                    self._untried.append(_Untried(fix, remedies, base, attempt, choices[1:]))
                return fix
        return None

    def _grow(
        self,
        remedies: Sequence[Remedy],
        base: Changes,
        attempt: AttemptResult | bool,
        left_out: Collection[str] = (),
    ) -> tuple[Changes, AttemptResult | bool]:
        """Add the remedies' proposals to `base`, round by round, until it starts or they have no more."""
        changes = dict(base)
        seen: Counter[frozenset[str]] = Counter()
        stalled: Counter[tuple[frozenset[str], int]] = Counter()
        while isinstance(attempt, AttemptResult) and seen.total() < _MOST_ROUNDS:
            attempt = attempt.without_flavors(left_out)
            codes = frozenset(obstacle.reason.code for obstacle in attempt.obstacles)
            proposals = _proposals(remedies, replace(attempt, scale=2 ** seen[codes]), changes)
            stalled[codes, attempt.starts] += 1
            # Larger amounts have started nothing more.
            if stalled[codes, attempt.starts] > _MOST_STALLED_ROUNDS:
                proposals = {change: size for change, size in proposals.items() if not change.step}
            if not proposals:
                break
            seen[codes] += 1
            changes |= {change: changes.get(change, 0) + size for change, size in proposals.items()}
            attempt = self._runner.attempt(changes)
        return changes, attempt

    def _minimize(self, changes: Changes) -> Fix | None:
        changes, minimal = self._shrink(changes)
        return self._keep(changes, minimal=minimal)

    def _shrink(self, changes: Changes) -> tuple[Changes, bool]:
        """Shrink a working fix, in at most a third of the time left, so that other kinds are tried too."""
        self._runner.budget = Budget(self._budget.left() / 3)
        minimal = True
        try:
            for smaller in _smaller(dict(changes), self._runner.works):
                changes = smaller
        except OutOfTimeError:
            minimal = False
        self._runner.budget = self._budget
        return changes, minimal

    def _keep(self, changes: Changes, *, minimal: bool) -> Fix | None:
        fix = next((fix for other, fix in self._found if other == changes), None)
        if fix is None and (fix := self._runner.verify(changes, minimal=minimal)):
            self._found.append((changes, fix))
        return fix


def _flavor_choices(remedies: Sequence[Remedy], base: Changes, attempt: AttemptResult) -> list[_FlavorChoice]:
    """Each way to take one flavor of each resource group, the most promising first."""
    refused = {reason.flavor for workload, reason in attempt.obstacles if workload is attempt.workload}
    refused.discard(None)
    if len(refused) < 2:
        return []
    usable = refused.intersection(attempt.pool.usable_flavors(attempt.workload))
    groups: dict[frozenset[str], list[str]] = {}
    for entry in next(
        (level.settings.quotas for level in attempt.workload.queue.path if level.settings.quotas), ()
    ):
        if entry.flavor in usable:
            groups.setdefault(frozenset(entry.resources), []).append(entry.flavor)
    own = [remedy for remedy in remedies if remedy not in _OVERTAKING]
    choices = []
    for chosen in islice(product(*groups.values()), _MOST_FLAVORS_RANKED) if groups else ():
        left_out = frozenset(filter(None, refused.difference(chosen)))
        if proposals := _proposals(own, attempt.without_flavors(left_out), base) if left_out else None:
            choices.append(_FlavorChoice(size_of({**base, **proposals}), left_out))
    return sorted(choices, key=lambda choice: choice.estimate)[:_MOST_FLAVORS_TRIED]


def _proposals(remedies: Sequence[Remedy], attempt: AttemptResult, made: Changes) -> dict[Change, int]:
    """The next changes to add. Holding other workloads is the last resort, after a higher priority."""
    proposals: dict[Change, int] = {}
    for remedy in remedies:
        if (
            remedy is workloads.held_competitors
            and workloads.higher_priority in remedies
            and attempt.scale == 1
        ):
            continue
        for change, size in remedy(attempt):
            if change.step or change not in made:
                proposals[change] = max(size, proposals.get(change, 0)) if change.step else 1
    if not proposals and attempt.scale == 1 and workloads.held_competitors in remedies:
        return _proposals([workloads.held_competitors], replace(attempt, scale=2), made)
    return proposals


def _is_within(small: Changes, large: Changes) -> bool:
    return all(size <= large.get(change, 0) for change, size in small.items())


def _smaller(changes: dict[Change, int], works: Callable[[Changes], bool]) -> Iterator[Changes]:
    """Delta debugging: yield ever smaller sets that work, until no change can be dropped or reduced."""
    before = None
    while before != changes:
        before = changes
        chunk = len(changes)
        while chunk > 1:
            chunk = (chunk + 1) // 2
            order = list(changes)
            for first in range(0, len(order), chunk):
                left_out = set(order[first : first + chunk])
                rest = {change: size for change, size in changes.items() if change not in left_out}
                if rest and works(rest):
                    yield (changes := rest)
        for change in [change for change in changes if change.step]:
            size = changes[change]
            # Bisect the size. Try one step less first, because the size is often exactly the shortfall.
            spare, too_many, steps = 0, -(-size // change.step), 1
            while spare < steps < too_many:
                less = changes | {change: size - steps * change.step}
                if works(less):
                    spare = steps
                    yield (changes := less)
                else:
                    too_many = steps
                steps = (spare + too_many) // 2
