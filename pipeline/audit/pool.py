"""One pool as its events and decisions say that it must be, and the steps that change it."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from typing import Final

from pipeline.audit.ledger import Ledger
from pipeline.audit.model import Booking, Container, Failures, Node, Run, Workload, tally
from pipeline.audit.queues import Queues
from pipeline.audit.script import Script, due
from topics.config import Config
from topics.decisions import Finished, Preempted, Revoked
from topics.events import Outcome
from topics.times import to_millis

_WORST_LAST: Final = ("succeeded", "cancelled", "failed")


class Pool:
    def __init__(self, script: Script, config: Config) -> None:
        self.script = script
        self.workloads: dict[str, Workload] = {}
        self.runs: dict[Run, None] = {}
        self.nodes: dict[str, Node] = {}
        self.containers: dict[str, Container] = {}
        self.bookings: dict[int, Booking] = {}
        self.stops: dict[str, dict[int, Booking]] = {}
        """By workload and attempt."""
        self.co_tasks: dict[str, Counter[Node]] = defaultdict(Counter)
        """By constraint group."""
        self.used_ids: OrderedDict[str, int] = OrderedDict()
        self.arrivals = 0
        self.epoch = 0
        """Rises whenever those who have evicted may do so again."""
        self.started: list[tuple[Run, Booking | None]] = []
        """Admissions and matches of the current cycle."""
        self.unanswered: dict[str, None] = {}
        self.unplaced: dict[Run, int] = {}
        """Gangs that may lack matches, each with the last `seq` of the unbroken series from its admission."""
        self.victims: dict[str, list[tuple[str, int]]] = {}
        """For each preemptor that is not yet admitted, its victims' queues and priorities."""
        self._stop_times: list[tuple[int, int]] = []
        self._unseen_stops_until = 0
        self._deadlines: list[tuple[int, str]] = []
        self.configure(config, {})

    def configure(self, config: Config, retired: Mapping[str, str | None]) -> None:
        self.config = config
        self.configured_after = self.script.seq
        self.queues = Queues(config, retired)
        self.ledger = Ledger(self.queues, self.nodes.values())
        self.members: Counter[tuple[str, str | None]] = Counter()
        for workload in self.workloads.values():
            if workload.run is None:
                workload.queue = self.queues.named(workload.queue)  # a renamed queue may have left an alias
            self.count_member(workload, 1)
        for run in self.runs:
            self.queues.infer_flavors(run, afresh=False)
            self.ledger.count_run(run, 1)
        for node in self.nodes.values():
            self.watch_deadline(node)

    def node(self, name: str) -> Node:
        if name not in self.nodes:
            self.nodes[name] = Node(name)
        return self.nodes[name]

    def count_member(self, workload: Workload, sign: int) -> None:
        for level in self.queues.path(workload.queue):
            self.members[level, None] += sign
            self.members[level, workload.user] += sign

    def use_up(self, key: str) -> None:
        self.used_ids.setdefault(key, self.script.now)

    def forget_old_ids(self) -> None:
        retention, ids = self.config.retention, self.used_ids
        oldest = self.script.now - to_millis(retention.seconds)
        while ids and (len(ids) > retention.ids or next(iter(ids.values())) < oldest):
            ids.popitem(last=False)

    # Nodes' deadlines

    def deadline_of(self, node: Node) -> int | None:
        grace = self.config.unready_grace
        return (
            node.state_since + to_millis(grace)
            if node.state == "unready" and grace is not None
            else node.deadline
        )

    def watch_deadline(self, node: Node) -> None:
        if (deadline := self.deadline_of(node)) is not None:
            heappush(self._deadlines, (deadline, node.name))

    def overdue(self, time: float) -> Iterable[Node]:
        """Nodes that still run tasks although their deadline came by `time`."""
        while self._deadlines and self._deadlines[0][0] <= time:
            deadline, name = heappop(self._deadlines)
            if (node := self.nodes.get(name)) and self.deadline_of(node) == deadline and node.running():
                yield node

    # Room

    def book(self, booking: Booking) -> None:
        self.bookings[booking.attempt] = booking.node.bookings[booking.attempt] = booking
        booking.node.occupy(booking, 1)
        self._count_co_task(booking, 1)
        if booking.container is not None:
            container = self.containers.setdefault(booking.container, Container(booking.node.name, None))
            container.bookings[booking.attempt] = booking
            if not container.reused:
                container.reused, container.signature = True, booking.part.tasks.signature

    def free(self, booking: Booking) -> None:
        del self.bookings[booking.attempt], booking.node.bookings[booking.attempt]
        booking.node.occupy(booking, -1)
        if booking.container in self.containers:
            self.containers[booking.container].bookings.pop(booking.attempt, None)
        if not booking.stopping:
            self._count_co_task(booking, -1)
            return
        del self.stops[booking.workload][booking.attempt]
        if not self.stops[booking.workload]:
            del self.stops[booking.workload]

    def begin_stop(self, booking: Booking, deadline: int) -> None:
        self._count_co_task(booking, -1)
        booking.stopping = True
        self.stops.setdefault(booking.workload, {})[booking.attempt] = booking
        booking.since = self.script.now
        heappush(self._stop_times, (deadline, booking.attempt))

    def change_stop_timeout(self, seconds: float) -> None:
        """Nothing shows whether a revocation of this very millisecond came before the change or after it."""
        now = self.script.now
        self._unseen_stops_until = now + to_millis(max(seconds, self.config.stop_timeout))
        for stop in (stop for stops in self.stops.values() for stop in stops.values() if stop.since == now):
            heappush(self._stop_times, (now + to_millis(seconds), stop.attempt))

    def may_have_stops(self) -> bool:
        return bool(self.stops) or self.script.now < self._unseen_stops_until

    def end_stops(self) -> None:
        while self._stop_times and self._stop_times[0][0] <= self.script.now:
            if booking := self.bookings.get(heappop(self._stop_times)[1]):
                self.free(booking)

    def _count_co_task(self, booking: Booking, sign: int) -> None:
        if booking.container is None and booking.part.tasks.constraints:
            for group in {rule.group for rule in booking.part.tasks.constraints if rule.group}:
                self.co_tasks[group][booking.node] += sign

    # Runs

    def begin(self, run: Run) -> None:
        run.workload.run = run
        self.runs[run] = None
        self.ledger.count_run(run, 1)
        self.unanswered.pop(run.workload.name, None)

    def run_of(self, booking: Booking) -> Run:
        run = self.workloads[booking.workload].run
        assert run is not None
        return run

    def take_off(self, run: Run, task: str, *, revoked: bool, stopped: bool) -> None:
        """The task gives up its match. Unless it has `stopped`, its room may stay held."""
        if (booking := run.tasks[task]) is None:
            return
        run.tasks[task] = None
        if revoked:
            self.script.owed[
                due(Revoked, booking.workload, task, booking.attempt, booking.node.name, booking.container)
            ] = None
        if stopped or not self.config.stop_timeout:
            self.free(booking)
        else:
            self.begin_stop(booking, self.script.now + to_millis(self.config.stop_timeout))

    def evict(self, run: Run, by: str | None = None) -> None:
        for task in run.tasks:
            self.take_off(run, task, revoked=True, stopped=False)
        self._close(run)
        self.script.owed[due(Preempted, run.workload.name, run.workload.queue, run.attempt, by)] = None
        self.count_member(run.workload, -1)
        run.workload.queue = self.queues.named(run.workload.queue)
        self.count_member(run.workload, 1)

    def end_tasks(self, run: Run, tasks: list[str], outcome: Outcome, *, revoked: bool, stopped: bool) -> None:
        workload = run.workload
        self.note_outcome(workload, outcome)
        self.ledger.charge(run, tally(map(workload.part_of, tasks), -1))
        for task in tasks:
            self.take_off(run, task, revoked=revoked, stopped=stopped)
            del run.tasks[task]
        workload.over.update(tasks)
        if not run.tasks:
            self._close(run)
            self.finish(workload)

    def retry(self, run: Run, tasks: list[str], *, avoid_node: bool = False, revoked: bool = False) -> None:
        """A container's task fails alone, and any other takes its gang back with it."""
        alone = run.placement == "containers"
        for failed in [[task] for task in tasks] if alone else [tasks]:
            failures = run.workload.failures.setdefault(failed[0] if alone else None, Failures())
            if failures.count >= self.config.retry.limit:
                self.end_tasks(run, failed, "failed", revoked=revoked, stopped=not revoked)
                continue
            failures.count += 1
            for task in failed:
                if avoid_node and (booking := run.tasks[task]):
                    failures.avoid |= {booking.node.name}
                self.take_off(run, task, revoked=revoked, stopped=not revoked)
            if not alone:
                self.evict(run)

    def note_outcome(self, workload: Workload, outcome: Outcome) -> None:
        workload.outcome = max(workload.outcome, outcome, key=_WORST_LAST.index)

    def finish(self, workload: Workload) -> None:
        del self.workloads[workload.name]
        self.count_member(workload, -1)
        self.unanswered.pop(workload.name, None)
        self.use_up(f"workload/{workload.name}")
        self.script.owed[due(Finished, workload.name, workload.queue, workload.outcome)] = None

    def _close(self, run: Run) -> None:
        self.ledger.count_run(run, -1)
        workload = run.workload
        workload.run = None
        if workload.failures:
            # What single tasks have learnt ends with their run.
            workload.failures = {key: value for key, value in workload.failures.items() if key is None}
        del self.runs[run]
        self.unplaced.pop(run, None)
