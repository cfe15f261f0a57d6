"""YARN's configuration, simulator inputs and logs."""

import json

import pytest

from allotter import InputError


def test_configuration(imported, examples):
    result = imported("yarn", examples / "capacity-scheduler.xml", nodes=["2:cpu=8,memory=8Gi"])
    assert list(result.config["queues"]) == ["root", "root.etl", "root.adhoc"]
    assert len(result.nodes) == 2
    with pytest.raises(InputError, match="not XML"):
        imported("yarn", examples / "sls-jobs.json")


def test_configuration_in_utf_16(imported, examples):
    path = examples / "capacity-scheduler.xml"
    text = path.read_text().replace("UTF-8", "UTF-16")
    assert imported("yarn", text.encode("utf-16")).config == imported("yarn", path).config


def test_sls(imported, examples):
    result = imported(
        "sls", examples / "sls-jobs.json", examples / "sls-nodes.json", examples / "capacity-scheduler.xml"
    )
    first, reduce = result.jobs["nightly/map-0"], result.jobs["nightly/reduce-6"]
    assert (first["requests"], first["hosts"], first["racks"]) == (
        {"memory": "4096Mi", "cpu": 1},
        ["n1"],
        ["r1"],
    )
    assert reduce["priority"] > first["priority"]
    assert reduce["time"] == "1970-01-01T00:01:00.000Z"
    assert result.jobs["query/map-0"]["duration"] == 12
    assert (len(result.jobs), list(result.nodes), result.report.warnings) == (8, ["n1", "n2"], [])


def test_sls_copies_masters_and_cluster_size(imported):
    task = {"container.duration.ms": 1000, "container.request.delay": 500, "container.yarn.io/gpu": 1}
    job = {"job.start.ms": 0, "job.end.ms": 9000, "job.count": 2, "am.memory-mb": 2048, "job.tasks": [task]}
    result = imported("sls", json.dumps({"num.nodes": 3, "num.racks": 2}) + json.dumps(job))
    assert list(result.jobs) == ["job-1-1/master", "job-1-2/master", "job-1-1/map-0", "job-1-2/map-0"]
    assert result.jobs["job-1-2/map-0"]["requests"] == {"memory": "1024Mi", "cpu": 1, "gpu": 1}
    assert [node["rack"] for node in result.nodes.values()] == ["rack0", "rack1", "rack0"]
    with pytest.raises(InputError, match="not between"):
        imported("sls", json.dumps(job | {"job.count": 10**12}))


def test_objects_longer_than_one_read(imported):
    racks = [{"rack": f"r{n}", "nodes": [{"node": f"n{n}"}], "note": ["x" * 99] * 2000} for n in range(4)]
    result = imported("sls", "\n".join(json.dumps(rack, indent=1) for rack in racks) + "\n7")
    assert list(result.nodes) == ["n0", "n1", "n2", "n3"]
    assert f"in0:{4 * 2010 + 1}: it is not a JSON object" in result.report.files[0].errors[0]


def test_rumen(imported):
    attempts = [
        {"attemptID": name, "hostName": "/r/h", "startTime": start, "finishTime": end}
        for name, start, end in (("failed", 3000, 5000), ("again", 6000, 9000), ("lost", -1, -1))
    ]
    job = {
        "jobID": "j",
        "submitTime": 1000,
        "jobMapMB": 200,
        "mapTasks": [{"startTime": 2000, "attempts": attempts}],
    }
    result = imported("sls", json.dumps(job | {"jobProperties": {"mapreduce.map.memory.mb": "3072"}}))
    assert [time[17:19] for time in result.column("time")] == ["02", "05"]
    assert result.column("duration") == [2, 3]
    assert result.jobs["again"]["requests"] == {"memory": "3072Mi", "cpu": 1}
    assert list(result.nodes) == ["h"]


def test_rotated_manager_logs_in_any_order(imported, examples):
    lines = (examples / "resourcemanager.log").read_text().splitlines(keepends=True)
    result = imported("yarn-log", "".join(lines[3:]), "".join(lines[:3]))
    master, task = result.jobs.values()
    assert (master["time"][14:], master["recorded_start"][14:]) == ("01:00.000Z", "01:01.500Z")
    assert (master["duration"], task["duration"]) == (43.5, 30)
    assert (task["queue"], task["user"], task["requests"]) == ("etl", "u1", {"memory": "4096Mi", "cpu": 2})


MASTER_LOG = "".join(
    f"25/03/13 09:02:{second:02} INFO {message}\r\n"
    for second, message in enumerate(
        [
            "RMContainerAllocator: queue: etl",
            "RMContainerAllocator: mapResourceRequest:<memory:2048, vCores:1>",
            "TaskAttemptImpl: attempt_1_1_m_0_0 TaskAttempt Transitioned from NEW to UNASSIGNED",
            "TaskAttemptImpl: attempt_1_1_r_0_0 TaskAttempt Transitioned from NEW to UNASSIGNED",
            "RMContainerAllocator: Assigned container container_e2_1_1_01_000002 to attempt_1_1_m_0_0",
            "TaskAttemptImpl: using containerId: [container_e2_1_1_01_000002 on NM: [n1:8041]",
            "TaskAttemptImpl: attempt_1_1_m_0_0 TaskAttempt Transitioned from RUNNING to FAILED",
            "TaskAttemptImpl: attempt_1_1_m_0_1 TaskAttempt Transitioned from NEW to UNASSIGNED",
            "RMContainerAllocator: Received completed container container_e2_1_1_01_000002",
            "RMContainerAllocator: After Scheduling: ScheduledMaps:1 ScheduledReds:1 AssignedMaps:0",
        ]
    )
)


def test_a_masters_log(imported):
    result = imported("yarn-log", MASTER_LOG)
    assert result.config["placement"] == "containers"
    assert [time[17:19] for time in result.column("time")] == ["02", "07", "09"]
    assert (result.column("priority"), result.column("duration")) == ([-20, -5, -10], [2, None, None])
    (container,) = result.of("container-allocated")
    assert (container["node"], container["resources"]) == ("n1", {"memory": "2048Mi", "cpu": 1})
    assert len(result.of("container-released")) == 1


def test_both_kinds_of_log_are_separate_pools(imported, examples):
    configs = imported("yarn-log", MASTER_LOG, examples / "resourcemanager.log").of("config-changed")
    placements = {event.get("pool"): event["config"].get("placement") for event in configs}
    assert placements == {"application-masters": "containers", None: None}


def test_a_masters_log_that_is_given_twice(imported):
    result = imported("yarn-log", MASTER_LOG, MASTER_LOG)
    assert result.jobs == imported("yarn-log", MASTER_LOG).jobs
    assert result.report.assumptions["a job that repeats an earlier one, id and all, is left out"] == 3


def test_overlapping_manager_logs_whose_containers_end_with_their_application(imported):
    grant = "Assigned container container_1_1_01_00000{} of capacity <memory:1024, vCores:1> on host n1:8041"
    messages = [
        *map(grant.format, (2, 3)),
        "appId=application_1_1,name=x,user=u1,queue=etl,state=KILLED",
        "idle",
    ]
    log = "".join(f"2025-03-13 09:00:0{second},000 INFO {text}\n" for second, text in enumerate(messages))
    assert imported("yarn-log", log, log).column("duration") == [2, 1]
