"""A container in the background, with the proxies for its published ports."""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from . import STATE, Failure, network
from .container import Container

LOGS = STATE / "logs"
HEALTH_TIMEOUT_SECONDS = 60


@dataclass
class Running:
    name: str
    container: Container
    # The container's first process, as the host sees it.
    pid: int
    proxies: list[int]

    def wait_healthy(self) -> None:
        if not self.container.health_check:
            raise Failure(f"{self.name} has no health check; the Dockerfile must give one")
        check = replace(self.container, entrypoint=[], command=self.container.health_check).command_line()
        deadline = time.monotonic() + HEALTH_TIMEOUT_SECONDS
        while (result := subprocess.run(check, capture_output=True, text=True, timeout=120)).returncode != 0:
            if has_exited(self.pid, within=0.2):
                raise Failure(f"{self.name} exited; its log follows")
            if time.monotonic() > deadline:
                raise Failure(f"{self.name} did not become healthy; its check said: {result.stdout}{result.stderr}")
        if any(has_exited(proxy, within=0) for proxy in self.proxies):
            raise Failure(f"a port of {self.name} could not be published; its log follows")

    def stop(self, how: signal.Signals) -> None:
        if has_exited(self.pid, within=0):
            raise Failure(f"{self.name} exited by itself; its log follows")
        os.kill(self.pid, how)
        if not has_exited(self.pid, within=self.container.stop_grace_seconds):
            raise Failure(f"{self.name} did not stop within its grace period")
        for proxy in self.proxies:
            os.killpg(proxy, signal.SIGKILL)
            has_exited(proxy, within=None)


def start(name: str, container: Container) -> Running:
    LOGS.mkdir(exist_ok=True)
    proxies = [spawn(name, network.proxy(port.host, port.published, name, port.target)) for port in container.ports]
    reader, writer = os.pipe()
    spawn(name, container.command_line("--info-fd", str(writer)), writer)
    os.close(writer)
    with open(reader) as pipe:
        if not (info := pipe.read()):
            raise Failure(f"{name} did not start; its log follows")
    return Running(name, container, json.loads(info)["child-pid"], proxies)


def spawn(name: str, command: list[str], *descriptors: int) -> int:
    with (LOGS / name).open("a") as log:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=descriptors, start_new_session=True
        ).pid


def has_exited(pid: int, within: float | None) -> bool:
    with suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
        return bool(select.select([process], [], [], within)[0])
    return True
