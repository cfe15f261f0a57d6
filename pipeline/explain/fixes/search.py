"""The search: apply remedies until the workload starts, then take away all that it can do without."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Final

from pipeline.explain.answers import Fix
from pipeline.explain.budget import Budget
from pipeline.explain.fixes import capacity, policy, work
from pipeline.explain.fixes.bench import Bench, OutOfTimeError
from pipeline.explain.fixes.changes import Change, Changes, sending
from pipeline.explain.fixes.scene import Remedy, Scene
from pipeline.explain.moment import Moment
from topics.events import WorkloadChanged

_MOST_ROUNDS: Final = 14
_MOST_IN_VAIN: Final = 3
_MOST_MOVES: Final = 4
_MOST_FIXES: Final = 6

_TO_GET_AHEAD: Final = (work.higher_priority, work.held_rivals)
_ROOM: Final = (capacity.mended_nodes, capacity.more_nodes)
_SUPPLIES: Final = (
    *(policy.more_borrowing, policy.more_quota, *_ROOM),
    *(capacity.more_containers, work.confirmed_stops, work.endings),
)
_PAIRS: Final = tuple((first, second) for first in (policy.more_quota, work.endings) for second in _ROOM)
_EVERYTHING: Final = (policy.more_quota, *_ROOM, capacity.more_containers, work.endings, *_TO_GET_AHEAD)


def find_fixes(moment: Moment, name: str, seconds: float) -> tuple[list[Fix], bool]:
    """The smallest first, and whether there was time to try every kind."""
    search = _Search(moment, name, Budget(seconds))
    try:
        search.run()
    except OutOfTimeError:
        return search.fixes(), False
    return search.fixes(), True


class _Search:
    def __init__(self, moment: Moment, name: str, budget: Budget) -> None:
        self._name = name
        self._budget = budget
        self._bench = Bench(moment, name, budget)
        self._found: list[tuple[Changes, Fix]] = []

    def fixes(self) -> list[Fix]:
        needed = [
            ((not fix.minimal, len(changes)), fix)
            for changes, fix in self._found
            if not any(other is not changes and _is_within(other, changes) for other, _ in self._found)
        ]
        return [fix for _, fix in sorted(needed, key=lambda each: each[0])[:_MOST_FIXES]]

    def run(self) -> None:
        first = self._bench.attempt({})
        if first is True:  # time alone has opened the way, and only an event begins a cycle
            nudge = sending(
                "send any event, so that it is looked at again", None, WorkloadChanged(workload=self._name)
            )
            self._keep({nudge: 1}, minimal=True)
            return
        base, scene = self._grow([work.lifted_holds], {}, first)
        if not isinstance(scene, Scene):
            if scene:
                self._settle(base)
            return
        for remedy in (work.shorter_estimate, work.higher_priority):
            self._try([remedy], base, scene)
        # What is supplied goes to those ahead first. Passing them takes less of it, and is quicker to find.
        supplies: dict[tuple[Remedy, ...], Fix] = {}
        for remedies in (*((remedy,) for remedy in _SUPPLIES), *_PAIRS):
            is_new = not any((remedy,) in supplies for remedy in remedies)
            applies = is_new and any(any(remedy(scene)) for remedy in remedies)
            if applies and (fix := self._try([*remedies, *_TO_GET_AHEAD], base, scene)):
                supplies[remedies] = fix
        self._try([work.held_rivals], base, scene)
        moves = (
            [{**base, move: 1} for move in work.moves(scene)[:_MOST_MOVES]] if not scene.workload.run else []
        )
        if moved := next(filter(self._bench.works, moves), None):
            self._settle(moved)
        for start in (base, *moves):
            if not self._found:
                self._try(_EVERYTHING, start, self._bench.attempt(start))
        for supply, fix in supplies.items():
            if any(type(event) is WorkloadChanged for event in fix.events):
                self._try(supply, base, scene)

    def _try(self, remedies: Sequence[Remedy], base: Changes, scene: Scene | bool) -> Fix | None:
        changes, result = self._grow(remedies, base, scene)
        return self._settle(changes) if result is True else None

    def _grow(
        self, remedies: Sequence[Remedy], base: Changes, scene: Scene | bool
    ) -> tuple[Changes, Scene | bool]:
        changes = dict(base)
        met: Counter[frozenset[str]] = Counter()
        in_vain: Counter[tuple[frozenset[str], int]] = Counter()
        while isinstance(scene, Scene) and met.total() < _MOST_ROUNDS:
            codes = frozenset(obstacle.reason.code for obstacle in scene.obstacles)
            offers = _offers(remedies, replace(scene, boldness=2 ** met[codes]), changes)
            in_vain[codes, scene.starts] += 1
            if in_vain[codes, scene.starts] > _MOST_IN_VAIN:  # amounts have no end, and more starts nobody
                offers = {change: size for change, size in offers.items() if not change.step}
            if not offers:
                break
            met[codes] += 1
            changes |= {change: changes.get(change, 0) + size for change, size in offers.items()}
            scene = self._bench.attempt(changes)
        return changes, scene

    def _settle(self, changes: Changes) -> Fix | None:
        """One fix may take a third of the time that is left, so that other kinds have their turn."""
        self._bench.budget = Budget(self._budget.left() / 3)
        minimal = True
        try:
            for smaller in _smaller(dict(changes), self._bench.works):
                changes = smaller
        except OutOfTimeError:
            minimal = False
        self._bench.budget = self._budget
        return self._keep(changes, minimal=minimal)

    def _keep(self, changes: Changes, *, minimal: bool) -> Fix | None:
        fix = next((fix for other, fix in self._found if other == changes), None)
        if fix is None and (fix := self._bench.prove(changes, minimal=minimal)):
            self._found.append((changes, fix))
        return fix


def _offers(remedies: Sequence[Remedy], scene: Scene, made: Changes) -> dict[Change, int]:
    """Holding other people's work is the last resort, so it waits while a priority is still to be tried."""
    offers: dict[Change, int] = {}
    for remedy in remedies:
        if remedy is work.held_rivals and work.higher_priority in remedies and scene.boldness == 1:
            continue
        for change, size in remedy(scene):
            if change.step or change not in made:
                offers[change] = max(size, offers.get(change, 0)) if change.step else 1
    if not offers and scene.boldness == 1 and work.held_rivals in remedies:
        return _offers([work.held_rivals], replace(scene, boldness=2), made)
    return offers


def _is_within(small: Changes, large: Changes) -> bool:
    return all(size <= large.get(change, 0) for change, size in small.items())


def _smaller(changes: dict[Change, int], works: Callable[[Changes], bool]) -> Iterator[Changes]:
    """Ever smaller changes that work, until no change can be left out or be one step less."""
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
            # The size is often exactly what was missing, which one attempt shows.
            spare, too_many, steps = 0, -(-size // change.step), 1
            while spare < steps < too_many:
                less = changes | {change: size - steps * change.step}
                if works(less):
                    spare = steps
                    yield (changes := less)
                else:
                    too_many = steps
                steps = (spare + too_many) // 2
