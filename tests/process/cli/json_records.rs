//! Records as lines of JSON: copying a topic, and reading what other programs write.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use flotilla_proto::v1::{Header, Record, StoredRecord};
use flotilla_record::partition_for_key;

use super::{node_with_topic, shell};
use crate::{
    harness::{Cluster, keyed},
    models::set_schema,
};

const BIG_NUMBERS: &str = r#"{"id":31415926535897932384, "amount":98765432109876.543211,"z":1E400,"a":-0.0,"z":1.10}"#;
const CUT_EMOJI: &str = r#"{"keep":true,"text":"see you \ud83d"}"#;

async fn copy(cluster: &Cluster, from: &str, to: &str) {
    let script = format!("flotilla consume {from} --until-end --format json | flotilla produce {to} --format json");
    shell(&cluster.bootstrap(), &script).run().await.success();
}

/// Every record with its partition, and with its offset taken out.
async fn records(cluster: &Cluster, topic: &str, partitions: u32) -> Vec<(u32, StoredRecord)> {
    let mut all = Vec::new();
    for partition in 0..partitions {
        let stored = cluster.any().read(topic, partition).await.unwrap();
        all.extend(stored.into_iter().map(|record| (partition, StoredRecord { offset: 0, ..record })));
    }
    all
}

fn header(name: &str, value: Option<&'static [u8]>) -> Header {
    Header { name: name.into(), value: value.map(Bytes::from) }
}

