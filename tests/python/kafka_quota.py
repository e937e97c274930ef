"""Meets a tenant's rules with a stock client: kafka_quota.py BOOTSTRAP

The cluster has one node, and a tenant `acme` with a quota of 1 GB and the standard naming convention.
"""

import sys

from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic
from kafka_admin import assert_refused, only

ORDERS = "acme/p/c/db.orders.json"
TABLE = "acme/p/c/db.table.json"


def managing(admin):
    only(admin.create_topics([NewTopic(ORDERS)]))
    assert only(admin.describe_configs([ConfigResource("topic", ORDERS)]))["retention.bytes"].value == "524288000"

    def limit(value):
        entry = ConfigEntry("retention.bytes", value, incremental_operation=AlterConfigOpType.SET)
        return admin.incremental_alter_configs([ConfigResource("topic", ORDERS, incremental_configs=[entry])])

    for request, cause in [
        (admin.create_topics([NewTopic(TABLE)]), "(474662400 bytes) left"),
        (admin.create_topics([NewTopic(TABLE)], validate_only=True), "(525337600 bytes)"),
        (admin.create_topics([NewTopic(TABLE, config={"retention.bytes": "-1"})]), "needs a size limit"),
        (admin.create_partitions([NewPartitions(ORDERS, 2)]), "(1050675200 bytes)"),
        (limit("2000000000"), "(2001049600 bytes)"),
        (limit("-1"), "needs a size limit"),
        (admin.create_topics([NewTopic("nobody/p/c/t")]), "tenant nobody does not exist"),
    ]:
        assert_refused(request, KafkaError.POLICY_VIOLATION, cause)
    assert_refused(admin.create_topics([NewTopic("acme/p/c/t")]), KafkaError.TOPIC_EXCEPTION, "tracking.orders.json")


def filling(admin, bootstrap):
    only(admin.create_topics([NewTopic(TABLE, config={"cleanup.policy": "compact", "retention.bytes": "1000"})]))
    producer = Producer({"bootstrap.servers": bootstrap})
    errors = []
    for key, value in [("a", "x" * 1000), ("b", "x"), ("a", None)]:
        producer.produce(TABLE, value, key, on_delivery=lambda error, _: errors.append(error and error.code()))
        producer.flush()
    assert errors == [None, KafkaError.POLICY_VIOLATION, None], errors


if __name__ == "__main__":
    client = AdminClient({"bootstrap.servers": sys.argv[1]})
    managing(client)
    filling(client, sys.argv[1])
