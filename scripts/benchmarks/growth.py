"""scripts/bench-growth: the same work at the usual size and at ten times that."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

from . import cluster, connections, long_log, machine, scale, settings
from .results import Figures, Measure, Results, recording, spread, table

RUNS = settings.count("BENCH_RUNS", 1)
SECONDS = settings.seconds("BENCH_DURATION", "5s")
FACTOR = 10
# Its target is for the ratio between the two sizes.
CREATING = Measure("create", "Create, and write to every partition, s", 12)


def new_topics(topics: int, partitions: int) -> Figures:
    names = [f"topic-{index}" for index in range(topics)]
    with cluster.running() as nodes:
        brokers, before = scale.connect(nodes), machine.memory_mib(nodes.pids)
        with machine.cost(nodes.pids) as spent:
            brokers.create(names, partitions)
            brokers.write_everywhere(names, partitions)
        time.sleep(scale.SETTLE_SECONDS)
        added_mib = machine.memory_mib(nodes.pids) - before
        return {
            CREATING.name: spent.seconds,
            "CPU for that, s": spent.cpu_seconds,
            "Memory that they add to a node, MiB": added_mib,
            "The same for each replica, KiB": added_mib * 1024 / (topics * partitions),
            "Idle CPU, cores": machine.cores_used(nodes.pids, SECONDS),
        }


@dataclass(frozen=True)
class Dimension:
    unit: str
    usual: int
    measure: Callable[[int], Figures]
    per_unit: float = 1

    def sizes(self) -> dict[str, int]:
        return {f"{size / self.per_unit:,g} {self.unit}": size for size in (self.usual, self.usual * FACTOR)}


PARTITIONS = settings.count("BENCH_PARTITIONS", 1000)
CONNECTIONS = settings.count("BENCH_CONNECTIONS", 100)
PARTS = {
    "partitions": Dimension("partitions", PARTITIONS, partial(new_topics, 1)),
    "topics": Dimension("topics", settings.count("BENCH_TOPICS", 100), partial(new_topics, partitions=1)),
    "grpc-connections": Dimension("gRPC connections", CONNECTIONS, partial(connections.measure, connections.open_grpc)),
    "kafka-connections": Dimension(
        "Kafka connections", CONNECTIONS, partial(connections.measure, connections.open_kafka)
    ),
    "log": Dimension("GB of log", settings.size("BENCH_SIZE", "1GB"), partial(long_log.measure, SECONDS), 1e9),
}
# These run at one size, which their titles give.
SINGLE_PARTS: dict[str, tuple[str, Callable[[], Figures]]] = {
    "failover": (f"A failover among {PARTITIONS * FACTOR:,} partitions", partial(scale.failover, PARTITIONS * FACTOR)),
    "limits": (f"{scale.LIMIT_TOPICS:,} topics of {scale.PARTITIONS_PER_TOPIC} partitions", scale.limits),
}


def rows(results: Results, usual: str, large: str) -> Iterator[list[str]]:
    for measure in results.samples.get(usual, {}) | results.samples.get(large, {}):
        few, many = results.of(usual, measure), results.of(large, measure)
        ratios = [median(many) / median(few)] if few and many and median(few) > 0 else []
        judged = {large: ratios} if ratios and measure == CREATING.name else {}
        yield [measure, spread(few), spread(many), spread(ratios), *CREATING.judge(judged)]


def main() -> None:
    chosen = settings.parts([*PARTS, *SINGLE_PARTS])
    dimensions = [PARTS[part] for part in chosen if part in PARTS]
    singles = [(part, *SINGLE_PARTS[part]) for part in chosen if part in SINGLE_PARTS]
    with recording("bench-growth", "3 nodes, 3 replicas, 1 kB records") as results:
        for dimension in dimensions * RUNS:
            for name, size in dimension.sizes().items():
                with results.attempt(name):
                    results.add(name, dimension.measure(size))
        for part, title, measure in singles * RUNS:
            with results.attempt(title):
                results.add(part, measure())
        print(f"{results.setup}. CPU is that of all nodes, and memory that of the largest.")
        for dimension in dimensions:
            names = list(dimension.sizes())
            print(f"\n{table(['Measure', *names, 'Ratio', 'Target', 'Met'], rows(results, *names))}")
        for part, title, _ in singles:
            print(f"\n{scale.report(results, part, title)}")


if __name__ == "__main__":
    main()
