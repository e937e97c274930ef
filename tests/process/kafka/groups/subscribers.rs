//! One group, over Kafka and over gRPC.

use std::collections::BTreeSet;

use flotilla_proto::v1::{
    Ack, Start, SubscribeRequest, SubscribeResponse, groups_client::GroupsClient, subscribe_request::Request,
    subscribe_response::Event,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};

use super::{
    PARTITIONS, cluster_with_events, fill,
    member::{Member, Place, records},
};
use crate::harness::{Cluster, promptly};

const MIXED: &str = "Inconsistent group protocol";

struct Subscriber {
    requests: mpsc::UnboundedSender<SubscribeRequest>,
    responses: Streaming<SubscribeResponse>,
}

impl Subscriber {
    /// Returns once it is a member.
    async fn join(cluster: &Cluster, group: &str) -> Result<Self, Status> {
        let (requests, unsent) = mpsc::unbounded_channel();
        let start = Start { topic: "events".into(), group: group.into(), ..Default::default() };
        requests.send(SubscribeRequest { request: Some(Request::Start(start)) }).unwrap();
        let call = GroupsClient::new(cluster.any().channel()).subscribe(UnboundedReceiverStream::new(unsent)).await;
        let mut responses = call?.into_inner();
        promptly("an assignment", responses.message()).await?;
        Ok(Self { requests, responses })
    }

    /// Acknowledges this many records, and leaves.
    async fn read(mut self, count: usize) -> BTreeSet<(Place, u64)> {
        let mut read = BTreeSet::new();
        while read.len() < count {
            let response = promptly("records", self.responses.message()).await.unwrap().unwrap();
            let Some(Event::Records(delivery)) = response.event else { continue };
            for record in delivery.records {
                let ack = Ack { partition: delivery.partition, offset: record.offset, ..Default::default() };
                self.requests.send(SubscribeRequest { request: Some(Request::Ack(ack)) }).unwrap();
                read.insert((("events".to_owned(), delivery.partition), record.offset));
            }
        }
        drop(self.requests);
        while promptly("the end", self.responses.message()).await.unwrap().is_some() {}
        read
    }
}

#[tokio::test]
async fn an_application_changes_protocol_and_keeps_its_offsets_but_cannot_mix_them() {
    let cluster = cluster_with_events(1).await;
    let start = |client| Member::with(&cluster, client, &["app", "events"]);
    for (before, client, rival) in [(0, "eager", "kip-848"), (20, "kip-848", "eager")] {
        fill(&cluster, "events", PARTITIONS, 10).await;
        let subscriber = Subscriber::join(&cluster, "app").await.unwrap();
        start(client).fails_with(MIXED).await;
        assert_eq!(subscriber.read(30).await, records(before..before + 10));

        fill(&cluster, "events", PARTITIONS, 10).await;
        let mut member = start(client);
        member.wait_for_commits(3 * (before + 20)).await;
        start(rival).fails_with(MIXED).await;
        let refusal = Subscriber::join(&cluster, "app").await.err().unwrap();
        assert!(refusal.code() == Code::FailedPrecondition && refusal.message().contains("cannot mix"), "{refusal}");
        assert_eq!(member.leave().await.read, records(before + 10..before + 20));
    }
    fill(&cluster, "events", PARTITIONS, 10).await;
    assert_eq!(Subscriber::join(&cluster, "app").await.unwrap().read(30).await, records(40..50));
}
