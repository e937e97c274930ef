//! The phases of a rebalance: everyone joins, the leader assigns, and the group is stable again.

use std::{collections::BTreeMap, time::Duration};

use flotilla_base::Error;
use flotilla_host::Instant;

use super::{Allotment, Classic, Member, Reply, rebalancing};
use crate::{GroupState, MemberId, member};

/// An empty group waits this long after its first member, since an application's instances tend to start together.
pub(super) const GATHERING: Duration = Duration::from_millis(500);

impl Classic {
    /// Drops members that are silent or hold up a rebalance, and ends the joining when it can.
    pub fn tick(&mut self, now: Instant) {
        let patience = self.members.values().map(|member| member.join.rebalance_timeout).max().unwrap_or_default();
        let (began, earliest_end) = self.phase.unwrap_or((now, now));
        let (state, is_overdue) = (self.state, self.state != GroupState::Stable && now >= began + patience);
        let is_lost = |member: &Member| {
            let is_silent = member.heard.is_some_and(|heard| now >= heard + member.join.session_timeout);
            // A static member keeps its place through a rebalance, for as long as its session lasts.
            let is_late = is_overdue && (state == GroupState::Syncing || member.join.instance.is_none());
            !member.has_asked && (is_silent || is_late)
        };
        let lost: Vec<_> =
            self.members.iter().filter(|(_, member)| is_lost(member)).map(|(id, _)| id.clone()).collect();
        lost.iter().for_each(|id| self.remove(id, now));

        let joined = self.members.values().filter(|member| member.has_asked).count();
        let is_complete = joined == self.members.len() || (is_overdue && state == GroupState::Joining);
        if self.state == GroupState::Joining && joined > 0 && is_complete && now >= earliest_end {
            self.complete_join(now);
        }
    }

    pub(super) fn enter(&mut self, state: GroupState, now: Instant) {
        let gathering = if self.state == GroupState::Empty { GATHERING } else { Duration::ZERO };
        (self.state, self.phase) = (state, Some((now, now + gathering)));
        for member in self.members.values_mut().filter(|member| member.has_asked) {
            (member.has_asked, member.heard) = (false, Some(now));
        }
    }

    pub(super) fn rebalance(&mut self, now: Instant) {
        if self.state == GroupState::Syncing {
            self.replies.extend(self.asking().into_iter().map(|id| (id, Reply::SyncRefused(rebalancing()))));
        }
        if self.state != GroupState::Joining {
            self.enter(GroupState::Joining, now);
        }
    }

    pub(super) fn remove(&mut self, id: &MemberId, now: Instant) {
        self.members.remove(id);
        self.dismiss(id, member::unknown(id));
        if self.members.is_empty() { self.state = GroupState::Empty } else { self.rebalance(now) }
    }

    pub(super) fn dismiss(&mut self, id: &MemberId, why: Error) {
        self.replies.push((id.clone(), Reply::Dismissed(why)));
        self.changed = true;
    }

    fn complete_join(&mut self, now: Instant) {
        let joined = self.asking();
        if !joined.contains(&self.leader) {
            self.leader.clone_from(&joined[0]);
        }
        (self.generation, self.protocol, self.changed) = (self.generation + 1, self.elect_protocol(), true);
        self.enter(GroupState::Syncing, now);
        for id in joined {
            self.replies.push((id.clone(), Reply::Joined(self.joined(&id))));
        }
    }

    pub(super) fn complete_sync(&mut self, mut allotments: BTreeMap<MemberId, Allotment>, now: Instant) {
        for (id, member) in &mut self.members {
            member.released = std::mem::replace(&mut member.allotment, allotments.remove(id).unwrap_or_default()).logs;
            if member.join.topics.is_none() {
                // It is not a consumer, however its assignment may read.
                member.allotment.logs.clear();
            }
        }
        self.allotted = self.members.values().flat_map(|member| &member.allotment.logs).copied().collect();
        for member in self.members.values_mut() {
            member.released.retain(|log| !self.allotted.contains(log));
        }
        for id in self.asking() {
            self.replies.push((id.clone(), self.synced(&id)));
        }
        self.changed = true;
        self.enter(GroupState::Stable, now);
    }

    /// Each member votes for the first of its protocols that all of them have.
    fn elect_protocol(&self) -> String {
        let joins = || self.members.values().map(|member| &member.join);
        let mut common: Vec<_> = self.members[&self.leader].join.protocols.iter().map(|it| &it.name).collect();
        common.retain(|name| joins().all(|join| join.metadata(name).is_some()));
        let choices: Vec<_> =
            joins().filter_map(|join| join.protocols.iter().find(|it| common.contains(&&it.name))).collect();
        let votes = |name: &&String| choices.iter().filter(|choice| choice.name == **name).count();
        common.iter().copied().rev().max_by_key(votes).cloned().unwrap_or_default()
    }

    fn asking(&self) -> Vec<MemberId> {
        self.members.iter().filter(|(_, member)| member.has_asked).map(|(id, _)| id.clone()).collect()
    }
}
