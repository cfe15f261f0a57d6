"""The recorded answers of Kueue, and the faults that other schedulers shipped."""

import gzip
import json
from collections import Counter

import pytest
import yaml
from msgspec import to_builtins

from pipeline.core.scheduler import Scheduler
from tests.pipeline.core.driver import Driver, kind
from topics.codec import convert_event
from topics.errors import InputError


def kueue_mismatch(case):
    scheduler = Scheduler()
    assert not scheduler.cycle(0, [convert_event({"config": case["config"]}, "config-changed")]).refused
    for second, step in enumerate(case["steps"], 1):
        decisions = json.loads(
            json.dumps(to_builtins(scheduler.cycle(second * 1000, [convert_event(step["event"])]).decisions))
        )
        name, want = step["event"]["workload"], dict(step["expect"])
        victims = sorted(want.pop("victims", []))
        own = [d for d in decisions if d["workload"] == name and (not victims or d["status"] == "admitted")]
        got = {key: own[-1].get(key) for key in want} if own else {}
        evicted = sorted(d["workload"] for d in decisions if d["status"] == "preempted" and d["by"] == name)
        if (got, evicted) != (want, victims):
            return f"{case['name']} step {second - 1}: {got} {evicted}, not {want} {victims}"
    return None


@pytest.mark.parametrize("family", ["flavors", "preemption", "fair-sharing"])
def test_kueue_cases(shared, family):
    with gzip.open(shared / "cases/kueue.jsonl.gz", "rt") as lines:
        cases = [case for case in map(json.loads, lines) if case["name"].startswith(family)]
    assert len(cases) == 150
    assert [mismatch for case in cases if (mismatch := kueue_mismatch(case))] == []


def is_readable(event):
    try:
        convert_event(event)
    except InputError:
        return False
    return True


def test_faults_of_other_schedulers(shared):
    cases = yaml.safe_load((shared / "cases/faults.yaml").read_text())
    assert len(cases) == 15
    for case in cases:
        pool = Driver(**case["config"])
        for step in case["steps"]:
            readable = [event for event in step["events"] if is_readable(event)]
            decisions = pool.send(*readable, at=step["at"])
            seen = {
                "running": pool.running(),
                "placed": {name: nodes for name in pool.running() if (nodes := pool.nodes_of(name))},
                "released": [d.container for d in pool.decisions if kind(d) == "released"],
                "preempted": dict(Counter(d.queue for d in decisions if kind(d) == "preempted")),
                "refused": len(step["events"]) - len(readable) + len(pool.outcome.refused),
            }
            for key, want in ({"refused": 0} | step).items():
                if key in seen and want != "any":
                    assert seen[key] == want, (case["name"], step["at"], key)
