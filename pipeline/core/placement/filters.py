"""Which nodes a task may use, whatever their room: its selector, affinity, tolerations and flavors."""

from __future__ import annotations

from collections.abc import Iterable

from pipeline.core.model.labels import carries, selects, untolerated
from pipeline.core.model.nodes import Node
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.windows import Closed
from topics.codec import cache_key, short_cache_key
from topics.config import Flavor
from topics.selectors import Taint


class NodeFilter:
    def __init__(
        self,
        pod_set: PodSetInfo,
        flavors: Iterable[Flavor],
        within: tuple[tuple[str, str], ...] = (),
        pinned: str | None = None,
        closed: Closed | None = None,
        rules_key: bytes = b"",
    ) -> None:
        """`within` adds labels that the node must have, and `pinned` its name. `rules_key` is `narrowed`'s."""
        self.pinned = pinned or pod_set.node_name
        self.pod_set = pod_set
        self.flavors = tuple(flavors)
        self.within = within
        self.closed = closed
        of_flavors = {label for flavor in self.flavors for label in flavor.labels.items()}
        self.labels = tuple(sorted(of_flavors | set(within)))
        self.tolerations = pod_set.tolerations + tuple(t for flavor in self.flavors for t in flavor.tolerations)
        self._last_taints: tuple[Taint, ...] = ()
        self._untolerated: Taint | None = None  # the first of those
        self._is_open = not (self.pinned or self.labels or pod_set.selector or pod_set.affinity or closed)
        # The rules can be very long, and a filter is narrowed for each domain, so it hands on their digest.
        self._rules_key = rules_key or short_cache_key((pod_set.selector, pod_set.affinity, self.tolerations))
        self.key = self._rules_key + cache_key((self.labels, self.pinned))
        if closed is not None:
            self.key += closed.key

    def narrowed(self, label: str | None, value: str) -> NodeFilter:
        """To the nodes with this value of a label or, without a label, to the node of this name."""
        within = self.within if label is None else (*self.within, (label, value))
        pinned = (self.pinned or value) if label is None else self.pinned
        narrowed = NodeFilter(self.pod_set, self.flavors, within, pinned, self.closed, self._rules_key)
        narrowed._last_taints, narrowed._untolerated = self._last_taints, self._untolerated
        return narrowed

    def selects(self, node: Node) -> bool:
        """By labels alone."""
        pod_set = self.pod_set
        if self.labels and not carries(node.labels, self.labels):
            return False
        if pod_set.selector and not selects(node.labels, pod_set.selector, ()):
            return False
        return pod_set.affinity_index is None or pod_set.affinity_index.selects(node.labels)

    def accepts(self, node: Node) -> bool:
        return (self._is_open and not node.taints) or self.refusal(node) is None

    def refusal(self, node: Node) -> tuple[str, str] | None:
        """A code for the first thing that keeps the task off, and the name, label or taint at fault."""
        if self.pinned is not None and self.pinned != node.name:
            return "not-pinned", self.pinned
        for key, value in self.pod_set.selector.items():
            if node.labels.get(key) != value:
                return "not-selected", f"{key}={value}"
        if (affinity := self.pod_set.affinity_index) is not None and not affinity.selects(node.labels):
            return "not-selected", ""
        if self.labels and not carries(node.labels, self.labels):
            return "other-flavor", ""
        if node.taints and (taint := self.untolerated_on(node)) is not None:
            return "tainted", taint.key
        window = None if self.closed is None else self.closed.window_over(node)
        return None if window is None else ("window", window.name)

    def untolerated_on(self, node: Node) -> Taint | None:
        if node.taints != self._last_taints:  # most nodes have the same
            self._last_taints, self._untolerated = node.taints, untolerated(node.taints, self.tolerations)
        return self._untolerated
