"""The bounds on looking for victims and on fair sharing. `small_pool: 0` makes a few workloads a large pool."""

import pytest

from pipeline.explain import questions
from pipeline.explain.snapshot import Snapshot
from tests.pipeline.core.driver import Driver, finish, kind, named, node, quota, submit
from tests.pipeline.core.test_victims import OWN, running, tree


def large(*events, **search):
    return Driver(node("n", {"cpu": 4}), *events, queues=OWN, search={"small_pool": 0, **search})


def first_eviction(pool):
    while not (victims := [each for each in pool.decisions if kind(each) == "preempted"]):
        pool.send(at=pool.scheduler.next_timer() / 1000)
    return victims[0].workload, pool.scheduler.now // 1000


def test_a_workload_that_found_no_victims_looks_again_in_the_next_pass():
    pool = large(submit("top", {"cpu": 2}, priority=9), submit("low", {"cpu": 2}), cheap_eviction=None)
    pool.send(submit("wide", {"cpu": 4}, priority=1))
    assert named(pool.send(finish("top")), "preempted") == []
    answer = questions.explain(Snapshot.of(pool.scheduler), "wide")
    assert (answer.reasons[-1].code, answer.reasons[-1].until) == (
        "eviction-postponed",
        "1970-01-01T00:00:30.000Z",
    )
    assert "have it look for victims now" in [fix.message for fix in answer.fixes]
    assert first_eviction(pool) == ("low", 30)


def test_passes_stop_when_nothing_changes():
    pool = large(submit("top", {"cpu": 4}, priority=9), submit("hopeless", {"cpu": 4}))
    while (due := pool.scheduler.next_timer()) is not None:
        assert pool.send(at=due / 1000) == []
    assert pool.scheduler.now == 990_000


def test_searches_past_a_cycles_steps_follow_on_a_timer():
    pool = large(*(submit(f"low{index}", {"cpu": 1}) for index in range(4)), preemption_steps=1)
    pool.send(at=40)
    decisions = pool.send(*(submit(f"high{index}", {"cpu": 1}, priority=1) for index in range(3)), at=50)
    assert (named(decisions, "admitted"), pool.scheduler.next_timer()) == (["high0"], 50_050)
    assert named(pool.send(at=50.2), "admitted") == ["high1", "high2"]


def turning_over(priority, finishes=True):
    """`old` has run for 200 s, and `top` is the more urgent half of the queue's work."""
    pool = large(
        running("old", ["n"], {"cpu": 2}), running("top", ["n"], {"cpu": 2}, priority=5), submit("tick")
    )
    pool.send(*[finish("tick")] * finishes, at=199)
    return pool, named(pool.send(submit("new", {"cpu": 2}, priority=priority), at=200), "preempted")


def test_urgent_work_and_work_in_a_quiet_pool_evict_old_work_at_once():
    assert turning_over(priority=5)[1] == turning_over(priority=1, finishes=False)[1] == ["old"]


def test_other_work_in_a_busy_pool_waits_for_cheaper_victims_but_not_for_ever():
    pool, victims = turning_over(priority=1)
    assert victims == []
    answer = questions.explain(Snapshot.of(pool.scheduler), "new")
    assert "lose less work" in answer.reasons[-1].message
    assert any("cheap_eviction" in fix.message for fix in answer.fixes)
    for second in range(260, 3000, 60):
        if "new" not in pool.running():
            pool.send(submit(f"t{second}"), finish(f"t{second}"), at=second)
    # Its allowance of 10 s doubles every 240 s. The eighth passes the 2,120 s that `old` has then run.
    assert pool.last("preempted", "old").ran == 2130


def sharing(cpus, *events, placement="nodes", reclaim="never", **search):
    """Queues a to c borrow all that they use, and `own` has a guarantee."""
    queues = {name: {"quotas": quota(cpu=0), "preemption": {"reclaim": reclaim}} for name in "abc"}
    queues = tree(**queues, own={"quotas": quota(cpu=cpus)})
    config = {"fair_sharing": True, "placement": placement, "search": {"small_pool": 0, **search}}
    return Driver(node("n", {"cpu": cpus}), *events, queues=queues, **config)


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        ({"fair_share_nominees": 1}, "a"),
        ({}, "b"),
        ({"fair_share_nominees": None}, "c"),
        ({"small_pool": 64}, "c"),
        ({"placement": "none"}, "c"),
    ],
)
def test_only_the_borrowers_with_the_lowest_shares_are_compared(settings, first):
    """They hold 1, 2 and 3 cores, and would then hold 8, 7 and 6."""
    held = (
        submit(f"{name}-old", {"cpu": cpus}, queue=name) for name, cpus in zip("abc", (1, 2, 3), strict=True)
    )
    pool = sharing(30, *held, **settings)
    new = (submit(name, {"cpu": cpus}, queue=name) for name, cpus in zip("abc", (7, 5, 3), strict=True))
    assert named(pool.send(*new), "admitted")[0] == first


def test_queues_with_equal_shares_take_turns_by_arrival():
    pool = sharing(4, submit("first", {"cpu": 4}, queue="a"))
    pool.send(*(submit(name, {"cpu": 4}, queue=name) for name in "cba"))
    assert [named(pool.send(finish(name)), "admitted") for name in ("first", "c", "b")] == [["c"], ["b"], ["a"]]


def test_work_within_its_guarantee_goes_first_however_many_borrowers_are_in_front():
    pool = sharing(4, fair_share_nominees=1)
    assert named(
        pool.send(*(submit(name, {"cpu": 4}, queue=name) for name in (*"abc", "own"))), "admitted"
    ) == ["own"]


def uneven(finishes=True, **search):
    """With `new`, a would hold 10 cores against the 11 of b."""
    work = [submit("a", {"cpu": 9}, queue="a"), *(submit(f"b{n}", {"cpu": 1}, queue="b") for n in range(11))]
    pool = sharing(20, *work, submit("tick", queue="own"), reclaim="any", **{"cheap_eviction": None, **search})
    pool.send(*[finish("tick")] * finishes)
    return pool, named(pool.send(submit("new", {"cpu": 1}, queue="a")), "preempted")


def test_a_share_just_above_its_own_is_no_reason_to_evict_in_a_busy_pool():
    assert uneven()[1] == []
    at_once = [uneven(finishes=False), uneven(fair_share_margin=9), uneven(small_pool=64)]
    assert [victims for _, victims in at_once] == [["b10"]] * 3


def test_explain_names_the_margin():
    answer = questions.explain(Snapshot.of(uneven()[0].scheduler), "new")
    assert "share is further above" in answer.reasons[-1].message
    assert any("fair_share_margin" in fix.message for fix in answer.fixes)


def test_the_margin_halves_with_the_wait():
    pool, _ = uneven()
    for second in range(60, 1000, 60):
        if "new" not in pool.running():
            pool.send(submit(f"t{second}", queue="own"), finish(f"t{second}"), at=second)
    # 25% halves every 240 s, so it is below 10% from 482 s on. The next pass is at 510 s.
    assert pool.last("admitted", "new").waited == 508


def test_the_margin_ends_once_the_pool_is_quiet():
    assert first_eviction(uneven()[0]) == ("b10", 150)
