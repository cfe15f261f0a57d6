"""Stopping work where no event demands it: for a preemptor, or because a time has run out."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from pipeline.audit.admissions import live_workload
from pipeline.audit.findings import Breach
from pipeline.audit.model import Booking, Run, Workload
from pipeline.audit.pool import Pool
from topics.decisions import Preempted, Released, Revoked
from topics.reasons import Reason
from topics.times import to_millis

_NO_REASON = Reason(code="none", message="")


def justify(pool: Pool, decision: Revoked | Preempted) -> Callable[[], None]:
    """Check the cause that the decision gives. The result applies it, which makes this decision due."""
    run = live_workload(pool, decision.workload).run
    if run is None:
        raise Breach("lifecycle", "it is not admitted")
    booking = _booking(run, decision)
    why = decision.reasons[0] if decision.reasons else _NO_REASON
    if why.code in ("priority", "reclaimed", "fair-share"):
        preemptor = pool.workloads.get((decision.by if isinstance(decision, Preempted) else why.workload) or "")
        if preemptor is None or preemptor is run.workload:
            raise Breach("preemption", "it names no other live workload as its preemptor")
        if booking and booking.container and preemptor.run:
            _check_container_preemption(pool, run.workload, preemptor)
            return partial(pool.take_off, run, booking.task, revoked=True, stopped=False)
        _check_policy(pool, run, preemptor)
        _check_all_are_revoked(pool, run)
        return partial(_evict_for, pool, run, preemptor)
    if why.code == "start-timeout" and booking:
        timeout = pool.config.start_timeout
        if booking.confirmed or timeout is None or pool.script.now < booking.since + to_millis(timeout):
            raise Breach("preemption", "its start was confirmed, or still had time to be")
        booking.node.has_failed = True
        return partial(pool.retry, run, [booking.task], revoked=True)
    if why.code in ("node-drained", "node-lost"):
        return _past_deadline(pool, run, booking, why.node or "")
    if why.code == "node-unavailable" and run.awaits_room():
        return partial(pool.evict, run)
    raise Breach("preemption", f"no event accounts for its reason, {why.code}")


def _booking(run: Run, decision: Revoked | Preempted) -> Booking | None:
    if isinstance(decision, Preempted):
        if decision.attempt != run.attempt:
            raise Breach("attempt", f"the run is attempt {run.attempt}, not {decision.attempt}")
        if matched := run.bookings():
            raise Breach("preemption", f"its task {matched[0].task} was not revoked first")
        return None
    booking = run.tasks.get(decision.task)
    if booking is None or booking.attempt != decision.attempt:
        raise Breach("attempt", f"attempt {decision.attempt} is not a current match of that task")
    return booking


def _check_all_are_revoked(pool: Pool, run: Run) -> None:
    attempts = {booking.attempt for booking in run.bookings()}
    # Containers are handed back between one revocation and the next.
    ahead = islice((d for d in pool.script.ahead() if not isinstance(d, Released)), len(attempts))
    if attempts != {decision.attempt for decision in ahead if isinstance(decision, Revoked)}:
        raise Breach("gang", "only some of its tasks are revoked")


def _check_container_preemption(pool: Pool, victim: Workload, preemptor: Workload) -> None:
    if not pool.config.matching.preemption.percent:
        raise Breach("preemption", "matching.preemption is off")
    if victim.priority >= preemptor.priority or (victim.submission.owner or "") != (
        preemptor.submission.owner or ""
    ):
        raise Breach("preemption", f"{preemptor.name} is not more urgent work of the same owner")


def _check_policy(pool: Pool, run: Run, preemptor: Workload) -> None:
    victim, queues = run.workload, pool.queues
    if preemptor.run:
        raise Breach("preemption", f"{preemptor.name} is already admitted")
    if preemptor.has_evicted_in == pool.epoch:
        raise Breach("preemption", f"{preemptor.name} has evicted before, and nothing has ended since")
    if pool.script.now - run.started < to_millis(queues.settings(victim.queue).preemption.min_runtime):
        raise Breach("preemption", "it has not had its min_runtime")
    policy = queues.settings(preemptor.queue).preemption
    setting = "within_queue" if victim.queue == preemptor.queue else "reclaim"
    allowed = {
        "never": False,
        "lower-priority": victim.priority < preemptor.priority,
        "lower-or-newer-equal-priority": (victim.priority, preemptor.arrival)
        < (preemptor.priority, victim.arrival),
        "any": True,
    }
    if not allowed[rule := getattr(policy, setting)]:
        raise Breach(
            "preemption",
            f"`{setting}: {rule}` of queue {preemptor.queue} does not let {preemptor.name} evict it",
        )
    if setting == "within_queue":
        return
    if queues.path(victim.queue)[-1] != queues.path(preemptor.queue)[-1]:
        raise Breach("preemption", f"queues {victim.queue} and {preemptor.queue} share no parent")
    if queues.in_state(victim.queue, "hold"):
        raise Breach("preemption", f"queue {victim.queue} is on hold")
    # Victims are chosen together, so a queue that borrowed before the first may lose them all.
    has_lost_some = any(queue == victim.queue for queue, _ in pool.victims.get(preemptor.name, ()))
    if queues.offers(victim.queue) and not has_lost_some and not pool.ledger.may_be_borrowing(victim.queue):
        raise Breach("preemption", f"queue {victim.queue} is within its guarantee")


def _evict_for(pool: Pool, run: Run, preemptor: Workload) -> None:
    pool.victims.setdefault(preemptor.name, []).append((run.workload.queue, run.workload.priority))
    pool.evict(run, preemptor.name)


def _past_deadline(pool: Pool, run: Run, booking: Booking | None, name: str) -> Callable[[], None]:
    node = pool.nodes.get(name)
    if node is None or (deadline := pool.deadline_of(node)) is None or deadline > pool.script.now:
        raise Breach("preemption", f"node {name} has not reached a deadline")
    affected = [booking] if booking and booking.container else run.bookings()
    if not run.awaits_room() and not any(each.node is node for each in affected):
        raise Breach("preemption", f"it has no task on node {name}")
    pool.epoch += 1
    if booking and booking.container:
        return partial(pool.take_off, run, booking.task, revoked=True, stopped=False)
    _check_all_are_revoked(pool, run)
    return partial(pool.evict, run)


def apply_unjustified(pool: Pool, decision: Revoked | Preempted) -> None:
    """Follow the decision anyway, so that one fault is not reported again in all that comes after it."""
    workload = pool.workloads.get(decision.workload)
    if workload is None or (run := workload.run) is None:
        return
    if isinstance(decision, Preempted):
        pool.evict(run)
        pool.script.owed.clear()
    elif decision.task in run.tasks:
        pool.take_off(run, decision.task, revoked=False, stopped=False)
