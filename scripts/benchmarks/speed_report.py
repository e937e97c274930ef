"""The tables of scripts/bench, and the targets that they are held against."""

from collections.abc import Iterator
from statistics import median

from . import transactions, versus_report
from .results import Measure, Results, number, outcome, spread, table

PROTOCOLS = {"grpc": "gRPC", "kafka": "Kafka protocol"}
COLUMNS = PROTOCOLS | {"jetstream": "JetStream, no fsync"}


TRAFFIC = [
    Measure("produce", "Produce, MB/s", more_is_better=True),
    Measure("produce_share", "Produce, share of the baseline", 0.25, more_is_better=True),
    Measure("cpu", "Broker CPU per GB produced, all nodes, s", 7),
    Measure("consume", "Consume, MB/s", more_is_better=True),
    Measure("consume_share", "Consume, multiple of the baseline", 1, more_is_better=True),
    Measure("p50", "Acknowledgement at 1,000 records/s, p50, ms", 2),
    Measure("p99", "Acknowledgement at 1,000 records/s, p99, ms", 10),
    Measure("idle_memory", "Memory of the largest node, idle, MiB", 64),
    Measure("loaded_memory", "Memory of the largest node, loaded, MiB", 300),
]


def traffic(results: Results) -> Iterator[str]:
    parts = [part for part in COLUMNS if part in results.samples]
    ours = [part for part in parts if part in PROTOCOLS]
    rows = []
    for measure in TRAFFIC:
        cells = [spread(results.of(part, measure.key)) for part in parts]
        samples = {PROTOCOLS[part]: values for part in ours if (values := results.of(part, measure.key))}
        judgement = measure.judge(samples)
        if measure.key == "produce" and samples and (rival := results.of("jetstream", "produce")):
            behind = [name for name, values in samples.items() if median(values) <= median(rival)]
            judgement = ["Ahead of JetStream", outcome(behind, len(samples))]
        if any(cells):
            rows.append([measure.name, *cells, *judgement])
    if rows:
        yield table(["Measure", *(COLUMNS[part] for part in parts), "Target", "Met"], rows)
    if cores := results.of("jetstream", "client_cores"):
        yield f"JetStream's client used {spread(cores)} cores."


def footprint(results: Results) -> Iterator[str]:
    partitions = max(results.of("partitions", "partitions"), default=0)
    # The targets are for a topic of this size.
    judged = partitions == 1000
    measures = [
        ("start", Measure("seconds", "Cold start to first acknowledgement, s", 1)),
        (
            "partitions",
            Measure("writable", f"New {partitions:,}-partition topic, all writable, s", 3 if judged else None),
        ),
        ("partitions", Measure("idle_cores", "Idle CPU with that topic, all nodes, cores", 0.03 if judged else None)),
    ]
    rows = [
        [measure.name, spread(values), *measure.judge({part: values})]
        for part, measure in measures
        if (values := results.of(part, measure.key))
    ]
    if rows:
        yield table(["Measure", "Result", "Target", "Met"], rows)


def tls(results: Results) -> Iterator[str]:
    parts = [part for part in PROTOCOLS if f"{part}-tls" in results.samples]
    header = ["Measure", *(name for part in parts for name in (f"{PROTOCOLS[part]} with TLS", "Times plain"))]

    def cells(part: str, key: str) -> list[str]:
        secure, plain = results.of(f"{part}-tls", key), results.of(part, key)
        return [spread(secure), number(median(secure) / median(plain)) if plain and median(plain) else ""]

    if parts:
        measures = [measure for measure in TRAFFIC if not measure.key.endswith("_share")]
        yield table(header, ([m.name, *(cell for part in parts for cell in cells(part, m.key))] for m in measures))


def markdown(results: Results) -> str:
    opening = f"{results.setup}. Medians, with ranges in brackets."
    if baseline := results.of("disk", "rate"):
        opening += f" The disk baseline is {spread(baseline)} MB/s."
    comparisons = [*versus_report.comparison(results), *transactions.comparison(results)]
    return "\n\n".join([opening, *comparisons, *traffic(results), *footprint(results), *tls(results)])
