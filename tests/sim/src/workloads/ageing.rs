//! Retention and compaction take nothing before its time, whatever the nodes' clocks say, and go on taking what is due.

use std::{collections::BTreeMap, time::Duration};

use flotilla_checker::{stage::Stage, wait::eventually};
use flotilla_client::Message;
use flotilla_proto::v1::ListOffsetsRequest;
use tokio::time::sleep;

use super::{create, number_in, read_all};
use crate::world::{self, chance, roll};

const EXPIRING: &str = "fleeting";
const COMPACTED: &str = "latest";
const RETENTION: Duration = Duration::from_secs(8);
const TOMBSTONE_RETENTION: Duration = Duration::from_secs(5);
/// Clocks that are this close count as agreeing, and drifting ones may all run a little fast.
const TOLERANCE: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_millis(60);
const KEYS: u8 = 5;

pub async fn expire(stage: &Stage) {
    let pulse = stage.pulse("the expiring topic");
    let producer = create(stage, EXPIRING, 1, &[("retention.ms", &RETENTION.as_millis().to_string())]).await;
    let mut sent_at = Vec::new();
    let check = async |sent_at: &[Duration]| {
        let request = ListOffsetsRequest { topic: EXPIRING.into(), partitions: vec![0], ..Default::default() };
        let start = stage.client.list_offsets(request).await.unwrap()[0].start_offset as usize;
        if let Some(age) = start.checked_sub(1).map(|last| world::now() - sent_at[last]) {
            assert!(age + TOLERANCE >= RETENTION, "violation DeletedEarly: a record is gone after {age:?}");
        }
        start
    };
    while !stage.is_ending() {
        let began = flotilla_host::now();
        sent_at.push(world::now());
        producer.send(Message::new("passing")).await.unwrap().await.unwrap();
        check(&sent_at).await;
        pulse.beat(began);
        sleep(stage.rest(INTERVAL)).await;
    }
    sleep(RETENTION / 2).await;
    let due = sent_at.partition_point(|sent| *sent + RETENTION < world::now());
    eventually("retention has caught up", async || check(&sent_at).await >= due).await;
}

pub async fn compact(stage: &Stage) {
    let pulse = stage.pulse("the compacted topic");
    let kept_ms = TOMBSTONE_RETENTION.as_millis().to_string();
    let settings =
        [("cleanup.policy", "compact"), ("delete.retention.ms", &kept_ms), ("min.cleanable.dirty.ratio", "0")];
    let producer = create(stage, COMPACTED, 1, &settings).await;
    let mut latest = BTreeMap::new();
    for number in (0..).take_while(|_| !stage.is_ending()) {
        let (began, key, value) = (flotilla_host::now(), roll(0..KEYS), chance(0.9).then_some(number));
        let mut message = Message::new(format!("{number:<2000}")).key(vec![key]);
        message.value.take_if(|_| value.is_none());
        latest.insert(key, (value, world::now()));
        producer.send(message).await.unwrap().await.unwrap();
        if value.is_none() && chance(0.2) {
            sleep(TOMBSTONE_RETENTION - TOLERANCE - Duration::from_millis(300)).await;
            check_latest(stage, &latest).await;
        }
        pulse.beat(began);
        sleep(stage.rest(INTERVAL)).await;
    }
    let values = latest.values().filter(|(value, _)| value.is_some()).count();
    let is_compacted = async || {
        sleep(Duration::from_millis(500)).await;
        check_latest(stage, &latest).await == values
    };
    eventually("compaction has left only the latest values", is_compacted).await;
}

/// Compares the topic with each key's latest value and the time of its sending, and returns the number of records.
async fn check_latest(stage: &Stage, latest: &BTreeMap<u8, (Option<u64>, Duration)>) -> usize {
    let records = loop {
        let (began, records) = (world::now(), read_all(stage, COMPACTED).await);
        // A reader that a fault holds up for longer is not promised the tombstones of the values that it has read.
        if world::now() - began + TOLERANCE < TOMBSTONE_RETENTION {
            break records;
        }
    };
    let found = BTreeMap::from_iter(records.iter().map(|it| (it.record.key.as_ref().unwrap()[0], number_in(it))));
    for (key, (value, sent_at)) in latest {
        let (found, age) = (found.get(key), world::now() - *sent_at);
        assert_eq!(found.copied().flatten(), *value, "violation Lost: the latest value of key {key}");
        let is_due = age + TOLERANCE >= TOMBSTONE_RETENTION;
        assert!(found.is_some() || is_due, "violation DeletedEarly: a tombstone is gone after {age:?}");
    }
    records.len()
}
