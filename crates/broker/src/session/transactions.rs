//! Transactions, on whichever node coordinates each.

use std::collections::BTreeSet;

use flotilla_base::{
    ErrorKind, FeatureLevel, GroupName, LogId, NodeId, Offset, Result, TransactionFault, TransactionalId,
};
use flotilla_groups::{Commit, Committer, requests::StageOffsets};
use flotilla_metadata::access::Resource;
use flotilla_partition::{Outcome, Partition, ProducerSummary, TransactionKey};
use flotilla_replication::rpc::ELECTION_PATIENCE;
use flotilla_transactions::{Description, Joining, Participant, ProducerEpoch, Protocol, State, Statistics, Until};

use super::Session;
use crate::Routing;

/// A transactional producer, as each of its requests names it.
#[derive(Debug, Clone)]
pub struct Transactor {
    pub id: TransactionalId,
    pub producer: ProducerEpoch,
}

impl Session {
    pub fn transactional_id(&self, name: &str) -> Result<TransactionalId> {
        TransactionalId::parse(name, &self.caller.home)
    }

    /// The name by which the caller knows a transactional id.
    pub fn name_of_transactional_id<'a>(&self, id: &'a TransactionalId) -> &'a str {
        id.relative_to(&self.caller.home)
    }

    /// Waits out elections, and the markers of a producer's last transaction. Unlike [`Self::patiently`], it also repeats an
    /// attempt that may have taken effect, so that must do no harm.
    pub async fn persistently<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        use ErrorKind::{NotLeader, OutcomeUnknown, Transaction, Unavailable};
        let is_passing = |kind| {
            matches!(kind, NotLeader | Unavailable | OutcomeUnknown | Transaction(TransactionFault::StillEnding))
        };
        self.permit().use_resources().node.retrying(ELECTION_PATIENCE, is_passing, attempt).await
    }

    pub fn transaction_coordinator_of(&self, id: &TransactionalId) -> Result<NodeId> {
        self.permit().describe_transaction(id)?.transactions.coordinator_of(id)
    }

    /// Takes the id for a new producer, which aborts what an earlier one left open. With `expected`, it only moves that
    /// producer on to its next epoch.
    pub async fn init_producer(
        &self,
        id: &TransactionalId,
        timeout_ms: i64,
        expected: Option<ProducerEpoch>,
    ) -> Result<ProducerEpoch> {
        self.permit().use_transaction(id)?.transactions.init(id, timeout_ms, expected, self.routing).await
    }

    /// Returns the producer's open transaction, once these partitions are part of it.
    pub async fn enlist_partitions(
        &self,
        Transactor { id, producer }: &Transactor,
        partitions: &[Partition],
        joining: Joining,
    ) -> Result<TransactionKey> {
        let parts = self.permit().use_transaction(id)?;
        partitions.iter().try_for_each(|partition| self.permit().produce(&partition.topic().name).map(drop))?;
        let logs = Vec::from_iter(partitions.iter().map(|partition| partition.log().id));
        // An old client that adds a partition may have been told that its last transaction has ended before it has here.
        if !matches!(joining, Joining::Add(Protocol::SharedEpoch(_)))
            && let Some(open) = parts.transactions.open_in(id, *producer, &logs)
        {
            return Ok(open);
        }
        // Each gets a marker however full its disks are, so one empty transaction after another would use up their reserve.
        partitions.iter().try_for_each(|partition| parts.partitions.check_disks(partition))?;
        let participants = logs.into_iter().map(Participant::Partition).collect();
        parts.transactions.enlist(id, *producer, participants, joining, self.routing).await
    }

    /// Returns the producer's open transaction, once the group is part of it.
    pub async fn enlist_group(&self, by: &Transactor, group: &GroupName, joining: Joining) -> Result<TransactionKey> {
        let transactions = &self.permit().use_transaction(&by.id)?.transactions;
        self.permit().use_group(group)?;
        transactions
            .enlist(&by.id, by.producer, [Participant::Group(group.clone())].into(), joining, self.routing)
            .await
    }

    /// Gives a group offsets that count if the transaction commits. It is safe to repeat.
    ///
    /// If `member` is given, they are refused unless it still has their partitions. So they are if the group has passed
    /// one of the `firsts`, which are the first records that the transaction has processed.
    pub async fn commit_in_transaction(
        &self,
        by: &Transactor,
        joining: Joining,
        group: &GroupName,
        member: Option<Committer>,
        commits: Vec<(Partition, Option<Commit>)>,
        firsts: Vec<(LogId, Offset)>,
    ) -> Result<()> {
        self.permit().use_transaction(&by.id)?;
        commits.iter().try_for_each(|(partition, _)| self.permit().consume(&partition.topic().name).map(drop))?;
        let transaction = self.forwarding().enlist_group(by, group, joining).await?;
        let commits = commits.into_iter().map(|(partition, commit)| (partition.log().id, commit)).collect();
        self.ask(group, StageOffsets { transaction, by: member, commits, firsts }).await
    }

    /// Commits or aborts, and returns what the producer is to go on with. It is safe to repeat.
    pub async fn end_transaction(
        &self,
        by: &Transactor,
        outcome: Outcome,
        protocol: Protocol,
        until: Until,
    ) -> Result<ProducerEpoch> {
        let transactions = &self.permit().use_transaction(&by.id)?.transactions;
        transactions.end(&by.id, by.producer, outcome, protocol, until, self.routing).await
    }

    /// Sorted by id: all of them, or only those whose transaction has not ended. With `Routing::LeaderOnly`, it has only
    /// those that this node coordinates.
    pub async fn transactions(&self, only_busy: bool) -> Result<Vec<Description>> {
        let mut listed = self.permit().list_transactions().transactions.list(only_busy, self.routing).await?;
        listed.retain(|it| self.sees(Resource::TransactionalId(&it.id)));
        listed.sort_by(|a, b| self.name_of_transactional_id(&a.id).cmp(self.name_of_transactional_id(&b.id)));
        Ok(listed)
    }

    /// It leaves out the partitions and groups that the caller may not see.
    pub async fn describe_transaction(&self, id: &TransactionalId) -> Result<Description> {
        let mut description = self.permit().describe_transaction(id)?.transactions.describe(id, self.routing).await?;
        let visible = BTreeSet::from_iter(self.partitions_in(&description).iter().map(|it| it.log().id));
        description.participants.retain(|participant| match participant {
            Participant::Partition(log) => visible.contains(log),
            Participant::Group(group) => self.sees(Resource::Group(group)),
        });
        Ok(description)
    }

    pub fn partitions_in(&self, description: &Description) -> Vec<Partition> {
        self.partitions_of(|log| description.participants.contains(&Participant::Partition(*log)))
    }

    /// Aborts the id's open transaction if it `is_meant`, and fences its producer.
    pub async fn abort_transaction(
        &self,
        id: &TransactionalId,
        is_meant: impl Fn(TransactionKey) -> bool,
    ) -> Result<()> {
        let transactions = &self.permit().use_transaction(id)?.transactions;
        let aborting = async {
            let found = self.patiently(|| transactions.describe(id, Routing::Forward)).await?;
            let refuse = |why: &str| Err(TransactionFault::InvalidState.with(format!("transactional id {id} {why}")));
            match (found.state, found.transaction) {
                (State::Open, Some(open)) if is_meant(open) => self.patiently(|| transactions.abort(id, open)).await,
                (State::Open, _) => refuse("has ended that transaction and opened another, so nothing was aborted"),
                _ => refuse("has no open transaction, so nothing was aborted"),
            }
        };
        self.audited(format!("abort the transaction of {}", Resource::TransactionalId(id)), aborting).await
    }

    /// Aborts the transaction that a producer has open in a partition which this node leads. It is aborted everywhere, and
    /// may be any tenant's.
    pub async fn abort_transaction_in(&self, partition: &Partition, producer: ProducerEpoch) -> Result<()> {
        let (parts, log) = (self.permit().change_cluster()?, partition.log().id);
        let aborting = async {
            match parts.partitions.replica(log)?.open_transaction_of(producer.id)? {
                Some(open) if open.epoch == i32::from(producer.epoch) => {
                    parts.transactions.abort_open_in(log, open).await
                }
                Some(_) => Err(TransactionFault::Fenced.with("the open transaction has another epoch")),
                None => Err(TransactionFault::InvalidState.with("the producer has no open transaction there")),
            }
        };
        self.audited(format!("abort the transaction of producer {} in {partition}", producer.id), aborting).await
    }

    /// The producers that a partition remembers, if this node leads it.
    pub fn producers(&self, partition: &Partition) -> Result<Vec<ProducerSummary>> {
        self.permit().consume(&partition.topic().name)?.partitions.replica(partition.log().id)?.producers()
    }

    /// Of the coordinators on this node.
    pub fn transaction_statistics(&self) -> Result<Statistics> {
        Ok(self.permit().monitor_cluster()?.transactions.statistics())
    }

    /// Whether the cluster's feature level allows transactions.
    pub fn has_transactions(&self) -> bool {
        self.permit().describe_cluster().controller.read(|metadata| metadata.level >= FeatureLevel::V2)
    }
}
