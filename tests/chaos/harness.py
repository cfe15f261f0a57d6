"""Real workers and three real brokers under load and faults. The long form: `python -m tests.chaos.harness`."""

import argparse
import json
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from devtools.kafka import Cluster
from tests.agents.workers import Deployment, eventually
from tests.chaos import oracle
from tests.chaos.faults import SIDE_TOPIC, WEIGHTS, Faults
from tests.chaos.traffic import POOLS, SEED_CONFIG, Traffic

_BROKERS = {
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 4 * 2**20,
    "num.io.threads": 2,
    "num.network.threads": 1,
    "group.coordinator.threads": 1,
    "message.max.bytes": 5_000_000,
    "replica.lag.time.max.ms": 10_000,
}
_SECONDS_PER_FAULT = 3  # on a quiet machine


def plan(count, seed):
    """Every kind once, and then more by weight."""
    pick = random.Random(seed)
    more = pick.choices(list(WEIGHTS), list(WEIGHTS.values()), k=max(0, count - len(WEIGHTS)))
    return [*WEIGHTS, *more][:count]


def run(folder, kinds, events, seed, say=print):
    """Raises AssertionError if anything was lost, repeated or decided otherwise than in a replay."""
    began, pick = time.monotonic(), random.Random(seed)
    seed_file = folder / "config.json"
    seed_file.write_text(json.dumps(SEED_CONFIG))
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(folder, size=3, properties=_BROKERS))
        deployment = Deployment(cluster.address(), "chaos.", folder)
        stack.callback(deployment.close)
        traffic = Traffic(cluster.address(), deployment.prefix, seed)
        faults = Faults(cluster, deployment, traffic, ("--config", seed_file, "--log-level", "warning"), pick)
        faults.start_worker().wait_ready(300)
        traffic.start(rate=events / (len(kinds) * _SECONDS_PER_FAULT))
        stack.callback(traffic.stop)
        for number, kind in enumerate(kinds, 1):
            say(
                f"{time.monotonic() - began:6.0f} s  fault {number}: {kind}, after {len(traffic.sent):,} events"
            )
            traffic.allowance = events * number / len(kinds)
            getattr(faults, kind)()
            if pick.random() < 0.5:  # otherwise the next fault strikes during the recovery
                faults.wait_until_ready()
            time.sleep(pick.uniform(0, 0.5))
        traffic.finish(at_least=events)
        say(f"{time.monotonic() - began:6.0f} s  waiting for the workers to catch up")
        tables = _settled_tables(faults)
        assert [worker.stop() for worker in faults.running] == [0] * len(faults.running)

        say(f"{time.monotonic() - began:6.0f} s  checking")
        decisions, export = oracle.visible_decisions(deployment), deployment.export()
        threads = stack.enter_context(ThreadPoolExecutor())
        slow = [
            threads.submit(check, decisions, export, folder)
            for check in (oracle.check_replay, oracle.check_audit)
        ]
        oracle.check_inputs(traffic, export, deployment)
        held = oracle.held_by_decisions(traffic, decisions)
        oracle.check_usage(held, tables, "the usage tables")
        oracle.check_usage(held, deployment.latest("usage").values(), "the usage topic")
    for check in slow:
        check.result()
    decided = sum(map(len, decisions.values()))
    say(f"Survived {len(kinds)} faults over {len(traffic.sent):,} events and {decided:,} decisions.")
    say(f"It took {time.monotonic() - began:.0f} s. The faults were {dict(Counter(kinds))}")


def _settled_tables(faults):
    """The workers' usage tables, once the journal has stopped growing."""
    faults.wait_until_ready()
    faults.wait_until_caught_up(["workload-submitted", "workload-finished", SIDE_TOPIC])
    before = None
    while before != (before := faults.wait_until_caught_up(["journal"])):
        time.sleep(2.5)  # the longest that an idle worker lets its views lag

    def table(pool):
        answers = (worker.get(f"/pools/{pool}/usage") for worker in faults.running)
        return next((body for status, body in answers if status == 200), None)

    return [usage for pool in POOLS for usage in eventually(lambda pool=pool: table(pool))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the brokers are stopped too
    folder = Path(tempfile.mkdtemp(prefix="allotter-chaos-"))
    print(f"Logs are in {folder}, which is kept if the run fails.")
    run(
        folder,
        plan(options.faults, options.seed),
        options.events,
        options.seed,
        lambda line: print(line, flush=True),
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
