"""`placement: nodes`: a gang is admitted together with nodes and devices for all of its tasks."""

from typing import ClassVar

from pipeline.core.lifecycle.adoption import locate_tasks
from pipeline.core.lifecycle.failures import vacate
from pipeline.core.lifecycle.placements.quota_only import QuotaOnly
from pipeline.core.lifecycle.replacements import await_room
from pipeline.core.lifecycle.resizing import shrink_to_count
from pipeline.core.lifecycle.runs import preempt
from pipeline.core.lifecycle.tasks import bind, match, match_on_nodes, unbind
from pipeline.core.model.nodes import Node, Occupancy
from pipeline.core.model.shapes import Shape
from pipeline.core.model.workloads import Run, Task
from pipeline.core.placement.gangs import GangMember, place
from pipeline.core.placement.modes import Locations
from pipeline.core.pool import Pool
from pipeline.core.queueing.node_demand import nodes_to_add
from topics.errors import InputError
from topics.events import Running
from topics.quantities import to_numbers
from topics.reasons import Reason, reason
from topics.views import Demand


class OnNodes(QuotaOnly):
    binds_nodes: ClassVar[bool] = True
    matches_tasks: ClassVar[bool] = True

    def start(self, run: Run) -> None:
        pool = self.pool
        if pool.cluster.stopping and _Room(pool).awaits_stops(_by_node(pool, run)):
            pool.deferred[run] = None
        else:
            match_on_nodes(pool, run, run.tasks.values())

    def locate(self, shape: Shape, running: Running) -> Locations:
        locations = locate_tasks(self.pool, shape, running, in_containers=False)
        for pod_set in () if locations else shape.pod_sets:
            if not pod_set.node_name:
                raise InputError("running.tasks: name each task and its node, or its room cannot be booked")
            positions = range(pod_set.first, pod_set.first + pod_set.size)
            locations.update(dict.fromkeys(positions, (pod_set.node_name, (), None)))
        return locations

    def adopt(self, run: Run) -> None:
        pool = self.pool
        for node, tasks in _by_node(pool, run).items():
            for attempt, task in enumerate(tasks, pool.seq + 1):
                node.tasks[task] = None
                task.guessed = bool(task.pod_set.devices) and not task.devices
                task.attempt = attempt  # until it is matched, since devices are guessed in order of attempt
                pool.cluster.count_in_groups(node, task.pod_set, 1)
            for moved in node.guess_devices() if any(task.pod_set.devices for task in tasks) else ():
                pool.touch_task(moved)
            pool.cluster.recount(node)
        for task in run.tasks.values():
            if task.node is not None:
                match(pool, task, pool.cluster.nodes[task.node], None, adopted=True)
        if rest := [task for task in run.tasks.values() if task.node is None]:
            await_room(pool, run, rest)

    def replace(self, run: Run, tasks: list[Task], avoid_node: bool) -> None:
        vacate(self.pool, tasks, avoid_node)
        await_room(self.pool, run, tasks)

    def awaited(self, run: Run) -> tuple[Reason, ...]:
        if missing := len(run.unplaced_tasks()):
            return (reason("awaiting-room", missing=missing),)
        return (reason("awaiting-stops"),) if run in self.pool.deferred else ()

    def demand(self) -> list[Demand]:
        fronts = [self.pool.workloads[each.front.name] for each in self.pool.arrays.values() if each.front]
        runs = sorted(self.pool.unplaced.of, key=lambda run: run.attempt)
        unplaced = [task for run in runs for task in run.unplaced_tasks()]
        return [
            Demand(
                pool=self.pool.name,
                seq=self.pool.seq,
                kind="nodes",
                resources=to_numbers(shape.allocatable),
                count=shape.count,
                flavor=shape.flavor,
                labels=shape.labels,
            )
            for shape in nodes_to_add(self.pool.scheduling_queue, unplaced, fronts=fronts).shapes.values()
        ]


class _Room:
    """Counts each node once, however many gangs wait for it. It holds until a task is matched or revoked."""

    def __init__(self, pool: Pool) -> None:
        self._stopping = pool.cluster.stopping
        self._occupancies: dict[Node, Occupancy] = {}

    def is_clear(self, node: Node, claims: list[Task]) -> bool:
        if node not in self._occupancies:
            self._occupancies[node] = node.occupancy()
        return node.is_clear_for(claims, self._occupancies[node])

    def awaits_stops(self, claims: dict[Node, list[Task]]) -> bool:
        return any(node in self._stopping and not self.is_clear(node, tasks) for node, tasks in claims.items())


def start_deferred(pool: Pool) -> None:
    """Match the gangs whose victims have stopped, and put back those whose nodes can no longer take them."""
    room = _Room(pool)
    for run in sorted(pool.deferred, key=lambda run: run.workload.rank()):
        claims = _by_node(pool, run)
        awaits_stops = room.awaits_stops(claims)
        if awaits_stops and _take_free_room(pool, run, claims, room):
            claims = _by_node(pool, run)
            awaits_stops = room.awaits_stops(claims)
        lost = next(
            (node for node in claims if not node.schedulable and node not in pool.cluster.stopping), None
        )
        if lost is None and awaits_stops:
            continue
        lost = lost or next((node for node, tasks in claims.items() if not room.is_clear(node, tasks)), None)
        room = _Room(pool)
        if lost is not None:
            preempt(pool, run, reason("node-unavailable", node=lost.name))
        else:
            del pool.deferred[run]
            match_on_nodes(pool, run, run.tasks.values())
            shrink_to_count(pool, run)


def _take_free_room(pool: Pool, run: Run, claims: dict[Node, list[Task]], room: _Room) -> bool:
    """Give up the room that victims still hold, if the gang can start on the same flavors without it."""
    workload, cluster, gang = run.workload, pool.cluster, []
    closed = pool.context.windows.closed_to(workload, pool.now)
    blocked = [task for node, tasks in claims.items() if not room.is_clear(node, tasks) for task in tasks]
    for pod_set, admitted in zip(workload.shape.pod_sets, run.pod_sets, strict=True):
        flavors = [
            pool.config.flavors[name] for name in admitted.flavors.values() if name in pool.config.flavors
        ]
        if count := run.live[pod_set.index]:
            gang.append(
                GangMember(
                    pod_set,
                    pool.context.feasibility.get(pod_set, flavors, closed),
                    count,
                    workload.spec_of(pod_set),
                )
            )
    if not any(member.feasible.value(1) for member in gang) and len(blocked) == len(run.tasks):
        return False
    held = {task: (node, task.devices) for node, tasks in claims.items() for task in tasks}
    with cluster.recounts:
        for task in held:
            unbind(pool, task, None, stopped=True)
    found = place(cluster, gang, lambda node: node.name in workload.avoided_nodes())
    with cluster.recounts:
        for task in run.tasks.values():
            bind(pool, task, *(found[task.pod_set.index].pop() if found else held[task]))
    return found is not None


def _by_node(pool: Pool, run: Run) -> dict[Node, list[Task]]:
    by_node: dict[Node, list[Task]] = {}
    for task in run.tasks.values():
        if task.node is not None:
            by_node.setdefault(pool.cluster.nodes[task.node], []).append(task)
    return by_node
