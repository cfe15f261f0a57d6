"""What holds for any policy and traffic."""

from collections import Counter

import pytest

from pipeline.core.queueing.indexed import selection
from pipeline.core.scheduler import Scheduler
from tests.pipeline.core.driver import Driver
from tests.pipeline.core.executor_traffic import Executing
from tests.pipeline.core.naive_queue import NaiveQueue
from tests.pipeline.core.traffic import Evicting, FairRivals, Racks, Traffic, any_traffic
from topics.codec import convert_event

CYCLES = 70


def run(traffic, after_each=lambda pool: None):
    pool = Driver()
    pool.send(*traffic.first_events(), at=0)
    assert not pool.outcome.refused
    now = 0
    for _ in range(CYCLES):
        now += traffic.rng.choice([0, 1, 1, 2, 5])
        pool.send(*traffic.cycle(now, pool.decisions), at=now)
        after_each(pool)
    return pool


@pytest.mark.parametrize("seed", range(60))
def test_restoring_after_any_cycle_changes_no_later_decision(seed):
    # The driver compares each cycle with one on a restored twin. Reading the views must not matter either.
    def read_views(pool):
        scheduler = pool.scheduler
        twin = Scheduler.restore("default", pool.rows)
        assert list(scheduler.queries.statuses(scheduler.queries.workloads.values())) == list(
            twin.queries.statuses(twin.queries.workloads.values())
        )
        assert scheduler.queries.node_statuses() == twin.queries.node_statuses()
        assert scheduler.queries.demand() == twin.queries.demand()
        assert scheduler.queries.usage() == twin.queries.usage()
        assert sum(scheduler.queries.waiting_by_reason().values()) == scheduler.queries.waiting

    pool = run(Traffic(seed), read_views if seed % 3 == 0 else lambda pool: None)
    assert [decision.seq for decision in pool.decisions] == list(range(1, len(pool.decisions) + 1))


@pytest.mark.parametrize("seed", range(100, 120))
def test_usage_is_the_sum_of_what_is_held(seed):
    def compare(pool):
        held = Counter()
        for workload in pool.scheduler.queries.statuses(
            w for w in pool.scheduler.queries.workloads.values() if w.run
        ):
            held.update(workload.requests)
        tops = Counter()
        for each in pool.scheduler.queries.usage():
            if each.kind == "queue" and each.parent is None:
                tops.update(each.used)
        assert dict(tops) == pytest.approx(dict(held))

    run(Traffic(seed), compare)


@pytest.mark.parametrize("seed", range(200, 230))
def test_decisions_stop_when_events_do(seed):
    pool = run(Traffic(seed))
    for _ in range(2000):
        due = pool.scheduler.next_timer()
        if due is None:
            break
        pool.send(at=due / 1000)
    assert pool.scheduler.next_timer() is None
    pool.send(at=pool.scheduler.now / 1000 + 10_000)  # estimates run out without a timer
    assert pool.send() == []


@pytest.mark.parametrize("seed", range(300, 360))
def test_the_indexed_queue_decides_as_the_naive_one_does(seed):
    compare_queues(any_traffic(seed))


@pytest.mark.parametrize("seed", range(20))
def test_racks_and_topology_survive_a_restore_and_the_indexed_queue(seed):
    run(Racks(seed))
    compare_queues(Racks(seed + 100))


@pytest.mark.parametrize("seed", range(400, 430))
def test_passes_for_victims_survive_a_restore_and_come_to_an_end(seed):
    pool = run(Evicting(seed))
    for _ in range(2000):
        if (due := pool.scheduler.next_timer()) is None:
            break
        pool.send(at=due / 1000)
    assert pool.scheduler.next_timer() is None
    compare_queues(Evicting(seed + 100))


@pytest.mark.parametrize("seed", range(10))
def test_the_bounds_on_fair_sharing_survive_a_restore_and_the_indexed_queue(seed, monkeypatch):
    if seed % 2:  # these trees are too narrow to reach the shortcut for many siblings
        monkeypatch.setattr(selection, "_FEW_SIBLINGS", 0)
    run(FairRivals(seed))
    compare_queues(FairRivals(seed + 100))


@pytest.mark.parametrize("seed", range(12))
def test_what_executors_send_survives_a_restore_and_the_indexed_queue(seed):
    run(Executing(seed))
    compare_queues(Executing(seed + 100))


def compare_queues(traffic):
    indexed, naive, decisions = Scheduler(), Scheduler(queue_type=NaiveQueue), []
    for second in range(100):
        events = traffic.cycle(second, decisions) if second else traffic.first_events()
        events = list(map(convert_event, events))
        outcome = indexed.cycle(second * 1000, events)
        assert naive.cycle(second * 1000, events) == outcome
        decisions += outcome.decisions
