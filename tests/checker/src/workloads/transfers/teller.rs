//! A teller carries out its orders one by one, each exactly once, and ends its transactions in every way that it can.
//!
//! Its orders are the offsets of one partition of the topic under load. Each transfer takes the money on from the account
//! that the last one paid, so a write that was held back finds the next transaction open in its partition.

use std::time::Duration;

use flotilla_host::{self as host, Instant};
use kafka_protocol::messages::{GroupId, OffsetFetchRequest, TopicName, offset_fetch_request::OffsetFetchRequestTopic};
use tokio::time::sleep;

use self::Plan::*;
use super::{
    ACCOUNTS, GROUP, note,
    producer::{
        Answer,
        Delivery::{self, *},
        Producer, Protocol,
    },
    router::{Fenced, Router, To},
};
use crate::{
    kafka::brokers::{back_off, is_success},
    record,
    stage::{Pulse, Stage},
    transfer::{Step, Transfer},
    wait::{PATIENCE, promptly},
};

/// However busy the machine is, a teller can commit within this. It is its stand-ins that time out.
const TIMEOUT: Duration = PATIENCE;
/// A teller rests for up to this long after each step, so that faults mostly find its transaction open.
const PAUSE: Duration = Duration::from_millis(150);
const MAX_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Plan {
    Commit,
    Abort,
    /// A stand-in tries to commit, under an id of its own and with a time-out that it may well miss.
    Race,
    /// Such a stand-in writes, and is never heard of again.
    Abandon,
    /// A successor takes the id, and then the old producer tries to commit.
    Replace,
}

/// Each with the delivery of its second posting and of its EndTxn.
const PLANS: [(Plan, Delivery, Delivery); 10] = [
    (Commit, Prompt, Prompt),
    (Commit, Prompt, Retried),
    (Commit, Retried, Prompt),
    (Abort, Prompt, Prompt),
    (Abort, Prompt, Retried),
    (Abort, Prompt, Retried),
    (Abort, GivenUp, Prompt),
    (Race, Prompt, Prompt),
    (Abandon, Prompt, Prompt),
    (Replace, Prompt, Prompt),
];

struct Teller<'a> {
    stage: &'a Stage,
    number: u32,
    protocol: Protocol,
    producer: Producer,
    /// For the questions about its position.
    router: Router,
}

pub async fn run(stage: &Stage, number: u32, protocol: Protocol, pulse: &Pulse<'_>) {
    let producer = Producer::start(stage, format!("teller-{number}"), protocol, TIMEOUT).await;
    let mut teller = Teller { stage, number, protocol, producer, router: Router::new(stage) };
    let (mut transfer, mut plan) = (Transfer { teller: number, number: 0, order: 0, from: 0, to: 1 }, PLANS[0]);
    loop {
        while stage.checker().end_of(number) <= transfer.order && !stage.is_ending() {
            pause(stage).await;
        }
        if stage.is_ending() {
            break;
        }
        let (began, answer) = (Instant::now(), teller.attempt(transfer, plan).await);
        // The other plans need not commit. Each comes between two transfers that must.
        if answer == Answer::Done || plan.0 != Commit {
            pulse.beat(began);
        }
        let order = match answer {
            Answer::Done => teller.position().await.unwrap_or(transfer.order + 1),
            Answer::Refused => teller.position().await.unwrap_or(transfer.order),
            Answer::InDoubt => teller.stable_position().await,
        };
        // An order that has failed gets a plain commit next, so that there is steady progress.
        plan = PLANS[if order > transfer.order { host::random_range(0..PLANS.len()) } else { 0 }];
        let to = (transfer.to + host::random_range(1..ACCOUNTS)) % ACCOUNTS;
        transfer = Transfer { number: transfer.number + 1, order, from: transfer.to, to, ..transfer };
        pause(stage).await;
    }
    if transfer.number > 0 {
        promptly("a teller's offset to be stable", teller.stable_position()).await;
    }
}

impl Teller<'_> {
    /// The answer says whether the transfer has committed.
    async fn attempt(&mut self, transfer: Transfer, (plan, posting, ending): (Plan, Delivery, Delivery)) -> Answer {
        let (stage, protocol) = (self.stage, self.protocol);
        stage.remark(&format!("teller {} plans {:?}", self.number, (plan, posting, ending)));
        note(stage, Step::Begun(transfer));
        let mut stand_in = None;
        let producer = if matches!(plan, Race | Abandon) {
            let id = format!("stand-in-{}-{}", self.number, transfer.number);
            stand_in.insert(Producer::start(stage, id, protocol, longest_pause(stage)).await)
        } else {
            &mut self.producer
        };
        match (plan, write(stage, producer, transfer, posting).await) {
            (Abandon, _) => {}
            (_, Err(Fenced)) => _ = producer.renew().await,
            (Commit | Race, Ok(())) => return commit(stage, producer, transfer, ending).await,
            (Abort, Ok(())) => _ = producer.end(false, ending).await,
            (Replace, Ok(())) => {
                let successor = Producer::start(stage, format!("teller-{}", self.number), protocol, TIMEOUT).await;
                if std::mem::replace(producer, successor).ask_to_end(true, ending).await.is_ok() {
                    note(stage, Step::Committed(transfer));
                }
            }
        }
        Answer::Refused
    }

    /// Its committed offset, unless a transaction that has not ended in the group may still move that.
    async fn position(&mut self) -> Option<u64> {
        let orders = OffsetFetchRequestTopic::default().with_name(TopicName(record::TOPIC.into()));
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(GROUP.into()))
            .with_topics(Some(vec![orders.with_partition_indexes(vec![self.number as i32])]))
            .with_require_stable(true);
        let answer = self.router.ask(&To::Group, &request, 7, |it| it.error_code).await.unwrap();
        let found = &answer.topics[0].partitions[0];
        is_success(found.error_code).then_some(())?;
        let offset = found.committed_offset.max(0) as u64;
        note(self.stage, Step::Position { teller: self.number, offset });
        Some(offset)
    }

    async fn stable_position(&mut self) -> u64 {
        loop {
            match self.position().await {
                Some(offset) => return offset,
                None => back_off().await,
            }
        }
    }
}

async fn write(stage: &Stage, producer: &mut Producer, transfer: Transfer, second: Delivery) -> Result<(), Fenced> {
    producer.post(transfer, transfer.from, Prompt).await?;
    producer.release().await;
    pause(stage).await;
    producer.post(transfer, transfer.to, second).await?;
    producer.send_offset(transfer).await?;
    pause(stage).await;
    Ok(())
}

async fn commit(stage: &Stage, producer: &mut Producer, transfer: Transfer, delivery: Delivery) -> Answer {
    note(stage, Step::CommitAsked(transfer));
    let answer = producer.end(true, delivery).await;
    match answer {
        Answer::Done => note(stage, Step::Committed(transfer)),
        Answer::Refused => note(stage, Step::Refused(transfer)),
        Answer::InDoubt => stage.remark(&format!("{transfer:?} is in doubt")),
    }
    answer
}

fn longest_pause(stage: &Stage) -> Duration {
    stage.rest(PAUSE).min(MAX_PAUSE)
}

async fn pause(stage: &Stage) {
    sleep(longest_pause(stage).mul_f64(host::random())).await;
}
