"""scripts/bench: throughput, latency and footprint."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from . import apache, cluster, jetstream, kafka, machine, settings, speed_report, transactions, versus
from .results import Figures, Results, recording
from .settings import PARTITIONS, RECORD_BYTES

RUNS = settings.count("BENCH_RUNS", 5)
SIZE = settings.size("BENCH_SIZE", "1GB")
SECONDS = settings.seconds("BENCH_DURATION", "10s")
MANY_PARTITIONS = settings.count("BENCH_PARTITIONS", 1000)
BOOTSTRAP = settings.text("BENCH_BOOTSTRAP")
COMPARISONS = ["versus", "transactions"]
# After their first records, partitions still tell their followers what was committed.
SETTLE_SECONDS = 2


def over_grpc(tls: bool = False) -> Figures:
    with cluster.running(SIZE, tls) as nodes:
        idle = machine.memory_mib(nodes.pids)
        nodes.create_topic("bench")
        with machine.cost(nodes.pids) as spent:
            produced = nodes.ask(*cluster.flat_out("produce", "bench", SIZE))
        consumed = nodes.ask(*cluster.flat_out("consume", "bench", SIZE))
        latency = nodes.ask(*cluster.steadily("bench", SECONDS))
        return {
            "produce": produced["megabytes_per_second"],
            "cpu": spent.cpu_seconds / (produced["bytes"] / 1e9),
            "consume": consumed["megabytes_per_second"],
            "p50": latency["p50_ms"],
            "p99": latency["p99_ms"],
            "idle_memory": idle,
            "loaded_memory": machine.memory_mib(nodes.pids, "VmHWM"),
        }


def kafka_traffic(brokers: kafka.Brokers, pids: Sequence[int]) -> Figures:
    """CPU and memory are measured only if the brokers' processes are known."""
    figures = {"idle_memory": machine.memory_mib(pids)} if pids else {}
    records = SIZE // RECORD_BYTES
    with machine.scratch(SIZE) as folder, brokers.topic(PARTITIONS) as topic:
        kafka.write_input(folder / "input", records)
        with machine.cost(pids) as producing:
            brokers.produce(topic, folder / "input")
        with machine.cost(pids) as consuming:
            brokers.consume(topic, PARTITIONS + records)
        latencies = brokers.latencies_ms(topic, SECONDS)
    figures |= {"produce": SIZE / 1e6 / producing.seconds, "consume": SIZE / 1e6 / consuming.seconds}
    figures |= kafka.percentiles(latencies)
    if pids:
        figures |= {"cpu": producing.cpu_seconds / (SIZE / 1e9), "loaded_memory": machine.memory_mib(pids, "VmHWM")}
    return figures


def large_topic(brokers: kafka.Brokers, pids: Sequence[int]) -> Figures:
    # The small topic has the client connect and get its producer id before the clock starts.
    with brokers.topic(PARTITIONS):
        start = time.monotonic()
        with brokers.topic(MANY_PARTITIONS):
            figures = {"partitions": MANY_PARTITIONS, "writable": time.monotonic() - start}
            if pids:
                time.sleep(SETTLE_SECONDS)
                figures["idle_cores"] = machine.cores_used(pids, SECONDS)
    return figures


def over_kafka(measure: Callable[[kafka.Brokers, Sequence[int]], Figures], tls: bool = False) -> Figures:
    if BOOTSTRAP:
        pids = [int(pid) for pid in settings.words("BENCH_PIDS")]
        return measure(kafka.Brokers({"bootstrap.servers": BOOTSTRAP}), pids)
    with cluster.running(SIZE, tls) as nodes:
        return measure(kafka.Brokers(nodes.kafka_properties()), nodes.pids)


def cold_start() -> Figures:
    with cluster.unstarted() as nodes:
        start = time.monotonic()
        nodes.start(*cluster.NODES)
        nodes.ask("topic", "create", "first", "--replication-factor", settings.REPLICAS)
        machine.run(nodes.command("produce", "first"), stdin=b"hello\n")
        return {"seconds": time.monotonic() - start}


KAFKA_PARTS: dict[str, Callable[[], Figures]] = {
    "kafka": partial(over_kafka, kafka_traffic),
    "partitions": partial(over_kafka, large_topic),
}
PARTS: dict[str, Callable[[], Figures]] = {
    "grpc": over_grpc,
    "grpc-tls": partial(over_grpc, tls=True),
    "kafka": KAFKA_PARTS["kafka"],
    "kafka-tls": partial(over_kafka, kafka_traffic, tls=True),
    "jetstream": partial(jetstream.measure, SIZE, SECONDS),
    "start": cold_start,
    "partitions": KAFKA_PARTS["partitions"],
}


def run_once(results: Results, parts: Sequence[str], run: str) -> None:
    baseline = None
    if set(parts) - {"start", "partitions"}:
        with results.attempt(f"{run}: disk"):
            baseline = cluster.disk_baseline(SIZE)
            results.add("disk", {"rate": baseline})
    for part in parts:
        with results.attempt(f"{run}: {part}"):
            figures = PARTS[part]()
            results.add(part, figures)
            if baseline:
                rates = figures.keys() & {"produce", "consume"}
                results.add(part, {f"{rate}_share": figures[rate] / baseline for rate in rates})


def main() -> None:
    # Brokers on other machines are compared only with a Kafka that is not on this one either.
    can_compare = bool(BOOTSTRAP) == bool(settings.text("BENCH_KAFKA_BOOTSTRAP"))
    chosen = settings.parts([*(KAFKA_PARTS if BOOTSTRAP else PARTS), *(COMPARISONS if can_compare else [])])
    parts = [part for part in chosen if part not in COMPARISONS]
    for pid in settings.words("BENCH_PIDS"):
        if not (pid.isdecimal() and Path("/proc", pid).exists()):
            sys.exit(f"error: BENCH_PIDS names {pid!r}, which is not the id of a process on this machine")
    brokers = f"as a client of the brokers at {BOOTSTRAP}" if BOOTSTRAP else "3 nodes"
    workload = f"{brokers}, {PARTITIONS} partitions, 1 kB records, {RUNS} x {SIZE / 1e9:g} GB"
    if "jetstream" in parts:
        workload += f". JetStream is nats-server {jetstream.version()}, which does not fsync before acknowledging"
    if parts != chosen:
        workload += f". The Java client, and any Apache Kafka on this machine, are of release {apache.version()}"
    with recording("bench", workload) as results:
        for run in range(1, RUNS + 1):
            run_once(results, parts, f"Run {run} of {RUNS}")
        if "versus" in chosen:
            with results.attempt("Beside Apache Kafka"):
                versus.measure(results, RUNS, SIZE, SECONDS)
        if "transactions" in chosen:
            with results.attempt("Transactions beside Apache Kafka"):
                transactions.measure(results, RUNS, SECONDS)
        print(speed_report.markdown(results))


if __name__ == "__main__":
    main()
