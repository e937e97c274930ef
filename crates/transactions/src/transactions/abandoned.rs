//! Ending a transaction that is open in a partition or a group, and that its coordinator is not going to end.
//!
//! That comes about when a write is overtaken by its marker in a place that has forgotten the marker, and after a forced
//! recovery. The leader of the partition or group asks the coordinator, and writes the marker that follows from the answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use flotilla_base::{ErrorKind, LogId, Result, TransactionalId};
use flotilla_partition::{Marker, Outcome, TransactionKey};
use flotilla_replication::rpc::Routing;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time;

use super::{
    Transactions, Until,
    calls::{FindCommits, Inquire},
};
use crate::{Participant, Table, request::Request};

/// A transaction is asked about when it is open at two looks in a row.
const INTERVAL: Duration = Duration::from_secs(3);

/// What a coordinator knows of a transaction that a participant has open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    /// It is open or decided, and the coordinator will write its markers.
    Current(TransactionalId),
    Ended(Outcome),
    /// A forced recovery may have lost its decision.
    Unknown(Option<TransactionalId>),
}

impl Table {
    pub(crate) fn fates(&self, keys: &[TransactionKey]) -> Vec<Fate> {
        let current = BTreeMap::from_iter(self.transactions().map(|(id, _, transaction)| (transaction.key, id)));
        let ended = |key: TransactionKey| match self.ids.iter().find(|(_, state)| state.has_had(key.producer)) {
            Some((_, state)) if state.had_committed(key) => Fate::Ended(Outcome::Commit),
            // All its markers were written, so what is open came after one of them, and was never part of it.
            Some((_, state)) if state.holder.id == key.producer => Fate::Ended(Outcome::Abort),
            found => Fate::Unknown(found.map(|(id, _)| id.clone())),
        };
        keys.iter().map(|key| current.get(key).map_or_else(|| ended(*key), |id| Fate::Current((*id).clone()))).collect()
    }
}

impl Transactions {
    pub(super) async fn resolve_abandoned(self: Arc<Self>) -> Infallible {
        let mut earlier = BTreeSet::new();
        loop {
            time::sleep(INTERVAL).await;
            let in_partitions = self.partitions.open_transactions().into_iter();
            let in_partitions = in_partitions.map(|(log, open)| (open.key, Participant::Partition(log)));
            let in_groups =
                self.logs.pending_in_groups().into_iter().map(|(group, key)| (key, Participant::Group(group)));
            let open = BTreeSet::from_iter(in_partitions.chain(in_groups));
            let producers = BTreeSet::from_iter(open.iter().map(|(key, _)| key.producer));
            self.owners.lock().retain(|producer, _| producers.contains(producer));
            let mut by_coordinator = BTreeMap::<LogId, BTreeMap<_, Vec<_>>>::new();
            for (key, participant) in open.intersection(&earlier) {
                by_coordinator.entry(key.coordinator()).or_default().entry(*key).or_default().push(participant.clone());
            }
            let inquiries = by_coordinator.into_iter().map(|(log, open)| self.resolve(log, open));
            let _ = time::timeout(4 * INTERVAL, join_all(inquiries)).await;
            earlier = open;
        }
    }

    /// Aborts a transaction that is open in a partition, in all its participants. It fails if that one has committed.
    pub async fn abort_open_in(&self, log: LogId, key: TransactionKey) -> Result<()> {
        match self.inquire(key.coordinator(), vec![key]).await?.pop() {
            Some(Fate::Current(id)) => self.abort(&id, key).await,
            _ => self.resolve(key.coordinator(), [(key, vec![Participant::Partition(log)])].into()).await,
        }
    }

    async fn inquire(&self, log: LogId, transactions: Vec<TransactionKey>) -> Result<Vec<Fate>> {
        let last_recovery = self.controller.read(|metadata| metadata.last_recovery);
        self.call(log, Routing::Forward, Inquire { log, transactions, last_recovery }).await
    }

    async fn resolve(&self, log: LogId, open: BTreeMap<TransactionKey, Vec<Participant>>) -> Result<()> {
        let fates = self.inquire(log, open.keys().copied().collect()).await?;
        let unknown = open.keys().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::Unknown(_)));
        let committed = self.find_commits(unknown.map(|(key, _)| *key).collect()).await;
        let end = async |(transaction, participants): (TransactionKey, Vec<Participant>), fate| {
            let outcome = match fate {
                Fate::Current(_) => return Ok(()),
                Fate::Ended(outcome) => outcome,
                Fate::Unknown(_) if !committed.clone()?.contains(&transaction) => Outcome::Abort,
                Fate::Unknown(None) => Outcome::Commit,
                Fate::Unknown(Some(id)) => {
                    self.ask(&id, Request::Salvage(transaction), Until::Decided, Routing::Forward).await?;
                    Outcome::Commit
                }
            };
            self.end_abandoned(Marker { transaction, outcome, epoch: transaction.epoch as i16 }, participants).await
        };
        let mut ended = Ok(());
        for (open, fate) in open.into_iter().zip(fates) {
            ended = ended.and(end(open, fate).await);
        }
        ended
    }

    async fn end_abandoned(&self, marker: Marker, participants: Vec<Participant>) -> Result<()> {
        let (producer, outcome) = (marker.transaction.producer, marker.outcome);
        for participant in participants {
            // It may have ended in the usual way during the inquiry. Its marker is then a repeat.
            if self.is_open_in(&participant, marker.transaction) {
                tracing::warn!(
                    ?participant,
                    producer,
                    ?outcome,
                    "ending a transaction that its coordinator no longer has"
                );
                self.counters.abandoned.fetch_add(1, Relaxed);
            }
            self.markers.write(marker, &participant).await?;
        }
        Ok(())
    }

    fn is_open_in(&self, participant: &Participant, key: TransactionKey) -> bool {
        match participant {
            Participant::Partition(log) => {
                self.partitions.replica(*log).and_then(|it| it.open_transaction_of(key.producer)) == Ok(Some(key))
            }
            Participant::Group(group) => self.logs.pending_in_groups().contains(&(group.clone(), key)),
        }
    }

    /// Those of the transactions whose commit survives in any partition or group. It fails until every log has a leader.
    async fn find_commits(&self, transactions: Vec<TransactionKey>) -> Result<BTreeSet<TransactionKey>> {
        if transactions.is_empty() {
            return Ok(BTreeSet::new());
        }
        self.controller.catch_up(Duration::ZERO).await?;
        let metadata = self.controller.metadata();
        if metadata.last_recovery == 0 {
            return Ok(BTreeSet::new());
        }
        let answers = self.node.call_all(FindCommits { transactions }, self).await;
        let (asked, found): (BTreeSet<_>, Vec<_>) = answers.into_values().flatten().unzip();
        if metadata.all_logs().any(|log| !asked.contains(&log.id)) {
            return Err(ErrorKind::Unavailable.with("a commit could survive in a log that has no leader yet"));
        }
        Ok(found.into_iter().flatten().collect())
    }
}
