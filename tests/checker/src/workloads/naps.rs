//! Writes so seldom to each partition of a topic that its replicas fall asleep in between, and asks for its end meanwhile.

use std::time::Duration;

use flotilla_client::{ConsumerOptions, Event, Message, ProducerOptions};
use flotilla_host::Instant;
use flotilla_proto::v1::{CreateTopicRequest, ListOffsetsRequest, records_client::RecordsClient};
use rand::prelude::*;
use tokio::time::{sleep, timeout};

use crate::{
    checker::Violation::Doubled,
    stage::{FOR_EVER, Stage},
};

const TOPIC: &str = "naps";
const PARTITIONS: usize = 6;
/// A replica falls asleep after half a second, so some writes meet one just as it does.
const MAX_PAUSE: Duration = Duration::from_millis(1200);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(700);

pub async fn run(stage: &Stage) {
    let (pulse, mut dice, mut ends) = (stage.pulse("naps"), StdRng::seed_from_u64(0), [0; PARTITIONS]);
    let topic = CreateTopicRequest { name: TOPIC.into(), partitions: Some(PARTITIONS as u32), ..Default::default() };
    stage.client.create_topic(topic).await.unwrap();
    let options = ProducerOptions { delivery_timeout: FOR_EVER, ..Default::default() };
    let producer = stage.client.producer(TOPIC, options).await.unwrap();
    while !stage.is_ending() {
        let (began, partition) = (Instant::now(), dice.random_range(0..PARTITIONS));
        let message = Message::new(ends[partition].to_string()).partition(partition as u32);
        let (stored, offset) = (producer.send(message).await.unwrap().await.unwrap().offset, ends[partition]);
        // In the checker's words, since this may see the fault before the checker does.
        assert!(stored <= offset, "violation {Doubled:?}, in {TOPIC}:\n    record {offset} is at offset {stored}");
        assert_eq!(stored, offset, "violation Lost: partition {partition} of {TOPIC} has lost a record");
        ends[partition] += 1;
        pulse.beat(began);
        sleep(MAX_PAUSE.mul_f64(dice.random())).await;
        let node = *stage.members.borrow().iter().choose(&mut dice).unwrap();
        check_ends(stage, node, &ends).await;
    }
    check_records(stage, ends).await;
}

/// A node need not answer. If it does, it must know of every acknowledged record.
async fn check_ends(stage: &Stage, node: u32, ends: &[u64]) {
    let request = ListOffsetsRequest { topic: TOPIC.into(), ..Default::default() };
    let mut client = RecordsClient::new(stage.channel(node));
    if let Ok(Ok(answer)) = timeout(ANSWER_TIMEOUT, client.list_offsets(request)).await {
        let answered = Vec::from_iter(answer.get_ref().offsets.iter().map(|it| it.end_offset));
        assert_eq!(answered, ends, "violation EndWentBack: node {node} gives other ends of {TOPIC}");
    }
}

async fn check_records(stage: &Stage, ends: [u64; PARTITIONS]) {
    let options = ConsumerOptions { until_end: true, ..Default::default() };
    let (mut consumer, mut read) = (stage.client.consumer(TOPIC, options).await.unwrap(), [0; PARTITIONS]);
    while let Some(event) = consumer.next().await.unwrap() {
        if let Event::Record(consumed) = event {
            let next = &mut read[consumed.partition as usize];
            assert_eq!((consumed.offset, consumed.record.value), (*next, Some(next.to_string().into())));
            *next += 1;
        }
    }
    assert_eq!(read, ends, "violation Lost: records of {TOPIC}");
}
