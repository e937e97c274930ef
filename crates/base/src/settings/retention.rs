//! The age and the size that a topic's partitions are held to.

use std::time::Duration;

use super::{RETENTION_BYTES, RETENTION_MS, Settings};
use crate::{
    limits::{FRAMING_ALLOWANCE_BYTES, TOMBSTONE_SHARE},
    units::{format_duration, format_round_size},
};

impl Settings {
    /// What each partition reserves in a tenant with a quota, unless there is another default.
    pub const DEFAULT_RESERVATION_BYTES: u64 = 500 << 20;

    /// `None` keeps records for ever.
    pub fn retention(&self) -> Option<Duration> {
        self.unsigned(&RETENTION_MS).filter(|_| self.cleans_up_by("delete")).map(Duration::from_millis)
    }

    /// The size that a partition is trimmed to.
    pub fn retention_bytes(&self) -> Option<u64> {
        self.unsigned(&RETENTION_BYTES).filter(|_| self.cleans_up_by("delete") && !self.outranks_default_size())
    }

    /// The size at which a partition refuses writes, because it has a reservation and is not trimmed to it.
    pub fn full_at_bytes(&self) -> Option<u64> {
        self.unsigned(&RETENTION_BYTES).filter(|_| self.under_quota && self.retention_bytes().is_none())
    }

    /// The size that a partition stays within, one way or the other.
    pub fn size_bound(&self) -> Option<u64> {
        self.retention_bytes().or(self.full_at_bytes())
    }

    pub fn is_under_quota(&self) -> bool {
        self.under_quota
    }

    /// What to tell the creator of a topic that is trimmed to a size for which they did not ask.
    pub fn default_limits_note(&self) -> Option<String> {
        let size = format_round_size(self.retention_bytes().filter(|_| self.inherited.contains(RETENTION_BYTES.name))?);
        let age = self.retention().map_or(String::new(), |age| format!("after {}, or ", format_duration(age)));
        Some(format!(
            "the topic was given no retention and no size, so both defaults apply: the oldest records are deleted \
             {age}as soon as a partition holds {size}"
        ))
    }

    /// Whether the size comes from a default, and trimming to it would delete records that someone asked to keep.
    fn outranks_default_size(&self) -> bool {
        let has_own_age = self.values.contains_key(RETENTION_MS.name) && !self.inherited.contains(RETENTION_MS.name);
        // An admin who lengthens the default age, and names no default size, has asked for that age too.
        let has_longer_default_age = self.unsigned(&RETENTION_BYTES) == Some(Self::DEFAULT_RESERVATION_BYTES)
            && self.retention().is_none_or(|age| Some(age) > Self::default().retention());
        self.inherited.contains(RETENTION_BYTES.name) && (self.is_compacted() || has_own_age || has_longer_default_age)
    }
}

impl Settings {
    pub fn largest_batch_bytes(&self) -> u64 {
        (self.max_message_bytes() + FRAMING_ALLOWANCE_BYTES) as u64
    }

    /// What one replica of a partition reserves.
    pub fn reservation(&self) -> Option<u64> {
        let for_tombstones =
            self.full_at_bytes().filter(|_| self.is_compacted()).map_or(0, |bytes| bytes / TOMBSTONE_SHARE);
        Some(self.size_bound()?.saturating_add(self.reserved_batch_bytes.map_or(0, |batch| batch + for_tombstones)))
    }

    /// The room never falls with `max.message.bytes`, because a batch from before may still be held.
    pub fn reserve_last_batch(&mut self) {
        self.reserved_batch_bytes = self.reserved_batch_bytes.max(Some(self.largest_batch_bytes()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Settings {
        let mut settings = Settings::default();
        for (name, value) in text.split(' ').filter_map(|pair| pair.split_once('=')) {
            settings.set(name, value).unwrap();
        }
        settings
    }

    #[test]
    fn a_default_size_never_cuts_an_age_short() {
        for (own, defaults, is_trimmed) in [
            ("", "retention.bytes=500MiB", true),
            ("", "retention.bytes=500MiB retention.ms=1d", true),
            ("", "retention.bytes=1GB retention.ms=-1", true),
            ("retention.ms=-1 retention.bytes=500MiB", "", true),
            ("retention.ms=-1", "retention.bytes=500MiB", false),
            ("retention.ms=1h", "retention.bytes=1GB", false),
            ("", "retention.bytes=500MiB retention.ms=30d", false),
        ] {
            let mut topic = Settings { under_quota: true, ..settings(own) };
            topic.inherit(&settings(defaults));
            let limits = (topic.retention_bytes().is_some(), topic.full_at_bytes().is_some());
            assert_eq!(limits, (is_trimmed, !is_trimmed), "{own} over {defaults}");
        }
    }
}
