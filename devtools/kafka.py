"""A real Kafka on loopback, without Docker. `python -m devtools.kafka` runs one until interrupted."""

import argparse
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from devtools.jars import SetupError, kafka_jars, program

HOST = "127.0.0.1"
QUICK_START = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
"""Java options for tests. A benchmark should leave out the last, which gives up the optimising compiler."""

_START_SECONDS = 180
_STARTED = b"Kafka Server started"


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Broker:
    """One process, both broker and controller. It keeps its ports and data over a restart."""

    def __init__(self, folder: Path, ports: Mapping[str, int], java: Sequence[str]) -> None:
        self.folder = folder
        self.ports = ports
        self.log = folder / "server.log"
        self.properties = folder / "server.properties"
        self.process: subprocess.Popen[bytes] | None = None
        self._java = java

    def address(self, listener: str = "PLAINTEXT") -> str:
        return f"{HOST}:{self.ports[listener]}"

    def start(self, *, wait: bool = True) -> None:
        if self.process is None:
            with self.log.open("wb") as log:
                command = [*self._java, "kafka.Kafka", str(self.properties)]
                self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + _START_SECONDS
        while wait and _STARTED not in self.log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self, how: signal.Signals = signal.SIGKILL) -> None:
        """SIGTERM is a controlled shutdown."""
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def restart(self) -> None:
        self.kill()
        self.start()


class Cluster:
    """Brokers with their data under `folder`, running for the length of a `with` block.

    `listeners` adds listeners, by name and security protocol, beside the one called PLAINTEXT.
    """

    def __init__(
        self,
        folder: Path,
        size: int = 1,
        *,
        port: int | None = None,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
        java_options: Sequence[str] = QUICK_START,
    ) -> None:
        self._java = [program("java"), *java_options, "-cp", str(kafka_jars() / "*")]
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._properties = properties or {}
        self._format_options = format_options
        unused = free_ports(size * len(self._protocols))
        ports = [{listener: unused.pop() for listener in self._protocols} for _ in range(size)]
        if port is not None:
            ports[0]["PLAINTEXT"] = port
        self.brokers = [Broker(folder / f"broker-{node}", ports[node], self._java) for node in range(size)]

    def address(self, listener: str = "PLAINTEXT") -> str:
        """A value for `--broker`."""
        return ",".join(broker.address(listener) for broker in self.brokers)

    def run_tool(self, main_class: str, *arguments: str) -> str:
        """Run one of Kafka's own tools, such as `org.apache.kafka.tools.AclCommand`."""
        result = subprocess.run([*self._java, main_class, *arguments], capture_output=True, text=True)
        if result.returncode:
            raise SetupError(f"{main_class} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
        return result.stdout

    def __enter__(self) -> Self:
        cluster_id = uuid.uuid4().hex[:22]
        with ExitStack() as on_failure:
            on_failure.push(self)
            for node, broker in enumerate(self.brokers):
                broker.folder.mkdir(parents=True)
                broker.properties.write_text("".join(f"{k}={v}\n" for k, v in self._settings(node).items()))
                options = ("-t", cluster_id, "-c", str(broker.properties), *self._format_options)
                self.run_tool("kafka.tools.StorageTool", "format", *options)
            # No broker is ready until most controllers are, so launch all before waiting for any.
            for broker in self.brokers:
                broker.start(wait=False)
            for broker in self.brokers:
                broker.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers:
            broker.kill()

    def _settings(self, node: int) -> dict[str, object]:
        broker, replicas = self.brokers[node], min(len(self.brokers), 3)
        listeners = {name: f"{name}://{broker.address(name)}" for name in self._protocols}
        voters = (f"{index}@{voter.address('CONTROLLER')}" for index, voter in enumerate(self.brokers))
        return {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": broker.folder / "data",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": min(replicas, 2),
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(replicas, 2),
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
            "log.index.size.max.bytes": 2**20,
            **self._properties,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a Kafka broker whose data is deleted when it stops.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="allotter-kafka-") as folder:
        try:
            with Cluster(Path(folder), port=port, java_options=("-Xmx1g",)) as cluster:
                (broker,) = cluster.brokers
                print(f"Kafka is ready on {broker.address()}. Its log is {broker.log}.", flush=True)
                assert broker.process is not None
                sys.exit(f"Kafka stopped with status {broker.process.wait()}")
        except SetupError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
