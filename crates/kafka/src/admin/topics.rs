//! Creating, growing and deleting topics.

use std::sync::Arc;

use flotilla_base::{NodeId, quoted};
use flotilla_broker::Session;
use flotilla_metadata::{Topic, TopicChange, TopicSpec};
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
        DeleteTopicsRequest, DeleteTopicsResponse, TopicName,
        create_partitions_request::CreatePartitionsTopic,
        create_partitions_response::CreatePartitionsTopicResult,
        create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig},
        create_topics_response::{CreatableTopicConfigs, CreatableTopicResult},
        delete_topics_response::DeletableTopicResult,
    },
};

use super::{
    changes::{alter, change_each, invalid},
    describe_configs::topic_configs,
};
use crate::{
    call::{Call, patience},
    refusal::{Refusal, code_and_message},
    targets::TopicKey,
    wire::{topic_name, topic_uuid},
};

/// Leaves a number to the cluster.
const DEFAULT: i32 = -1;

pub async fn create_topics(call: &Call, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let topics = request.topics.into_iter().map(|topic| (topic.name.clone(), topic)).collect();
    let create = |_, topic| create(call.session(), topic, request.validate_only);
    let outcomes = change_each(topics, patience(request.timeout_ms), create).await;
    CreateTopicsResponse::default()
        .with_topics(outcomes.into_iter().map(|outcome| created(call.session(), outcome)).collect())
}

async fn create(session: &Session, topic: CreatableTopic, validate_only: bool) -> Result<Arc<Topic>, Refusal> {
    let (name, spec) = (topic.name.clone(), spec_of(topic)?);
    let outcome = if validate_only {
        session.preview_topic(&name, spec).await.map(|topic| Arc::new(Topic { id: Default::default(), ..topic }))
    } else {
        session.create_topic(&name, spec).await
    };
    outcome.map_err(Refusal::of_admin)
}

fn spec_of(topic: CreatableTopic) -> Result<TopicSpec, Refusal> {
    // The broker refuses 0, in words that suit any number below it too.
    let given = |number: i32| (number != DEFAULT).then_some(number.max(0) as u32);
    let (partitions, replication_factor) = (given(topic.num_partitions), given(topic.replication_factor.into()));
    if !topic.assignments.is_empty() && partitions.or(replication_factor).is_some() {
        return Err(invalid("with a replica assignment, the partition count and replication factor must be -1"));
    }
    let setting = |CreatableTopicConfig { name, value, .. }| match value {
        Some(value) => Ok((name.to_string(), value.to_string())),
        None => Err(Refusal::new(ResponseError::InvalidConfig, format!("the setting {} has no value", quoted(&name)))),
    };
    let settings = topic.configs.into_iter().map(setting).collect::<Result<_, _>>()?;
    let assignment = in_partition_order(topic.assignments)?;
    Ok(TopicSpec { partitions, replication_factor, assignment, settings, ..TopicSpec::default() })
}

fn in_partition_order(mut assignments: Vec<CreatableReplicaAssignment>) -> Result<Vec<Vec<NodeId>>, Refusal> {
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if assignments.iter().zip(0..).any(|(assignment, expected)| assignment.partition_index != expected) {
        let message = "the replica assignment must number its partitions from 0, without gaps or repeats";
        return Err(Refusal::new(ResponseError::InvalidReplicaAssignment, message));
    }
    assignments.iter().map(|assignment| nodes(&assignment.broker_ids)).collect()
}

fn nodes(brokers: &[BrokerId]) -> Result<Vec<NodeId>, Refusal> {
    let nodes = brokers.iter().map(|broker| u32::try_from(broker.0).map(NodeId)).collect::<Result<_, _>>();
    nodes.map_err(|_| Refusal::new(ResponseError::InvalidReplicaAssignment, "a node's id cannot be negative"))
}

fn created(session: &Session, (name, outcome): (TopicName, Result<Arc<Topic>, Refusal>)) -> CreatableTopicResult {
    let (code, message) = code_and_message(&outcome);
    let answer = CreatableTopicResult::default().with_name(name).with_error_code(code).with_error_message(message);
    let Ok(topic) = outcome else { return answer };
    let configs = topic_configs(session, &topic).into_iter().map(|config| {
        let created = CreatableTopicConfigs::default().with_config_source(config.config_source);
        created.with_name(config.name).with_value(config.value)
    });
    answer
        .with_topic_id(topic_uuid(topic.id))
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(topic.replication_factor as i16)
        .with_configs(Some(configs.collect()))
}

pub async fn create_partitions(call: &Call, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let topics = request.topics.into_iter().map(|topic| (topic.name.clone(), topic)).collect();
    let grow = |_, topic| grow(call.session(), topic, request.validate_only);
    let answer = |(name, outcome)| {
        let (code, message) = code_and_message(&outcome);
        CreatePartitionsTopicResult::default().with_name(name).with_error_code(code).with_error_message(message)
    };
    let outcomes = change_each(topics, patience(request.timeout_ms), grow).await;
    CreatePartitionsResponse::default().with_results(outcomes.into_iter().map(answer).collect())
}

async fn grow(session: &Session, request: CreatePartitionsTopic, validate_only: bool) -> Result<(), Refusal> {
    let (name, total) = (&request.name, request.count.max(0) as u32);
    let present = session.topic(name).await.map_err(Refusal::of_admin)?.partitions.len();
    if present == total as usize {
        let message = format!("topic {} already has {present} partitions", name.as_str());
        return Err(Refusal::new(ResponseError::InvalidPartitions, message));
    }
    let assignment = request.assignments.iter().flatten().map(|it| nodes(&it.broker_ids)).collect::<Result<_, _>>()?;
    alter(session, name, TopicChange { partitions: Some(total), assignment, ..Default::default() }, validate_only).await
}

pub async fn delete_topics(call: &Call, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let session = call.session();
    let keys = request.topics.into_iter().map(|topic| TopicKey::new(topic.name.unwrap_or_default(), topic.topic_id));
    let keys = keys.chain(request.topic_names.into_iter().map(TopicKey::Name)).map(|key| (key, ())).collect();
    let answer = |(key, outcome): (TopicKey, Result<Arc<Topic>, _>)| {
        let (code, message) = code_and_message(&outcome);
        let name = match &key {
            TopicKey::Name(name) => Some(name.clone()),
            TopicKey::Id(_) => outcome.as_ref().ok().map(|topic| topic_name(session.name_of(&topic.name))),
        };
        let answer = DeletableTopicResult::default().with_error_code(code).with_error_message(message);
        answer.with_name(name).with_topic_id(outcome.map_or(key.id(), |topic| topic_uuid(topic.kafka_id())))
    };
    let outcomes = change_each(keys, patience(request.timeout_ms), |key, ()| delete(session, key)).await;
    DeleteTopicsResponse::default().with_responses(outcomes.into_iter().map(answer).collect())
}

async fn delete(session: &Session, key: TopicKey) -> Result<Arc<Topic>, Refusal> {
    let topic = key.find(&mut session.lookup()).await.map_err(|error| match key.error_for(error.clone()) {
        unknown @ ResponseError::UnknownTopicId => Refusal::new(unknown, error.message),
        _ => Refusal::of_admin(error),
    })?;
    session.delete_topic(topic.name.full()).await.map_err(Refusal::of_admin)
}
