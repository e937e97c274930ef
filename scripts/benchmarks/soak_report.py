"""The soak's tables, and the targets that they are held against."""

from collections.abc import Callable, Iterator
from statistics import mean

from . import small_disks, soak
from .cluster import NODES
from .results import Results, number, table

MOST_WRITTEN_PER_BYTE = 3
# How far the mean of the second half may be worse than that of the first: as a share of the first for files and memory,
# and as a share of the disk for free space.
MOST_GROWTH = 0.1
MOST_DISK_LOST = 0.02
LEAST_SHARE_OF_RATE = 0.95


def node_rows(results: Results) -> Iterator[list[str]]:
    def series(key: str) -> list[list[float]]:
        return [results.of(f"node-{node}", key) for node in NODES]

    def shown(name: str, key: str, pick: Callable[[list[float]], float] = max) -> list[str]:
        return [name, *(number(pick(values)) for values in series(key)), "", ""]

    def at_most(name: str, key: str, limit: float) -> list[str]:
        values = [max(values) for values in series(key)]
        target = f"{limit} or less" if limit else "0"
        return results.require(name, [number(value) for value in values], target, max(values) <= limit)

    def flat(name: str, key: str, target: str, holds: Callable[[float, float], bool]) -> list[str]:
        halves = [(mean(values[: len(values) // 2]), mean(values[len(values) // 2 :])) for values in series(key)]
        cells = [f"{number(first)}, {number(second)}" for first, second in halves]
        return results.require(name, cells, target, all(holds(first, second) for first, second in halves))

    def grew_little(first: float, second: float) -> bool:
        return second <= first * (1 + MOST_GROWTH)

    def fell_little(first: float, second: float) -> bool:
        return second >= first - MOST_DISK_LOST * soak.DISK / 2**20

    growth, loss = f"Up by {MOST_GROWTH:.0%} at most", f"Down by {MOST_DISK_LOST:.0%} of the disk at most"
    yield flat("Files, mean of each half", "files", growth, grew_little)
    yield flat("Memory, mean of each half, MiB", "memory_mib", growth, grew_little)
    yield flat("Free space, mean of each half, MiB", "free_mib", loss, fell_little)
    yield shown("Most memory, MiB", "memory_mib")
    yield shown("Least free space, MiB", "free_mib", min)
    yield at_most("Write calls that found the disk full", "calls_without_room", 0)
    yield at_most("Bytes written per byte taken", "soak_written_per_byte", MOST_WRITTEN_PER_BYTE)
    yield shown("The same with the padding of synced pages", "soak_padded_per_byte")
    yield shown("Bytes written per byte taken during the fill", "fill_written_per_byte")


def cluster_rows(results: Results) -> Iterator[list[str]]:
    figures = {key: values[0] for key, values in results.samples["soak"].items()}

    def at_least(name: str, value: float, least: float) -> list[str]:
        return results.require(name, [number(value)], f"{number(least)} or more", value >= least)

    yield results.require("Writes refused", [number(figures["refusals"])], "0", figures["refusals"] == 0)
    yield at_least("Partitions that retention has trimmed", figures["trimmed_partitions"], figures["partitions"])
    yield at_least("Retained on each node at the end, MiB", figures["retained_bytes"] / 2**20, soak.RETAINED / 2**20)
    yield at_least("Taken, MB/s", figures["bytes"] / figures["seconds"] / 1e6, LEAST_SHARE_OF_RATE * soak.RATE / 1e6)
    yield ["CPU of all nodes, cores", number(figures["node_cores"]), "", ""]
    yield ["CPU of the load and the sampling, cores", number(figures["own_cores"]), "", ""]


def markdown(results: Results) -> str:
    [partitions], [seconds] = results.of("soak", "partitions"), results.of("soak", "seconds")
    [fill_bytes], [fill_seconds] = results.of("fill", "bytes"), results.of("fill", "seconds")
    opening = (
        f"A soak of {number(seconds)} s on {soak.TOPICS} topics with {number(partitions)} partitions, after a fill of "
        f"{number(fill_bytes / 1e6)} MB in {number(fill_seconds)} s. Each node has {number(soak.DISK / 2**20)} MiB on "
        f"{small_disks.kind().description}."
    )
    by_node = table(["Measure", *(f"Node {node}" for node in NODES), "Target", "Met"], node_rows(results))
    return "\n\n".join([opening, by_node, table(["Measure", "Result", "Target", "Met"], cluster_rows(results))])
