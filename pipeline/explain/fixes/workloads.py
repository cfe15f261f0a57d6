"""Remedies that concern workloads: lifting holds, confirming stops, and getting ahead of others."""

from heapq import nsmallest
from typing import Final

from msgspec.structs import replace

from pipeline.core.model.workloads import Workload
from pipeline.explain.fixes.attempts import AttemptResult, Proposals
from pipeline.explain.fixes.changes import Change, Draft, event_change
from pipeline.explain.fixes.policy import config_change, queue_change
from pipeline.explain.obstacles import (
    ORDER_CODES,
    nodes_with_open_stops,
)
from topics.events import WorkloadChanged, WorkloadFinished
from topics.times import parse_time

_TOP_PRIORITY: Final = 2**63 - 1


def lifted_holds(attempt: AttemptResult) -> Proposals:
    """Unpause the pool, and release the workload and its queue. No other remedy helps before that."""
    if attempt.pool.config.paused:
        yield config_change("unpause the pool", lambda config: replace(config, paused=False)), 1
    for workload, reason in attempt.obstacles:
        queue = reason.queue or ""
        if reason.code == "held":
            yield event_change("release its hold", None, WorkloadChanged(workload=workload.name, held=False)), 1
        elif reason.code == "queue-held":
            yield queue_change(f"open queue {queue}", queue, state="open"), 1
        elif reason.code == "queue-removed":
            yield queue_change(f"add queue {queue} back, with no quota to limit it", queue), 1


def confirmed_stops(attempt: AttemptResult) -> Proposals:
    pool, run = attempt.pool, attempt.workload.run
    if run is not None and attempt.with_code("awaiting-stops"):
        nodes = [pool.nodes[task.node] for task in run.tasks.values() if task.node]
    else:  # a stop with a deadline needs no remedy
        nodes = nodes_with_open_stops(pool, attempt.obstacles)
    for stop in (stop.facts for node in nodes for stop in node.stops):
        event = WorkloadFinished(workload=stop.workload, attempt=stop.run_attempt)
        yield event_change("report the exit of the revoked tasks of", stop.workload, event), 1


def higher_priority(attempt: AttemptResult) -> Proposals:
    """Only the priorities at and just above another workload's can make a difference."""
    workloads, name = attempt.snapshot.scheduler.queries.workloads, attempt.workload.name
    others = {each.priority for each in workloads.values() if each.name != name}
    current = workloads[name].priority
    priorities = sorted({p + up for p in others for up in (0, 1) if current < p + up <= _TOP_PRIORITY})

    def apply(draft: Draft, level: int) -> None:
        draft.events.append(WorkloadChanged(workload=name, priority=priorities[level - 1]))

    if priorities and attempt.workload.priority < priorities[-1]:
        yield (
            Change(("priority",), lambda level: f"raise its priority to {priorities[level - 1]}", apply, 1),
            len(priorities),
        )


def held_competitors(attempt: AttemptResult) -> Proposals:
    """Hold the workloads that block it or start instead of it, and in later rounds the next in the queue."""
    names = [reason.workload or "" for _, reason in attempt.with_code(*ORDER_CODES)] + attempt.competitors
    if names:
        classes = attempt.pool.equivalence_classes()
        waiting = (each for alike in classes for each in alike if each is not attempt.workload)
        names += [each.name for each in nsmallest(attempt.scale - 1, waiting, key=Workload.rank)]
    own = attempt.workload.member
    for name in names:
        member = other.member if (other := attempt.pool.workloads.get(name)) else None
        if member is not None and (own is None or own.array is not member.array):
            name = member.array.name  # or the next member would take its place
        yield event_change("hold", name, WorkloadChanged(workload=name, held=True)), 1


def eviction_now(attempt: AttemptResult) -> Proposals:
    """Any `config-changed` also lets all waiting work look for victims at once."""
    if not attempt.pool.postponed_eviction(attempt.workload):
        return
    if not attempt.workload.has_evicted:
        yield _without_bound("cheap_eviction", "nothing waits for cheaper victims"), 1
        if attempt.pool.config.fair_sharing and attempt.pool.config.search.fair_share_margin:
            yield _without_bound("fair_share_margin", "any higher share is reason to evict"), 1
    yield event_change("have it look for victims now", None, WorkloadChanged(workload=attempt.workload.name)), 1


def _without_bound(key: str, effect: str) -> Change:
    return config_change(
        f"set search.{key} to null, so that {effect}",
        lambda config: replace(config, search=replace(config.search, **{key: None})),
    )


def shorter_estimate(attempt: AttemptResult) -> Proposals:
    """Backfill: a workload may overtake the head of the queue if it ends before the head's reservation."""
    starts = [parse_time(reason.until) for _, reason in attempt.with_code("reserved") if reason.until]
    if starts and (seconds := (min(starts) - attempt.snapshot.time) // 1000) > 0:
        event = WorkloadChanged(workload=attempt.workload.name, estimate=seconds)
        yield event_change(f"set its estimate to {seconds:,} s, if it can end that soon", None, event), 1


def moves(attempt: AttemptResult) -> list[Change]:
    """A move to each other queue that takes work, siblings and the least busy first."""
    own, name = attempt.workload.queue, attempt.workload.name
    others = (queue for queue in attempt.pool.queues.values() if queue is not own)
    queues = [queue for queue in others if queue.takes_work() and not (queue.closed or queue.on_hold)]
    queues.sort(key=lambda q: (own not in q.path, q.parent is not own.parent, q.waiting.workloads))
    return [
        event_change("move it to queue", q.name, WorkloadChanged(workload=name, queue=q.name)) for q in queues
    ]
