//! Consumer groups, on whichever node coordinates each.

mod commits;
mod crowding;
mod reset;

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{ErrorKind, GroupFault, GroupName, LogId, NodeId, Result};
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
};
use flotilla_record::partition_for_key;
use futures::future::try_join_all;

pub use self::reset::Reset;
use super::{Routing, Session, lookup::LOOKUP_PATIENCE};
use crate::{
    Partition,
    calls::Call,
    codec::{self, Pinned},
    groups::{
        GroupDescription, GroupSummary, MemberId, Progress, Request,
        assigned::{Assignment, Heartbeat},
        classic::{Credentials, Join, Joined, Sync, Synced},
    },
};

impl Session {
    pub fn group(&self, name: &str) -> Result<GroupName> {
        GroupName::parse(name, &self.caller.home)
    }

    /// The name by which the caller knows a group.
    pub fn name_of_group<'a>(&self, group: &'a GroupName) -> &'a str {
        group.relative_to(&self.caller.home)
    }

    pub fn coordinator_of(&self, group: &GroupName) -> Result<NodeId> {
        self.require_sight(Resource::Group(group))?;
        self.coordinator(self.log_of(group))
    }

    /// Groups go by the ids of logs. This finds the partitions that those are now; a deleted or hidden one has none.
    pub fn partitions_of(&self, is_wanted: impl Fn(&LogId) -> bool) -> Vec<Partition> {
        let of = |topic: &Arc<Topic>| Partition::all(topic).filter(|it| is_wanted(&it.log().id));
        self.visible_topics(&self.broker.metadata()).flat_map(of).collect()
    }

    /// Sorted by name. With [`Routing::LeaderOnly`], only the groups that this node coordinates.
    pub async fn groups(&self) -> Result<Vec<GroupSummary>> {
        let metadata = self.broker.metadata();
        let lists = metadata.coordinators.iter().map(|log| async move {
            match (self.coordinator(log.id)?, self.routing) {
                (node, _) if node == self.node_id() => self.broker.coordinator(log.id)?.list(&self.broker),
                (node, Routing::Forward) => self.broker.call(node, Call::ListGroups { log: log.id }).await,
                (_, Routing::LeaderOnly) => Ok(Vec::new()),
            }
        });
        let mut groups = try_join_all(lists).await?.concat();
        groups.retain(|group| self.sees(Resource::Group(&group.name)));
        groups.sort_by(|a, b| self.name_of_group(&a.name).cmp(self.name_of_group(&b.name)));
        Ok(groups)
    }

    pub async fn describe_group(&self, group: &GroupName) -> Result<GroupDescription> {
        let mut description: GroupDescription = self.ask(group, Request::Describe).await?;
        // A position in a log that this node has yet to hear of would pass for one in a deleted topic, and be left out.
        let known = self.broker.metadata().logs().filter(|log| description.positions.contains_key(&log.id)).count();
        if known < description.positions.len() {
            self.broker.catch_up(LOOKUP_PATIENCE).await?;
        }
        for member in &mut description.members {
            member.interest.topics.retain(|topic| self.sees(Resource::Topic(topic)));
        }
        Ok(description)
    }

    pub async fn has_group(&self, group: &GroupName) -> Result<bool> {
        match self.patiently(|| self.ask::<GroupDescription>(group, Request::Describe)).await {
            Err(error) if error.kind == ErrorKind::Group(GroupFault::Unknown) => Ok(false),
            described => described.map(|_| true),
        }
    }

    pub async fn delete_group(&self, group: &GroupName) -> Result<()> {
        self.audited(format!("delete {}", Resource::Group(group)), self.ask(group, Request::Delete)).await
    }

    /// Empty if there is no such group.
    pub async fn positions(&self, group: &GroupName) -> Result<BTreeMap<LogId, Progress>> {
        self.ask(group, Request::Positions).await
    }

    /// Deletes positions in a topic that no member is subscribed to.
    pub async fn forget_positions(&self, group: &GroupName, topic: &Topic, logs: Vec<LogId>) -> Result<()> {
        self.require(Right::Read, Resource::Topic(&topic.name))?;
        let what = format!("delete the positions of {} in topic {}", Resource::Group(group), topic.name.full());
        self.audited(what, self.ask(group, Request::Forget { topic: topic.name.clone(), logs })).await
    }

    /// The server-assigned protocol: joins, stays in or leaves a group.
    pub async fn heartbeat(&self, group: &GroupName, mut beat: Heartbeat) -> Result<Assignment> {
        self.require_use_of(group)?;
        beat.topics.iter().flatten().try_for_each(|topic| self.require(Right::Read, Resource::Topic(topic)))?;
        beat.reader = Some(self.principal().clone());
        self.ask(group, Request::Heartbeat(beat)).await
    }

    /// The classic protocol: an id to join with. Getting one first keeps a join that is retried from leaving a ghost.
    pub async fn new_member_id(&self, group: &GroupName, client_id: &str) -> Result<MemberId> {
        self.ask(group, Request::MintMemberId { client: client_id.to_owned() }).await
    }

    /// Returns when all the members have joined, or have had their time to.
    pub async fn join_group(&self, group: &GroupName, mut join: Join) -> Result<Joined> {
        // A subscriber can hold up a shrink, which is not for those who cannot read the topic.
        if let Some(topics) = &mut join.topics {
            topics.retain(|topic| self.may(Right::Read, Resource::Topic(topic)));
        }
        self.ask(group, Request::Join(join)).await
    }

    /// Returns when the group's leader has assigned.
    pub async fn sync_group(&self, group: &GroupName, sync: Sync) -> Result<Synced> {
        self.ask(group, Request::Sync(sync)).await
    }

    pub async fn classic_heartbeat(&self, group: &GroupName, from: Credentials) -> Result<()> {
        self.ask(group, Request::ClassicHeartbeat(from)).await
    }

    pub async fn leave_group(&self, group: &GroupName, member: MemberId, instance: Option<String>) -> Result<()> {
        self.ask(group, Request::Leave { member, instance }).await
    }

    /// Every request to a coordinator is safe to repeat, so a lost answer is just `Unavailable`.
    pub(crate) async fn ask<T: Pinned>(&self, group: &GroupName, request: Request) -> Result<T> {
        match request {
            Request::Describe | Request::Positions => self.require_sight(Resource::Group(group))?,
            Request::Delete => self.require(Right::Admin, Resource::Group(group))?,
            _ => self.require_use_of(group)?,
        }
        let log = self.log_of(group);
        let answer = match (self.coordinator(log), self.routing) {
            (Ok(node), _) if node == self.node_id() => {
                codec::decode(&self.broker.coordinate(log, group, request).await)
                    .unwrap_or_else(|cause| Err(ErrorKind::Internal.with(cause.to_string())))
            }
            (Ok(node), Routing::Forward) => {
                self.broker.call(node, Call::Group { log, name: group.clone(), request }).await
            }
            (Ok(node), Routing::LeaderOnly) => Err(ErrorKind::NotLeader.with(format!("node {node} coordinates it"))),
            (Err(unavailable), _) => Err(unavailable),
        };
        answer.map_err(|error| match error.kind {
            ErrorKind::Group(GroupFault::Unknown) => error.kind.with(format!("group {group} does not exist")),
            kind => kind.with(format!("group {group}: {error}")),
        })
    }

    /// Refuses a caller who may not join the group or move its positions.
    pub(crate) fn require_use_of(&self, group: &GroupName) -> Result<()> {
        self.require(Right::Read, Resource::Group(group)).map_err(|denial| match self.sees(Resource::Group(group)) {
            true => denial.kind.with(format!(
                "{denial}: a grant on a tenant or the cluster lets it only describe the groups outside its home. To use \
                 this group or another, have an admin run `flotilla acl grant USER read --group NAME`"
            )),
            false => denial,
        })
    }

    fn log_of(&self, group: &GroupName) -> LogId {
        let coordinators = &self.broker.metadata().coordinators;
        coordinators[partition_for_key(group.full().as_bytes(), coordinators.len() as u32) as usize].id
    }

    pub(super) fn coordinator(&self, log: LogId) -> Result<NodeId> {
        self.broker.node.leader(log).filter(|leader| leader.ready).map(|leader| leader.node).ok_or_else(|| {
            ErrorKind::Unavailable
                .with("there is no coordinator: it needs a majority of its nodes to be up and connected")
        })
    }
}
