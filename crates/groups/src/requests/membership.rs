//! The requests by which members come and go, and those about a group as a whole.

use std::time::Duration;

use flotilla_base::{Result, limits::MAX_FETCH_WAIT_MS};
use flotilla_replication::rpc::Call;
use serde::{Deserialize, Serialize};
use tokio::time;

use super::{ConsumerGroup, superseded};
use crate::{
    GroupDescription, MemberId,
    classic::{Credentials, Join, Joined, Reply, Sync, Synced},
    consumer::{Assignment, Heartbeat},
    coordinator::{Turn, not_coordinator},
    member,
    room::Applicant,
};

/// The classic protocol: an id to join with. Getting one first keeps a join that is retried from leaving a ghost.
#[derive(Clone, Serialize, Deserialize)]
pub struct MintMemberId {
    pub client: String,
}

impl Call for MintMemberId {
    const NAME: &'static str = "MintMemberId";
    type Part = ConsumerGroup;
    type Answer = MemberId;

    async fn answer(self, group: &ConsumerGroup) -> Result<MemberId> {
        group.admitting(|turn| Ok(turn.slot.mint(&self.client, turn.now))).await
    }
}

impl Call for Join {
    const NAME: &'static str = "Join";
    type Part = ConsumerGroup;
    type Answer = Joined;

    async fn answer(mut self, group: &ConsumerGroup) -> Result<Joined> {
        group.require_room_for_members(Applicant::Member)?;
        let is_newcomer = self.member.is_empty();
        let act = |Turn { slot, now, .. }: Turn| {
            if is_newcomer {
                self.member = slot.mint(&self.client.id, now);
            }
            let (member, is_new) = (self.member.clone(), slot.redeem(&self.member));
            let classic = if is_new { slot.group.classic()? } else { slot.group.classic_member(&member)? };
            classic.join(self.checked()?, is_new, now)?;
            Ok(slot.await_reply(member))
        };
        let waiting = if is_newcomer { group.admitting(act).await } else { group.turn(act).await };
        match group.reply(waiting?).await? {
            Reply::Joined(joined) => Ok(joined),
            _ => Err(superseded()),
        }
    }
}

impl Call for Sync {
    const NAME: &'static str = "Sync";
    type Part = ConsumerGroup;
    type Answer = Synced;

    async fn answer(self, group: &ConsumerGroup) -> Result<Synced> {
        if !self.allotments.is_empty() {
            group.require_room_for_members(Applicant::Member)?;
        }
        let waiting = group.turn(|Turn { slot, now, .. }| {
            let member = self.from.member.clone();
            slot.group.classic_member(&member)?.sync(self, now)?;
            Ok(slot.await_reply(member))
        });
        match group.reply(waiting.await?).await? {
            Reply::Synced(synced) => Ok(synced),
            _ => Err(superseded()),
        }
    }
}

/// The classic protocol: says that a member is still there.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClassicHeartbeat(pub Credentials);

impl Call for ClassicHeartbeat {
    const NAME: &'static str = "ClassicHeartbeat";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        group.turn(|turn| turn.slot.group.classic_member(&self.0.member)?.heartbeat(&self.0, turn.now)).await
    }
}

/// Kafka's `LeaveGroup`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Leave {
    pub member: MemberId,
    pub instance: Option<String>,
}

impl Call for Leave {
    const NAME: &'static str = "Leave";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        group.turn(|turn| turn.slot.group.leave(self.member, self.instance, turn.now)).await
    }
}

impl Call for Heartbeat {
    const NAME: &'static str = "Heartbeat";
    type Part = ConsumerGroup;
    type Answer = Assignment;

    async fn answer(self, group: &ConsumerGroup) -> Result<Assignment> {
        let is_joining = self.epoch == Heartbeat::JOIN;
        if self.epoch > Heartbeat::JOIN && (self.topics.is_some() || self.pattern.is_some()) {
            group.require_room_for_members(Applicant::Member)?;
        }
        let act = |turn: Turn| turn.slot.group.heartbeat(self, turn.stored, turn.metadata, turn.now);
        if is_joining { group.admitting(act).await } else { group.turn(act).await }
    }
}

/// Waits until the group's version is no longer `seen`, and returns it.
#[derive(Clone, Serialize, Deserialize)]
pub struct AwaitChange {
    pub seen: u64,
    pub max_wait: Duration,
}

impl Call for AwaitChange {
    const NAME: &'static str = "AwaitChange";
    type Part = ConsumerGroup;
    type Answer = u64;

    async fn answer(self, group: &ConsumerGroup) -> Result<u64> {
        let mut version = group.turn(|turn| Ok(turn.slot.version.subscribe())).await?;
        let max_wait = self.max_wait.min(Duration::from_millis(MAX_FETCH_WAIT_MS));
        let _ = time::timeout(max_wait, version.wait_for(|version| *version != self.seen)).await;
        Ok(*version.borrow())
    }
}

/// The group's members and offsets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Describe;

impl Call for Describe {
    const NAME: &'static str = "Describe";
    type Part = ConsumerGroup;
    type Answer = GroupDescription;

    async fn answer(self, group: &ConsumerGroup) -> Result<GroupDescription> {
        group.coordinator.log.confirmed_lead().await.ok_or_else(not_coordinator)?;
        group
            .existing(|Turn { slot, stored, .. }| {
                let summary = group
                    .coordinator
                    .summarize(&group.name, Some(&slot.group), stored)
                    .ok_or_else(|| member::unknown(""))?;
                let (epoch, protocol, members) = slot.group.describe();
                let positions = stored.map(|stored| stored.offsets.clone()).unwrap_or_default();
                Ok(GroupDescription { summary, epoch, protocol, members, offsets: positions })
            })
            .await
    }
}

/// Deletes a group that has no members.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delete;

impl Call for Delete {
    const NAME: &'static str = "Delete";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        group.existing(|turn| turn.slot.group.delete().inspect(|_| turn.order.note_deletion(&group.name))).await
    }
}
