//! The Kafka half. A new call needs a line in [`rows`].

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        create_acls_request::AclCreation,
        create_partitions_request::CreatePartitionsTopic,
        delete_acls_request::DeleteAclsFilter,
        describe_configs_request::DescribeConfigsResource,
        offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic},
        *,
    },
    protocol::{Decodable, HeaderVersion, Request},
};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use self::Outcome::*;
use super::{Need::*, *};
use crate::kafka::{
    groups::plain::{self, id, outsider},
    requests::{self, LATEST, batch, name},
    transactions::{self, producer::Outcome::Abort, requests::Identity},
    wire::{Kafka, frame},
};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const TRANSACTION_KEY: i8 = 1;
const UNKNOWN_MEMBER: i16 = 25;
const TOPIC_DENIED: i16 = 29;
const GROUP_DENIED: i16 = 30;
const CLUSTER_DENIED: i16 = 31;
const NO_TRANSACTION: i16 = 48;
const UNKNOWN_PRODUCER: i16 = 49;
const ID_DENIED: i16 = 53;
const MEMBER_ID_REQUIRED: i16 = 79;

#[derive(Debug, Clone, Copy)]
enum Outcome {
    /// The error code for those who have what it needs, and the one for the others.
    Codes(i16, i16),
    /// It works for everybody, and its answer names what exists only for those who have what it needs.
    Lists,
}

struct Row {
    key: i16,
    need: Need,
    outcome: Outcome,
    frame: Vec<u8>,
    /// Turns the answer into text.
    show: Box<dyn Fn(Bytes) -> String>,
}

fn row<R: Request<Response: std::fmt::Debug>>(need: Need, outcome: Outcome, version: i16, request: R) -> Row {
    let show = move |mut answer: Bytes| {
        ResponseHeader::decode(&mut answer, R::Response::header_version(version)).unwrap();
        format!("{:?}", R::Response::decode(&mut answer, version).unwrap())
    };
    Row { key: R::KEY, need, outcome, frame: frame(&request, version), show: Box::new(show) }
}

