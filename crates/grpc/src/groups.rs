//! The `Groups` service.

use std::collections::HashMap;

use flotilla_base::Result;
use flotilla_broker::Session;
use flotilla_groups::{GroupDescription, GroupState, GroupSummary};
use flotilla_partition::Partition;
use flotilla_proto::v1::{self, groups_server::Groups};
use tonic::{Request, Streaming};

use crate::{
    response_memory, selection,
    service::Service,
    status::{Answer, Answers, respond},
    subscribe,
};

#[tonic::async_trait]
impl Groups for Service {
    type SubscribeStream = Answers<v1::SubscribeResponse>;

    async fn subscribe(&self, requests: Request<Streaming<v1::SubscribeRequest>>) -> Answer<Self::SubscribeStream> {
        Ok(response_memory::many(&self.account, subscribe::serve(self.session()?, requests)))
    }

    async fn list_groups(&self, _: Request<v1::ListGroupsRequest>) -> Answer<v1::ListGroupsResponse> {
        let session = self.session()?;
        let summaries = |groups: Vec<GroupSummary>| groups.iter().map(|group| summary(&session, group)).collect();
        respond(session.patiently(|| session.groups()).await.map(|it| v1::ListGroupsResponse { groups: summaries(it) }))
    }

    async fn describe_group(&self, request: Request<v1::DescribeGroupRequest>) -> Answer<v1::DescribeGroupResponse> {
        respond(describe(&self.session()?, &request.get_ref().name).await)
    }

    async fn reset_group(&self, request: Request<v1::ResetGroupRequest>) -> Answer<v1::ResetGroupResponse> {
        respond(reset(&self.session()?, request.into_inner()).await)
    }

    async fn delete_group(&self, request: Request<v1::DeleteGroupRequest>) -> Answer<v1::DeleteGroupResponse> {
        respond(delete(&self.session()?, &request.get_ref().name).await)
    }
}

fn summary(session: &Session, group: &GroupSummary) -> v1::GroupSummary {
    let state = match group.state {
        GroupState::Empty => "empty",
        GroupState::Joining | GroupState::Syncing | GroupState::Reconciling => "rebalancing",
        GroupState::Stable => "stable",
    };
    v1::GroupSummary {
        name: session.name_of_group(&group.name).to_owned(),
        r#type: group.kind.label().to_owned(),
        state: state.to_owned(),
        members: group.members as u32,
        ephemeral: group.ephemeral,
        coordinator: group.coordinator.0,
    }
}

async fn describe(session: &Session, name: &str) -> Result<v1::DescribeGroupResponse> {
    let name = session.group(name)?;
    let GroupDescription { summary: group, members, offsets: positions, .. } =
        session.patiently(|| session.describe_group(&name)).await?;
    let readers: HashMap<_, _> = members.iter().flat_map(|it| it.assigned.iter().map(|log| (*log, &it.id))).collect();
    let partitions = session.partitions_of(|log| positions.contains_key(log) || readers.contains_key(log));
    let extents = session.extents(&partitions).await;
    let describe = |(partition, extent): (&Partition, Option<flotilla_partition::Extent>)| {
        let progress = positions.get(&partition.log().id);
        v1::GroupPartition {
            topic: session.name_of(&partition.topic().name).to_owned(),
            partition: partition.number(),
            committed: progress.map(|progress| progress.commit.offset.0),
            end_offset: extent.map(|extent| extent.high_watermark.0),
            lag: extent.map(|extent| progress.unwrap_or(&Default::default()).lag(extent.consumable())),
            member: readers.get(&partition.log().id).map(|id| id.to_string()).unwrap_or_default(),
        }
    };
    let partitions = partitions.iter().zip(extents).map(describe).collect();
    let members = members.iter().map(|member| v1::GroupMember {
        id: member.id.clone(),
        instance_id: member.instance.clone().unwrap_or_default(),
        client_id: member.client.id.clone(),
        host: member.client.host.clone(),
        partitions: member.assigned.len() as u32,
    });
    Ok(v1::DescribeGroupResponse { group: Some(summary(session, &group)), members: members.collect(), partitions })
}

async fn reset(session: &Session, request: v1::ResetGroupRequest) -> Result<v1::ResetGroupResponse> {
    let (name, topic) = (session.group(&request.name)?, session.topic(&request.topic).await?);
    let (partitions, to) = (selection::chosen(&topic, request.partitions)?, selection::position(request.to));
    let created = !session.has_group(&name).await?;
    let resets = session.reset_group(&name, partitions, to, request.dry_run).await?.into_iter().map(|reset| {
        v1::PartitionReset {
            partition: reset.partition.number(),
            previous: reset.previous.map(|previous| previous.0),
            offset: reset.offset.0,
        }
    });
    Ok(v1::ResetGroupResponse { partitions: resets.collect(), created })
}

async fn delete(session: &Session, name: &str) -> Result<v1::DeleteGroupResponse> {
    let name = session.group(name)?;
    session.patiently(|| session.delete_group(&name)).await.map(|()| v1::DeleteGroupResponse {})
}
