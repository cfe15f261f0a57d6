"""Verdicts and effective capacities recorded from Hadoop's CapacityScheduler."""

import gzip
import json

import pytest

from pipeline.formats import yarn
from pipeline.formats.checking import ready_nodes, resolved_queues
from topics.codec import convert_event
from topics.errors import InputError
from topics.quantities import to_number

SLACK = {"memory": 2 * 2**20, "cpu": 2}  # YARN rounds to whole MiB and cores at each level
WORDS_OF_RULE = {
    "absolute-parent-child-mismatch": "but its children use",
    "capacity-out-of-range": "from 0 to 100",
    "capacity-sum": "not 100",
    "children-above-parent-minimum": "below its children's sum",
    "default-label-inaccessible": "cannot access",
    "default-lifetime-above-maximum": "default-application-lifetime",
    "full-sum-under-zero-parent": "its capacity is 0",
    "label-maximum-out-of-range": "from 0 to 100",
    "labels-differ-in-type": "is absolute for",
    "labels-outside-parent": "which its parent's do not",
    "malformed-mapping": "malformed",
    "malformed-number": "write",
    "mapping-target-ambiguous": "write the full path",
    "mapping-target-is-parent": "is a parent",
    "mapping-target-missing": "there is no queue",
    "maximum-above-parent": "above its parent's",
    "minimum-above-maximum": "raise maximum-capacity",
    "mixed-capacity-types": " mix ",
    "reservable-parent": "reservable",
    "root-without-children": "no children",
    "running-under-stopped": "parent is STOPPED",
    "unknown-ordering-policy": "ordering-policy",
    "unknown-state": "RUNNING or STOPPED",
    "user-weight-out-of-range": "weight of user",
    "weight-as-maximum": "cannot be a weight",
    "weight-out-of-range": "from 0 to 10000",
    "zero-sum-under-nonzero-parent": "add up to 0",
}


@pytest.fixture(scope="module")
def cases(shared):
    with gzip.open(shared / "cases/yarn.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def differences(case):
    config = yarn.translate(case["xml"].encode(), case["name"]).config
    queues = resolved_queues(config, ready_nodes(map(convert_event, case["nodes"]), "default"))
    if case["name"].endswith("-loose"):
        return
    for queue, flavors in case["queues"].items():
        for flavor, resources in flavors.items():
            for resource, bounds in resources.items():
                quota = queues[queue].get((flavor, resource))
                for bound, expected in bounds.items():
                    got = to_number(resource, getattr(quota, bound)) if quota else 0
                    if abs(got - expected) > SLACK[resource]:
                        yield case["name"], queue, flavor, resource, bound, expected, got


def test_valid_files_give_the_capacities_that_yarn_gave(cases):
    valid = [case for case in cases if case["valid"]]
    assert len(valid) == 211
    assert [difference for case in valid for difference in differences(case)] == []


def test_invalid_files_are_refused_for_the_rule_and_queue_that_yarn_named(cases):
    invalid = [case for case in cases if not case["valid"]]
    assert len(invalid) == 102
    for case in invalid:
        with pytest.raises(InputError) as refusal:
            yarn.translate(case["xml"].encode(), case["name"])
        assert WORDS_OF_RULE[case["rule"]] in str(refusal.value)
        assert (case.get("queue") or "") in str(refusal.value)
