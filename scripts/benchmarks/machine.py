"""Processes, what they cost, and scratch space. Whatever starts here ends with its `with` block."""

import os
import random
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from . import settings

# No single step may take longer, so that every benchmark ends by itself.
PATIENCE_SECONDS = 600
READY_SECONDS = 120

# Before a server's command, this ends it even when the benchmark is killed, and so unwinds nothing.
ENDS_WITH_US = ["setpriv", "--pdeathsig", "KILL"]

Command = Sequence[object]


class Failure(Exception):
    """A measurement could not be made."""


def run(command: Command, stdin: bytes = b"") -> str:
    arguments = [str(word) for word in command]
    done = subprocess.run(arguments, input=stdin, capture_output=True, timeout=PATIENCE_SECONDS)
    if done.returncode != 0:
        raise Failure(f"`{' '.join(arguments)}` failed: {done.stderr.decode(errors='replace')[-2000:].strip()}")
    return done.stdout.decode()


@contextmanager
def background(command: Command, output: IO[bytes] | int, errors: int | None) -> Iterator[subprocess.Popen[bytes]]:
    arguments = [str(word) for word in command]
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(command: Command, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Shows the end of its log if the measurement fails, as the log goes with its folder."""
    with log.open("ab") as file, background(command, file, subprocess.STDOUT) as process:
        try:
            yield process
        except Exception:
            print(f"{log.name} ends:", *log.read_text(errors="replace").splitlines()[-8:], sep="\n  ", file=sys.stderr)
            raise


@contextmanager
def scratch(needed_bytes: float = 0) -> Iterator[Path]:
    parent = settings.directory()
    if (free := shutil.disk_usage(parent).free) < needed_bytes:
        raise Failure(
            f"{parent} has {free / 1e9:.1f} GB free, and this needs {needed_bytes / 1e9:.1f}: "
            "lower the benchmark's size, or set BENCH_DIR"
        )
    try:
        with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as folder:
            yield Path(folder).resolve()
    finally:
        # Otherwise the next measurement would share the disk with this one's last writes.
        flush(parent)


def flush(path: Path) -> None:
    run(["sync", "--file-system", path])


def own_loopback() -> str:
    """An address of its own keeps the load away from any cluster that is already running."""
    return f"127.{random.randint(1, 254)}.{random.randint(1, 254)}.{random.randint(2, 254)}"


def wait_until(
    what: str, condition: Callable[[], object], interval: float = 0.02, patience: int = READY_SECONDS
) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {patience} s in vain for {what}")
        time.sleep(interval)


def wait_for_port(process: subprocess.Popen[bytes], host: str, port: int) -> None:
    def listens() -> bool:
        if process.poll() is not None:
            raise Failure(f"the server for {host}:{port} ended with status {process.returncode}")
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    wait_until(f"a server on {host}:{port}", listens, interval=0.005)


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time so far, of all together. The fields are counted from the end of the name."""
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids]
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def memory_mib(pids: Iterable[int], field: str = "VmRSS") -> float:
    """The resident set of the largest. VmHWM is its peak."""
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    if not all(f"{field}:" in status for status in statuses):
        raise Failure("a server has ended")
    return max(int(status.partition(f"{field}:")[2].split()[0]) for status in statuses) / 1024


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    # Of the commands that ran and ended within the block.
    client_cpu_seconds: float = 0


def ended_commands_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def cost(pids: Sequence[int]) -> Iterator[Cost]:
    """What the block took, in time and in these processes' CPU. It is filled in as the block ends."""
    spent, cpu, client_cpu, start = Cost(), cpu_seconds(pids), ended_commands_cpu_seconds(), time.monotonic()
    yield spent
    spent.seconds, spent.cpu_seconds = time.monotonic() - start, cpu_seconds(pids) - cpu
    spent.client_cpu_seconds = ended_commands_cpu_seconds() - client_cpu


def cores_used(pids: Sequence[int], seconds: float) -> float:
    with cost(pids) as spent:
        time.sleep(seconds)
    return spent.cpu_seconds / spent.seconds
