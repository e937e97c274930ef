"""A worker of a shared subscription, which dies of an uncaught exception at its first record.

    crashing_worker.py ADDRESS TOPIC DEAD_LETTER_TOPIC

It needs the generated stubs on its path. It exits with 0 once no record is left.
"""

import sys
from queue import SimpleQueue

import grpc
from flotilla.v1.groups_pb2 import SUBSCRIPTION_TYPE_SHARED, Start, SubscribeRequest
from flotilla.v1.groups_pb2_grpc import GroupsStub


def main(address, topic, dead_letter_topic):
    retries = {"dead_letter_topic": dead_letter_topic, "max_attempts": 2}
    start = Start(topic=topic, group="workers", type=SUBSCRIPTION_TYPE_SHARED, until_end=True, **retries)
    requests = SimpleQueue()
    requests.put(SubscribeRequest(start=start))
    with grpc.insecure_channel(address) as channel:
        for message in GroupsStub(channel).Subscribe(iter(requests.get, None)):
            if message.records.records:
                raise RuntimeError(f"attempt {message.records.attempt}")


if __name__ == "__main__":
    main(*sys.argv[1:])
