from tests.pipeline.core.driver import Driver, change, finish, named, node, quota, submit


def cpus(name, amount, **fields):
    return submit(name, {"cpu": amount}, **fields)


def one_queue(cores, **settings):
    return Driver(placement="none", queues={"default": {"quotas": quota(cpu=cores), **settings}})


def teams(a, b, **config):
    queues = {"org": {"quotas": quota(cpu=12)}, "a": {"parent": "org", **a}, "b": {"parent": "org", **b}}
    return Driver(placement="none", queues=queues, **config)


def backlog(size=12):
    return [cpus(f"{queue}{index}", 1, queue=queue) for queue in "ab" for index in range(size)]


def started_by(pool, queue):
    return sum(name.startswith(queue) for name in pool.running())


def test_fifo_goes_by_priority_then_arrival_and_passes_what_does_not_fit():
    decisions = one_queue(6).send(
        cpus("first", 2), cpus("large", 4), cpus("small", 1), cpus("urgent", 2, priority=1)
    )
    assert named(decisions, "admitted") == ["urgent", "first", "small"]


def test_strict_fifo_waits_behind_the_head():
    pool = one_queue(6, order="strict-fifo")
    pool.send(cpus("first", 4), cpus("large", 4), cpus("small", 1))
    assert (pool.running(), pool.why("small")) == (["first"], ["behind-head"])
    assert named(pool.send(finish("large", outcome="cancelled")), "admitted") == ["small"]


def test_greedy_takes_pinned_work_then_the_largest_dominant_share():
    pool = Driver(node("n", {"cpu": 100, "memory": 1000}), queues={"default": {"order": "greedy"}})
    decisions = pool.send(
        cpus("tenth", 10),
        submit("half", {"cpu": 1, "memory": 500}),
        cpus("third", 33),
        cpus("pinned", 1, node_name="n"),
    )
    assert named(decisions, "admitted") == ["pinned", "half", "third", "tenth"]


def test_work_within_its_guarantee_goes_before_borrowers():
    pool = teams({"quotas": quota(cpu=2)}, {"quotas": quota(cpu=10)})
    pool.send(cpus("borrower", 8, queue="a", priority=9), cpus("owner", 8, queue="b"))
    assert pool.running() == ["owner"]


def test_tiers_are_served_in_order():
    pool = teams({"tier": 1}, {"tier": 0})
    pool.send(*backlog(8))
    assert (started_by(pool, "a"), started_by(pool, "b")) == (4, 8)


def test_fair_sharing_follows_weights():
    pool = teams({"weight": 1}, {"weight": 3}, fair_sharing=True)
    pool.send(*backlog())
    assert (started_by(pool, "a"), started_by(pool, "b")) == (3, 9)


def test_fair_sharing_without_quotas_shares_the_nodes():
    pool = Driver(node("n", {"cpu": 8}), fair_sharing=True, queues={"a": {}, "b": {}})
    pool.send(*backlog())
    assert (started_by(pool, "a"), started_by(pool, "b")) == (4, 4)


def test_past_use_counts_and_fades_by_halves():
    def share_of_a(pause):
        pool = teams({}, {}, usage_half_life=100)
        pool.send(cpus("past", 8, queue="a"), at=0)
        pool.send(finish("past"), at=10_000)
        pool.send(*backlog(), at=10_000 + pause)
        return started_by(pool, "a")

    # It evens out past + present: 8 + 2 against 10, then 4 + 4 against 8, then nothing.
    assert [share_of_a(pause) for pause in (0, 100, 10_000)] == [2, 4, 6]


def test_a_change_of_priority_or_hold_keeps_the_arrival():
    pool = one_queue(1)
    pool.send(cpus("running", 1), cpus("a", 1), cpus("b", 1), cpus("c", 1))
    pool.send(change("a", held=True), change("c", priority=5))
    assert pool.why("a") == ["held"]
    assert named(pool.send(finish("running")), "admitted") == ["c"]
    assert named(pool.send(change("a", held=False), finish("c")), "admitted") == ["a"]
    pool.send(change("a", queue="other"))
    assert "only while it waits" in pool.outcome.refused[0].message


def reserved(**settings):
    """Six of ten cores run until second 100, and a head needs eight."""
    pool = one_queue(10, reserve_after=0, **settings)
    pool.send(cpus("running", 6, estimate=100), cpus("head", 8), at=0)
    return pool


def test_work_passes_a_head_only_if_it_ends_in_time_or_fits_beside_it():
    pool = reserved()
    pool.send(
        cpus("long", 3, estimate=500),
        cpus("unknown", 3),
        cpus("beside", 2),
        cpus("short", 2, estimate=99),
        at=1,
    )
    assert pool.running() == ["beside", "running", "short"]
    assert named(pool.send(finish("running"), finish("short"), at=100), "admitted") == ["head"]


def test_the_reason_names_the_head_and_its_start():
    [pending] = reserved().send(cpus("long", 3, estimate=500))
    [reason] = pending.reasons
    assert (reason.code, reason.workload, reason.until) == ("reserved", "head", "1970-01-01T00:01:40.000Z")


def test_nothing_passes_once_the_start_hangs_on_a_run_past_its_estimate():
    assert named(reserved().send(cpus("tiny", 1, estimate=1), at=150), "admitted") == []


def test_shortest_first_backfill():
    decisions = reserved(backfill="shortest-first").send(
        cpus("longer", 4, estimate=50), cpus("shorter", 4, estimate=5)
    )
    assert named(decisions, "admitted") == ["shorter"]


def test_a_reservation_waits_for_reserve_after_and_needs_a_head_that_could_fit():
    pool = one_queue(10, reserve_after=60)
    pool.send(cpus("never", 11), cpus("running", 6), at=0)
    pool.send(cpus("head", 8), at=100)
    assert named(pool.send(cpus("early", 1), at=159), "admitted") == ["early"]
    assert named(pool.send(cpus("late", 1), at=160), "admitted") == []


def test_a_reservation_on_nodes_binds_other_queues_and_sends_them_elsewhere():
    nodes = [node("big", {"gpu": 8}), node("small", {"gpu": 4})]
    pool = Driver(*nodes, queues={"default": {"reserve_after": 0}, "other": {}})
    pool.send(submit("running", {"gpu": 5}), submit("head", {"gpu": 8}))
    pool.send(submit("x", {"gpu": 3}, queue="other"), submit("y", {"gpu": 3}, queue="other"))
    assert (pool.nodes_of("x"), pool.why("y")) == (["small"], ["reserved"])
    assert named(pool.send(finish("running")), "admitted") == ["head"]


def test_a_head_held_by_its_own_cap_does_not_hold_up_a_sibling():
    pool = teams({"reserve_after": 0, "quotas": quota(cpu={"guaranteed": 4, "borrow": 0})}, {})
    pool.send(cpus("running", 3, queue="a"), cpus("head", 4, queue="a"), cpus("sibling", 2, queue="b"))
    assert pool.running() == ["running", "sibling"]


def test_among_borrowers_a_queue_with_an_unused_guarantee_goes_first():
    pool = teams({"quotas": quota(cpu=2)}, {"quotas": quota(cpu=2)})
    pool.send(cpus("earlier", 8, queue="a"), cpus("later", 8, queue="b"), cpus("owed", 2, queue="b"))
    assert pool.running() == ["later", "owed"]


def test_newer_work_in_front_does_not_undo_a_reservation():
    pool = one_queue(10, reserve_after=60)
    pool.send(cpus("running", 6), cpus("head", 10), at=0)
    assert named(pool.send(cpus("small", 4), cpus("urgent", 8, priority=1), at=100), "admitted") == []
