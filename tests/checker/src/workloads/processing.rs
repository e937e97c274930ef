//! A processor filters, maps and re-keys a stream. Its output must be just what a plain loop over its input gives.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use flotilla_client::{Client, ConsumerOptions, Event, Message, ProducerOptions};
use flotilla_host::Instant;
use flotilla_proto::v1::{CreateProcessorRequest, CreateTopicRequest, ProcessorSpec};
use flotilla_record::partition_for_key;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::stage::{FOR_EVER, Stage};

const NAME: &str = "sifter";
const SOURCE: (&str, u32) = ("raw", 3);
const TARGET: (&str, u32) = ("sifted", 2);
const DEAD_LETTERS: (&str, u32) = ("unsiftable", 1);
const BURST_RECORDS: u64 = 6;
const BURST_INTERVAL: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// A run cannot end before two more looks.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// For each topic, partition and source partition, the keys and values in order.
type Streams = BTreeMap<(&'static str, u32, u32), Vec<(String, String)>>;

pub async fn run(stage: &Stage) {
    let (pulse, client) = (stage.pulse("the processor"), &stage.client);
    create(client).await;
    let (acknowledged, is_done) = (Cell::new(0), Cell::new(false));
    let writing = async {
        tokio::join!(write(stage, 0, &acknowledged), write(stage, 1, &acknowledged), write(stage, 2, &acknowledged));
        is_done.set(true);
    };
    let watching = async {
        loop {
            let (began, wanted, is_last) = (Instant::now(), acknowledged.get(), is_done.get());
            sleep(stage.rest(POLL_INTERVAL).min(MAX_POLL_INTERVAL)).await;
            while processed(client).await < Some(wanted) {
                sleep(POLL_INTERVAL).await;
            }
            pulse.beat(began);
            if is_last {
                break;
            }
        }
    };
    tokio::join!(writing, watching);
    assert_eq!(processed(client).await.unwrap_or(acknowledged.get()), acknowledged.get(), "the processor's counts");
    let (expected, found) = (plain_loop(client).await, outputs(client).await);
    assert!(expected.keys().eq(found.keys()), "the processor wrote {:?}", found.keys());
    for ((stream, expected), found) in expected.iter().zip(found.values()) {
        let same = expected.iter().zip(found).take_while(|(expected, found)| expected == found).count();
        assert_eq!(found.get(same), expected.get(same), "output {same} of {stream:?}");
    }
    stage.say(&format!("the processor's output matches its {} inputs", acknowledged.get()));
}

async fn create(client: &Client) {
    for (name, partitions) in [SOURCE, TARGET, DEAD_LETTERS] {
        let request = CreateTopicRequest { name: name.into(), partitions: Some(partitions), ..Default::default() };
        client.create_topic(request).await.unwrap();
    }
    let spec = ProcessorSpec {
        source: Some(SOURCE.0.into()),
        target: Some(TARGET.0.into()),
        dead_letter: Some(DEAD_LETTERS.0.into()),
        filter: Some("value.n % 3 != 0".into()),
        map: Some("{'from': value.from, 'twice': value.n * 2}".into()),
        key: Some("value.n % 7".into()),
        tombstones: None,
    };
    client.create_processor(CreateProcessorRequest { name: NAME.into(), spec: Some(spec) }).await.unwrap();
}

async fn write(stage: &Stage, partition: u32, acknowledged: &Cell<u64>) {
    let options = ProducerOptions { delivery_timeout: FOR_EVER, ..Default::default() };
    let producer = stage.client.producer(SOURCE.0, options).await.unwrap();
    for first in (0..).step_by(BURST_RECORDS as usize).take_while(|_| !stage.is_ending()) {
        for n in first..first + BURST_RECORDS {
            let value = json!({"from": partition, if n % 17 == 0 { "broken" } else { "n" }: n});
            drop(producer.send(Message::new(value.to_string()).partition(partition)).await.unwrap());
        }
        producer.flush().await.unwrap();
        acknowledged.set(acknowledged.get() + BURST_RECORDS);
        sleep(stage.rest(BURST_INTERVAL)).await;
    }
}

async fn processed(client: &Client) -> Option<u64> {
    let counts = client.describe_processor(NAME).await.ok()?.counts?;
    Some(counts.written + counts.filtered + counts.dead_lettered)
}

async fn plain_loop(client: &Client) -> Streams {
    let mut streams = Streams::new();
    for (from, key, text) in read(client, SOURCE.0).await {
        match serde_json::from_str::<Value>(&text).unwrap()["n"].as_u64() {
            None => streams.entry((DEAD_LETTERS.0, 0, from)).or_default().push((key, text)),
            Some(n) if n % 3 == 0 => {}
            Some(n) => {
                let (key, value) = ((n % 7).to_string(), json!({"from": from, "twice": n * 2}).to_string());
                let partition = partition_for_key(key.as_bytes(), TARGET.1);
                streams.entry((TARGET.0, partition, from)).or_default().push((key, value));
            }
        }
    }
    streams
}

async fn outputs(client: &Client) -> Streams {
    let mut streams = Streams::new();
    for topic in [TARGET.0, DEAD_LETTERS.0] {
        for (partition, key, text) in read(client, topic).await {
            let from = serde_json::from_str::<Value>(&text).unwrap()["from"].as_u64().unwrap() as u32;
            streams.entry((topic, partition, from)).or_default().push((key, text));
        }
    }
    streams
}

/// Each record's partition, key and value.
async fn read(client: &Client, topic: &str) -> Vec<(u32, String, String)> {
    let options = ConsumerOptions { until_end: true, ..Default::default() };
    let (mut consumer, mut records) = (client.consumer(topic, options).await.unwrap(), Vec::new());
    let text = |bytes: Option<bytes::Bytes>| String::from_utf8(bytes.unwrap_or_default().into()).unwrap();
    while let Some(Event::Record(it)) = consumer.next().await.unwrap() {
        records.push((it.partition, text(it.record.key), text(it.record.value)));
    }
    records
}
