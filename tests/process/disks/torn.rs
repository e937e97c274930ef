//! What was never synced may be torn in any way, and what was synced is never dropped in silence.

use std::fs;

use super::files::{Damage, Kind, OPEN_SEGMENTS, Spot, WAL};
use crate::harness::{Cluster, Load, eventually};

/// A record of this size goes to the WAL, where it spans several pages and blocks.
const TAIL_BYTES: usize = 60_000;
/// A record of this size goes straight to a segment.
const SEGMENT_BYTES: usize = 200_000;
const SEEDS: u64 = 5;

async fn one_node() -> Cluster {
    let cluster = Cluster::plan(1).with_faulty_disks().launch().await;
    cluster.create_topic("events", 1).await;
    cluster
}

fn padded(word: &str, bytes: usize) -> String {
    word.repeat(bytes / word.len())
}

/// Cuts the power in several ways, each time while a record waits for its fsync. It may survive, but only whole.
async fn assert_starts_after_every_tear(kind: Kind, bytes: usize) {
    let (mut cluster, mut kept) = (one_node().await, Vec::new());
    for round in 0..3 + SEEDS {
        kept.push(padded(&format!("<synced {round}>"), bytes));
        cluster.any().append("events", kept.last().unwrap().clone()).await.unwrap();
        cluster.stall_fsyncs_of_at_least(1, bytes as u64 / 2);
        let (grpc, word) = (cluster.any(), format!("<torn {round}>"));
        let torn = padded(&word, bytes);
        let sent = torn.clone();
        let append = tokio::spawn(async move { grpc.append("events", sent).await });
        eventually("the record is written", async || Spot::find(&cluster, 1, kind, &word)).await;
        cluster.kill(1);
        append.await.unwrap().expect_err("the record was acknowledged before its fsync");

        match round {
            0 => cluster.zero_unsynced_pages(1, |_| true),
            1 => cluster.zero_unsynced_pages(1, |page| page == 0),
            2 => cluster.zero_unsynced_pages(1, |page| page == 3),
            seed => cluster.tear_unsynced_writes(1, seed),
        }
        cluster.mend_disk(1);
        cluster.restart_all().await;

        let found = cluster.any().read_values("events").await;
        kept.extend((found.len() > kept.len()).then_some(torn));
        assert!(found == kept, "round {round} left {} records, which are not the {} expected", found.len(), kept.len());
    }
}

#[tokio::test]
async fn a_torn_wal_is_never_refused() {
    assert_starts_after_every_tear(WAL, TAIL_BYTES).await;
}

#[tokio::test]
async fn a_torn_segment_is_never_refused() {
    assert_starts_after_every_tear(OPEN_SEGMENTS, SEGMENT_BYTES).await;
}

#[tokio::test]
async fn a_whole_cluster_comes_back_from_torn_power_cuts_under_load() {
    // With small buffers, entries are always on their way from the tail to a segment.
    let mut cluster = Cluster::plan(3).with_faulty_disks().with_flags("--write-buffer-size 64KiB").launch().await;
    cluster.create_topic("events", 3).await;
    let load = Load::start(&cluster, "events").await;
    for seed in 0..SEEDS {
        load.wait_for_progress().await;
        cluster.kill_all();
        cluster.ids().into_iter().for_each(|id| cluster.tear_unsynced_writes(id, 10 * seed + u64::from(id)));
        cluster.restart_all().await;
    }
    load.wait_for_progress().await;
    load.finish().await.check(&cluster).await;
}

async fn assert_stops_and_names(cluster: &mut Cluster, spot: &Spot) {
    cluster.spawn(1);
    let log = cluster.wait_for_failure(1).await;
    let error = log.lines().find(|line| line.starts_with("error:")).unwrap_or(&log);
    assert!(error.contains("stored data is corrupt") && error.contains(spot.path.to_str().unwrap()), "{error}");
}

/// The damage looks just like a torn end, but the record was acknowledged.
#[tokio::test]
async fn a_wal_that_lost_its_synced_end_stops_the_node_by_name() {
    for damage in [Damage::ZeroEnd, Damage::CutEnd, Damage::FlipBit] {
        let mut cluster = one_node().await;
        cluster.any().append("events", padded("<last>", 1000)).await.unwrap();
        cluster.kill(1);
        let spot = Spot::find(&cluster, 1, WAL, "<last>").unwrap();
        spot.damage(damage);

        // A refusal must leave the evidence, or a supervisor's next attempt would succeed.
        for _ in 0..2 {
            assert_stops_and_names(&mut cluster, &spot).await;
        }
    }
}

#[tokio::test]
async fn a_segment_that_lost_its_synced_end_says_so_and_gives_the_offset_to_no_other_record() {
    for damage in [Damage::ZeroEnd, Damage::CutEnd, Damage::FlipBit] {
        let mut cluster = one_node().await;
        for word in ["<first>", "<last>"] {
            cluster.any().append("events", padded(word, SEGMENT_BYTES)).await.unwrap();
        }
        cluster.kill(1);
        Spot::find(&cluster, 1, OPEN_SEGMENTS, "<last>").unwrap().damage(damage);

        for _ in 0..2 {
            cluster.restart(1).await;
            super::damage::wait_until_reported(&cluster.any(), "events", 1).await;
        }
        let offset = cluster.any().append("events", "next").await.ok();
        assert!(offset.is_none_or(|offset| offset == 2), "after {damage:?}, the next record got offset {offset:?}");
    }
}

/// Where the last record of a MANIFEST begins. A record has a header of 7 bytes, with the body's length at byte 4.
fn last_record_of(manifest: &[u8]) -> u64 {
    assert!(manifest.len() < 32 << 10, "the records of a larger file are split into blocks");
    let next = |&at: &usize| Some(at + 7 + usize::from(u16::from_le_bytes([manifest[at + 4], manifest[at + 5]])));
    let starts = std::iter::successors(Some(0), |at| next(at).filter(|next| *next < manifest.len()));
    starts.last().unwrap() as u64
}

/// RocksDB itself takes a MANIFEST that ends early for one whose last write was never synced.
#[tokio::test]
async fn a_manifest_that_lost_its_end_stops_the_node_by_name() {
    for directory in ["rocksdb", "rocksdb/segments"] {
        let mut cluster = one_node().await;
        cluster.any().append("events", "kept").await.unwrap();
        cluster.restart_all().await;
        let directory = cluster.data_dir(1).join(directory);
        // The second number in `EXTENT` is the length that the node knows to be synced.
        let (path, synced) = eventually("the node has noted the MANIFEST's length", async || {
            let path = directory.join(fs::read_to_string(directory.join("CURRENT")).ok()?.trim());
            let (manifest, extent) = (fs::read(&path).ok()?, fs::read(directory.join("EXTENT")).ok()?);
            (extent.get(8..16)? == (manifest.len() as u64).to_be_bytes()).then_some((path, manifest))
        })
        .await;
        cluster.kill(1);
        let whole = fs::read(&path).unwrap();

        for position in [last_record_of(&synced), synced.len() as u64 - 1] {
            for damage in [Damage::CutEnd, Damage::FlipBit] {
                let spot = Spot { path: path.clone(), position };
                spot.damage(damage);
                assert_stops_and_names(&mut cluster, &spot).await;
                fs::write(&path, &whole).unwrap();
            }
        }

        // The refusals have deleted nothing.
        cluster.restart_all().await;
        assert_eq!(cluster.any().read_values("events").await, ["kept"]);
    }
}
