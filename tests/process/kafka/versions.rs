//! Every version that is advertised gets an answer that decodes, both when the call succeeds and when it fails.

use bytes::Buf;
use kafka_protocol::{
    messages::{
        create_partitions_request::CreatePartitionsTopic, delete_topics_request::DeleteTopicState,
        describe_configs_request::DescribeConfigsResource, *,
    },
    protocol::Encodable,
};
use uuid::Uuid;

use super::{
    groups, leader_of_events,
    requests::{self, LATEST, batch, batches, name},
    transactions,
    wire::{Kafka, frame_of},
};

const TOPIC_RESOURCE: i8 = 2;
/// The types of key below this one are a group and a transactional id.
const SHARE_GROUP_KEY: i8 = 2;

/// A topic that exists, or one that does not.
struct Subject {
    name: &'static str,
    id: Uuid,
}

#[tokio::test]
async fn every_advertised_version_of_every_call_is_answered() {
    let (_cluster, mut kafka) = leader_of_events(1, &[]).await;
    let events = Subject { name: "events", id: kafka.topic("events").await.topic_id };
    let missing = Subject { name: "missing", id: Uuid::from_u128(7) };

    for api in kafka.call(&ApiVersionsRequest::default(), 0).await.api_keys {
        let key = ApiKey::try_from(api.api_key).unwrap();
        for version in api.min_version..=api.max_version {
            let codes =
                (code_of(&mut kafka, key, version, &events).await, code_of(&mut kafka, key, version, &missing).await);
            assert_eq!(codes, expected_codes(key, version), "{key:?} version {version}");
        }
    }
}

fn expected_codes(key: ApiKey, version: i16) -> (i16, i16) {
    if let Some(failure) = transactions::versions::failure_of(key) {
        return (0, failure.code());
    }
    match (key, version) {
        (ApiKey::Produce, 0..=2) => (35, 35),
        (ApiKey::Produce | ApiKey::Fetch, 13..) | (ApiKey::Metadata, 12..) | (ApiKey::DeleteTopics, 6..) => (0, 100),
        (ApiKey::FindCoordinator, 0) => (0, 0),
        (ApiKey::FindCoordinator, _) => (0, 42),
        _ if groups::versions::is_about_a_group(key) => (0, groups::versions::INVALID_GROUP_ID),
        (ApiKey::CreateTopics, _) => (0, 36),
        (ApiKey::ApiVersions | ApiKey::DescribeCluster | ApiKey::DescribeLogDirs | ApiKey::ListGroups, _) => (0, 0),
        (ApiKey::DescribeAcls | ApiKey::DeleteAcls | ApiKey::ListTransactions, _) => (0, 0),
        (ApiKey::CreateAcls, _) => (42, 42),
        _ => (0, 3),
    }
}

/// Calls that name no topic are made to fail in some other way, if they can.
async fn code_of(kafka: &mut Kafka, key: ApiKey, version: i16, subject: &Subject) -> i16 {
    let (topic, should_fail) = (subject.name, subject.name == "missing");
    match key {
        ApiKey::Produce if version < 3 => legacy_produce(kafka, version, topic).await,
        ApiKey::Produce => {
            let mut request = requests::produce(topic, batch("value"));
            request.topic_data[0].topic_id = subject.id;
            kafka.call(&request, version).await.responses[0].partition_responses[0].error_code
        }
        ApiKey::Fetch => {
            let mut request = requests::fetch(topic, 0);
            request.topics[0].topic_id = subject.id;
            let answer = &kafka.call(&request, version).await.responses[0].partitions[0];
            assert_eq!(batches(answer).len() as i64, answer.high_watermark.max(0));
            answer.error_code
        }
        ApiKey::ListOffsets => {
            kafka.call(&requests::list_offsets(topic, LATEST), version).await.topics[0].partitions[0].error_code
        }
        ApiKey::OffsetForLeaderEpoch => {
            kafka.call(&requests::end_of_epoch(topic, 1), version).await.topics[0].partitions[0].error_code
        }
        ApiKey::DeleteRecords => {
            kafka.call(&requests::delete_records(topic, 0), version).await.topics[0].partitions[0].error_code
        }
        ApiKey::ApiVersions => kafka.call(&ApiVersionsRequest::default(), version).await.error_code,
        ApiKey::Metadata => metadata(kafka, version, subject).await,
        ApiKey::DescribeCluster => kafka.call(&DescribeClusterRequest::default(), version).await.error_code,
        ApiKey::FindCoordinator => {
            let key_type = if should_fail { SHARE_GROUP_KEY } else { version as i8 % 2 };
            let request = FindCoordinatorRequest::default().with_key_type(if version > 0 { key_type } else { 0 });
            match version {
                ..4 => kafka.call(&request.with_key("key".into()), version).await.error_code,
                _ => {
                    kafka.call(&request.with_coordinator_keys(vec!["key".into()]), version).await.coordinators[0]
                        .error_code
                }
            }
        }
        ApiKey::ListGroups => kafka.call(&ListGroupsRequest::default(), version).await.error_code,
        _ if groups::versions::is_about_a_group(key) => {
            groups::versions::code_of(kafka, key, version, should_fail).await
        }
        ApiKey::ListTransactions => kafka.call(&ListTransactionsRequest::default(), version).await.error_code,
        _ if transactions::versions::failure_of(key).is_some() => {
            transactions::versions::code_of(kafka, key, version, should_fail).await
        }
        _ => admin_code_of(kafka, key, version, subject).await,
    }
}

