"""For autoscalers: how many more nodes of which shape would hold the tasks that have no room."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Final, NamedTuple

from pipeline.core.model.nodes import Node, exceeds_any_node
from pipeline.core.model.resources import Resources, dominant_share
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.placement.feasible import FeasibleNodes
from pipeline.core.placement.scorers.base import Scorer
from topics.quantities import WHOLE, is_device

_OPEN_GROUPS: Final = 64  # looking at all for each pod set would take quadratic time


@dataclass(eq=False)
class NodeShape:
    """A kind of node to add."""

    allocatable: Resources
    labels: dict[str, str]
    flavor: str | None
    like: Node | None  # an existing node of this shape
    serial: int  # earlier shapes are filled first
    count: int = 0


class _Group(NamedTuple):
    """New nodes that would hold the same tasks, and the room that is left on each."""

    shape: NodeShape
    room: Node
    nodes: int

    def filled(self, pod_set: PodSetInfo, tasks: int, each: int) -> "list[_Group]":
        """What it splits into if it takes these tasks, `each` to a node."""
        full, rest = divmod(tasks, each)
        parts = [(each, full), (rest, int(rest > 0)), (0, self.nodes - full - (rest > 0))]
        return [_Group(self.shape, _after(self.room, pod_set, held), nodes) for held, nodes in parts if nodes]


def _empty(allocatable: Resources) -> Node:
    node = Node("")
    node.known, node.allocatable = True, allocatable
    node.recount()
    return node


def _after(room: Node, pod_set: PodSetInfo, tasks: int) -> Node:
    node, scorer = room.copy_of_room(), Scorer()
    for _ in range(tasks):
        node.book(pod_set, scorer.devices(node, pod_set), 1)
    return node


def _most_per_node(pod_set: PodSetInfo) -> int:
    per_node = [rule for rule in pod_set.constraints if rule.hard and rule.label is None]
    return min((rule.max or 1 for rule in per_node if rule.kind in ("unique", "max-per-node")), default=WHOLE)


class NewNodes:
    """First fit onto the latest new nodes."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = sorted((node for node in nodes if node.known), key=lambda node: node.name)
        self._sizes: dict[bytes, list[tuple[Node, Node]]] = {}  # a node of each size, and an empty one like it
        self._open: dict[tuple[object, ...], list[_Group]] = {}  # by labels and flavor
        self.shapes: dict[tuple[object, ...], NodeShape] = {}

    def add(self, feasible: FeasibleNodes, flavor: str | None, tasks: int) -> bool:
        """Returns whether a new node could help."""
        if feasible.filter.pinned is not None or exceeds_any_node(feasible.pod_set):
            return False
        pod_set, most = feasible.pod_set, _most_per_node(feasible.pod_set)
        labels = dict(sorted({**pod_set.selector, **dict(feasible.filter.labels)}.items()))
        kind = tuple(labels.items()), flavor
        groups = self._open.setdefault(kind, [])
        for group in sorted(groups, key=lambda group: group.shape.serial):
            each = min(most, group.room.copies(pod_set)) if tasks else 0
            if each and (group.shape.like is None or feasible.filter.accepts(group.shape.like)):
                placed = min(tasks, group.nodes * each)
                place = groups.index(group)
                groups[place : place + 1] = group.filled(pod_set, placed, each)
                tasks -= placed
        if tasks:
            like, room = self._best_size(feasible)
            key = tuple(room.allocatable.items()), *kind
            shape = self.shapes.setdefault(
                key, NodeShape(room.allocatable, labels, flavor, like, len(self.shapes))
            )
            each = min(most, room.copies(pod_set))
            nodes = -(-tasks // each)
            shape.count += nodes
            groups += _Group(shape, room, nodes).filled(pod_set, tasks, each)
        del groups[:-_OPEN_GROUPS]
        return True

    def _best_size(self, feasible: FeasibleNodes) -> tuple[Node | None, Node]:
        """The existing size that the task wastes least of, or else the task's own."""
        pod_set, key = feasible.pod_set, feasible.filter.key
        if key not in self._sizes:
            accepted = filter(feasible.filter.accepts, self._nodes)
            by_size = {tuple(node.allocatable.items()): node for node in accepted}
            self._sizes[key] = [(by_size[size], _empty(dict(size))) for size in sorted(by_size)]
        if fitting := [size for size in self._sizes[key] if size[1].copies(pod_set)]:
            return min(fitting, key=lambda size: _waste(size[1].allocatable, pod_set))
        return None, _empty(pod_set.request | {name: max(amount, WHOLE) for name, amount in pod_set.devices})


def _waste(allocatable: Resources, pod_set: PodSetInfo) -> tuple[bool, Fraction]:
    idle_devices = any(is_device(name) and name not in pod_set.request for name in allocatable)
    return idle_devices, -dominant_share(pod_set.request, allocatable)
