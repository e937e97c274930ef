//! The requests that read and move a group's committed offsets.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use flotilla_base::{LogId, Offset, Result, TopicName};
use flotilla_replication::rpc::Call;
use serde::{Deserialize, Serialize};

use super::ConsumerGroup;
use crate::{
    Commit, Committer, MemberId, Progress,
    coordinator::not_coordinator,
    share::{Acknowledgement, Acquired},
};

/// Says what became of each commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct CommitOffsets {
    pub by: Committer,
    /// `None` takes a committed offset back.
    pub commits: Vec<(LogId, Option<Commit>)>,
}

impl Call for CommitOffsets {
    const NAME: &'static str = "Commit";
    type Part = ConsumerGroup;
    type Answer = Vec<Result<()>>;

    async fn answer(self, group: &ConsumerGroup) -> Result<Vec<Result<()>>> {
        group.coordinator.queue_commit(&group.name, self.by, None, self.commits).await?.await
    }
}

/// Commits these offsets, if the group has none of them yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Begin {
    pub member: MemberId,
    pub starts: Vec<(LogId, Offset)>,
}

impl Call for Begin {
    const NAME: &'static str = "Begin";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        group.coordinator.require_room_for_offsets(&group.name).await?;
        group.turn(|turn| turn.slot.group.begin(&self.member, self.starts)).await
    }
}

/// The answer is empty if there is no such group.
#[derive(Clone, Serialize, Deserialize)]
pub struct FetchOffsets;

impl Call for FetchOffsets {
    const NAME: &'static str = "Positions";
    type Part = ConsumerGroup;
    type Answer = BTreeMap<LogId, Progress>;

    async fn answer(self, group: &ConsumerGroup) -> Result<BTreeMap<LogId, Progress>> {
        // A coordinator that has been replaced must not answer with offsets that have since moved.
        group.coordinator.log.confirmed_lead().await.ok_or_else(not_coordinator)?;
        group.turn(|turn| Ok(turn.stored.map(|stored| stored.offsets.clone()).unwrap_or_default())).await
    }
}

/// Deletes offsets in a topic that no member is subscribed to.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeleteOffsets {
    pub topic: TopicName,
    pub logs: Vec<LogId>,
}

impl Call for DeleteOffsets {
    const NAME: &'static str = "Forget";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        group.existing(|turn| turn.slot.group.forget(&self.topic, self.logs)).await
    }
}

/// A shared subscription: takes records for one member, until they are acknowledged or `timeout` is over.
#[derive(Clone, Serialize, Deserialize)]
pub struct Acquire {
    pub member: MemberId,
    pub extents: Vec<(LogId, Range<Offset>)>,
    pub wanted: usize,
    pub timeout: Duration,
}

impl Call for Acquire {
    const NAME: &'static str = "Lease";
    type Part = ConsumerGroup;
    type Answer = Acquired;

    async fn answer(self, group: &ConsumerGroup) -> Result<Acquired> {
        let Self { member, extents, wanted, timeout } = self;
        group.turn(|turn| turn.slot.group.acquire(&member, extents, wanted, turn.stored, turn.now + timeout)).await
    }
}

/// A shared subscription: says what became of acquired records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Acknowledge {
    pub member: MemberId,
    #[serde(rename = "settlements")]
    pub acknowledgements: Vec<(LogId, Acknowledgement)>,
}

impl Call for Acknowledge {
    const NAME: &'static str = "Settle";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        group.turn(|turn| turn.slot.group.acknowledge(&self.member, self.acknowledgements, turn.stored, turn.now)).await
    }
}
