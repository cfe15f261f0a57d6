"""Copies of nodes, on which a forecast ends tasks without touching the cluster or its indexes."""

from pipeline.core.model.nodes import Node
from pipeline.core.model.workloads import Task
from pipeline.core.placement.scorers.base import Scorer
from pipeline.core.queueing.reservations.claims import Needs


def scratch_copy(node: Node) -> Node:
    """Tasks that are stopping count as gone."""
    return with_tasks(node, node.tasks) if node.stops else node.copy_of_room()


def with_tasks(node: Node, tasks: dict[Task, None]) -> Node:
    """A copy on which only these tasks run."""
    copy = Node(node.name)
    copy.allocatable, copy.unhealthy, copy.tasks = node.allocatable, node.unhealthy, tasks
    copy.foreign = node.foreign
    copy.known, copy.state, copy.blacklisted = node.known, node.state, node.blacklisted
    copy.recount()
    return copy


def has_room(node: Node, needs: Needs) -> bool:
    if any(node.copies(pod_set) < tasks for pod_set, tasks in needs):
        return False
    if len(needs) == 1:
        return True
    copy, scorer = scratch_copy(node), Scorer()
    for pod_set, tasks in sorted(needs, key=lambda need: need[0].devices, reverse=True):
        for _ in range(tasks):
            if not copy.fits(pod_set):
                return False
            copy.book(pod_set, scorer.devices(copy, pod_set), 1)
    return True
