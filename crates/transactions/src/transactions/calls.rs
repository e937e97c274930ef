//! What a node is asked about transactions. All of these need feature level 2.

use std::sync::Arc;

use flotilla_base::{ErrorKind, LogId, Result, TransactionFault, TransactionalId};
use flotilla_partition::TransactionKey;
use flotilla_replication::rpc::{Call, Registry};
use serde::{Deserialize, Serialize};

use super::{Transactions, Until, abandoned::Fate};
use crate::{Description, id_state::Standing, request::Request};

impl Transactions {
    pub fn list_calls(self: &Arc<Self>, calls: &mut impl Registry) {
        calls.add::<Submit>(self);
        calls.add::<Describe>(self);
        calls.add::<List>(self);
        calls.add::<Inquire>(self);
        calls.add::<FindCommits>(self);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Submit {
    pub id: TransactionalId,
    pub request: Request,
    pub until: Until,
}

impl Call for Submit {
    const NAME: &'static str = "Transaction";
    const IS_WRITE: bool = true;
    type Part = Transactions;
    type Answer = Standing;

    async fn answer(self, transactions: &Transactions) -> Result<Standing> {
        transactions.submit(&self.id, self.request, self.until).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct Describe {
    pub id: TransactionalId,
}

impl Call for Describe {
    const NAME: &'static str = "DescribeTransaction";
    type Part = Transactions;
    type Answer = Description;

    async fn answer(self, transactions: &Transactions) -> Result<Description> {
        let (log, node) = (transactions.log_of(&self.id), transactions.node.id());
        transactions.logs.confirm_lead(log).await?;
        let described = transactions.logs.read(log, |table| {
            let state = table.ids.get(&self.id)?;
            let participants = state.current.as_ref().map(|it| it.participants.clone()).unwrap_or_default();
            Some(Description { participants, ..Description::without_participants(&self.id, state, node) })
        });
        let described = described?.map(|it| transactions.up_to_date(it));
        described.ok_or_else(|| TransactionFault::UnknownId.with("it has expired, or was never used"))
    }
}

/// The ids of one coordinator.
#[derive(Serialize, Deserialize)]
pub struct List {
    pub log: LogId,
    pub only_busy: bool,
}

impl Call for List {
    const NAME: &'static str = "ListTransactions";
    type Part = Transactions;
    type Answer = Vec<Description>;

    async fn answer(self, transactions: &Transactions) -> Result<Vec<Description>> {
        let node = transactions.node.id();
        let listed = transactions.logs.read(self.log, |table| {
            let wanted = table.ids.iter().filter(|(_, state)| !self.only_busy || state.current.is_some());
            Vec::from_iter(wanted.map(|(id, state)| Description::without_participants(id, state, node)))
        });
        let listed = listed?.into_iter().map(|it| transactions.up_to_date(it));
        Ok(listed.filter(|it| !self.only_busy || it.transaction.is_some()).collect())
    }
}

/// Asks a coordinator what has become of these transactions.
#[derive(Serialize, Deserialize)]
pub struct Inquire {
    pub log: LogId,
    pub transactions: Vec<TransactionKey>,
    /// The latest forced recovery that the asker knows of. It may be why one of them is open.
    pub last_recovery: u64,
}

impl Call for Inquire {
    const NAME: &'static str = "InquireTransactions";
    type Part = Transactions;
    type Answer = Vec<Fate>;

    async fn answer(self, transactions: &Transactions) -> Result<Vec<Fate>> {
        // A coordinator that has been replaced may never have heard of a transaction that is going to commit.
        transactions.logs.confirm_lead(self.log).await?;
        if transactions.controller.read(|metadata| metadata.last_recovery) < self.last_recovery {
            return Err(ErrorKind::Unavailable.with("the coordinator has yet to hear of a forced recovery"));
        }
        transactions.logs.read(self.log, |table| table.fates(&self.transactions))
    }
}

/// Which of these transactions have committed in the logs that a node leads. A follower may have a marker that it
/// has yet to apply, so the answer names each log that was looked at.
#[derive(Clone, Serialize, Deserialize)]
pub struct FindCommits {
    pub transactions: Vec<TransactionKey>,
}

impl Call for FindCommits {
    const NAME: &'static str = "FindCommits";
    type Part = Transactions;
    type Answer = Vec<(LogId, Vec<TransactionKey>)>;

    async fn answer(self, transactions: &Transactions) -> Result<Self::Answer> {
        let committed_in = |log: LogId| -> Result<Vec<_>> {
            if log.is_partition() {
                return transactions.partitions.replica(log)?.committed_among(&self.transactions);
            }
            let committed = transactions.logs.committed_in_groups(log)?;
            Ok(self.transactions.iter().copied().filter(|key| committed.contains(key)).collect())
        };
        let metadata = transactions.controller.metadata();
        Ok(metadata.all_logs().filter_map(|log| Some((log.id, committed_in(log.id).ok()?))).collect())
    }
}
