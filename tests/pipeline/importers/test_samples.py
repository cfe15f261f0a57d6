"""The real samples, against the figures in their READMEs."""

from collections import Counter

import pytest

import allotter
from topics.quantities import parse_quantity
from topics.times import parse_time

FORMATS = {"kubernetes/*.json": "kubernetes", "kubernetes/*.yaml": "kubernetes", "kueue/*/*.yaml": "kueue"}
FORMATS |= {"yarn/*.xml": "yarn", "sls/*.json": "sls", "sls/*.log.gz": "yarn-log", "openb/*node*.csv": "openb"}


@pytest.fixture
def sample(imported, shared):
    def run(format, *names, **options):
        result = imported(format, *(shared / "data" / name for name in names), **options)
        assert result.report.bad_rows == 0
        return result

    return run


def replayed(result):
    """A bad line would raise."""
    return list(allotter.replay(result.path))


def statuses(result):
    return Counter(type(decision).__name__.lower() for decision in replayed(result))


def total(amounts, resource):
    return sum(parse_quantity(resource, each.get(resource, 0)) for each in amounts)


def waits(result):
    started = (job for job in result.jobs.values() if "recorded_start" in job)
    return [(parse_time(job["recorded_start"]) - parse_time(job["time"])) / 1000 for job in started]


@pytest.mark.parametrize("pattern", FORMATS)
def test_each_small_file_replays_by_itself(sample, shared, pattern):
    paths = sorted((shared / "data").glob(pattern))
    assert paths
    for path in paths:
        result = sample(FORMATS[pattern], path)
        seen = statuses(result)
        assert seen["rejected"] == 0, path
        assert seen["admitted"] == len(result.jobs), path


def test_philly(sample):
    result = sample("philly", "philly/philly.csv.gz", quota="100%")
    queues, sizes = Counter(result.column("queue")), Counter(each["gpu"] for each in result.column("requests"))
    assert (queues.total(), len(queues), queues["103959"]) == (82_247, 15, 1934)
    assert (sizes[1], sizes[128]) == (76_627, 3)
    assert result.config["queues"]["cluster"]["quotas"][0]["resources"] == {"gpu": 1243}


def test_dlrm(sample):
    result = sample("csv", "dlrm/disaggregated_DLRM_trace.csv.gz")
    jobs = result.jobs.values()
    early = [job["requests"] for job in jobs if "running" in job]
    assert (len(jobs), len(result.config["queues"]), len(early)) == (23_871, 156, 7280)
    assert (total(early, "gpu"), total(early, "cpu")) == (3_123_000, 312_662_000)
    assert (result.column("duration").count(None), result.column("duration").count(0)) == (8878, 16)
    assert result.column("constraints").count(None) == 12_248
    assert all(each["group"] == job["queue"] for job in jobs for each in job.get("constraints", ()))
    assert sum("." in job["requests"]["memory"] for job in jobs) == 91
    assert (sum(map(bool, waits(result))), max(waits(result))) == (5716, 238_116)
    assert statuses(result) == {"admitted": 23_871, "finished": 23_871 - 8878}


def test_openb_onto_its_nodes(sample):
    result = sample("openb", "openb/openb_node_list_all_node.csv", "openb/openb_pod_list_gpuspec33.csv")
    nodes = [node["allocatable"] for node in result.nodes.values()]
    assert (len(nodes), total(nodes, "cpu"), total(nodes, "gpu")) == (1523, 125_514_000, 6_212_000)
    assert len(result.jobs) - result.column("node_affinity").count(None) == 2388
    assert (len(waits(result)), max(waits(result))) == (8152 - 897, 14_330)
    finished = {each.workload for each in replayed(result) if isinstance(each, allotter.Finished)}
    assert result.jobs.keys() - finished == {"openb-pod-1639"}


@pytest.mark.parametrize(("name", "pods", "gpus"), [("default", 8152, 6086.8), ("multigpu40", 8746, 9442.8)])
def test_openb_pods(sample, name, pods, gpus):
    result = sample("openb", f"openb/openb_pod_list_{name}.csv")
    assert total(result.column("requests"), "gpu") / 1000 == pytest.approx(gpus, abs=0.05)
    assert statuses(result)["admitted"] == pods


@pytest.mark.parametrize(
    ("name", "read", "used", "processors"),
    [("KTH-SP2-1996", 28_489, 28_481, 100), ("LLNL-Atlas-2006-2.1-cln", 43_778, 36_600, 9216)],
)
def test_swf(sample, name, read, used, processors):
    result = sample("swf", f"swf/{name}.swf.gz")
    assert (result.report.files[0].read, len(result.jobs)) == (read, used)
    assert result.config["queues"]["default"]["quotas"][0]["resources"] == {"cpu": processors}
    if name.startswith("LLNL"):  # the core's own tests replay KTH
        assert statuses(result)["finished"] == used


