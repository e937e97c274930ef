"""Creates a topic, writes three orders, reads them back and bills them in a group, with stubs generated from proto/.

From the top of the checkout:

    pip install -r examples/python/requirements.txt
    mkdir -p target/stubs
    python -m grpc_tools.protoc -I proto --python_out=target/stubs --grpc_python_out=target/stubs \
        proto/flotilla/v1/*.proto
    PYTHONPATH=target/stubs python examples/python/orders.py 127.0.0.1:9092
"""

import sys
from queue import SimpleQueue

import grpc
from flotilla.v1.admin_pb2 import CreateTopicRequest
from flotilla.v1.admin_pb2_grpc import AdminStub
from flotilla.v1.groups_pb2 import Ack, Start, SubscribeRequest
from flotilla.v1.groups_pb2_grpc import GroupsStub
from flotilla.v1.records_pb2 import ConsumeRequest, ProduceRequest, Record
from flotilla.v1.records_pb2_grpc import RecordsStub

TOPIC = "orders"
ORDERS = [("ada", "2 teas"), ("grace", "1 coffee"), ("ada", "1 scone")]
TIMEOUT_SECONDS = 30


def create_topic(channel: grpc.Channel) -> None:
    try:
        AdminStub(channel).CreateTopic(CreateTopicRequest(name=TOPIC, partitions=3), timeout=TIMEOUT_SECONDS)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ALREADY_EXISTS:
            raise


def produce(channel: grpc.Channel) -> None:
    # One customer's orders share a key, so they share a partition and stay in order.
    records = [Record(key=customer.encode(), value=order.encode()) for customer, order in ORDERS]
    answer = RecordsStub(channel).Produce(ProduceRequest(topic=TOPIC, records=records), timeout=TIMEOUT_SECONDS)
    print(f"stored {len(answer.locations)} orders")


def report_missed(partition: int, missed: int) -> None:
    # Retention can delete records before a slow reader gets to them.
    if missed:
        print(f"missed {missed} orders in partition {partition}", file=sys.stderr)


def consume(channel: grpc.Channel) -> None:
    # Without until_end the stream stays open, and new records are pushed to it.
    for message in RecordsStub(channel).Consume(ConsumeRequest(topic=TOPIC, until_end=True)):
        report_missed(message.partition, message.missed)
        for record in message.records:
            customer, order = record.key.decode(), record.value.decode()
            print(f"partition {message.partition}, offset {record.offset}: {customer} ordered {order}")


def subscribe(channel: grpc.Channel) -> None:
    # The cluster keeps the group's position, so the next run bills only the new orders.
    requests: SimpleQueue[SubscribeRequest | None] = SimpleQueue()
    requests.put(SubscribeRequest(start=Start(topic=TOPIC, group="billing", until_end=True)))
    responses = GroupsStub(channel).Subscribe(iter(requests.get, None))
    try:
        for message in responses:
            report_missed(message.records.partition, message.records.missed)
            for record in message.records.records:
                print(f"billed {record.key.decode()} for {record.value.decode()}")
                requests.put(SubscribeRequest(ack=Ack(partition=message.records.partition, offset=record.offset)))
    finally:
        # Ending the requests is a clean leave. Cancelling first makes an exception count against a shared record.
        responses.cancel()
        requests.put(None)


def main(address: str = "127.0.0.1:9092") -> None:
    # Any node accepts any call, so one address is enough.
    with grpc.insecure_channel(address) as channel:
        create_topic(channel)
        produce(channel)
        consume(channel)
        subscribe(channel)


if __name__ == "__main__":
    main(*sys.argv[1:])
