"""The part of scripts/bench that gives Flotilla and Apache Kafka the same work, in turns."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from . import apache, cluster, kafka, machine, settings
from .results import Figures, Results
from .settings import PARTITIONS, RECORD_BYTES

# Kafka's figures go on rising for about this many rounds, as its virtual machines compile it.
WARM_UPS = settings.count("BENCH_WARM_UPS", 4, least=0)
# Small batches are slow, and so get this part of the payload.
SMALL_BATCH_SHARE = 4
# With idempotence kcat 1.7.1 spins while it waits, and takes the processor from brokers on the same machine.
NOT_SPINNING = {"enable.idempotence": "false"}
# Otherwise kcat fills one partition at a time.
SPREADING = NOT_SPINNING | {"sticky.partitioning.linger.ms": "0"}
MANY_PARTITIONS = settings.count("BENCH_PARTITIONS", 1000)
# A virtual disk syncs slowly for a while after gigabytes have been written and deleted.
REST_SECONDS_PER_GB = 20
FLUSHING = {"flush.messages": "1"}

Turns = dict[str, Callable[[], Figures]]


@dataclass(frozen=True)
class Servers:
    bootstrap: str
    # Empty if they are on other machines.
    pids: Sequence[int] = ()

    def over_kafka(self) -> kafka.Brokers:
        return kafka.Brokers({"bootstrap.servers": self.bootstrap})

    def ask(self, arguments: machine.Command) -> Any:
        return cluster.answer_of([settings.binary(), *arguments, "--bootstrap-server", self.bootstrap])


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


def latency_over_kafka(servers: Servers, work: Work, topic_settings: Mapping[str, str] = {}) -> Figures:
    brokers = servers.over_kafka()
    with brokers.topic(PARTITIONS, topic_settings) as topic:
        return kafka.percentiles(brokers.latencies_ms(topic, work.seconds))


def latency_over_grpc(servers: Servers, work: Work) -> Figures:
    with servers.over_kafka().topic(PARTITIONS) as topic:
        latency = servers.ask(cluster.steadily(topic, work.seconds))
    return {"p50": latency["p50_ms"], "p99": latency["p99_ms"]}


def rates_over_kafka(servers: Servers, work: Work, topic_settings: Mapping[str, str] = {}) -> Figures:
    brokers = servers.over_kafka()
    with brokers.topic(PARTITIONS, topic_settings) as topic:
        with machine.cost(servers.pids) as spent:
            with machine.cost([]) as producing:
                brokers.produce(topic, work.lines, NOT_SPINNING)
            with machine.cost([]) as consuming:
                brokers.consume(topic, PARTITIONS + work.records)
        # Kafka would otherwise write the large batches out while the small ones are measured.
        machine.flush(settings.directory())
        small = apache.produce(servers.bootstrap, topic, work.small_records, work.payloads)
    rates = {"produce": work.size / 1e6 / producing.seconds, "consume": work.size / 1e6 / consuming.seconds}
    return rates | {"produce_small": small} | work.costs(spent, servers)


def rates_over_grpc(servers: Servers, work: Work) -> Figures:
    with servers.over_kafka().topic(PARTITIONS) as topic:
        with machine.cost(servers.pids) as spent:
            rates = {way: servers.ask(cluster.flat_out(way, topic, work.size)) for way in ("produce", "consume")}
        small_size = work.small_records * RECORD_BYTES
        rates["produce_small"] = servers.ask(cluster.flat_out("produce", topic, small_size, batch_size="16KiB"))
    return {name: float(report["megabytes_per_second"]) for name, report in rates.items()} | work.costs(spent, servers)


def rates_by_partitions(servers: Servers, work: Work) -> Figures:
    """Each record goes to a partition of its own choosing, so all the partitions are busy all the time."""
    brokers, figures = servers.over_kafka(), {"many": float(MANY_PARTITIONS)}
    for name, partitions in (("spread_few", PARTITIONS), ("spread_many", MANY_PARTITIONS)):
        with brokers.topic(partitions) as topic, machine.cost([]) as producing:
            brokers.produce(topic, work.lines, SPREADING)
        figures[name] = work.size / 1e6 / producing.seconds
        machine.flush(settings.directory())
    return figures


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


def warm_up(results: Results, *turns: Callable[[], Figures]) -> None:
    for done in range(WARM_UPS):
        with results.attempt(f"Warming Kafka up, {done + 1} of {WARM_UPS}"):
            for turn in turns:
                turn()


def take_turns(results: Results, runs: int, phase: str, turns: Turns) -> None:
    for run in range(1, runs + 1):
        # Backwards in every other run, so that none always follows the same other.
        for name in list(turns)[:: 1 if run % 2 else -1]:
            with results.attempt(f"Run {run} of {runs} for {phase}: {name}"):
                results.add(name, turns[name]())
            machine.flush(settings.directory())


def measure(results: Results, runs: int, size: int, seconds: float) -> None:
    with machine.scratch(size) as folder, both_clusters(size) as (ours, theirs):
        work = Work(size // RECORD_BYTES, seconds, folder / "lines", folder / "payloads")
        kafka.write_input(work.lines, work.records)
        apache.write_payloads(work.payloads)
        latency_turns: Turns = {
            "versus-kafka": partial(latency_over_kafka, ours, work),
            "versus-apache": partial(latency_over_kafka, theirs, work),
            "versus-grpc": partial(latency_over_grpc, ours, work),
            "versus-apache-flush": partial(latency_over_kafka, theirs, work, FLUSHING),
        }
        rate_turns: Turns = {
            "versus-kafka": partial(rates_over_kafka, ours, work),
            "versus-apache": partial(rates_over_kafka, theirs, work),
            "versus-grpc": partial(rates_over_grpc, ours, work),
            "versus-apache-flush": partial(rates_over_kafka, theirs, work, FLUSHING),
        }
        # The disk of brokers on other machines cannot be measured from here.
        if ours.pids:
            rate_turns["versus-disk"] = lambda: {"rate": cluster.disk_baseline(size)}
        spread_turns: Turns = {
            "versus-kafka": partial(rates_by_partitions, ours, work),
            "versus-apache": partial(rates_by_partitions, theirs, work),
        }
        warm_up(results, latency_turns["versus-apache"], rate_turns["versus-apache"])
        machine.flush(settings.directory())
        time.sleep(REST_SECONDS_PER_GB * size / 1e9)
        for phase, turns in (("latency", latency_turns), ("rates", rate_turns), ("busy partitions", spread_turns)):
            take_turns(results, runs, phase, turns)
