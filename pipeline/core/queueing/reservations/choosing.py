"""Chooses the nodes to reserve for a claim: those that will have room for it first."""

from collections.abc import Iterator
from itertools import islice
from typing import Final

from pipeline.core.context import Context
from pipeline.core.model.endings import UNKNOWN_END
from pipeline.core.model.nodes import Node
from pipeline.core.model.resources import bounded_by
from pipeline.core.model.workloads import Run
from pipeline.core.placement.gangs import Bindings, GangMember, place
from pipeline.core.preemption.simulation import Simulation
from pipeline.core.queueing.reservations.claims import Claim
from pipeline.core.queueing.reservations.forecast import on_time_endings, quota_time
from pipeline.core.queueing.reservations.scratch import scratch_copy, with_tasks

_SEARCHES: Final = 16  # times `placement_steps`, for finding how soon one claim could be placed


class _Room:
    """How many tasks of one pod set fit on each node, and in each domain that the pod set must stay within."""

    def __init__(self, member: GangMember, avoided: tuple[str, ...]) -> None:
        self.member = member
        self._avoided = avoided
        hard = [rule for rule in member.pod_set.constraints if rule.hard and rule.kind != "exclusive-host"]
        self._same = next((rule for rule in hard if rule.kind == "same"), None)
        # Whether room is all that it needs, so that a count is as good as a placement.
        self.is_exact = not hard or (len(hard) == 1 and self._same is not None and not self._same.group)
        self._by_domain: dict[str, dict[str, int]] = {}
        self._totals: dict[str, int] = {}
        self.domain: str | None = None  # the first to have enough

    def could_use(self, node: Node) -> bool:
        return (
            node.schedulable
            and node.has_pod_slots()
            and bounded_by(self.member.pod_set.request, node.usable)
            and self.member.feasible.filter.accepts(node)
            and node.name not in self._avoided
        )

    def count(self, node: Node, state: Node) -> None:
        """`state` is the node itself, or a copy with more room."""
        copies = min(state.copies(self.member.pod_set), self.member.count)
        if not copies:
            return
        same = self._same
        domain = "" if same is None else node.name if same.label is None else node.labels.get(same.label)
        if domain is not None:
            nodes = self._by_domain.setdefault(domain, {})
            total = self._totals[domain] = self._totals.get(domain, 0) + copies - nodes.get(node.name, 0)
            nodes[node.name] = copies
            if self.domain is None and total >= self.member.count:
                self.domain = domain

    def take(self, emptied: dict[str, Node]) -> dict[str, int]:
        """As few nodes as will do. Those that are busy until then come first, so that idle ones stay in use."""
        assert self.domain is not None
        room, left, taken = self._by_domain[self.domain], self.member.count, {}
        for _, _, name in sorted([(name not in emptied, -copies, name) for name, copies in room.items()]):
            if left:
                taken[name] = min(left, room[name])
                left -= taken[name]
        return taken


def _rooms(claim: Claim) -> list[_Room]:
    return [_Room(member, claim.head.avoided_nodes()) for member in claim.gang()]


def _is_exact(rooms: list[_Room]) -> bool:
    return len(rooms) == 1 and rooms[0].is_exact


def fits_empty_nodes(context: Context, claim: Claim) -> bool:
    """Whether each pod set alone would have room if nothing ran."""
    for room in _rooms(claim):
        for node in context.cluster.nodes.values():
            if room.could_use(node):
                room.count(node, with_tasks(node, {}))
                if room.domain is not None:
                    break
        else:
            return False
    return True


def needs_a_placement(claim: Claim) -> bool:
    """Whether it could fail to fit although `fits_empty_nodes` holds."""
    rooms = _rooms(claim)
    return bool(rooms) and not _is_exact(rooms)


