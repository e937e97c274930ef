//! One group in its coordinator's memory: its members, whichever protocol they speak, and its unsaved changes.

mod commits;

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use flotilla_base::{Error, ErrorKind, GroupFault, LogId, Offset, Result, TopicName};
use flotilla_host::Instant;
use flotilla_metadata::Metadata;
use flotilla_replication::codec::{self, Stored};
use serde::{Deserialize, Serialize};

pub use self::commits::Committer;
use crate::{
    GroupKind, GroupState, MemberDescription, MemberId,
    classic::{Classic, Reply},
    consumer::{Assignment, ConsumerProtocol, GroupType, Heartbeat},
    member,
    offset_store::{Change, StoredGroup},
    share::{Acknowledgement, Acquired, SharePartitions},
};

#[derive(Default, Serialize, Deserialize)]
pub enum Members {
    #[default]
    None,
    Classic(Classic),
    #[serde(rename = "Assigned")]
    ConsumerProtocol(ConsumerProtocol),
}

impl Stored for Members {}

#[derive(Default)]
pub struct LiveGroup {
    members: Members,
    pub ephemeral: bool,
    share_partitions: SharePartitions,
    /// The metadata that the members' topics were last looked up in.
    metadata: Option<Arc<Metadata>>,
    changes: Vec<Change>,
    /// Something has happened that members may be waiting for.
    pub has_news: bool,
}

impl LiveGroup {
    pub fn load(stored: Option<&StoredGroup>, now: Instant) -> Result<Self> {
        let Some(StoredGroup { members: Some(saved), ephemeral, .. }) = stored else { return Ok(Self::default()) };
        let mut members =
            codec::decode(saved).map_err(|cause| ErrorKind::Internal.with(format!("its members: {cause}")))?;
        match &mut members {
            Members::None => {}
            Members::Classic(classic) => classic.resume(now),
            Members::ConsumerProtocol(consumers) => consumers.resume(now),
        }
        Ok(Self {
            members,
            ephemeral: *ephemeral,
            share_partitions: SharePartitions::taken_over(now),
            ..Self::default()
        })
    }

    pub fn refresh(&mut self, metadata: &Arc<Metadata>) {
        let is_new = self.metadata.replace(metadata.clone()).is_none_or(|earlier| !Arc::ptr_eq(&earlier, metadata));
        if let (true, Members::ConsumerProtocol(consumers)) = (is_new, &mut self.members) {
            consumers.refresh(metadata);
        }
    }

    pub fn tick(&mut self, now: Instant) {
        match &mut self.members {
            Members::None => {}
            Members::Classic(classic) => classic.tick(now),
            Members::ConsumerProtocol(consumers) => {
                consumers.tick(now);
                self.share_partitions.tick(|id| consumers.contains(id), now);
            }
        }
    }

    /// The classic protocol, which an empty group takes up.
    pub fn classic(&mut self) -> Result<&mut Classic> {
        if self.is_empty() && !matches!(self.members, Members::Classic(_)) {
            (self.members, self.ephemeral) = (Members::Classic(Classic::default()), false);
        }
        let kind = self.kind();
        match &mut self.members {
            Members::Classic(classic) => Ok(classic),
            _ => Err(mixed(&kind)),
        }
    }

    /// The classic protocol, for a request from what claims to be a member.
    pub fn classic_member(&mut self, member: &str) -> Result<&mut Classic> {
        if let Members::Classic(classic) = &mut self.members { Ok(classic) } else { Err(member::unknown(member)) }
    }

    pub fn heartbeat(
        &mut self,
        beat: Heartbeat,
        stored: Option<&StoredGroup>,
        metadata: &Metadata,
        now: Instant,
    ) -> Result<Assignment> {
        if beat.epoch == Heartbeat::JOIN {
            self.prepare_for(&beat, stored)?;
        }
        match &mut self.members {
            Members::ConsumerProtocol(consumers) if consumers.group_type == beat.group_type => {
                consumers.heartbeat(beat, metadata, now)
            }
            _ => Err(member::unknown(&beat.member)),
        }
    }

    /// Kafka's `LeaveGroup`, which administrators also use on members of its server-assigned groups.
    pub fn leave(&mut self, member: MemberId, instance: Option<String>, now: Instant) -> Result<()> {
        match &mut self.members {
            Members::Classic(classic) => classic.leave(&member, instance.as_deref(), now),
            Members::ConsumerProtocol(consumers) if consumers.group_type == GroupType::Kafka => {
                consumers.evict(member, instance, now)
            }
            _ => Err(member::unknown(&member)),
        }
    }

    pub fn begin(&mut self, member: &str, starts: Vec<(LogId, Offset)>) -> Result<()> {
        self.subscribers(member)?;
        self.changes.push(Change::Begin(starts));
        Ok(())
    }

    /// `None` if the members are not consumers, and do not say.
    fn topics(&self) -> Option<BTreeSet<&TopicName>> {
        match &self.members {
            Members::None => Some([].into()),
            Members::Classic(classic) => classic.topics(),
            Members::ConsumerProtocol(consumers) => Some(consumers.topics()),
        }
    }

    pub fn is_subscribed_to(&self, topic: &TopicName) -> bool {
        self.topics().is_some_and(|topics| topics.contains(topic))
    }

    pub fn forget(&mut self, topic: &TopicName, logs: Vec<LogId>) -> Result<()> {
        match self.topics() {
            Some(topics) if topics.contains(topic) => {
                return Err(GroupFault::Subscribed.with(format!("a member is subscribed to topic {topic}")));
            }
            Some(_) => {}
            None => self.check_empty()?,
        }
        self.record(Change::Forget(logs));
        Ok(())
    }

