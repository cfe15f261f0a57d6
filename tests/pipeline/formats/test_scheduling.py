"""Work really runs under translated configurations, after they have travelled as an event."""

import json
from types import SimpleNamespace

import pytest

from pipeline.core.quota.terms import children_of
from pipeline.core.scheduler import Scheduler
from pipeline.formats import kueue, load_config
from pipeline.formats.yaml_text import load_documents
from tests.pipeline.formats.yarn.xml_files import translate
from topics.codec import convert_event, decode_event, encode
from topics.events import ConfigChanged

KUEUE_FILES = [
    "v1beta1/01-cluster-queues.yaml",
    "v1beta1/provisioning-setup.yaml",
    "v1beta1/resource-flavor-tolerations.yaml",
    "v1beta1/single-clusterqueue-setup.yaml",
    "v1beta2/00-resource-flavor.yaml",
    "v1beta2/01-cluster-queues.yaml",
    "v1beta2/01.5-cohorts.yaml",
    "v1beta2/07-workload-priority-classes.yaml",
    "v1beta2/admission-fair-sharing-setup.yaml",
    "v1beta2/sample-gpu-queues.yaml",
    "v1beta2/shared-quota-setup.yaml",
]
YARN_FILES = [
    "absolute-gpu.xml",
    "nested-percent.xml",
    "node-labels.xml",
    "repeated-and-stray-keys.xml",
    "reservable-three-queues.xml",
    "three-queues.xml",
    "user-limits.xml",
]


class Cluster:
    def __init__(self, config, *labels_of_nodes):
        self.scheduler = Scheduler()
        self.sent = 0
        self._cycle(decode_event(encode(ConfigChanged(config=config))))
        for index, labels in enumerate(labels_of_nodes):
            self.add_node(f"n{index}", labels)

    def _cycle(self, event):
        outcome = self.scheduler.cycle(self.scheduler.now + 1000, [event])
        assert outcome.refused == []
        return json.loads(encode(outcome.decisions), object_hook=lambda fields: SimpleNamespace(**fields))

    def add_node(self, name, labels):
        allocatable = {"cpu": 100, "memory": "100Gi", "gpu": 8}
        return self._cycle(
            convert_event({"node": name, "labels": labels, "allocatable": allocatable}, "node-changed")
        )

    def submit(self, queue="default", requests=None, **fields):
        self.sent += 1
        fields |= {"workload": f"w{self.sent}", "queue": queue, "requests": requests or {"cpu": "100m"}}
        return self._cycle(convert_event(fields, "workload-submitted"))

    def admits(self, queue, gibibytes, **fields):
        return self.submit(queue, {"memory": f"{gibibytes}Gi"}, **fields)[0].status == "admitted"


@pytest.mark.parametrize(
    "name", [f"kueue/{name}" for name in KUEUE_FILES] + [f"yarn/{name}" for name in YARN_FILES]
)
def test_every_open_queue_and_alias_of_a_real_file_runs_work(shared, name):
    config = load_config(shared / "data" / name).config
    cluster = Cluster(config, {}, *(flavor.labels for flavor in config.flavors.values()))
    children = children_of(config)
    leaves = [leaf for leaf, queue in config.queues.items() if not children[leaf] and queue.state == "open"]
    assert leaves
    for queue in (*leaves, *config.aliases):
        assert [decision.status for decision in cluster.submit(queue)] == ["admitted", "matched"], queue


def test_real_manifests_that_belong_together_reclaim_by_priority_class(shared):
    files = sorted((shared / "data/kueue/v1beta2").glob("0*.yaml"))
    documents = [(str(path), each) for path in files for each in load_documents(path.read_bytes(), str(path))]
    cluster = Cluster(kueue.translate(documents).config, {})
    borrower, _ = cluster.submit("agi-cluster-queue", {"cpu": 1.5}, priority_class="long-term-research")
    assert borrower.borrowing
    decisions = cluster.submit("llm-cluster-queue", {"cpu": 0.3}, priority_class="business-impacting")
    assert {("w1", "preempted"), ("w2", "admitted")} <= {(each.workload, each.status) for each in decisions}
    assert cluster.submit("unused-cluster-queue")[0].status == "pending"
    assert cluster.submit("orphan-cohort-for-testing")[0].status == "rejected"


def test_a_yarn_maximum_grows_with_the_cluster():
    cluster = Cluster(translate({"root.b.maximum-capacity": 50, "root.b.user-limit-factor": -1}).config, {})
    assert [cluster.admits("b", 25) for _ in range(3)] == [True, True, False]
    first = cluster.add_node("more", {})[0]
    assert (first.workload, first.status) == ("w3", "admitted")


def test_one_yarn_user_stops_past_the_capacity_while_another_borrows():
    cluster = Cluster(translate({}).config, {})
    assert [cluster.admits("b", 13, user="ann") for _ in range(3)] == [True, True, False]
    assert cluster.admits("b", 13, user="bob")


def test_yarn_work_stays_on_its_label():
    config = translate(
        {"root.a.accessible-node-labels.ssd.capacity": 100, "root.a.user-limit-factor": 9}
    ).config
    cluster = Cluster(config, {}, {"partition": "ssd"})
    assert cluster.submit("a", {"memory": "90Gi", "gpu": 1})[1].node == "n0"
    assert not cluster.admits("a", 90)
    assert not cluster.admits("b", 1, node_selector={"partition": "ssd"})
    assert cluster.submit("a", {"memory": "90Gi"}, node_selector={"partition": "ssd"})[1].node == "n1"


def test_yarn_mappings_states_and_application_limits():
    settings = {
        "queue-mappings": "g:ops:a,u:%user:%user",
        "root.a.state": "STOPPED",
        "root.b.maximum-applications": 1,
    }
    cluster = Cluster(translate(settings).config, {})
    admitted = cluster.submit(user="b")[0]
    assert (admitted.status, admitted.queue) == ("admitted", "root.b")
    assert cluster.submit("b")[0].reasons[0].code == "backlog-full"
    assert cluster.submit(user="b", groups=["ops"])[0].reasons[0].code == "queue-closed"
