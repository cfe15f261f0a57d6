"""`windows`: times at which some nodes are closed to all but some queues."""

from bisect import bisect_right

from pipeline.core.model.nodes import Node
from pipeline.core.model.queues import Queue
from pipeline.core.model.workloads import Run, Workload
from topics import config
from topics.codec import short_cache_key
from topics.reasons import Reason, reason
from topics.times import format_time, parse_time


class Window:
    def __init__(self, settings: config.Window, pool: config.Config) -> None:
        self.name = settings.name
        self.start = parse_time(settings.start)
        self.end = parse_time(settings.end)
        self.labels = tuple(sorted(settings.nodes.items()))
        self.queues = {
            name if name in pool.queues else pool.aliases.get(name, name) for name in settings.queues
        }

    def covers(self, node: Node) -> bool:
        return all(node.labels.get(label) == value for label, value in self.labels)

    def reason(self) -> Reason:
        return reason("window", detail=self.name, until=format_time(self.end))


class Closed:
    """The windows whose nodes a run may not use if it starts now. Runs that meet the same ones share it."""

    def __init__(self, windows: list[Window]) -> None:
        self.windows = windows
        self.first_end = min([window.end for window in windows])
        self.of_all_nodes = next((window for window in windows if not window.labels), None)
        # Without the names, so that a window which recurs reuses the index of the nodes that it leaves.
        self.key = short_cache_key(sorted([window.labels for window in windows]))
        self._by_label: dict[tuple[str, str], list[Window]] = {}
        for window in windows:
            if window.labels:
                self._by_label.setdefault(window.labels[0], []).append(window)

    def window_over(self, node: Node) -> Window | None:
        if self.of_all_nodes is not None:
            return self.of_all_nodes
        for label in node.labels.items():
            for window in self._by_label.get(label, []):
                if window.covers(node):
                    return window
        return None


class _Calendar:
    """The windows that keep some queue out. Of those over the same nodes, only the next one matters."""

    def __init__(self, windows: list[Window]) -> None:
        self._later: dict[tuple[tuple[str, str], ...], list[Window]] = {}  # by their nodes, the last first
        for window in reversed(windows):
            self._later.setdefault(window.labels, []).append(window)
        self._next: list[Window] = []  # in order of start
        self._starts: list[int] = []
        self._closed: dict[int, Closed] = {}  # by how many of `_next` it holds
        self._stale_at: int | None = 0

    def _turn_to(self, now: int) -> None:
        for windows in self._later.values():
            while windows and windows[-1].end <= now:
                windows.pop()
        self._later = {labels: windows for labels, windows in self._later.items() if windows}
        self._next = sorted([windows[-1] for windows in self._later.values()], key=_order)
        self._starts, self._closed = [window.start for window in self._next], {}
        self._stale_at = min([window.end for window in self._next]) if self._next else None

    def closed(self, now: int, until: int) -> Closed | None:
        """For the windows that have not ended, and start by `until`."""
        if self._stale_at is not None and self._stale_at <= now:
            self._turn_to(now)
        count = bisect_right(self._starts, until)
        if count and count not in self._closed:
            self._closed[count] = Closed(self._next[:count])
        return self._closed.get(count)

    def next_change(self, now: int, reach: int) -> int | None:
        closed = self.closed(now, now + reach)
        count = 0 if closed is None else len(closed.windows)
        due = self._starts[count] - reach if count < len(self._starts) else None
        return due if closed is None or (due is not None and due < closed.first_end) else closed.first_end


class Waiters:
    """The waiting workloads of one queue and `reach_of`. Windows close and open nodes to them all at once."""

    def __init__(self, is_pool_closed: bool) -> None:
        self.is_pool_closed = is_pool_closed
        self.members: dict[Workload, None] = {}


class Windows:
    def __init__(self, settings: config.Config) -> None:
        self.all = sorted([Window(each, settings) for each in settings.windows], key=_order)
        self.of_some_nodes = any(window.labels for window in self.all)
        self.waiters: dict[tuple[str, int], Waiters] = {}
        self._starts = [window.start for window in self.all]
        self._edges = sorted({*self._starts, *[window.end for window in self.all]})
        self._named = {name for window in self.all for name in window.queues}
        self._of_queue: dict[Queue, _Calendar] = {}
        self._shared: dict[tuple[str, ...], _Calendar] = {}

    def _calendar(self, queue: Queue) -> _Calendar:
        calendar = self._of_queue.get(queue)
        if calendar is None:
            named = tuple([level.name for level in queue.path if level.name in self._named])
            if named not in self._shared:
                self._shared[named] = _Calendar([each for each in self.all if each.queues.isdisjoint(named)])
            calendar = self._of_queue[queue] = self._shared[named]
        return calendar

    def in_force(self, queue: Queue, now: int) -> Closed | None:
        return self._calendar(queue).closed(now, now)

    def closed_to(self, workload: Workload, now: int) -> Closed | None:
        return self._calendar(workload.queue).closed(now, now + reach_of(workload)) if self.all else None

    def closed_to_run(self, run: Run, now: int) -> Closed | None:
        """For a task that joins a gang, and so ends with it."""
        until = max(now, run.started + reach_of(run.workload))
        return self._calendar(run.workload.queue).closed(now, until) if self.all else None

    def closes_pool_to(self, workload: Workload, now: int) -> Window | None:
        closed = self.closed_to(workload, now)
        return None if closed is None else closed.of_all_nodes

    def next_change(self, workload: Workload, now: int) -> int | None:
        """When `closed_to` next gives another answer."""
        return self._calendar(workload.queue).next_change(now, reach_of(workload))

    def starting_at(self, time: int) -> list[Window]:
        return self.all[bisect_right(self._starts, time - 1) : bisect_right(self._starts, time)]

    def next_start_or_end(self, now: int) -> int | None:
        count = bisect_right(self._edges, now)
        return self._edges[count] if count < len(self._edges) else None


def _order(window: Window) -> tuple[int, str]:
    return window.start, window.name


def reach_of(workload: Workload) -> int:
    """How far past its start a run's last millisecond may lie. A prediction is no promise, so is not used."""
    length = workload.estimate if workload.limit is None else workload.limit.millis
    return length - 1 if length else 0
