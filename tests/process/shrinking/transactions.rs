//! A shrink that meets an open transaction.

use std::fs;

use flotilla_proto::v1::Outcome;

use super::{finish, run, write_to};
use crate::harness::{Cluster, Transactor, eventually};

#[tokio::test]
async fn an_open_transaction_holds_a_shrink_up_until_it_ends_or_is_aborted_by_force() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", 3).await;
    let mut producer = Transactor::start(cluster.any().channel(), "p").await;
    producer.write("t", 2, &["kept"]).await;

    let output = run(&cluster, "topic shrink t --partitions 2 --timeout 300ms").await;
    output.failure(1, &["still has 3 partitions", "a transaction in a closed partition", "--force, which aborts it"]);
    write_to(&cluster, 2, "reopened").await.unwrap();

    let command = cluster.cli("topic shrink t --partitions 2 --timeout 1h").spawn();
    let is_closed = async || run(&cluster, "topic describe t").await.success().contains("Closed by a shrink");
    eventually("the partition is closed", is_closed).await;
    producer.end(Outcome::Commit).await.unwrap();
    finish(command).await.success();
    assert_eq!(run(&cluster, "consume t.retired-1 --until-end").await.success(), "kept\nreopened\n");

    producer.write("t", 0, &["stays"]).await;
    producer.write("t", 1, &["goes"]).await;
    let plan = cluster.folder().join("plan.toml");
    fs::write(&plan, "[topics.t]\npartitions = 1").unwrap();
    let applying = cluster.cli("apply --environment test --yes").arg(&plan).spawn();
    eventually("the partition is closed", is_closed).await;
    // This ends the wait of the shrink that `apply` has begun.
    run(&cluster, "topic shrink t --partitions 1 --timeout 0s").await.failure(1, &["a transaction"]);
    finish(applying).await.failure(1, &["a transaction in its closed partitions did not end in time"]);

    run(&cluster, "topic shrink t --partitions 1 --timeout 0s --force").await.success();
    producer.end(Outcome::Commit).await.unwrap_err();
    write_to(&cluster, 0, "later").await.unwrap();
    let has_aborted = async || run(&cluster, "consume t --until-end").await.success() == "later\n";
    eventually("the transaction is aborted in the partition that stays too", has_aborted).await;
    assert_eq!(run(&cluster, "consume t.retired-2 --until-end").await.success(), "");
}
