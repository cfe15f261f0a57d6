"""All the nodes of a pool, what is booked on them, and an index of them for each filter in use.

Booking only marks a node as stale. The indexes catch up at the next search, and never during a simulation,
so trying a placement or an eviction and undoing it costs no index work.
"""

from collections.abc import Callable, Iterable
from typing import Final

from pipeline.core.model.nodes import PLENTY, Key, Node
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.placement.failures import Failure, Search
from pipeline.core.placement.filters import NodeFilter
from pipeline.core.placement.indexes import NodeIndex
from pipeline.core.placement.scorers.base import Scorer
from pipeline.core.placement.topology import Topology
from topics.config import Config
from topics.events import Tasks
from topics.quantities import is_device

_INDEXES_PER_NODE: Final = 32  # on average; past this all are dropped, and not updated, when a node changes
_MOST_INDEXES_PER_NODE: Final = 256  # until then, since one gang may need 128 again and again
_LEAST_STEPS: Final = 1000  # so that turning backtracking off does not also cut short flavors and victims


def _importance(resource: str) -> tuple[bool, bool, bool, str]:
    return not is_device(resource), resource != "cpu", resource != "memory", resource


class Recounts:
    """A context manager around a loop over tasks, which recounts each node once, at its end.

    A recount visits all of a node's tasks, so one for each would be quadratic. Nothing inside may read room.
    """

    def __init__(self, recount: Callable[[Node], None]) -> None:
        self._recount = recount
        self._depth = 0
        self._due: dict[Node, None] = {}

    def ask(self, node: Node) -> None:
        if self._depth:
            self._due[node] = None
        else:
            self._recount(node)

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._depth -= 1
        if self._due and not self._depth:
            due, self._due = self._due, {}
            for node in due:
                self._recount(node)


