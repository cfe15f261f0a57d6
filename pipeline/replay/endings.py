"""Standing in for the executor: work with a `duration` starts at once and ends on time."""

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from topics.config import Config
from topics.decisions import Admitted, Decision, Finished, Matched, Preempted, Revoked
from topics.events import Event, WorkloadFinished, WorkloadStarted, WorkloadSubmitted
from topics.times import parse_time, to_millis


class Ending(NamedTuple):
    time: int
    attempt: int
    workload: str
    task: str | None
    """None for the whole workload."""


def start_time(start: Admitted | Matched, submission: WorkloadSubmitted | None, now: int) -> int:
    """Adopted work began before the scheduler heard of it."""
    if start.adopted and submission and submission.running and submission.running.since is not None:
        return parse_time(submission.running.since)
    return now


class Endings:
    """The ends of one pool's runs, and the starts that are still to be confirmed."""

    def __init__(self, pool: str) -> None:
        self._pool = pool
        self._heap: list[Ending] = []
        self._attempts: dict[str, set[int]] = {}  # an ending is stale once its attempt has left
        self._unconfirmed: list[Ending] = []

    def copy(self) -> "Endings":
        twin = Endings(self._pool)
        twin._heap, twin._unconfirmed = list(self._heap), list(self._unconfirmed)
        twin._attempts = {workload: set(attempts) for workload, attempts in self._attempts.items()}
        return twin

    def pending(self) -> list[Ending]:
        """Soonest first."""
        return sorted(filter(self._is_current, self._heap))

    def next_time(self) -> int | None:
        if self._unconfirmed:
            return self._unconfirmed[0].time
        heap = self._heap
        while heap and not self._is_current(heap[0]):
            heappop(heap)
        return heap[0].time if heap else None

    def take_due(self, now: int) -> list[Event]:
        events: list[Event] = []
        if self._unconfirmed:
            events += (self._event(WorkloadStarted, run) for run in self._unconfirmed if self._is_current(run))
            self._unconfirmed = []
        heap = self._heap
        while heap and heap[0].time <= now:
            if self._is_current(ending := heappop(heap)):
                events.append(self._event(WorkloadFinished, ending))
        return events

    def follow(
        self, now: int, decisions: Sequence[Decision], submissions: dict[str, WorkloadSubmitted], config: Config
    ) -> None:
        by_task = config.placement == "containers"
        for decision in decisions:
            if type(decision) is Admitted:
                if not by_task:
                    self._begin(now, decision, None, submissions.get(decision.workload), config)
            elif type(decision) is Finished or type(decision) is Preempted:
                self._attempts.pop(decision.workload, None)
            elif by_task and type(decision) is Matched:
                self._begin(now, decision, decision.task, submissions.get(decision.workload), config)
            elif type(decision) is Revoked and decision.workload in self._attempts:
                self._attempts[decision.workload].discard(decision.attempt)

    def _begin(
        self,
        now: int,
        start: Admitted | Matched,
        task: str | None,
        submission: WorkloadSubmitted | None,
        config: Config,
    ) -> None:
        if submission is None or submission.duration is None:
            return
        end = max(now, start_time(start, submission, now) + to_millis(submission.duration))
        heappush(self._heap, Ending(end, start.attempt, start.workload, task))
        self._attempts.setdefault(start.workload, set()).add(start.attempt)
        if config.start_timeout is not None and config.placement != "none" and not start.adopted:
            self._unconfirmed.append(Ending(now, start.attempt, start.workload, task))

    def _is_current(self, ending: Ending) -> bool:
        return ending.attempt in self._attempts.get(ending.workload, ())

    def _event(self, kind: type[WorkloadStarted | WorkloadFinished], run: Ending) -> Event:
        tasks = None if run.task is None else (run.task,)
        return kind(pool=self._pool, workload=run.workload, tasks=tasks, attempt=run.attempt)
