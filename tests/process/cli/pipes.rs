//! `flotilla consume --group` into another process, which may not read all that it is sent.

use std::{
    collections::BTreeSet,
    ops::Range,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::{io::AsyncReadExt, process::Command};

use super::{json, node_with_topic, shell};
use crate::harness::{Cluster, Running, binary, eventually, promptly};

const KINDS: [&str; 2] = ["balanced", "shared"];

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

async fn node_with_records(count: u64) -> Cluster {
    let cluster = node_with_topic(1).await;
    cluster.cli("produce t").stdin(lines(0..count)).run().await.success();
    cluster
}

async fn committed(cluster: &Cluster, group: &str) -> u64 {
    let described = json(cluster.cli(&format!("group describe {group} --output json"))).await;
    described["partitions"][0]["committed"].as_u64().unwrap()
}

/// Pipes a new group's records into `reader`, and returns the position that the group is left at.
async fn committed_through(cluster: &Cluster, group: &str, flags: &str, reader: &str) -> u64 {
    let script = format!("flotilla consume t --group {group} --from-beginning {flags} | {{ {reader}; }}");
    let output = shell(&cluster.bootstrap(), &script).run().await;
    output.success();
    assert_eq!(output.stderr, "", "{script}");
    committed(cluster, group).await
}

#[tokio::test]
async fn a_reader_that_closes_early_commits_nothing_of_the_last_pipeful() {
    let cluster = node_with_records(1000).await;
    let readers = [("head -n 3", 3), ("sleep 2", 0), ("head -n 1; sleep 2", 1), ("read -r a; read -r b; sleep 2", 2)];
    let (cluster, mut runs) = (&cluster, Vec::new());
    for kind in KINDS {
        for limit in ["", "--until-end", "--max 10"] {
            for (reader, used) in readers {
                let (group, flags) = (format!("g{}", runs.len()), format!("--type {kind} {limit}"));
                runs.push(async move {
                    let position = committed_through(cluster, &group, &flags, reader).await;
                    // A work queue's lines go out one by one, so a slow reader may be done with those that it read.
                    let allowed = if kind == "shared" { used } else { 0 };
                    assert!(position <= allowed, "{position} with {flags} | {reader}");
                });
            }
        }
    }
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn what_a_reader_has_used_is_committed() {
    let cluster = node_with_records(6000).await;
    let position = committed_through(&cluster, "most", "", "head -n 5000").await;
    assert!((2000..=5000).contains(&position), "{position}");
    for kind in KINDS {
        let flags = format!("--type {kind} --max 3");
        assert_eq!(committed_through(&cluster, kind, &flags, "head -n 3").await, 3, "{kind}");
    }
    assert_eq!(committed_through(&cluster, "narrow", "--max-in-flight 1 --max 20", "cat").await, 20);
    assert_eq!(committed_through(&cluster, "all", "--until-end", "wc -l").await, 6000);
}

#[tokio::test]
async fn a_signal_commits_only_what_was_read() {
    let cluster = node_with_records(1000).await;
    let consume = |group: &str| Running::start(cluster.cli(&format!("consume t --group {group} --from-beginning")));

    let mut stuck = consume("stuck");
    stuck.prints("0").await;
    stuck.signal(Signal::SIGTERM);
    stuck.exits().await;
    assert_eq!(committed(&cluster, "stuck").await, 0);

    let mut read = consume("read");
    read.prints("999").await;
    read.signal(Signal::SIGTERM);
    assert_eq!(read.finish().await.success(), "");
    assert_eq!(committed(&cluster, "read").await, 1000);
}

#[tokio::test]
async fn a_socket_is_treated_like_a_pipe() {
    let cluster = node_with_records(1000).await;
    for (group, wanted_bytes, expected) in [("early", 10, 0), ("whole", u64::MAX, 1000)] {
        let (near, far) = UnixStream::pair().unwrap();
        let mut consume = Command::new(binary())
            .args(["consume", "t", "--group", group, "--until-end", "--bootstrap-server", &cluster.bootstrap()])
            .stdout(OwnedFd::from(far))
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        near.set_nonblocking(true).unwrap();
        let (mut reader, mut text) =
            (tokio::net::UnixStream::from_std(near).unwrap().take(wanted_bytes), String::new());
        promptly("the lines", reader.read_to_string(&mut text)).await.unwrap();
        drop(reader);

        assert!(promptly("the command to exit", consume.wait()).await.unwrap().success());
        assert!(lines(0..1000).starts_with(&text));
        assert_eq!(committed(&cluster, group).await, expected, "{group}");
    }
}

#[tokio::test]
async fn a_record_that_kills_its_reader_is_dead_lettered() {
    let cluster = node_with_records(2).await;
    cluster.create_topic("failed", 1).await;
    let flags = "--type shared --dead-letter failed --max-attempts 1";
    assert_eq!(committed_through(&cluster, "g", flags, "read -r job").await, 0);

    let rest = cluster.cli(&format!("consume t --group g --until-end {flags}")).run().await;
    assert_eq!(rest.success(), "1\n");
    assert_eq!(cluster.any().read_values("failed").await, ["0"]);
}

#[tokio::test]
async fn a_paused_ephemeral_member_carries_on_from_its_own_positions() {
    let cluster = Cluster::plan(1).with_flags("--keep-alive-interval 1s --keep-alive-timeout 1s").launch().await;
    cluster.create_topic("t", 2).await;
    let produce = async |partition: u32, numbers| {
        cluster.cli(&format!("produce t --partition {partition}")).stdin(lines(numbers)).run().await.success();
    };
    produce(0, 900..910).await;
    produce(1, 910..920).await;
    for (kind, first) in KINDS.into_iter().zip([0, 200]) {
        let describe = async || cluster.cli(&format!("group describe {kind} --output json")).run().await;
        let mut member = Running::start(cluster.cli(&format!("consume t --group {kind} --type {kind} --ephemeral")));
        eventually("the group has its positions", async || {
            let described: Value = serde_json::from_slice(&describe().await.stdout).ok()?;
            described["partitions"][1]["committed"].as_u64()
        })
        .await;
        produce(0, first..first + 20).await;
        let mut printed = member.prints(&lines(first..first + 20)).await;

        member.signal(Signal::SIGSTOP);
        eventually("the group is forgotten", async || describe().await.code == Some(1)).await;
        produce(0, first + 20..first + 70).await;
        produce(1, first + 70..first + 120).await;
        member.signal(Signal::SIGCONT);

        let numbers = |text: &str| BTreeSet::from_iter(text.lines().map(|it| it.parse::<u64>().unwrap()));
        while numbers(&printed).len() < 120 {
            printed += &member.prints("\n").await;
        }
        assert!(numbers(&printed).into_iter().eq(first..first + 120), "{kind}:\n{printed}");
        member.signal(Signal::SIGTERM);
        member.finish().await.success();
    }
}
