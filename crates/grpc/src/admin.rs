//! The `Admin` service.

use std::{sync::Arc, time::Duration};

use flotilla_base::{
    ErrorKind, NodeId, Offset, Result,
    limits::SHRINK_TIMEOUT,
    settings::{Effective, Source},
};
use flotilla_broker::{Consent, Session, ShrinkRequest, Shrunk, StorageFigures};
use flotilla_metadata::{LaggingGroup, Topic, TopicChange, TopicSpec};
use flotilla_partition::{Partition, Position};
use flotilla_proto::v1::{self, admin_server::Admin, trim_partition_request::Before};
use tonic::{Request, Response};

use crate::{
    service::Service,
    status::{Answer, IntoStatus, respond},
};

/// How far a client's clock may be ahead of the node's.
const CLOCK_SKEW_MS: i64 = 60_000;

#[tonic::async_trait]
impl Admin for Service {
    async fn describe_cluster(&self, _: Request<v1::DescribeClusterRequest>) -> Answer<v1::DescribeClusterResponse> {
        Ok(Response::new(describe_cluster(&self.session()?)))
    }

    async fn create_topic(&self, request: Request<v1::CreateTopicRequest>) -> Answer<v1::CreateTopicResponse> {
        let (session, request) = (self.session()?, request.into_inner());
        let topic = session.create_topic(&request.name.clone(), topic_spec(request)).await;
        respond(topic.map(|topic| v1::CreateTopicResponse { topic: Some(describe(&session, &topic)) }))
    }

    async fn list_topics(&self, _: Request<v1::ListTopicsRequest>) -> Answer<v1::ListTopicsResponse> {
        let session = self.session()?;
        let summary = |topic: Arc<Topic>| v1::TopicSummary {
            name: session.name_of(&topic.name).to_owned(),
            full_name: topic.name.full().to_owned(),
            id: topic.id.into(),
            description: topic.description.clone(),
            replication_factor: topic.replication_factor as u32,
            partitions: topic.partitions.len() as u32,
        };
        Ok(Response::new(v1::ListTopicsResponse { topics: session.topics().await.into_iter().map(summary).collect() }))
    }

    async fn describe_topic(&self, request: Request<v1::DescribeTopicRequest>) -> Answer<v1::DescribeTopicResponse> {
        respond(describe_topic(&self.session()?, request.into_inner()).await)
    }

    async fn alter_topic(&self, request: Request<v1::AlterTopicRequest>) -> Answer<v1::AlterTopicResponse> {
        let (session, request) = (self.session()?, request.into_inner());
        let consent = if request.accept_loss { Consent::Given } else { Consent::Withheld };
        let topic = session.alter_topic(&request.name.clone(), topic_change(request), consent).await;
        let topic = topic.map_err(IntoStatus::into_status)?;
        let mut described = describe(&session, &topic);
        add_restarts(&session, &topic, &mut described.settings).await;
        Ok(Response::new(v1::AlterTopicResponse { topic: Some(described) }))
    }

    async fn shrink_topic(&self, request: Request<v1::ShrinkTopicRequest>) -> Answer<v1::ShrinkTopicResponse> {
        respond(shrink(&self.session()?, request.into_inner()).await)
    }

    async fn delete_topic(&self, request: Request<v1::DeleteTopicRequest>) -> Answer<v1::DeleteTopicResponse> {
        respond(self.session()?.delete_topic(&request.get_ref().name).await.map(|_| v1::DeleteTopicResponse {}))
    }

    async fn trim_partition(&self, request: Request<v1::TrimPartitionRequest>) -> Answer<v1::TrimPartitionResponse> {
        respond(trim(&self.session()?, request.into_inner()).await)
    }
}

