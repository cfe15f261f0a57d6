"""The CPU time of an event under each policy, as a multiple of the plain policy's."""

from collections.abc import Iterator, Mapping
from statistics import fmean, median
from typing import Final

from benchmarks.policies.replaying import Cost, Quality, Scenario, replay
from benchmarks.policies.traffic import ALONE, PLAIN, PRODUCTION, Feature
from benchmarks.session import Session, fresh
from benchmarks.table import Row, Target

_ONE_POLICY: Final = Target(8, 3)
_ALL_POLICIES: Final = Target(15, 5)
_PAUSE: Final = Target(2000, 500)
_GROWTH: Final = 2


def production(session: Session) -> Iterator[Row]:
    return _compare(session, {"production": PRODUCTION}, _ALL_POLICIES)


def policies(session: Session) -> Iterator[Row]:
    return _compare(session, {"plain": PLAIN, **ALONE}, _ONE_POLICY)


def _compare(session: Session, scenarios: Mapping[str, Feature], target: Target) -> Iterator[Row]:
    small = session.size(100, least=20)
    large = session.size(1000, least=2 * small)
    for name, features in scenarios.items():
        # Measured again for each policy, since a machine's speed drifts. These runs are so short that a slow
        # moment can double most of them, which would flatter every ratio.
        plain = 1e6 * min(cost.per_event for _ in range(2) for cost, _ in _runs(session, PLAIN, small))
        beside = (f"plain on {small} nodes", plain)
        cost = plain
        for nodes in (large,) if features == PLAIN else (small, large):
            runs, title = _runs(session, features, nodes), f"{name.capitalize()}, {nodes:,} nodes"
            allowed = _GROWTH * max(2, round(cost / plain, 1))
            limit = target if nodes == small else Target(allowed, allowed / _GROWTH)
            cost = _per_event(runs)
            yield Row(title, cost, "µs/event", beside, limit)
            if nodes == large:
                longest = 1e6 * median(each.longest_cycle for each, _ in runs)
                yield Row(f"{title}: longest pause", longest, "µs", ("a plain event", plain), _PAUSE)
            if Feature.RECLAIM in features:
                yield from _evictions(title, features, [quality for _, quality in runs])


def _evictions(title: str, features: Feature, runs: list[Quality]) -> Iterator[Row]:
    """Speed must not be bought with worse decisions. In production, limits also hold entitled work back."""
    lost, at_once = fmean(run.lost_share for run in runs), fmean(run.entitled_at_once for run in runs)
    prompt = Target(40, 80) if features == PRODUCTION else Target(80, 95)
    yield Row(f"{title}: cpu time lost to evictions", 100 * lost, "%", None, Target(8, 4))
    yield Row(f"{title}: entitled work that starts at once", 100 * at_once, "%", None, prompt)


def _runs(session: Session, features: Feature, nodes: int) -> list[tuple[Cost, Quality]]:
    arrivals = session.size(1000, least=60)
    scenarios = (Scenario(features, nodes, arrivals, seed) for seed in range(session.repeats))
    return [fresh(replay, scenario, session.folder()) for scenario in scenarios]


def _per_event(runs: list[tuple[Cost, Quality]]) -> float:
    return 1e6 * median(cost.per_event for cost, _ in runs)
