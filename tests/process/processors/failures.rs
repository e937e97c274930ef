//! Records that have no output.

use flotilla_proto::v1::{ProcessorState, ProduceRequest, processor_partition::Hold, trim_partition_request::Before};

use super::*;
use crate::{
    harness::{record, values},
    models::{JSON, set_schema},
};

#[tokio::test]
async fn a_record_that_fails_goes_to_the_dead_letter_topic_with_its_cause() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("in", 1).await;
    cluster.create_topic("dead", 1).await;
    cluster.create_topic_on("out", &[1], &[("max.message.bytes", "2000")]).await;
    set_schema(&cluster, "out --type json", JSON).await.success();
    let (large, costly) = (json!({"id": 1, "l": [], "name": "x".repeat(3000)}), json!({"id": 1, "l": vec![0; 2000]}));
    let bad = [
        ("plain".to_owned(), "the value is not JSON"),
        (json!({"id": 1}).to_string(), r#"filter: there is no field "l""#),
        (json!({"id": "x", "l": []}).to_string(), r#"does not fit the model of topic out: field "id""#),
        (large.to_string(), "too large"),
        (costly.to_string(), "steps"),
    ];
    let good = || record(r#"{"id": 1, "l": []}"#);
    let tombstone = Record { key: Some("gone".into()), ..Default::default() };
    let records = bad.iter().map(|(value, _)| keyed("k", value.clone())).chain([tombstone, good()]);
    cluster.any().produce("in", [good()].into_iter().chain(records)).await.unwrap();
    let filter = "value.l.all(a, value.l.all(b, a == b))";
    processor(&cluster, "create p --from in --to out --dead-letter dead --filter", &[filter]).await.success();

    assert_eq!(drained(&cluster, "p").await, ProcessorCounts { written: 3, dead_lettered: 5, ..Default::default() });
    let written = cluster.any().read("out", 0).await.unwrap();
    assert_eq!(Vec::from_iter(written.iter().map(|it| it.value.is_some())), [true, false, true]);
    let letters = cluster.any().read("dead", 0).await.unwrap();
    assert_eq!(values(&letters), bad.clone().map(|(value, _)| value));
    for ((offset, letter), (_, cause)) in (1..).zip(&letters).zip(bad) {
        let header = |it: &flotilla_proto::v1::Header| format!("{}={}", it.name, String::from_utf8_lossy(it.value()));
        let headers = Vec::from_iter(letter.headers.iter().map(header)).join(" ");
        let origin = format!("flotilla.topic=in flotilla.partition=0 flotilla.offset={offset} flotilla.processor=p");
        assert!(headers.starts_with(&format!("{origin} flotilla.error=")) && headers.contains(cause), "{headers}");
    }
    let described = processor(&cluster, "describe p", &[]).await.success();
    assert!(described.contains("at offset 5 of partition 0: filter: it takes over"), "{described}");
}

#[tokio::test]
async fn with_no_dead_letter_topic_only_that_partition_pauses() {
    let mut cluster = Cluster::start(1).await;
    for (topic, partitions) in [("in", 2), ("out", 1), ("dead", 1)] {
        cluster.create_topic(topic, partitions).await;
    }
    let grpc = cluster.any();
    let produce = async |partition, values: &[&'static str]| {
        let records = values.iter().map(|value| record(*value)).collect();
        let request = ProduceRequest { topic: "in".into(), records, partition: Some(partition), ..Default::default() };
        eventually("it is stored", async || grpc.records().produce(request.clone()).await).await;
    };
    produce(0, &[r#"{"n": 1}"#, "{}", r#"{"n": 2}"#, "first", "second", r#"{"n": 3}"#]).await;
    processor(&cluster, "create p --from in --to out --filter value.n>0", &[]).await.success();
    let paused_at = async |cluster: &Cluster, offset| {
        let is_there = |it: &Processor| {
            it.partitions[0].position == Some(offset) && it.last_error.as_ref().is_some_and(|it| it.offset == offset)
        };
        once(cluster, "p", is_there).await
    };
    let paused = paused_at(&cluster, 1).await;
    assert_eq!((paused.state(), paused.lag), (ProcessorState::Blocked, Some(5)));
    assert!(matches!(&paused.partitions[0].hold, Some(Hold::Paused(why)) if why.contains(r#"no field "n""#)));

    cluster.restart_all().await;
    paused_at(&cluster, 1).await;
    produce(1, &[r#"{"n": 9}"#]).await;
    once(&cluster, "p", |it| it.partitions[1].position == Some(1)).await;
    assert!(processor(&cluster, "describe p", &[]).await.success().contains("paused: filter: there is no field"));

    processor(&cluster, "update p --filter has(value.n)", &[]).await.success();
    paused_at(&cluster, 3).await;
    cluster.any().trim("in", Before::Offset(4)).await.unwrap();
    paused_at(&cluster, 4).await;
    set_schema(&cluster, "dead --type json", JSON).await.success();
    processor(&cluster, "update p --dead-letter dead", &[]).await.success();
    once(&cluster, "p", |it| it.reason().contains("the dead-letter topic refuses it")).await;
    cluster.cli("schema remove dead").run().await.success();
    assert_eq!(drained(&cluster, "p").await, ProcessorCounts { written: 4, filtered: 1, dead_lettered: 1, missed: 1 });
    assert_eq!(read_numbers(&cluster, "out", 0).await, [1, 9, 2, 3]);
}
