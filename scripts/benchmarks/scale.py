"""The parts of scripts/bench-growth that run at one size: a cluster at its limits, and a large failover."""

import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from . import cluster, kafka, machine, settings
from .cluster import NODES, Cluster
from .results import Figures, Measure, Results, spread, table

SECONDS = settings.seconds("BENCH_DURATION", "5s")
LIMIT_TOPICS = settings.count("BENCH_LIMIT_TOPICS", 20_000)
PARTITIONS_PER_TOPIC = 5
# One request, and one wait for acknowledgements, cover this many topics.
TOPICS_AT_ONCE = 1000
# Of all the partitions in the failover, one in this many is busy.
BUSY_SHARE = 100
# The idle partitions of the dead node that are written to, one after another.
PROBES = 5
# A replica sleeps after half a second, and then saves its state.
SETTLE_SECONDS = 2

MEASURES = {
    "limits": [
        Measure("create", "Create the topics, s"),
        Measure("write", "Write to every partition, s"),
        Measure("replica_memory", "Memory of an idle replica, KiB", 16),
        Measure("idle_cores", "Idle CPU, cores"),
        Measure("restart", "From starting all nodes after `kill -9` to a first write, s"),
        Measure("all_led", "The same, until every partition has a leader, s"),
    ],
    "failover": [
        Measure("busy", "Longest stall of the busy partitions after a `kill -9`, s", 1),
        Measure("idle", "Slowest first write to an idle one after that, s", 1),
        Measure("all_led", "Until every partition has a leader, s"),
    ],
}


def connect(nodes: Cluster) -> kafka.Brokers:
    """A client that has its connections and its producer id before any clock starts."""
    brokers = kafka.Brokers(nodes.kafka_properties())
    with brokers.topic(settings.PARTITIONS):
        return brokers


def wait_for_leaders(nodes: Cluster) -> None:
    def all_led() -> bool:
        return not nodes.ask("cluster", "status")["leaderless_partitions"]

    machine.wait_until("every partition to have a leader", all_led, interval=1, patience=machine.PATIENCE_SECONDS)


def limits() -> Figures:
    names = [f"topic-{index}" for index in range(LIMIT_TOPICS)]
    runs = [names[start : start + TOPICS_AT_ONCE] for start in range(0, len(names), TOPICS_AT_ONCE)]
    with cluster.running() as nodes:
        brokers, before = connect(nodes), machine.memory_mib(nodes.pids)
        with machine.cost([]) as creating:
            for topics in runs:
                brokers.create(topics, PARTITIONS_PER_TOPIC)
        with machine.cost([]) as writing:
            for topics in runs:
                kafka.Brokers(nodes.kafka_properties()).write_everywhere(topics, PARTITIONS_PER_TOPIC)
        time.sleep(SETTLE_SECONDS)
        added_kib = (machine.memory_mib(nodes.pids) - before) * 1024
        figures = {
            "create": creating.seconds,
            "write": writing.seconds,
            "replica_memory": added_kib / (len(names) * PARTITIONS_PER_TOPIC),
            "idle_cores": machine.cores_used(nodes.pids, SECONDS),
        }
        nodes.stop(signal.SIGKILL, *NODES)
        with machine.cost([]) as recovering:
            with machine.cost([]) as restarting:
                nodes.start(*NODES)
                kafka.Brokers(nodes.kafka_properties()).write_everywhere(names[-1:], PARTITIONS_PER_TOPIC)
            wait_for_leaders(nodes)
        return figures | {"restart": restarting.seconds, "all_led": recovering.seconds}


def failover(partitions: int) -> Figures:
    busy, victim = max(len(NODES), partitions // BUSY_SHARE), NODES[0]
    with cluster.running() as nodes, ThreadPoolExecutor() as threads:
        writer, prober = connect(nodes), connect(nodes)
        for brokers, topic, count in ((prober, "idle", partitions - busy), (writer, "busy", busy)):
            brokers.create([topic], count)
            brokers.write_everywhere([topic], count)
        nodes.wait_until_healthy()
        orphans = [partition for partition, leader in prober.leaders("idle").items() if leader == victim]
        writing = threads.submit(writer.latencies_ms, "busy", SETTLE_SECONDS + SECONDS, busy)
        time.sleep(SETTLE_SECONDS)
        with machine.cost([]) as recovering:
            nodes.stop(signal.SIGKILL, victim)
            time.sleep(1)
            probes = [first_write_seconds(prober, number) for number in orphans[:: -max(1, len(orphans) // PROBES)]]
            wait_for_leaders(nodes)
        return {"busy": writing.result()[-1] / 1000, "idle": max(probes), "all_led": recovering.seconds}


def first_write_seconds(brokers: kafka.Brokers, partition: int) -> float:
    with machine.cost([]) as spent:
        value = os.urandom(settings.RECORD_BYTES)
        brokers.producer.produce("idle", value, partition=partition, on_delivery=brokers.note_error)
        brokers.flush()
    return spent.seconds


def report(results: Results, part: str, title: str) -> str:
    def rows() -> Iterator[list[str]]:
        for measure in MEASURES[part]:
            if values := results.of(part, measure.key):
                yield [measure.name, spread(values), *measure.judge({part: values})]

    return table([title, "Result", "Target", "Met"], rows())
