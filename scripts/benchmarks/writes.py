"""What each node writes to its files, as counted by writes.c."""

import struct
from pathlib import Path
from typing import NamedTuple

from . import machine
from .cluster import NODES, Cluster

COUNTS = struct.Struct("=QQ")


class Writes(NamedTuple):
    bytes: int
    # The write calls that failed with ENOSPC.
    calls_without_room: int


def preload(nodes: Cluster, *sources: Path) -> None:
    """Builds a library, which the nodes load in front of any that they were given before."""
    library = nodes.folder / f"{sources[0].stem}.so"
    machine.run(["gcc", "-shared", "-fPIC", "-O2", "-o", library, *sources, "-ldl"])
    for node in NODES:
        variables = nodes.variables.setdefault(node, {})
        variables["LD_PRELOAD"] = f"{library} {variables.get('LD_PRELOAD', '')}".strip()


def count(nodes: Cluster) -> None:
    """Call it before the nodes start, and after any disks are mounted."""
    preload(nodes, Path(__file__).with_suffix(".c"))
    for node in NODES:
        nodes.data(node).mkdir(exist_ok=True)
        counts_file(nodes, node).write_bytes(bytes(COUNTS.size))
        device = nodes.data(node).stat().st_dev
        nodes.variables[node] |= {"WRITE_COUNTS": counts_file(nodes, node), "WRITE_DEVICE": device}


def counts_file(nodes: Cluster, node: int) -> Path:
    return nodes.folder / f"node-{node}.writes"


def so_far(nodes: Cluster, node: int) -> Writes:
    return Writes(*COUNTS.unpack(counts_file(nodes, node).read_bytes()))


def padded_bytes(nodes: Cluster, node: int) -> int:
    """The kernel's count, in which a page counts whole each time that it is synced."""
    return int(Path(f"/proc/{nodes.processes[node].pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])


def per_byte(written: float, taken: float) -> float:
    """Every node stores every record, so a smaller count than `taken` would pass any target, and be wrong."""
    if not 0 < taken <= written:
        raise machine.Failure(f"a node took {taken:,.0f} bytes, but writes.c saw it write {written:,.0f}")
    return written / taken
