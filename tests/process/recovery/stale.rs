//! A survivor that was out of sync has fewer records than readers have seen, and new ones take those offsets.

use flotilla_proto::v1::{ConsumeRequest, FetchRequest, Partition};

use super::{committed, consume, lines, produce};
use crate::harness::{Cli, Cluster, Running, eventually, promptly, values};

#[tokio::test]
async fn no_consumer_skips_the_records_that_reuse_offsets() {
    let mut cluster = Cluster::start(5).await;
    cluster.create_topic_on("events", &[4, 5, 1], &[]).await;
    produce(&cluster, "events", 0..10).await;
    let kcat = |flags: &str| Cli::new("kcat").args(["-q", "-u", "-b", &cluster.bootstrap()]).args(flags.split(' '));
    let mut readers = [
        Running::start(cluster.cli("consume events --from-beginning")),
        Running::start(cluster.cli("consume events --from-beginning --group live")),
        Running::start(kcat("-E -X auto.offset.reset=earliest -G kafka events")),
    ];
    cluster.kill(1);
    produce(&cluster, "events", 10..20).await;
    for reader in &mut readers {
        reader.prints(&lines(0..20)).await;
    }
    assert_eq!(consume(&cluster, "events --from-beginning --until-end --group idle").await, lines(0..20));
    let known = cluster.any().fetch("events", 0, 19).await.unwrap().last_recovery;

    let request = ConsumeRequest { topic: "events".into(), ..Default::default() };
    let mut stream = cluster.any().records().consume(request).await.unwrap().into_inner();
    assert_eq!(promptly("records", stream.message()).await.unwrap().unwrap().next_offset, 20);

    cluster.kill_together(&[4, 5]);
    cluster.restart(1).await;
    cluster.cli("node remove 4 5 --lost --yes").run().await.success();
    // More than were lost, so that the old positions are in range again.
    produce(&cluster, "events", 100..130).await;

    assert_eq!(committed(&cluster, "idle").await, Some(10));
    assert_eq!(consume(&cluster, "events --until-end --group idle").await, lines(100..130));
    let [plain, member, kafka_member] = &mut readers;
    for reader in [plain, member] {
        let printed = reader.prints(&lines(100..130)).await;
        assert_eq!(printed.lines().find(|line| line.len() == 3), Some("100"), "{printed}");
    }
    // This one checks no leader epochs, so it reads on from its old position until its group makes it join again.
    kafka_member.prints(&lines(100..130)).await;
    match promptly("records", stream.message()).await {
        Ok(message) => assert_eq!(values(&message.unwrap().records)[0], "100"),
        // A stream ends if its partition is without a leader for ten seconds.
        Err(status) => assert_eq!(status.code(), tonic::Code::Unavailable),
    }
    let request = FetchRequest { topic: "events".into(), offset: 20, last_recovery: Some(known), ..Default::default() };
    let rewound = cluster.any().records().fetch(request).await.unwrap().into_inner();
    assert_eq!((rewound.records.len(), rewound.next_offset, rewound.last_recovery > known), (0, 10, true));
}

#[tokio::test]
async fn recover_names_the_partitions_where_the_survivor_was_behind() {
    let mut cluster = Cluster::plan(3).with_flags("--move-rate 64KiB").launch().await;
    cluster.create_topic_on("bulky", &[1, 2, 3], &[]).await;
    cluster.create_topic_on("small", &[2, 1, 3], &[]).await;
    cluster.any().append("small", "early").await.unwrap();
    cluster.wipe(3);
    let without_3 = |partition: Partition| partition.in_sync == [1, 2];
    eventually("node 3 is dropped", async || cluster.any().partition("bulky", 0).await.is_ok_and(without_3)).await;
    for _ in 0..40 {
        cluster.any().append("bulky", vec![b'x'; 900_000]).await.unwrap();
    }
    // The throttle keeps it from catching up with the one, and does not get in the way of the other.
    cluster.restart(3).await;
    let has_all = |partition: Partition| partition.in_sync.len() == 3;
    eventually("node 3 has the small topic", async || cluster.any().partition("small", 0).await.is_ok_and(has_all))
        .await;
    cluster.kill_all();

    let report = cluster.recover(3, "--yes").run().await.success();
    let row = |topic| report.lines().find(|line| line.starts_with(topic)).unwrap();
    assert!(row("bulky").ends_with("BEHIND") && !row("small").ends_with("BEHIND"), "{report}");
    assert!(row("small").split_whitespace().nth(3).unwrap().ends_with('Z'), "{report}");
    assert!(report.contains("known to have been behind in 1 partition"), "{report}");

    cluster.restart(3).await;
    eventually("the survivor takes writes", async || cluster.any().append("small", "late").await).await;
    assert_eq!(values(&cluster.copy_on(3, "small").await), ["early", "late"]);
    let offset = eventually("the survivor takes writes", async || cluster.any().append("bulky", "late").await).await;
    assert!(offset < 40);
}
