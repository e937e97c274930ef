//! Creates, fills, trims, alters and deletes topics, and checks that each change that was acknowledged has lasted.
//!
//! An attempt that the client gave up on may still take effect, long after its retry did. So no name is used twice,
//! and no change that is checked undoes another.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use flotilla_client::{Client, ConsumerOptions, Event, Message, ProducerOptions};
use flotilla_host::Instant;
use flotilla_proto::v1::{AlterTopicRequest, CreateTopicRequest, TrimPartitionRequest, trim_partition_request::Before};
use tokio::time::sleep;

use crate::{
    checker::Violation::Doubled,
    record::TOPIC,
    stage::{FOR_EVER, Pulse, Stage},
    wait::eventually,
};

/// A topic lives through several faults before it is checked and deleted.
const LIVE_TOPICS: u32 = 6;
const INTERVAL: Duration = Duration::from_millis(400);
const MAX_INTERVAL: Duration = Duration::from_millis(2500);
const RECORDS: u64 = 6;
/// A replica that is refilled after this needs a snapshot.
const TRIMMED_RECORDS: u64 = 4;
const RETENTION: (&str, &str) = ("retention.bytes", "123456789");

struct Made {
    name: String,
    id: String,
}

struct Admin<'a> {
    stage: &'a Stage,
    pulse: Pulse<'a>,
}

pub async fn run(stage: &Stage) {
    let (admin, client) = (Admin { stage, pulse: stage.pulse("admin changes") }, &stage.client);
    let (mut live, mut deleted) = (VecDeque::new(), BTreeSet::new());
    for number in (0..).take_while(|_| !stage.is_ending()) {
        live.push_back(admin.make(format!("scratch-{number}")).await);
        admin.change_replication_factor(number).await;
        if live.len() as u32 > LIVE_TOPICS.div_ceil(stage.setup.slowdown) {
            let oldest = live.pop_front().unwrap();
            check(client, &oldest).await;
            admin.change(&format!("delete {}", oldest.name), || client.delete_topic(&oldest.name)).await;
            deleted.insert(oldest.id);
        }
    }
    for topic in &live {
        check(client, topic).await;
    }
    let undead = client.list_topics().await.unwrap().into_iter().find(|topic| deleted.contains(&topic.id));
    assert_eq!(undead, None, "a deleted topic has come back");
}

impl Admin<'_> {
    async fn make(&self, name: String) -> Made {
        let client = &self.stage.client;
        let create = CreateTopicRequest { name: name.clone(), ..Default::default() };
        let id = self.change(&format!("create {name}"), || client.create_topic(create.clone())).await.id;

        let options = ProducerOptions { delivery_timeout: FOR_EVER, ..Default::default() };
        let producer = client.producer(&name, options).await.unwrap();
        for offset in 0..RECORDS {
            let stored = producer.send(Message::new(offset.to_string())).await.unwrap().await.unwrap().offset;
            // In the checker's words, since this may see the fault before the checker does.
            assert!(stored <= offset, "violation {Doubled:?}, in {name}:\n    record {offset} is at offset {stored}");
            assert_eq!(stored, offset, "{name} has lost a record");
        }
        let before = Some(Before::Offset(TRIMMED_RECORDS));
        let trim = || client.trim_partition(TrimPartitionRequest { topic: name.clone(), partition: 0, before });
        assert_eq!(self.change(&format!("trim {name}"), trim).await, TRIMMED_RECORDS);

        let set = [(RETENTION.0.into(), RETENTION.1.into())].into();
        let alter = AlterTopicRequest { name: name.clone(), partitions: Some(2), set, ..Default::default() };
        self.change(&format!("alter {name}"), || client.alter_topic(alter.clone())).await;
        Made { name, id }
    }

    /// Of the topic under load, and never below three, so that it outlives a wiped disk.
    async fn change_replication_factor(&self, turn: usize) {
        let factors = Vec::from_iter((3..=self.stage.setup.min_nodes).rev());
        if factors.len() > 1 {
            let factor = factors[turn % factors.len()];
            let alter =
                AlterTopicRequest { name: TOPIC.into(), replication_factor: Some(factor), ..Default::default() };
            self.change(&format!("give {TOPIC} {factor} replicas"), || self.stage.client.alter_topic(alter.clone()))
                .await;
        }
    }

    async fn change<T, F: Future<Output = flotilla_client::Result<T>>>(&self, what: &str, call: impl Fn() -> F) -> T {
        sleep(self.stage.rest(INTERVAL).min(MAX_INTERVAL)).await;
        while self.stage.awaits_health() {
            sleep(INTERVAL).await;
        }
        let began = Instant::now();
        let answer = loop {
            match call().await {
                // After a forced recovery, until the lost nodes have been replaced.
                Err(error) if error.to_string().contains("nodes, and the cluster has") => sleep(INTERVAL).await,
                answer => break answer.unwrap_or_else(|error| panic!("could not {what}: {error}")),
            }
        };
        self.stage.remark(&format!("it took {:.1?} to {what}", began.elapsed()));
        self.pulse.beat(began);
        answer
    }
}

/// A node describes a topic from its own copy of the metadata, which may be behind for as long as a fault lasts.
async fn check(client: &Client, Made { name, id }: &Made) {
    eventually(&format!("{name} is as it was left"), async || {
        let topic = client.describe_topic(name).await.unwrap();
        let is_set = topic.settings.iter().any(|setting| (&*setting.name, &*setting.value) == RETENTION);
        if topic.id == *id && topic.partitions.len() == 2 && is_set { Ok(()) } else { Err(topic) }
    })
    .await;
    let options = ConsumerOptions { partitions: vec![0], until_end: true, ..Default::default() };
    let (mut consumer, mut kept) = (client.consumer(name, options).await.unwrap(), Vec::new());
    while let Some(Event::Record(consumed)) = consumer.next().await.unwrap() {
        kept.push((consumed.offset, consumed.record.value.unwrap()));
    }
    let expected = (TRIMMED_RECORDS..RECORDS).map(|offset| (offset, offset.to_string().into()));
    assert_eq!(kept, Vec::from_iter(expected), "the records of {name}");
}
