//! A damaged segment takes one replica out of sync until a peer has mended it, and never stops the node.

use std::time::Duration;

use flotilla_proto::v1::trim_partition_request::Before;
use kafka_protocol::ResponseError;

use super::files::{Damage, Kind, OPEN_SEGMENTS, SEALED_SEGMENTS, Spot};
use crate::{
    harness::{Cluster, Grpc, eventually, keyed, throughout, values},
    kafka::wire::Kafka,
};

/// A record of this size goes straight to a segment.
const RECORD_BYTES: usize = 200_000;
/// These fit in the smallest segment, which stays open.
const FEW_RECORDS: u64 = 3;
/// These fill several segments, so the first is sealed.
const MANY_RECORDS: u64 = 24;

fn word(offset: u64) -> String {
    format!("<record {offset:>7}>")
}

fn value(offset: u64) -> String {
    word(offset).repeat(RECORD_BYTES / word(offset).len())
}

/// A cluster with the topics `events` and `sound` on every node, both of which node 1 leads.
async fn filled(nodes: u32, records: u64) -> Cluster {
    let cluster = Cluster::plan(nodes).with_faulty_disks().launch().await;
    for topic in ["events", "sound"] {
        // With so little to keep, even a burst of records is spread over small segments.
        cluster.create_topic_on(topic, &cluster.ids(), &[("retention.bytes", "8MiB")]).await;
    }
    cluster.any().append("sound", "before").await.unwrap();
    for offset in 0..records {
        cluster.any().append("events", value(offset)).await.unwrap();
    }
    cluster
}

/// Waits until the first record of `events` is in a segment of this kind, and in no other.
async fn first_record(cluster: &Cluster, id: u32, kind: Kind) -> Spot {
    eventually(&format!("node {id} has the first record in {}", kind.0), async || {
        let is_moving = kind == SEALED_SEGMENTS && Spot::find(cluster, id, OPEN_SEGMENTS, &word(0)).is_some();
        Spot::find(cluster, id, kind, &word(0)).filter(|_| !is_moving)
    })
    .await
}

/// Waits until a fetch fails with an error that speaks of damage. Until then, no fetch may succeed.
pub async fn wait_until_reported(grpc: &Grpc, topic: &str, offset: u64) {
    eventually("a read reports the damage", async || match grpc.fetch(topic, 0, offset).await {
        Ok(fetched) => panic!("the fetch at {offset} succeeded, with {} records", fetched.records.len()),
        Err(error) if error.message().contains("damaged") => Ok(()),
        Err(error) => Err(error),
    })
    .await;
}

/// Node 1 can then sync small writes, but not the records that would mend it.
fn hold_up_mending(cluster: &Cluster) {
    cluster.stall_fsyncs_of_at_least(1, RECORD_BYTES as u64);
}

async fn is_in_sync(cluster: &Cluster) -> bool {
    cluster.grpc(2).partition("events", 0).await.unwrap().in_sync.contains(&1)
}

fn assert_all_records(found: &[String], records: u64) {
    assert!(found.iter().cloned().eq((0..records).map(value)), "{} records were read, or wrong ones", found.len());
}

async fn assert_out_of_sync_until_mended(mut cluster: Cluster, records: u64) {
    cluster.wait_settled("sound").await;
    cluster.grpc(1).append("sound", "after").await.unwrap();
    assert_eq!(values(&cluster.copy_on(1, "sound").await), ["before", "after"]);
    throughout(Duration::from_secs(2), async || assert!(!is_in_sync(&cluster).await)).await;
    let read = eventually("a peer serves the records", async || cluster.grpc(1).read("events", 0).await).await;
    assert_all_records(&values(&read), records);

    cluster.mend_disk(1);
    cluster.wait_settled("events").await;
    cluster.wait_healthy().await;

    // Being in sync again means that the records are on this node's own disk.
    cluster.kill_all();
    cluster.drop_unsynced_writes(1, |_| 0);
    cluster.recover(1, "--yes").run().await.success();
    cluster.restart(1).await;
    let read = eventually("node 1 serves the records alone", async || cluster.grpc(1).read("events", 0).await).await;
    assert_all_records(&values(&read), records);
}

async fn assert_noticed_at_the_start_and_mended(kind: Kind, damage: Damage) {
    let records = if kind == SEALED_SEGMENTS { MANY_RECORDS } else { FEW_RECORDS };
    let mut cluster = filled(3, records).await;
    let spot = first_record(&cluster, 1, kind).await;
    cluster.kill(1);
    cluster.wait_settled("events").await;
    spot.damage(damage);

    hold_up_mending(&cluster);
    cluster.restart(1).await;

    assert_out_of_sync_until_mended(cluster, records).await;
}

#[tokio::test]
async fn a_deleted_sealed_segment_is_mended() {
    assert_noticed_at_the_start_and_mended(SEALED_SEGMENTS, Damage::Delete).await;
}

#[tokio::test]
async fn a_sealed_segment_that_is_cut_short_is_mended() {
    assert_noticed_at_the_start_and_mended(SEALED_SEGMENTS, Damage::CutEnd).await;
}

#[tokio::test]
async fn a_deleted_open_segment_is_mended() {
    assert_noticed_at_the_start_and_mended(OPEN_SEGMENTS, Damage::Delete).await;
}

#[tokio::test]
async fn an_open_segment_that_is_cut_short_is_mended() {
    assert_noticed_at_the_start_and_mended(OPEN_SEGMENTS, Damage::CutEnd).await;
}

