//! Groups whose coordinator assigns the partitions: those of Kafka's KIP-848, and all gRPC subscriptions.
//!
//! The coordinator works out a target for each member, and each moves towards it with its own heartbeats. A partition is
//! given to a member only when no other holds it, and one holds it until it says that it has let go, or is removed.
//!
//! A Kafka member lists its partitions only after they have changed, and any answer can be lost on its way. So each answer
//! repeats the assignment until the member has reported it.

mod assignors;
mod messages;
mod targets;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use flotilla_base::{
    ErrorKind, GroupFault, LogId, Result, TopicName,
    limits::{MAX_GROUP_MEMBERS, MAX_MEMBERSHIP_BYTES},
};
use flotilla_host::Instant;
use flotilla_metadata::{Metadata, Topic};
pub use messages::{Assignment, Assignor, Attempt, Heartbeat};

pub use crate::subscription::{GroupType, Interest};
use serde::{Deserialize, Serialize};

use crate::{Client, GroupState, MemberDescription, MemberId, member};

#[derive(Default, Serialize, Deserialize)]
struct Member {
    instance: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attempt: Option<Attempt>,
    client: Client,
    interest: Interest,
    assignor: Option<Assignor>,
    session_timeout: Duration,
    revocation_timeout: Duration,
    /// The group epoch at which it joined.
    seniority: i32,
    /// [`Heartbeat::PAUSE`] while a static member is away.
    epoch: i32,
    /// The epoch that it last showed before `epoch` was given out. It may have missed every later one.
    previous_epoch: i32,
    target: BTreeSet<LogId>,
    assigned: BTreeSet<LogId>,
    /// Taken from `assigned`, and not yet given up.
    revoking: BTreeSet<LogId>,
    /// What a Kafka member last said that it reads. `None` if that is not known, or went beyond what it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reported: Option<BTreeSet<LogId>>,
    #[serde(skip)]
    topics: Vec<Arc<Topic>>,
    #[serde(skip)]
    heard: Option<Instant>,
    #[serde(skip)]
    revoking_since: Option<Instant>,
}

impl Member {
    fn holds(&self, log: &LogId) -> bool {
        self.assigned.contains(log) || self.revoking.contains(log)
    }

    /// Whether it could be at this epoch, because the answers with the later ones were lost or are on their way.
    fn may_still_have(&self, epoch: i32) -> bool {
        self.previous_epoch > 0 && (self.previous_epoch..self.epoch).contains(&epoch)
    }

    /// The partitions that its next answer lists.
    ///
    /// A partition can be taken back before the member has reported it. A member that missed the answer which gave it
    /// would then see no change, and never say that it has let go. So it is told of that partition until it reports it.
    fn to_announce(&self) -> BTreeSet<LogId> {
        match self.reported.as_ref() == Some(&self.assigned) {
            true => &self.assigned | &self.revoking,
            false => self.assigned.clone(),
        }
    }

    fn is_settled(&self) -> bool {
        let has_reported = self.reported.as_ref().is_none_or(|reported| *reported == self.assigned);
        self.assigned == self.target && self.revoking.is_empty() && has_reported
    }

    fn weight(&self, id: &str) -> usize {
        let reported = self.reported.as_ref().map_or(0, BTreeSet::len);
        let logs = self.target.len() + self.assigned.len() + self.revoking.len() + reported + self.topics.len();
        member::weigh(id, self.instance.as_deref(), &self.client).unwrap_or(0) + self.interest.weight() + 16 * logs
    }
}

#[derive(Serialize, Deserialize)]
pub struct ConsumerProtocol {
    #[serde(rename = "style")]
    pub group_type: GroupType,
    pub epoch: i32,
    members: BTreeMap<MemberId, Member>,
    /// There is something new to save.
    #[serde(skip)]
    pub changed: bool,
}

impl ConsumerProtocol {
    pub fn new(group_type: GroupType) -> Self {
        Self { group_type, epoch: 0, members: BTreeMap::new(), changed: false }
    }

    /// After a change of coordinator: every member gets its full time again.
    pub fn resume(&mut self, now: Instant) {
        self.members.values_mut().for_each(|member| (member.heard, member.revoking_since) = (Some(now), Some(now)));
    }

    /// Takes in topics that have been created, grown or deleted.
    pub fn refresh(&mut self, metadata: &Metadata) {
        let mut resolved: BTreeMap<Interest, Vec<Arc<Topic>>> = BTreeMap::new();
        for member in self.members.values_mut() {
            let topics = resolved.entry(member.interest.clone()).or_insert_with(|| member.interest.resolve(metadata));
            member.topics.clone_from(topics);
        }
        self.retarget(false);
    }

