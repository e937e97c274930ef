//! The four types of gRPC subscription.

use flotilla_proto::v1::{Location, Start, SubscriptionType, Verdict};
use futures::future::join_all;

use super::{PARTITIONS, RECORDS, number_at};
use crate::{formats::nodes::Nodes, groups::subscriber::Subscriber};

/// In these types, an acknowledgement covers the partition's earlier records too.
const ORDERED: [(&str, SubscriptionType); 3] = [
    ("balanced", SubscriptionType::Balanced),
    ("exclusive", SubscriptionType::Exclusive),
    ("failover", SubscriptionType::Failover),
];
const SHARED: (&str, SubscriptionType) = ("shared", SubscriptionType::Shared);
const ALL_RECORDS: usize = PARTITIONS as usize * RECORDS as usize;

pub struct Members {
    ordered: Vec<Subscriber>,
    shared: Subscriber,
    _standby: Subscriber,
}

pub async fn write_early(nodes: &Nodes) -> Members {
    let mut ordered = Vec::new();
    for group in ORDERED {
        let mut member = Subscriber::join(&nodes.grpc(1), start(group)).await;
        member.take(ALL_RECORDS).await;
        acknowledge(&mut member, &[(0, 0), (1, 1), (2, 2)]).await;
        ordered.push(member);
    }
    let standby = Subscriber::join(&nodes.grpc(2), Start { consumer_id: "standby".into(), ..start(ORDERED[2]) }).await;

    let mut shared = Subscriber::join(&nodes.grpc(3), start(SHARED)).await;
    shared.take(ALL_RECORDS).await;
    acknowledge(&mut shared, &[(0, 0), (0, 3), (0, 4), (2, 0)]).await;
    for next_attempt in [2, 3] {
        shared.settle(Location { partition: 0, offset: 1 }, Verdict::Reject);
        assert_eq!(shared.next().await.attempt, next_attempt);
    }
    Members { ordered, shared, _standby: standby }
}

pub async fn write_late(members: &mut Members) {
    join_all(members.ordered.iter_mut().map(|member| acknowledge(member, &[(0, 3)]))).await;
    // A rejection is not confirmed, but it is stored no later than the acknowledgement that follows it.
    members.shared.settle(Location { partition: 1, offset: 0 }, Verdict::Reject);
    acknowledge(&mut members.shared, &[(1, 2)]).await;
}

/// Each member comes back under its consumer id, and must get just what it had not acknowledged.
pub async fn write_on(nodes: &Nodes) {
    let rejoin = async |group| Subscriber::join(&nodes.grpc(1), Start { until_end: true, ..start(group) }).await;
    let ordered = ORDERED.map(async |group| {
        let numbers = rejoin(group).await.drain().await;
        assert_eq!(
            numbers,
            [4, 5, 102, 103, 104, 105, 203, 204, 205],
            "{} did not carry on from its positions",
            group.0
        );
    });
    let shared = async {
        let (done, failed) = ([0, 3, 4, 102, 200], [(1, 3), (100, 2)]);
        let numbers = (0..PARTITIONS).flat_map(|partition| (0..RECORDS).map(move |it| number_at(partition, it)));
        let attempt = |number| failed.into_iter().find(|it| it.0 == number).unwrap_or((number, 1));
        let expected = Vec::from_iter(numbers.filter(|number| !done.contains(number)).map(attempt));

        let (mut member, mut delivered) = (rejoin(SHARED).await, Vec::new());
        while member.receive().await.unwrap() {
            for record in std::mem::take(&mut member.records) {
                member.settle(record.at, Verdict::Done);
                delivered.push((record.number, record.attempt));
            }
        }
        delivered.sort_unstable();
        assert_eq!(delivered, expected, "shared did not carry on with the records and attempts that it had left");
    };
    tokio::join!(join_all(ordered), shared);
}

fn start((group, kind): (&str, SubscriptionType)) -> Start {
    Start {
        topic: "events".into(),
        group: group.into(),
        r#type: kind.into(),
        consumer_id: "first".into(),
        max_in_flight: ALL_RECORDS as u32,
        // A record that timed out would count one more attempt.
        ack_timeout_ms: if kind == SubscriptionType::Shared { 3_600_000 } else { 0 },
        ..Start::default()
    }
}

/// Acknowledges each partition and offset, and waits until that is stored.
async fn acknowledge(member: &mut Subscriber, records: &[(u32, u64)]) {
    for at in records.iter().map(|&(partition, offset)| Location { partition, offset }) {
        member.settle(at, Verdict::Done);
        member.until(|it| it.stored.contains(&at)).await;
    }
}
