"""Produces or consumes KEY:VALUE lines with a stock Kafka client, in the manner of kcat.

    kafka_records.py CLIENT BOOTSTRAP TOPIC produce CODEC     exits 0 once every line of stdin is acknowledged
    kafka_records.py CLIENT BOOTSTRAP TOPIC consume COUNT     prints partition 0 as OFFSET KEY:VALUE HEADER=VALUE
    kafka_records.py CLIENT BOOTSTRAP TOPIC transact ID       writes the lines of stdin in one transaction

Each client is imported only when it is used, which is most of the time that a run takes.
"""

import asyncio
import inspect
import sys

HEADERS = [("origin", b"test")]


def pair(line):
    return line.rstrip(b"\n").split(b":", 1)


def show(offset, key, value, headers):
    pairs = ",".join(f"{name}={content.decode()}" for name, content in headers)
    print(f"{offset} {key.decode()}:{value.decode()} {pairs}")


class ConfluentKafka:
    def produce(self, bootstrap, topic, codec):
        from confluent_kafka import Producer

        producer = Producer({"bootstrap.servers": bootstrap, "compression.type": codec, "enable.idempotence": True})
        errors = []
        for key, value in map(pair, sys.stdin.buffer):
            producer.produce(topic, value, key, headers=HEADERS, on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        assert not any(errors), next(filter(None, errors))

    def consume(self, bootstrap, topic, count):
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        # It insists on a group id, though it joins no group here.
        settings = {"group.id": "unused", "enable.auto.commit": False, "auto.offset.reset": "error", "check.crcs": True}
        consumer = Consumer({"bootstrap.servers": bootstrap, **settings})
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        for _ in range(int(count)):
            message = consumer.poll()
            assert not message.error(), message.error()
            show(message.offset(), message.key(), message.value(), message.headers())
        consumer.close()

    def transact(self, bootstrap, topic, transactional_id):
        from confluent_kafka import Producer

        producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": transactional_id})
        producer.init_transactions()
        producer.begin_transaction()
        for key, value in map(pair, sys.stdin.buffer):
            producer.produce(topic, value, key, headers=HEADERS)
        producer.commit_transaction()


class KafkaPython:
    def produce(self, bootstrap, topic, codec):
        from kafka import KafkaProducer

        compression = None if codec == "none" else codec
        producer = KafkaProducer(bootstrap_servers=bootstrap, compression_type=compression, enable_idempotence=True)
        for sent in [producer.send(topic, value, key, HEADERS) for key, value in map(pair, sys.stdin.buffer)]:
            sent.get()
        producer.close()

    def consume(self, bootstrap, topic, count):
        from kafka import KafkaConsumer, TopicPartition

        consumer = KafkaConsumer(bootstrap_servers=bootstrap, auto_offset_reset="none")
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        for _ in range(int(count)):
            record = next(consumer)
            show(record.offset, record.key, record.value, record.headers)
        consumer.close()

    def transact(self, bootstrap, topic, transactional_id):
        from kafka import KafkaProducer

        producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=transactional_id)
        producer.init_transactions()
        producer.begin_transaction()
        for key, value in map(pair, sys.stdin.buffer):
            producer.send(topic, value, key, HEADERS)
        producer.commit_transaction()
        producer.close()


class Aiokafka:
    async def produce(self, bootstrap, topic, codec):
        from aiokafka import AIOKafkaProducer

        settings = {"compression_type": None if codec == "none" else codec, "enable_idempotence": True}
        async with AIOKafkaProducer(bootstrap_servers=bootstrap, **settings) as producer:
            sent = []
            while lines := await asyncio.to_thread(sys.stdin.buffer.readlines, 4096):
                sent += [await producer.send(topic, value, key, headers=HEADERS) for key, value in map(pair, lines)]
            await asyncio.gather(*sent)

    async def consume(self, bootstrap, topic, count):
        from aiokafka import AIOKafkaConsumer, TopicPartition

        async with AIOKafkaConsumer(bootstrap_servers=bootstrap, auto_offset_reset="none") as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            await consumer.seek_to_beginning()
            for _ in range(int(count)):
                record = await consumer.getone()
                show(record.offset, record.key, record.value, record.headers)

    async def transact(self, bootstrap, topic, transactional_id):
        from aiokafka import AIOKafkaProducer

        async with AIOKafkaProducer(bootstrap_servers=bootstrap, transactional_id=transactional_id) as producer:
            await producer.begin_transaction()
            for key, value in map(pair, sys.stdin.buffer):
                await producer.send(topic, value, key, headers=HEADERS)
            await producer.commit_transaction()


CLIENTS = {"confluent-kafka": ConfluentKafka, "kafka-python": KafkaPython, "aiokafka": Aiokafka}


def main(client, bootstrap, topic, action, argument):
    outcome = getattr(CLIENTS[client](), action)(bootstrap, topic, argument)
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)


if __name__ == "__main__":
    main(*sys.argv[1:])
