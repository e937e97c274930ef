//! `flotilla consume`.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{node_with_topic, shell};
use crate::harness::{Cluster, PATIENCE, Running, throughout};

async fn produce(cluster: &Cluster, flags: &str, lines: impl Into<Vec<u8>>) {
    cluster.cli(&format!("produce t {flags}")).stdin(lines).run().await.success();
}

#[tokio::test]
async fn it_starts_and_stops_where_it_is_told() {
    let cluster = node_with_topic(2).await;
    produce(&cluster, "--partition 0 --format json", json!({"value": "old", "timestamp": 1000}).to_string()).await;
    produce(&cluster, "--partition 0", "a\nb\n").await;
    for (flags, expected) in [
        ("--from-beginning --until-end", "old\na\nb\n"),
        ("--from-beginning --max 2", "old\na\n"),
        ("--max 0", ""),
        ("--until-end --partition 1", ""),
        ("--until-end --partition 0 --offset 2", "b\n"),
        ("--until-end --partition 0 --offset 3", ""),
        ("--until-end --since 1h", "a\nb\n"),
        ("--until-end --since 1970-01-01T00:00:01Z", "old\na\nb\n"),
    ] {
        let output = cluster.cli(&format!("consume t {flags}")).run().await;
        assert_eq!((output.success().as_str(), output.stderr.as_str()), (expected, ""), "{flags}");
    }
}

#[tokio::test]
async fn text_is_the_values_bytes() {
    let cluster = node_with_topic(1).await;
    produce(&cluster, "--key-separator \\t", *b"k\t\xff\x00\n").await;
    assert_eq!(cluster.cli("consume t --until-end").run().await.stdout, b"\xff\x00\n");
    assert_eq!(cluster.cli("consume t --until-end --key-separator =").run().await.stdout, b"k=\xff\x00\n");
}

#[tokio::test]
async fn an_offset_out_of_range_is_told_the_range() {
    let cluster = node_with_topic(1).await;
    produce(&cluster, "", "line\n".repeat(17)).await;
    cluster.cli("topic trim t --before 13").run().await.success();
    for offset in ["12", "99"] {
        let output = cluster.cli(&format!("consume t --offset {offset}")).run().await;
        output.failure(1, &[offset, "13", "17", "--from-beginning"]);
        assert!(output.stdout.is_empty());
    }
    cluster.cli("consume t --partition 1").run().await.failure(1, &["no partition 1"]);
}

#[tokio::test]
async fn by_default_it_prints_only_new_records() {
    let cluster = node_with_topic(1).await;
    produce(&cluster, "", "old\n").await;
    let consume = cluster.cli("consume t --max 1").run();
    // Nothing shows when it has found the end, so new records keep coming until it takes one.
    let feed = throughout(PATIENCE, async || {
        cluster.any().append("t", "new").await.unwrap();
    });
    tokio::select! {
        output = consume => assert_eq!(output.success(), "new\n"),
        () = feed => panic!("it took no record"),
    }
}

#[tokio::test]
async fn tailing_prints_each_record_as_it_comes_and_ends_cleanly_on_ctrl_c() {
    let cluster = node_with_topic(1).await;
    let mut consume = Running::start(cluster.cli("consume t --from-beginning"));
    for value in ["first", "second"] {
        cluster.any().append("t", value).await.unwrap();
        assert_eq!(consume.prints(value).await, format!("{value}\n"));
    }
    consume.signal(Signal::SIGINT);
    let output = consume.finish().await;
    assert_eq!((output.success().as_str(), output.stderr.as_str()), ("", ""));
}

#[tokio::test]
async fn tailing_warns_of_an_outage_and_outlasts_it() {
    let mut cluster = node_with_topic(1).await;
    produce(&cluster, "", "before\n").await;
    let mut consume = Running::start(cluster.cli("consume t --from-beginning --timeout 5s"));
    consume.prints("before").await;
    cluster.kill(1);
    assert!(consume.says("still trying").await.contains(&cluster.address(1).to_string()));

    cluster.restart(1).await;
    produce(&cluster, "", "after\n").await;
    assert_eq!(consume.prints("after").await, "after\n");
}

#[tokio::test]
async fn head_ends_it_even_when_no_more_records_come() {
    let cluster = node_with_topic(1).await;
    for more in ["only\n".to_owned(), "more\n".repeat(100_000)] {
        produce(&cluster, "", more).await;
        let output = shell(&cluster.bootstrap(), "flotilla consume t --from-beginning | head -1").run().await;
        assert_eq!((output.success().as_str(), output.stderr.as_str()), ("only\n", ""));
    }
}

#[tokio::test]
async fn records_that_are_deleted_before_it_reaches_them_are_reported() {
    let cluster = node_with_topic(1).await;
    produce(&cluster, "", "first\n").await;
    let mut consume = Running::start(cluster.cli("consume t --from-beginning"));
    consume.prints("first").await;

    // The answer to a fetch that is under way can hold the first of these, but no answer holds them all.
    consume.signal(Signal::SIGSTOP);
    produce(&cluster, "", format!("{}\n", "x".repeat(1_000_000)).repeat(40) + "last\n").await;
    cluster.cli("topic trim t --before 41").run().await.success();
    consume.signal(Signal::SIGCONT);

    let read = consume.prints("last").await.lines().count() - 1;
    let warning = consume.says("partition 0").await;
    assert!(warning.contains(&format!("missed {} records", 40 - read)), "{read} were read, and: {warning}");
}