class Cluster:
    def __init__(self) -> None:
        self.scorer = Scorer()
        self.nodes = self.scorer.nodes
        self.topology: Topology | None = None
        self.placement_steps: int | None = None
        self.steps = 0  # the work of all searches so far; only differences may decide anything
        self.failures: dict[Search, Failure] = {}  # since a node last changed outside a simulation
        self.groups: dict[str, dict[Node, int]] = {}  # how many tasks each constraint group has on each node
        self.stopping: dict[Node, None] = {}  # nodes where revoked tasks still hold room
        self.simulations = 0  # how many are open, one inside another
        self.on_growth: Callable[[Node], None] | None = None  # told of each node that may have gained room
        self.recounts = Recounts(self.recount)
        self.stale: dict[Node, None] = {}
        self._grown: dict[Node, None] = {}
        self._other_rooms: dict[Node, Node] = {}  # for `toggle_stops`, until the node really changes
        self._indexes: dict[bytes, NodeIndex] = {}
        self._indexes_of: dict[Node, list[NodeIndex]] = {}
        self._memberships = self._indexes_per_node = 0
        self._by_label: dict[str, dict[str, dict[Node, None]]] = {}
        self._common_resources: list[str] | None = None  # those that every request so far has included

    def reset(self, scorer: Scorer, config: Config) -> None:
        """Drop every index. Each node must then `enter` again."""
        scorer.resources, scorer.nodes = self.scorer.resources, self.nodes
        self.scorer = scorer
        self.topology = Topology(config.topology, scorer) if config.topology else None
        self.placement_steps = config.search.placement_steps
        self.failures.clear()
        self._drop_keys()

    def allowance(self, searches: int) -> int:
        """The steps of so many searches, for a caller that places again and again."""
        steps = self.placement_steps
        return PLENTY if steps is None else searches * max(steps, _LEAST_STEPS)

    def _drop_keys(self) -> None:
        self._drop_indexes()
        for node in self.nodes.values():
            node.key = None
            self.stale[node] = None

    def _drop_indexes(self) -> None:
        self._indexes, self._indexes_of = {}, {}
        self._memberships = self._indexes_per_node = 0

    def withdraw(self, node: Node) -> None:
        """Take a node out of the indexes. Call this before changing the node, and `enter` afterwards."""
        self.failures.clear()
        for index in self._indexes_of.pop(node, ()):
            del index.members[node.name]
            if node.key is not None:
                index.ranking.remove(node.key)
        node.key = None
        node.schedulable = False
        if self.topology is not None:
            self.topology.remove(node)
        for label, by_value in self._by_label.items():
            nodes = by_value.get(node.labels.get(label, ""))
            if nodes is not None:
                nodes.pop(node, None)

    def enter(self, node: Node) -> None:
        node.labels = node.own_labels if node.rack is None else {"rack": node.rack, **node.own_labels}
        self.recount(node)
        if self.topology is not None:
            self.topology.add(node)
        if not all(resource in self.scorer.resources for resource in node.free):
            self.scorer.resources = sorted({*self.scorer.resources, *node.free}, key=_importance)
            self._drop_keys()
        for label, by_value in self._by_label.items():
            by_value.setdefault(node.labels.get(label, ""), {})[node] = None
        for index in self._indexes.values():
            self._join(index, node)

    def remove(self, node: Node) -> None:
        if self.nodes.get(node.name) is node:
            self.withdraw(node)
            del self.nodes[node.name]

    def racks_near(self, preferences: Tasks) -> list[str]:
        """The preferred racks, and those of the preferred hosts."""
        hosts = [self.nodes[name].labels for name in preferences.hosts if name in self.nodes]
        return list(dict.fromkeys([*preferences.racks, *(host["rack"] for host in hosts if "rack" in host)]))

    def with_label(self, label: str, value: str) -> dict[Node, None]:
        """In no fixed order. An empty value also gives the nodes that lack the label."""
        if label not in self._by_label:
            by_value = self._by_label[label] = {}
            for node in self.nodes.values():
                by_value.setdefault(node.labels.get(label, ""), {})[node] = None
        return self._by_label[label].get(value, {})

    def score(self, node: Node, pod_set: PodSetInfo) -> Key:
        """Lower is better. The indexes give nodes in this order."""
        topology = self.topology
        return self.scorer.score(node, pod_set) if topology is None else topology.score(node, pod_set)

    def recount(self, node: Node) -> None:
        node.recount()
        self._other_rooms.pop(node, None)
        self.failures.clear()
        self.stale[node] = None
        self._grown[node] = None

    def toggle_stops(self) -> None:
        """Count the room of stopping tasks as free or, at the next call, as taken again."""
        for node in self.stopping:
            if (other := self._other_rooms.get(node)) is not None:
                node.swap_room(other)
            else:
                self._other_rooms[node] = node.copy_of_room()
                node.recount(with_stops=False)
            self.stale[node] = None

    def book(self, node: Node, pod_set: PodSetInfo, devices: tuple[int, ...], sign: int) -> None:
        """Take the room of one task, or with -1 give it back."""
        node.book(pod_set, devices, sign)
        self.stale[node] = None
        if not self.simulations:
            if sign < 0:
                self._grown[node] = None
            if self.failures:
                self.failures.clear()
            if self._other_rooms:
                self._other_rooms.pop(node, None)
        if pod_set.groups:
            self.count_in_groups(node, pod_set, sign)

    def count_in_groups(self, node: Node, pod_set: PodSetInfo, sign: int) -> None:
        for group in pod_set.groups:
            counts = self.groups.setdefault(group, {})
            counts[node] = counts.get(node, 0) + sign
            if not counts[node]:
                del counts[node]
                if not counts:
                    del self.groups[group]

    def begin_simulation(self) -> None:
        """Every booking until `end_simulation` must be undone by then."""
        self.refresh()
        self.simulations += 1

    def end_simulation(self) -> None:
        self.simulations -= 1

    def refresh(self) -> None:
        """Bring the indexes up to date with the stale nodes."""
        if self.simulations or not self.stale:
            return
        topology = self.topology
        if topology is not None:
            topology.update(self.stale)
        for node in self.stale:
            old = node.key
            new: Key | None = None
            if self._could_take_a_task(node):
                new = self.scorer.key(node) if topology is None else topology.key(node)
            node.key = new
            if new != old:
                if self._indexes_per_node > _INDEXES_PER_NODE:
                    self._drop_indexes()
                for index in self._indexes_of.get(node, ()):
                    if old is not None:
                        index.ranking.remove(old)
                    if new is not None:
                        index.ranking.add(new)
        self.stale.clear()
        if self._grown:
            for node in self._grown:
                for index in self._indexes_of.get(node, ()):
                    for maximum in index.maxima.values():
                        maximum.grew(node)
                if self.on_growth is not None:
                    self.on_growth(node)
            self._grown.clear()

    def _could_take_a_task(self, node: Node) -> bool:
        """In a busy cluster most nodes are out of cores, and leaving them out keeps the rankings short."""
        for resource in self._common_resources or ():
            if node.free.get(resource, 0) <= 0:
                return False
        return node.is_open()

    def expect(self, pod_set: PodSetInfo) -> None:
        """Call this before searching for a pod set, so that no node which could take it is left out."""
        if self._common_resources is None:
            self._common_resources = list(pod_set.request)
        elif not all(resource in pod_set.request for resource in self._common_resources):
            self._common_resources = [name for name in self._common_resources if name in pod_set.request]
            self._drop_keys()

    def index(self, node_filter: NodeFilter) -> NodeIndex:
        index = self._indexes.get(node_filter.key)
        if index is None:
            if self._indexes_per_node > _MOST_INDEXES_PER_NODE:
                self._drop_indexes()
            ranking = self.scorer.ranking() if self.topology is None else self.topology.ranking()
            index = self._indexes[node_filter.key] = NodeIndex(node_filter, ranking)
            for node in self._plausible(node_filter):
                self._join(index, node)
            self._memberships += len(index.members) + _INDEXES_PER_NODE // 2
            self._indexes_per_node = self._memberships // (len(self.nodes) + 64)
        return index

    def _join(self, index: NodeIndex, node: Node) -> None:
        if node.schedulable and index.filter.accepts(node):
            index.members[node.name] = node
            self._indexes_of.setdefault(node, []).append(index)
            if node.key is not None:
                index.ranking.add(node.key)

    def _plausible(self, node_filter: NodeFilter) -> Iterable[Node]:
        """The nodes with the filter's rarest label, so that a narrow filter does not visit every node."""
        pinned = node_filter.pinned
        if pinned is not None:
            return [self.nodes[pinned]] if pinned in self.nodes else []
        fewest: dict[Node, None] | None = None
        for label, value in [*node_filter.labels, *node_filter.pod_set.selector.items()]:
            nodes = self.with_label(label, value)
            if fewest is None or len(nodes) < len(fewest):
                fewest = nodes
        return self.nodes.values() if fewest is None else fewest