async fn admin_code_of(kafka: &mut Kafka, key: ApiKey, version: i16, subject: &Subject) -> i16 {
    let (topic, should_fail) = (subject.name, subject.name == "missing");
    match key {
        ApiKey::CreateTopics => {
            let topic = if should_fail { "events".into() } else { format!("created-{version}") };
            kafka.call(&requests::create_topic(&topic, -1), version).await.topics[0].error_code
        }
        ApiKey::DeleteTopics => delete_topic(kafka, version, should_fail.then_some(subject)).await,
        ApiKey::CreatePartitions => {
            let grown = CreatePartitionsTopic::default().with_name(name(topic)).with_count(2 + i32::from(version));
            kafka.call(&CreatePartitionsRequest::default().with_topics(vec![grown]), version).await.results[0]
                .error_code
        }
        ApiKey::DescribeConfigs => {
            let resource = DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE);
            let request = DescribeConfigsRequest::default().with_include_synonyms(true);
            let request = request.with_resources(vec![resource.with_resource_name(topic.into())]);
            kafka.call(&request.with_include_documentation(version >= 3), version).await.results[0].error_code
        }
        ApiKey::AlterConfigs => {
            let mut request = AlterConfigsRequest::default().with_resources(vec![Default::default()]);
            (request.resources[0].resource_type, request.resources[0].resource_name) = (TOPIC_RESOURCE, topic.into());
            kafka.call(&request, version).await.responses[0].error_code
        }
        ApiKey::IncrementalAlterConfigs => {
            let mut request = IncrementalAlterConfigsRequest::default().with_resources(vec![Default::default()]);
            (request.resources[0].resource_type, request.resources[0].resource_name) = (TOPIC_RESOURCE, topic.into());
            kafka.call(&request, version).await.responses[0].error_code
        }
        ApiKey::DescribeLogDirs => {
            kafka.call(&DescribeLogDirsRequest::default().with_topics(None), version).await.results[0].error_code
        }
        ApiKey::DescribeAcls => kafka.call(&DescribeAclsRequest::default(), version).await.error_code,
        ApiKey::CreateAcls => {
            let request = CreateAclsRequest::default().with_creations(vec![Default::default()]);
            kafka.call(&request, version).await.results[0].error_code
        }
        ApiKey::DeleteAcls => {
            let request = DeleteAclsRequest::default().with_filters(vec![Default::default()]);
            kafka.call(&request, version).await.filter_results[0].error_code
        }
        _ => panic!("{key:?} is advertised, and needs a request here"),
    }
}

async fn metadata(kafka: &mut Kafka, version: i16, subject: &Subject) -> i16 {
    let mut request = requests::metadata(subject.name).with_include_topic_authorized_operations(version >= 8);
    request.include_cluster_authorized_operations = (8..=10).contains(&version);
    if let Some([topic]) = request.topics.as_deref_mut().filter(|_| version >= 12) {
        (topic.name, topic.topic_id) = (None, subject.id);
    }
    kafka.call(&request, version).await.topics[0].error_code
}

async fn delete_topic(kafka: &mut Kafka, version: i16, missing: Option<&Subject>) -> i16 {
    let subject = match missing {
        Some(subject) => subject,
        None => &Subject {
            name: "doomed",
            id: kafka.call(&requests::create_topic("doomed", 1), 7).await.topics[0].topic_id,
        },
    };
    let request = match version {
        ..6 => DeleteTopicsRequest::default().with_topic_names(vec![name(subject.name)]),
        _ => DeleteTopicsRequest::default().with_topics(vec![DeleteTopicState::default().with_topic_id(subject.id)]),
    };
    kafka.call(&request, version).await.responses[0].error_code
}

/// The codec crate lacks these versions. The request is version 3 without its first field.
async fn legacy_produce(kafka: &mut Kafka, version: i16, topic: &str) -> i16 {
    let mut body = Vec::new();
    requests::produce(topic, batch("value")).encode(&mut body, 3).unwrap();
    kafka.send_bytes(&frame_of::<ProduceRequest>(&body[2..], version)).await;
    let mut answer = kafka.receive_frame().await.unwrap();
    answer.advance(4 + 4 + 2 + topic.len() + 4 + 4);
    let code = answer.get_i16();
    assert_eq!(answer.len(), [8, 8 + 4, 8 + 8 + 4][version as usize]);
    code
}

#[tokio::test]
async fn a_client_from_the_future_is_told_which_versions_to_use() {
    let (_cluster, mut kafka) = leader_of_events(1, &[]).await;

    kafka.send_bytes(&frame_of::<ApiVersionsRequest>(b"who knows", 99)).await;
    let refusal = kafka.receive::<ApiVersionsRequest>(0).await;

    assert_eq!(refusal.error_code, 35);
    assert_eq!(kafka.call(&ApiVersionsRequest::default(), 4).await.api_keys, refusal.api_keys);
    // Old clients use Kafka 4's lowest versions without asking.
    for api in refusal.api_keys {
        let key = ApiKey::try_from(api.api_key).unwrap();
        assert_eq!(api.min_version, if key == ApiKey::Produce { 0 } else { key.valid_versions().min }, "{key:?}");
    }
}
