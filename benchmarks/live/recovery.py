"""How long a full pool goes without decisions when its worker leaves."""

import signal
import time
from collections.abc import Iterator
from statistics import median
from typing import Final

from benchmarks.live.load import Load
from benchmarks.live.subjects import allotter, kafka, start_worker
from benchmarks.session import Session
from benchmarks.table import Row
from tests.agents.workers import WorkerProcess, eventually

_CAUSES: Final = {"a clean stop": signal.SIGTERM, "`kill -9`": signal.SIGKILL}


def recovery(session: Session) -> Iterator[Row]:
    running = session.size(100_000, least=1000)
    gaps: dict[str, list[float]] = {cause: [] for cause in _CAUSES}
    with kafka(session) as broker, allotter(session, broker, running) as live:
        survivor = live.worker
        for cause in [*_CAUSES] * session.repeats:
            owner, survivor = _owner_first(survivor, start_worker(live.deployment))
            live.load.burst(2)
            gaps[cause].append(_longest_wait(live.load, owner, _CAUSES[cause]))
    session.facts["recovery seconds per workload"] = median(gaps["a clean stop"]) / running
    for cause, seconds in gaps.items():
        yield Row(f"Recovery after {cause}, {running:,} running workloads", median(seconds), "s")


def _owner_first(*workers: WorkerProcess) -> list[WorkerProcess]:
    """Once both are ready and the pool has settled on one of them."""

    def owners() -> list[WorkerProcess]:
        if not all(worker.is_ready() for worker in workers):
            return []
        return [worker for worker in workers if 'pool="default"' in (worker.get("/metrics")[1] or "")]

    (owner,) = eventually(lambda: found if len(found := owners()) == 1 else None, timeout=180)
    return sorted(workers, key=lambda worker: worker is not owner)


def _longest_wait(load: Load, owner: WorkerProcess, how: signal.Signals) -> float:
    """Of probes sent one after another, until one is answered after the owner has gone."""
    assert owner.process is not None
    owner.process.send_signal(how)
    longest, is_gone = 0.0, False
    while not is_gone:
        is_gone, began = owner.process.poll() is not None, time.perf_counter()
        load.burst(2)
        longest = max(longest, time.perf_counter() - began)
    return longest
