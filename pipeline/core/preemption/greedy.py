"""A quick search: clear the cheapest nodes, free the cheapest quota, and spare whoever is not needed.

Nodes are found through their cheapest candidates. A gang that needs one rack is tried in each such node's
rack in turn, so that the domain and the victims are chosen together.
"""

import sys
from bisect import insort
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Final

from pipeline.core.model.accounts import Account
from pipeline.core.model.nodes import Node
from pipeline.core.model.resources import bounded_by
from pipeline.core.model.workloads import Run
from pipeline.core.placement.constraints import value_of
from pipeline.core.placement.gangs import Bindings, GangMember
from pipeline.core.preemption.candidates import FREE, UNAFFORDABLE, Cost, combined, lost_work
from pipeline.core.preemption.clearing import Clearing, cheapest_clearing
from pipeline.core.preemption.patience import Patience
from pipeline.core.preemption.preemptor import holds
from pipeline.core.preemption.selection import Selection
from pipeline.core.preemption.simulation import Simulation

_NEVER: Final = 1 << 256
_COMPARED_FOR_QUOTA: Final = 32  # candidates that are sorted by cost at a time


class GreedySearch:
    def __init__(self, selection: Selection, steps: int, patience: Patience | None = None) -> None:
        """`steps` bounds the search for cheaper victims once some are found."""
        self._selection = selection
        self._preemptor = selection.preemptor
        self._candidates = selection.candidates
        self._simulation = selection.simulation
        self._cluster = selection.preemptor.context.cluster
        self._steps = steps
        self._last_step = selection.preemptor.steps + steps
        self._give_up_at = _NEVER if patience is None else selection.preemptor.steps + patience.steps
        self._cheap_enough = -1 if patience is None else patience.cheap
        self._stop_at = min(self._last_step, self._give_up_at)  # once some victims would do
        self._most_lost = _NEVER if patience is None else patience.lost_work

    def run(self) -> None:
        selection, gang = self._selection, self._preemptor.gang
        confined = [member for member in gang if selection.rights.lacks_room and _shared_labels(member)]
        if not confined:
            self._attempt({})
            return
        largest = max(confined, key=lambda member: member.count)
        labels, tried = _shared_labels(largest), set()
        for node in self._nodes(largest, [UNAFFORDABLE]):
            domain = {label: value for label in labels if (value := value_of(node, label)) is not None}
            if len(domain) == len(labels) and tuple(domain.values()) not in tried:
                tried.add(tuple(domain.values()))
                self._attempt(domain)
                if (selection.best is not None and self._preemptor.steps > self._last_step) or self._is_spent():
                    return

    def _is_spent(self) -> bool:
        self._selection.is_doubtful |= self._preemptor.placing.is_spent()
        return self._preemptor.placing.is_spent()

    def _attempt(self, domain: dict[str | None, str]) -> None:
        selection = self._selection
        # Only certain runs count against a limit, so those go first. Victims for room free quota in any case.
        bindings = self._make_room(domain) if self._free_limits() else None
        if bindings is not None and self._free_quota():
            bindings = selection.spare_the_needless(bindings)
            if lost_work(self._candidates.total(self._simulation.evicted)) <= self._most_lost:
                selection.offer(bindings)
        self._simulation.spare_all()

    def _nodes(self, member: GangMember, bound: list[Cost]) -> Iterator[Node]:
        """The nodes that could take the member, as candidates lead to them. The caller may lower `bound[0]`."""
        preemptor, request, seen = self._preemptor, member.pod_set.request, set()
        if (pinned := member.feasible.filter.pinned) is not None:
            yield from self._usable(
                [self._cluster.nodes[pinned]] if pinned in self._cluster.nodes else [], member
            )
            return
        too_dear: tuple[int, int] | None = None  # the priorities of the first that would lose too much
        for run in self._candidates.in_order():
            preemptor.steps += 1
            if preemptor.steps > (self._give_up_at if bound[0] is UNAFFORDABLE else self._stop_at):
                return
            if (cost := self._candidates.cost(run)) is None:
                continue
            if cost[0] > bound[0][0]:
                return  # the rest are all of a dearer kind
            if too_dear and (cost[0], cost[2]) > too_dear:
                return  # it waits, and does not take more urgent work because that is younger
            if cost >= bound[0]:
                continue
            if lost_work(cost) > self._most_lost:
                too_dear = too_dear or (cost[0], cost[2])
                continue
            for task in run.tasks.values():
                if task.node is not None and task.node not in seen:
                    seen.add(task.node)
                    node = self._cluster.nodes[task.node]
                    if bounded_by(request, node.usable):
                        yield from self._usable([node], member)
                    if cost >= bound[0]:
                        break  # the rest of a large gang's nodes cannot be cheaper

    def _usable(self, nodes: Iterable[Node], member: GangMember) -> list[Node]:
        accepts, excluded = member.feasible.filter.accepts, self._preemptor.excluded
        return [
            node for node in nodes if node.schedulable and accepts(node) and not (excluded and excluded(node))
        ]

    def _make_room(self, domain: dict[str | None, str]) -> Bindings | None:
        selection, gang = self._selection, self._preemptor.gang
        if not selection.rights.lacks_room:
            return selection.place()
        if len(gang) == 1:
            return self._clear_for(gang[0], domain)
        with Simulation(self._cluster) as booked:  # so that two pod sets do not count on the same room
            for member in sorted(gang, key=lambda member: not _shared_labels(member)):
                bindings = self._clear_for(member, domain)
                if bindings is None:
                    selection.is_doubtful = True
                    return None
                for node, devices in bindings[member.pod_set.index]:
                    booked.book(node, member.pod_set, devices)
        bindings = selection.place()
        selection.is_doubtful |= bindings is None
        return bindings

    def _clear_for(self, member: GangMember, domain: dict[str | None, str]) -> Bindings | None:
        labels = [label for label in _shared_labels(member) if label in domain]
        feasible = member.feasible
        for label in labels:
            feasible = feasible.narrowed(label, domain[label])
        member = GangMember(member.pod_set, feasible, member.count, member.preferences)
        wanted = max(1, member.count - feasible.value(member.count))
        if labels:
            nodes = self._usable(self._cluster.index(feasible.filter).members.values(), member)
            found = [
                cheapest_clearing(self._selection, n, member, wanted, self._selection.best_cost) for n in nodes
            ]
            return self._clear(member, [each for each in found if each is not None])
        clearings, is_all = self._sample(member, wanted, thorough=False)
        if wanted == 1 and clearings and lost_work(clearings[0].cost) > self._most_lost:
            return None
        before = list(self._simulation.evicted)
        bindings = self._clear(member, clearings)
        if bindings is None and not is_all:
            for run in [run for run in self._simulation.evicted if run not in before]:
                self._simulation.spare(run)
            bindings = self._clear(member, self._sample(member, wanted, thorough=True)[0])
        return bindings

    def _sample(self, member: GangMember, wanted: int, thorough: bool) -> tuple[list[Clearing], bool]:
        """Ways to clear nodes, and whether those are all. With enough, only cheaper ones are sought."""
        clearings: list[Clearing] = []
        bound, tasks = [UNAFFORDABLE], 0
        for node in self._nodes(member, bound):
            clearing = cheapest_clearing(self._selection, node, member, wanted, bound[0])
            if clearing is not None:
                insort(clearings, clearing)
                tasks += clearing.tasks
                if tasks >= wanted and not thorough and (clearing.cost < bound[0] or wanted == 1):
                    bound[0] = min(bound[0], _cost_of_enough(clearings, wanted))
                    if lost_work(bound[0]) <= self._cheap_enough:
                        break
        return clearings, bound[0] == UNAFFORDABLE

    def _clear(self, member: GangMember, clearings: list[Clearing]) -> Bindings | None:
        """Evict the cheapest clearings until the member can be placed."""
        selection, simulation = self._selection, self._simulation
        heapify(clearings)
        missing = member.count - member.feasible.value(member.count)
        while True:
            wanted = missing
            if wanted <= 0:
                if self._is_spent():
                    return None
                if (bindings := self._preemptor.place([member])) is not None:
                    return bindings
                selection.is_doubtful = True  # constraints are in the way, which clearings know little of
            if not clearings:
                return None
            clearing = heappop(clearings)
            victims = [run for run in clearing.victims if run not in simulation.evicted]
            names = {clearing.name, *(t.node for run in victims for t in run.tasks.values() if t.node)}
            before = self._room_on(names, member)
            if not selection.evict_if_allowed(victims):
                continue
            missing -= self._room_on(names, member) - before
            if wanted > clearing.tasks or wanted <= 0:
                # The node may have room for more, and a victim that is a gang has left other nodes too.
                for name in [clearing.name, *(_take_out(clearings, names) if len(names) > 1 else ())]:
                    node, left = self._cluster.nodes[name], max(1, wanted - clearing.tasks)
                    if again := cheapest_clearing(selection, node, member, left, selection.best_cost):
                        heappush(clearings, again)

    def _room_on(self, names: set[str], member: GangMember) -> int:
        nodes = [node for name in names if (node := self._cluster.nodes.get(name))]
        return sum([node.copies(member.pod_set) for node in nodes if member.feasible.filter.accepts(node)])

    def _free_limits(self) -> bool:
        for limit in self._preemptor.full_limits:
            counted = (run for run in self._quota_candidates() if _counts_against(run, limit))
            for run in self._cheapest_first(counted) if limit.available() < 0 else ():
                self._selection.evict_if_allowed([run])
                if limit.available() >= 0:
                    break
            if limit.available() < 0:
                return False
        return True

    def _free_quota(self) -> bool:
        preemptor, strict = self._preemptor, self._selection.rights.strict
        missing = preemptor.missing_quota(strict)
        resources = preemptor.requested if strict else preemptor.contested
        useful = (run for run in self._quota_candidates() if holds(run, resources))
        for run in self._cheapest_first(useful) if missing else ():
            run.charge(-1)
            left = preemptor.missing_quota(strict)
            run.charge(1)
            if left < missing and self._selection.evict_if_allowed([run]):
                missing = left
                if not missing:
                    break
        return not missing

    def _quota_candidates(self) -> Iterator[Run]:
        for run in self._candidates.in_order():
            self._preemptor.steps += 1
            if self._preemptor.steps > self._give_up_at + self._steps:
                return
            if run not in self._simulation.evicted:
                yield run

    def _cheapest_first(self, runs: Iterator[Run]) -> Iterator[Run]:
        allowed = (run for run in runs if self._candidates.cost(run) is not None)
        while some := list(islice(allowed, min(sys.maxsize, max(_COMPARED_FOR_QUOTA, self._steps // 8)))):
            yield from sorted(some, key=self._candidates.sort_key)


def _take_out(clearings: list[Clearing], names: set[str]) -> list[str]:
    """Remove those of these nodes from the heap, and return their names."""
    affected = [each.name for each in clearings if each.name in names]
    clearings[:] = [each for each in clearings if each.name not in names]
    heapify(clearings)
    return affected


def _shared_labels(member: GangMember) -> list[str | None]:
    return [rule.label for rule in member.pod_set.constraints if rule.kind == "same" and rule.hard]


def _cost_of_enough(clearings: list[Clearing], wanted: int) -> Cost:
    cost = FREE
    for clearing in clearings:
        cost, wanted = combined(cost, clearing.cost), wanted - clearing.tasks
        if wanted <= 0:
            break
    return cost


def _counts_against(run: Run, limit: Account) -> bool:
    return limit in run.counters or any(account is limit for charges in run.charges for account, _ in charges)
