"""What happened to one workload, kept only while it waits or runs."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from pipeline.core.model import resources
from pipeline.core.model.resources import Resources
from topics.decisions import Admitted, Finished, Pending, Preempted
from topics.events import WorkloadSubmitted
from topics.quantities import parse_amounts
from topics.reasons import Reason
from topics.times import to_millis

AWAITING_CONTAINER: Final = Reason(
    code="awaiting-containers", message="it has quota, and no container was free that it may use"
)


class ReasonWait(Struct, gc=False):
    """How long a workload waited under one reason code in all, and the first reason with that code."""

    reason: Reason
    millis: int = 0


class Job(Struct, gc=False):
    name: str
    queue: str
    submitted: int
    submission: WorkloadSubmitted | None
    """None for one that came from a checkpoint."""
    waited: int = 0
    """Before its first start and after each preemption."""
    started: int | None = None
    """When its latest run began."""
    reasons: Sequence[Reason] = ()
    """Why it waits, while it does."""
    waiting_since: int = 0
    ended: int = 0
    """Once it is done: when it, or else the replay, ended."""
    unfinished: bool = False
    """Once it is done: it never started, or was waiting again when it or the replay ended."""
    ended_for: str | None = None
    """The reason's code, if the scheduler itself ended it."""
    _requests: Resources | None = None
    waits_by_reason: dict[str, ReasonWait] = {}

    def catch_up(self, decision: Admitted | Pending | Preempted | Finished, now: int) -> None:
        """Fill in the past of a workload from a checkpoint, using the times in its next decision."""
        self.submitted = now - to_millis(decision.elapsed)
        if isinstance(decision, Preempted | Finished) and decision.ran is not None:
            self.started = now - to_millis(decision.ran)
        self.waited = max(0, (now if self.started is None else self.started) - self.submitted)

    def requests(self) -> Resources:
        if self._requests is None:
            self._requests = {}
            for _, tasks in self.submission.named_pod_sets() if self.submission else ():
                resources.add(self._requests, parse_amounts(tasks.requests), tasks.count)
        return self._requests
