//! Kafka's classic protocol: the members all join, one of them assigns, and the coordinator passes the result on.
//!
//! What members say to each other is opaque here, so eager and cooperative consumers, and Connect's workers, are alike.

mod messages;
mod rebalance;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use flotilla_base::{
    Error, GroupFault, LogId, Result, TopicName,
    limits::{MAX_GROUP_MEMBERS, MAX_MEMBERSHIP_BYTES},
};
use flotilla_host::Instant;
pub(crate) use messages::Reply;
pub use messages::{Allotment, Credentials, Join, Joined, JoinedMember, Protocol, Sync, Synced};
use serde::{Deserialize, Serialize};

use crate::{GroupState, MemberDescription, MemberId, consumer::Interest, member};

#[derive(Serialize, Deserialize)]
struct Member {
    /// Its latest request to join.
    join: Join,
    allotment: Allotment,
    /// The partitions that the last assignment took from it and gave to nobody, as a cooperative rebalance does first.
    #[serde(skip)]
    released: BTreeSet<LogId>,
    #[serde(skip)]
    heard: Option<Instant>,
    /// It has sent the request that the present phase waits for. While that is unanswered, it need not send heartbeats.
    #[serde(skip)]
    has_asked: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Classic {
    pub state: GroupState,
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    leader: MemberId,
    members: BTreeMap<MemberId, Member>,
    /// Every partition in the last assignment, even those whose members have gone since.
    #[serde(default)]
    allotted: BTreeSet<LogId>,
    /// When the present phase began, and the earliest that it may end.
    #[serde(skip)]
    phase: Option<(Instant, Instant)>,
    /// Answers to joins and syncs, for the coordinator to send.
    #[serde(skip)]
    pub replies: Vec<(MemberId, Reply)>,
    /// There is something new to save.
    #[serde(skip)]
    pub changed: bool,
}

impl Classic {
    /// After a change of coordinator: every member gets a full session, and a rebalance starts afresh.
    pub fn resume(&mut self, now: Instant) {
        self.members.values_mut().for_each(|member| member.heard = Some(now));
        if self.state != GroupState::Stable {
            self.enter(GroupState::Joining, now);
        }
    }

    /// The answer comes through `replies`. `is_new` says that the coordinator has just given out the member's id.
    pub fn join(&mut self, join: Join, is_new: bool, now: Instant) -> Result<()> {
        let id = join.member.clone();
        let former = match is_new {
            true => self.holder_of(join.instance.as_deref()).cloned(),
            false => self.member(&id, join.instance.as_deref()).map(|_| Some(id.clone()))?,
        };
        self.check_newcomer(&join, former.as_ref())?;
        let previous = former.as_ref().and_then(|former| self.members.remove(former));
        let is_unchanged = previous.as_ref().is_some_and(|it| it.join.is_like(&join, is_new, &self.protocol));
        let may_skip_assignment = join.may_skip_assignment;
        self.protocol_type.clone_from(&join.protocol_type);
        let (allotment, released) = previous.map(|it| (it.allotment, it.released)).unwrap_or_default();
        // This request takes the place of any that the member was waiting on, and must not get that one's refusal.
        self.members.insert(id.clone(), Member { join, allotment, released, heard: Some(now), has_asked: false });

        // A static member that restarts gets its old self's partitions, and nobody else is disturbed.
        let replaced = former.filter(|former| *former != id);
        let former_leader = self.leader.clone();
        if let Some(replaced) = &replaced {
            self.dismiss(replaced, member::fenced(self.members[&id].join.instance.as_deref().unwrap_or_default()));
            if self.leader == *replaced {
                self.leader.clone_from(&id);
            }
        }
        let answer = match self.state {
            GroupState::Stable if is_unchanged && replaced.is_some() && may_skip_assignment => {
                Joined { skip_assignment: self.leader == id, ..self.joined(&id) }
            }
            // An older client would assign again if it knew that it leads.
            GroupState::Stable if is_unchanged && replaced.is_some() => {
                Joined { leader: former_leader, members: Vec::new(), ..self.joined(&id) }
            }
            // A leader joins again to say that the topics have changed. From others it is a lost answer.
            GroupState::Stable if is_unchanged && self.leader != id => self.joined(&id),
            GroupState::Syncing if is_unchanged && replaced.is_none() => self.joined(&id),
            _ => {
                self.rebalance(now);
                self.members.entry(id).and_modify(|member| member.has_asked = true);
                self.tick(now);
                return Ok(());
            }
        };
        self.replies.push((id, Reply::Joined(answer)));
        Ok(())
    }

    /// The answer comes through `replies`, once the leader has assigned.
    pub fn sync(&mut self, sync: Sync, now: Instant) -> Result<()> {
        let id = &sync.from.member;
        self.check(&sync.from, now)?;
        let differs = |theirs: &Option<String>, ours: &str| theirs.as_ref().is_some_and(|theirs| theirs != ours);
        if differs(&sync.protocol_type, &self.protocol_type) || differs(&sync.protocol, &self.protocol) {
            return Err(incompatible());
        }
        if self.state == GroupState::Joining {
            return Err(rebalancing());
        }
        if self.state == GroupState::Stable {
            self.replies.push((id.clone(), self.synced(id)));
            return Ok(());
        }
        if sync.allotments.values().map(Allotment::weight).sum::<usize>() > MAX_MEMBERSHIP_BYTES {
            return Err(member::full());
        }
        self.members.entry(id.clone()).and_modify(|member| member.has_asked = true);
        if *id == self.leader {
            self.complete_sync(sync.allotments, now);
        }
        Ok(())
    }

