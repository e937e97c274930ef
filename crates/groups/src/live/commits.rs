//! Who may commit for a group, and for which partitions.

use flotilla_base::{GroupFault, LogId, Result, limits::MAX_COMMIT_METADATA_BYTES};
use flotilla_host::Instant;
use flotilla_partition::TransactionKey;
use serde::{Deserialize, Serialize};

use super::{LiveGroup, Members};
use crate::{Commit, MemberId, classic::Credentials, consumer::GroupType, member, offset_store::Change};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Committer {
    /// An administrator. The group must have no members.
    Outsider,
    /// With a negative generation, and in a group with no members, it is as good as an outsider.
    Kafka(Credentials),
    Subscriber(MemberId),
}

impl LiveGroup {
    /// Returns what became of each commit. One that is `None` takes the position back.
    ///
    /// `is_latest` is asked about each commit that the member may make, and says whether it is to take effect.
    pub fn commit(
        &mut self,
        by: &Committer,
        commits: Vec<(LogId, Option<Commit>)>,
        now: Instant,
        mut is_latest: impl FnMut(&str, LogId, Option<&Commit>) -> Result<bool>,
    ) -> Result<Vec<Result<()>>> {
        let member = self.committer(by, now)?;
        let (mut results, mut made, mut retracted) = (Vec::new(), Vec::new(), Vec::new());
        for (log, commit) in commits {
            let takes_effect = match self.may_move(member, log, commit.as_ref()) {
                Ok(true) => is_latest(member, log, commit.as_ref()),
                otherwise => otherwise,
            };
            match (&takes_effect, commit) {
                (Ok(true), Some(commit)) => made.push((log, commit)),
                (Ok(true), None) => retracted.push(log),
                _ => {}
            }
            results.push(takes_effect.map(drop));
        }
        self.changes.extend(Some(made).filter(|it| !it.is_empty()).map(Change::Commit));
        self.changes.extend(Some(retracted).filter(|it| !it.is_empty()).map(Change::Forget));
        Ok(results)
    }

    /// Keeps offsets for a transaction. Its output must not commit without them, so one that cannot count is an error.
    pub fn stage(
        &mut self,
        by: Option<&Committer>,
        transaction: TransactionKey,
        commits: Vec<(LogId, Option<Commit>)>,
        now: Instant,
    ) -> Result<()> {
        let member = match (by, &mut self.members) {
            (_, Members::ConsumerProtocol(consumers)) if consumers.group_type == GroupType::Shared => {
                let why = "a shared subscription finishes records one by one, so a transaction cannot move its offsets";
                return Err(GroupFault::Incompatible.with(why));
            }
            // A member cannot try again in the middle of its transaction, so it may also commit while the group syncs.
            (Some(Committer::Kafka(from)), Members::Classic(classic)) => {
                Some(classic.check(from, now).map(|()| &*from.member)?)
            }
            (by, _) => by.map(|by| self.committer(by, now)).transpose()?,
        };
        for (log, commit) in &commits {
            check_metadata(commit.as_ref())?;
            if !member.map_or(Ok(true), |member| self.may_move(member, *log, None))? {
                return Err(member::not_owner());
            }
        }
        self.changes.push(Change::Stage(transaction, commits));
        Ok(())
    }

    /// The member that may commit, which is nobody for an outsider.
    fn committer<'a>(&mut self, by: &'a Committer, now: Instant) -> Result<&'a str> {
        let is_empty = self.is_empty();
        match (by, &mut self.members) {
            (Committer::Outsider, _) => self.check_empty().map(|()| ""),
            (Committer::Subscriber(id), _) => self.subscribers(id).map(|_| id.as_str()),
            // A consumer that picks its own partitions has no generation, though it may have made itself an id.
            (Committer::Kafka(from), _) if from.generation < 0 && is_empty => Ok(""),
            (Committer::Kafka(from), Members::Classic(classic)) => {
                classic.may_commit(from, now).map(|()| &*from.member)
            }
            (Committer::Kafka(from), Members::ConsumerProtocol(consumers))
                if consumers.group_type == GroupType::Kafka =>
            {
                consumers.may_commit(&from.member, Some(from.generation)).map(|()| &*from.member)
            }
            (Committer::Kafka(from), _) => Err(member::unknown(&from.member)),
        }
    }

    /// A Kafka member's commit for another member's partition succeeds, as it does in Kafka, but moves nothing. Any error
    /// would make its client give up its own partitions too, or repeat the commit until its session ran out.
    fn may_move(&self, member: &str, log: LogId, commit: Option<&Commit>) -> Result<bool> {
        check_metadata(commit)?;
        match &self.members {
            _ if self.is_empty() => Ok(true),
            Members::Classic(classic) => Ok(!classic.is_anothers(member, log)),
            Members::ConsumerProtocol(consumers) if consumers.is_anothers(member, log) => {
                if consumers.group_type == GroupType::Kafka { Ok(false) } else { Err(member::not_owner()) }
            }
            _ => Ok(true),
        }
    }
}

fn check_metadata(commit: Option<&Commit>) -> Result<()> {
    if commit.is_none_or(|commit| commit.metadata.len() <= MAX_COMMIT_METADATA_BYTES) {
        return Ok(());
    }
    Err(GroupFault::MetadataTooLarge.with(format!("a commit's metadata is over {MAX_COMMIT_METADATA_BYTES} bytes")))
}
