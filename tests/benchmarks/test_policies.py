"""The policy scenarios exercise what they are named for, and their figures are counted correctly."""

from functools import cache

import pytest

from benchmarks.driving import configure
from benchmarks.policies import bounds
from benchmarks.policies.replaying import Quality, Scenario, quality, replay
from benchmarks.policies.traffic import ALONE, CORES, PLAIN, PRODUCTION, URGENT, Feature, Traffic
from pipeline.replay.cycles import Entry, cycles_by_time
from pipeline.replay.engine import Replay
from pipeline.replay.problems import Problems
from topics.events import ConfigChanged, NodeChanged, WorkloadSubmitted


def steps_of(events):
    engine = Replay(Problems(pytest.fail))
    entries = [Entry(round(1000 * event.time), event, "log", 1) for event in events]
    return [step for cycle in cycles_by_time(entries) for step in engine.feed(cycle)]


@cache
def starts(features):
    traffic = Traffic(features, nodes=6, seed=0)
    steps = steps_of(traffic.log(traffic.config(), arrivals=30))
    decisions = [decision for step in steps for decision in step.outcome.decisions]
    return [(each.time, each.workload, each.node) for each in decisions if hasattr(each, "node")]


@pytest.mark.parametrize("name", [name for name in ALONE if name not in ("user limits", "autosized requests")])
def test_each_policy_changes_what_starts(name):
    features = ALONE[name]
    assert starts(features) != starts(features & Feature.RECLAIM if features != Feature.RECLAIM else PLAIN)


def test_autosized_requests_all_differ():
    backlog = list(Traffic(Feature.AUTOSIZED, nodes=10, seed=0).backlog())
    assert len({work.requests["memory"] for work in backlog}) == len(backlog)


def test_user_limits_hold_work_back():
    traffic = Traffic(Feature.USER_LIMITS, nodes=100, seed=0)
    steps = steps_of(traffic.log(traffic.config(), arrivals=0))
    reasons = [reason for each in steps[-1].outcome.decisions for reason in getattr(each, "reasons", ())]
    assert "user-limit" in {reason.code for reason in reasons}


def test_production_passes_its_audit(tmp_path):
    _, found = replay(Scenario(PRODUCTION, nodes=4, arrivals=20, seed=0, search=bounds.UNBOUNDED), tmp_path)
    assert found.finished
    assert found.lost_share


def test_quality_counts_from_the_first_arrival():
    def job(time, name, **fields):
        return WorkloadSubmitted(time=time, workload=name, queue="team-0", requests={"cpu": CORES}, **fields)

    config = configure(queues={"team-0": {"preemption": {"within_queue": "lower-priority"}}})
    events = [
        ConfigChanged(time=0, config=config),
        NodeChanged(time=0, node="n", allocatable={"cpu": CORES}),
        job(1, "evicted"),
        job(700, "urgent", priority=URGENT, duration=50),
        job(710, "late", priority=URGENT, duration=200),
        job(1000, "waiting"),
    ]
    found = quality(Traffic(PLAIN, nodes=1, seed=0), steps_of(events))
    assert (found.finished, found.finished_work) == (2, 250 * CORES)
    assert found.lost_share == 100 / 400
    assert found.entitled_at_once == 1 / 2
    assert found.entitled_wait == 40 / 2
    assert found.mean_wait == pytest.approx(40 / 3)
    assert found.evictions == 1


def test_evenness_is_weighted_by_time():
    def job(time, name, queue, cores):
        return WorkloadSubmitted(
            time=time, workload=name, queue=queue, requests={"cpu": cores}, priority=URGENT
        )

    events = [
        ConfigChanged(time=0, config=configure(queues={"team-0": {}, "team-1": {}})),
        NodeChanged(time=0, node="n", allocatable={"cpu": CORES}),
        job(600, "a", "team-0", 8),
        job(600, "b", "team-1", 4),
        job(700, "c", "team-1", 4),
        job(1000, "d", "team-1", 4),
    ]
    assert quality(Traffic(PLAIN, nodes=1, seed=0), steps_of(events)).evenness == (100 / 2 + 300) / 400


@pytest.mark.parametrize(("work", "is_missed"), [(98.5, False), (97.5, True)])
def test_the_bounds_may_cost_a_fiftieth_of_the_finished_work(work, is_missed):
    unbounded = Quality(10, 100, 0.1, 0.9, 50, 80, 5, 0.95)
    rows = bounds.rows("Any", [unbounded._replace(finished_work=work)], [unbounded])
    assert any(row.is_missed for row in rows) == is_missed
