"""Seeded random policies and traffic that reach every kind of event and setting."""

import random

from tests.pipeline.core.driver import change, configure, container, finish, kind, node, submit

NODES = [f"n{index}" for index in range(5)]
QUEUES = ["a", "b", "c"]


class Traffic:
    def __init__(self, seed, placement=None, adopts=True):
        self.rng = random.Random(seed)
        self.placement = placement or self.rng.choice(["nodes", "nodes", "nodes", "none", "containers"])
        self.adopts = adopts
        self.names = []
        self.containers = 0
        self.rich = self.rng.random() < 0.6  # plain traffic fills the cluster more evenly

    def some(self, chance, **fields):
        """Each field by chance, with one of its listed values."""
        return {key: self.rng.choice(values) for key, values in fields.items() if self.rng.random() < chance}

    def config(self):
        rng = self.rng
        flavors = rng.choice([[], ["x"], ["x"], ["x", "y"]])
        queues = {"org": {}, "team": {"parent": "org"}}
        for name in QUEUES:
            if name != "c" or rng.random() < 0.9:
                queues[name] = self.queue("team" if name == "a" or rng.random() < 0.4 else "org", flavors)
        return {
            "placement": self.placement,
            "flavors": {name: {"labels": {"kind": name}} for name in flavors if len(flavors) > 1},
            "queues": queues,
            **self.some(
                0.3,
                fair_sharing=[True],
                node_score=["spread", "least-fragmentation"],
                stop_timeout=[3, 10],
                unready_grace=[4],
                blacklist=[{"failures": 2, "ignore_at_percent": 50, "forget_after": 20}],
                retention=[{"ids": 8}, {"seconds": 30}],
                matching=[
                    {"preemption": {"percent": 50}},
                    {"reuse": False},
                    {"any_fallback": True, "min_held": 1},
                ],
            ),
            **self.some(0.1, usage_half_life=[10], start_timeout=[6], paused=[True]),
        }

    def queue(self, parent, flavors):
        rng = self.rng

        def bounds(most):
            guaranteed = rng.randint(0, most)
            return {"guaranteed": guaranteed, **self.some(0.25, borrow=[0, 2, 5], lend=[0, guaranteed // 2])}

        policy = self.some(
            0.6,
            within_queue=["lower-priority", "lower-or-newer-equal-priority"],
            reclaim=["any", "lower-priority"],
        )
        if "reclaim" in policy:
            policy |= self.some(0.3, while_borrowing=["lower-priority"])
        return {
            "parent": parent,
            "quotas": [
                {"flavor": name, "resources": {"cpu": bounds(14), "gpu": bounds(5)}} for name in flavors
            ],
            **self.some(0.6, preemption=[policy | self.some(0.2, min_runtime=[5])]),
            **self.some(0.25, order=["strict-fifo", "greedy"], reserve_after=[0, 5], weight=[0, 2]),
            **self.some(
                0.1,
                backfill=["shortest-first"],
                tier=[1],
                limits=[{"cpu": 10}],
                user_limits=[{"*": {"cpu": 6}}],
                user_share=[{"minimum_percent": 25, "factor": 2}],
                max_running=[3],
                max_workloads=[8],
                flavor_search=[{"when_can_borrow": "try-next"}, {"when_can_preempt": "stop"}],
            ),
            **self.some(0.03, state=["hold", "drain", "closed"]),
        }

    def node(self, name):
        rng = self.rng
        allocatable = {"cpu": rng.choice([4, 8, 12]), "gpu": rng.choice([0, 2, 4]), **self.some(0.1, pods=[3])}
        return node(name, allocatable, labels={"kind": rng.choice("xy")}, rack=rng.choice(["r1", "r2"]))

    def first_events(self):
        return [configure(**self.config()), *map(self.node, NODES)]

    def pod_set(self):
        rng = self.rng
        pods = {"requests": {"cpu": rng.choice([1, 2, 3, 6]), **self.some(0.4, gpu=[0.3, 0.5, 1, 2])}}
        pods |= self.some(0.3, count=[2, 3])
        if self.rich:
            rules = [
                {"kind": "same", "label": "rack"},
                {"kind": "same", "label": "rack", "hard": False},
                {"kind": "unique"},
                {"kind": "balanced", "label": "rack", "group": "g"},
                {"kind": "max-per-node", "max": 2, "group": "g"},
                {"kind": "exclusive-host"},
            ]
            pods |= self.some(0.15, constraints=[[rule] for rule in rules])
            pods |= self.some(
                0.08, node_selector=[{"kind": "x"}], node_name=NODES, hosts=[["n1"]], racks=[["r2"]]
            )
            pods |= self.some(0.1, signature=["s"], container=[f"c{self.containers}"])
        return pods

    def submission(self, now):
        rng = self.rng
        self.names.append(f"w{len(self.names)}")
        fields = {
            "queue": rng.choice(QUEUES),
            **self.some(0.6, priority=[1, 2], estimate=[3, 10, 30], user="uv"),
        }
        if self.rich and rng.random() < 0.15:
            return submit(
                self.names[-1], pod_sets=[{"name": name, **self.pod_set()} for name in "pq"], **fields
            )
        pods = self.pod_set()
        if "count" in pods:
            pods |= self.some(0.3, min_count=[1])
        if self.adopts and rng.random() < 0.05:
            task = {
                "task": "main/0",
                "node": rng.choice([*NODES, "far"]),
                "container": f"c{self.containers + 1}",
            }
            fields["running"] = {"since": max(0, now - 5), "tasks": [task]}
        return submit(self.names[-1], **pods, **fields)

    def report(self, decisions):
        rng = self.rng
        begun = [d for d in decisions[-40:] if kind(d) in ("admitted", "matched")]
        if not begun or rng.random() < 0.25:
            fields = self.some(0.3, outcome=["cancelled", "failed"], tasks=[["main/0"], ["p/0", "main/1"]])
            return finish(rng.choice(self.names[-20:]), **fields)
        run = rng.choice(begun)
        if rng.random() < 0.15:
            return {"type": "workload-started", "workload": run.workload, "attempt": run.attempt}
        failure = {"outcome": "failed", **self.some(0.6, retry=[True], avoid_node=[True])}
        return finish(run.workload, attempt=run.attempt, **(failure if rng.random() < 0.25 else {}))

    def node_change(self, now):
        rng = self.rng
        name = rng.choice(NODES)
        if rng.random() < 0.4:
            return self.node(name) | {"state": "ready"}
        state = self.some(0.8, state=["ready", "cordoned", "unready", "draining", "removed"])
        return node(
            name,
            **state,
            **self.some(0.3, deadline=[now + 4], unhealthy_devices=[[], [0]], taints=[[], [{"key": "t"}]]),
        )

    def event(self, now, decisions):
        rng = self.rng
        roll = rng.random()
        if self.placement == "containers" and rng.random() < 0.25:
            if roll < 0.15:
                return {"type": "container-released", "container": f"c{rng.randint(0, self.containers)}"}
            self.containers += 1
            return container(f"c{self.containers}", rng.choice(NODES), {"cpu": rng.choice([3, 6]), "gpu": 2})
        if roll < 0.48 or not self.names:
            return self.submission(now)
        if roll < 0.85:
            return self.report(decisions)
        if roll < 0.91:
            return self.node_change(now)
        if roll < 0.97:
            fields = self.some(0.4, priority=[0, 3], queue=QUEUES, estimate=[5], held=[True, False, False])
            return change(rng.choice(self.names[-10:]), **fields)
        if roll < 0.98:
            kept = [{"workload": name} for name in self.names if rng.random() < 0.8]
            return {
                "type": "tasks-reported",
                "seq": len(decisions),
                "tasks": kept,
                **self.some(0.5, retry=[True]),
            }
        return configure(**self.config())

    def cycle(self, now, decisions):
        return [self.event(now, decisions) for _ in range(self.rng.choice([0, 1, 1, 1, 2, 4]))]


class Rivals(Traffic):
    """Many plain queues with a backlog, which keep crossing their small guarantees."""

    def __init__(self, seed, placement):
        super().__init__(seed, placement)
        self.rich = False
        self.queues = [f"q{index}" for index in range(9)]

    def config(self):
        flavors = self.rng.choice([["x"], ["x"], ["x", "y"]])
        rivals = {name: self.queue(self.rng.choice(["org", "org", "team"]), flavors) for name in self.queues}
        return {"placement": self.placement, "queues": {"org": {}, "team": {"parent": "org"}, **rivals}}

    def queue(self, parent, flavors):
        resources = {"cpu": self.rng.randint(2, 8), "gpu": self.rng.randint(0, 2)}
        return {
            "parent": parent,
            "quotas": [{"flavor": name, "resources": resources} for name in flavors],
            **self.some(0.1, tier=[1], order=["greedy", "strict-fifo"]),
        }

    def pod_set(self):
        return super().pod_set() | self.some(0.03, requests=[{"gpu": 1}, {}])

    def event(self, now, decisions):
        rng = self.rng
        running = {d.workload: kind(d) for d in decisions if kind(d) in ("admitted", "finished")}
        running = [name for name, status in running.items() if status == "admitted"]
        if running and rng.random() < 0.4:
            return finish(rng.choice(running))
        return self.submission(now) | {"queue": rng.choice(self.queues)}

    def cycle(self, now, decisions):
        return [self.event(now, decisions) for _ in range(self.rng.choice([1, 1, 2, 3, 8]))]


class FairRivals(Rivals):
    """The same by share, in what counts as a large pool, and on too few nodes for all that could borrow."""

    def __init__(self, seed):
        super().__init__(seed, "nodes")

    def config(self):
        search = {"small_pool": self.rng.choice([0, 8]), **self.some(0.6, fair_share_nominees=[1, 3])}
        order = self.rng.choice([{"fair_sharing": True}] * 3 + [{"usage_half_life": 10}])
        config = super().config() | order | {"search": search | {"preemption_interval": 3}}
        config["queues"]["org"]["quotas"] = [
            {"flavor": each["flavor"], "resources": {"cpu": 40, "gpu": 20}}
            for each in config["queues"]["q0"]["quotas"]
        ]
        return config

    def queue(self, parent, flavors):
        queue = super().queue(parent, flavors)
        for each in queue["quotas"]:
            each["resources"] = {"cpu": self.rng.randint(0, 2), "gpu": self.rng.randint(0, 1)}
        return queue | self.some(0.3, weight=[0, 2], preemption=[{"reclaim": "any"}], reserve_after=[5])

    def event(self, now, decisions):
        return self.node_change(now) if self.rng.random() < 0.03 else super().event(now, decisions)


class Contended(Traffic):
    """A long backlog under policies that evict, where skipping a workload is easiest to get wrong."""

    def config(self):
        return super().config() | {
            "paused": False,
            "start_timeout": None,
            **self.some(0.5, fair_sharing=[True]),
        }

    def queue(self, parent, flavors):
        policy = self.some(0.7, reclaim=["any", "lower-priority"], within_queue=["lower-priority"])
        return super().queue(parent, flavors) | {"preemption": policy}

    def event(self, now, decisions):
        return self.submission(now) if self.rng.random() < 0.2 else super().event(now, decisions)


class Varied(Traffic):
    """Adds the rarer settings and fields: deep trees, percentages, resource groups, routes and owners."""

    def config(self):
        config = super().config()
        queues = config["queues"]
        queues["team"] |= self.some(0.3, parent=["unit"], limits=[{"gpu": 5}], weight=[3], max_running=[6])
        if queues["team"]["parent"] == "unit":
            queues["unit"] = {"parent": "org", **self.some(0.3, user_limits=[{"u": {"cpu": 9}}], tier=[1])}
        if listed := [entry["flavor"] for entry in queues["a"]["quotas"]]:
            self.vary_quotas(config, listed)
        return config | self.some(
            0.2,
            format=[1],
            aliases=[{"alias": "a"}],
            routes=[
                [{"queue": "b", "user": "u", "override": True}],
                [{"queue": "%primary_group", "group": "a"}],
            ],
            priority_classes=[{"high": 3}],
            retry=[{"limit": 5, "backoff": 2, "max_backoff": 6}],
            max_waiting=[12],
            max_tasks=[4],
            max_pod_sets=[1],
            matching=[
                {"locality_delay": 1, "rack_fallback": False, "idle_timeout": None},
                {"preemption": {"percent": 100, "interval": 1}},
            ],
        )

    def vary_quotas(self, config, flavors):
        queues, style = config["queues"], self.rng.choice(["amounts", "shares", "groups", "inherited"])
        leaves = [queue for name, queue in queues.items() if name in QUEUES]
        if style == "shares":
            whole = [{"flavor": name, "resources": {"cpu": "100%", "gpu": "100%"}} for name in flavors]
            queues["org"] |= {"quotas": whole, **self.some(0.5, split=["in-turn"])}
            for entry in (entry for leaf in leaves for entry in leaf["quotas"]):
                entry["resources"] = {"cpu": {"guaranteed": "25%", "max": "80%"}, "gpu": "1w"}
                entry |= self.some(0.2, drop_max_with=[["cpu"]])
        elif style == "groups":
            for leaf in leaves:
                gpus = [entry["resources"].pop("gpu") for entry in leaf["quotas"]]
                leaf["quotas"].append({"flavor": "z", "resources": {"gpu": gpus[0]}})
        elif style == "inherited":
            queues["team"]["quotas"] = [
                {"flavor": name, "resources": {"cpu": 30, "gpu": 10}} for name in flavors
            ]
            queues["a"]["quotas"] = []
        elif len(flavors) > 1:
            queues["b"] |= self.some(0.3, default_flavor=["y"])
            config["flavors"]["y"] |= self.some(0.4, taints=[[{"key": "t"}]], tolerations=[[{"key": "t"}]])

    def queue(self, parent, flavors):
        queue = super().queue(parent, flavors)
        if "while_borrowing" in queue.get("preemption", {}):
            queue["preemption"] |= self.some(0.5, max_victim_priority=[0, 1])
        return queue | self.some(
            0.1,
            flavor_search=[{"preference": "preemption", "when_can_borrow": "try-next"}],
            user_share=[{"factor": None, "weights": {"u": 2}, "step": {"cpu": 2}}],
            max_workloads_per_user=[5],
        )

    def pod_set(self):
        affinity = [[{"key": "kind", "operator": "NotIn", "values": ["x"]}]]
        return super().pod_set() | self.some(0.1, tolerations=[[{"key": "t"}]], node_affinity=[affinity])

    def submission(self, now):
        fields = self.some(
            0.06, queue=["alias", "default"], groups=[["a"]], priority_class=["high"], held=[True]
        )
        return super().submission(now) | fields | self.some(0.2, owner=["o"], annotations=[{"k": "v"}])

    def event(self, now, decisions):
        event = super().event(now, decisions)
        is_container = event["type"] == "container-allocated"
        return event | (self.some(0.25, owner=["o"], priority=[0, 2], rack=["r1"]) if is_container else {})


class Racks(Traffic):
    """Topology, small search budgets and gangs with many constraints. The first release cannot read it."""

    def __init__(self, seed):
        super().__init__(seed, "nodes")

    def config(self):
        return super().config() | self.some(
            0.7,
            topology=[["rack"], ["block", "rack"], ["kind", "block", "rack"]],
            search=[{"placement_steps": steps} for steps in (0, 10, 100, None)],
            max_match_bytes=[400, 10_000],
        )

    def node(self, name):
        event = super().node(name) | {"rack": self.rng.choice(["r1", "r2", "r3"])}
        event["labels"] |= self.some(0.9, block="AB")
        event["allocatable"] |= self.some(0.05, pods=[0])
        return event

    def first_events(self):
        return [*super().first_events(), *(self.node(f"m{index}") for index in range(4))]

    def pod_set(self):
        rules = [
            {"kind": "same", "label": "block"},
            {"kind": "same", "label": "rack"},
            {"kind": "same", "label": "rack", "group": self.rng.choice("hij")},
            {"kind": "same"},
            {"kind": "unique"},
            {"kind": "unique", "label": "rack"},
            {"kind": "max-per-node", "max": 2, "label": "block"},
            {"kind": "balanced", "label": "block"},
            {"kind": "balanced"},
        ]
        chosen = [
            rule | self.some(0.4, hard=[False]) for rule in self.rng.sample(rules, self.rng.randint(1, 3))
        ]
        return super().pod_set() | self.some(0.5, constraints=[chosen], count=[2, 4, 5])

    def submission(self, now):
        event = super().submission(now)
        if self.rng.random() < 0.25:
            pod_sets = [{"name": name, **self.pod_set()} for name in "pqr"[: self.rng.randint(2, 3)]]
            return submit(event["workload"], queue=event["queue"], pod_sets=pod_sets)
        return event


def any_traffic(seed):
    """Each kind of traffic in turn."""
    kind = (Traffic, Varied, Contended, Varied, Rivals)[seed % 5]
    return Rivals(seed, "none" if seed % 4 == 0 else "nodes") if kind is Rivals else kind(seed)


class Evicting(Contended):
    """The newer rights to evict, and bounds so low that a handful of workloads is a large, busy pool."""

    def submission(self, now):
        return super().submission(now) | self.some(0.1, preempts=[False])

    def config(self):
        search = self.some(
            0.6,
            small_pool=[0, 3, 6],
            victim_steps=[2, 8, None],
            preemption_steps=[1, 30],
            cheap_eviction=[1, None],
            urgent_eviction=[0, 30, None],
            fair_share_margin=[100, None],
            fair_share_nominees=[1, None],
        )
        config = super().config() | {"search": search | {"preemption_interval": self.rng.choice([1, 3])}}
        config["queues"]["team"] |= self.some(0.3, limits=[{"cpu": 12}], max_running=[4])
        return config

    def queue(self, parent, flavors):
        queue = super().queue(parent, flavors)
        queue["preemption"] |= self.some(
            0.3, while_borrowing=["entitled", "lower-priority"], movable=[True], min_runtime=[4]
        )
        return queue