def choose_nodes(context: Context, claim: Claim) -> bool:
    """Fill in the claim's nodes. False if it would not fit even in an empty pool."""
    rooms = _rooms(claim)
    if not rooms:
        return True
    walk = _Walk(context, rooms)
    runs = _in_order_of_ending(context, rooms)
    # It cannot start before it has quota, so the room that is freed by then costs it nothing.
    has_quota = quota_time(context, claim.amounts, on_time_endings(context))
    if has_quota != UNKNOWN_END:
        endings = context.runs.endings
        for run in islice(runs, endings.count_until(has_quota) - endings.count_until(context.now())):
            walk.end(run)
    while any(room.domain is None for room in rooms):
        upcoming = next(runs, None)
        if upcoming is None:
            return False
        walk.end(upcoming)
    context.cluster.steps += len(walk.ended)
    if _is_exact(rooms):
        pod_set = rooms[0].member.pod_set
        claim.nodes = {name: [(pod_set, tasks)] for name, tasks in rooms[0].take(walk.emptied).items()}
        return True
    bindings = _first_placement(context, claim, walk.ended, runs)
    tasks: dict[tuple[str, int], int] = {}
    for index, placed in (bindings or {}).items():
        for node, _ in placed:
            tasks[node.name, index] = tasks.get((node.name, index), 0) + 1
    claim.hold(tuple([(name, index, count) for (name, index), count in tasks.items()]))
    return bindings is not None


class _Walk:
    """Ends runs one by one on copies of their nodes, and keeps the counts of room up to date."""

    def __init__(self, context: Context, rooms: list[_Room]) -> None:
        self._nodes = context.cluster.nodes
        self._rooms = rooms
        self._users: dict[str, list[_Room]] = {}
        self.emptied: dict[str, Node] = {}
        self.ended: list[Run] = []
        for room in rooms:
            for node in room.member.feasible.ranked(again=False):
                if room.could_use(node):
                    room.count(node, node)
                if room.domain is not None:
                    break
        for name in sorted([node.name for node in context.cluster.stopping]):
            for room in self._rooms_on(name):
                room.count(self._nodes[name], self.emptied[name])

    def _rooms_on(self, name: str) -> list[_Room]:
        rooms = self._users.get(name)
        if rooms is None:
            node = self._nodes[name]
            rooms = self._users[name] = [room for room in self._rooms if room.could_use(node)]
            if rooms:
                self.emptied[name] = scratch_copy(node)
        return rooms

    def end(self, run: Run) -> None:
        self.ended.append(run)
        for task in run.tasks.values():
            name = task.node
            if name is not None and task.container is None and (rooms := self._rooms_on(name)):
                copy = self.emptied[name]
                copy.book(task.pod_set, task.devices, -1)
                for room in rooms:
                    room.count(self._nodes[name], copy)


def _in_order_of_ending(context: Context, rooms: list[_Room]) -> Iterator[Run]:
    """Every run. Those that are overdue or have no estimate come last, a node at a time, the emptiest first."""
    for _, _, run in on_time_endings(context):
        yield run
    endings = context.runs.endings
    overdue = endings.in_order[: endings.count_until(context.now())]
    rest = overdue + endings.in_order[endings.count_until(UNKNOWN_END - 1) :]
    on_node: dict[str, list[Run]] = {}
    for _, _, run in rest:
        for task in run.tasks.values():
            if task.node is not None:
                on_node.setdefault(task.node, []).append(run)
    nodes = context.cluster.nodes
    usable = [name for name in on_node if any(room.could_use(nodes[name]) for room in rooms)]
    usable.sort(key=lambda name: (len(on_node[name]), name))
    yield from dict.fromkeys([run for name in usable for run in on_node[name]] + [run for _, _, run in rest])


def _first_placement(context: Context, claim: Claim, runs: list[Run], later: Iterator[Run]) -> Bindings | None:
    """Place the gang with `runs` ended and as few `later` ones as will do, by doubling and then halving.

    Once that has cost too many steps, it ends all of them, or keeps the nodes that it has found.
    """
    gang, avoided, cluster = claim.gang(), claim.head.avoided_nodes(), context.cluster
    last_step = cluster.steps + cluster.allowance(_SEARCHES)
    with Simulation(cluster) as simulation:

        def place_after(count: int) -> Bindings | None:
            ended = len(simulation.evicted)
            for run in runs[ended:count]:
                simulation.evict(run)
            for run in runs[count:ended]:
                simulation.spare(run)
            cluster.steps += count * len(gang) // 2  # each pod set looks at the nodes that these have left
            return place(cluster, gang, lambda node: node.name in avoided)

        too_few, step = len(runs) - 1, 1
        while (bindings := place_after(len(runs))) is None:
            too_few, step = len(runs), 2 * step
            runs.extend(later if cluster.steps > last_step else islice(later, step))
            if len(runs) == too_few:
                return None
        enough = len(runs)
        while enough - too_few > 1 and cluster.steps <= last_step:
            middle = (too_few + enough) // 2
            if (sooner := place_after(middle)) is None:
                too_few = middle
            else:
                enough, bindings = middle, sooner
    return bindings
