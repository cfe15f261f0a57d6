import pytest

from tests.agents.workers import eventually

pytestmark = pytest.mark.kafka

STUCK_COMMITS = """
import aiokafka, asyncio, os
commit = aiokafka.AIOKafkaProducer.commit_transaction
async def stuck(self):
    while os.path.exists({switch!r}):
        open({switch!r} + ".reached", "w").close()
        await asyncio.sleep(0.02)
    await commit(self)
aiokafka.AIOKafkaProducer.commit_transaction = stuck
import agents.worker; agents.worker._READ_SECONDS = 0.5
"""


def test_probes_metrics_and_only_committed_tasks(deployment, tmp_path):
    switch = tmp_path / "stuck"
    worker = deployment.worker(prelude=STUCK_COMMITS.format(switch=str(switch))).wait_ready()
    assert worker.get("/healthz")[0] == 200
    assert worker.get("/pools/default/running")[0] == 404

    deployment.send([{"type": "node-changed", "node": "n1", "allocatable": {"cpu": 2}}, {"workload": "a"}])
    deployment.wait_for("admitted", "a")
    task = {"workload": "a", "task": "main/0", "attempt": 2, "node": "n1"}
    assert worker.get("/pools/default/running") == (200, {"pool": "default", "seq": 2, "tasks": [task]})
    eventually(lambda: any(u["running_workloads"] == 1 for u in worker.get("/pools/default/usage")[1]))
    assert 'status="admitted"' in worker.get("/metrics")[1]

    switch.touch()
    deployment.send({"workload": "b"})
    eventually(switch.with_suffix(".reached").exists)
    assert worker.get("/pools/default/running")[0] == 503
    switch.unlink()
    eventually(lambda: len(worker.get("/pools/default/running")[1].get("tasks", ())) == 2)
