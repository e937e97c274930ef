//! What a commit and an abort leave in their partitions.

use flotilla_record::HEADER_BYTES;
use kafka_protocol::{ResponseError::*, messages::ApiVersionsRequest};

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Producer, Protocol, SECOND, THIRD,
    requests::Isolation,
    start,
};
use crate::kafka::wire::{BY_NAME, Kafka};

in_both_protocols!(a_transaction_ends_the_same_way_in_every_topic_and_partition, a_marker_is_one_control_record);

async fn a_transaction_ends_the_same_way_in_every_topic_and_partition(protocol: Protocol) {
    let (cluster, mut client) = start(3).await;
    cluster.create_topic("ledger", 1).await;
    let places = [FIRST, SECOND, THIRD, ("ledger", 0)];
    let mut producer = Producer::start(&client, "payments", protocol).await;

    producer.transact(&places.map(|place| (place, "kept")), Commit).await;
    producer.transact(&places.map(|place| (place, "dropped")), Abort).await;
    for place in places {
        assert_eq!(producer.write(place, "last").await, Ok(4));
        assert_eq!(client.read(place).await, ["kept"]);
    }
    producer.end(Commit).await.unwrap();

    for place in places {
        assert_eq!(client.read(place).await, ["kept", "last"]);
        assert_eq!(client.log(place).await, ["kept", "COMMIT", "dropped", "ABORT", "last", "COMMIT"]);
        assert_eq!(client.ends(place).await, (6, 6));
    }
    assert_eq!(cluster.any().read_values("ledger").await, ["kept", "last"]);
}

async fn a_marker_is_one_control_record(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.transact(&[(FIRST, "dropped")], Abort).await;
    producer.transact(&[(FIRST, "kept")], Commit).await;

    let batches = client.fetch(FIRST, 0, Isolation::Uncommitted).await.batches();

    assert_eq!(Vec::from_iter(batches.iter().map(|(offset, _)| *offset)), [0, 1, 2, 3]);
    let epochs: [i16; 2] = protocol.either([0, 0], [1, 2]);
    for (outcome, (marker, epoch)) in (0..).zip([&batches[1].1, &batches[3].1].into_iter().zip(epochs)) {
        marker.verify_checksum().unwrap();
        let (header, record) = marker.as_bytes().split_at(HEADER_BYTES);
        assert_eq!(header[21..27], [0, 0x30, 0, 0, 0, 0], "it is transactional and control, and has one offset");
        let (id, no_sequence, one_record) = (producer.identity.id.to_be_bytes(), [0xff; 4], [0, 0, 0, 1]);
        assert_eq!(header[43..], [&id[..], &epoch.to_be_bytes(), &no_sequence, &one_record].concat());
        // Its length, attributes and deltas, a key of four bytes, a value of six, and no headers.
        assert_eq!(record, [32, 0, 0, 0, 8, 0, 0, 0, outcome, 12, 0, 0, 0, 0, 0, 0, 0]);
    }
}

#[tokio::test]
async fn a_partition_that_was_added_gets_a_marker_though_nothing_was_written() {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    producer.add(SECOND).await.unwrap();
    producer.transact(&[(FIRST, "dropped")], Abort).await;
    producer.transact(&[(SECOND, "kept")], Commit).await;

    assert_eq!(client.log(SECOND).await, ["ABORT", "kept", "COMMIT"]);
    assert_eq!(client.read(SECOND).await, ["kept"]);
    assert_eq!(client.log(THIRD).await, NOTHING);
}

#[tokio::test]
async fn version_2_is_announced_and_gives_each_transaction_an_epoch_whose_sequences_start_at_0() {
    let (cluster, mut client) = start(1).await;
    let versions = Kafka::to(&cluster, 1).await.call(&ApiVersionsRequest::default(), 4).await;
    let features = versions.finalized_features.iter().map(|it| (it.name.as_str(), it.max_version_level));
    assert_eq!(Vec::from_iter(features), [("transaction.version", 2)]);
    assert!(versions.finalized_features_epoch >= 0);
    let mut producer = Producer::start(&client, "payments", Protocol::Version2).await;

    // At first the partition does not know the producer, and then it does.
    for epoch in [0, 1] {
        assert_eq!(producer.identity.epoch, epoch);
        let overtaking = producer.identity.produce(FIRST, 1, "overtaking");
        assert_eq!(client.produce(FIRST, &overtaking, BY_NAME).await, Err(OutOfOrderSequenceNumber));
        producer.transact(&[(FIRST, "kept")], Commit).await;
    }
    assert_eq!(client.log(FIRST).await, ["kept", "COMMIT", "kept", "COMMIT"]);
}

#[tokio::test]
async fn one_request_adds_all_of_its_partitions_in_version_2() {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Version2).await;
    let mut request = producer.next_batch(FIRST, "first");
    request.topic_data[0]
        .partition_data
        .append(&mut producer.next_batch(SECOND, "second").topic_data[0].partition_data);

    client.produce(FIRST, &request, BY_NAME).await.unwrap();
    producer.end(Commit).await.unwrap();

    assert_eq!([client.log(FIRST).await, client.log(SECOND).await], [["first", "COMMIT"], ["second", "COMMIT"]]);
}
