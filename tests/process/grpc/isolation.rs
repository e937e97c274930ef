//! What each kind of reader is shown of transactions.

use flotilla_proto::v1::{
    ConsumeRequest, DescribeGroupRequest, DescribeProcessorRequest, Edge, FetchRequest, Isolation, ListOffsetsRequest,
    Outcome, Position, Reason, Start, SubscriptionType, position, processors_client::ProcessorsClient,
};
use flotilla_record::Batch;
use futures::TryStreamExt;
use tonic::Code;

use super::{assert_refused, follower_of_events};
use crate::{
    groups::subscriber::Subscriber,
    harness::{Grpc, Transactor, eventually, promptly, values},
};

/// Fills `events`, and returns the producer whose transaction is still open.
///
/// | Offset | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 |
/// |---|---|---|---|---|---|---|---|---|---|
/// | Holds | plain | aborted | marker | committed | marker | aborted | marker | open | plain |
///
/// Each record's value is its offset.
async fn fill(grpc: &Grpc) -> Transactor {
    let mut till = Transactor::start(grpc.channel(), "till").await;
    grpc.append("events", "0").await.unwrap();
    for (value, outcome) in [("1", Outcome::Abort), ("3", Outcome::Commit), ("5", Outcome::Abort)] {
        till.write("events", 0, &[value]).await;
        till.end(outcome).await.unwrap();
    }
    till.write("events", 0, &["7"]).await;
    assert_eq!(grpc.append("events", "8").await.unwrap(), 8);
    till
}

/// Commits the open transaction, and leaves an aborted record between two markers at the end, which is offset 12.
async fn finish(grpc: &Grpc, mut till: Transactor) {
    till.end(Outcome::Commit).await.unwrap();
    till.write("events", 0, &["10"]).await;
    till.end(Outcome::Abort).await.unwrap();
    eventually("the markers are written", async || grpc.offsets("events").await.unwrap().1 == 12).await;
}

fn fetch(offset: u64, isolation: Isolation) -> FetchRequest {
    FetchRequest { topic: "events".into(), offset, isolation: isolation.into(), ..Default::default() }
}

#[tokio::test]
async fn fetch_consume_and_list_offsets_go_as_far_as_their_isolation_allows() {
    let (_cluster, grpc) = follower_of_events().await;
    fill(&grpc).await;
    let everything = ["0", "1", "3", "5", "7", "8"];

    for (isolation, end, seen) in [(Isolation::Committed, 7, &["0", "3"][..]), (Isolation::Uncommitted, 9, &everything)]
    {
        let fetched = grpc.records().fetch(fetch(0, isolation)).await.unwrap().into_inner();
        assert_eq!(values(&fetched.records), seen);
        assert_eq!((fetched.next_offset, fetched.end_offset), (end, end));

        let stored = grpc.records().fetch(FetchRequest { batches: true, ..fetch(0, isolation) }).await.unwrap();
        let stored = stored.into_inner();
        let is_filled = |batch: Batch| batch.records(1 << 20).unwrap().next().is_some();
        let filled = stored.batches.iter().filter(|it| is_filled(Batch::parse(it.batch.clone()).unwrap()));
        assert_eq!(Vec::from_iter(filled.map(|it| it.base_offset.to_string())), seen);
        assert_eq!(stored.next_offset, end);

        let (topic, isolation) = (String::from("events"), isolation.into());
        let request = ConsumeRequest { topic: topic.clone(), until_end: true, isolation, ..Default::default() };
        let stream = grpc.records().consume(request).await.unwrap().into_inner();
        let records = promptly("the end", stream.map_ok(|it| it.records).try_concat()).await.unwrap();
        assert_eq!(values(&records), seen);

        let position = Some(Position { position: Some(position::Position::Edge(Edge::Latest.into())) });
        let request = ListOffsetsRequest { topic, position, isolation, ..Default::default() };
        let found = grpc.records().list_offsets(request).await.unwrap().into_inner().offsets[0];
        assert_eq!((found.offset, found.end_offset), (end, end));
    }

    let hidden = grpc.fetch("events", 0, 4).await.unwrap();
    assert_eq!((hidden.records.len(), hidden.next_offset), (0, 7));
    let beyond = grpc.fetch("events", 0, 8).await.unwrap();
    assert_eq!((beyond.records.len(), beyond.next_offset), (0, 8));
    let unknown = grpc.records().fetch(FetchRequest { isolation: 2, ..fetch(0, Isolation::Committed) }).await;
    assert_refused(unknown, Code::InvalidArgument, Reason::Invalid, "isolation");
}

