//! Writing: order, acknowledgements, refusals and idempotence.

use bytes::Bytes;
use flotilla_record::{Batch, Compression, Record};
use kafka_protocol::messages::{InitProducerIdRequest, ListOffsetsRequest};

use super::{
    leader_of_events,
    requests::{self, LATEST, batch, batch_of, batches, sequenced, valued},
    wire::{BY_NAME, Kafka, frame},
};
use crate::harness::eventually;

#[tokio::test]
async fn pipelined_requests_take_effect_in_order_and_are_answered_in_order() {
    let (cluster, mut kafka) = leader_of_events(3, &[]).await;
    let values: Vec<_> = (0..600).map(|n| n.to_string()).collect();

    for value in &values {
        kafka.send(&requests::produce("events", batch(value.clone())), BY_NAME).await;
    }
    kafka.send(&requests::list_offsets("events", LATEST), 7).await;

    for offset in 0..600 {
        assert_eq!(kafka.acknowledgement().await, Ok(offset));
    }
    assert_eq!(kafka.receive::<ListOffsetsRequest>(7).await.topics[0].partitions[0].offset, 600);
    assert_eq!(cluster.grpc(3).read_values("events").await, values);
}

#[tokio::test]
async fn a_write_does_not_wait_for_the_acknowledgement_of_the_one_before() {
    let (mut cluster, mut kafka) = leader_of_events(3, &[("min.insync.replicas", "3")]).await;
    cluster.pause(3);

    // Had the second waited for the first to end, which takes until node 3 is given up on, it would have been refused.
    let request = frame(&requests::produce("events", batch("value")), BY_NAME);
    kafka.send_bytes(&request.repeat(2)).await;

    let stored_but_too_few_in_sync = Err(20);
    assert_eq!(kafka.acknowledgement().await, stored_but_too_few_in_sync);
    assert_eq!(kafka.acknowledgement().await, stored_but_too_few_in_sync);
}

#[tokio::test]
async fn acks_0_gets_no_answer_and_is_stored_though_the_client_closes_at_once() {
    let (cluster, mut kafka) = leader_of_events(3, &[]).await;
    let unanswered = frame(&requests::produce("events", batch("value")).with_acks(0), BY_NAME);

    kafka.send_bytes(&unanswered).await;
    assert_eq!(kafka.list_offset("events", LATEST).await.offset, 1);
    kafka.send_bytes(&unanswered.repeat(500)).await;
    drop(kafka);
    eventually("all are stored", async || cluster.grpc(1).offsets("events").await.unwrap() == (0, 501)).await;

    // This is how a client that wants no answers learns that the leader is elsewhere.
    let mut follower = Kafka::to(&cluster, 2).await;
    follower.send_bytes(&unanswered).await;
    assert_eq!(follower.receive_frame().await, None);
}

/// A batch with some bytes replaced, and a checksum that fits.
fn altered(batch: &[u8], position: usize, bytes: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[position..][..bytes.len()].copy_from_slice(bytes);
    Batch::parse(batch.into()).unwrap().with_create_time(0).into_bytes()
}

#[tokio::test]
async fn a_bad_batch_gets_the_code_that_kafka_gives() {
    let (cluster, mut kafka) = leader_of_events(1, &[("max.message.bytes", "5000")]).await;
    let good = batch("value");
    let (attributes, record_count) = (21, 57);

    for (what, batch, code) in [
        ("a bad checksum", [&good[..good.len() - 2], b"!\0"].concat().into(), 2),
        ("cut short", good.slice(..good.len() - 1), 2),
        ("a wrong count", altered(&good, record_count, &[0, 0, 0, 2]), 87),
        ("transactional", altered(&good, attributes, &[0, 0x10]), 87),
        ("too large", batch(vec![0; 10_000]), 10),
    ] {
        assert_eq!(kafka.produce("events", batch).await, Err(code), "{what}");
    }
    kafka.send(&requests::produce("events", good.clone()).with_acks(2), BY_NAME).await;
    assert_eq!(kafka.acknowledgement().await, Err(21));
    let zstd = requests::produce("events", batch_of([valued("value")], Compression::Zstd).into_bytes());
    assert_eq!(kafka.call(&zstd, 6).await.responses[0].partition_responses[0].error_code, 76);

    assert_eq!(kafka.produce("events", good).await, Ok(0));
    assert_eq!(cluster.grpc(1).read_values("events").await, ["value"]);
}

