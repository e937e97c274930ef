//! Each setting's name, type, default and help, and the function that reads it. A new setting needs only this file.

use super::{Compaction, Kind, Setting, Settings, majority};
use crate::limits::MAX_MESSAGE_BYTES;

const FOREVER: &str = "9223372036854775807";
const BOOLEAN: Kind = Kind::OneOf(&["false", "true"]);
const ONLY_FALSE: Kind = Kind::OneOf(&["false"]);

const fn honoured(name: &'static str, kind: Kind, default: &'static str, help: &'static str) -> Setting {
    Setting { name, kind, default: Some(default), help: Some(help) }
}

const fn echoed(name: &'static str, kind: Kind, default: &'static str) -> Setting {
    Setting { name, kind, default: Some(default), help: None }
}

const fn bytes_from(min: i64) -> Kind {
    Kind::Bytes { min, max: i64::MAX }
}

/// RocksDB's own bound on a write buffer.
const MAX_WRITE_BUFFER_BYTES: i64 = 64 << 30;

pub const RETENTION_MS: Setting = honoured(
    "retention.ms",
    Kind::Millis { min: -1 },
    "604800000",
    "How long a record is kept, counted from when it was stored. -1 keeps it for ever.",
);
pub const RETENTION_BYTES: Setting = honoured(
    "retention.bytes",
    bytes_from(-1),
    "-1",
    "How much of each partition is kept. The oldest batch goes once this much remains without it. -1 sets no limit.",
);
pub const MAX_MESSAGE: Setting = honoured(
    "max.message.bytes",
    Kind::Bytes { min: 1, max: MAX_MESSAGE_BYTES as i64 },
    "1048576",
    "The largest batch as sent, and the largest record: its key, value and headers together.",
);
pub const MIN_IN_SYNC: Setting = Setting {
    name: "min.insync.replicas",
    kind: Kind::Count { min: 1 },
    default: None,
    help: Some("Writes are refused while fewer replicas are in sync. A majority is needed whatever this says."),
};
pub const TIMESTAMP_TYPE: Setting = honoured(
    "message.timestamp.type",
    Kind::OneOf(&["CreateTime", "LogAppendTime"]),
    "CreateTime",
    "Whether a record keeps its producer's timestamp or gets the time at which it was stored.",
);
pub const TIMESTAMP_BEFORE_MAX_MS: Setting = honoured(
    "message.timestamp.before.max.ms",
    Kind::Millis { min: 0 },
    FOREVER,
    "A producer's timestamp that lies further in the past is refused.",
);
pub const TIMESTAMP_AFTER_MAX_MS: Setting = honoured(
    "message.timestamp.after.max.ms",
    Kind::Millis { min: 0 },
    FOREVER,
    "A producer's timestamp that lies further in the future is refused.",
);
pub const WRITE_BUFFER_SIZE: Setting = honoured(
    "write.buffer.size",
    Kind::Bytes { min: 64 << 10, max: MAX_WRITE_BUFFER_BYTES },
    "16777216",
    "How much of the topic gathers in a node's shared tail, as one write buffer, before it moves to segments.",
);
pub const WRITE_BUFFER_NUMBER: Setting = honoured(
    "max.write.buffer.number",
    Kind::Count { min: 2 },
    "4",
    "How many write buffers of the topic may wait in the tail, up to 64. Further writes go straight to segments.",
);
pub const WRITE_BUFFERS_TO_MERGE: Setting = honoured(
    "min.write.buffer.number.to.merge",
    Kind::Count { min: 1 },
    "1",
    "How many full write buffers gather before they move to segments together.",
);
pub const WRITE_BUFFERS_KEPT: Setting = honoured(
    "max.write.buffer.size.to.maintain",
    Kind::Bytes { min: 0, max: MAX_WRITE_BUFFER_BYTES },
    "0",
    "How much of the topic's newest records a node keeps cached in preference to those of other topics.",
);
pub const CLEANUP_POLICY: Setting = honoured(
    "cleanup.policy",
    Kind::SomeOf(&["compact", "delete"]),
    "delete",
    "With delete, old records go by age and size. With compact, only the last record for each key is kept.",
);
pub const DELETE_RETENTION_MS: Setting = honoured(
    "delete.retention.ms",
    Kind::Millis { min: 0 },
    "86400000",
    "How long a tombstone is kept once compaction has removed the records that it deletes.",
);
pub const MIN_COMPACTION_LAG_MS: Setting = honoured(
    "min.compaction.lag.ms",
    Kind::Millis { min: 0 },
    "0",
    "How long a record is left alone by compaction, counted from when it was stored.",
);
pub const MAX_COMPACTION_LAG_MS: Setting = honoured(
    "max.compaction.lag.ms",
    Kind::Millis { min: 1 },
    FOREVER,
    "A partition is compacted once a record has waited this long, however little has been written.",
);
pub const MIN_DIRTY_RATIO: Setting = honoured(
    "min.cleanable.dirty.ratio",
    Kind::Ratio,
    "0.5",
    "A partition that is being written to is compacted once this share of it is new.",
);

