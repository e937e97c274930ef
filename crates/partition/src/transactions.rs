//! What a partition knows of transactions: which are open in it, and so how far a reader of committed records may go.
//!
//! A transaction opens here with its first batch, and ends with its **marker**, a batch of one offset that says whether it
//! committed. Which transactions were aborted is kept in the index and not here: see `replica/aborted.rs`.

use flotilla_base::{LogId, Offset, Result, TransactionFault};
use serde::{Deserialize, Serialize};

/// Names one transaction in the whole cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, prost::Message)]
pub struct TransactionKey {
    /// The id of the log that decides its outcome.
    #[prost(uint64, tag = "1")]
    pub coordinator: u64,
    #[prost(sfixed64, tag = "2")]
    pub producer: i64,
    #[prost(int32, tag = "3")]
    pub epoch: i32,
    /// Rises by one with each transaction of a transactional id. Under Kafka's old protocol, many share an epoch.
    #[prost(uint64, tag = "4")]
    pub serial: u64,
}

impl TransactionKey {
    pub fn coordinator(&self) -> LogId {
        LogId(self.coordinator)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Abort,
    Commit,
}

/// Which of a producer's latest 64 transactions are known to have committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    serial: u64,
    /// Bit 0 is set if the latest committed, bit 1 if the one before it did, and so on.
    commits: u64,
}

impl History {
    /// Of the latest transaction. The first has 1.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub fn latest(&self) -> Option<Outcome> {
        (self.serial > 0).then(|| if self.has_committed(self.serial) { Outcome::Commit } else { Outcome::Abort })
    }

    pub fn has_committed(&self, serial: u64) -> bool {
        self.serial.checked_sub(serial).is_some_and(|age| age < 64 && (self.commits >> age) & 1 == 1)
    }

    /// The serial must be the latest, or a later one.
    pub fn note(&mut self, serial: u64, outcome: Outcome) {
        let earlier = self.commits.unbounded_shl((serial - self.serial).min(64) as u32);
        *self = Self { serial, commits: earlier | u64::from(outcome == Outcome::Commit) };
    }
}

/// A transaction's outcome, on its way to one of its partitions or groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub transaction: TransactionKey,
    pub outcome: Outcome,
    /// The epoch that readers see in it. That is the next one, if ending the transaction raised its producer's.
    pub epoch: i16,
}

/// A coordinator's word that a partition belongs to a transaction, which each batch of the transaction needs.
#[derive(Debug, Clone, Copy)]
pub struct Enlistment {
    pub transaction: TransactionKey,
    pub sequences: Sequences,
}

/// How a transaction's producer numbers its batches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sequences {
    /// They go on from its last transaction.
    Continued,
    /// Each transaction has an epoch of its own, and starts at 0.
    FromZero,
    /// The node has built the batch from plain records, so a retry cannot be recognized.
    Unnumbered,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenTransaction {
    pub key: TransactionKey,
    pub first_offset: Offset,
    /// The offset after its latest batch.
    next_offset: Offset,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transactions {
    /// Oldest first. A producer has one at most.
    open: Vec<OpenTransaction>,
    /// The offset of the latest marker that aborted any batches.
    pub last_abort: Option<Offset>,
    /// The offset after the last batch that is committed or in no transaction. `None` if that is the partition's end.
    committed_end: Option<Offset>,
}

impl Transactions {
    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn open(&self) -> &[OpenTransaction] {
        &self.open
    }

    pub fn of(&self, producer: i64) -> Option<&OpenTransaction> {
        self.open.iter().find(|open| open.key.producer == producer)
    }

    /// The first offset of the oldest open transaction.
    pub fn unstable_since(&self) -> Option<Offset> {
        self.open.first().map(|oldest| oldest.first_offset)
    }

    /// Where the markers and aborted batches begin that the partition ends with, if it does.
    pub fn trailing_since(&self) -> Option<Offset> {
        self.committed_end.filter(|_| self.open.is_empty())
    }

    /// Whether the transaction may write here. `ended` is the serial of its producer's last marker.
    ///
    /// Another of the producer's can be open if a forced recovery has cut its marker off. Its batches must not share the
    /// outcome of this one, so it is left to be resolved by itself.
    pub fn admits(&self, key: TransactionKey, ended: Option<u64>) -> bool {
        ended < Some(key.serial) && self.of(key.producer).is_none_or(|open| open.key.serial == key.serial)
    }

    /// Refuses a batch that is in no transaction while its producer has one open. An abort would hide it from Kafka's
    /// clients, which go by the producer.
    pub fn admit_plain(&self, producer: i64) -> Result<()> {
        self.of(producer).map_or(Ok(()), |_| {
            let message = format!("producer {producer} has an open transaction, and this batch is not part of it");
            Err(TransactionFault::InvalidState.with(message))
        })
    }

    pub fn note_batch(&mut self, key: Option<TransactionKey>, first_offset: Offset, next_offset: Offset) {
        let Some(key) = key else {
            self.committed_end = None;
            return;
        };
        self.committed_end.get_or_insert(first_offset);
        match self.open.iter_mut().find(|open| open.key.producer == key.producer) {
            Some(open) => open.next_offset = next_offset,
            None => self.open.push(OpenTransaction { key, first_offset, next_offset }),
        }
    }

    /// Returns the first offset of the batches that the marker aborts, if there are any.
    pub fn note_marker(&mut self, producer: i64, outcome: Outcome, offset: Offset) -> Option<Offset> {
        let committed_end = self.committed_end.get_or_insert(offset);
        let ended = self.open.remove(self.open.iter().position(|open| open.key.producer == producer)?);
        if outcome == Outcome::Commit {
            *committed_end = ended.next_offset.max(*committed_end);
            return None;
        }
        self.last_abort = Some(offset);
        Some(ended.first_offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_keeps_the_commits_among_the_latest_64_serials() {
        let mut history = History::default();
        let commits = |history: &History| Vec::from_iter((0..300).filter(|serial| history.has_committed(*serial)));
        for (serial, outcome) in [(2, Outcome::Commit), (3, Outcome::Abort), (9, Outcome::Commit), (65, Outcome::Abort)]
        {
            history.note(serial, outcome);
        }
        assert_eq!((commits(&history), history.latest()), (vec![2, 9], Some(Outcome::Abort)));

        history.note(66, Outcome::Commit);
        assert_eq!(commits(&history), [9, 66]);
        history.note(200, Outcome::Commit);
        assert_eq!(commits(&history), [200]);
    }
}
