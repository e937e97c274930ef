"""The table that compares Flotilla with Apache Kafka, and the ratios that are wanted."""

from collections.abc import Iterator
from statistics import median

from .results import Measure, Results, number, spread, table, verdict
from .settings import PARTITIONS

OURS = {"versus-kafka": "Kafka protocol", "versus-grpc": "gRPC"}
THEIRS = {"versus-apache": "Apache Kafka", "versus-apache-flush": "Apache Kafka, `flush.messages=1`"}
# Brokers that sync cannot outrun their disk, so this share of its baseline is enough, whatever Kafka does without.
ENOUGH_OF_THE_DISK = 0.85

# Each target is a ratio of Flotilla's median to that of Kafka at its defaults.
ROWS = [
    Measure("produce", "Produce in batches of 1 MB, MB/s", 1.25, more_is_better=True),
    Measure("produce_small", "Produce in batches of 16 kB, MB/s", 2, more_is_better=True),
    Measure("consume", "Consume, MB/s", 1, more_is_better=True),
    Measure("cpu", "Brokers' CPU, s per GB produced and consumed", 0.4),
    Measure("client_cpu", "The client's CPU for the same"),
    Measure("p50", "Acknowledgement at 1,000 records/s, p50, ms", 0.25),
    Measure("p99", "The same, p99", 0.25),
]


def judge(results: Results, row: Measure) -> list[str]:
    """The cells for the ratio of each protocol, the wanted one, and whether both reach it."""
    theirs, ours = results.of("versus-apache", row.key), [results.of(part, row.key) for part in OURS]
    if row.target is None or not (theirs and median(theirs) and all(ours)):
        return ["", "", ""]
    wanted, ratios = row.target, [median(values) / median(theirs) for values in ours]
    if row.key == "produce" and (disk := results.of("versus-disk", "rate")):
        wanted = min(wanted, ENOUGH_OF_THE_DISK * median(disk) / median(theirs))
    is_met = min(ratios) >= wanted if row.more_is_better else max(ratios) <= wanted
    bound = f"{number(wanted)} or {'more' if row.more_is_better else 'less'}"
    return [", ".join(map(number, ratios)), bound, verdict(is_met)]


def comparison(results: Results) -> Iterator[str]:
    columns = OURS | THEIRS
    rows = [
        [row.name, *cells, *judge(results, row)]
        for row in ROWS
        if any(cells := [spread(results.of(part, row.key)) for part in columns])
    ]
    if disk := results.of("versus-disk", "rate"):
        yield f"Beside Apache Kafka, the disk baseline is {spread(disk)} MB/s."
    if rows:
        yield table(["Measure", *columns.values(), "Ratios to Kafka", "Wanted", "Met"], rows)
    yield from busy_partitions(results)


def busy_partitions(results: Results) -> Iterator[str]:
    (few, many), (their_few, their_many) = (
        [results.of(part, key) for key in ("spread_few", "spread_many")] for part in ("versus-kafka", "versus-apache")
    )
    if few and many and their_many:
        is_met = median(many) >= max(median(few) / 2, median(their_many))
        count = int(results.of("versus-kafka", "many")[0])
        rows = [
            [f"{PARTITIONS}", spread(few), spread(their_few), "", ""],
            [f"{count:,}", spread(many), spread(their_many), "Half of the above, and Kafka's", verdict(is_met)],
        ]
        yield table(["Busy partitions", "Kafka protocol, MB/s", "Apache Kafka, MB/s", "Wanted", "Met"], rows)
