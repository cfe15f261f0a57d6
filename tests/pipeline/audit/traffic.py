"""The core's random traffic, widened to everything that the auditor has to work out for itself."""

from tests.pipeline.core.driver import finish
from tests.pipeline.core.traffic import NODES, Traffic


class WideTraffic(Traffic):
    def __init__(self, seed):
        super().__init__(seed)
        self.submissions = []

    def config(self):
        """Some are invalid, and are refused."""
        rng = self.rng
        if rng.random() < 0.15:
            self.placement = rng.choice(["nodes", "none", "containers"])
        config = super().config()
        queues = config["queues"]
        flavors = [entry["flavor"] for entry in queues["a"]["quotas"]]
        if rng.random() < 0.5:
            for name, queue in queues.items():
                if name not in ("org", "team") or rng.random() < 0.7:
                    queue["quotas"] = [self.shares(flavor, name) for flavor in flavors]
                queue |= self.some(0.3, split=["in-turn"])
        for name in ("org", "team"):
            queues[name] |= self.some(0.08, limits=[{"gpu": 4}], max_running=[5], max_workloads_per_user=[6])
        if rng.random() < 0.15:
            queues["b"]["quotas"] = []
        if len(flavors) > 1:
            config["flavors"]["y"] |= self.some(0.3, taints=[[{"key": "t"}]], tolerations=[[{"key": "t"}]])
            queues["a"] |= self.some(0.3, default_flavor=flavors)
        aliases = {"alias": "a"} | ({} if "c" in queues else self.some(0.5, c=["b"]))
        routes = [{"queue": "%primary_group", "group": "b"}, {"queue": "alias", "user": "v", "override": True}]
        return (
            config
            | {"aliases": aliases, "priority_classes": {"high": 2}}
            | self.some(
                0.15, routes=[routes], max_waiting=[10], max_tasks=[4], retry=[{"limit": 0}, {"limit": 1}]
            )
        )

    def shares(self, flavor, queue):
        def one(most):
            forms = (
                ["100%", "70%", most * 4, None] if queue == "org" else ["33.3%", "20%", "1w", "2w", most // 3]
            )
            quota = {"guaranteed": self.rng.choice(forms)}
            if queue == "org":
                return quota
            return quota | self.rng.choice(
                [{}, {}, {"max": "80%"}, {"max": most * 3}, {"borrow": 1}, {"lend": 0}]
            )

        return {"flavor": flavor, "resources": {"cpu": one(9), "gpu": one(3)}}

    def node(self, name):
        event = super().node(name)
        event["labels"] |= self.some(0.5, size="159")
        return event

    def pod_set(self):
        terms = [
            [
                [{"key": "size", "operator": "Gt", "values": ["3"]}],
                [{"key": "size", "operator": "DoesNotExist"}],
            ],
            [[{"key": "kind", "operator": "NotIn", "values": ["x"]}]],
        ]
        rules = [
            [{"kind": "balanced", "label": "rack"}],
            [{"kind": "balanced", "values": 2}],
            [{"kind": "same", "label": "rack", "group": "h"}],
            [{"kind": "unique", "label": "size", "group": "h"}, {"kind": "max-per-node", "max": 1}],
        ]
        tolerations = [[{"operator": "Exists"}], [{"key": "t", "effect": "NoSchedule"}]]
        return super().pod_set() | self.some(
            0.08, node_affinity=terms, tolerations=tolerations, constraints=rules
        )

    def submission(self, now):
        event = super().submission(now) | self.some(0.5, duration=[0, 1, 4, 20])
        event |= self.some(
            0.06,
            queue=["default", "alias", "team"],
            groups=[["b"], ["c", "b"]],
            priority_class=["high", "unknown"],
            held=[True],
            owner=["o"],
        )
        self.submissions.append(event)
        return event

    def event(self, now, decisions):
        rng = self.rng
        roll = rng.random()
        if roll < 0.03 and self.submissions:
            return rng.choice(self.submissions[-15:])
        if roll < 0.06 and self.submissions:
            task = {
                "task": "main/0",
                "node": rng.choice(NODES),
                "container": f"c{rng.randint(0, self.containers)}",
            }
            return rng.choice(self.submissions[-15:]) | {
                "running": {"tasks": [task | self.some(0.3, devices=[[1]])]}
            }
        if roll < 0.07:
            return finish(f"w{len(self.names)}", **self.some(0.5, outcome=["cancelled"]))
        if roll < 0.08:
            nodes = rng.sample(NODES, 2)
            return {"type": "tasks-reported", "seq": max(0, len(decisions) - 3), "tasks": [], "nodes": nodes}
        event = super().event(now, decisions)
        return event | self.some(0.15, owner=["o"], priority=[0, 2]) if "resources" in event else event
