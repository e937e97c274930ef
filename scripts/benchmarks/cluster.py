"""Three Flotilla nodes on this machine, and the command line that talks to them."""

import json
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from . import machine, settings

NODES = (1, 2, 3)
# Beside its copy of the records, a node has its write-ahead log and the reserve that it keeps free.
SPARE_BYTES = 2e9


def answer_of(command: machine.Command) -> Any:
    return json.loads(machine.run([*command, "--output", "json"]))


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack, tls: bool) -> None:
        self.folder, self.stack = folder, stack
        self.binary = settings.binary()
        # By node, the variables that it starts with beside the benchmark's own.
        self.variables: dict[int, dict[str, object]] = {}
        self.host = machine.own_loopback()
        self.bootstrap = ",".join(self.address(node) for node in NODES)
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self.tls = folder / "tls" if tls else None
        if self.tls:
            machine.run([settings.binary(), "tls", "init", self.tls, "--host", self.host])

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.processes.values()]

    def port(self, node: int) -> int:
        return 23100 + node

    def address(self, node: int) -> str:
        return f"{self.host}:{self.port(node)}"

    def data(self, node: int) -> Path:
        return self.folder / f"node-{node}"

    def start(self, *nodes: int) -> None:
        """Returns once they accept connections."""
        peers = ",".join(f"{node}={self.host}:{23200 + node}" for node in NODES)
        for node in nodes:
            variables = [f"{name}={value}" for name, value in self.variables.get(node, {}).items()]
            command: list[object] = [*machine.ENDS_WITH_US, "env", *variables]
            command += [self.binary, "serve", "--node-id", node, "--data-dir", self.data(node)]
            command += ["--listen", self.address(node), "--peers", peers]
            command += ["--tls-dir", self.tls / "node"] if self.tls else []
            self.processes[node] = self.stack.enter_context(machine.server(command, self.folder / f"node-{node}.log"))
        for node in nodes:
            machine.wait_for_port(self.processes[node], self.host, self.port(node))

    def stop(self, how: signal.Signals, *nodes: int) -> None:
        for node in nodes:
            self.processes[node].send_signal(how)
        for node in nodes:
            self.processes.pop(node).wait(machine.READY_SECONDS)

    def command(self, *arguments: object) -> machine.Command:
        credentials = ["--credentials", self.tls / "admin"] if self.tls else []
        return [self.binary, *arguments, "--bootstrap-server", self.bootstrap, *credentials]

    def ask(self, *arguments: object) -> Any:
        return answer_of(self.command(*arguments))

    @contextmanager
    def asking(self, *arguments: object) -> Iterator[tuple[subprocess.Popen[bytes], Callable[[], Any]]]:
        """Runs a command beside the block, which gets its process and a function that waits for its answer."""
        command = self.command(*arguments, "--output", "json")
        with machine.background(command, subprocess.PIPE, subprocess.PIPE) as process:

            def answer() -> Any:
                output, errors = process.communicate(timeout=machine.PATIENCE_SECONDS)
                if process.returncode != 0:
                    raise machine.Failure(f"`flotilla {arguments[0]}` failed: {errors.decode().strip()}")
                return json.loads(output)

            yield process, answer

    def wait_until_healthy(self) -> None:
        self.ask("cluster", "status", "--wait", f"{machine.READY_SECONDS}s")

    def create_topic(self, name: str, partitions: int = settings.PARTITIONS) -> None:
        self.ask("topic", "create", name, "--partitions", partitions, "--replication-factor", settings.REPLICAS)
        self.wait_until_healthy()

    def kafka_properties(self) -> dict[str, str]:
        lines = (self.tls / "admin/librdkafka.properties").read_text().splitlines() if self.tls else []
        pairs = (line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))
        return {key: value for key, value in pairs} | {"bootstrap.servers": self.bootstrap}


@contextmanager
def unstarted(payload_bytes: int = 0, tls: bool = False) -> Iterator[Cluster]:
    with machine.scratch(payload_bytes * settings.REPLICAS + SPARE_BYTES) as folder, ExitStack() as stack:
        yield Cluster(folder, stack, tls)


@contextmanager
def running(payload_bytes: int = 0, tls: bool = False) -> Iterator[Cluster]:
    with unstarted(payload_bytes, tls) as cluster:
        cluster.start(*NODES)
        cluster.wait_until_healthy()
        yield cluster


def disk_baseline(size: int) -> float:
    """In MB/s: what the disk takes of three synced copies, with no cluster."""
    with machine.scratch(size * settings.REPLICAS) as folder:
        report = answer_of([settings.binary(), "bench", "disk", "--dir", folder, "--size", size])
    return float(report["megabytes_per_second"])


def flat_out(
    direction: str, topic: str, size: int, most_seconds: int = machine.PATIENCE_SECONDS, batch_size: str = "1MB"
) -> machine.Command:
    """The arguments that produce or consume this much, by default in batches as large as kcat's."""
    batches = ["--batch-size", batch_size] if direction == "produce" else []
    return ["bench", direction, "--topic", topic, "--size", size, "--duration", f"{most_seconds}s", *batches]


def steadily(topic: str, seconds: float) -> machine.Command:
    """The arguments that measure latency for this long."""
    duration = f"{round(seconds * 1000)}ms"
    return ["bench", "latency", "--topic", topic, "--rate", settings.RECORDS_PER_SECOND, "--duration", duration]