    pub fn heartbeat(&mut self, beat: Heartbeat, metadata: &Metadata, now: Instant) -> Result<Assignment> {
        let id = beat.member.clone();
        beat.check()?;
        match beat.epoch {
            Heartbeat::JOIN => self.admit(&beat)?,
            Heartbeat::LEAVE | Heartbeat::PAUSE => return self.leave(&beat, now),
            _ => self.check_epoch(&beat)?,
        }
        let (epoch, is_joining) = (beat.epoch, beat.epoch == Heartbeat::JOIN);
        let owned = beat.owned.clone().or_else(|| is_joining.then(BTreeSet::new));
        if self.update(beat, metadata, now)? || is_joining {
            self.retarget(true);
        }
        let before = self.members[&id].assigned.clone();
        self.reconcile(&id, epoch, owned.as_ref(), now);
        let member = &self.members[&id];
        let logs = member.to_announce();
        let is_news = owned.is_some() || member.assigned != before || member.reported.as_ref() != Some(&logs);
        let has_more_coming = !member.target.is_subset(&member.assigned);
        Ok(Assignment { epoch: member.epoch, logs: is_news.then_some(logs), has_more_coming })
    }

    /// With no epoch, it is enough to be a member. An earlier one will do, since a commit may cross a heartbeat's
    /// answer, and [`Self::is_anothers`] guards each partition.
    pub fn may_commit(&self, id: &str, epoch: Option<i32>) -> Result<()> {
        let member = self.members.get(id).ok_or_else(|| member::unknown(id))?;
        match epoch {
            Some(epoch) if epoch <= 0 || (epoch != member.epoch && !member.may_still_have(epoch)) => {
                Err(GroupFault::StaleEpoch.with(format!("epoch {epoch} is not {}", member.epoch)))
            }
            _ => Ok(()),
        }
    }

    /// Whether the partition is one that the group shares out, and this member does not hold.
    pub fn is_anothers(&self, id: &str, log: LogId) -> bool {
        !self.members.get(id).is_some_and(|member| member.holds(&log))
            && self.members.values().any(|member| member.holds(&log) || member.target.contains(&log))
    }

    /// An administrator removes a member, and names a static one by its instance alone.
    pub fn evict(&mut self, id: MemberId, instance: Option<String>, now: Instant) -> Result<()> {
        let member = self.holder_of(&instance).filter(|_| id.is_empty()).map_or(id, |(holder, _)| holder.clone());
        self.leave(&Heartbeat { member, instance, epoch: Heartbeat::LEAVE, ..Heartbeat::default() }, now).map(drop)
    }

    /// Drops members that are silent, or that do not let go of a partition in time.
    pub fn tick(&mut self, now: Instant) {
        let is_past = |since: Option<Instant>, timeout| since.is_some_and(|since| now >= since + timeout);
        let before = self.members.len();
        self.members.retain(|_, member| {
            let is_stubborn = !member.revoking.is_empty() && is_past(member.revoking_since, member.revocation_timeout);
            !is_stubborn && !is_past(member.heard, member.session_timeout)
        });
        if self.members.len() < before {
            self.retarget(true);
        }
    }

