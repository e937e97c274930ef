"""Apache Kafka itself: three brokers on this machine, and its Java producer."""

import base64
import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import machine
from .cluster import NODES
from .kafka import POOL_RECORDS, Brokers
from .settings import RECORD_BYTES

# The heap and the collector that Kafka's own start script chooses.
BROKER_FLAGS = [
    *("-server", "-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15"),
]
# Reports are parsed, so their numbers must not follow the locale.
QUIET_AND_NEUTRAL = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Duser.language=en"]
CLIENT_PORT, CONTROLLER_PORT = 23300, 23400


def jars() -> Path:
    return Path(os.environ["KAFKA_JARS"])


def version() -> str:
    return next(jars().glob("kafka-clients-*.jar")).stem.removeprefix("kafka-clients-")


def java(*arguments: object) -> machine.Command:
    return ["java", "-cp", jars() / "*", *QUIET_AND_NEUTRAL, *arguments]


def configure(node: int, host: str, folder: Path) -> Path:
    """Each node is a broker and a controller, as each of Flotilla's is."""
    settings = {
        "process.roles": "broker,controller",
        "node.id": node,
        "controller.quorum.voters": ",".join(f"{voter}@{host}:{CONTROLLER_PORT + voter}" for voter in NODES),
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{host}:{CLIENT_PORT + node},CONTROLLER://{host}:{CONTROLLER_PORT + node}",
        "log.dirs": folder / f"kafka-{node}",
        # Otherwise a deleted topic would take its space, and free it in the middle of another turn, a minute later.
        "log.segment.delete.delay.ms": 0,
    }
    path = folder / f"kafka-{node}.properties"
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


@contextmanager
def running() -> Iterator[tuple[str, list[int]]]:
    """Gives the brokers' addresses and their processes."""
    host, cluster_id = machine.own_loopback(), base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    with machine.scratch() as folder, ExitStack() as stack:
        files = {node: configure(node, host, folder) for node in NODES}
        for file in files.values():
            machine.run(java("kafka.tools.StorageTool", "format", "--config", file, f"--cluster-id={cluster_id}"))
        brokers: dict[int, subprocess.Popen[bytes]] = {}
        for node, file in files.items():
            command = [*machine.ENDS_WITH_US, *java(*BROKER_FLAGS, "kafka.Kafka", file)]
            brokers[node] = stack.enter_context(machine.server(command, file.with_suffix(".log")))
        for node, broker in brokers.items():
            machine.wait_for_port(broker, host, CLIENT_PORT + node)
        bootstrap = ",".join(f"{host}:{CLIENT_PORT + node}" for node in NODES)
        Brokers({"bootstrap.servers": bootstrap}).wait_for_all()
        yield bootstrap, [broker.pid for broker in brokers.values()]


def write_payloads(path: Path) -> None:
    """Left to itself, the producer would spend most of its time making up each record's bytes."""
    values = (base64.b64encode(os.urandom(RECORD_BYTES))[:RECORD_BYTES] for _ in range(POOL_RECORDS))
    path.write_bytes(b"\n".join(values))


def produce(bootstrap: str, topic: str, records: int, payloads: Path) -> float:
    """In MB/s, with all of the Java client's defaults. The start of its virtual machine does not count."""
    tool = ["org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", bootstrap, "--topic", topic]
    printed = machine.run(java(*tool, "--num-records", records, "--throughput", -1, "--payload-file", payloads))
    summary = re.search(rf"^{records} records sent, ([\d.]+) records/sec.*99\.9th", printed, re.MULTILINE)
    if not summary:
        raise machine.Failure(f"the Java client has not stored {records} records: {printed[-2000:]}")
    return float(summary[1]) * RECORD_BYTES / 1e6
