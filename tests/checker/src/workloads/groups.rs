//! A group for each protocol, whose members commit what they read.

use std::{collections::BTreeMap, time::Duration};

use flotilla_client::{GroupEvent, GroupOptions};
use flotilla_host::Instant;
use futures::future::join_all;
use tokio::time::timeout_at;

use crate::{
    history::Event,
    kafka::{Outcome, Report, Role},
    record::{Id, TOPIC},
    stage::Stage,
};

/// Kafka's groups are named after their `group.protocol`.
pub const GROUPS: [&str; 3] = ["grpc", "classic", "consumer"];
const MEMBERS: usize = 2;
const COMMIT_INTERVAL: Duration = Duration::from_millis(250);

pub async fn run(stage: &Stage) {
    let member =
        async |group| if group == "grpc" { over_grpc(stage, group).await } else { over_kafka(stage, group).await };
    join_all(GROUPS.repeat(MEMBERS).into_iter().map(member)).await;
}

async fn over_grpc(stage: &Stage, group: &'static str) {
    let pulse = stage.pulse(format!("commits of group {group}"));
    let mut consumer = stage.client.subscribe(TOPIC, group, GroupOptions::default()).await.unwrap();
    loop {
        let (began, mut latest) = (Instant::now(), BTreeMap::new());
        while let Ok(event) = timeout_at(began + stage.rest(COMMIT_INTERVAL), consumer.next()).await {
            if let Some(GroupEvent::Record { consumed, receipt, .. }) = event.unwrap() {
                let (partition, offset) = (consumed.partition, consumed.offset);
                let found = Id::of(&consumed.record.value.unwrap_or_default());
                stage.note(Event::Read { group, partition, offset, found });
                latest.insert(partition, (offset, receipt));
            }
        }
        consumer.acknowledge_all(latest.values().map(|(_, receipt)| *receipt));
        // A final error comes again from `next`.
        if consumer.flush().await.is_ok() {
            for (partition, (offset, _)) in latest {
                stage.note(Event::Committed { group, partition, offset: offset + 1 });
                pulse.beat(began);
            }
        }
    }
}

async fn over_kafka(stage: &Stage, group: &'static str) {
    let pulse = stage.pulse(format!("commits of group {group}"));
    let (mut member, mut last_read) =
        (stage.setup.surroundings.start_kafka_client(Role::Member(group)), Instant::now());
    loop {
        let Report { outcome, partition, offset } = member.next().await;
        match outcome {
            Outcome::Read(found) => {
                stage.note(Event::Read { group, partition, offset, found });
                last_read = Instant::now();
            }
            Outcome::Committed => {
                stage.note(Event::Committed { group, partition, offset });
                pulse.beat(last_read);
            }
            Outcome::Doubtful if stage.has_first_release.get() => {
                stage.note(Event::CommitInDoubt { group, partition, offset });
            }
            Outcome::Doubtful | Outcome::Stored(_) => {}
        }
    }
}