def test_nasa_under_first_come_first_served(sample):
    result = sample("swf", "swf/NASA-iPSC-1993-3.1-cln.swf.gz")
    result.config["queues"]["default"]["order"] = "strict-fifo"
    jobs = result.jobs
    starts = [each for each in allotter.replay(result.events) if isinstance(each, allotter.Admitted)]
    waited = [parse_time(each.time) - parse_time(jobs[each.workload]["time"]) for each in starts]
    assert (len(waited), sum(map(bool, waited))) == (18_066, 11)
    assert sum(waited) / len(waited) / 1000 == pytest.approx(8.1, abs=0.05)


@pytest.mark.optional
@pytest.mark.parametrize("name", ["philly/philly.csv.gz", "swf/KTH*"])
def test_the_longest_replays(sample, shared, name):
    result = sample(name.partition("/")[0], *(shared / "data").glob(name))
    assert statuses(result)["finished"] == len(result.jobs)


def test_kubernetes(sample):
    cluster = sample("kubernetes", "kubernetes/kurl-nodes.json", "kubernetes/kurl-pods.json")
    assert (cluster.report.files[1].read, len(cluster.jobs)) == (58, 57)
    matches = [each for each in replayed(cluster) if isinstance(each, allotter.Matched)]
    recorded = {name: job["running"]["tasks"][0]["node"] for name, job in cluster.jobs.items()}
    assert {each.workload: each.node for each in matches if each.adopted} == recorded
    assert set(cluster.column("priority")) == {0, 2_000_000_000, 2_000_001_000}
    crowded = sample("kubernetes", "kubernetes/mixed-nodes.json", "kubernetes/pending-gpu-pods.json")
    assert (len(crowded.nodes), statuses(crowded)) == (7, {"pending": 1})
    sidecar = sample("kubernetes", "kubernetes/sidecar-pod.yaml")
    assert sidecar.column("requests") == [{"cpu": 0.015, "memory": 24 * 2**20}]


def test_kueue(sample):
    names = (
        "v1beta1/single-clusterqueue-setup",
        "v1beta1/sample-mpijob",
        "v1beta2/sample-job-partial-admission",
    )
    admitted = replayed(sample("kueue", *(f"kueue/{name}.yaml" for name in names)))
    assert [[pod_set.count for pod_set in each.pod_sets] for each in admitted] == [[1, 2], [6]]  # of 9 cores


def test_kueue_keeps_a_job_in_one_rack(sample):
    shape = "cpu=5,memory=8Gi,labels.cloud.provider.com/node-group=tas-group"
    racks = [f"{nodes}:{shape},labels.cloud.provider.com/topology-rack=r{nodes}" for nodes in (1, 2)]
    files = ("kueue/v1beta2/sample-gpu-queues.yaml", "kueue/v1beta2/sample-job-required.yaml")
    decisions = replayed(sample("kueue", *files, nodes=racks))
    assert Counter(each.node for each in decisions if isinstance(each, allotter.Matched)) == {
        "node-2-0": 5,
        "node-2-1": 5,
    }


def test_sls(sample):
    small = sample("sls", "sls/inputsls.json", "sls/nodes.json")
    assert (len(small.jobs), len(set(small.column("owner"))), len(small.config["queues"])) == (5, 2, 2)
    assert (len(small.nodes), len({node["rack"] for node in small.nodes.values()})) == (19, 5)
    assert sample("sls", "sls/sls_dag.json").column("time")[1] == "1970-01-01T00:00:01.000Z"
    history = sample("sls", "sls/2jobs2min-rumen-jh.json")
    assert Counter(each["memory"] for each in history.column("requests")) == {"1024Mi": 192, "1536Mi": 2}
    durations = [job["duration"] for name, job in history.jobs.items() if name.startswith("attempt")]
    assert (round(min(durations), 1), round(max(durations), 1), len(history.nodes)) == (11.1, 47.0, 4)


def test_the_managers_log(sample):
    result = sample("yarn-log", "sls/resourcemanager.log.gz")
    assert (result.report.files[0].read, 289 in result.report.files[0].skipped.values()) == (2511, True)
    assert (len(set(result.column("owner"))), len(result.nodes)) == (12, 1)
    assert Counter(each["memory"] for each in result.column("requests")) == {"2048Mi": 12, "1024Mi": 57}
    assert Counter(result.column("priority")) == {0: 12, -5: 33, -10: 12, -20: 12}


def test_the_masters_log(sample):
    result = sample("yarn-log", "sls/mapreduce-am.log.gz")
    assert result.report.files[0].read == 2000
    assert Counter(name.split("_")[3] for name in result.jobs if name.endswith("_0")) == {"m": 10, "r": 1}
    assert (len(result.of("container-allocated")), len(result.of("container-released"))) == (11, 2)
    matches = {each.workload: each.time for each in replayed(result) if isinstance(each, allotter.Matched)}
    assert matches == {
        name: job["recorded_start"] for name, job in result.jobs.items() if "recorded_start" in job
    }
