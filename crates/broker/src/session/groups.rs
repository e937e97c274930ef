//! Consumer groups, on whichever node coordinates each.

mod commits;
mod crowding;
mod reset;

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{ErrorKind, GroupFault, GroupName, LogId, NodeId, Result};
use flotilla_controller::Controller;
use flotilla_groups::requests::{
    ClassicHeartbeat, ConsumerGroup, Delete, DeleteOffsets, Describe, FetchOffsets, FetchStableOffsets, Leave,
    MintMemberId, StableOffsets,
};
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
};
use flotilla_replication::rpc::Call;

pub use self::reset::Reset;
use flotilla_groups::{
    GroupDescription, GroupSummary, MemberId, Progress,
    classic::{Credentials, Join, Joined, Sync, Synced},
    consumer::{Assignment, Heartbeat},
};
use flotilla_partition::Partition;

use super::Session;

impl Session {
    pub fn group(&self, name: &str) -> Result<GroupName> {
        GroupName::parse(name, &self.caller.home)
    }

    /// The name by which the caller knows a group.
    pub fn name_of_group<'a>(&self, group: &'a GroupName) -> &'a str {
        group.relative_to(&self.caller.home)
    }

    pub fn coordinator_of(&self, group: &GroupName) -> Result<NodeId> {
        self.permit().describe_group(group)?.groups.coordinator_of(group)
    }

    /// Groups go by the ids of logs. This finds the partitions that those are now; a deleted or hidden one has none.
    pub fn partitions_of(&self, is_wanted: impl Fn(&LogId) -> bool) -> Vec<Partition> {
        let of = |topic: &Arc<Topic>| Partition::all(topic).filter(|it| is_wanted(&it.log().id));
        self.visible_topics(&self.permit().find_topics().controller.metadata()).flat_map(of).collect()
    }

    /// Sorted by name. With `Routing::LeaderOnly`, only the groups that this node coordinates.
    pub async fn groups(&self) -> Result<Vec<GroupSummary>> {
        let mut groups = self.permit().list_groups().groups.list(self.routing).await?;
        groups.retain(|group| self.sees(Resource::Group(&group.name)));
        groups.sort_by(|a, b| self.name_of_group(&a.name).cmp(self.name_of_group(&b.name)));
        Ok(groups)
    }

    pub async fn describe_group(&self, group: &GroupName) -> Result<GroupDescription> {
        let parts = self.permit().describe_group(group)?;
        let mut description = parts.groups.call(group, self.routing, Describe).await?;
        // A position in a log that this node has yet to hear of would pass for one in a deleted topic, and be left out.
        let known = parts.controller.metadata().logs().filter(|log| description.offsets.contains_key(&log.id)).count();
        if known < description.offsets.len() {
            parts.controller.catch_up(Controller::LOOKUP_PATIENCE).await?;
        }
        for member in &mut description.members {
            member.interest.topics.retain(|topic| self.sees(Resource::Topic(topic)));
        }
        Ok(description)
    }

    pub async fn has_group(&self, group: &GroupName) -> Result<bool> {
        match self.patiently(|| self.description(group)).await {
            Err(error) if error.kind == ErrorKind::Group(GroupFault::Unknown) => Ok(false),
            described => described.map(|_| true),
        }
    }

    pub async fn delete_group(&self, group: &GroupName) -> Result<()> {
        let deleting = self.permit().delete_group(group)?.groups.call(group, self.routing, Delete);
        self.audited(format!("delete {}", Resource::Group(group)), deleting).await
    }

    /// Empty if there is no such group.
    pub async fn committed_offsets(&self, group: &GroupName) -> Result<BTreeMap<LogId, Progress>> {
        self.permit().describe_group(group)?.groups.call(group, self.routing, FetchOffsets).await
    }

    /// Like [`Self::committed_offsets`], for a consumer that is about to read from them.
    pub async fn stable_offsets(&self, group: &GroupName) -> Result<StableOffsets> {
        match self.has_transactions() {
            true => self.permit().describe_group(group)?.groups.call(group, self.routing, FetchStableOffsets).await,
            false => Ok(StableOffsets { offsets: self.committed_offsets(group).await?, ..StableOffsets::default() }),
        }
    }

    /// Deletes positions in a topic that no member is subscribed to.
    pub async fn delete_offsets(&self, group: &GroupName, topic: &Topic, logs: Vec<LogId>) -> Result<()> {
        self.permit().consume(&topic.name)?;
        let what = format!("delete the positions of {} in topic {}", Resource::Group(group), topic.name.full());
        self.audited(what, self.ask(group, DeleteOffsets { topic: topic.name.clone(), logs })).await
    }

    /// The server-assigned protocol: joins, stays in or leaves a group.
    pub async fn heartbeat(&self, group: &GroupName, mut beat: Heartbeat) -> Result<Assignment> {
        self.permit().use_group(group)?;
        beat.topics.iter().flatten().try_for_each(|topic| self.permit().consume(topic).map(drop))?;
        beat.reader = Some(self.principal().clone());
        self.ask(group, beat).await
    }

    /// The classic protocol: an id to join with. Getting one first keeps a join that is retried from leaving a ghost.
    pub async fn new_member_id(&self, group: &GroupName, client_id: &str) -> Result<MemberId> {
        self.ask(group, MintMemberId { client: client_id.to_owned() }).await
    }

    /// Returns when all the members have joined, or have had their time to.
    pub async fn join_group(&self, group: &GroupName, mut join: Join) -> Result<Joined> {
        // A subscriber can hold up a shrink, which is not for those who cannot read the topic.
        if let Some(topics) = &mut join.topics {
            topics.retain(|topic| self.may(Right::Read, Resource::Topic(topic)));
        }
        self.ask(group, join).await
    }

    /// Returns when the group's leader has assigned.
    pub async fn sync_group(&self, group: &GroupName, sync: Sync) -> Result<Synced> {
        self.ask(group, sync).await
    }

    pub async fn classic_heartbeat(&self, group: &GroupName, from: Credentials) -> Result<()> {
        self.ask(group, ClassicHeartbeat(from)).await
    }

    pub async fn leave_group(&self, group: &GroupName, member: MemberId, instance: Option<String>) -> Result<()> {
        self.ask(group, Leave { member, instance }).await
    }

    /// Makes a request as a member of the group would.
    pub(crate) async fn ask<R: Call<Part = ConsumerGroup>>(&self, group: &GroupName, request: R) -> Result<R::Answer> {
        self.permit().use_group(group)?.groups.call(group, self.routing, request).await
    }

    async fn description(&self, group: &GroupName) -> Result<GroupDescription> {
        self.permit().describe_group(group)?.groups.call(group, self.routing, Describe).await
    }
}