    pub fn delete(&mut self) -> Result<()> {
        self.check_empty()?;
        self.record(Change::Delete);
        Ok(())
    }

    pub fn record(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn acquire(
        &mut self,
        member: &MemberId,
        extents: Vec<(LogId, Range<Offset>)>,
        wanted: usize,
        stored: Option<&StoredGroup>,
        until: Instant,
    ) -> Result<Acquired> {
        let members = self.subscribers(member)?.len();
        let logs = || self.metadata.iter().flat_map(|metadata| metadata.logs());
        let added_again = LazyCell::new(|| {
            BTreeMap::from_iter(logs().filter(|it| it.first_offset > Offset(0)).map(|it| (it.id, it.first_offset)))
        });
        let first_offset = |log| added_again.get(&log).copied().unwrap_or(Offset(0));
        Ok(self.share_partitions.acquire((member, members), extents, first_offset, wanted, stored, until))
    }

    pub fn acknowledge(
        &mut self,
        member: &MemberId,
        acknowledgements: Vec<(LogId, Acknowledgement)>,
        stored: Option<&StoredGroup>,
        now: Instant,
    ) -> Result<()> {
        self.subscribers(member)?;
        self.share_partitions.acknowledge(member, acknowledgements, stored, now);
        Ok(())
    }

    pub fn take_replies(&mut self) -> Vec<(MemberId, Reply)> {
        if let Members::Classic(classic) = &mut self.members {
            std::mem::take(&mut classic.replies)
        } else {
            Vec::new()
        }
    }

    /// What the offset store has yet to hear.
    pub fn take_changes(&mut self, now: Instant) -> Vec<Change> {
        let members_changed = match &mut self.members {
            Members::None => false,
            Members::Classic(Classic { changed, .. }) | Members::ConsumerProtocol(ConsumerProtocol { changed, .. }) => {
                std::mem::take(changed)
            }
        };
        if members_changed {
            let members = (!self.is_empty()).then(|| codec::encode(&self.members));
            self.changes.push(Change::Members { kind: self.kind(), ephemeral: self.ephemeral, members });
            self.has_news = true;
        }
        let is_deserted = members_changed && self.is_empty();
        if is_deserted {
            self.share_partitions.close(now);
        }
        self.changes.append(&mut self.share_partitions.changes);
        self.has_news |= std::mem::take(&mut self.share_partitions.has_news);
        self.changes.extend((is_deserted && self.ephemeral).then_some(Change::Delete));
        std::mem::take(&mut self.changes)
    }

    pub fn len(&self) -> usize {
        match &self.members {
            Members::None => 0,
            Members::Classic(classic) => classic.len(),
            Members::ConsumerProtocol(consumers) => consumers.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn weight(&self) -> usize {
        match &self.members {
            Members::None => 0,
            Members::Classic(classic) => classic.weight(),
            Members::ConsumerProtocol(consumers) => consumers.weight(),
        }
    }

    pub fn kind(&self) -> GroupKind {
        match &self.members {
            Members::None => GroupKind::Memberless,
            Members::Classic(classic) => GroupKind::Classic { protocol_type: classic.protocol_type.clone() },
            Members::ConsumerProtocol(consumers) => GroupKind::ConsumerProtocol(consumers.group_type),
        }
    }

    pub fn state(&self) -> GroupState {
        match &self.members {
            Members::None => GroupState::Empty,
            Members::Classic(classic) => classic.state,
            Members::ConsumerProtocol(consumers) => consumers.state(),
        }
    }

    /// The epoch, the protocol and the members.
    pub fn describe(&self) -> (i32, String, Vec<MemberDescription>) {
        match &self.members {
            Members::None => Default::default(),
            Members::Classic(classic) => (classic.generation, classic.protocol.clone(), classic.describe()),
            Members::ConsumerProtocol(consumers) => {
                (consumers.epoch, consumers.assignor().name().into(), consumers.describe())
            }
        }
    }

    /// An empty group takes the newcomer's type. An ephemeral newcomer may not take over positions, which it would delete.
    fn prepare_for(&mut self, beat: &Heartbeat, stored: Option<&StoredGroup>) -> Result<()> {
        let has_durable_offsets = stored.is_some_and(|stored| !stored.ephemeral && !stored.offsets.is_empty());
        let is_ephemeral = if self.is_empty() { beat.ephemeral && !has_durable_offsets } else { self.ephemeral };
        if !self.is_empty() && self.kind() != GroupKind::ConsumerProtocol(beat.group_type) {
            return Err(mixed(&self.kind()));
        }
        if beat.ephemeral != is_ephemeral {
            let it_is = if is_ephemeral { "ephemeral" } else { "durable" };
            return Err(
                GroupFault::Incompatible.with(format!("it is {it_is}, and its consumers must all ask for that"))
            );
        }
        if self.is_empty() {
            (self.members, self.ephemeral) =
                (Members::ConsumerProtocol(ConsumerProtocol::new(beat.group_type)), is_ephemeral);
        }
        Ok(())
    }

    fn subscribers(&self, member: &str) -> Result<&ConsumerProtocol> {
        match &self.members {
            Members::ConsumerProtocol(consumers)
                if consumers.group_type != GroupType::Kafka && consumers.contains(member) =>
            {
                Ok(consumers)
            }
            _ => Err(member::unknown(member)),
        }
    }

    fn check_empty(&self) -> Result<()> {
        match self.len() {
            0 => Ok(()),
            members => Err(GroupFault::Active.with(format!("it has active members ({members}); stop them first"))),
        }
    }
}

fn mixed(kind: &GroupKind) -> Error {
    let label = kind.label();
    GroupFault::Incompatible
        .with(format!("it has active members of the type {label}, and types cannot mix; stop those first"))
}
