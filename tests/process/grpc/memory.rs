//! Requests that would take far more of a node's memory than it has for them.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use flotilla_proto::v1::{
    AlterTopicRequest, ConsumeRequest, CreateTopicRequest, ProduceBatchRequest, ProduceRequest, Reason, Record,
    RehearseRequest, Step, step::Action, tenants_client::TenantsClient,
};
use futures::{Stream, StreamExt, future, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tonic::{Code, Status, body::Body};
use tower_service::Service;

use super::assert_refused;
use crate::harness::{Cluster, Grpc, eventually, promptly, record, throughout};

const MIB: usize = 1 << 20;

/// A node with the topic `events`, and how much memory it has needed so far.
async fn node_with(flags: &str) -> (Cluster, usize) {
    let cluster = Cluster::plan(1).with_flags(flags).launch().await;
    cluster.create_topic("events", 1).await;
    let peak = cluster.peak_memory_bytes(1);
    (cluster, peak)
}

#[track_caller]
fn assert_grew_less(cluster: &Cluster, before: usize, limit_mib: usize) {
    let growth_mib = (cluster.peak_memory_bytes(1) - before) >> 20;
    assert!(growth_mib < limit_mib, "the node grew by {growth_mib} MiB");
}

fn prefix(size: usize) -> Bytes {
    [&[0], &(size as u32).to_be_bytes()[..]].concat().into()
}

/// Calls a method of `Records` with these bytes as its body.
async fn send(grpc: Grpc, method: &str, body: impl Stream<Item = Bytes> + Send + 'static) -> Result<(), Status> {
    let body = Body::new(StreamBody::new(body.map(|bytes| Ok::<_, Infallible>(Frame::data(bytes)))));
    let request = http::Request::post(format!("/flotilla.v1.Records/{method}")).body(body).unwrap();
    let mut channel = grpc.channel();
    future::poll_fn(|context| channel.poll_ready(context)).await.unwrap();
    let (head, body) = channel.call(request).await.unwrap().into_parts();
    let status = match Status::from_header_map(&head.headers) {
        Some(status) => status,
        None => Status::from_header_map(body.collect().await.unwrap().trailers().unwrap()).unwrap(),
    };
    if status.code() == Code::Ok { Ok(()) } else { Err(status) }
}

#[tokio::test]
async fn millions_of_empty_records_or_headers_are_refused_unread() {
    let (cluster, before) = node_with("").await;
    let records = b"\x12\0".repeat(16 * MIB);
    // One record, whose size is 1 << 25.
    let headers = [&b"\x12\x80\x80\x80\x10"[..], &b"\x1a\0".repeat(16 * MIB)].concat();
    for (method, message) in [("Produce", records), ("ProduceStream", headers)] {
        let answer = send(cluster.grpc(1), method, stream::iter([prefix(message.len()), message.into()])).await;
        assert_refused(answer, Code::InvalidArgument, Reason::TooLarge, "more than 250000 records and headers");
    }
    let request = AlterTopicRequest { reset: vec![String::new(); MIB], ..Default::default() };
    let answer = cluster.grpc(1).admin().alter_topic(request).await;
    assert_refused(answer, Code::InvalidArgument, Reason::TooLarge, "takes up to 1048576");
    assert_grew_less(&cluster, before, 128);

    let stored = cluster.grpc(1).produce("events", vec![Record::default(); 250_000]).await.unwrap();
    assert_eq!(stored.len(), 250_000);
}

#[tokio::test]
async fn senders_that_stall_share_one_budget_and_lose_their_shares() {
    let flags = "--request-memory 33MiB --receive-timeout 3s --stream-window 64KiB";
    let (cluster, before) = node_with(flags).await;
    let nearly_all = Bytes::from(vec![0; 32 * MIB - 1]);
    let stalled = ["Produce", "ProduceStream", "ProduceBatches"].repeat(6).into_iter().map(|method| {
        send(cluster.grpc(1), method, stream::iter([prefix(32 * MIB), nearly_all.clone()]).chain(stream::pending()))
    });
    let grpc = cluster.grpc(1);
    let (answers, small) = tokio::join!(promptly("refusals", future::join_all(stalled)), grpc.append("events", "hi"));
    small.unwrap();
    let refusals: Vec<_> = answers.into_iter().map(Result::unwrap_err).collect();
    assert!(refusals.iter().all(|refusal| refusal.code() == Code::Unavailable), "{refusals:?}");
    for cause in ["no room for a large request", "did not arrive within 3s"] {
        assert!(refusals.iter().any(|refusal| refusal.message().contains(cause)), "{refusals:?}");
    }
    assert_grew_less(&cluster, before, 128);

    // This needs nearly all of the budget.
    let unknown = ProduceRequest { topic: "none".into(), records: vec![record(nearly_all)], ..Default::default() };
    eventually("the budget is free again", async || match grpc.records().produce(unknown.clone()).await {
        Err(status) if status.code() == Code::NotFound => Ok(()),
        other => Err(other),
    })
    .await;
}

#[tokio::test]
async fn producers_that_outrun_the_disk_wait() {
    let cluster = Cluster::plan(1).with_faulty_disks().with_flags("--request-memory 33MiB --stream-window 64KiB");
    let cluster = cluster.launch().await;
    cluster.create_topic("events", 1).await;
    let (before, value) = (cluster.peak_memory_bytes(1), Bytes::from(vec![7; MIB / 2]));
    cluster.stall_fsyncs(1);
    let connections = [(); 20].map(|()| cluster.grpc(1));
    let appends = connections.iter().cycle().take(600).map(|grpc| grpc.append("events", value.clone()));
    tokio::select! {
        _ = future::join_all(appends) => panic!("every producer was answered while the disk stood still"),
        () = throughout(Duration::from_secs(3), async || assert_grew_less(&cluster, before, 160)) => {}
    }
    cluster.mend_disk(1);
    eventually("it takes records again", async || cluster.any().append("events", "after").await).await;
}

#[tokio::test]
async fn a_stream_keeps_nothing_of_a_message_that_it_has_answered() {
    let (cluster, before) = node_with("").await;
    let request = ProduceBatchRequest { batch: vec![1; 32 * MIB].into(), ..Default::default() };
    let mut open = Vec::new();
    for _ in 0..8 {
        let requests = stream::iter([request.clone()]).chain(stream::pending());
        let mut answers = cluster.grpc(1).records().produce_batches(requests).await.unwrap().into_inner();
        promptly("an answer", answers.message()).await.unwrap().unwrap();
        open.push(answers);
    }
    assert_grew_less(&cluster, before, 128);
}

#[tokio::test]
async fn a_client_that_reads_no_answers_loses_its_connection() {
    let (cluster, before) = node_with("").await;
    for _ in 0..16 {
        cluster.grpc(1).append("events", vec![0; MIB]).await.unwrap();
    }
    let (mut records, mut unread) = (cluster.grpc(1).records(), Vec::new());
    for _ in 0..1000 {
        let Ok(stream) = records.consume(ConsumeRequest { topic: "events".into(), ..Default::default() }).await else {
            break;
        };
        unread.push(stream);
        if cluster.log(1).contains("not reading its answers") {
            break;
        }
    }

    eventually("the node hangs up", async || cluster.log(1).contains("not reading its answers")).await;
    assert_grew_less(&cluster, before, 768);
    assert_eq!(cluster.grpc(1).read("events", 0).await.unwrap().len(), 16);
}

#[tokio::test]
async fn a_rehearsal_keeps_no_copy_of_a_large_topic_for_each_step() {
    let (cluster, before) = node_with("").await;
    let create = CreateTopicRequest { name: "large".into(), partitions: Some(5000), ..Default::default() };
    let alter = Action::AlterTopic(AlterTopicRequest { name: "large".into(), ..Default::default() });
    let actions = [vec![Action::CreateTopic(create)], vec![alter; 200]].concat();
    let steps = actions.into_iter().map(|action| Step { action: Some(action) }).collect();

    let rehearsed = TenantsClient::new(cluster.grpc(1).channel()).rehearse(RehearseRequest { steps }).await;

    assert_eq!(rehearsed.unwrap().into_inner().outcomes[200].topic.as_ref().unwrap().partitions, 5000);
    assert_grew_less(&cluster, before, 64);
}