#[tokio::test]
async fn readers_that_wait_at_an_open_transaction_go_on_when_it_commits() {
    let (_cluster, grpc) = follower_of_events().await;
    let till = fill(&grpc).await;
    let request = ConsumeRequest { topic: "events".into(), ..Default::default() };
    let mut stream = grpc.records().consume(request).await.unwrap().into_inner();
    let mut next = async || values(&promptly("records", stream.message()).await.unwrap().unwrap().records);
    assert_eq!(next().await, ["0", "3"]);

    let mut records = grpc.records();
    let waiting = records.fetch(FetchRequest { max_wait_ms: 30_000, ..fetch(7, Isolation::Committed) });
    let (fetched, ()) = tokio::join!(waiting, finish(&grpc, till));

    assert_eq!(values(&fetched.unwrap().into_inner().records), ["7", "8"]);
    assert_eq!(next().await, ["7", "8"]);
    grpc.append("events", "12").await.unwrap();
    assert_eq!(next().await, ["12"]);
}

#[tokio::test]
async fn subscriptions_get_committed_records_and_have_no_lag_behind_the_last() {
    let (_cluster, grpc) = follower_of_events().await;
    let till = fill(&grpc).await;
    let kinds = [SubscriptionType::Balanced, SubscriptionType::Shared];
    let start = |kind: SubscriptionType, until_end| Start {
        topic: "events".into(),
        group: format!("{kind:?}"),
        r#type: kind.into(),
        until_end,
        ..Default::default()
    };
    let mut waiting = Vec::new();
    for kind in kinds {
        assert_eq!(Subscriber::join(&grpc, start(kind, true)).await.drain().await, [0, 3], "{kind:?}");
        waiting.push(Subscriber::join(&grpc, start(kind, false)).await);
    }

    finish(&grpc, till).await;

    for (kind, mut subscriber) in kinds.into_iter().zip(waiting) {
        for expected in [7, 8] {
            let record = subscriber.next().await;
            assert_eq!((record.number, subscriber.commit(record).await), (expected, true), "{kind:?}");
        }
        let described = grpc.groups().describe_group(DescribeGroupRequest { name: format!("{kind:?}") }).await;
        assert_eq!(described.unwrap().into_inner().partitions[0].lag, Some(0), "{kind:?}");
        subscriber.leave().await;
        assert_eq!(subscriber.records, [], "{kind:?}");
        assert!(Subscriber::join(&grpc, start(kind, true)).await.drain().await.is_empty(), "{kind:?}");
    }
}

#[tokio::test]
async fn a_processor_passes_on_committed_records_and_has_no_lag_behind_the_last() {
    let (cluster, grpc) = follower_of_events().await;
    cluster.create_topic("copies", 1).await;
    let till = fill(&grpc).await;
    cluster.cli("processor create copy --from events --to copies").run().await.success();
    eventually("the stable records are copied", async || grpc.read_values("copies").await.len() >= 2).await;
    assert_eq!(grpc.read_values("copies").await, ["0", "3"]);

    finish(&grpc, till).await;

    let has_caught_up = async || {
        let request = DescribeProcessorRequest { name: "copy".into() };
        let described = ProcessorsClient::new(grpc.channel()).describe_processor(request).await;
        described.is_ok_and(|it| it.into_inner().processor.unwrap().lag == Some(0))
    };
    eventually("the processor has no lag", has_caught_up).await;
    assert_eq!(grpc.read_values("copies").await, ["0", "3", "7", "8"]);
}
