"""Three nats-server processes, and a client of their text protocol that costs little enough not to be the limit."""

import json
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from typing import Any

from . import machine
from .kafka import random_values
from .machine import Failure
from .settings import PARTITIONS, RECORD_BYTES, REPLICAS

PORTS = {"n1": 24101, "n2": 24102, "n3": 24103}
ROUTE_PORTS = {"n1": 24201, "n2": 24202, "n3": 24203}
# Records to one stream in one write, and unacknowledged records on one connection.
BURST, WINDOW = 256, 4096
HEADERS = b"NATS/1.0\r\nNats-Msg-Id: %012d\r\n\r\n"
HEADER_BYTES = len(HEADERS % 0)


def version() -> str:
    return machine.run(["nats-server", "--version"]).split()[-1]


class Connection:
    def __init__(self, host: str, server: str, timeout: float) -> None:
        self.socket = socket.create_connection((host, PORTS[server]), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = b""
        # Each connection has its own inbox, or each would get the answers of all.
        self.inbox = b"inbox.%d" % self.socket.getsockname()[1]
        self.socket.sendall(b'CONNECT {"verbose":false,"headers":true,"no_responders":true}\r\n')
        self.socket.sendall(b"SUB %b 1\r\n" % self.inbox)

    def close(self) -> None:
        self.socket.close()

    def receive(self) -> bytes:
        """Whole lines, as many as have come."""
        if not (received := self.socket.recv(1 << 20)):
            raise Failure("nats-server closed the connection")
        lines, end, self.unread = (self.unread + received).rpartition(b"\n")
        if b"PING\r" in lines:
            self.socket.sendall(b"PONG\r\n")
        if b"-ERR" in lines or b"NATS/1.0 503" in lines or b'"error"' in lines or b'"duplicate"' in lines:
            raise Failure(f"nats-server refused: {lines[-300:]!r}")
        return lines + end

    def publish(self, streams: Sequence[str], records: int, deadline: float) -> int:
        """Sends one burst, and more until the deadline. Returns how many were sent, once all are acknowledged."""
        sizes = b"%d %d" % (HEADER_BYTES, HEADER_BYTES + RECORD_BYTES)
        frames = cycle(
            [b"HPUB %b %b %b\r\n%b%%b\r\n" % (name.encode(), self.inbox, sizes, HEADERS) for name in streams]
        )
        values, sent, acknowledged = random_values(), 0, 0
        while (more := sent < records and (sent == 0 or time.monotonic() < deadline)) or acknowledged < sent:
            if more and sent - acknowledged + BURST <= WINDOW:
                frame, ids = next(frames), range(sent, min(sent + BURST, records))
                self.socket.sendall(b"".join([frame % pair for pair in zip(ids, values, strict=False)]))
                sent += len(ids)
            else:
                acknowledged += self.receive().count(b'"seq"')
        return sent


def request(host: str, subject: str, body: object = None) -> Any:
    payload = json.dumps(body).encode() if body else b""
    with closing(Connection(host, "n1", timeout=2)) as connection:
        head = b"PUB $JS.API.%b %b %d" % (subject.encode(), connection.inbox, len(payload))
        connection.socket.sendall(b"%b\r\n%b\r\n" % (head, payload))
        while True:
            for line in connection.receive().splitlines():
                if line.startswith(b"{"):
                    return json.loads(line)


def create_stream(host: str, name: str) -> None:
    """Requests are refused or go unanswered until the servers have elected their leaders."""

    def ready() -> bool:
        with suppress(Failure, TimeoutError):
            config = {"name": name, "subjects": [name], "storage": "file", "num_replicas": REPLICAS}
            return bool(request(host, f"STREAM.CREATE.{name}", config)["cluster"].get("leader"))
        return False

    machine.wait_until(f"JetStream to create {name}", ready, interval=0.2)


def publish_to_leaders(host: str, streams: Sequence[str], records: int, seconds: float) -> int:
    led: dict[str, list[str]] = {}
    for stream in streams:
        led.setdefault(request(host, f"STREAM.INFO.{stream}")["cluster"]["leader"], []).append(stream)
    deadline = time.monotonic() + seconds

    def publish(server: str) -> int:
        with closing(Connection(host, server, machine.READY_SECONDS)) as connection:
            return connection.publish(led[server], records * len(led[server]) // len(streams), deadline)

    with ThreadPoolExecutor(len(led)) as threads:
        return sum(threads.map(publish, led))


def held(host: str, streams: Sequence[str]) -> int:
    return sum(request(host, f"STREAM.INFO.{name}")["state"]["messages"] for name in streams)


def measure(size: int, seconds: float) -> dict[str, float]:
    """Produces this much, or for this long if that comes first."""
    host, streams = machine.own_loopback(), [f"s{index}" for index in range(PARTITIONS)]
    routes = ",".join(f"nats://{host}:{port}" for port in ROUTE_PORTS.values())
    with machine.scratch(size * REPLICAS) as folder, ExitStack() as stack:
        pids = []
        for name, port in PORTS.items():
            command = ["nats-server", "--name", name, "--addr", host, "--port", port, "--jetstream"]
            command += ["--store_dir", folder / name, "--cluster_name", "bench", "--routes", routes]
            command += ["--cluster", f"nats://{host}:{ROUTE_PORTS[name]}"]
            process = stack.enter_context(machine.server(command, folder / f"{name}.log"))
            machine.wait_for_port(process, host, port)
            pids.append(process.pid)
        idle = machine.memory_mib(pids)
        for stream in streams:
            create_stream(host, stream)
        client_cpu = time.process_time()
        with machine.cost(pids) as spent:
            sent = publish_to_leaders(host, streams, max(size // RECORD_BYTES, PARTITIONS), seconds)
        client_cpu = time.process_time() - client_cpu
        # Its count can lag behind its acknowledgements.
        machine.wait_until(f"JetStream to hold the {sent} records it acknowledged", lambda: held(host, streams) == sent)
        return {
            "produce": sent * RECORD_BYTES / 1e6 / spent.seconds,
            "cpu": spent.cpu_seconds / (sent * RECORD_BYTES / 1e9),
            "client_cores": client_cpu / spent.seconds,
            "idle_memory": idle,
            "loaded_memory": machine.memory_mib(pids, "VmHWM"),
        }