fn describe_cluster(session: &Session) -> v1::DescribeClusterResponse {
    let status = session.cluster_status();
    let nodes = session.nodes().into_iter().map(|node| v1::Node {
        id: node.id.0,
        address: node.address.map(|address| address.to_string()).unwrap_or_default(),
        up: node.up,
        rack: node.rack.unwrap_or_default(),
        replicas: status.replicas_by_node.get(&node.id).map_or(0, |count| *count as u32),
        leaders: status.leaders_by_node.get(&node.id).map_or(0, |count| *count as u32),
        version: node.version,
        newest_feature_level: node.newest_level.map(|level| level.0),
        voter: node.voter,
        draining: node.draining,
        coordinators: node.coordinators as u32,
        maintenance: node.maintenance,
        slow_disk: node.slow_disk,
        clock_skew_ms: node.clock_skew_ms,
        disk: status.disks.get(&node.id).map(|it| v1::Disk {
            total_bytes: it.total_bytes,
            free_bytes: it.free_bytes,
            full: it.full,
        }),
        reserved_bytes: status.reserved_bytes.get(&node.id).copied().unwrap_or(0),
        storage: status.storage.get(&node.id).map(describe_storage),
    });
    v1::DescribeClusterResponse {
        cluster_id: session.cluster_id().into(),
        node_id: session.node_id().0,
        controller: session.controller().map(|node| node.0),
        nodes: nodes.collect(),
        topics: status.topics as u32,
        partitions: status.partitions as u32,
        leaderless_partitions: status.leaderless as u32,
        under_replicated_partitions: status.under_replicated as u32,
        healthy: status.is_healthy(),
        settled: Some(status.settled),
        needs_attention: status.concerns.iter().map(|concern| concern.message.clone()).collect(),
        moving_logs: status.moving as u32,
        stranded_logs: status.stranded as u32,
        feature_level: Some(session.feature_level().0),
        upgrade_waiting: session.is_upgrade_waiting(),
    }
}

fn describe_storage(figures: &StorageFigures) -> v1::NodeStorage {
    v1::NodeStorage {
        segments: figures.segments,
        segment_bytes: figures.segment_bytes,
        damaged_segments: figures.damaged_segments,
        last_scrub_ms: figures.last_scrub_ms,
        awake_replicas: figures.awake_replicas as u32,
        migration: figures.migration.map(|it| v1::Migration {
            logs_left: it.logs_left,
            bytes_left: it.bytes_left,
            waiting_for_room: it.is_waiting_for_room,
        }),
    }
}

async fn describe_topic(session: &Session, request: v1::DescribeTopicRequest) -> Result<v1::DescribeTopicResponse> {
    let topic = session.topic(&request.name).await?;
    let mut described = describe(session, &topic);
    if request.with_extents {
        let extents = session.extents(&Vec::from_iter(Partition::all(&topic))).await;
        for (partition, extent) in described.partitions.iter_mut().zip(extents) {
            partition.extent = extent.map(|it| v1::Extent {
                start_offset: it.log_start_offset.0,
                end_offset: it.high_watermark.0,
                size_bytes: it.size_bytes,
            });
        }
        add_restarts(session, &topic, &mut described.settings).await;
    }
    Ok(v1::DescribeTopicResponse { topic: Some(described) })
}

fn describe(session: &Session, topic: &Arc<Topic>) -> v1::Topic {
    let partitions = Partition::all(topic).map(|partition| {
        let leadership = session.leadership(&partition);
        v1::Partition {
            partition: partition.number(),
            leader: leadership.as_ref().map(|leadership| leadership.node.0),
            leader_epoch: leadership.as_ref().map_or(0, |leadership| leadership.epoch),
            replicas: partition.log().holders().map(|replica| replica.node.0).collect(),
            in_sync: leadership.iter().flat_map(|leadership| &leadership.in_sync).map(|node| node.0).collect(),
            extent: None,
            closed: partition.number() >= topic.open_partitions(),
            first_offset: partition.log().first_offset.0,
        }
    });
    v1::Topic {
        name: session.name_of(&topic.name).to_owned(),
        full_name: topic.name.full().to_owned(),
        id: topic.id.into(),
        description: topic.description.clone(),
        replication_factor: topic.replication_factor as u32,
        partitions: partitions.collect(),
        read_only: topic.is_read_only(),
        shape_version: topic.shape.version,
        reserved_bytes: topic.reserved_bytes(),
        full_at_bytes: topic.settings.full_at_bytes(),
        retired_topics: session.retired_topics(topic).iter().map(|it| session.name_of(&it.name).to_owned()).collect(),
        default_limits_note: topic.settings.default_limits_note().unwrap_or_default(),
        settings: session.settings(topic).into_iter().map(setting).collect(),
    }
}