    pub fn heartbeat(&mut self, from: &Credentials, now: Instant) -> Result<()> {
        self.check(from, now)?;
        if self.state == GroupState::Joining { Err(rebalancing()) } else { Ok(()) }
    }

    /// An administrator names a static member by its instance alone.
    pub fn leave(&mut self, id: &str, instance: Option<&str>, now: Instant) -> Result<()> {
        let id = self.holder_of(instance).filter(|_| id.is_empty()).map_or(id, String::as_str).to_owned();
        self.member(&id, instance)?;
        self.remove(&id, now);
        self.tick(now);
        Ok(())
    }

    /// A member may commit while a rebalance begins, which is how it hands its partitions over.
    pub fn may_commit(&mut self, from: &Credentials, now: Instant) -> Result<()> {
        self.check(from, now)?;
        if self.state == GroupState::Syncing { Err(rebalancing()) } else { Ok(()) }
    }

    /// Whether the leader has given this partition to some other member, and not to this one. One that it has given to
    /// nobody is on its way between cooperative members, and belongs to its last reader, which has yet to commit.
    pub fn is_anothers(&self, id: &str, log: LogId) -> bool {
        let holds = |member: &Member| member.allotment.logs.contains(&log) || member.released.contains(&log);
        !self.members.get(id).is_some_and(holds) && (self.allotted.contains(&log) || self.members.values().any(holds))
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub fn weight(&self) -> usize {
        self.members.values().map(|it| it.join.weight + it.allotment.weight() + 16 * it.released.len()).sum()
    }

    /// `None` if that cannot be told, because the members are not consumers.
    pub fn topics(&self) -> Option<BTreeSet<&TopicName>> {
        let each = self.members.values().map(|member| member.join.topics.as_ref());
        Some(each.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }

    pub fn describe(&self) -> Vec<MemberDescription> {
        let describe = |(id, Member { join, allotment, .. }): (&MemberId, &Member)| MemberDescription {
            id: id.clone(),
            instance: join.instance.clone(),
            client: join.client.clone(),
            epoch: self.generation,
            interest: Interest { topics: join.topics.clone().unwrap_or_default(), ..Interest::default() },
            assigned: allotment.logs.clone(),
            target: allotment.logs.clone(),
            metadata: join.metadata(&self.protocol).cloned().unwrap_or_default(),
            assignment: allotment.bytes.clone(),
        };
        self.members.iter().map(describe).collect()
    }

    fn holder_of(&self, instance: Option<&str>) -> Option<&MemberId> {
        let instance = instance?;
        self.members.iter().find(|(_, member)| member.join.instance.as_deref() == Some(instance)).map(|(id, _)| id)
    }

    fn member(&mut self, id: &str, instance: Option<&str>) -> Result<&mut Member> {
        match (instance, self.holder_of(instance)) {
            (Some(instance), Some(holder)) if holder != id => Err(member::fenced(instance)),
            (Some(_), None) => Err(member::unknown(id)),
            _ => self.members.get_mut(id).ok_or_else(|| member::unknown(id)),
        }
    }

    pub(crate) fn check(&mut self, from: &Credentials, now: Instant) -> Result<()> {
        let generation = self.generation;
        let member = self.member(&from.member, from.instance.as_deref())?;
        if from.generation != generation {
            return Err(GroupFault::StaleGeneration.with(format!("generation {} is not {generation}", from.generation)));
        }
        member.heard = Some(now);
        Ok(())
    }

    fn check_newcomer(&self, join: &Join, former: Option<&MemberId>) -> Result<()> {
        let others = || self.members.iter().filter(|(id, _)| Some(*id) != former).map(|(_, member)| &member.join);
        let is_common = |protocol: &Protocol| others().all(|other| other.metadata(&protocol.name).is_some());
        if !join.protocols.iter().any(is_common) || others().any(|other| other.protocol_type != join.protocol_type) {
            return Err(incompatible());
        }
        let weight = others().map(|other| other.weight).sum::<usize>() + join.weight;
        if others().count() >= MAX_GROUP_MEMBERS || weight > MAX_MEMBERSHIP_BYTES {
            Err(member::full())
        } else {
            Ok(())
        }
    }

    fn joined(&self, id: &MemberId) -> Joined {
        let told = |Member { join, .. }: &Member| JoinedMember {
            member: join.member.clone(),
            instance: join.instance.clone(),
            metadata: join.metadata(&self.protocol).cloned().unwrap_or_else(Bytes::new),
        };
        Joined {
            member: id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: self.members.values().filter(|_| *id == self.leader).map(told).collect(),
            skip_assignment: false,
        }
    }

    fn synced(&self, id: &MemberId) -> Reply {
        let (protocol_type, protocol) = (self.protocol_type.clone(), self.protocol.clone());
        Reply::Synced(Synced { protocol_type, protocol, assignment: self.members[id].allotment.bytes.clone() })
    }
}

fn rebalancing() -> Error {
    GroupFault::Rebalancing.with("the group is rebalancing")
}

fn incompatible() -> Error {
    GroupFault::Incompatible.with("the member has no protocol in common with the group")
}
