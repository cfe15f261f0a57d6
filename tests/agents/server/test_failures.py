"""Kills of the server and the worker, a lost database, and topics that expire."""

import json
import random
import threading
import time
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient

from allotter.cli import server_client
from tests.agents.server.executor import Executor
from tests.agents.server.live import hours, server_for
from tests.agents.server.servers import token_of, write_users
from tests.agents.workers import eventually
from tests.pipeline.replay.logs import configure, finish, node, queue, submit

pytestmark = pytest.mark.kafka

JOBS = "/api/pools/default/jobs"


@pytest.mark.parametrize("rounds", [2, pytest.param(12, marks=pytest.mark.optional)])
@pytest.mark.timeout(3600)
def test_after_kills_the_hours_are_those_that_an_executor_recorded(deployment, postgres, tmp_path, rounds):
    worker, rng = deployment.worker("--partitions", 2).wait_ready(), random.Random(1)
    policy = {"default": queue(16, preemption={"within_queue": "lower-priority"})}
    for pool in "ab":
        deployment.send(configure(pool, queues=policy), node("n1", pool=pool), node("n2", pool=pool))
    databases = [f"sqlite:///{tmp_path}/history.db", postgres.new_database()]
    with ExitStack() as stack:
        servers = [stack.enter_context(server_for(deployment, worker, url)) for url in databases]
        executor = stack.enter_context(closing(Executor(deployment, seed=1)))

        def work_until(check):
            deadline = time.monotonic() + 300
            while not check():
                assert time.monotonic() < deadline, [
                    each.log.read_text()[-2000:] for each in (worker, *servers)
                ]
                if len(executor.due) < 20 and rng.random() < 0.3 and worker.get("/readyz")[0] == 200:
                    executor.submit()
                executor.step()

        def recorded(server):
            status, answer = server.call("GET", "/api/status")
            return sum(pool["seq"] for pool in answer["pools"]) if status == 200 else None

        def kill_once_recording(*victims):
            """Each server has committed since it was started, so every kill finds it at work."""
            work_until(lambda: None not in map(recorded, servers))
            marks = {server: recorded(server) + rng.randrange(20, 60) for server in servers}
            work_until(lambda: all(recorded(server) > mark for server, mark in marks.items()))
            for victim in victims:
                victim.kill()
                victim.start()

        for number in range(rounds):
            kill_once_recording(*servers, *([] if number % 3 == 2 else [worker]))

        def is_idle():
            executor.step()
            pools = worker.get("/pools")[1] or {"pools": []}
            left = [pool["running_workloads"] + pool["waiting_workloads"] for pool in pools["pools"]]
            return left == [0, 0] and not executor.due

        kill_once_recording()
        work_until(lambda: len(executor.started) > 50 and "priority" in executor.reasons)
        eventually(is_idle, 180)
        expected = executor.gpu_hours()
        print(f"{len(executor.started)} tasks, revoked for {dict(executor.reasons)}; hours: {expected}")
        for server in servers:
            assert hours(server, "by=user") == expected
            assert server.get("/api/status")["gaps"] == []


def test_history_opens_without_the_worker_and_a_write_says_that_its_outcome_is_unknown(
    deployment, tmp_path, cli, monkeypatch
):
    seed = tmp_path / "seed.yaml"
    seed.write_text("{placement: none, priority_classes: {urgent: 100}}")
    worker = deployment.worker("--partitions", 1, "--config", seed).wait_ready()
    users = write_users(tmp_path / "users.yaml")
    impatient = "import agents.server.messages as m; m.RECEIPT_SECONDS = 8"
    database = f"sqlite:///{tmp_path}/history.db"
    with server_for(deployment, worker, database, "--users", users, prelude=impatient) as server:
        monkeypatch.setattr(server_client, "RECEIPT_SECONDS", 0)
        monkeypatch.setenv("ALLOTTER_URL", server.url)
        monkeypatch.setenv("ALLOTTER_API_TOKEN", token := token_of("alice"))
        # No event has made the pool yet, so its configuration is still only the worker's seed.
        assert "urgent is priority 100" in cli("job", "submit", "--priority-class", "urgent").err
        assert cli("job", "submit", "--name", "before").out == "before has started\n"

        worker.stop()
        assert "does not answer" in eventually(lambda: server.get("/api/status", token)["worker_problem"])
        assert server.call("GET", "/api/pools/default/nodes", token=token)[0] == 503
        assert json.loads(cli("job", "show", "before", "--json").out)["status"] == "admitted"
        assert cli("job", "submit", "--priority-class", "urgent").status == 1
        unknown = cli("job", "submit")
        assert (unknown.status, "the outcome is unknown" in unknown.err) == (3, True)
        assert server.get("/api/writes", token_of("root"))[0]["result"] == "unknown"

        worker.start().wait_ready()
        assert cli("job", "submit", "--request-id", unknown.err.split()[-1]).status == 0
        assert len(server.get(JOBS, token)["jobs"]) == 2


