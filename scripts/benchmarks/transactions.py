"""The part of scripts/bench that has the Java client commit transactions to Flotilla and to Apache Kafka, in turns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median

from . import apache, kafka, machine, versus
from .results import Figures, Results, number, spread, table, verdict
from .settings import PARTITIONS, RECORD_BYTES

PROGRAM = Path(__file__).with_name("Transactions.java")
# Each goes to another partition.
RECORDS_IN_EACH = 4
PRODUCERS = (1, 16)
OURS, THEIRS = "transactions-kafka", "transactions-apache"
# The key of each figure, its name, and whether more of it is better.
ROWS = [
    ("rate", "Transactions a second", True),
    ("commit_p50", "Time to commit, p50, ms", False),
    ("commit_p99", "Time to commit, p99, ms", False),
    ("whole_p50", "From beginning to committed, p50, ms", False),
    ("whole_p99", "From beginning to committed, p99, ms", False),
]


def commit(servers: versus.Servers, producers: int, seconds: float) -> Figures:
    with servers.over_kafka().topic(PARTITIONS) as topic:
        sizes = (RECORD_BYTES, RECORDS_IN_EACH, round(1000 * seconds), producers)
        lines = machine.run(apache.java(PROGRAM, servers.bootstrap, topic, *sizes)).splitlines()
    whole, committing = (sorted(int(line.split()[column]) / 1e6 for line in lines) for column in (0, 1))
    figures = {"rate": producers * 1000 / mean(whole)}
    for name, milliseconds in (("commit", committing), ("whole", whole)):
        figures |= {f"{name}_{rank}": value for rank, value in kafka.percentiles(milliseconds).items()}
    return {f"{key}_{producers}": value for key, value in figures.items()}


def measure(results: Results, runs: int, seconds: float) -> None:
    with versus.both_clusters(0) as (ours, theirs):
        versus.warm_up(results, partial(commit, theirs, max(PRODUCERS), seconds))
        for producers in PRODUCERS:
            turns: versus.Turns = {
                OURS: partial(commit, ours, producers, seconds),
                THEIRS: partial(commit, theirs, producers, seconds),
            }
            versus.take_turns(results, runs, f"transactions, {producers} at a time", turns)


def comparison(results: Results) -> Iterator[str]:
    rows = []
    for producers in PRODUCERS:
        for key, name, more_is_better in ROWS:
            ours, theirs = (results.of(part, f"{key}_{producers}") for part in (OURS, THEIRS))
            if ours and theirs:
                ratio = median(ours) / median(theirs)
                is_met = ratio >= 1 if more_is_better else ratio <= 1
                rows.append([str(producers), name, spread(ours), spread(theirs), number(ratio), verdict(is_met)])
    if rows:
        yield table(["Producers", "Measure", "Flotilla", "Apache Kafka", "Ratio", "No worse"], rows)
