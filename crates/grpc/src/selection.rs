//! The partitions, the position and the isolation that a request names.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{ErrorKind, Offset, Result};
use flotilla_metadata::Topic;
use flotilla_partition::{Isolation, Partition, Position};
use flotilla_proto::v1::{self, position};

/// The partitions with these numbers, each once and in order, or all of them if there are no numbers.
pub fn chosen(topic: &Arc<Topic>, numbers: Vec<u32>) -> Result<Vec<Partition>> {
    if numbers.is_empty() {
        return Ok(Partition::all(topic).collect());
    }
    BTreeSet::from_iter(numbers).into_iter().map(|number| Partition::of(topic, number)).collect()
}

pub fn isolation(number: i32) -> Result<Isolation> {
    match v1::Isolation::try_from(number) {
        Ok(v1::Isolation::Committed) => Ok(Isolation::Committed),
        Ok(v1::Isolation::Uncommitted) => Ok(Isolation::Uncommitted),
        Err(_) => Err(ErrorKind::InvalidRequest.with("unknown isolation")),
    }
}

pub fn position(position: Option<v1::Position>) -> Position {
    match position.and_then(|position| position.position) {
        Some(position::Position::Edge(edge)) if edge == i32::from(v1::Edge::Latest) => Position::Latest,
        Some(position::Position::Edge(_)) | None => Position::Earliest,
        Some(position::Position::Offset(offset)) => Position::Offset(Offset(offset)),
        Some(position::Position::TimestampMs(time_ms)) => Position::Time(time_ms),
    }
}