    pub fn contains(&self, id: &str) -> bool {
        self.members.contains_key(id)
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub fn weight(&self) -> usize {
        self.members.iter().map(|(id, member)| member.weight(id)).sum()
    }

    pub fn state(&self) -> GroupState {
        match self.members.values().all(Member::is_settled) {
            _ if self.members.is_empty() => GroupState::Empty,
            true => GroupState::Stable,
            false => GroupState::Reconciling,
        }
    }

    pub fn topics(&self) -> BTreeSet<&TopicName> {
        self.members.values().flat_map(|member| &member.topics).map(|topic| &topic.name).collect()
    }

    /// The assignor that most members ask for.
    pub fn assignor(&self) -> Assignor {
        let votes = |assignor| self.members.values().filter(|member| member.assignor == Some(assignor)).count();
        if votes(Assignor::Range) > votes(Assignor::Uniform) { Assignor::Range } else { Assignor::Uniform }
    }

    pub fn describe(&self) -> Vec<MemberDescription> {
        let describe = |(id, member): (&MemberId, &Member)| MemberDescription {
            id: id.clone(),
            instance: member.instance.clone(),
            client: member.client.clone(),
            epoch: member.epoch,
            interest: member.interest.clone(),
            assigned: member.assigned.clone(),
            target: member.target.clone(),
            ..MemberDescription::default()
        };
        self.members.iter().map(describe).collect()
    }

    fn holder_of(&self, instance: &Option<String>) -> Option<(&MemberId, &Member)> {
        self.members.iter().find(|(_, member)| instance.is_some() && member.instance == *instance)
    }

    /// A member that comes back, under its own id or its instance's, keeps its place. It owns nothing when it joins.
    fn admit(&mut self, beat: &Heartbeat) -> Result<()> {
        let former = match self.holder_of(&beat.instance) {
            Some((id, holder))
                if *id != beat.member && self.group_type == GroupType::Kafka && holder.epoch != Heartbeat::PAUSE =>
            {
                return Err(GroupFault::UnreleasedInstance.with("another member still has this group.instance.id"));
            }
            Some((_, holder)) if beat.attempt.zip(holder.attempt).is_some_and(|(late, held)| late.is_before(held)) => {
                return Err(member::fenced(beat.instance.as_deref().unwrap_or_default()));
            }
            Some((id, _)) => id.clone(),
            None => beat.member.clone(),
        };
        if !self.members.contains_key(&former) {
            if self.group_type == GroupType::Exclusive && !self.members.is_empty() {
                return Err(GroupFault::Taken.with("the subscription is exclusive, and already has its consumer"));
            }
            if self.members.len() >= MAX_GROUP_MEMBERS {
                return Err(member::full());
            }
        }
        self.check_room(&beat.revise(&Interest::default()))?;
        let member = self.members.remove(&former).unwrap_or(Member { seniority: self.epoch, ..Member::default() });
        let (instance, client, session_timeout) = (beat.instance.clone(), beat.client.clone(), beat.session_timeout);
        let returned = Member {
            instance,
            attempt: beat.attempt,
            client,
            session_timeout,
            epoch: 0,
            revoking: BTreeSet::new(),
            ..member
        };
        self.members.insert(beat.member.clone(), returned);
        Ok(())
    }

    fn check_room(&self, interest: &Interest) -> Result<()> {
        if self.weight() + interest.weight() > MAX_MEMBERSHIP_BYTES { Err(member::full()) } else { Ok(()) }
    }

    fn member(&self, beat: &Heartbeat) -> Result<&Member> {
        match self.holder_of(&beat.instance) {
            Some((holder, _)) if *holder != beat.member => {
                Err(member::fenced(beat.instance.as_deref().unwrap_or_default()))
            }
            _ => self.members.get(&beat.member).ok_or_else(|| member::unknown(&beat.member)),
        }
    }

    /// An earlier epoch is accepted from a member that only missed answers.
    fn check_epoch(&self, beat: &Heartbeat) -> Result<()> {
        let member = self.member(beat)?;
        let owns_no_more = beat.owned.iter().flatten().all(|log| member.holds(log));
        if beat.epoch == member.epoch || (member.may_still_have(beat.epoch) && owns_no_more) {
            return Ok(());
        }
        Err(GroupFault::FencedEpoch.with(format!("epoch {} is not {}: join again", beat.epoch, member.epoch)))
    }

    fn leave(&mut self, beat: &Heartbeat, now: Instant) -> Result<Assignment> {
        let is_static = self.member(beat)?.instance.is_some();
        if let Some(member) = self.members.get_mut(&beat.member).filter(|_| is_static && beat.epoch == Heartbeat::PAUSE)
        {
            (member.epoch, member.heard, self.changed) = (Heartbeat::PAUSE, Some(now), true);
            member.revoking.clear();
        } else {
            self.members.remove(&beat.member);
            self.retarget(true);
        }
        Ok(Assignment { epoch: beat.epoch, logs: None, has_more_coming: false })
    }

    /// Takes in what a heartbeat says about its member. Returns whether that bears on the targets.
    fn update(&mut self, beat: Heartbeat, metadata: &Metadata, now: Instant) -> Result<bool> {
        let present = &self.members[&beat.member].interest;
        let is_joining = beat.epoch == Heartbeat::JOIN;
        let interest = if is_joining { beat.revise(&Interest::default()) } else { beat.revise(present) };
        let is_new_interest = interest != *present;
        if is_new_interest && !is_joining {
            self.check_room(&interest)?;
        }
        let member =
            self.members.get_mut(&beat.member).ok_or_else(|| ErrorKind::Internal.with("the member is gone"))?;
        member.heard = Some(now);
        member.revocation_timeout = beat.revocation_timeout.unwrap_or(member.revocation_timeout);
        if is_new_interest {
            (member.topics, member.interest) = (interest.resolve(metadata), interest);
        }
        let is_new_assignor = beat.assignor.is_some_and(|assignor| member.assignor.replace(assignor) != Some(assignor));
        Ok(is_new_interest || is_new_assignor)
    }
}
