//! A consumer's place in one partition.

use std::{collections::BTreeMap, ops::Range};

use flotilla_proto::v1::{Isolation, ListOffsetsRequest, PartitionOffset, Reason};

use super::{ConsumerOptions, Start};
use crate::{Client, Error, Result, routes::Routes};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cursor {
    pub partition: u32,
    /// The version of the topic's shape in which the partition is meant.
    pub shape_version: u64,
    /// The next offset to fetch.
    pub offset: u64,
    /// The partition's end when last heard, or `None` if that may be long out of date.
    pub end: Option<u64>,
    /// The last forced recovery that `offset` allows for. The first answer tells.
    pub last_recovery: Option<u64>,
    stop: u64,
}

/// Finds where to begin in each partition that the options select.
pub async fn starting(
    client: &Client,
    topic: &str,
    shape_version: u64,
    options: &ConsumerOptions,
) -> Result<Vec<Cursor>> {
    let start = if let Start::Offset(_) = options.start { Start::Earliest } else { options.start };
    let mut partitions = options.partitions.clone();
    partitions.sort_unstable();
    partitions.dedup();
    let (position, isolation) = (Some(start.into()), options.isolation.into());
    let request = ListOffsetsRequest { topic: topic.to_owned(), partitions, position, isolation };
    let found = client.list_offsets(request.clone()).await?;
    if let Some(stray) = options.offsets.keys().find(|&&stray| found.iter().all(|known| known.partition != stray)) {
        let message = format!("an offset was given for partition {stray} of topic {topic}, which is not being read");
        return Err(Error::refused(Reason::UnknownPartition, message));
    }
    // An offset may lie beyond an open transaction. The consumer then waits for that to end.
    let is_beyond = |it: &PartitionOffset| named_offset(it.partition, options).is_some_and(|at| at > it.end_offset);
    let mut ends = BTreeMap::new();
    if options.isolation == Isolation::Committed && found.iter().any(is_beyond) {
        let request = ListOffsetsRequest { isolation: Isolation::Uncommitted.into(), ..request };
        ends.extend(client.list_offsets(request).await?.iter().map(|it| (it.partition, it.end_offset)));
    }
    let start = |it: &PartitionOffset| {
        Cursor::start(topic, shape_version, it, ends.get(&it.partition).copied().unwrap_or(it.end_offset), options)
    };
    found.iter().map(start).collect()
}

fn named_offset(partition: u32, options: &ConsumerOptions) -> Option<u64> {
    match (options.offsets.get(&partition), options.start) {
        (Some(&offset), _) | (None, Start::Offset(offset)) => Some(offset),
        (None, _) => None,
    }
}

impl Cursor {
    /// `end` is the highest offset to start from, which may be further than the consumer can read as yet.
    fn start(
        topic: &str,
        shape_version: u64,
        found: &PartitionOffset,
        end: u64,
        options: &ConsumerOptions,
    ) -> Result<Self> {
        let &PartitionOffset { partition, start_offset: start, end_offset: readable, .. } = found;
        let offset = match named_offset(partition, options) {
            Some(offset) if !(start..=end).contains(&offset) => {
                let message = format!(
                    "offset {offset} is out of range: partition {partition} of topic {topic} starts at {start} \
                     and ends at {end}"
                );
                return Err(Error::OffsetOutOfRange { message, start, end });
            }
            named => named.unwrap_or(found.offset),
        };
        Ok(Self {
            partition,
            shape_version,
            offset,
            end: Some(readable),
            last_recovery: None,
            stop: if options.until_end { readable } else { u64::MAX },
        })
    }

    /// For a partition that was added after the consumer started. Routes that are out of date may still show the
    /// `removed` one of the same number, and that is not read twice.
    pub fn added(partition: u32, routes: &Routes, removed: Option<&Self>) -> Option<Self> {
        let (offset, shape_version) = (routes.first_offset(partition)?, routes.shape.version);
        let is_new = removed.is_none_or(|removed| shape_version > removed.shape_version && offset >= removed.offset);
        is_new.then_some(Self { partition, shape_version, offset, end: None, last_recovery: None, stop: u64::MAX })
    }

    pub fn is_finished(&self) -> bool {
        self.offset >= self.stop
    }

    pub fn is_caught_up(&self) -> bool {
        self.last_recovery.is_some() && self.end.is_some_and(|end| self.offset >= end)
    }

    pub fn backlog(&self) -> u64 {
        self.end.map_or(0, |end| end.saturating_sub(self.offset))
    }

    /// Goes back to `next` if a recovery has cut the partition there, since other records will have the later offsets.
    pub fn allow_for(&mut self, last_recovery: u64, next: u64) {
        if self.last_recovery.is_some_and(|known| known < last_recovery) && next < self.offset {
            self.offset = next;
            self.stop = if self.stop == u64::MAX { u64::MAX } else { next };
        }
        self.last_recovery = self.last_recovery.max(Some(last_recovery));
    }

    /// Moves on to `next`, and returns the offsets on the way that the application wants.
    pub fn advance(&mut self, next: u64, end: u64) -> Range<u64> {
        let passed = self.offset..next.min(self.stop).max(self.offset);
        (self.offset, self.end) = (passed.end, Some(end));
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(options: ConsumerOptions) -> Result<Cursor> {
        let found = PartitionOffset { partition: 2, offset: 10, timestamp_ms: None, start_offset: 10, end_offset: 20 };
        Cursor::start("orders", 0, &found, found.end_offset, &options)
    }

    #[test]
    fn an_explicit_offset_must_be_in_range() {
        let at = |offset| start(ConsumerOptions { start: Start::Offset(offset), ..ConsumerOptions::default() });
        assert_eq!([9, 10, 20, 21].map(|offset| at(offset).is_ok()), [false, true, true, false]);
        let message = "offset 21 is out of range: partition 2 of topic orders starts at 10 and ends at 20";
        assert_eq!(at(21).unwrap_err().to_string(), message);
    }

    #[test]
    fn a_partitions_own_offset_comes_first() {
        let options = ConsumerOptions { start: Start::Offset(0), offsets: [(2, 15)].into(), ..Default::default() };
        assert_eq!(start(options).map(|cursor| (cursor.offset, cursor.backlog())), Ok((15, 5)));
    }

    #[test]
    fn until_end_ignores_what_came_later() {
        let mut cursor = start(ConsumerOptions { until_end: true, ..ConsumerOptions::default() }).unwrap();
        assert_eq!(cursor.advance(15, 30), 10..15);
        assert!(!cursor.is_finished());
        assert_eq!(cursor.advance(25, 30), 15..20);
        assert!(cursor.is_finished());
    }
}