_HISTORY_WAITS_FOR_A_FILE = """
import asyncio, os
from agents.server import services
from agents.server.history.keeper import Keeper

async def run(self, run=Keeper.run):
    while not os.path.exists({path!r}):
        await asyncio.sleep(0.05)
    await run(self)

Keeper.run, services._CATCH_UP_SECONDS = run, 0.2
"""


def test_a_job_that_ends_before_history_has_it_is_never_said_not_to_exist(
    cluster, pool, tmp_path, cli, monkeypatch
):
    worker, go = cluster.workers[0], tmp_path / "go"
    prelude = _HISTORY_WAITS_FOR_A_FILE.format(path=str(go))
    with server_for(cluster, worker, f"sqlite:///{tmp_path}/history.db", prelude=prelude) as server:
        monkeypatch.setenv("ALLOTTER_URL", server.url)
        submission = ("job", "submit", "--pool", pool, "--name", "short", "--request-id", "once")
        assert cli(*submission).out == "short has started\n"
        cluster.send(finish("short", pool=pool))
        eventually(lambda: worker.get(f"/pools/{pool}/workloads/short")[1]["status"] == "finished")

        assert cli(*submission).out == "short is submitted\n"
        assert cli("job", "submit", "--pool", pool, "--after", "short").err == ""
        assert "history is behind" in cli("job", "show", "short", "--pool", pool).err
        assert "history is behind" in cli("job", "cancel", "short", "--pool", pool).err
        assert "there is no job" in cli("job", "show", "other", "--pool", pool).err
        assert cli("job", "wait", "short", "--pool", pool, "--timeout", "0.1s").status == 3

        threading.Timer(0.5, go.touch).start()
        assert cli("job", "wait", "short", "--pool", pool).out == "short: succeeded\n"


def test_expired_topics_are_reported_and_the_jobs_that_are_left_are_found(deployment, postgres):
    worker = deployment.worker("--partitions", 1).wait_ready()
    with server_for(deployment, worker, postgres.new_database()) as server:
        deployment.send([node("n1"), submit("ends", user="alice"), submit("stays", user="alice")])
        eventually(lambda: server.call("GET", f"{JOBS}/stays")[1].get("id"))
        assert server.stop() == 0

        deployment.send(
            [finish("ends"), submit("unseen", user="bob", count=2), finish("unseen", tasks=["main/0"])]
        )
        deployment.wait_for("admitted", "unseen")
        admin = AdminClient({"bootstrap.servers": deployment.broker})
        topics = ("assignment-decisions", "match-decisions")
        ends = [TopicPartition(deployment.prefix + topic, 0, OFFSET_END) for topic in topics]
        for deleted in admin.delete_records(ends).values():
            deleted.result()

        server.start().wait_ready()
        states = {"unseen": "running", "stays": "running", "ends": "lost"}
        found = lambda: {job["workload"]: job["state"] for job in server.get(JOBS)["jobs"]}  # noqa: E731
        eventually(lambda: found() == states, what=lambda: f"{found()}\n{server.log.read_text()[-2000:]}")
        (gap,) = server.get("/api/status")["gaps"]
        assert "expired in Kafka" in gap["message"]
        assert server.get("/api/usage")["warnings"] == [gap["message"]]

        # A database that goes away is caught up with when it returns, and nothing is sent unlogged meanwhile.
        postgres.stop()
        try:
            deployment.send(finish("unseen"))
            assert [server.call(method, JOBS)[0] for method in ("GET", "POST")] == [503, 503]
        finally:
            postgres.start()
        eventually(lambda: found() == states | {"unseen": "succeeded"})
        assert hours(server, "by=user")["bob"]["gpu"] > 0


def test_a_second_server_on_one_database_reads_along_and_takes_over(deployment, postgres):
    worker, database = deployment.worker("--partitions", 1).wait_ready(), postgres.new_database()
    with server_for(deployment, worker, database) as first, server_for(deployment, worker, database) as second:
        deployment.send(node("n1"))
        count = 0
        while not (standing_by := [each for each in (first, second) if "only reads" in each.log.read_text()]):
            assert (first, second)[count % 2].call("POST", JOBS, {})[0] == 200
            count += 1
        reader = standing_by[0]
        (second if reader is first else first).kill()
        assert reader.call("POST", JOBS, {})[0] == 200
        eventually(lambda: len(reader.get(JOBS)["jobs"]) == count + 1)
