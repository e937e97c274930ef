//! Deciding on a commit, which is done at once, and waiting for its replication, which others may overlap.

use std::collections::BTreeSet;

use flotilla_base::{ErrorKind, GroupName, LogId, Result};
use flotilla_host as host;
use futures::{FutureExt, future::BoxFuture};

use super::{Coordinator, Turn, not_coordinator};
use crate::{
    Arrival, Commit, Committer,
    commit_order::{Attempt, Source},
};

/// Gives what became of each commit, once those that were accepted are on the disk of every in-sync replica.
pub type PendingCommit = BoxFuture<'static, Result<Vec<Result<()>>>>;

impl Coordinator {
    /// When this returns, the commits have their place in the log. `arrival` is for those of a Kafka client.
    pub async fn queue_commit(
        &self,
        name: &GroupName,
        by: Committer,
        arrival: Option<Arrival>,
        commits: Vec<(LogId, Option<Commit>)>,
    ) -> Result<PendingCommit> {
        let growing = self.growing(name, &commits);
        let room = if growing.is_empty() { Ok(()) } else { self.require_room_for_offsets(name).await };
        // A Kafka client is answered for each partition, so only those that need room are refused.
        if let Err(error) = &room
            && (error.kind != ErrorKind::Limit || arrival.is_none())
        {
            return Err(error.clone());
        }
        let source = match (arrival, &by) {
            (Some(arrival), _) => Source::Kafka(arrival),
            (None, Committer::Subscriber(_)) => Source::Subscription,
            (None, _) => Source::Reset,
        };
        let (outcomes, saved) = self.decide(name, |Turn { slot, stored, order, now, .. }| {
            let is_saving = slot.is_saved().is_none();
            slot.group.commit(&by, commits, now, |member, log, commit| {
                if growing.contains(&log) {
                    room.clone()?;
                }
                // The turn's own time is from before the wait for it.
                let (offset, unanswered_at) = (commit.map(|it| it.offset), host::now());
                let attempt = Attempt { source, member: member.into(), offset, unanswered_at };
                let stored = stored.and_then(|group| group.offsets.get(&log)).map(|it| it.commit.offset);
                order.admit((name.clone(), log), attempt, stored, is_saving)
            })
        })?;
        Ok(saved.map(move |is_saved| if is_saved { outcomes } else { Err(not_coordinator()) }).boxed())
    }

    /// The logs whose commits need room. A position that exists can always move, however full the coordinator is.
    pub(crate) fn growing(&self, name: &GroupName, commits: &[(LogId, Option<Commit>)]) -> BTreeSet<LogId> {
        self.log.read(|store, _| {
            let stored = store.groups.get(name);
            let grows = |log: &LogId, new: &Commit| {
                let present = stored.and_then(|stored| stored.offsets.get(log));
                present.is_none_or(|it| it.commit.metadata.len() < new.metadata.len())
            };
            commits
                .iter()
                .filter(|(log, it)| it.as_ref().is_some_and(|it| grows(log, it)))
                .map(|(log, _)| *log)
                .collect()
        })
    }
}
