//! Groups of every type on the topic `events`, each with members that are connected when the nodes are killed.
//!
//! Each group is named after its type. It moves in all three partitions early, and again in one of them late.

mod consumers;
mod subscribers;

use crate::formats::{nodes::Nodes, shown::Shown};

pub const QUESTIONS: [&str; 4] = [
    "kafka offsets kafka-classic",
    "kafka offsets kafka-consumer",
    "kafka classic-group kafka-classic",
    "kafka consumer-group kafka-consumer",
];

const PARTITIONS: u32 = 3;
/// How many records each partition has.
const RECORDS: u64 = 6;

pub struct Members {
    subscribers: subscribers::Members,
    consumers: consumers::Members,
}

pub async fn write_early(nodes: &Nodes) -> Members {
    nodes.admin(&format!("topic create events --partitions {PARTITIONS}")).await;
    for partition in 0..PARTITIONS {
        let lines = String::from_iter((0..RECORDS).map(|offset| format!("{}\n", number_at(partition, offset))));
        nodes.produce(&format!("events --partition {partition}"), lines).await;
    }
    nodes.admin("group reset deleted --topic events --to earliest").await;
    Members { subscribers: subscribers::write_early(nodes).await, consumers: consumers::write_early(nodes).await }
}

pub async fn write_late(nodes: &Nodes, members: &mut Members) {
    tokio::join!(
        subscribers::write_late(&mut members.subscribers),
        consumers::write_late(nodes, &members.consumers),
        nodes.admin("group delete deleted"),
    );
}

pub fn assert_shown_as_intended(shown: &Shown) {
    for name in ["balanced", "exclusive", "failover", "shared", "kafka-classic", "kafka-consumer"] {
        let group = shown.answer(&format!("flotilla group describe {name}"));
        assert_eq!(group["type"], name);
        assert_ne!(group["member_count"], 0, "{name} has lost its members: try again when the machine is idle");
    }
}

pub async fn write_on(nodes: &Nodes, recorded: &Shown) {
    let left_behind = async {
        let records = nodes.consume("shrunk.retired-1 --group left-behind").await;
        let values = Vec::from_iter(records.iter().map(|record| &record["value"]));
        assert_eq!(values, ["1b", "2b"], "a group did not carry on from its positions in a retired topic");
    };
    tokio::join!(subscribers::write_on(nodes), consumers::write_on(nodes, recorded), left_behind);
}

/// The value of a record of `events`.
fn number_at(partition: u32, offset: u64) -> u64 {
    100 * u64::from(partition) + offset
}
