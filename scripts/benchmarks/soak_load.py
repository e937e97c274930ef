"""The soak's topics, and the producer that writes to them on a schedule."""

import math
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle, islice
from typing import Any

import grpc

from . import kafka, rpc
from .cluster import NODES, Cluster
from .machine import READY_SECONDS
from .settings import RECORD_BYTES, REPLICAS

# Seconds from the start of a phase, and what is due then.
Event = tuple[float, Callable[[], None]]


@dataclass(frozen=True)
class Kind:
    """Topics that are written alike."""

    batch_records: int
    # Of all the bytes that are written.
    share: float
    # They are limited by `retention.ms`, and not by `retention.bytes`.
    expires: bool = False

    @property
    def batch_bytes(self) -> int:
        return self.batch_records * RECORD_BYTES


LARGE, MEDIUM, SMALL, EXPIRING = Kind(256, 0.75), Kind(16, 0.23), Kind(1, 0.015), Kind(1, 0.005, expires=True)
# Topics take from these two in turn. Their lengths have no common factor, so each kind meets each partition count.
KINDS = (LARGE, MEDIUM, SMALL, EXPIRING, MEDIUM, SMALL, SMALL, EXPIRING, MEDIUM, SMALL)
PARTITION_COUNTS = (3, 1, 2, 1, 6, 1, 2)
MOST_IN_FLIGHT = 64


@dataclass(frozen=True)
class Topic:
    name: str
    kind: Kind
    partitions: int
    # Of all the bytes that are written.
    share: float
    # Of each partition, or 0 if the topic expires.
    retention_bytes: int

    def share_of(self, partition: int) -> float:
        """Each partition takes half as much as the one before it."""
        return self.share * 0.5**partition / sum(0.5**each for each in range(self.partitions))


def plan(topics: int, retained_bytes: int) -> list[Topic]:
    """A topic keeps in proportion to what it takes, so all turn over about equally often."""
    kinds = list(islice(cycle(KINDS), topics))
    weights = [kind.share / kinds.count(kind) for kind in kinds]
    limited = sum(weight for kind, weight in zip(kinds, weights, strict=True) if not kind.expires)
    planned = []
    for index, (kind, weight, partitions) in enumerate(zip(kinds, weights, cycle(PARTITION_COUNTS))):
        retention_bytes = 0 if kind.expires else math.ceil(retained_bytes * weight / limited / partitions)
        planned.append(Topic(f"soak-{index}", kind, partitions, weight / sum(weights), retention_bytes))
    return planned


class Producer:
    """Sends each batch as one gRPC call, and never retries, so no refusal is hidden."""

    def __init__(self, nodes: Cluster, topics: Sequence[Topic]) -> None:
        self.topics = topics
        channels = {node: nodes.stack.enter_context(rpc.connect(nodes.address(node))) for node in NODES}
        self.admin = rpc.admin_services.AdminStub(channels[NODES[0]])
        self.stubs = {node: rpc.records_services.RecordsStub(channel) for node, channel in channels.items()}
        # By topic, each partition's preferred leader. It forwards the call if another node leads.
        self.leaders: dict[str, list[int]] = {}
        self.values = kafka.random_values()
        # Seeded, so that every run has the same schedule.
        self.random = random.Random(0)
        self.changed = threading.Condition()
        self.in_flight = 0
        self.taken_bytes = 0
        self.refusals = 0
        self.first_refusal = ""

    def create_topics(self, retention_seconds: float) -> None:
        for topic in self.topics:
            if topic.kind.expires:
                limit = {"retention.ms": str(math.ceil(retention_seconds * 1000))}
            else:
                limit = {"retention.bytes": str(topic.retention_bytes)}
            request = rpc.admin.CreateTopicRequest(
                name=topic.name, partitions=topic.partitions, replication_factor=REPLICAS, settings=limit
            )
            created = self.admin.CreateTopic(request, timeout=READY_SECONDS).topic
            self.leaders[topic.name] = [partition.replicas[0] for partition in created.partitions]

    def extents(self) -> Iterator[Any]:
        for topic in self.topics:
            request = rpc.admin.DescribeTopicRequest(name=topic.name, with_extents=True)
            described = self.admin.DescribeTopic(request, timeout=READY_SECONDS).topic
            yield from (partition.extent for partition in described.partitions)

    def partitions(self) -> Iterator[tuple[Topic, int]]:
        return ((topic, partition) for topic in self.topics for partition in range(topic.partitions))

    def filling(self, bytes_per_second: float) -> list[Iterator[Event]]:
        """Takes each partition past its limit by an eighth to a quarter, so that each has dropped a segment or is
        part of the way to doing so, as in a cluster that has run for long."""
        batches = {}
        for topic, partition in self.partitions():
            size = topic.retention_bytes * self.random.uniform(1.125, 1.25)
            # A partition keeps up to one batch more than its limit.
            batches[topic, partition] = math.ceil(size / topic.kind.batch_bytes) + 1
        seconds = sum(topic.kind.batch_bytes * number for (topic, _), number in batches.items()) / bytes_per_second
        return [islice(self.every(seconds / number, *place), number) for place, number in batches.items()]

    def holding(self, bytes_per_second: float) -> list[Iterator[Event]]:
        """Without end."""
        return [
            self.every(topic.kind.batch_bytes / (bytes_per_second * topic.share_of(partition)), topic, partition)
            for topic, partition in self.partitions()
        ]

    def every(self, seconds: float, topic: Topic, partition: int) -> Iterator[Event]:
        send = partial(self.send, topic, partition)
        return ((due, send) for due in count(self.random.uniform(0, seconds), seconds))

    def send(self, topic: Topic, partition: int) -> None:
        request = rpc.records.ProduceRequest(topic=topic.name, partition=partition)
        for value in islice(self.values, topic.kind.batch_records):
            request.records.add(value=value)
        with self.changed:
            self.changed.wait_for(lambda: self.in_flight < MOST_IN_FLIGHT)
            self.in_flight += 1
        call = self.stubs[self.leaders[topic.name][partition]].Produce.future(request, timeout=READY_SECONDS)
        call.add_done_callback(partial(self.answered, topic))

    def answered(self, topic: Topic, call: Any) -> None:
        with self.changed:
            if call.code() == grpc.StatusCode.OK:
                self.taken_bytes += topic.kind.batch_bytes
            else:
                self.refusals += 1
                self.first_refusal = self.first_refusal or f"{call.code().name}: {call.details()}"
            self.in_flight -= 1
            self.changed.notify()

    def flush(self) -> None:
        """Every call has a deadline, so this ends."""
        with self.changed:
            self.changed.wait_for(lambda: self.in_flight == 0)
