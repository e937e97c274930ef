"""The `soak` part of scripts/bench-retention: many topics at their retention, on disks with little to spare."""

import heapq
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile

from . import cluster, machine, settings, small_disks, soak_load, writes
from .cluster import NODES, Cluster
from .results import Results
from .soak_load import Event, Producer

SECONDS = settings.seconds("BENCH_SOAK", "30m")
TOPICS = settings.count("BENCH_TOPICS", 200)
RETAINED = settings.size("BENCH_RETAINED", "4GiB")
DISK = settings.size("BENCH_DISK", "6GiB")
FILL_RATE = settings.size("BENCH_FILL_RATE", "50MB")
RATE = settings.size("BENCH_RATE", "2.5MB")
# Every 5 s of a soak of 30 minutes, and no more often than this in a short one.
SAMPLES = max(2, min(360, round(SECONDS / 0.25)))
# A minute in a soak of 30.
RETENTION_SECONDS = SECONDS / 30
PROGRESS_LINES = 10


@contextmanager
def measuring(results: Results, phase: str, nodes: Cluster, producer: Producer) -> Iterator[None]:
    """Records what the block's writes cost, under the names that begin with `phase`."""
    taken, own_cpu = producer.taken_bytes, time.process_time()
    before = {node: (writes.so_far(nodes, node).bytes, writes.padded_bytes(nodes, node)) for node in NODES}
    with machine.cost(nodes.pids) as spent:
        yield
        producer.flush()
    taken = producer.taken_bytes - taken
    if not taken:
        raise machine.Failure(f"the {phase} stored nothing: {producer.first_refusal or 'raise BENCH_RATE'}")
    figures = {
        "seconds": spent.seconds,
        "bytes": taken,
        "node_cores": spent.cpu_seconds / spent.seconds,
        "own_cores": (time.process_time() - own_cpu) / spent.seconds,
    }
    results.add(phase, figures)
    for node, (written, padded) in before.items():
        figures = {
            f"{phase}_written_per_byte": writes.per_byte(writes.so_far(nodes, node).bytes - written, taken),
            f"{phase}_padded_per_byte": (writes.padded_bytes(nodes, node) - padded) / taken,
        }
        results.add(f"node-{node}", figures)


def in_order(schedules: Iterable[Iterable[Event]]) -> Iterator[Event]:
    return heapq.merge(*schedules, key=lambda event: event[0])


def play(events: Iterable[Event]) -> None:
    """Does each at its time, or as soon after it as it can."""
    start = time.monotonic()
    for due, act in events:
        if (early := start + due - time.monotonic()) > 0:
            time.sleep(early)
        elif -early > machine.PATIENCE_SECONDS:
            raise machine.Failure(f"the load fell {machine.PATIENCE_SECONDS} s behind: lower its rate")
        act()


def fill(producer: Producer) -> None:
    play(takewhile(lambda _: not producer.refusals, in_order(producer.filling(FILL_RATE))))
    producer.flush()
    if producer.refusals:
        raise machine.Failure(
            f"a write was refused {producer.taken_bytes / 1e6:,.0f} MB into the fill, with {producer.first_refusal}"
        )


def sample(results: Results, nodes: Cluster, disks: small_disks.Disks, index: int) -> None:
    for node in NODES:
        if (status := nodes.processes[node].poll()) is not None:
            raise machine.Failure(f"node {node} ended with status {status}")
        figures = {
            "files": sum(len(files) for _, _, files in os.walk(nodes.data(node))),
            "memory_mib": machine.memory_mib([nodes.processes[node].pid]),
            "free_mib": disks.free_bytes(node) / 2**20,
        }
        results.add(f"node-{node}", figures)
    if index % max(1, SAMPLES // PROGRESS_LINES) == 0:
        print(
            f"==> {index / SAMPLES:.0%} of the soak: node {node} has {figures['files']} files, "
            f"{figures['memory_mib']:.0f} MiB of memory and {figures['free_mib']:.0f} MiB free",
            file=sys.stderr,
        )


def measure(results: Results) -> None:
    topics = soak_load.plan(TOPICS, RETAINED)
    with cluster.unstarted(DISK) as nodes:
        disks = small_disks.kind()(nodes, DISK)
        writes.count(nodes)
        nodes.start(*NODES)
        nodes.wait_until_healthy()
        producer = Producer(nodes, topics)
        producer.create_topics(RETENTION_SECONDS)
        nodes.wait_until_healthy()

        print(f"==> Filling {TOPICS} topics, on {disks.description}", file=sys.stderr)
        with measuring(results, "fill", nodes, producer):
            fill(producer)

        samples = [
            (index / SAMPLES * SECONDS, partial(sample, results, nodes, disks, index))
            for index in range(1, SAMPLES + 1)
        ]
        with measuring(results, "soak", nodes, producer):
            play(takewhile(lambda event: event[0] <= SECONDS, in_order([samples, *producer.holding(RATE)])))

        if producer.refusals:
            print(f"==> The first refusal was {producer.first_refusal}", file=sys.stderr)
        for node in NODES:
            results.add(f"node-{node}", {"calls_without_room": writes.so_far(nodes, node).calls_without_room})
        extents = list(producer.extents())
        figures = {
            "refusals": producer.refusals,
            "partitions": len(extents),
            "trimmed_partitions": sum(extent.start_offset > 0 for extent in extents),
            "retained_bytes": sum(extent.size_bytes for extent in extents),
        }
        results.add("soak", figures)
