//! Two consumers share a queue, and reject some records. Each record must be acknowledged in the end.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use flotilla_checker::{stage::Stage, wait::eventually};
use flotilla_client::{GroupEvent, GroupOptions, Message, SubscriptionType};
use tokio::time::sleep;

use super::{create, number_in};
use crate::world::chance;

const TOPIC: &str = "jobs";
const INTERVAL: Duration = Duration::from_millis(80);
const REJECTIONS: f64 = 0.15;

pub async fn run(stage: &Stage) {
    let pulse = stage.pulse("the queue");
    let (producer, undone) = (create(stage, TOPIC, 1, &[]).await, RefCell::new(BTreeSet::new()));
    let work = async || {
        let ack_timeout = Some(Duration::from_secs(5));
        let options = GroupOptions { kind: SubscriptionType::Shared, ack_timeout, ..Default::default() };
        let mut consumer = stage.client.subscribe(TOPIC, "workers", options).await.unwrap();
        loop {
            let began = flotilla_host::now();
            let Some(GroupEvent::Record { consumed, receipt, .. }) = consumer.next().await.unwrap() else { continue };
            if chance(REJECTIONS) {
                consumer.reject(receipt).unwrap();
            } else {
                consumer.acknowledge(receipt);
                undone.borrow_mut().remove(&number_in(&consumed).unwrap());
                pulse.beat(began);
            }
        }
    };
    let writing = async {
        for number in (0..).take_while(|_| !stage.is_ending()) {
            undone.borrow_mut().insert(number);
            producer.send(Message::new(number.to_string())).await.unwrap().await.unwrap();
            sleep(stage.rest(INTERVAL)).await;
        }
        let left = async || undone.borrow().first().map_or(Ok(()), |job| Err(format!("violation Skipped: job {job}")));
        eventually("every job is done", left).await;
    };
    tokio::select! {
        () = writing => {}
        () = work() => {}
        () = work() => {}
    }
}
