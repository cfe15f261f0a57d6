"""Trying changes on copies of the pool."""

from dataclasses import replace
from typing import Final

from pipeline.core.scheduler import Outcome, Scheduler
from pipeline.explain.answers import Fix
from pipeline.explain.budget import Budget
from pipeline.explain.fixes.changes import Change, Changes, describe, events_of
from pipeline.explain.fixes.scene import Scene
from pipeline.explain.moment import Moment
from pipeline.explain.needs import has_started, obstacles, reasons_of
from topics.codec import decode_event, encode
from topics.decisions import Admitted, Matched, Preempted
from topics.errors import InputError

_KEPT_IN_LINE: Final = 48


class OutOfTimeError(Exception):
    pass


class Bench:
    """The search runs on a lighter copy of the pool, and only what then works on a full copy is a fix."""

    def __init__(self, moment: Moment, name: str, budget: Budget) -> None:
        self.budget = budget
        self._moment = moment
        self._name = name
        self._fully = moment.scheduler.state.workloads[name].run is not None
        self._light = _lightened(moment, name)
        self._verdicts: dict[frozenset[tuple[Change, int]], bool] = {}
        self._start_anyway = set(self._others_started(*self._light.rerun(())))

    def attempt(self, changes: Changes) -> Scene | bool:
        """True if the workload starts, False if the changes cannot be made, or else what stands in the way."""
        if self.budget.left() <= 0:
            raise OutOfTimeError
        ran = self._run(self._light, changes)
        started = ran is not None and has_started(ran[0], self._name, fully=self._fully)
        self._verdicts[frozenset(changes.items())] = started
        if ran is None or started or self._name not in ran[0].state.workloads:
            return started
        pool = ran[0].state
        workload = pool.workloads[self._name]
        found = obstacles(pool, workload, reasons_of(ran[0], self._name))
        starts = sum(isinstance(each, Admitted | Matched) for each in ran[1].decisions)
        return Scene(self._moment, pool, workload, found, self._others_started(*ran), starts)

    def works(self, changes: Changes) -> bool:
        known = self._verdicts.get(frozenset(changes.items()))
        return self.attempt(changes) is True if known is None else known

    def prove(self, changes: Changes, *, minimal: bool) -> Fix | None:
        """Run the events as a log would carry them."""
        ran = self._run(self._moment, changes)
        if ran is None or not has_started(ran[0], self._name, fully=self._fully):
            return None
        victims = (d.workload for d in ran[1].decisions if type(d) is Preempted and d.by == self._name)
        return Fix(
            message=describe(changes),
            events=events_of(self._moment, changes),
            preempts=list(dict.fromkeys(victims)),
            also_starts=[name for name in self._others_started(*ran) if name not in self._start_anyway],
            minimal=minimal,
        )

    def _run(self, moment: Moment, changes: Changes) -> tuple[Scheduler, Outcome] | None:
        try:
            events = [decode_event(encode(event)) for event in events_of(self._moment, changes)]
        except InputError:
            return None  # past a limit on amounts or on an event's size
        scheduler, outcome = moment.rerun(events)
        is_refused = any(remark.index >= len(moment.events) for remark in outcome.refused)
        return None if is_refused else (scheduler, outcome)

    def _others_started(self, scheduler: Scheduler, outcome: Outcome) -> list[str]:
        names = dict.fromkeys(d.workload for d in outcome.decisions if type(d) is Admitted and not d.adopted)
        return [name for name in names if name != self._name and has_started(scheduler, name, fully=False)]


def _lightened(moment: Moment, name: str) -> Moment:
    """Without the ids of finished work, and without those who stand far back in a line of their like."""
    pool = moment.scheduler.state
    lines = {each.line: None for each in pool.workloads.values() if each.line is not None}
    far_back = {line.members[rank].name for line in lines for rank in sorted(line.members)[_KEPT_IN_LINE:]} - {
        name
    }
    events = [event for event in moment.events if getattr(event, "workload", None) not in far_back]
    in_play = {f"workload/{getattr(event, 'workload', '')}" for event in events}
    dropped = {f"workload/{each}" for each in far_back} | (pool.tombstones.entries.keys() - in_play)
    return replace(
        moment, events=events, rows={key: row for key, row in moment.rows.items() if key not in dropped}
    )
