//! Closing a log to writes, and reopening it. Both are entries of the log itself, so a closed log's end is exact.

use flotilla_base::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// Whether a log takes writes.
#[derive(Clone, Copy, PartialEq, prost::Message, Serialize, Deserialize)]
pub struct WriteFence {
    /// The version of the topic's shape from which this holds. It keeps a late command from undoing a newer one.
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(bool, tag = "2")]
    pub closed: bool,
}

impl WriteFence {
    pub(crate) fn move_to(&mut self, next: Self) {
        if next.version > self.version {
            *self = next;
        }
    }

    /// A batch that was routed before a reopening stays refused. Its producer may have been told that it was not
    /// stored, and have sent its records elsewhere, while an earlier attempt was still on its way.
    pub(crate) fn admits(self, routed_by: Option<u64>) -> bool {
        !self.closed && routed_by.is_none_or(|version| version >= self.version)
    }
}

pub(crate) fn closed() -> Error {
    ErrorKind::PartitionClosed.with("a shrink has closed it to writes")
}
