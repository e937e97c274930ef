"""Copies `events` to `shouts` in upper case, in transactions, with confluent-kafka.

    kafka_transform.py BOOTSTRAP GROUP_PROTOCOL TRANSACTIONS

It aborts every second transaction, and reads its records again. It leaves the last one open, and exits. It prints
`committed` or `aborted` for each of the others. An error that is not to be retried ends it.
"""

import os
import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

RECORDS_IN_A_TRANSACTION = 7


def retrying(call, *arguments):
    while True:
        try:
            return call(*arguments)
        except KafkaException as exception:
            if not exception.args[0].retriable():
                raise


def take(consumer):
    while True:
        messages = consumer.consume(RECORDS_IN_A_TRANSACTION, 0.1)
        for error in filter(None, (message.error() for message in messages)):
            # Negative codes are the client's own, and mostly say that it is still trying.
            if error.code() > 0 or error.code() == KafkaError._FATAL:
                raise KafkaException(error)
        if records := [message for message in messages if not message.error()]:
            return records


def write(producer, consumer, records):
    for record in records:
        producer.produce("shouts", record.value().upper(), partition=record.partition())
    ends = {record.partition(): record.offset() + 1 for record in records}
    offsets = [TopicPartition("events", partition, end) for partition, end in ends.items()]
    retrying(producer.send_offsets_to_transaction, offsets, consumer.consumer_group_metadata())
    # An abort would otherwise drop the records before they were sent.
    producer.flush()


def rewind(consumer, records):
    starts = {record.partition(): record.offset() for record in reversed(records)}
    for partition, start in starts.items():
        consumer.seek(TopicPartition("events", partition, start))


def main(bootstrap, group_protocol, transactions):
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": "shouter"})
    retrying(producer.init_transactions)
    group = {"group.id": "app", "group.protocol": group_protocol, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": bootstrap, "auto.offset.reset": "earliest", **group})
    consumer.subscribe(["events"])
    for number in range(1, int(transactions) + 1):
        records = take(consumer)
        producer.begin_transaction()
        write(producer, consumer, records)
        if number == int(transactions):
            break
        if number % 2 == 0:
            retrying(producer.abort_transaction)
            rewind(consumer, records)
        else:
            retrying(producer.commit_transaction)
        print("aborted" if number % 2 == 0 else "committed", flush=True)
    # Its successor need not wait for its place in the group. The producer gets no chance to tidy up.
    consumer.close()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
