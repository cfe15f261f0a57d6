"""One pool in a replay: its scheduler, and what a replay adds to its events."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pipeline.core.scheduler import Outcome, Scheduler
from pipeline.replay.arrays import Arrays
from pipeline.replay.endings import Endings
from topics.decisions import Admitted, Decision, Finished, Pending, Rejected
from topics.events import Event, WorkloadSubmitted


class Step(Struct, gc=False):
    """One cycle as it was run. Timers are steps of their own, so all of its decisions are at `time`."""

    pool: "PoolReplay"
    time: int
    events: list[Event]
    """Those that the replay implied come first."""
    outcome: Outcome


class PoolReplay:
    def __init__(self, scheduler: Scheduler, *, implies_endings: bool = True) -> None:
        self.scheduler = scheduler
        self.restored_seq = scheduler.seq
        """The last decision from before the replay, which is 0 unless it starts from a checkpoint."""
        self.endings = Endings(scheduler.pool)
        self.submissions: dict[str, WorkloadSubmitted] = {}
        """Of the workloads that wait or run, and of those that left in the latest step."""
        self.arrays = Arrays()
        self._implies_endings = implies_endings
        self._left: list[str] = []

    def next_due(self) -> int | None:
        """When the next ending or timer needs a step."""
        timer, ending = self.scheduler.next_timer(), self.endings.next_time()
        return timer if ending is None or (timer is not None and timer < ending) else ending

    def steps_before(self, time: int) -> Iterator[Step]:
        while (due := self.next_due()) is not None and due < time:
            yield self.step(due)

    def step(self, now: int, events: Sequence[Event] = ()) -> Step:
        """Run one cycle. The caller first runs the `steps_before` it."""
        scheduler = self.scheduler
        applied = self.endings.take_due(now)
        applied += events
        outcome = scheduler.cycle(now, applied)
        while self._left:
            self.submissions.pop(self._left.pop(), None)
        if events and (self.arrays.submissions or scheduler.queries.arrays):
            self._follow_arrays(applied)
        if outcome.decisions:
            self._follow_workloads(outcome.decisions, self._arrivals(applied, outcome) if events else {})
            if self._implies_endings:
                self.endings.follow(scheduler.now, outcome.decisions, self.submissions, scheduler.config)
        return Step(self, scheduler.now, applied, outcome)

    def _follow_arrays(self, events: list[Event]) -> None:
        live = self.scheduler.queries.arrays
        for event in events:
            if type(event) is not WorkloadSubmitted:
                continue
            if event.workload in live and live[event.workload].facts.submission is event:
                self.arrays.submissions[event.workload] = event
            elif self.arrays.note_own(event) and event.workload in self.submissions:
                self.submissions[event.workload] = event

    def _arrivals(self, events: list[Event], outcome: Outcome) -> dict[str, list[WorkloadSubmitted]]:
        if outcome.refused:
            refused = {remark.index for remark in outcome.refused}
            events = [event for index, event in enumerate(events) if index not in refused]
        arrivals: dict[str, list[WorkloadSubmitted]] = {}
        for event in events:
            if type(event) is WorkloadSubmitted:
                arrivals.setdefault(event.workload, []).append(event)
        return arrivals

    def _follow_workloads(
        self, decisions: list[Decision], arrivals: dict[str, list[WorkloadSubmitted]]
    ) -> None:
        """Keep a submission only once a decision answers it, so that ignored duplicates are left out."""
        known = self.submissions
        for decision in decisions:
            if type(decision) is Admitted or type(decision) is Pending or type(decision) is Finished:
                name = decision.workload
                if decision.array is not None and (member := self.arrays.member(name)):
                    known[name] = member
                if offered := arrivals.get(name):
                    first = known.setdefault(name, offered[0])
                    if type(decision) is Admitted and decision.adopted:
                        known[name] = _adopted(first, offered)
                if type(decision) is Finished:
                    self._left.append(name)
                    if decision.array_outcome is not None:
                        self.arrays.end(name)
            elif type(decision) is Rejected and (offered := arrivals.get(decision.workload)):
                del offered[0]


def _adopted(first: WorkloadSubmitted, offered: list[WorkloadSubmitted]) -> WorkloadSubmitted:
    """A waiting workload that is adopted keeps its first submission, and takes `running` from the new one."""
    running = next((submission.running for submission in offered if submission.running), None)
    return first if running is first.running else replace(first, running=running)
