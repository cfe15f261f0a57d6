"""Tries evictions and admissions on the real accounts and nodes, and undoes them afterwards."""

from collections.abc import Iterable
from types import TracebackType

from pipeline.core.model.accounts import Account
from pipeline.core.model.nodes import Node
from pipeline.core.model.shapes import PodSetInfo
from pipeline.core.model.workloads import Run
from pipeline.core.placement.cluster import Cluster


class Simulation:
    """A context manager. Inside it, tasks that are stopping count as gone."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.evicted: dict[Run, None] = {}
        self._charged: list[tuple[Account, int]] = []
        self._booked: list[tuple[Node, PodSetInfo, tuple[int, ...]]] = []
        self._outermost = not cluster.simulations

    def __enter__(self) -> "Simulation":
        self._cluster.begin_simulation()
        if self._outermost:
            self._cluster.toggle_stops()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        cluster = self._cluster
        for node, pod_set, devices in self._booked:
            cluster.book(node, pod_set, devices, -1)
        for account, amount in self._charged:
            account.charge(-amount)
        self.spare_all()
        if self._outermost:
            cluster.toggle_stops()
        cluster.end_simulation()

    def _book(self, run: Run, sign: int) -> None:
        run.charge(sign)
        cluster = self._cluster
        for task in run.tasks.values():
            if task.node is not None and task.container is None:
                cluster.book(cluster.nodes[task.node], task.pod_set, task.devices, sign)

    def evict(self, run: Run) -> None:
        self.evicted[run] = None
        self._book(run, -1)

    def evict_all(self, runs: Iterable[Run]) -> None:
        for run in runs:
            if run not in self.evicted:
                self.evict(run)

    def spare(self, run: Run) -> None:
        del self.evicted[run]
        self._book(run, 1)

    def spare_all(self) -> None:
        for run in list(self.evicted):
            self.spare(run)

    def charge(self, amounts: dict[Account, int]) -> None:
        for account, amount in amounts.items():
            account.charge(amount)
            self._charged.append((account, amount))

    def book(self, node: Node, pod_set: PodSetInfo, devices: tuple[int, ...]) -> None:
        self._cluster.book(node, pod_set, devices, 1)
        self._booked.append((node, pod_set, devices))