/// Each caller goes through them in order. `old` and `new` are names of a topic, a group and a transactional id,
/// and of a user.
#[rustfmt::skip]
fn rows(caller: &str, user: &str, new: &str) -> Vec<Row> {
    let (old, new) = (&format!("acme/a/b/{user}"), &format!("acme/a/b/{new}"));
    let (own, principal) = (&format!("{old}-{caller}"), format!("User:{user}"));
    let [topic, group, cluster] = [TOPIC_DENIED, GROUP_DENIED, CLUSTER_DENIED].map(|code| Codes(0, code));
    let acl = AclCreation::default().with_resource_type(TOPIC).with_resource_name(name(new).0).with_resource_pattern_type(3);
    let acl = acl.with_principal(principal.clone().into()).with_host("*".into()).with_operation(4).with_permission_type(3);
    let filter = DeleteAclsFilter::default().with_resource_type_filter(1).with_pattern_type_filter(1).with_permission_type(1);
    let filter = filter.with_resource_name_filter(None).with_host_filter(None).with_principal_filter(Some(principal.into()));
    let any_acl = DescribeAclsRequest::default().with_resource_type_filter(1).with_pattern_type_filter(1).with_operation(1);
    let any_acl = any_acl.with_permission_type(1).with_resource_name_filter(None).with_principal_filter(None).with_host_filter(None);
    let forgotten = OffsetDeleteRequestTopic::default().with_name(name(old)).with_partitions(vec![OffsetDeleteRequestPartition::default()]);
    let grown = CreatePartitionsTopic::default().with_name(name(new)).with_count(2).with_assignments(None);
    // No transactional id has this producer, so its calls get past the check and then open nothing.
    let (stranger, place) = (Identity { name: old.clone(), id: 7, epoch: 0 }, (&*old.clone().leak(), 0));
    let (transactional_id, as_stranger) = (Codes(0, ID_DENIED), Codes(UNKNOWN_PRODUCER, ID_DENIED));
    vec![
        row(Certificate, cluster, 4, ApiVersionsRequest::default()),
        row(Certificate, cluster, 2, DescribeClusterRequest::default()),
        row(Certificate, cluster, 5, InitProducerIdRequest::default().with_transactional_id(None)),
        row(ClusterRead, cluster, 4, DescribeLogDirsRequest::default().with_topics(None)),
        row(ClusterRead, cluster, 4, describe_configs(BROKER, "1")),

        row(Sight, Lists, 13, MetadataRequest::default().with_topics(None)),
        row(Sight, topic, 13, requests::metadata(old)),
        row(Sight, topic, 10, requests::list_offsets(old, LATEST)),
        row(Sight, topic, 4, requests::end_of_epoch(old, 1)),
        row(Sight, topic, 4, describe_configs(TOPIC, old)),
        row(Write, topic, 12, requests::produce(old, batch("value"))),
        row(Read, topic, 12, requests::fetch(old, 0)),
        row(Admin, topic, 2, requests::delete_records(old, 0)),
        row(Admin, topic, 7, requests::create_topic(new, 1)),
        row(Admin, topic, 3, CreatePartitionsRequest::default().with_topics(vec![grown])),
        row(Admin, topic, 2, with(AlterConfigsRequest::default().with_resources(vec![Default::default()]), |it| (it.resources[0].resource_type, it.resources[0].resource_name) = (TOPIC, name(new).0))),
        row(Admin, topic, 1, with(IncrementalAlterConfigsRequest::default().with_resources(vec![Default::default()]), |it| (it.resources[0].resource_type, it.resources[0].resource_name) = (TOPIC, name(new).0))),
        row(Admin, topic, 5, DeleteTopicsRequest::default().with_topic_names(vec![name(new)])),

        row(Read, Lists, 5, ListGroupsRequest::default()),
        row(Read, group, 3, FindCoordinatorRequest::default().with_key(id(old).0)),
        row(Read, group, 6, DescribeGroupsRequest::default().with_groups(vec![id(old)])),
        row(Read, group, 9, plain::fetch_all(&[old])),
        row(Read, Codes(MEMBER_ID_REQUIRED, GROUP_DENIED), 9, plain::join(old)),
        row(Read, Codes(UNKNOWN_MEMBER, GROUP_DENIED), 5, plain::sync(old, &outsider(), &[])),
        row(Read, Codes(UNKNOWN_MEMBER, GROUP_DENIED), 4, plain::heartbeat(old, &outsider())),
        row(Read, Codes(UNKNOWN_MEMBER, GROUP_DENIED), 5, LeaveGroupRequest::default().with_group_id(id(old)).with_members(vec![Default::default()])),
        row(Read, group, 1, plain::beat(own, &("member".into(), 0)).with_subscribed_topic_names(Some(vec![name(old)]))),
        row(Read, group, 1, ConsumerGroupDescribeRequest::default().with_group_ids(vec![id(own)])),
        row(Read, group, 9, with(plain::commit(new, &outsider(), &[(0, 1)]), |it| it.topics[0].name = name(old))),
        row(Admin, group, 2, DeleteGroupsRequest::default().with_groups_names(vec![id(new)])),
        row(Read, group, 9, with(plain::commit(new, &outsider(), &[(0, 1)]), |it| it.topics[0].name = name(old))),
        row(Read, group, 0, OffsetDeleteRequest::default().with_group_id(id(new)).with_topics(vec![forgotten])),

        row(IdWrite, transactional_id, 5, Identity::new(old).init(60_000)),
        row(IdSight, transactional_id, 3, FindCoordinatorRequest::default().with_key(id(old).0).with_key_type(TRANSACTION_KEY)),
        row(IdSight, Lists, 2, ListTransactionsRequest::default()),
        row(IdSight, transactional_id, 0, stranger.describe()),
        row(IdWrite, as_stranger, 3, stranger.add_partitions(&[place])),
        row(IdWrite, as_stranger, 12, stranger.produce(place, 0, "value")),
        row(IdWrite, as_stranger, 4, stranger.add_offsets().with_group_id(id(old))),
        row(IdWrite, as_stranger, 5, stranger.commit_offset(&outsider(), place, 1).with_group_id(id(old))),
        row(IdWrite, as_stranger, 5, stranger.end(Abort)),
        row(Read, topic, 0, transactions::requests::describe_producers(place)),
        row(ClusterAdmin, Codes(NO_TRANSACTION, CLUSTER_DENIED), 1, stranger.write_marker(place, Abort)),

        row(TenantAdmin, Lists, 3, any_acl),
        row(TenantAdmin, cluster, 3, CreateAclsRequest::default().with_creations(vec![acl])),
        row(TenantAdmin, Lists, 3, DeleteAclsRequest::default().with_filters(vec![filter.with_operation(4)])),
    ]
}

