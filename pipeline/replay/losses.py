"""The resource-time of interrupted runs, which has to be spent again."""

from collections import Counter, defaultdict
from typing import Final

from pipeline.core.model.resources import Resources
from pipeline.core.model.workloads import Run
from pipeline.replay.pools import PoolReplay, Step
from topics.decisions import Admitted, Finished, Matched, Preempted, Revoked
from topics.events import TasksReported, WorkloadFinished
from topics.quantities import WHOLE, parse_amounts
from topics.times import checkpointed, to_millis

_NOT_REPEATED: Final = ("ended", "time-limit")


class Losses:
    """What a run held since its start or its last checkpoint. In containers, each task counts alone."""

    def __init__(self, pool: PoolReplay, now: int) -> None:
        self.by_queue: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """Amount times milliseconds, by resource."""
        self._pool = pool
        self._workloads = pool.scheduler.queries.workloads
        # Each time at which a run's size changed. An admission is read only if its run is lost.
        self._sizes: dict[str, list[tuple[int, Resources | Admitted]]] = {
            name: [(now, _held(each.run))]
            for name, each in self._workloads.items()
            if each.run and each.run.attempt <= pool.restored_seq and each.run.placement != "containers"
        }
        self._tasks: dict[str, dict[str, tuple[int, Matched]]] = {}

    def observe(self, step: Step) -> None:
        now, resized = step.time, set()
        by_task = step.pool.scheduler.config.placement == "containers"
        for decision in step.outcome.decisions:
            if type(decision) is Admitted:
                if not by_task:
                    self._sizes[decision.workload] = [(now, decision)]
            elif type(decision) is Finished:
                self._sizes.pop(decision.workload, None)
                self._tasks.pop(decision.workload, None)
            elif type(decision) is Matched:
                if decision.container:
                    self._tasks.setdefault(decision.workload, {})[decision.task] = now, decision
                elif decision.size:
                    resized.add(decision.workload)
            elif type(decision) is Revoked:
                if decision.container:
                    self._lose_task(decision, now)
                elif decision.size:
                    resized.add(decision.workload)
            elif type(decision) is Preempted:
                self._lose_run(decision, now)
        for event in step.events:
            if type(event) is WorkloadFinished and event.workload in self._sizes:
                resized.add(event.workload)
            elif type(event) is TasksReported:
                resized.update(self._sizes)
        for name in resized:
            sizes = self._sizes.get(name)
            if sizes and (run := self._workloads[name].run) and (held := _held(run)) != sizes[-1][1]:
                sizes.append((now, held))

    def _lose_run(self, stop: Preempted, now: int) -> None:
        since, end = now - self._unsaved(stop.workload, to_millis(stop.ran)), now
        for start, size in reversed(self._sizes.pop(stop.workload, ())):
            held = (
                size if isinstance(size, dict) else _requested(size, sum(each.count for each in size.pod_sets))
            )
            self._lose(stop.queue, held, end - max(start, since))
            end = start

    def _lose_task(self, stop: Revoked, now: int) -> None:
        start, match = self._tasks.get(stop.workload, {}).pop(stop.task, (now, None))
        if match and match.queue and stop.reasons[0].code not in _NOT_REPEATED:
            self._lose(match.queue, _requested(match, 1), self._unsaved(stop.workload, now - start))

    def _unsaved(self, name: str, ran: int) -> int:
        live = self._workloads.get(name)
        submission = live.submission if live else self._pool.submissions.get(name)
        return ran - checkpointed(ran, submission.checkpoint if submission else None)

    def _lose(self, queue: str, held: Resources, millis: int) -> None:
        if millis > 0:
            self.by_queue[queue].update({resource: amount * millis for resource, amount in held.items()})


def _held(run: Run) -> Resources:
    return run.held() | {"pods": sum(run.live) * WHOLE}


def _requested(start: Admitted | Matched, tasks: int) -> Resources:
    return parse_amounts(start.requests or {}) | {"pods": tasks * WHOLE}
