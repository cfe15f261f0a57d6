"""What must follow from an executor's reports."""

from pipeline.audit.model import Booking, Run, Workload, task_named
from pipeline.audit.pool import Pool
from topics.events import TasksReported, WorkloadFinished, WorkloadStarted


def started(pool: Pool, event: WorkloadStarted) -> None:
    workload = pool.workloads.get(event.workload)
    if workload and workload.run:
        for task in _addressed(pool, workload.run, event):
            if booking := workload.run.tasks[task]:
                booking.confirmed = True


def finished(pool: Pool, event: WorkloadFinished) -> None:
    pool.epoch += 1
    for stop in list(pool.stops.get(event.workload, {}).values()):
        if event.attempt in (stop.attempt, stop.run_attempt) and (
            event.tasks is None or stop.task in event.tasks
        ):
            pool.free(stop)
    retried = event.retry and event.outcome == "failed"
    workload = pool.workloads.get(event.workload)
    if workload and workload.run:
        _end_running(pool, workload.run, event, retried)
    elif event.attempt is not None or retried:
        return
    elif workload:
        _end_waiting(pool, workload, event)
    elif event.tasks is None:
        pool.use_up(f"workload/{event.workload}")


def _named(workload: Workload, names: tuple[str, ...]) -> dict[str, None]:
    return dict.fromkeys(filter(None, (task_named(workload.parts, name) for name in names)))


def _addressed(pool: Pool, run: Run, event: WorkloadStarted | WorkloadFinished) -> list[str]:
    named = run.tasks if event.tasks is None else _named(run.workload, event.tasks)
    if event.attempt is None or event.attempt == run.attempt:
        return [task for task in named if task in run.tasks]
    booking = pool.bookings.get(event.attempt)
    return (
        [booking.task] if booking and booking.task in named and run.tasks.get(booking.task) is booking else []
    )


def _end_running(pool: Pool, run: Run, event: WorkloadFinished, retried: bool) -> None:
    tasks = _addressed(pool, run, event)
    if event.outcome == "failed":
        for booking in filter(None, map(run.tasks.get, tasks)):
            booking.node.has_failed = True
    if retried:
        if tasks := [task for task in tasks if run.tasks[task] or run.placement == "none"]:
            pool.retry(run, tasks, avoid_node=event.avoid_node)
    elif tasks:
        cancelled = event.outcome == "cancelled"
        by_its_executor = event.attempt not in (None, run.attempt)
        pool.end_tasks(run, tasks, event.outcome, revoked=cancelled, stopped=by_its_executor or not cancelled)


def _end_waiting(pool: Pool, workload: Workload, event: WorkloadFinished) -> None:
    named = None if event.tasks is None else _named(workload, event.tasks).keys() - workload.over
    if named is None or named:
        pool.note_outcome(workload, event.outcome)
        workload.over.update(named or ())
        if named is None or len(workload.over) == sum(part.tasks.count for part in workload.parts.values()):
            pool.finish(workload)


def resynchronised(pool: Pool, event: TasksReported) -> None:
    if event.seq > pool.script.seq:
        return
    pool.epoch += 1
    listed = {(task.workload, task.task, task.attempt) for task in event.tasks}

    def is_listed(workload: str, task: str, attempt: int, run_attempt: int) -> bool:
        spellings = {
            (workload, name, number) for name in (task, None) for number in (attempt, run_attempt, None)
        }
        return not listed.isdisjoint(spellings)

    lost: dict[Run, list[str]] = {}
    for booking in _covered(pool, event):
        if is_listed(booking.workload, booking.task, booking.attempt, booking.run_attempt):
            booking.confirmed = True
        elif booking.stopping:
            pool.free(booking)
        else:
            lost.setdefault(pool.run_of(booking), []).append(booking.task)
    for run in pool.runs if event.nodes is None else ():
        if run.placement == "none" and run.attempt <= event.seq:
            lost[run] = [task for task in run.tasks if not is_listed(run.workload.name, task, 0, run.attempt)]
    for run in sorted((run for run in lost if lost[run]), key=lambda run: run.attempt):
        if event.retry:
            pool.retry(run, lost[run])
        else:
            pool.end_tasks(run, lost[run], "failed", revoked=False, stopped=True)


def _covered(pool: Pool, event: TasksReported) -> list[Booking]:
    nodes = [pool.nodes[name] for name in dict.fromkeys(event.nodes or ()) if name in pool.nodes]
    places = [pool.bookings] if event.nodes is None else [node.bookings for node in nodes]
    return [booking for bookings in places for booking in bookings.values() if booking.attempt <= event.seq]
