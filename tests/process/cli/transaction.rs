//! `flotilla transaction`, and `consume` in a topic that has transactions.

use flotilla_proto::v1::{Outcome, Reason};
use serde_json::json;

use super::{assert_rows, json, node_with_topic};
use crate::harness::{Cluster, Running, Transactor, details, eventually};

async fn run(cluster: &Cluster, arguments: &str) -> String {
    cluster.cli(arguments).run().await.success()
}

/// The first two columns of each row of a list.
async fn listed(cluster: &Cluster, flags: &str) -> Vec<String> {
    let table = run(cluster, &format!("transaction list {flags}")).await;
    table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace().take(2)).join(" ")).collect()
}

#[tokio::test]
async fn transactions_are_listed_oldest_first_described_and_aborted() {
    let cluster = node_with_topic(2).await;
    let none = cluster.cli("transaction list").run().await;
    assert_eq!((none.success().as_str(), none.stderr.contains("No transaction is open")), ("", true));
    assert_eq!(json(cluster.cli("transaction list --all --output json")).await, json!([]));

    Transactor::start(cluster.any().channel(), "idle").await;
    let mut older = Transactor::start(cluster.any().channel(), "older").await;
    older.write("t", 1, &["a"]).await;
    older.move_group("billing", "t", 0).await;
    let described = json(cluster.cli("transaction describe older --output json")).await;
    assert_eq!(described["partitions"], json!([{"topic": "t", "partition": 1}]));
    assert_eq!((&described["groups"], &described["timeout_ms"]), (&json!(["billing"]), &json!(3_600_000)));
    let text = run(&cluster, "transaction describe default/default/default/older").await;
    assert_rows(&text, &["Id older", "State open", "Timeout 1h", "Coordinator node 1", "t 1", "billing"]);
    let newer = Transactor::start(cluster.any().channel(), "newer").await;
    newer.write("t", 0, &["b"]).await;
    assert_eq!(listed(&cluster, "").await, ["older open", "newer open"]);
    assert_eq!(listed(&cluster, "--all").await, ["older open", "newer open", "idle empty"]);

    cluster.cli("transaction abort older").run().await.failure(2, &["add --yes"]);
    assert_eq!(run(&cluster, "transaction abort older --yes").await, "Aborted the transaction of \"older\".\n");
    assert_eq!(details(&older.end(Outcome::Commit).await.unwrap_err()).reason(), Reason::ProducerFenced);
    assert_eq!(json(cluster.cli("transaction abort newer -y -o json")).await, json!({"aborted": "newer"}));
    let have_ended = async || listed(&cluster, "--all").await == ["idle empty", "newer aborted", "older aborted"];
    eventually("the markers are written", have_ended).await;

    cluster.cli("transaction abort older --yes").run().await.failure(1, &["no open transaction", "transaction list"]);
    for command in ["describe missing", "abort missing --yes"] {
        cluster.cli(&format!("transaction {command}")).run().await.failure(1, &["\"missing\"", "never used"]);
    }
    cluster.cli("transaction describe").arg("a\nb").run().await.failure(1, &["illegal transactional id"]);
}

#[tokio::test]
async fn consume_prints_committed_records_unless_told_otherwise() {
    let cluster = node_with_topic(1).await;
    let mut producer = Transactor::start(cluster.any().channel(), "p").await;
    for (value, outcome) in [("committed", Outcome::Commit), ("aborted", Outcome::Abort)] {
        producer.write("t", 0, &[value]).await;
        producer.end(outcome).await.unwrap();
    }
    producer.write("t", 0, &["open"]).await;
    cluster.any().append("t", "behind").await.unwrap();

    for flags in ["", "--isolation committed", "--isolation committed --group g"] {
        assert_eq!(run(&cluster, &format!("consume t --until-end {flags}")).await, "committed\n");
    }
    let everything = run(&cluster, "consume t --until-end --isolation uncommitted").await;
    assert_eq!(everything, "committed\naborted\nopen\nbehind\n");
    cluster.cli("consume t --isolation uncommitted --group g").run().await.failure(2, &["only committed records"]);
    cluster.cli("consume t --isolation serializable").run().await.failure(2, &["committed, uncommitted"]);

    let mut following = Running::start(cluster.cli("consume t --from-beginning --max 3"));
    following.prints("committed").await;
    producer.end(Outcome::Commit).await.unwrap();
    assert!(following.finish().await.success().ends_with("open\nbehind\n"));
}

#[tokio::test]
async fn consume_finds_a_key_in_whichever_partition_has_it() {
    let cluster = node_with_topic(2).await;
    let others = "kk:other\n".repeat(25_000);
    for (partition, lines) in [(0, format!("k:1\n{others}:empty\nk:2\n")), (1, "K:upper\nk:3\n".to_owned())] {
        cluster.cli(&format!("produce t --key-separator : --partition {partition}")).stdin(lines).run().await.success();
    }
    cluster.any().append("t", "no key").await.unwrap();

    let found = run(&cluster, "consume t --until-end --key k").await;
    let mut found = Vec::from_iter(found.lines());
    found.sort_unstable();
    assert_eq!(found, ["1", "2", "3"]);
    assert_eq!(run(&cluster, "consume t --from-beginning --partition 0 --key k --max 2").await, "1\n2\n");
    assert_eq!(run(&cluster, "consume t --until-end --key=").await, "empty\n");
    assert_eq!(run(&cluster, "consume t --until-end --key missing").await, "");
    cluster.cli("consume t --key k --group g").run().await.failure(2, &["--key", "--group"]);
}
