//! What stock Kafka clients see. `tests/python/kafka_shrink.py` describes their lines.

use std::collections::BTreeSet;

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
    sync::watch,
    task::JoinHandle,
};

use super::{Records, assert_same, committed, finish, force, hold_shrink, reopen, run, stored, write_to};
use crate::harness::{Cli, Cluster, promptly, python};

/// Each with its group protocol.
const CONSUMERS: [(&str, &str); 3] =
    [("confluent-kafka", "classic"), ("confluent-kafka", "consumer"), ("kafka-python", "classic")];

fn stock(client: &str, cluster: &Cluster, action: &str) -> Cli {
    python().args(["tests/python/kafka_shrink.py", client, &cluster.bootstrap(), action])
}

#[derive(Clone, Default)]
struct Seen {
    records: Records,
    errors: Vec<String>,
}

struct Client {
    process: Child,
    seen: watch::Receiver<Seen>,
    listener: JoinHandle<()>,
}

impl Client {
    fn start(command: Cli) -> Self {
        let (mut process, (report, seen)) = (command.spawn(), watch::channel(Seen::default()));
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let listener = tokio::spawn(async move {
            while let Some(line) = lines.next_line().await.unwrap() {
                report.send_modify(|seen| match Vec::from_iter(line.split(' '))[..] {
                    ["stored" | "read", partition, offset, value] if !value.is_empty() => {
                        seen.records.insert((partition.parse().unwrap(), offset.parse().unwrap()), value.into());
                    }
                    ["failed" | "error", .., error] => seen.errors.push(error.into()),
                    _ => {}
                });
            }
        });
        Self { process, seen, listener }
    }

    /// Waits for a record of this partition from this offset on.
    async fn reaches(&mut self, partition: u32, offset: u64) {
        let is_there = |seen: &Seen| seen.records.range((partition, offset)..(partition + 1, 0)).next().is_some();
        promptly("the client to get there", self.seen.wait_for(is_there)).await.unwrap();
    }

    async fn stop(self) -> Seen {
        finish(self.process).await.success();
        self.listener.await.unwrap();
        self.seen.borrow().clone()
    }
}

async fn end_of(cluster: &Cluster, partition: u32) -> u64 {
    cluster.any().fetch("t", partition, 0).await.unwrap().end_offset
}

/// `removed` has the errors that the client may give for a record whose partition is gone.
async fn produce_through_shrinks(client: &str, removed: &[&str], read_only: &str) {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("t", 4).await;
    let mut producer = Client::start(stock(client, &cluster, "produce"));
    producer.reaches(3, 0).await;

    let _command = hold_shrink(&cluster, 2).await;
    producer.reaches(0, end_of(&cluster, 0).await + 20).await;
    let closed_at = end_of(&cluster, 3).await;
    reopen(&cluster, 2).await;
    producer.reaches(3, closed_at + 40).await;
    assert_eq!(producer.seen.borrow().errors, [""; 0]);

    let _command = hold_shrink(&cluster, 2).await;
    producer.reaches(0, end_of(&cluster, 0).await + 20).await;
    force(&cluster, 2).await;
    producer.reaches(0, end_of(&cluster, 0).await + 100).await;

    let (seen, stored) = (producer.stop().await, stored(&cluster, &[2]).await);
    assert_same(&stored, &seen.records);
    assert_eq!(BTreeSet::from_iter(stored.values()).len(), stored.len(), "a record was stored twice");
    assert!(
        !seen.errors.is_empty() && seen.errors.iter().all(|error| removed.contains(&&**error)),
        "{:?}",
        seen.errors
    );
    assert_eq!(stock(client, &cluster, "refuse").run().await.success(), format!("failed x {read_only}\n"));
}

#[tokio::test]
async fn confluent_kafka_loses_no_acknowledged_record() {
    produce_through_shrinks("confluent-kafka", &["_UNKNOWN_PARTITION", "_DESTROY"], "POLICY_VIOLATION").await;
}

#[tokio::test]
async fn kafka_python_loses_no_acknowledged_record() {
    produce_through_shrinks("kafka-python", &["KafkaTimeoutError"], "PolicyViolationError").await;
}

#[tokio::test]
async fn groups_finish_their_partitions_and_follow_the_topic() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", 2).await;
    let mut consumers =
        CONSUMERS.map(|(client, protocol)| Client::start(stock(client, &cluster, "consume").arg(protocol)));
    let mut written = Records::new();
    let mut write_and_read = async |partition, value: &str| {
        let offset = write_to(&cluster, partition, value).await.unwrap();
        written.insert((partition, offset), value.into());
        for consumer in &mut consumers {
            consumer.reaches(partition, offset).await;
        }
    };

    write_and_read(0, "kept").await;
    write_and_read(1, "retired").await;
    run(&cluster, "topic shrink t --partitions 1").await.success();
    write_and_read(0, "shrunk").await;
    run(&cluster, "topic alter t --partitions 2").await.success();
    write_and_read(1, "added").await;
    write_and_read(0, "grown").await;

    for (consumer, (client, protocol)) in consumers.into_iter().zip(CONSUMERS) {
        let seen = consumer.stop().await;
        assert_same(&seen.records, &written);
        assert_eq!(seen.errors, [""; 0], "{client}, {protocol}");
        assert_eq!(committed(&cluster, &format!("{client}-{protocol}"), "t.retired-1").await, [1]);
    }
}
