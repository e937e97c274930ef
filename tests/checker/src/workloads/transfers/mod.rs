//! Tellers make transfers between accounts, in Kafka's transactions, while auditors read what is committed.
//!
//! It speaks the protocol itself, since no stock client can be made to delay a request or to go on once it is fenced.

mod auditor;
mod producer;
mod router;
mod teller;

use std::time::Duration;

use flotilla_base::FeatureLevel;
use flotilla_client::{ConsumerOptions, Event as Consumed};
use flotilla_host::Instant;
use flotilla_proto::v1::CreateTopicRequest;
use futures::future::join_all;
use tokio::time::sleep;

use self::{auditor::Auditor, producer::Protocol};
use crate::{
    history::Event,
    stage::Stage,
    transfer::{Step, Transfer},
};

const TOPIC: &str = "accounts";
const ACCOUNTS: u32 = 3;
/// It has the tellers' positions.
const GROUP: &str = "tellers";
/// There is a teller for each.
const PROTOCOLS: [Protocol; 2] = [Protocol::Old, Protocol::Version2];
const LEVEL_INTERVAL: Duration = Duration::from_millis(300);

const FOLLOWER: &str = "the Kafka reader that followed";
const LATECOMER: &str = "the Kafka reader that came afterwards";
const RUST_CLIENT: &str = "the Rust client";

pub async fn run(stage: &Stage) {
    let tellers = PROTOCOLS.map(|protocol| stage.pulse(format!("transfers in protocol {protocol:?}")));
    let accounts = Vec::from_iter((0..ACCOUNTS).map(|it| stage.pulse(format!("the stable offset of account {it}"))));
    let topic = CreateTopicRequest { name: TOPIC.into(), partitions: Some(ACCOUNTS), ..Default::default() };
    stage.client.create_topic(topic).await.unwrap();
    while !has_transactions(stage).await {
        if stage.is_ending() {
            return;
        }
        tellers.iter().chain(&accounts).for_each(|pulse| pulse.beat(Instant::now()));
        sleep(LEVEL_INTERVAL).await;
    }
    let mut auditors = Vec::from_iter((0..ACCOUNTS).map(|account| Auditor::new(stage, FOLLOWER, account)));
    let work = |(teller, pulse): (u32, _)| teller::run(stage, teller, PROTOCOLS[teller as usize], pulse);
    tokio::select! {
        _ = join_all((0..).zip(&tellers).map(work)) => {}
        _ = join_all(auditors.iter_mut().zip(&accounts).map(|(auditor, pulse)| auditor.follow(pulse))) => {
            unreachable!("auditors follow for ever")
        }
    }
    let ends = join_all(auditors.iter_mut().map(Auditor::close)).await;
    join_all((0..).zip(ends).map(async |(account, end)| Auditor::new(stage, LATECOMER, account).read_to(end).await))
        .await;
    read_over_grpc(stage).await;
    note(stage, Step::Audited(&[FOLLOWER, LATECOMER, RUST_CLIENT]));
    let (begun, committed) = stage.checker().transfers();
    stage.say(&format!("{committed} of {begun} transfers have committed"));
}

/// In an upgrade, that is so only once every node knows that the level has been raised.
async fn has_transactions(stage: &Stage) -> bool {
    let members = stage.members.borrow().clone();
    let views = join_all(members.into_iter().map(|node| stage.describe_cluster(node))).await;
    views.into_iter().all(|view| view.is_some_and(|it| it.feature_level >= Some(FeatureLevel::V2.0)))
}

async fn read_over_grpc(stage: &Stage) {
    let options = ConsumerOptions { until_end: true, ..Default::default() };
    let mut consumer = stage.client.consumer(TOPIC, options).await.unwrap();
    while let Some(event) = consumer.next().await.unwrap() {
        if let Consumed::Record(it) = event {
            let found = Transfer::of(&it.record.value.unwrap_or_default());
            note(stage, Step::Read { reader: RUST_CLIENT, account: it.partition, offset: it.offset, found });
        }
    }
}

fn note(stage: &Stage, step: Step) {
    stage.note(Event::Transfers(step));
}
