//! Ending transactions in a partition, and saying which are open.

use flotilla_base::{Result, limits::PRODUCER_RETRY_WINDOW_MS};
use flotilla_record::Batch;
use flotilla_replication::Proposal;

use super::{Replica, refused};
use crate::{
    Marker, OpenTransaction, Outcome, ProducerSummary, TransactionKey,
    command::{Append, Command},
};

impl Replica {
    /// Writes a marker, unless the partition has it already. Readers wait for it, so it is taken whatever the
    /// partition's reservation, its write fence and the space on its disks are.
    pub async fn mark(&self, Marker { transaction, outcome, epoch }: Marker) -> Result<()> {
        let (lead, commits, time_ms) = (self.lead()?, outcome == Outcome::Commit, self.raft.time().now_ms);
        let batch = Batch::marker(transaction.producer, epoch, commits, time_ms);
        let mut append = Append {
            records: 1,
            bytes: batch.size() as u32,
            // No search by time is to find it.
            max_timestamp_ms: i64::MIN,
            time_ms,
            transaction: Some(transaction),
            commits: Some(commits),
            producer_lifetime_ms: PRODUCER_RETRY_WINDOW_MS,
            ..Append::default()
        };
        // It also passes a full table of producers, by no more than the coordinators have room for ids.
        let _ = self.admit_producer(&mut append, lead.term);
        self.date(&mut append, &lead);
        let (command, payload) = (Command::Append(append).into_bytes(), batch.into_bytes());
        let proposal = Proposal { command, payload, may_use_reserve: true, ..Proposal::default() };
        async { self.raft.propose(proposal)?.await }.await.map_err(|refusal| refused(refusal, 0))?.map(drop)
    }

    /// Oldest first. Like the next three, it fails unless this replica leads.
    pub fn open_transactions(&self) -> Result<Vec<OpenTransaction>> {
        self.lead().map(|_| self.raft.read(|state, _| state.transactions.open().to_vec()))
    }

    pub fn open_transaction_of(&self, producer: i64) -> Result<Option<TransactionKey>> {
        self.lead().map(|_| self.raft.read(|state, _| state.transactions.of(producer).map(|open| open.key)))
    }

    pub fn producers(&self) -> Result<Vec<ProducerSummary>> {
        self.lead().map(|_| self.raft.read(|state, _| state.producers.summarize(&state.transactions)))
    }

    /// Those of these transactions whose commit the partition remembers.
    pub fn committed_among(&self, transactions: &[TransactionKey]) -> Result<Vec<TransactionKey>> {
        self.lead()?;
        Ok(self.raft.read(|state, _| {
            let has_committed = |key: &&TransactionKey| {
                state.producers.markers(key.producer).is_some_and(|markers| markers.has_committed(key.serial))
            };
            transactions.iter().filter(has_committed).copied().collect()
        }))
    }
}