#[tokio::test]
async fn log_append_time_takes_the_place_of_the_producers() {
    let (cluster, mut kafka) = leader_of_events(1, &[("message.timestamp.type", "LogAppendTime")]).await;
    let old = batch_of([Record { timestamp_ms: 5, ..valued("value") }], Compression::Lz4);

    let response = kafka.call(&requests::produce("events", old.into_bytes()), BY_NAME).await;

    let time_ms = response.responses[0].partition_responses[0].log_append_time_ms;
    let served = Batch::parse(batches(&kafka.fetch("events", 0).await).remove(0)).unwrap();
    served.verify_checksum().unwrap();
    assert!(time_ms > 1_700_000_000_000 && served.uses_append_time() && served.max_timestamp_ms() == time_ms);
    assert_eq!(cluster.grpc(1).read("events", 0).await.unwrap()[0].timestamp_ms, time_ms);
}

#[tokio::test]
async fn a_retry_is_stored_once_and_a_gap_or_an_old_epoch_is_refused() {
    let (mut cluster, mut kafka) = leader_of_events(3, &[]).await;
    let id = kafka.call(&InitProducerIdRequest::default().with_transactional_id(None), 5).await.producer_id.0;
    // A producer that the partition does not know may start anywhere.
    for (offset, sequence) in (0..).zip(10..15) {
        assert_eq!(kafka.produce("events", sequenced(id, 0, sequence)).await, Ok(offset));
    }

    cluster.kill(1);
    let leader = cluster.wait_settled("events").await.partitions[0].leader.unwrap();
    let mut kafka = Kafka::to(&cluster, leader).await;

    for (offset, sequence) in (0..).zip(10..15) {
        assert_eq!(kafka.produce("events", sequenced(id, 0, sequence)).await, Ok(offset));
    }
    for (epoch, sequence, outcome) in [(0, 16, Err(45)), (1, 15, Err(45)), (1, 0, Ok(5)), (0, 15, Err(47))] {
        assert_eq!(kafka.produce("events", sequenced(id, epoch, sequence)).await, outcome, "{epoch} {sequence}");
    }
}

#[tokio::test]
async fn a_refused_first_batch_is_not_overtaken() {
    let (mut cluster, mut kafka) = leader_of_events(3, &[("min.insync.replicas", "3")]).await;
    cluster.kill(3);
    cluster.wait_settled("events").await;
    for producer in [1, 2] {
        assert_eq!(kafka.produce("events", sequenced(producer, 0, 0)).await, Err(19));
    }
    cluster.restart(3).await;
    cluster.wait_settled("events").await;

    for (sequence, outcome) in [(1, Err(19)), (1, Err(45)), (0, Ok(0)), (1, Ok(1))] {
        assert_eq!(kafka.produce("events", sequenced(1, 0, sequence)).await, outcome);
    }
    // A retry that went some other way closes the gap too.
    assert_eq!(Kafka::to(&cluster, 1).await.produce("events", sequenced(2, 0, 0)).await, Ok(2));
    assert_eq!(kafka.produce("events", sequenced(2, 0, 1)).await, Ok(3));
}

/// After a sequence error, librdkafka starts a new epoch, and so stores twice whatever it has sent and had no answer to.
#[tokio::test]
async fn the_batches_behind_a_refused_one_are_told_to_come_again_too() {
    let (mut cluster, mut kafka) = leader_of_events(3, &[("min.insync.replicas", "3")]).await;
    assert_eq!(kafka.produce("events", sequenced(1, 0, 0)).await, Ok(0));
    cluster.kill(3);
    cluster.wait_settled("events").await;
    let too_few_in_sync = Err(19);
    assert_eq!(kafka.produce("events", sequenced(1, 0, 1)).await, too_few_in_sync);
    cluster.restart(3).await;
    cluster.wait_settled("events").await;

    for sequence in [2, 3] {
        assert_eq!(kafka.produce("events", sequenced(1, 0, sequence)).await, too_few_in_sync);
    }
    // A client that goes on without the refused batch has given it up, and so has left a gap.
    assert_eq!(kafka.produce("events", sequenced(1, 0, 2)).await, Err(45));
    for sequence in 1..=3 {
        assert_eq!(kafka.produce("events", sequenced(1, 0, sequence)).await, Ok(sequence.into()));
    }
    assert_eq!(kafka.produce("events", sequenced(1, 0, 5)).await, Err(45));
}

#[tokio::test]
async fn the_batch_behind_a_corrupt_one_is_not_called_corrupt() {
    let (_cluster, mut kafka) = leader_of_events(1, &[]).await;
    assert_eq!(kafka.produce("events", sequenced(1, 0, 0)).await, Ok(0));
    let sound = sequenced(1, 0, 1);

    assert_eq!(kafka.produce("events", [&sound[..sound.len() - 2], b"!\0"].concat().into()).await, Err(2));
    assert_eq!(kafka.produce("events", sequenced(1, 0, 2)).await, Err(45));
}
