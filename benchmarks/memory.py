"""The memory of a long backlog, and of a long replay. Neither is timed, so they run side by side."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from benchmarks.driving import audit_files, configure, sharing
from benchmarks.session import Session, fresh, peak_memory
from benchmarks.table import Row, Target
from benchmarks.traces import count_jobs, philly, replay
from pipeline.core.scheduler import Scheduler
from topics.codec import decode_event, encode
from topics.events import WorkloadSubmitted
from topics.times import parse_time

_CYCLE_EVENTS: Final = 500
_QUEUES: Final = 100
_CONFIG: Final = configure(
    placement="none", queues=sharing((f"q{n}" for n in range(_QUEUES)), {"cpu": 1, "memory": "1Ti", "gpu": 100})
)
_COPIES: Final = 10


def memory(session: Session) -> Iterator[Row]:
    with ThreadPoolExecutor(1) as aside:
        long_replay = aside.submit(_long_replay, session)
        cycles = session.size(1_000_000 // _CYCLE_EVENTS)
        log, decisions = (session.folder() / name for name in ("events.jsonl", "decisions.jsonl"))
        each = fresh(_bytes_per_waiting, cycles, log, decisions)
        fresh(partial(audit_files, admitted=1, pending=cycles * _CYCLE_EVENTS), log, decisions, _CONFIG)
        yield Row(
            f"Memory per waiting workload, at {cycles * _CYCLE_EVENTS:,}",
            each,
            "bytes",
            None,
            Target(2000, 1000),
        )
        yield long_replay.result()


def _bytes_per_waiting(cycles: int, log: Path, decisions: Path) -> float:
    """Events and decisions go to files, so that only the scheduler holds on to anything."""
    scheduler = Scheduler(config=_CONFIG)
    with log.open("wb") as events_out, decisions.open("wb") as decisions_out:

        def submit(second: int, submissions: list[WorkloadSubmitted]) -> None:
            lines = [encode(replace(each, time=second)) + b"\n" for each in submissions]
            events_out.writelines(lines)
            outcome = scheduler.cycle(1000 * second, list(map(decode_event, lines)))
            decisions_out.writelines(encode(decision) + b"\n" for decision in outcome.decisions)

        submit(0, [WorkloadSubmitted(workload="blocker", queue="q0", requests={"cpu": _QUEUES})])
        before = peak_memory()
        for cycle in range(cycles):
            submit(1 + cycle, [_waiter(cycle * _CYCLE_EVENTS + n) for n in range(_CYCLE_EVENTS)])
    return (peak_memory() - before) / (cycles * _CYCLE_EVENTS)


def _waiter(number: int) -> WorkloadSubmitted:
    return WorkloadSubmitted(
        workload=f"training-run-{number:07}",
        queue=f"q{number % _QUEUES}",
        user=f"user-{number % 1000}",
        requests={"cpu": 1 + number % 7, "memory": f"{1 + number % 3}Gi", "gpu": 1},
    )


def _long_replay(session: Session) -> Row:
    log = philly(session)
    copies = fresh(_end_to_end, log)
    once, repeated = (fresh(replay, each, each.with_suffix(".out")).memory / 1e6 for each in (log, copies))
    title = f"Peak memory of a replay of Philly {_COPIES} times over: {count_jobs(copies):,} jobs"
    return Row(title, repeated, "MB", ("once", once))


def _end_to_end(log: Path) -> Path:
    """Each copy begins once the last job of the one before could have ended."""
    setup, *jobs = map(decode_event, log.read_bytes().splitlines())
    timed = [(parse_time(job.time or 0) / 1000, job) for job in jobs if isinstance(job, WorkloadSubmitted)]
    span = max(time + (job.duration or 0) for time, job in timed) - timed[0][0]
    copies = log.with_name("copies.jsonl")
    with copies.open("wb") as lines:
        lines.write(encode(setup) + b"\n")
        for copy in range(_COPIES):
            moved = (
                replace(job, time=time + copy * span, workload=f"{copy}-{job.workload}") for time, job in timed
            )
            lines.writelines(encode(job) + b"\n" for job in moved)
    return copies