#[tokio::test]
async fn a_copy_into_another_number_of_partitions_is_exact_and_goes_by_key() {
    let cluster = node_with_topic(3).await;
    let values: [Option<&'static [u8]>; 6] = [
        None,
        Some(b""),
        Some(b"null"),
        Some(b"\xff\0\r\n"),
        Some(br#"{"base64":"AA=="}"#),
        Some(BIG_NUMBERS.as_bytes()),
    ];
    let times = [0, 1_772_366_400, 1_772_366_400_000, 1_772_366_400_000_000, 5];
    let record = |number: usize| Record {
        key: Some(vec![0xff; number % 40].into()),
        value: values[number % 6].map(Bytes::from),
        headers: vec![header("h", None), header("h", Some(b"")), header("", Some(b"\x80")), header("h", Some(b"1"))],
        timestamp_ms: Some(times[number % 5]),
    };
    cluster.any().alter("t", &[("retention.ms", "-1")]).await;
    cluster.any().produce("t", (0..120).map(record)).await.unwrap();
    // Another client may choose partitions in its own way.
    let elsewhere = (partition_for_key(b"odd", 3) + 1) % 3;
    cluster.cli(&format!("produce t --key-separator : --partition {elsewhere}")).stdin("odd:1").run().await.success();
    let original = records(&cluster, "t", 3).await;
    let by_key = |records: &[(u32, StoredRecord)]| {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        records.iter().for_each(|(_, record)| keys.entry(record.key.clone()).or_default().push(record.clone()));
        keys
    };

    for partitions in [2, 3, 8] {
        let topic = format!("copy-{partitions}");
        cluster
            .cli(&format!("topic create {topic} --partitions {partitions} --retention forever"))
            .run()
            .await
            .success();
        copy(&cluster, "t", &topic).await;
        let copied = records(&cluster, &topic, partitions).await;
        assert_eq!(by_key(&copied), by_key(&original), "{topic}");
        if partitions == 3 {
            assert_eq!(copied, original);
        } else {
            assert!(
                copied.iter().all(|(partition, it)| *partition == partition_for_key(it.key(), partitions)),
                "{topic}"
            );
        }
    }
}

#[tokio::test]
async fn a_time_in_another_unit_is_refused_and_an_early_one_can_be_written() {
    let cluster = node_with_topic(1).await;
    let produce = async |time: &str| {
        cluster.cli("produce t --format json").stdin(format!(r#"{{"value":"x","timestamp":{time}}}"#)).run().await
    };
    for (time, unit) in [
        ("1772366400", "like seconds"),
        ("1772366400.0", "like seconds"),
        (r#""1772366400""#, "like seconds"),
        ("1772366400000000", "like microseconds"),
        ("1772366400000000000", "like nanoseconds"),
    ] {
        produce(time).await.failure(1, &["line 1", unit, "write 1772366400000 for 2026-03-01T12:00:00Z"]);
    }
    produce(r#""1970-01-21T12:19:26.4Z""#).await.success();
    let stored = cluster.any().read("t", 0).await.unwrap();
    assert_eq!(Vec::from_iter(stored.iter().map(|record| record.timestamp_ms)), [1_772_366_400]);
}

#[tokio::test]
async fn a_value_that_is_json_is_stored_with_its_own_bytes() {
    let cluster = node_with_topic(1).await;
    let values = [r#"{"id":1}"#, BIG_NUMBERS, CUT_EMOJI, "[1, 2]", "1.50", "true", r#"{"base64":"AA==","id":1}"#];
    let lines =
        String::from_iter(values.map(|value| format!("{{\"key\": 12345678901234567890123, \"value\": {value} }}\n")));
    cluster.cli("produce t --format json").stdin(lines).run().await.success();
    assert_eq!(cluster.any().read_values("t").await, values);
    assert_eq!(cluster.any().read("t", 0).await.unwrap()[0].key(), b"12345678901234567890123");
}

#[tokio::test]
async fn what_kcat_prints_is_stored() {
    let cluster = node_with_topic(4).await;
    cluster.create_topic("copy", 7).await;
    let headers = vec![header("h", Some(b"1")), header("h", None), header("b", Some(b"\xfe"))];
    let binary = Record { headers, ..keyed(&b"\xff"[..], &b"\0\x80\"\n"[..]) };
    let others = (0..10).map(|number| keyed(format!("k{number}"), format!("é{number}")));
    cluster.any().produce("t", others.chain([binary, Record { value: None, ..keyed("gone", "") }])).await.unwrap();

    let script = "kcat -q -b $FLOTILLA_BOOTSTRAP_SERVER -t t -C -e -J | flotilla produce copy --format json";
    shell(&cluster.bootstrap(), script).run().await.success();

    let (original, copied) = (records(&cluster, "t", 4).await, records(&cluster, "copy", 7).await);
    let contents =
        |records: &[(u32, StoredRecord)]| BTreeSet::from_iter(records.iter().map(|(_, it)| format!("{it:?}")));
    assert_eq!(contents(&copied), contents(&original));
    assert!(copied.iter().all(|(partition, record)| *partition == partition_for_key(record.key(), 7)));
}

#[tokio::test]
async fn decoding_a_json_value_changes_nothing_in_it() {
    let cluster = Cluster::start(1).await;
    let values = [
        r#"{"z":31415926535897932384, "a":98765432109876.543211,"e":1E2}"#,
        r#""text""#,
        "null",
        r#"{"base64":"AA=="}"#,
    ];
    for topic in ["t", "copy"] {
        cluster.create_topic(topic, 1).await;
    }
    cluster.any().append("t", CUT_EMOJI).await.unwrap();
    for topic in ["t", "copy"] {
        set_schema(&cluster, &format!("{topic} --type json"), "{}").await.success();
    }
    cluster.cli("produce t").stdin(values.join("\n")).run().await.success();
    cluster.any().append("t", "[\r\n1\n]\n").await.unwrap();

    let decoded = cluster.cli("consume t --until-end --decode").run().await;
    assert_eq!(decoded.success(), format!("{CUT_EMOJI}\n{}\n[1]\n", values.join("\n")));
    copy(&cluster, "t --decode --offset 1 --max 4", "copy --encode").await;
    assert_eq!(cluster.any().read_values("copy").await, values);
}
