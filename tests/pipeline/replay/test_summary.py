import gc
import sys

import pytest

import allotter
from pipeline.core.scheduler import Scheduler
from tests.pipeline.replay.logs import (
    END,
    EXPORT,
    checkpoint,
    configure,
    container,
    cycle,
    finish,
    node,
    queue,
    quota_only,
    submit,
    write,
)
from topics.codec import convert_event

TEAMS = configure(
    placement="none",
    queues={"org": {}, "a": queue(2, parent="org", preemption={"reclaim": "any"}), "b": queue(2, parent="org")},
)


def summary(*events):
    return allotter.replay(events).summary().pools["default"]


def test_waits_and_use_are_as_worked_out_by_hand():
    pool = summary(
        TEAMS,
        submit("borrower", 100, gpu=4, queue="b", duration=30),  # runs 100-110 and 120-150
        submit("owner", 110, gpu=2, queue="a", duration=10),
    )
    a, b = pool.queues["a"], pool.queues["b"]
    assert (pool.seconds, pool.resource, pool.total.finished) == (50, "gpu", 2)
    assert (a.waits.max, b.waits.max, pool.total.waits.mean, b.preemptions, b.borrowing_starts) == (
        0,
        10,
        5,
        1,
        2,
    )
    assert sum(b.waited_for.values()) == 10
    assert (b.use["gpu"].mean, b.use["gpu"].borrowed, b.use["gpu"].utilisation) == (3.2, 1.6, 1.6)
    assert (a.use["gpu"].guarantee_met, b.use["gpu"].guarantee_met) == (1, 0.8)
    assert (pool.total.use["gpu"].peak, pool.total.use["gpu"].utilisation) == (4, 0.9)
    assert (a.slowdown, b.slowdown, pool.fairness) == pytest.approx((1, 5 / 3, 16 / 17), abs=1e-3)


def test_a_task_that_ends_early_frees_its_share():
    pool = summary(quota_only(4), submit("a", 0, count=2, duration=10), finish("a", 5, tasks=["main/0"]))
    assert pool.total.use["gpu"].mean == 1.5


def test_capacity_and_percentages_follow_the_nodes():
    config = configure(queues={"default": queue("50%")})
    pool = summary(config, node("one"), submit("a", 0, duration=10), node("two", time=5))
    assert (pool.total.use["gpu"].guaranteed, pool.queues["default"].use["gpu"].guaranteed) == (12, 6)


def test_under_containers_the_wait_lasts_until_the_first_match():
    pool = summary(configure(placement="containers"), submit("a", 0, duration=1), container("c", 8))
    assert (pool.total.waits.max, pool.total.waited_for) == (8, {"awaiting-containers": 8})


def test_work_that_can_never_start_is_told_from_work_that_only_waits():
    pool = summary(quota_only(2), submit("endless", 0, gpu=2), submit("behind", 1), submit("huge", 2, gpu=3))
    [stuck] = pool.never_start
    assert (stuck.workload, stuck.reasons[0].code, pool.total.waiting) == ("huge", "exceeds-quota", 2)


def test_in_an_idle_pool_nothing_that_waits_can_start():
    pool = summary(node("small", gpu=2), submit("wide", 0, gpu=2, count=2), submit("fits", 0, duration=5))
    assert [stuck.workload for stuck in pool.never_start] == ["wide"]


def test_a_moved_workload_counts_in_its_new_queue():
    moved = {"type": "workload-changed", "workload": "w", "queue": "large", "time": 6}
    config = configure(placement="none", queues={"default": queue(0), "large": queue(1)})
    pool = summary(config, submit("w", 0, duration=1), moved)
    assert (pool.queues["default"].workloads, pool.queues["large"].waits.max) == (0, 6)


def test_a_wait_that_began_before_a_checkpoint_counts_in_full(tmp_path):
    scheduler = Scheduler()
    scheduler.cycle(1000, [convert_event(each) for each in (quota_only(1), submit("a"), submit("b"))])
    export = write(tmp_path / "export", EXPORT, *checkpoint(scheduler), cycle(9), finish("a"), END)
    waits = allotter.replay(export).summary().pools["default"].total.waits
    assert (waits.count, waits.mean, waits.max) == (2, 4, 8)


def test_a_longer_log_at_the_same_load_holds_no_more_objects():
    sizes = []

    def events():
        yield configure(placement="none", retention={"ids": 10}, queues={"default": queue(2)})
        for index in range(6001):
            if index in (1000, 6000):
                gc.collect()
                sizes.append(sys.getallocatedblocks())
            yield submit(f"w{index}", index, duration=1 + index % 3)

    assert allotter.replay(events()).summary().pools["default"].total.finished == 6001
    assert sizes[1] - sizes[0] < 1000
