//! The workload that makes the history: producers, groups and observers on one topic.

use std::time::Duration;

use flotilla_client::{ConsumerOptions, Event as Consumed};
use tokio::time::{sleep, timeout};

use super::{
    groups::{self, GROUPS},
    marks, producers,
};
use crate::{
    history::{Event, Records},
    record::{Id, PARTITIONS, TOPIC},
    stage::Stage,
    wait::PATIENCE,
};

pub async fn run(stage: &Stage) {
    let writing = async {
        producers::run(stage).await;
        // The checker says what a group lacks, if that does not come.
        let _ = timeout(PATIENCE, wait_for_groups(stage)).await;
    };
    tokio::select! {
        () = writing => {}
        _ = groups::run(stage) => unreachable!("groups read for ever"),
        _ = marks::run(stage) => unreachable!("marks are watched for ever"),
    }
    for partition in 0..PARTITIONS {
        stage.note(Event::Log { partition, records: read(stage, partition).await });
    }
}

async fn wait_for_groups(stage: &Stage) {
    while GROUPS.iter().any(|group| stage.checker().read_by(group) < stage.checker().acknowledged()) {
        sleep(Duration::from_millis(100)).await;
    }
}

async fn read(stage: &Stage, partition: u32) -> Records {
    let options = ConsumerOptions { partitions: vec![partition], until_end: true, ..Default::default() };
    let (mut consumer, mut records) = (stage.client.consumer(TOPIC, options).await.unwrap(), Records::new());
    while let Some(event) = consumer.next().await.unwrap() {
        // Missed records show as a gap.
        if let Consumed::Record(consumed) = event {
            records.push((consumed.offset, Id::of(&consumed.record.value.unwrap_or_default())));
        }
    }
    records
}
