//! Metadata: the brokers, and where each partition's leader is. It is also where topics are created on first use.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use flotilla_base::{ErrorKind, NodeId};
use flotilla_broker::Session;
use flotilla_metadata::{Topic, TopicSpec, access::Resource};
use flotilla_partition::Partition;
use futures::future::join_all;
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, MetadataRequest, MetadataResponse,
        metadata_request::MetadataRequestTopic,
        metadata_response::{MetadataResponsePartition, MetadataResponseTopic},
    },
};

use crate::{
    acls::authorized_operations,
    call::Call,
    cluster::Brokers,
    refusal::Refusal,
    targets::TopicKey,
    wire::{broker_id, text, topic_name, topic_uuid},
};

/// The topics that one request creates. Its client asks again about the rest.
const MAX_CREATIONS: usize = 32;
const UNKNOWN_EPOCH: i32 = -1;

type Found = (TopicKey, Result<Arc<Topic>, ResponseError>);

pub async fn metadata(call: &Call, request: MetadataRequest) -> MetadataResponse {
    let session = call.session();
    // Version 0 has no null, and asks for every topic with an empty list.
    let mut found = match request.topics.filter(|topics| call.version() > 0 || !topics.is_empty()) {
        Some(topics) => find(session, topics).await,
        None => every_topic(session).await,
    };
    if request.allow_auto_topic_creation && call.config().auto_create_topics {
        create_missing(session, &mut found).await;
    }
    let mut view = View { call, brokers: Brokers::of(session), leaders: BTreeSet::new() };
    let topics = found.into_iter().map(|found| view.topic(found, request.include_topic_authorized_operations));
    let mut response = MetadataResponse::default().with_topics(topics.collect());
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = authorized_operations(session, Resource::Cluster);
    }
    let brokers = view.brokers.listed(&view.leaders);
    response
        .with_cluster_id(Some(text(session.cluster_id())))
        .with_controller_id(view.brokers.controller_among(&brokers))
        .with_brokers(brokers)
}

async fn every_topic(session: &Session) -> Vec<Found> {
    let named = |topic: Arc<Topic>| (TopicKey::Name(topic_name(session.name_of(&topic.name))), Ok(topic));
    session.topics().await.into_iter().map(named).collect()
}

async fn find(session: &Session, topics: Vec<MetadataRequestTopic>) -> Vec<Found> {
    let (mut lookup, mut seen, mut found) = (session.lookup(), HashSet::new(), Vec::new());
    let keys = topics.into_iter().map(|topic| TopicKey::new(topic.name.unwrap_or_default(), topic.topic_id));
    for key in keys.filter(|key| seen.insert(key.clone())) {
        let topic = key.find(&mut lookup).await.map_err(|error| in_metadata(key.error_for(error)));
        found.push((key, topic));
    }
    found
}

async fn create_missing(session: &Session, found: &mut [Found]) {
    let missing = found.iter_mut().filter(|(_, topic)| matches!(topic, Err(ResponseError::UnknownTopicOrPartition)));
    let mut creations = Vec::new();
    for (key, topic) in missing {
        *topic = Err(ResponseError::LeaderNotAvailable);
        if creations.len() < MAX_CREATIONS {
            creations.push(async { *topic = create(session, &key.name()).await });
        }
    }
    join_all(creations).await;
}

async fn create(session: &Session, name: &str) -> Result<Arc<Topic>, ResponseError> {
    let created = match session.create_topic(name, TopicSpec::default()).await {
        Err(error) if error.kind == ErrorKind::TopicExists => session.topic(name).await,
        created => created,
    };
    created.map_err(|error| in_metadata(Refusal::from(error).error))
}

fn in_metadata(error: ResponseError) -> ResponseError {
    if error == ResponseError::NotLeaderOrFollower { ResponseError::LeaderNotAvailable } else { error }
}

struct View<'a> {
    call: &'a Call,
    brokers: Brokers,
    /// The leaders that have been named so far.
    leaders: BTreeSet<NodeId>,
}

impl View<'_> {
    fn topic(&mut self, (key, topic): Found, with_operations: bool) -> MetadataResponseTopic {
        const NULLABLE_NAME_VERSION: i16 = 12;
        let mut answer = MetadataResponseTopic::default().with_name(Some(key.name())).with_topic_id(key.id());
        let by_id = matches!(key, TopicKey::Id(_));
        match topic {
            Ok(topic) => {
                if by_id {
                    answer.name = Some(topic_name(self.call.session().name_of(&topic.name)));
                }
                if with_operations {
                    answer.topic_authorized_operations =
                        authorized_operations(self.call.session(), Resource::Topic(&topic.name));
                }
                let partitions = Partition::all(&topic).map(|partition| self.partition(&partition));
                answer.with_topic_id(topic_uuid(topic.kafka_id())).with_partitions(partitions.collect())
            }
            Err(error) => {
                answer.name.take_if(|_| by_id && self.call.version() >= NULLABLE_NAME_VERSION);
                answer.with_error_code(error.code())
            }
        }
    }

    fn partition(&mut self, partition: &Partition) -> MetadataResponsePartition {
        let replicas = || partition.log().holders().map(|replica| replica.node);
        let answer = MetadataResponsePartition::default()
            .with_partition_index(partition.number() as i32)
            .with_replica_nodes(replicas().map(broker_id).collect())
            .with_offline_replicas(replicas().filter(|node| !self.brokers.serves(*node)).map(broker_id).collect());
        let session = self.call.session();
        let leader = match session.leadership(partition) {
            Some(leader) => Some((leader.node, leader.epoch as i32, leader.in_sync)),
            // A client sends nothing to a partition without a leader, so it would wait behind all the idle ones.
            None => session.next_leader(partition).map(|node| (node, UNKNOWN_EPOCH, vec![node])),
        };
        match leader.filter(|(node, ..)| self.brokers.serves(*node)) {
            Some((node, epoch, in_sync)) => {
                self.leaders.insert(node);
                let in_sync = in_sync.into_iter().map(broker_id).collect();
                answer.with_leader_id(broker_id(node)).with_leader_epoch(epoch).with_isr_nodes(in_sync)
            }
            None => answer.with_leader_id(BrokerId(-1)).with_error_code(ResponseError::LeaderNotAvailable.code()),
        }
    }
}
