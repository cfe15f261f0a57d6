"""Small logs, a cycle a second, each as a function of the facts that a test varies."""

import msgspec

from pipeline.audit import audit_steps
from pipeline.core.scheduler import Scheduler
from tests.pipeline.core.driver import configure, container, finish, node, quota, submit
from topics.codec import convert_event
from topics.decisions import Decision

CPU = {"cpu": 2}


def steps_of(cycles):
    return [(second * 1000, list(map(convert_event, events))) for second, events in enumerate(cycles)]


def decide(cycles):
    """What an honest scheduler decides, as plain data. It must pass."""
    scheduler, steps = Scheduler(), steps_of(cycles)
    decisions = [decision for step in steps for decision in scheduler.cycle(*step).decisions]
    assert audit_steps(steps, decisions).findings == []
    return msgspec.to_builtins(decisions)


def first_finding(cycles, decisions):
    findings = audit_steps(steps_of(cycles), msgspec.convert(decisions, list[Decision])).findings
    assert findings
    return f"{findings[0].rule}: {findings[0].message}"


def tree(a=4, b=4, org=None, **settings):
    """Two queues under one parent. `w` asks for 6 cores in `a`."""
    queues = {
        "org": org or {},
        "a": {"parent": "org", "quotas": quota(cpu=a), **settings},
        "b": {"parent": "org", "quotas": quota(cpu=b)},
    }
    work = submit("w", {"cpu": 6}, queue="a", user="u")
    return [[configure(placement="none", queues=queues), node("n", {"cpu": 20}), work]]


def two_workloads(**settings):
    queues = {"default": {"quotas": quota(cpu=9), **settings}}
    return [
        [configure(placement="none", queues=queues), *(submit(name, {"cpu": 4}, user="u") for name in "vw")]
    ]


def flavored(flavor=None, resources=None, labels=None, **work):
    queues = {"default": {"quotas": quota("x", **resources or CPU)}}
    config = configure(queues=queues, flavors={"x": {"labels": {"kind": "x"}, **(flavor or {})}})
    return [[config, node("n", CPU, labels=labels or {"kind": "x"}), submit("w", CPU, **work)]]


def placed(host=None, first=None, **work):
    """One node, perhaps a first workload, and then `w`."""
    fields = {"allocatable": {"cpu": 8, "gpu": 2}, "labels": {"zone": "1"}} | (host or {})
    earlier = [] if first is None else [submit("v", **{"requests": CPU} | first)]
    return [[node("n", **fields), *earlier], [submit("w", **{"requests": CPU} | work)]]


def spread(rules, count=2):
    nodes = [node(name, {"cpu": 4}, labels={"zone": name}) for name in "mn"]
    return [[*nodes, submit("w", CPU, count=count, constraints=rules)]]


def in_container(held=None, matching=None, second=None):
    config = configure(placement="containers", matching=matching or {})
    granted = container("c", **{"on": "n", "resources": CPU} | (held or {}))
    return [[config, granted, submit("v", CPU), submit("w", CPU, **second or {})], [finish("v")]]


def contest(victim=None, preemptor=None, pool=None, theirs=None, **policy):
    """`v` borrows all of `a`'s quota and the node, and `w` takes them back."""
    queues = {
        "org": {},
        "a": {"parent": "org", "quotas": quota(cpu=4), "preemption": {"reclaim": "any"} | policy},
        "b": {"parent": "org", "quotas": quota(cpu=4)} | (theirs or {}),
    }
    return [
        [configure(queues=queues, **pool or {}), node("n", {"cpu": 8})],
        [submit("v", **{"requests": {"cpu": 4}, "count": 2, "queue": "b"} | (victim or {}))],
        [submit("w", **{"requests": {"cpu": 4}, "queue": "a"} | (preemptor or {}))],
    ]


def outranked(victim, within_queue="lower-priority"):
    return contest({"queue": "a", "priority": victim}, {"priority": 1}, within_queue=within_queue)


def borrowing_contest(**policy):
    return contest(preemptor={"requests": {"cpu": 6}, "priority": 1}, **policy)


def then(*cycles, **config):
    return [[configure(**config), node("n", CPU), submit("w", CPU)], *cycles]


def taken_container(percent=100, priority=1):
    matching = {"preemption": {"percent": percent, "interval": 0}}
    first = [configure(placement="containers", matching=matching), container("c", "n", CPU), submit("v", CPU)]
    return [first, [submit("w", CPU, priority=priority)], []]
