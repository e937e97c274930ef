//! Working out each member's target, and moving it there.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::LogId;
use flotilla_host::Instant;

use super::{
    Assignor, ConsumerProtocol, GroupType, Heartbeat,
    assignors::{self, Candidate},
};
use crate::MemberId;

impl ConsumerProtocol {
    /// Works out the targets. A new epoch begins if they differ, or if `regardless`.
    pub(super) fn retarget(&mut self, regardless: bool) {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|(id, member)| (member.seniority, *id));
        let candidates: Vec<_> =
            members.iter().map(|(_, it)| Candidate { topics: &it.topics, current: &it.target }).collect();
        let targets = match (self.group_type, self.assignor()) {
            (GroupType::Shared, _) => vec![BTreeSet::new(); candidates.len()],
            (GroupType::Exclusive | GroupType::Failover, _) => assignors::eldest(&candidates),
            (_, Assignor::Range) => assignors::range(&candidates),
            (_, Assignor::Uniform) => assignors::uniform(&candidates),
        };
        let targets: BTreeMap<_, _> = members.into_iter().map(|(id, _)| id.clone()).zip(targets).collect();
        let mut differs = regardless;
        for (member, target) in self.members.values_mut().zip(targets.into_values()) {
            differs |= std::mem::replace(&mut member.target, target) != member.target;
        }
        if differs {
            (self.epoch, self.changed) = (self.epoch + 1, true);
        }
    }

    /// One step towards the member's target: first it gives up what is not its own, then it gets what has come free.
    pub(super) fn reconcile(&mut self, id: &MemberId, epoch: i32, owned: Option<&BTreeSet<LogId>>, now: Instant) {
        let Some(mut member) = self.members.remove(id) else { return };
        let before = (member.epoch, member.assigned.len(), member.revoking.len());
        if member.epoch == Heartbeat::JOIN {
            member.assigned.retain(|log| member.target.contains(log));
        }
        if let Some(owned) = owned.filter(|_| self.group_type == GroupType::Kafka) {
            let reported = owned.iter().all(|log| member.holds(log)).then(|| owned.clone());
            self.changed |= std::mem::replace(&mut member.reported, reported) != member.reported;
        }
        if owned.is_some_and(|owned| owned.is_disjoint(&member.revoking)) {
            member.revoking.clear();
        }
        if member.revoking.is_empty() && !member.assigned.is_subset(&member.target) {
            (member.revoking, member.revoking_since) = (&member.assigned - &member.target, Some(now));
            member.assigned.retain(|log| member.target.contains(log));
        }
        if let Some(reported) = &member.reported {
            // It may never report a partition whose topic was deleted first, and nobody is waiting for that one.
            let is_wanted = |log: &LogId| self.members.values().any(|other| other.target.contains(log));
            member.revoking.retain(|log| reported.contains(log) || is_wanted(log));
        }
        if member.revoking.is_empty() {
            let is_free = |log: &&LogId| !self.members.values().any(|other| other.holds(log));
            let freed: Vec<_> = member.target.difference(&member.assigned).filter(is_free).copied().collect();
            member.assigned.extend(freed);
            if member.epoch != self.epoch {
                (member.previous_epoch, member.epoch) = (epoch, self.epoch);
            }
        }
        self.changed |= before != (member.epoch, member.assigned.len(), member.revoking.len());
        self.members.insert(id.clone(), member);
    }
}
