"""What-if runs: try a set of changes on a copy of the pool, and see whether the workload starts."""

from dataclasses import replace
from typing import Final

from pipeline.core.model.dependencies import entry
from pipeline.core.scheduler import Outcome, Scheduler
from pipeline.explain.answers import Fix
from pipeline.explain.budget import Budget
from pipeline.explain.fixes.attempts import AttemptResult
from pipeline.explain.fixes.changes import Change, Changes, describe, events_of
from pipeline.explain.obstacles import has_started, obstacles, reasons_of
from pipeline.explain.snapshot import Snapshot
from topics.codec import decode_event, encode
from topics.decisions import Admitted, Matched, Preempted, Revoked
from topics.errors import InputError
from topics.events import WorkloadSubmitted

_KEPT_PER_SHAPE: Final = 48


class WhatIfRunner:
    """Attempts run on a pruned copy of the pool, for speed. A fix is then verified on a full copy."""

    def __init__(self, snapshot: Snapshot, name: str, budget: Budget) -> None:
        self.budget = budget
        self._snapshot = snapshot
        self._name = name
        self._fully = snapshot.scheduler.queries.workloads[name].run is not None
        self._pruned = _prune(snapshot, name)
        self.rows = len(self._pruned.rows) + len(self._pruned.events)
        self._verdicts: dict[frozenset[tuple[Change, int]], bool] = {}
        self._start_anyway = set(self._others_started(*self._pruned.rerun(())))

    def attempt(self, changes: Changes) -> AttemptResult | bool:
        """True if the workload starts, False if the changes cannot be made, or else what stands in the way."""
        self.budget.check()
        ran = self._run(self._pruned, changes)
        started = ran is not None and has_started(ran[0], self._name, fully=self._fully)
        self._verdicts[frozenset(changes.items())] = started
        if ran is None or started or self._name not in ran[0].queries.workloads:
            return started
        pool = ran[0].queries
        workload = pool.workloads[self._name]
        found = obstacles(pool, workload, reasons_of(ran[0], self._name))
        starts = sum(isinstance(each, Admitted | Matched) for each in ran[1].decisions)
        others = self._others_started(*ran)
        return AttemptResult(self._snapshot, pool, workload, found, others, starts, self.budget)

    def works(self, changes: Changes) -> bool:
        known = self._verdicts.get(frozenset(changes.items()))
        return self.attempt(changes) is True if known is None else known

    def verify(self, changes: Changes, *, minimal: bool) -> Fix | None:
        """Run the changes on the full pool, and describe them as a fix if the workload starts."""
        ran = self._run(self._snapshot, changes)
        if ran is None or not has_started(ran[0], self._name, fully=self._fully):
            return None
        victims = (d.workload for d in ran[1].decisions if type(d) is Preempted and d.by == self._name)
        revoked = (d for d in ran[1].decisions if type(d) is Revoked and d.size)
        return Fix(
            message=describe(changes),
            events=events_of(self._snapshot, changes),
            preempts=list(dict.fromkeys(victims)),
            shrinks=list(dict.fromkeys(d.workload for d in revoked if d.reasons[0].workload == self._name)),
            also_starts=[name for name in self._others_started(*ran) if name not in self._start_anyway],
            minimal=minimal,
        )

    def _run(self, snapshot: Snapshot, changes: Changes) -> tuple[Scheduler, Outcome] | None:
        """None if an event is refused. Events are encoded and decoded, to be checked as a log's would be."""
        try:
            events = [decode_event(encode(event)) for event in events_of(self._snapshot, changes)]
        except InputError:
            return None  # past a limit on amounts or on an event's size
        scheduler, outcome = snapshot.rerun(events)
        is_refused = any(remark.index >= len(snapshot.events) for remark in outcome.refused)
        return None if is_refused else (scheduler, outcome)

    def _others_started(self, scheduler: Scheduler, outcome: Outcome) -> list[str]:
        names = dict.fromkeys(d.workload for d in outcome.decisions if type(d) is Admitted and not d.adopted)
        return [name for name in names if name != self._name and has_started(scheduler, name, fully=False)]


def _prune(snapshot: Snapshot, name: str) -> Snapshot:
    """Drop the older tombstones, and all but the first waiting workloads of each shape."""
    pool = snapshot.scheduler.queries
    surplus = {
        each.name for alike in pool.equivalence_classes() for each in alike[_KEPT_PER_SHAPE:] if not each.member
    } - {name}
    events = [event for event in snapshot.events if getattr(event, "workload", None) not in surplus]
    mentioned = {f"workload/{getattr(event, 'workload', '')}" for event in events}
    submissions = [event for event in events if type(event) is WorkloadSubmitted]
    mentioned |= {f"workload/{entry(each, i)[0]}" for each in submissions for i in range(len(each.after))}
    older = list(pool.tombstones())[: -1 - len(pool.workloads) // 8]  # the latest show whether the pool is busy
    dropped = {f"{kind}/{each}" for each in surplus for kind in ("workload", "after")} | (
        set(older) - mentioned
    )
    kept_rows = {key: row for key, row in snapshot.rows.items() if key not in dropped}
    return replace(snapshot, events=events, rows=kept_rows)
