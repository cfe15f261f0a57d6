"""A large gang takes much of a pool from small workloads. The work must grow in step with the victims."""

from collections import Counter

import pytest

from pipeline.core.model.nodes import Node
from pipeline.core.model.workloads import Run
from tests.pipeline.core.counted import Counted
from tests.pipeline.core.driver import Driver, configure, kind, node, quota, submit


def shared(own, theirs, movable=False):
    policy = {"reclaim": "any", "within_queue": "lower-priority"}
    return {
        "org": {},
        "a": {"parent": "org", "quotas": quota(gpu=own), "preemption": policy},
        "b": {"parent": "org", "quotas": quota(gpu=theirs), "preemption": {"movable": movable}},
    }


@pytest.mark.parametrize(
    ("beyond", "movable", "starts"), [(0, False, True), (1, False, False), (0, True, True)]
)
def test_twice_the_victims_cost_about_twice_as_much(monkeypatch, beyond, movable, starts):
    def work(nodes):
        pool = Counted(monkeypatch)
        config = configure(queues=shared(nodes, nodes, movable), fair_sharing=True)
        pool.send(config, *(node(f"n{n}", {"gpu": 2}) for n in range(nodes)))
        pool.send(*(submit(f"w{n}", {"gpu": 1}, queue="b") for n in range(2 * nodes)))
        pool.count(Run, "charge")
        pool.count(Node, "copies")
        decided = pool.send(submit("gang", {"gpu": 2}, count=nodes // 2 + beyond, queue="a"))
        assert decided["preempted"] == (nodes if starts else 0)
        return pool.calls.total()

    assert work(600) < 2.5 * work(300)


def test_many_victims_move_where_their_queue_borrows_too_little():
    nodes = [
        node(f"{name}{n:02}", {"gpu": 2}, labels={"kind": name})
        for name in ("fast", "slow")
        for n in range(100)
    ]
    pool = Driver(*nodes, queues=shared(300, 100, movable=True))
    pool.send(*(submit(f"w{n}", {"gpu": 1}, queue="b") for n in range(200)))
    decisions = pool.send(submit("gang", {"gpu": 2}, count=100, queue="a", node_selector={"kind": "fast"}))
    reasons = Counter(each.reasons[0].code for each in decisions if kind(each) == "preempted")
    assert reasons.total() == 200 and 100 <= reasons["moved"] <= 100 + 200 // 16
    assert len(pool.running()) == 201


def test_searches_for_victims_share_the_count_of_a_node_on_which_tasks_stop(monkeypatch):
    pool = Counted(monkeypatch)
    config = configure(queues=shared(50, 0), stop_timeout=30, search={"preemption_steps": None})
    pool.send(config, *(node(f"n{n}", {"gpu": 1}) for n in range(50)))
    pool.send(*(submit(f"w{n}", {"gpu": 1}, queue="b") for n in range(50)))
    pool.count(Node, "recount")
    assert pool.send(*(submit(f"new{n}", {"gpu": 1}, queue="a") for n in range(50)))["admitted"] == 50
    assert pool.calls["recount"] < 50 * 5


def test_a_node_is_counted_once_for_all_who_wait_for_its_victims(monkeypatch):
    pool = Counted(monkeypatch)
    pool.send(configure(queues=shared(50, 0), stop_timeout=30), node("n", {"gpu": 50}))
    pool.send(*(submit(f"w{n}", {"gpu": 1}, queue="b") for n in range(50)))
    assert pool.send(*(submit(f"new{n}", {"gpu": 1}, queue="a") for n in range(50)))["admitted"] == 50
    pool.count(Node, "occupancy")
    assert not pool.send()
    assert pool.calls["occupancy"] == 1