fn setting(Effective { setting, value, source }: Effective) -> v1::Setting {
    let source = match source {
        Source::Topic => v1::SettingSource::Topic,
        Source::Node => v1::SettingSource::Node,
        Source::Default => v1::SettingSource::Default,
    };
    let overridden = source == v1::SettingSource::Topic;
    v1::Setting { name: setting.name.into(), value, overridden, source: source.into(), awaiting_restart: Vec::new() }
}

async fn add_restarts(session: &Session, topic: &Topic, settings: &mut [v1::Setting]) {
    let waiting = session.awaiting_restart(topic).await;
    for setting in settings {
        setting.awaiting_restart = waiting.get(&setting.name).into_iter().flatten().map(|node| node.0).collect();
    }
}

async fn shrink(session: &Session, request: v1::ShrinkTopicRequest) -> Result<v1::ShrinkTopicResponse> {
    let v1::ShrinkTopicRequest { name, partitions, timeout_ms, force, request_id: id } = request;
    let timeout = timeout_ms.map_or(SHRINK_TIMEOUT, Duration::from_millis);
    let Shrunk { topic, retired, laggards } =
        session.shrink_topic(&name, ShrinkRequest { id, partitions, timeout, force }).await?;
    let lagging = |it: &LaggingGroup| v1::Laggard { group: session.name_of_group(&it.group).to_owned(), lag: it.lag };
    Ok(v1::ShrinkTopicResponse {
        topic: Some(describe(session, &topic)),
        retired_topic: retired.map(|retired| session.name_of(&retired).to_owned()),
        laggards: laggards.iter().map(lagging).collect(),
    })
}

async fn trim(session: &Session, request: v1::TrimPartitionRequest) -> Result<v1::TrimPartitionResponse> {
    let before = match request.before {
        Some(Before::Offset(offset)) => Position::Offset(Offset(offset)),
        Some(Before::TimestampMs(time_ms)) if time_ms > session.now_ms() + CLOCK_SKEW_MS => {
            return Err(ErrorKind::InvalidRequest.with(format!(
                "timestamp_ms {time_ms} is in the future, so nothing was deleted: give milliseconds since 1970, \
                 or the end offset to delete every record"
            )));
        }
        Some(Before::TimestampMs(time_ms)) => Position::Time(time_ms),
        None => return Err(ErrorKind::InvalidRequest.with("say what to trim: give `offset` or `timestamp_ms`")),
    };
    let partition = session.partition(&request.topic, request.partition).await?;
    Ok(v1::TrimPartitionResponse { start_offset: session.patiently(|| session.trim(&partition, before)).await?.0 })
}

pub(crate) fn topic_spec(request: v1::CreateTopicRequest) -> TopicSpec {
    TopicSpec {
        partitions: request.partitions,
        replication_factor: request.replication_factor,
        assignment: assignment(request.assignment),
        settings: request.settings,
        description: request.description,
    }
}

pub(crate) fn topic_change(request: v1::AlterTopicRequest) -> TopicChange {
    TopicChange {
        partitions: request.partitions,
        replication_factor: request.replication_factor,
        assignment: assignment(request.assignment),
        reset_all: false,
        reset: request.reset,
        set: request.set,
        description: request.description,
    }
}

fn assignment(partitions: Vec<v1::Replicas>) -> Vec<Vec<NodeId>> {
    partitions.into_iter().map(|replicas| replicas.nodes.into_iter().map(NodeId).collect()).collect()
}
