"""A disk of a given size under each node's data folder. scripts/bench-retention chooses which kind."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import ClassVar, Protocol

from . import machine, writes
from .cluster import NODES, Cluster


class Disks(Protocol):
    """Make them before the nodes start. They go with the cluster."""

    description: ClassVar[str]

    def __init__(self, nodes: Cluster, size: int) -> None: ...

    def free_bytes(self, node: int) -> int: ...


class Images:
    """Only for a process that has a mount namespace of its own."""

    description: ClassVar[str] = "a real ext4 file system in a loop image"

    def __init__(self, nodes: Cluster, size: int) -> None:
        self.nodes = nodes
        for node in NODES:
            image, folder = nodes.folder / f"node-{node}.ext4", nodes.data(node)
            with image.open("wb") as file:
                file.truncate(size)
            # No blocks are kept for root, and none are left to set up during the measurement.
            machine.run(["mkfs.ext4", "-q", "-b", 4096, "-m", 0, "-E", "lazy_itable_init=0", image])
            folder.mkdir()
            machine.run(["mount", "--options", "loop", image, folder])
            nodes.stack.callback(machine.run, ["umount", "--lazy", folder])
            # Otherwise the page cache holds everything twice. Not every file system allows it, so it may fail.
            device = machine.run(["findmnt", "--noheadings", "--output", "SOURCE", folder]).strip()
            subprocess.run(["losetup", "--direct-io=on", device], capture_output=True, timeout=machine.READY_SECONDS)
            # Its space now comes back with the mount, even if the benchmark is killed.
            image.unlink()

    def free_bytes(self, node: int) -> int:
        return shutil.disk_usage(self.nodes.data(node)).free


class Preloaded:
    """Counts what a node's files take, and fails its writes past the size. It needs no rights."""

    description: ClassVar[str] = "the tests' preloaded disk"

    def __init__(self, nodes: Cluster, size: int) -> None:
        self.nodes, self.size = nodes, size
        order = nodes.folder / "disk-size"
        order.symlink_to(str(size))
        writes.preload(nodes, Path(__file__).parents[2] / "tests/preload/disk.c")
        for node in NODES:
            files = {"DISK_FOLDER": nodes.data(node), "DISK_SIZE": order, "DISK_COUNTERS": self.counters(node)}
            nodes.variables[node] |= files

    def counters(self, node: int) -> Path:
        return self.nodes.folder / f"node-{node}.disk"

    def free_bytes(self, node: int) -> int:
        return self.size - int.from_bytes(self.counters(node).read_bytes()[:8], sys.byteorder)


def kind() -> type[Disks]:
    return Images if os.environ["BENCH_DISK_KIND"] == "loop" else Preloaded
