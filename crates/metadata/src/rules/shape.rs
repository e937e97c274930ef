//! Which of a topic's partitions take writes, and what became of those that it has removed.

use std::{ops::Range, sync::Arc};

use flotilla_base::{ErrorKind, LogId, Result, TopicId};

use crate::{Log, Metadata, Shrink, Topic, shape::Origin};

impl Origin {
    pub(super) fn new(topic: &Topic, partitions: Range<u32>) -> Self {
        Self { topic: topic.id, partitions, version: topic.shape.version, expired: false }
    }
}

impl Topic {
    /// How many partitions keys map over. Any beyond these are closed by a shrink.
    pub fn open_partitions(&self) -> u32 {
        self.running_shrink().map_or(self.partitions.len() as u32, |shrink| shrink.terms.partitions)
    }

    pub fn running_shrink(&self) -> Option<&Shrink> {
        self.shape.shrink.as_ref().filter(|shrink| shrink.is_running())
    }

    pub fn is_read_only(&self) -> bool {
        self.shape.origin.is_some()
    }

    /// Whether it is a retired topic that is known to be empty.
    pub fn has_expired(&self) -> bool {
        self.shape.origin.as_ref().is_some_and(|origin| origin.expired)
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.is_read_only() {
            let name = &self.name;
            return Err(ErrorKind::ReadOnly.with(format!("topic {name} is read-only: it holds retired partitions")));
        }
        Ok(())
    }

    /// The id that Kafka clients are given, which changes when partitions are removed. librdkafka ignores a lower count
    /// of partitions under the same id, and would send records to the removed ones for ever.
    pub fn kafka_id(&self) -> TopicId {
        TopicId(self.id.0.wrapping_add(self.shape.last_retired.into()))
    }

    /// Every id that the topic has had. A client may still use an earlier one.
    pub fn kafka_ids(&self) -> impl Iterator<Item = TopicId> {
        (0..=self.shape.last_retired).map(|retired| TopicId(self.id.0.wrapping_add(retired.into())))
    }

    pub fn has_log(&self, log: LogId) -> bool {
        self.partitions.iter().any(|it| it.id == log)
    }

    /// Whether the log that was this partition in that version of the shape has since left the topic.
    pub fn has_removed(&self, partition: u32, version: u64) -> bool {
        self.shape.removals.get(&partition).is_some_and(|removal| removal.version > version)
    }

    /// Adds a partition, above the offsets and leader epochs of any that had its number before.
    pub(super) fn add_partition(&mut self, mut log: Log) {
        if let Some(removal) = self.shape.removals.get(&(self.partitions.len() as u32)) {
            (log.first_offset, log.first_epoch) = (removal.offset, removal.epoch);
        }
        self.partitions.push(log);
        self.shape.version += 1;
    }

    /// Refuses a change that is to leave the topic with its present settings and this many partitions.
    pub(super) fn check_alteration(&self, partitions: usize) -> Result<()> {
        let refuse = |what| {
            Err(ErrorKind::Shrinking.with(format!("topic {} is being shrunk: {what} when that is over", self.name)))
        };
        match (self.running_shrink(), partitions == self.partitions.len()) {
            (Some(_), false) => refuse("change its partitions"),
            (Some(_), true) if self.settings.is_compacted() => refuse("make it compacted"),
            (None, false) => self.check_writable(),
            _ => Ok(()),
        }
    }
}

impl Metadata {
    /// The topics that shrinks have retired from one, after this version of its shape.
    pub fn retired_from<'a>(&'a self, topic: &Topic, version: u64) -> Vec<&'a Arc<Topic>> {
        if topic.shape.last_retired == 0 {
            return Vec::new();
        }
        let is_later = |origin: &Origin| origin.topic == topic.id && origin.version > version;
        self.topics.values().filter(|retired| retired.shape.origin.as_ref().is_some_and(is_later)).collect()
    }

    /// The retired topic, and the partition there, that a topic's partition went to after this version of its shape.
    pub fn retired_partition(&self, topic: TopicId, partition: u32, version: u64) -> Option<(&Arc<Topic>, u32)> {
        let origins = self.topics.values().filter_map(|retired| Some((retired, retired.shape.origin.as_ref()?)));
        let later =
            origins.filter(|(_, it)| it.topic == topic && it.version > version && it.partitions.contains(&partition));
        later.min_by_key(|(_, it)| it.version).map(|(retired, it)| (retired, partition - it.partitions.start))
    }
}
