//! Samples of the protobuf messages, which the tests here hold to the bytes of every release.
//!
//! A value that is here must stay, since it is pinned. Give a new field a value that no neighbour has, and that fits
//! only its type.

use flotilla_partition::{
    TransactionKey, WriteFence,
    checkpoints::{Origin, OutputSequence},
    format::{Append, Command, Envelope, IndexRow, Order, ProducerSequence, Progress, Trim},
};

use super::protobuf::Samples;

pub fn all() -> Vec<Samples> {
    let entry = |command| Envelope { command: Some(command) };
    let trim = Trim { start: u64::MAX - 1, first_entry: u64::MAX - 2, trimmed_bytes: u64::MAX - 3 };
    let entries = [
        ("partition.entry.append", entry(Command::Append(append()))),
        ("partition.entry.inquiry", entry(Command::Append(Append { is_inquiry: true, ..Append::default() }))),
        ("partition.entry.first", entry(Command::Append(Append { starts_at_zero: true, ..Append::default() }))),
        ("partition.entry.commit", entry(Command::Append(Append { commits: Some(true), ..Append::default() }))),
        ("partition.entry.trim", entry(Command::Trim(trim))),
        ("partition.entry.compact", entry(Command::Compact(Order { horizon: u64::MAX - 1, expired: u64::MAX - 2 }))),
        ("partition.entry.latch", entry(Command::Fence(WriteFence { version: u64::MAX - 1, closed: true }))),
        ("partition.entry.flow", entry(Command::Checkpoint("order".into()))),
        ("partition.entry.date", entry(Command::Date(i64::MIN + 1))),
    ];
    let progress = Progress { last: row(), released_bytes: u64::MAX - 2, first_tombstone: Some(u64::MAX - 3) };
    vec![
        Samples::of(&entries),
        Samples::of(&[("partition.row", row())]),
        Samples::of(&[("partition.compaction", progress)]),
    ]
}

fn append() -> Append {
    let sequence = |less: u32| OutputSequence {
        epoch: u32::MAX - less - 1,
        offset: u64::MAX - u64::from(less) - 2,
        detour: u32::MAX - less - 3,
        detoured: u64::MAX - u64::from(less) - 4,
    };
    Append {
        records: u32::MAX - 1,
        bytes: u32::MAX - 2,
        max_timestamp_ms: i64::MIN + 3,
        time_ms: i64::MIN + 4,
        uses_append_time: true,
        producer_sequence: Some(ProducerSequence {
            producer: i64::MIN + 1,
            epoch: i32::MIN + 2,
            sequence: i32::MIN + 3,
        }),
        max_producers: u32::MAX - 7,
        producer_lifetime_ms: u32::MAX - 8,
        routed_by: Some(u64::MAX - 9),
        is_inquiry: false,
        full_at_total_bytes: Some(u64::MAX - 11),
        model_version: u32::MAX - 12,
        producer_clock_ms: u64::MAX - 14,
        stored_ms: Some(i64::MIN + 15),
        is_date_disputed: true,
        transaction: Some(TransactionKey {
            coordinator: u64::MAX - 1,
            producer: i64::MIN + 2,
            epoch: i32::MIN + 3,
            serial: u64::MAX - 4,
        }),
        commits: Some(false),
        starts_at_zero: false,
        origin: Some(Origin { processor: u64::MAX - 1, source: u64::MAX - 2, first: sequence(30), last: sequence(40) }),
    }
}

fn row() -> IndexRow {
    IndexRow {
        entry: u64::MAX - 1,
        offset: u64::MAX - 2,
        records: u32::MAX - 3,
        bytes: u32::MAX - 4,
        total_bytes: u64::MAX - 5,
        max_timestamp_ms: i64::MIN + 6,
        peak_timestamp_ms: i64::MIN + 7,
        stored_ms: i64::MIN + 8,
        leader_epoch: u32::MAX - 9,
        tombstones_since_ms: Some(i64::MIN + 10),
        unstable_since: Some(u64::MAX - 11),
        marker_of: Some(i64::MIN + 12),
        aborted_since: Some(u64::MAX - 13),
        previous_abort: Some(u64::MAX - 14),
    }
}
