"""The part of scripts/bench that gives Flotilla and Apache Kafka the same work, in turns."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from . import apache, cluster, kafka, machine, settings
from .results import Results
from .settings import PARTITIONS, RECORD_BYTES

# Kafka's figures go on rising for about this many rounds, as its virtual machines compile it.
WARM_UPS = settings.count("BENCH_WARM_UPS", 4, least=0)
# Small batches are slow, and so get this part of the payload.
SMALL_BATCH_SHARE = 4
# With idempotence kcat 1.7.1 spins while it waits, and takes the processor from brokers on the same machine.
NOT_SPINNING = {"enable.idempotence": "false"}

Figures = dict[str, float]


@dataclass(frozen=True)
class Servers:
    bootstrap: str
    # Empty if they are on other machines.
    pids: Sequence[int] = ()


@dataclass(frozen=True)
class Work:
    records: int
    seconds: float
    # For kcat, and for the Java client.
    lines: Path
    payloads: Path

    @property
    def size(self) -> int:
        return self.records * RECORD_BYTES

    @property
    def small_records(self) -> int:
        return max(1, self.records // SMALL_BATCH_SHARE)

    def costs(self, spent: machine.Cost, servers: Servers) -> Figures:
        """Takes what producing and then consuming the whole payload has cost."""
        gigabytes = self.size / 1e9
        brokers = {"cpu": spent.cpu_seconds / gigabytes} if servers.pids else {}
        return brokers | {"client_cpu": spent.client_cpu_seconds / gigabytes}


def over_kafka(servers: Servers, work: Work, topic_settings: Mapping[str, str] = {}) -> Figures:
    brokers = kafka.Brokers({"bootstrap.servers": servers.bootstrap})
    with brokers.topic(PARTITIONS, topic_settings) as topic:
        latencies = brokers.latencies_ms(topic, work.seconds)
        with machine.cost(servers.pids) as spent:
            began = time.monotonic()
            brokers.produce(topic, work.lines, NOT_SPINNING)
            produced = time.monotonic()
            brokers.consume(topic, PARTITIONS + len(latencies) + work.records)
        consuming_seconds = spent.seconds - (produced - began)
        # Kafka would otherwise write the large batches out while the small ones are measured.
        machine.flush(settings.directory())
        small = apache.produce(servers.bootstrap, topic, work.small_records, work.payloads)
    rates = {
        "produce": work.size / 1e6 / (produced - began),
        "produce_small": small,
        "consume": (work.size + len(latencies) * RECORD_BYTES) / 1e6 / consuming_seconds,
    }
    return rates | work.costs(spent, servers) | kafka.percentiles(latencies)


def over_grpc(servers: Servers, work: Work) -> Figures:
    def ask(*arguments: object) -> Any:
        command = [settings.binary(), *arguments, "--bootstrap-server", servers.bootstrap, "--output", "json"]
        return json.loads(machine.run(command))

    with kafka.Brokers({"bootstrap.servers": servers.bootstrap}).topic(PARTITIONS) as topic:
        latency = ask(*cluster.steadily(topic, work.seconds))
        with machine.cost(servers.pids) as spent:
            rates = {way: ask(*cluster.flat_out(way, topic, work.size)) for way in ("produce", "consume")}
        small_size = work.small_records * RECORD_BYTES
        rates["produce_small"] = ask(*cluster.flat_out("produce", topic, small_size, batch_size="16KiB"))
    figures = {name: float(report["megabytes_per_second"]) for name, report in rates.items()}
    return figures | work.costs(spent, servers) | {"p50": latency["p50_ms"], "p99": latency["p99_ms"]}


@contextmanager
def both_clusters(size: int) -> Iterator[tuple[Servers, Servers]]:
    """Flotilla's and Kafka's. Each is started here, unless its addresses are given."""
    with ExitStack() as stack:
        if bootstrap := settings.text("BENCH_BOOTSTRAP"):
            ours = Servers(bootstrap)
        else:
            nodes = stack.enter_context(cluster.running(2 * size))
            ours = Servers(nodes.bootstrap, nodes.pids)
        bootstrap = settings.text("BENCH_KAFKA_BOOTSTRAP")
        yield ours, Servers(bootstrap) if bootstrap else Servers(*stack.enter_context(apache.running()))


def measure(results: Results, runs: int, size: int, seconds: float) -> None:
    with machine.scratch(size) as folder, both_clusters(size) as (ours, theirs):
        work = Work(size // RECORD_BYTES, seconds, folder / "lines", folder / "payloads")
        kafka.write_input(work.lines, work.records)
        apache.write_payloads(work.payloads)
        turns: dict[str, Callable[[], Figures]] = {
            "versus-kafka": partial(over_kafka, ours, work),
            "versus-apache": partial(over_kafka, theirs, work),
            "versus-grpc": partial(over_grpc, ours, work),
            "versus-apache-flush": partial(over_kafka, theirs, work, {"flush.messages": "1"}),
        }
        for warm_up in range(1, WARM_UPS + 1):
            with results.attempt(f"Warming Kafka up, {warm_up} of {WARM_UPS}"):
                turns["versus-apache"]()
        for run in range(1, runs + 1):
            # The disk of brokers on other machines cannot be measured from here.
            if ours.pids:
                results.add("versus-disk", {"rate": cluster.disk_baseline(size)})
            # Backwards in every other run, so that none always follows the same other.
            for name in list(turns)[:: 1 if run % 2 else -1]:
                with results.attempt(f"Run {run} of {runs}: {name}"):
                    results.add(name, turns[name]())
                machine.flush(settings.directory())
