//! The storage that a topic needs.

use std::{num::NonZeroU32, time::Duration};

use serde::Serialize;

use crate::{Error, ErrorKind, Result};

const DAY_MS: u128 = 86_400_000;
/// What a message takes beyond its own bytes when it is sent alone: a batch's header, a Raft entry and an index row.
const MESSAGE_OVERHEAD_BYTES: u64 = 256;
/// Up to a fifth of a topic's files may be deleted records, which is a quarter on top of the live ones.
const RECLAIM_SHARE: u64 = 4;
/// What `retention.bytes` counts beyond a message's own bytes when it is sent alone: the headers of a batch and a record.
const BATCH_OVERHEAD_BYTES: u64 = 80;
/// The same with room for a key and headers, which an average size often leaves out.
const KEYED_OVERHEAD_BYTES: u64 = 256;
/// Keys are uneven, so one partition may get this many times its share.
const SKEW: u64 = 2;
/// The few keys of a small topic may all fall into one partition.
const SKEW_BYTES: u64 = 10_000_000;

/// What a topic is expected to be sent.
#[derive(Debug, Clone, Copy)]
pub struct Traffic {
    pub messages_per_day: u64,
    pub average_size: u64,
}

#[derive(Serialize)]
pub struct Estimate {
    partitions: u32,
    replication_factor: u32,
    topic_bytes: u64,
    /// For each partition.
    retention_bytes: u64,
    cluster_bytes: u64,
    overhead_bytes: u64,
    disk_bytes: u64,
    /// For each partition, with room to spare.
    recommended_retention_bytes: u64,
}

impl Traffic {
    /// What one copy of the topic comes to hold.
    fn kept_bytes(self, retention: Duration) -> Result<u64> {
        let daily = u128::from(self.messages_per_day) * u128::from(self.average_size);
        let bytes = daily.checked_mul(retention.as_millis()).and_then(|it| i64::try_from(it.div_ceil(DAY_MS)).ok());
        bytes.map(i64::unsigned_abs).ok_or_else(too_much)
    }

    /// A `retention.bytes` that this traffic does not reach. A day's messages may all come at once, so the
    /// retention is rounded up to whole days.
    pub fn recommended_limit(self, retention: Duration, partitions: u32) -> Result<u64> {
        let millis = retention.as_millis().max(1).next_multiple_of(DAY_MS);
        let days = Duration::from_millis(u64::try_from(millis).map_err(|_| too_much())?);
        let whole =
            |overhead: u64| Self { average_size: self.average_size.saturating_add(overhead), ..self }.kept_bytes(days);
        let share = whole(BATCH_OVERHEAD_BYTES)?.div_ceil(partitions.max(1).into());
        Ok(share.saturating_mul(SKEW).saturating_add(SKEW_BYTES).min(whole(KEYED_OVERHEAD_BYTES)?))
    }

    pub fn estimate(self, retention: Duration, partitions: NonZeroU32, replicas: NonZeroU32) -> Result<Estimate> {
        let (partitions, replication_factor) = (partitions.get(), replicas.get());
        let replicated = |bytes: u64| bytes.checked_mul(replication_factor.into()).ok_or_else(too_much);
        let topic_bytes = self.kept_bytes(retention)?;
        let stored = topic_bytes + Self { average_size: MESSAGE_OVERHEAD_BYTES, ..self }.kept_bytes(retention)?;
        let (cluster_bytes, disk_bytes) =
            (replicated(topic_bytes)?, replicated(stored.saturating_add(stored / RECLAIM_SHARE))?);
        Ok(Estimate {
            partitions,
            replication_factor,
            topic_bytes,
            retention_bytes: topic_bytes.div_ceil(partitions.into()),
            cluster_bytes,
            overhead_bytes: disk_bytes - cluster_bytes,
            disk_bytes,
            recommended_retention_bytes: self.recommended_limit(retention, partitions)?,
        })
    }
}

impl Estimate {
    /// Each with its name and what it means.
    pub fn figures(&self) -> [(&'static str, u64, String); 6] {
        let count = |many: u32, noun| format!("{many} {noun}{}", if many == 1 { "" } else { "s" });
        let (partitions, replicas) = (count(self.partitions, "partition"), count(self.replication_factor, "replica"));
        [
            ("Topic", self.topic_bytes, "one copy of the messages".into()),
            ("Retention bytes", self.retention_bytes, format!("an even share, with {partitions}")),
            ("Cluster", self.cluster_bytes, format!("over {replicas}")),
            (
                "Disk overhead",
                self.overhead_bytes,
                "headers, indexes, and deleted records that wait to be reclaimed".into(),
            ),
            ("Disk to allow", self.disk_bytes, "over all nodes, besides each node's write-ahead log".into()),
            (
                "Size limit to set",
                self.recommended_retention_bytes,
                "a partition, with room for headers, bursts and uneven keys".into(),
            ),
        ]
    }
}

fn too_much() -> Error {
    ErrorKind::InvalidRequest.with("that comes to more than 9 exabytes: check the numbers and their units")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recommended_limit_holds_keyed_messages_that_come_once_a_day_to_one_partition() {
        let traffic = Traffic { messages_per_day: 1000, average_size: 100 };
        // Each is a batch of its own, with a UUID as its key.
        let day_bytes = 1000 * (100 + 36 + 70);
        for (hours, partitions, days) in [(1, 1, 1), (24, 1, 1), (24, 6, 1), (36, 1, 2)] {
            let limit = traffic.recommended_limit(Duration::from_secs(hours * 3600), partitions).unwrap();
            assert!(limit >= days * day_bytes, "{limit} for {hours} h and {partitions} partitions");
        }
    }
}