fn with<R>(mut request: R, change: impl FnOnce(&mut R)) -> R {
    change(&mut request);
    request
}

fn describe_configs(kind: i8, subject: &str) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(name(subject).0);
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

#[tokio::test]
async fn every_kafka_call_is_open_to_those_with_the_right_and_to_nobody_else() {
    let (secured, mut findings) = (populated(1).await, Findings::default());
    let advertised = secured.kafka(ADMIN, 1).await.call(&ApiVersionsRequest::default(), 4).await.api_keys;
    let listed: BTreeSet<_> = rows(ADMIN, PRESENT, FRESH).iter().map(|row| row.key).collect();
    let missing = advertised.iter().filter(|api| !listed.contains(&api.api_key)).map(|api| call_of(api.api_key));
    assert_eq!(Vec::from_iter(missing), [], "these calls need a row");

    for caller in CALLERS {
        check(&mut secured.kafka(caller.name, 1).await, caller, &mut findings).await;
    }
    for row in rows(REVOKED, PRESENT, FRESH) {
        let anonymous = secured.dialler(None, secured.cluster.address(1)).dial().await.unwrap();
        for (who, answer) in [
            ("a revoked user", ask(&mut secured.kafka(REVOKED, 1).await, &row).await),
            ("a client without TLS", ask(&mut Kafka::to(&secured.cluster, 1).await, &row).await),
            ("a client with no certificate", ask(&mut Kafka { socket: anonymous }, &row).await),
        ] {
            findings.expect(answer.is_none(), || format!("{:?}: {who} got {answer:?}", call_of(row.key)));
        }
    }
    findings.assert_none();
}

async fn check(kafka: &mut Kafka<impl AsyncRead + AsyncWrite + Unpin>, caller: &Caller, findings: &mut Findings) {
    let who = caller.name;
    let probes = rows(who, PRESENT, PRESENT).into_iter().zip(rows(who, ABSENT, ABSENT));
    for (row, (present, absent)) in rows(who, PRESENT, FRESH).into_iter().zip(probes) {
        let (call, Row { need, outcome, .. }) = (call_of(row.key), &row);
        let is_denied = !caller.has(*need) && matches!(outcome, Codes(..));
        let answer = ask(kafka, if is_denied { &present } else { &row }).await.expect("the node hung up");
        let is_right = match *outcome {
            Codes(allowed, denied) => code_in(&answer) == if is_denied { denied } else { allowed },
            Lists => code_in(&answer) == 0 && answer.contains(PRESENT) == caller.has(*need),
        };
        findings.expect(is_right, || format!("{call:?} gives {outcome:?} by {need:?}, and {who} got {answer}"));
        if is_denied && !caller.may_know(*need) {
            let other = ask(kafka, &absent).await.expect("the node hung up");
            findings
                .expect(anonymous(&answer) == anonymous(&other), || format!("{who} can tell {answer} from {other}"));
        }
    }
}

/// `None` if the node closes the connection.
async fn ask(kafka: &mut Kafka<impl AsyncRead + AsyncWrite + Unpin>, row: &Row) -> Option<String> {
    kafka.socket.write_all(&row.frame).await.ok()?;
    kafka.receive_frame().await.map(&row.show)
}

/// The first error code at any depth.
fn code_in(answer: &str) -> i16 {
    let codes =
        answer.split("error_code: ").skip(1).map(|rest| rest.split([',', ' ']).next().unwrap().parse().unwrap());
    codes.into_iter().find(|code| *code != 0).unwrap_or(0)
}

fn call_of(key: i16) -> ApiKey {
    key.try_into().unwrap()
}
