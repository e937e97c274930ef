//! Transactions where records are deleted, and where no more can be written.

use std::{fs, time::Duration};

use kafka_protocol::ResponseError::{InvalidRecord, KafkaStorageError, PolicyViolation};

use super::{
    Client, FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Place, Producer, Protocol, SECOND, THIRD, To, launch,
    requests::{self, Isolation},
    start,
};
use crate::{
    disks::usage::{MIB, plan_on_disks_of},
    harness::{eventually, throughout},
    kafka::{
        groups::plain::outsider,
        requests::{EARLIEST, delete_records},
        wire::BY_NAME,
    },
};

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");

in_both_protocols!(
    a_trim_may_pass_the_start_of_a_transaction,
    retention_may_pass_an_open_transaction,
    compaction_goes_by_what_has_committed,
    markers_pass_a_partition_that_is_at_its_quota,
    markers_pass_a_full_disk,
);

async fn trim(client: &mut Client, offset: i64) {
    client.ask(To::Leader(FIRST), &delete_records("events", offset), 2).await.unwrap();
}

async fn a_trim_may_pass_the_start_of_a_transaction(protocol: Protocol) {
    let (mut cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    for _ in 0..3 {
        producer.write(FIRST, "dropped").await.unwrap();
    }

    trim(&mut client, 1).await;
    assert_eq!((client.ends(FIRST).await, client.read(FIRST).await), ((1, 3), vec![]));
    producer.end(Abort).await.unwrap();
    producer.transact(&[(FIRST, "kept")], Commit).await;
    cluster.restart(1).await;

    // Once the marker at 3 has gone, naming its transaction would hide the producer's next.
    for (start, aborted) in [(1, 1), (2, 1), (3, 1), (4, 0)] {
        trim(&mut client, start).await;
        assert_eq!(client.fetch_at_most(FIRST, start, 1).await.aborted().len(), aborted, "from {start}");
        assert_eq!(client.read(FIRST).await, ["kept"], "from {start}");
    }
}

async fn retention_may_pass_an_open_transaction(protocol: Protocol) {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(FIRST, "expired").await.unwrap();

    cluster.any().alter("events", &[("retention.ms", "1")]).await;
    eventually("the record expires", async || client.offset_at(FIRST, EARLIEST, Isolation::Committed).await == 1).await;
    cluster.any().alter("events", &[("retention.ms", "-1")]).await;

    client.append(FIRST, "plain").await;
    producer.write(FIRST, "dropped").await.unwrap();
    assert_eq!((client.ends(FIRST).await, client.read(FIRST).await), ((1, 3), vec![]));
    producer.end(Abort).await.unwrap();
    assert_eq!(client.read(FIRST).await, ["plain"]);
}

async fn wait_for_log(client: &mut Client, place: Place, expected: &str) {
    let look = async || match client.log(place).await.join(" ") {
        found if found == expected => Ok(()),
        found => Err(found),
    };
    eventually(&format!("{place:?} holds {expected}"), look).await;
}

async fn compaction_goes_by_what_has_committed(protocol: Protocol) {
    const TABLE: Place = ("table", 0);
    let (cluster, mut client) = start(1).await;
    cluster.create_topic_on("table", &[1], &[COMPACT, ("min.cleanable.dirty.ratio", "0")]).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.transact(&[(TABLE, "a=1"), (TABLE, "b=1"), (TABLE, "c=1")], Commit).await;
    producer.transact(&[(TABLE, "a=aborted"), (TABLE, "z=aborted")], Abort).await;
    producer.transact(&[(TABLE, "c=2")], Commit).await;
    producer.write(TABLE, "b=open").await.unwrap();
    client.append(TABLE, "c=3").await;

    // Nothing from the open transaction on replaces a value, and nothing there is dropped.
    let waiting = "a=1 b=1 c=2 b=open c=3";
    wait_for_log(&mut client, TABLE, waiting).await;
    throughout(Duration::from_secs(1), async || assert_eq!(client.log(TABLE).await.join(" "), waiting)).await;
    assert_eq!(client.read(TABLE).await, ["a=1", "b=1", "c=2"]);

    producer.end(Abort).await.unwrap();
    producer.transact(&[(TABLE, "a=2")], Commit).await;
    let compacted = "b=1 c=3 a=2";
    wait_for_log(&mut client, TABLE, compacted).await;
    assert_eq!(client.read(TABLE).await.join(" "), compacted);
    assert_eq!(cluster.any().read_values("table").await.join(" "), compacted);
    // A reader must get past the last marker, though that has gone.
    let pages = client.pages(TABLE, Isolation::Committed, 1).await;
    assert_eq!(pages.last().unwrap().batches().last().unwrap().0 + 1, client.ends(TABLE).await.1);
}

async fn markers_pass_a_partition_that_is_at_its_quota(protocol: Protocol) {
    const TABLE: Place = ("acme/p/c/table", 0);
    let (cluster, mut client) = start(1).await;
    cluster.cli("tenant create acme --storage-quota 4MB").run().await.success();
    cluster.create_topic_on(TABLE.0, &[1], &[COMPACT, ("retention.bytes", "10kB")]).await;
    let mut keeper = Producer::start(&client, "keeper", protocol).await;
    let mut quitter = Producer::start(&client, "quitter", protocol).await;
    let large = format!("b={}", "x".repeat(20_000));
    quitter.write(TABLE, "a=dropped").await.unwrap();
    keeper.write(TABLE, &large).await.unwrap();
    assert_eq!(keeper.write(TABLE, "c=refused").await, Err(PolicyViolation));

    keeper.end(Commit).await.unwrap();
    quitter.end(Abort).await.unwrap();

    assert_eq!(client.ends(TABLE).await, (4, 4));
    assert_eq!(client.read(TABLE).await, [large]);
}

async fn markers_pass_a_full_disk(protocol: Protocol) {
    let (mut cluster, mut client) = launch(plan_on_disks_of(1, 160 * MIB, "--disk-reserve 32MiB")).await;
    let mut keeper = Producer::start(&client, "keeper", protocol).await;
    keeper.write(FIRST, "kept").await.unwrap();
    keeper.stage(&outsider(), FIRST, 1).await.unwrap();
    Producer::start(&client, "quitter", protocol).await.write(FIRST, "dropped").await.unwrap();
    eventually("the node has its ballast", async || cluster.data_dir(1).join("BALLAST").exists()).await;
    cluster.kill(1);
    cluster.fill_disk(1);
    cluster.restart(1).await;
    let probe = requests::produce(SECOND, requests::batch("probe").into_bytes());
    eventually("writes are refused", async || client.produce(SECOND, &probe, BY_NAME).await == Err(KafkaStorageError))
        .await;
    assert_eq!(client.read(FIRST).await, NOTHING);
    // A partition that joined now would get a marker for nothing.
    assert_eq!(keeper.write(THIRD, "refused").await, Err(protocol.either(PolicyViolation, KafkaStorageError)));

    keeper.end(Commit).await.unwrap();
    Producer::start(&client, "quitter", protocol).await;

    assert_eq!(client.log(THIRD).await, NOTHING);
    assert_eq!(client.log(FIRST).await, ["kept", "dropped", "COMMIT", "ABORT"]);
    assert_eq!(client.read(FIRST).await, ["kept"]);
    assert_eq!(client.position(FIRST).await, Ok(1));
}

#[tokio::test]
async fn markers_pass_a_data_model_that_they_do_not_fit() {
    let (cluster, mut client) = start(1).await;
    let model = cluster.folder().join("model.json");
    fs::write(&model, r#"{"type": "object"}"#).unwrap();
    cluster.cli("schema set events --type json --file").arg(model).run().await.success();
    let mut producer = Producer::start(&client, "payments", Protocol::Version2).await;
    assert_eq!(producer.write(FIRST, "no JSON").await, Err(InvalidRecord));

    producer.transact(&[(FIRST, "{}")], Commit).await;

    assert_eq!(client.log(FIRST).await, ["{}", "COMMIT"]);
}
