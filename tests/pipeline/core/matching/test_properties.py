"""Seeded random traffic. The harness itself asserts that no container is booked twice."""

from random import Random

import pytest

from pipeline.core.matching.passes import choose_wish, has_waited
from pipeline.core.matching.rules import SCOPES
from tests.pipeline.core.matching.harness import Pool

NODES = ["n0", "n1", "n2", "n3"]
RACKS = ["r0", "r1"]
SIZES = [{"cpu": cpu, "memory": memory} for cpu, memory in [(1, 1), (1, 1), (2, 1), (1, 2), (2, 2)]]


def settings(random):
    return {
        "reuse": random.random() < 0.85,
        "locality_delay": random.choice([0, 0.25, 1]),
        "rack_fallback": random.random() < 0.7,
        "any_fallback": random.random() < 0.3,
        "idle_timeout": random.choice([None, 0, 0.4, 5]),
        "min_held": random.choice([0, 0, 1, 3]),
        "preemption": {"percent": random.choice([0, 10, 100]), "interval": random.choice([0.3, 3])},
    }


class Traffic:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.pool = Pool(**settings(random))
        self.pool.slow_stops = random.random() < 0.3
        self.owners = random.choice([[None], [None, "a", "b"], ["a", "b"]])
        self.priorities = random.choice([[0], [0, 1, 2]])
        self.labelled = set(NODES[:2])
        self.names = 0
        self.latest = self.new_facts()

    def accepts(self, node):
        return node in self.labelled

    def some_container(self):
        return f"c{self.random.randint(max(0, self.names - 12), self.names + 2)}"

    def facts(self):
        """Alike requests are indexed as one, so many are like the last."""
        if self.random.random() < 0.6:
            self.latest = self.new_facts()
        return self.latest

    def new_facts(self):
        random = self.random
        return {
            "size": random.choice(SIZES),
            "priority": random.choice(self.priorities),
            "owner": random.choice(self.owners),
            "hosts": tuple(random.sample(NODES, random.choice([0, 0, 1, 2]))),
            "racks": tuple(random.sample(RACKS, random.choice([0, 0, 0, 1]))),
            "target": random.choice([None, self.some_container()]),
            "signature": random.choice([None, None, None, "x"]),
            "accepts": random.choice([None, None, None, self.accepts]),
        }

    def event(self):
        random, pool = self.random, self.pool
        node, roll = random.choice(NODES), random.random()
        if roll < 0.3:
            pool.submit(f"w{pool.arrivals}", **self.facts())
        elif roll < 0.6:
            self.names += 1
            rack, priority = random.choice([None, *RACKS]), random.choice([None, *self.priorities])
            owner = random.choice([*self.owners, None])
            pool.allocate(
                f"c{self.names}", node, random.choice(SIZES), rack=rack, priority=priority, owner=owner
            )
        elif roll < 0.8 and pool.running:
            pool.finish(random.choice(sorted(pool.running)), random.random() < 0.9)
        elif roll < 0.88 and pool.waiting:
            pool.withdraw(random.choice(sorted(pool.waiting)))
        elif roll < 0.9:
            pool.lose(self.some_container())
        elif roll < 0.92:
            pool.adopt(f"w{pool.arrivals}", self.some_container(), node, **self.facts())
        elif roll < 0.96:
            pool.racks[node] = random.choice([None, *RACKS])
            self.labelled ^= {node}
            pool.refuse(node, random.choice([None, None, None, "node-blacklisted", "node-unavailable"]))
        elif roll < 0.98:
            pool.paused = random.random() < 0.3
        elif roll < 0.995:
            pool.configure(**settings(random))
        else:
            pool.matcher.release_all(pool.now)

    def cycle(self):
        for _ in range(self.random.choice([1, 1, 2, 8])):
            self.event()
        decisions = self.pool.until(self.pool.now + self.random.choice([0, 100, 250, 600, 6000]))
        return decisions, self.pool.matcher.next_timer(), self.pool.matcher.demand()


def assert_nothing_more_could_match(pool):
    inventory = pool.matcher._inventory
    for owner in [] if pool.paused else inventory.owners.values():
        for container in owner.stock.idle.values():
            for scope in SCOPES:
                if has_waited(container, scope, owner, inventory.rules, pool.now):
                    assert choose_wish(container, inventory.tops(owner), scope, inventory) is None


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_restoring_changes_nothing_and_no_match_is_missed(first):
    for seed in range(first, first + 20):
        steady, restored, stored = Traffic(seed), Traffic(seed), {}
        for _ in range(50):
            assert steady.cycle() == restored.cycle(), seed
            assert_nothing_more_could_match(steady.pool)
            stored = {key: row for key, row in (stored | steady.pool.matcher.changed_rows()).items() if row}
            assert stored == restored.pool.matcher.rows(), seed
            assert sum(each.count for each in steady.pool.matcher.demand()) == len(steady.pool.waiting)
            timer = restored.pool.matcher.next_timer()
            restored.pool.restart()
            assert restored.pool.matcher.next_timer() == timer


def test_timers_run_out_and_nothing_is_left_behind():
    for seed in range(40):
        traffic = Traffic(seed)
        pool = traffic.pool
        for _ in range(40):
            traffic.cycle()
        pool.until(pool.now + 10**6)
        assert pool.matcher.next_timer() is None, seed
        pool.paused = False
        pool.configure()
        for name in list(pool.waiting):
            pool.withdraw(name)
        for name in list(pool.running):
            pool.finish(name)
        pool.until(pool.now + 10**6)
        inventory = pool.matcher._inventory
        assert (pool.matcher.rows(), inventory.hosts, list(inventory.owners)) == ({}, {}, [""])
        assert pool.matcher.node_count() == 0