/// Every setting that a topic takes.
pub const TABLE: &[Setting] = &[
    RETENTION_MS,
    RETENTION_BYTES,
    MAX_MESSAGE,
    MIN_IN_SYNC,
    TIMESTAMP_TYPE,
    TIMESTAMP_BEFORE_MAX_MS,
    TIMESTAMP_AFTER_MAX_MS,
    WRITE_BUFFER_SIZE,
    WRITE_BUFFER_NUMBER,
    WRITE_BUFFERS_TO_MERGE,
    WRITE_BUFFERS_KEPT,
    CLEANUP_POLICY,
    DELETE_RETENTION_MS,
    MIN_COMPACTION_LAG_MS,
    MAX_COMPACTION_LAG_MS,
    MIN_DIRTY_RATIO,
    honoured("compression.type", Kind::OneOf(&["producer"]), "producer", "Batches are stored as they were sent."),
    honoured("unclean.leader.election.enable", ONLY_FALSE, "false", "A replica that lacks records never leads."),
    honoured("remote.storage.enable", ONLY_FALSE, "false", "Records stay on the brokers' disks."),
    echoed("compression.gzip.level", Kind::Count { min: -1 }, "-1"),
    echoed("compression.lz4.level", Kind::Count { min: 1 }, "9"),
    echoed("compression.zstd.level", Kind::Count { min: -131_072 }, "3"),
    echoed("file.delete.delay.ms", Kind::Millis { min: 0 }, "60000"),
    echoed("flush.messages", Kind::Count { min: 1 }, FOREVER),
    echoed("flush.ms", Kind::Millis { min: 0 }, FOREVER),
    echoed("follower.replication.throttled.replicas", Kind::Text, ""),
    echoed("index.interval.bytes", bytes_from(0), "4096"),
    echoed("leader.replication.throttled.replicas", Kind::Text, ""),
    echoed("local.retention.bytes", bytes_from(-2), "-2"),
    echoed("local.retention.ms", Kind::Millis { min: -2 }, "-2"),
    echoed("message.downconversion.enable", BOOLEAN, "true"),
    echoed("message.format.version", Kind::Text, "3.0-IV1"),
    echoed("preallocate", BOOLEAN, "false"),
    echoed("remote.log.copy.disable", BOOLEAN, "false"),
    echoed("remote.log.delete.on.disable", BOOLEAN, "false"),
    echoed("segment.bytes", bytes_from(14), "1073741824"),
    echoed("segment.index.bytes", bytes_from(4), "10485760"),
    echoed("segment.jitter.ms", Kind::Millis { min: 0 }, "0"),
    echoed("segment.ms", Kind::Millis { min: 1 }, "604800000"),
];

impl Settings {
    pub fn is_compacted(&self) -> bool {
        self.cleans_up_by("compact")
    }

    /// `None` unless the topic is compacted.
    pub fn compaction(&self) -> Option<Compaction> {
        let millis = |setting| self.text(setting)?.parse().ok();
        let compaction = Compaction {
            delete_retention_ms: millis(&DELETE_RETENTION_MS)?,
            min_lag_ms: millis(&MIN_COMPACTION_LAG_MS)?,
            max_lag_ms: millis(&MAX_COMPACTION_LAG_MS)?,
            min_dirty_ratio: self.text(&MIN_DIRTY_RATIO)?.parse().ok()?,
        };
        self.is_compacted().then_some(compaction)
    }

    pub fn max_message_bytes(&self) -> usize {
        self.unsigned(&MAX_MESSAGE).map_or(MAX_MESSAGE_BYTES, |bytes| bytes as usize)
    }

    pub fn min_in_sync(&self, replication_factor: usize) -> usize {
        self.stated_min_in_sync().unwrap_or(majority(replication_factor))
    }

    pub fn stated_min_in_sync(&self) -> Option<usize> {
        self.unsigned(&MIN_IN_SYNC).map(|min| min as usize)
    }

    pub fn uses_append_time(&self) -> bool {
        self.text(&TIMESTAMP_TYPE) == Some("LogAppendTime")
    }

    /// The producers' timestamps that are accepted at the time `now_ms`.
    pub fn accepted_timestamps(&self, now_ms: i64) -> std::ops::RangeInclusive<i64> {
        let limit = |setting| self.unsigned(setting).unwrap_or(u64::MAX);
        now_ms.saturating_sub_unsigned(limit(&TIMESTAMP_BEFORE_MAX_MS))
            ..=now_ms.saturating_add_unsigned(limit(&TIMESTAMP_AFTER_MAX_MS))
    }
}
