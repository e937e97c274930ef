"""The `full-load` part of scripts/bench-retention: this build and the previous release, in turns."""

import sys
import time
from statistics import median

from . import cluster, machine, settings, writes
from .cluster import NODES, Cluster
from .results import Results, number, spread, table

RUNS = settings.count("BENCH_RUNS", 4)
SIZE = settings.size("BENCH_SIZE", "1GB")
LATENCY_SECONDS = settings.seconds("BENCH_DURATION", "5s")
# These two bound a turn, however slow the binary is.
PRODUCE_SECONDS = 10
SETTLE_SECONDS = 3
QUIET_SECONDS = 0.5

MOST_WRITTEN_PER_BYTE = 1.15
LEAST_SPEEDUP = 2
LEAST_SHARE = 0.8

TOPIC = "load"


def written(nodes: Cluster) -> list[int]:
    return [writes.so_far(nodes, node).bytes for node in NODES]


def written_once_quiet(nodes: Cluster) -> list[int]:
    """Work that a node has only put off, such as a flush, counts too."""
    deadline, last = time.monotonic() + SETTLE_SECONDS, written(nodes)
    while True:
        time.sleep(QUIET_SECONDS)
        before, last = last, written(nodes)
        if last == before or time.monotonic() > deadline:
            return last


def turn(binary: str) -> dict[str, float]:
    # The previous release may hold a second copy in its write-ahead log, which the spare room covers.
    with cluster.unstarted(SIZE) as nodes:
        nodes.binary = binary
        writes.count(nodes)
        nodes.start(*NODES)
        nodes.wait_until_healthy()
        nodes.create_topic(TOPIC)
        # First, so that it does not share the disk with what the full load leaves to do.
        latency = nodes.ask(*cluster.steadily(TOPIC, LATENCY_SECONDS))
        before = written(nodes)
        with machine.cost(nodes.pids) as spent:
            produced = nodes.ask(*cluster.flat_out("produce", TOPIC, SIZE, PRODUCE_SECONDS))
        ends = zip(before, written_once_quiet(nodes), strict=True)
        return {
            "written_per_byte": max(writes.per_byte(end - start, produced["bytes"]) for start, end in ends),
            "produce": produced["megabytes_per_second"],
            "cpu": spent.cpu_seconds / (produced["bytes"] / 1e9),
            "p50": latency["p50_ms"],
            "p99": latency["p99_ms"],
        }


def binaries() -> dict[str, str]:
    return {"current": settings.binary(), "previous": settings.text("BENCH_PREVIOUS_BIN")}


def measure(results: Results) -> None:
    order = list(binaries().items())
    for run in range(1, RUNS + 1):
        print(f"==> Run {run} of {RUNS}", file=sys.stderr)
        baseline = cluster.disk_baseline(SIZE)
        figures = {part: turn(binary) for part, binary in order}
        results.add("disk", {"rate": baseline})
        for part, own in figures.items():
            results.add(part, own | {"share": own["produce"] / baseline})
        results.add("current", {"speedup": figures["current"]["produce"] / figures["previous"]["produce"]})
        # So that neither always comes straight after the baseline's writes.
        order.reverse()


def markdown(results: Results) -> str:
    def cells(key: str) -> list[str]:
        return [spread(results.of(part, key)) for part in binaries()]

    def middle(key: str, part: str = "current") -> float:
        return median(results.of(part, key))

    def latency(key: str) -> list[str]:
        name = f"Acknowledgement at 1,000 records/s, {key}, ms"
        return results.require(name, cells(key), "No worse", middle(key) <= middle(key, "previous"))

    rows = [
        results.require(
            "Bytes written per byte taken, by the node that wrote most",
            cells("written_per_byte"),
            f"{MOST_WRITTEN_PER_BYTE} or less",
            middle("written_per_byte") <= MOST_WRITTEN_PER_BYTE,
        ),
        results.require(
            "Produce, MB/s",
            cells("produce"),
            f"{LEAST_SPEEDUP} times the previous release, or {LEAST_SHARE} of the baseline",
            middle("speedup") >= LEAST_SPEEDUP or middle("share") >= LEAST_SHARE,
        ),
        ["Produce, multiple of the previous release", *cells("speedup"), "", ""],
        ["Produce, share of the baseline", *cells("share"), "", ""],
        ["Broker CPU per GB produced, all nodes, s", *cells("cpu"), "", ""],
        latency("p50"),
        latency("p99"),
    ]
    previous = machine.run([binaries()["previous"], "--version"]).strip()
    opening = (
        f"Full load on {settings.PARTITIONS} partitions, {RUNS} x {number(SIZE / 1e6)} MB or {PRODUCE_SECONDS} s, in "
        f"turns with {previous}. Medians, with ranges in brackets. The disk baseline is "
        f"{spread(results.of('disk', 'rate'))} MB/s."
    )
    return f"{opening}\n\n{table(['Measure', 'This build', 'Previous release', 'Target', 'Met'], rows)}"
