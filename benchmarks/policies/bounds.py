"""What the default bounds on the search give up, beside the same traffic without them."""

from collections.abc import Iterator
from statistics import fmean
from typing import Final

from benchmarks.policies.replaying import Quality, Scenario, replay
from benchmarks.policies.traffic import ALONE, PRODUCTION, Feature
from benchmarks.session import Session, fresh_each
from benchmarks.table import Row, Target

UNBOUNDED: Final = {"small_pool": None, "backfill_above": None, "placement_steps": None}
"""The pool is then decided as a small one is. Trying every set of victims would take exponential time, so
that one search keeps a small pool's limit."""

_SEEDS: Final = 5
# With how many arrivals. Without bounds, policies that evict slow to tens of seconds a cycle in a longer run.
_SCENARIOS: Final = {
    "Backfill": (Feature.BACKFILL, 1000),
    "Fair sharing": (ALONE["fair sharing"], 250),
    "Production": (PRODUCTION, 250),
}


def bounds(session: Session) -> Iterator[Row]:
    for name, (features, arrivals) in _SCENARIOS.items():
        scenario = Scenario(features, session.size(100, least=10), session.size(arrivals, least=30), seed=0)
        yield from rows(name, _runs(session, scenario), _runs(session, scenario._replace(search=UNBOUNDED)))


def _runs(session: Session, scenario: Scenario) -> list[Quality]:
    calls = [(scenario._replace(seed=seed), session.folder()) for seed in range(session.size(_SEEDS))]
    return [quality for _, quality in fresh_each(replay, calls, at_once=2)]


def rows(name: str, bounded: list[Quality], unbounded: list[Quality]) -> Iterator[Row]:
    for field, title, unit, factor, target in (
        ("finished_work", "work finished", "core hours", 1 / 3600, Target(0.98, 1)),
        ("finished", "workloads finished", "workloads", 1, None),
        ("mean_wait", "mean wait", "s", 1, None),
        ("entitled_wait", "mean wait of entitled work", "s", 1, None),
        ("lost_share", "cpu time lost to evictions", "%", 100, None),
        ("evictions", "evictions", "workloads", 1, None),
        ("entitled_at_once", "entitled work that starts at once", "%", 100, None),
        ("evenness", "lowest share over highest", "%", 100, None),
    ):
        ours, beside = (factor * fmean(getattr(run, field) for run in runs) for runs in (bounded, unbounded))
        if ours or beside:
            yield Row(f"{name}: {title}", ours, unit, ("unbounded", beside) if beside else None, target)
