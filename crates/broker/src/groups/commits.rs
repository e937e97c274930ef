//! Deciding on a commit, which is done at once, and waiting for its replication, which others may overlap.

use flotilla_model::{GroupName, LogId, Result};
use futures::{FutureExt, future::BoxFuture};

use super::{
    Arrival, Commit, Committer, Coordinator,
    commit_order::{Attempt, Source},
    coordinator::{Turn, not_coordinator},
};
use crate::Broker;

/// Gives what became of each commit, once those that were accepted are on the disk of every in-sync replica.
pub type PendingCommit = BoxFuture<'static, Result<Vec<Result<()>>>>;

impl Coordinator {
    /// When this returns, the commits have their place in the log. `arrival` is for those of a Kafka client.
    pub async fn queue_commit(
        &self,
        broker: &Broker,
        name: &GroupName,
        by: Committer,
        arrival: Option<Arrival>,
        commits: Vec<(LogId, Option<Commit>)>,
    ) -> Result<PendingCommit> {
        if self.would_grow(name, &commits) {
            self.require_room_for_positions(broker, name).await?;
        }
        let source = match (arrival, &by) {
            (Some(arrival), _) => Source::Kafka(arrival),
            (None, Committer::Subscriber(_)) => Source::Subscription,
            (None, _) => Source::Reset,
        };
        let (outcomes, saved) = self.decide(broker, name, |Turn { slot, stored, order, now, .. }| {
            let is_saving = slot.is_saved().is_none();
            slot.group.commit(&by, commits, now, |member, log, commit| {
                let attempt =
                    Attempt { source, member: member.into(), offset: commit.map(|it| it.offset), decided: now };
                let stored = stored.and_then(|group| group.positions.get(&log)).map(|it| it.commit.offset);
                order.admit((name.clone(), log), attempt, stored, is_saving)
            })
        })?;
        Ok(saved.map(move |is_saved| if is_saved { outcomes } else { Err(not_coordinator()) }).boxed())
    }

    /// A position that exists can always move, however full the coordinator is.
    fn would_grow(&self, name: &GroupName, commits: &[(LogId, Option<Commit>)]) -> bool {
        self.log.read(|ledger, _| {
            let stored = ledger.groups.get(name);
            commits.iter().any(|(log, commit)| {
                let present = stored.and_then(|stored| stored.positions.get(log));
                commit
                    .as_ref()
                    .is_some_and(|new| present.is_none_or(|it| it.commit.metadata.len() < new.metadata.len()))
            })
        })
    }
}
