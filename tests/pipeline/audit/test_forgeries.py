"""Each kind of edit to honest decisions is caught, and named by its rule."""

import re

import pytest

from tests.pipeline.audit.situations import (
    contest,
    decide,
    first_finding,
    in_container,
    placed,
    then,
)
from tests.pipeline.core.driver import submit
from topics.times import format_time

# Edits go by a decision's place in the list.
# In `contest`: admitted v, matched v twice, revoked v twice, preempted v, admitted w, matched w, pending v.


def renumbered(decisions):
    """As a forger would, to hide that some were added or taken out."""
    moved = {decision["seq"]: seq for seq, decision in enumerate(decisions, 1)}
    attempts = [{"attempt": moved.get(d["attempt"], 0)} if "attempt" in d else {} for d in decisions]
    return [
        d | {"seq": seq} | attempt for seq, (d, attempt) in enumerate(zip(decisions, attempts, strict=True), 1)
    ]


def edit(place, **fields):
    return lambda decisions: [d | fields if index == place else d for index, d in enumerate(decisions)]


def pick(*places):
    return lambda decisions: renumbered([decisions[place] for place in places])


def add(**fields):
    return lambda decisions: [
        *decisions,
        {"pool": "default", "seq": len(decisions) + 1, "time": decisions[-1]["time"], **fields},
    ]


def within_guarantee():
    cycles = contest({"count": 1})
    cycles[2].append(submit("x", {"cpu": 4}, queue="a"))
    return cycles


REASON = [{"code": "reclaimed", "message": "", "workload": "x"}]
TASK = {"workload": "v", "task": "main/0", "node": "n"}
EDITS = {
    "a gap": (contest(), edit(8, seq=10), "sequence: .*follows seq 8"),
    "a repeat": (contest(), lambda decisions: [*decisions, decisions[2]], "sequence: .*repeated"),
    "a time that goes back": (contest(), edit(8, time=format_time(0)), "sequence: .*goes back"),
    "a time before the submission": (contest(), edit(0, time=format_time(0)), "lifecycle: .*no such"),
    "another pool": (
        contest(),
        add(pool="p", status="drained", node="n"),
        "lifecycle: .*no event for this pool",
    ),
    "an admission's attempt": (contest(), edit(0, attempt=7), "attempt: admitted v"),
    "a match's attempt": (contest(), edit(1, attempt=7), "attempt: matched v"),
    "a revocation's attempt": (contest(), edit(3, attempt=7), "attempt: revoked v"),
    "a preemption's attempt": (contest(), edit(5, attempt=7), "missing: `preempted` for v .*attempt 1"),
    "a double admission": (contest(), lambda d: [*d[:3], d[0] | {"seq": 4}], "lifecycle: .*already admitted"),
    "a double match": (contest(), edit(2, task="main/0"), "lifecycle: .*already matched"),
    "an unknown task": (contest(), edit(2, task="main/2"), "lifecycle: .*not part of"),
    "half a gang": (contest(), pick(0, 1), "gang: .*main/1 has no node"),
    "no match at all": (contest(), pick(0), "gang: .*not matched along"),
    "no revocation": (contest(), pick(0, 1, 2, 5, 6, 7, 8), "preemption: .*not revoked first"),
    "half a revocation": (contest(), pick(0, 1, 2, 3, 5, 6, 7, 8), "gang: .*only some"),
    "reuse before revocation": (contest(), pick(0, 1, 2, 6, 7, 3, 4, 5, 8), "quota: admitted w"),
    "an eviction for nothing": (contest(), pick(0, 1, 2, 3, 4, 5, 8), "missing: w was submitted"),
    "a victim within its guarantee": (
        within_guarantee(),
        add(status="revoked", attempt=2, reasons=REASON, **TASK),
        "preemption: .*within its guarantee",
    ),
    "no flavor": (
        contest(),
        edit(0, pod_sets=[{"name": "main", "count": 2, "flavors": {}}]),
        "flavor: .*exactly these: cpu",
    ),
    "a device that is not there": (placed(requests={"gpu": 1}), edit(1, devices=[2]), "room: .*not there"),
    "one device twice": (placed(requests={"gpu": 2}), edit(1, devices=[0, 0]), "room: .*overbooked"),
    "a container in use": (
        in_container()[:1],
        add(status="matched", attempt=4, container="c", **TASK | {"workload": "w"}),
        "container: .*v main/0 runs in",
    ),
    "releasing a container in use": (
        in_container()[:1],
        add(status="released", container="c", node="n", reasons=[]),
        "container: .*still in c",
    ),
    "a node that is not empty": (then(), add(status="drained", node="n"), "node: .*draining and empty"),
}


@pytest.mark.parametrize("forgery", EDITS)
def test_editing_decisions(forgery):
    cycles, forge, expected = EDITS[forgery]
    assert re.match(expected, first_finding(cycles, forge(decide(cycles))))
