//! Lending the coordinators' logs to transactions, and letting groups take part in those.

use std::collections::BTreeSet;

use flotilla_base::{ErrorKind, GroupName, LogId, Result};
use flotilla_partition::{Marker, TransactionKey};
use flotilla_replication::{Proposal, Refusal, codec, rpc::Routing};
use flotilla_transactions::{Applied, Command, CoordinatorLogs, Table};
use futures::{FutureExt, future::BoxFuture};

use super::Groups;
use crate::{
    coordinator::not_coordinator,
    offset_store::{Effect, Entry},
    requests::MarkOffsets,
};

impl CoordinatorLogs for Groups {
    fn read_table(&self, log: LogId, read: &mut dyn FnMut(&Table)) -> Result<()> {
        self.coordinator(log)?.read_current(|store| read(&store.transactions))
    }

    fn confirm_lead(&self, log: LogId) -> BoxFuture<'_, Result<()>> {
        async move { self.coordinator(log)?.log.confirmed_lead().await.map(drop).ok_or_else(not_coordinator) }.boxed()
    }

    fn propose(&self, log: LogId, command: Command) -> Result<BoxFuture<'static, Result<Applied>>> {
        let coordinator = self.coordinator(log)?;
        coordinator.read_current(|_| ())?;
        let proposal = Proposal { command: codec::encode(&Entry::Transaction(command)), ..Proposal::default() };
        let acknowledged = coordinator.log.propose(proposal).map_err(|_| not_coordinator())?;
        let answer =
            |effect| match effect {
                Ok(Effect::Transaction(applied)) => Ok(applied),
                Err(Refusal::NotLeader) => Err(not_coordinator()),
                _ => Err(ErrorKind::OutcomeUnknown
                    .with("its coordinator changed, and may or may not have stored the request")),
            };
        Ok(acknowledged.map(answer).boxed())
    }

    fn mark_group<'a>(&'a self, group: &'a GroupName, marker: Marker) -> BoxFuture<'a, Result<()>> {
        self.call(group, Routing::Forward, MarkOffsets(marker)).boxed()
    }

    fn committed_in_groups(&self, log: LogId) -> Result<BTreeSet<TransactionKey>> {
        self.coordinator(log)?
            .read_current(|store| store.groups.values().flat_map(|it| it.moved_by.values()).copied().collect())
    }

    fn pending_in_groups(&self) -> Vec<(GroupName, TransactionKey)> {
        let mut pending = BTreeSet::new();
        for coordinator in self.coordinators() {
            let _ = coordinator.read_current(|store| {
                for (name, group) in &store.groups {
                    pending.extend(group.pending.transactions().map(|transaction| (name.clone(), transaction)));
                }
            });
        }
        pending.into_iter().collect()
    }
}
