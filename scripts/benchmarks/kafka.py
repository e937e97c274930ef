"""Measurements that use nothing but the Kafka protocol, and so run against any broker that speaks it."""

import math
import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, Message, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from . import machine
from .machine import READY_SECONDS, Failure
from .settings import RECORD_BYTES, RECORDS_PER_SECOND, REPLICAS

SAFE = {"enable.idempotence": "true", "acks": "all", "compression.type": "none"}
BULK_WRITES = {"linger.ms": "10", "batch.size": "1000000", "queue.buffering.max.kbytes": "65536"}
# librdkafka stops fetching for a second whenever its queue is full, so the queue is made too large to fill.
BULK_READS = {
    "queued.min.messages": "10000000",
    "queued.max.messages.kbytes": "2097151",
    "max.partition.fetch.bytes": "4194304",
    "fetch.wait.max.ms": "10",
}
# With its default pauses, the client would add its own waiting to what is measured.
PROMPT = {"linger.ms": "0", "socket.nagle.disable": "true", "retry.backoff.ms": "20", "retry.backoff.max.ms": "100"}
# More than a batch holds, so that no codec could see the same bytes twice.
POOL_RECORDS = 8192
ANY_PARTITION = -1


def random_values() -> Iterator[bytes]:
    """Without end, and without line breaks, at which kcat would split them."""
    return cycle([os.urandom(RECORD_BYTES).replace(b"\n", b"\0") for _ in range(POOL_RECORDS)])


def write_input(path: Path, records: int) -> None:
    with path.open("wb", buffering=1 << 20) as file:
        file.writelines(value + b"\n" for value in islice(random_values(), records))
    machine.flush(path)


def new_name() -> str:
    return f"flotilla-bench-{secrets.token_hex(4)}"


def percentiles(latencies: Sequence[float]) -> dict[str, float]:
    """Takes them in rising order."""
    return {f"p{percent}": latencies[math.ceil(len(latencies) * percent / 100) - 1] for percent in (50, 99)}


class Brokers:
    def __init__(self, properties: Mapping[str, str]) -> None:
        self.properties = dict(properties)
        config: dict[str, Any] = self.properties | {"allow.auto.create.topics": "false", "log_level": "3"}
        self.admin = AdminClient(config)
        self.producer = Producer(config | SAFE | PROMPT)
        self.errors: list[KafkaError] = []

    def wait_for_all(self) -> None:
        """Apache Kafka's brokers listen before they have joined."""
        machine.wait_until(
            "the brokers to join", lambda: len(self.admin.list_topics(timeout=READY_SECONDS).brokers) >= REPLICAS
        )

    def create(self, topics: Sequence[str], partitions: int, settings: Mapping[str, str] = {}) -> None:
        wanted = [NewTopic(topic, partitions, REPLICAS, config=dict(settings)) for topic in topics]
        answers = self.admin.create_topics(wanted, operation_timeout=READY_SECONDS, request_timeout=READY_SECONDS)
        for answer in answers.values():
            answer.result()

    @contextmanager
    def topic(self, partitions: int, settings: Mapping[str, str] = {}) -> Iterator[str]:
        """A temporary one, with a record in every partition."""
        name = new_name()
        self.create([name], partitions, settings)
        try:
            self.write_everywhere([name], partitions)
            yield name
        finally:
            self.admin.delete_topics([name], request_timeout=READY_SECONDS)[name].result()

    def write_everywhere(self, topics: Sequence[str], partitions: int) -> None:
        """Returns once every partition has acknowledged a record."""

        def all_led() -> bool:
            known = self.producer.list_topics(topics[0] if len(topics) == 1 else None, READY_SECONDS).topics
            found = (partition for topic in topics if topic in known for partition in known[topic].partitions.values())
            return sum(partition.leader >= 0 for partition in found) == len(topics) * partitions

        machine.wait_until("every partition to have a leader", all_led, interval=0.05)
        value = os.urandom(RECORD_BYTES)
        for topic in topics:
            for partition in range(partitions):
                self.producer.produce(topic, value, partition=partition, on_delivery=self.note_error)
        self.flush()

    def leaders(self, topic: str) -> dict[int, int]:
        found = self.producer.list_topics(topic, READY_SECONDS).topics[topic]
        return {number: partition.leader for number, partition in found.partitions.items()}

    def note_error(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self.errors.append(error)

    def flush(self) -> None:
        if waiting := self.producer.flush(READY_SECONDS):
            raise Failure(f"{waiting} records were not acknowledged in {READY_SECONDS} s")
        if self.errors:
            raise Failure(f"{len(self.errors)} records were refused, the first with: {self.errors[0].str()}")

    def kcat(self, properties: Mapping[str, str], *arguments: object) -> machine.Command:
        flags = [word for key, value in {**self.properties, **properties}.items() for word in ("-X", f"{key}={value}")]
        return ["kcat", "-b", self.properties["bootstrap.servers"], *flags, *arguments]

    def produce(self, topic: str, lines: Path, properties: Mapping[str, str] = {}) -> None:
        """kcat fails unless every record is acknowledged."""
        machine.run(self.kcat({**SAFE, **BULK_WRITES, **properties}, "-P", "-t", topic, "-l", lines))

    def consume(self, topic: str, records: int) -> None:
        """kcat prints a byte for each record, by which they are counted."""
        printed = machine.run(self.kcat(BULK_READS, "-C", "-t", topic, "-o", "beginning", "-e", "-q", "-f", "."))
        if len(printed) != records:
            raise Failure(f"kcat read {len(printed)} records, but {records} were written")

    def latencies_ms(self, topic: str, seconds: float, partitions: int = 0) -> list[float]:
        """In rising order. Each counts from when its record was due, so a stall is charged to all that it held up.

        The records go to this many partitions in turn, or else to those that the client chooses.
        """
        latencies: list[float] = []

        def acknowledged(due: float, error: KafkaError | None, message: Message) -> None:
            latencies.append((time.monotonic() - due) * 1000)
            self.note_error(error, message)

        def send() -> None:
            values = random_values()
            start = time.monotonic()
            for index in range(max(1, round(seconds * RECORDS_PER_SECOND))):
                due = start + index / RECORDS_PER_SECOND
                time.sleep(max(0, due - time.monotonic()))
                partition = index % partitions if partitions else ANY_PARTITION
                self.producer.produce(topic, next(values), partition=partition, on_delivery=partial(acknowledged, due))

        with ThreadPoolExecutor() as threads:
            sender = threads.submit(send)
            while not sender.done():
                self.producer.poll(0.1)
            sender.result()
        self.flush()
        return sorted(latencies)
