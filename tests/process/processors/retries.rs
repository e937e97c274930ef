//! Each input has its effect once, whatever changes while a plan is unfinished.

use flotilla_proto::v1::processor_partition::Hold;
use flotilla_record::partition_for_key;

use super::*;

fn partition_of(number: u64, partitions: u32) -> u32 {
    partition_for_key(key_of(number).as_bytes(), partitions)
}

async fn run(cluster: &Cluster, arguments: &str) {
    cluster.cli(arguments).run().await.success();
}

/// Processor `p` has planned records from 0 to at most 60, and cannot write them to node 3, which holds partition 1.
async fn stuck(target_nodes: &str) -> Cluster {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("in", &[1], &[]).await;
    run(&cluster, &format!("kafka-topics --create --topic out --replica-assignment {target_nodes}")).await;
    cluster.wait_settled("out").await;
    cluster.any().produce("in", numbered(0..60)).await.unwrap();
    cluster.kill(3);
    processor(&cluster, "create p --from in --to out --map {'n':value.n,'v':1}", &[]).await.success();
    let is_stuck = |hold: &Hold| matches!(hold, Hold::Waiting(why) if why.contains("partition 1 of topic out"));
    once(&cluster, "p", |it| it.partitions[0].hold.as_ref().is_some_and(is_stuck)).await;
    cluster
}

#[tokio::test]
async fn a_retry_keeps_the_expressions_and_partitions_of_its_plan() {
    let mut cluster = stuck("2,3").await;
    processor(&cluster, "update p --map {'n':value.n,'v':2}", &[]).await.success();
    run(&cluster, "kafka-topics --alter --topic out --partitions 3 --replica-assignment 2,3,2").await;
    cluster.any().produce("in", numbered(60..120)).await.unwrap();
    cluster.restart_all().await;
    assert_eq!(drained(&cluster, "p").await.written, 120);

    let mut written = Vec::new();
    for partition in 0..3 {
        written.push(read_json(&cluster, "out", partition).await);
    }
    // A busy machine may have cut the plan short, but not before the record that it was stuck on.
    let planned = written.iter().flatten().filter(|value| value["v"] == 1).count() as u64;
    assert!(planned <= 60 && (0..planned).any(|n| partition_of(n, 2) == 1), "{planned}");
    let mut expected = vec![Vec::new(); 3];
    for (n, v) in (0..120).map(|n| (n, if n < planned { 1 } else { 2 })) {
        expected[partition_of(n, v + 1) as usize].push(json!({"n": n, "v": v}));
    }
    assert_eq!(written, expected);
}

#[tokio::test]
async fn what_a_retired_partition_lacks_goes_to_those_that_remain() {
    let mut cluster = stuck("1,3,2").await;
    processor(&cluster, "pause p", &[]).await.success();
    cluster.restart(3).await;
    run(&cluster, "topic shrink out --partitions 1").await;
    cluster.any().produce("in", numbered(60..120)).await.unwrap();
    processor(&cluster, "resume p", &[]).await.success();
    assert_eq!(drained(&cluster, "p").await.written, 120);

    assert_eq!(read_numbers(&cluster, "out.retired-1", 0).await, [0; 0]);
    let mut written =
        [read_numbers(&cluster, "out.retired-1", 1).await, read_numbers(&cluster, "out", 0).await].concat();
    // Both sorts are stable, so this also compares the order of each key.
    let mut expected = Vec::from_iter(0..120);
    written.sort_by_key(|n| key_of(*n));
    expected.sort_by_key(|n| key_of(*n));
    assert_eq!(written, expected);
}

#[tokio::test]
async fn work_follows_the_leaders_and_the_partitions_of_its_source() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("in", 3).await;
    cluster.create_topic("out", 1).await;
    processor(&cluster, "create p --from in --to out", &[]).await.success();
    let nodes = |it: &Processor| it.partitions.iter().filter_map(|it| it.node).fold(0, |set, node| set | 1 << node);
    cluster.any().produce("in", numbered(0..100)).await.unwrap();
    once(&cluster, "p", |it| nodes(it) == 0b1110).await;
    cluster.kill(3);
    once(&cluster, "p", |it| nodes(it) == 0b0110 && it.lag == Some(0)).await;

    processor(&cluster, "pause p", &[]).await.success();
    cluster.any().produce("in", numbered(100..200)).await.unwrap();
    run(&cluster, "topic shrink in --partitions 1").await;
    run(&cluster, "topic alter in --partitions 2").await;
    cluster.any().produce("in", numbered(200..300)).await.unwrap();
    processor(&cluster, "resume p", &[]).await.success();
    assert_eq!(drained(&cluster, "p").await.written, 300);
    let mut written = read_numbers(&cluster, "out", 0).await;
    written.sort();
    assert_eq!(written, Vec::from_iter(0..300));
}

#[tokio::test]
async fn a_forced_recovery_of_either_topic_skips_and_repeats_nothing() {
    let mut cluster = Cluster::start(5).await;
    let pairs = [("doomed-source", "safe-target"), ("safe-source", "doomed-target")];
    for (source, target) in pairs {
        for topic in [source, target] {
            cluster.create_topic_on(topic, if topic.starts_with("safe") { &[2] } else { &[4, 5, 1] }, &[]).await;
        }
        processor(&cluster, &format!("create {source} --from {source} --to {target}"), &[]).await.success();
    }
    let pass = async |cluster: &Cluster, numbers: Range<u64>| {
        for (source, _) in pairs {
            cluster.grpc(2).produce(source, numbered(numbers.clone())).await.unwrap();
            drained(cluster, source).await;
        }
    };
    pass(&cluster, 0..10).await;
    cluster.kill(1);
    pass(&cluster, 10..20).await;
    cluster.kill_together(&[4, 5]);
    cluster.restart(1).await;
    run(&cluster, "node remove 4 5 --lost --yes").await;
    pass(&cluster, 100..130).await;

    assert_eq!(read_numbers(&cluster, "doomed-source", 0).await, Vec::from_iter((0..10).chain(100..130)));
    for (_, target) in pairs {
        assert_eq!(read_numbers(&cluster, target, 0).await, Vec::from_iter((0..20).chain(100..130)), "{target}");
    }
}

#[tokio::test]
async fn the_gaps_of_a_compacted_source_are_passed_over() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic_on("in", &[1], &[("cleanup.policy", "compact")]).await;
    cluster.create_topic("out", 1).await;
    for first in [0, 30, 60] {
        cluster.any().produce("in", numbered(first..first + 30)).await.unwrap();
    }
    eventually("it is compacted", async || read_numbers(&cluster, "in", 0).await.len() == 12).await;
    processor(&cluster, "create p --from in --to out", &[]).await.success();
    assert_eq!(drained(&cluster, "p").await, ProcessorCounts { written: 12, ..Default::default() });
    assert_eq!(read_numbers(&cluster, "out", 0).await, Vec::from_iter(78..90));
}

#[tokio::test]
async fn a_retry_goes_on_after_a_quiet_target_has_changed_its_replicas() {
    let mut cluster = stuck("2,3").await;
    processor(&cluster, "pause p", &[]).await.success();
    cluster.restart(3).await;
    run(&cluster, "topic alter out --replication-factor 2").await;
    cluster.wait_healthy().await;

    processor(&cluster, "resume p", &[]).await.success();

    assert_eq!(drained(&cluster, "p").await.written, 60);
}