#[tokio::test]
async fn a_leader_that_reads_a_flipped_bit_hands_over_and_is_mended() {
    let mut cluster = filled(3, MANY_RECORDS).await;
    let spot = first_record(&cluster, 1, SEALED_SEGMENTS).await;
    // A start empties the cache.
    cluster.terminate(1).await;
    cluster.restart(1).await;
    cluster.wait_settled("events").await;
    hold_up_mending(&cluster);
    spot.damage(Damage::FlipBit);

    eventually("node 1 leaves the in-sync replicas", async || {
        if let Ok(read) = cluster.grpc(1).read("events", 0).await {
            assert_all_records(&values(&read), MANY_RECORDS);
        }
        !is_in_sync(&cluster).await
    })
    .await;

    assert_out_of_sync_until_mended(cluster, MANY_RECORDS).await;
}

#[tokio::test]
async fn a_kafka_client_that_reads_a_flipped_bit_gets_a_code_on_which_it_tries_again() {
    let mut cluster = filled(1, MANY_RECORDS).await;
    let spot = first_record(&cluster, 1, SEALED_SEGMENTS).await;
    cluster.terminate(1).await;
    cluster.restart(1).await;
    cluster.wait_settled("events").await;
    spot.damage(Damage::FlipBit);

    let mut kafka = Kafka::to(&cluster, 1).await;

    assert_eq!(kafka.fetch("events", 0).await.error_code, ResponseError::KafkaStorageError.code());
}

/// What node 1 serves when it is the only node left.
async fn alone_on_node_1(mut cluster: Cluster, topic: &str) -> Vec<String> {
    cluster.wait_settled(topic).await;
    cluster.wait_healthy().await;
    cluster.kill_all();
    cluster.recover(1, "--yes").run().await.success();
    cluster.restart(1).await;
    cluster.wait_settled(topic).await;
    cluster.grpc(1).read_values(topic).await
}

#[tokio::test]
async fn a_lost_segment_that_the_peers_have_trimmed_away_gives_way_to_their_snapshot() {
    let mut cluster = filled(3, MANY_RECORDS).await;
    let spot = first_record(&cluster, 1, SEALED_SEGMENTS).await;
    cluster.kill(1);
    cluster.wait_settled("events").await;
    spot.damage(Damage::Delete);
    cluster.grpc(2).trim("events", Before::Offset(20)).await.unwrap();
    let is_gone =
        |id| [OPEN_SEGMENTS, SEALED_SEGMENTS].iter().all(|kind| Spot::find(&cluster, id, *kind, &word(0)).is_none());
    eventually("the peers have dropped the segment", async || is_gone(2) && is_gone(3)).await;

    cluster.restart(1).await;

    assert!(alone_on_node_1(cluster, "events").await.into_iter().eq((20..MANY_RECORDS).map(value)));
}

#[tokio::test]
async fn a_damaged_segment_of_compacted_records_is_mended() {
    let mut cluster = Cluster::start(3).await;
    let settings = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
    cluster.create_topic_on("table", &[1, 2, 3], &settings).await;
    let grpc = cluster.any();
    grpc.produce("table", [keyed("0", "superseded".repeat(RECORD_BYTES / 10))]).await.unwrap();
    for key in 0..FEW_RECORDS {
        grpc.produce("table", [keyed(key.to_string(), value(key))]).await.unwrap();
    }
    // The entries' own segment goes once they have all been compacted.
    let has_compacted = |id| Spot::find(&cluster, id, OPEN_SEGMENTS, "supersededsuperseded").is_none();
    eventually("every replica has compacted", async || cluster.ids().into_iter().all(has_compacted)).await;
    first_record(&cluster, 1, OPEN_SEGMENTS).await.damage(Damage::FlipBit);

    let report = cluster.cli("node scrub 1").run().await;

    assert!(String::from_utf8_lossy(&report.stdout).contains("table"), "{}", String::from_utf8_lossy(&report.stdout));
    eventually("node 1 is mended", async || cluster.log(1).contains("mended the damaged segments")).await;
    cluster.restart_all().await;
    assert_all_records(&alone_on_node_1(cluster, "table").await, FEW_RECORDS);
}

/// Damages the first record on every node. The cluster fails the test if a node stops.
async fn assert_reported_with_no_sound_copy(nodes: u32, damage: Damage) -> Cluster {
    let mut cluster = filled(nodes, MANY_RECORDS).await;
    let mut spots = Vec::new();
    for id in cluster.ids() {
        spots.push(first_record(&cluster, id, SEALED_SEGMENTS).await);
    }
    cluster.kill_all();
    spots.iter().for_each(|spot| spot.damage(damage));
    cluster.ids().into_iter().for_each(|id| cluster.spawn(id));
    cluster.wait_settled("sound").await;

    for id in cluster.ids() {
        wait_until_reported(&cluster.grpc(id), "events", 0).await;
    }
    cluster.any().append("sound", "after").await.unwrap();
    assert_eq!(cluster.any().read_values("sound").await, ["before", "after"]);
    cluster
}

#[tokio::test]
async fn damage_to_every_replica_gives_readers_an_error_and_stops_no_node() {
    assert_reported_with_no_sound_copy(3, Damage::FlipBit).await;
}

#[tokio::test]
async fn damage_to_the_only_replica_gives_readers_an_error_until_it_is_trimmed_away() {
    let (cluster, last) = (assert_reported_with_no_sound_copy(1, Damage::FlipBit).await, MANY_RECORDS - 1);
    cluster.any().trim("events", Before::Offset(last)).await.unwrap();
    assert!(cluster.any().read_values("events").await == [value(last)]);
    cluster.wait_healthy().await;
}

#[tokio::test]
async fn the_loss_of_a_file_of_the_only_replica_gives_readers_an_error_until_the_topic_is_deleted() {
    let cluster = assert_reported_with_no_sound_copy(1, Damage::Delete).await;
    cluster.cli("topic delete events --yes").run().await.success();
    cluster.wait_healthy().await;
}
