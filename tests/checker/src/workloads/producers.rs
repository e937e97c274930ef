//! An idempotent producer for each protocol. Neither gives up, so every record that is sent must be acknowledged.

use std::{collections::HashMap, future::pending, time::Duration};

use flotilla_client::{Message, Producer, ProducerOptions};
use flotilla_host::Instant;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    history::Event,
    kafka::{KafkaClient, Outcome, Report, Role},
    record::{Id, PARTITIONS, TOPIC},
    stage::{FOR_EVER, Stage},
};

/// A small burst goes to the next partition this often, so that a fault finds batches at every stage of the way.
const BURST_INTERVAL: Duration = Duration::from_millis(15);
const BURST_RECORDS: u32 = 3;
/// For each partition, so that one without a leader does not hold up the others.
const MAX_UNACKNOWLEDGED_RECORDS: u32 = 150;

trait Sink {
    async fn send(&mut self, id: Id);

    /// A record that has been acknowledged, and its offset. It is safe to cancel.
    async fn acknowledgement(&mut self) -> (Id, u64);
}

pub async fn run(stage: &Stage) {
    let grpc = async {
        let options = ProducerOptions { delivery_timeout: FOR_EVER, ..Default::default() };
        Grpc { producer: stage.client.producer(TOPIC, options).await.unwrap(), deliveries: FuturesUnordered::new() }
    };
    let kafka = async { stage.setup.surroundings.start_kafka_client(Role::Producer) };
    tokio::join!(write(stage, "gRPC", 1, grpc), write(stage, "Kafka", 2, kafka));
}

async fn write(stage: &Stage, protocol: &str, producer: u32, sink: impl Future<Output = impl Sink>) {
    let pulses = Vec::from_iter((0..PARTITIONS).map(|it| stage.pulse(format!("{protocol} writes to partition {it}"))));
    let (mut sink, mut ticks, mut turns) = (sink.await, interval(stage.rest(BURST_INTERVAL)), (0..PARTITIONS).cycle());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut sent, mut acknowledged) = ([0; PARTITIONS as usize], [0; PARTITIONS as usize]);
    let mut sent_at = HashMap::new();
    while !stage.is_ending() || !sent_at.is_empty() {
        tokio::select! {
            (id, offset) = sink.acknowledgement() => {
                stage.note(Event::Acknowledged { id, offset });
                acknowledged[id.partition as usize] += 1;
                pulses[id.partition as usize].beat(sent_at.remove(&id).expect("a record is acknowledged once"));
            }
            _ = ticks.tick() => {
                let partition = turns.next().unwrap();
                let next = &mut sent[partition as usize];
                if stage.is_ending() || *next - acknowledged[partition as usize] >= MAX_UNACKNOWLEDGED_RECORDS {
                    continue;
                }
                for id in (*next..*next + BURST_RECORDS).map(|number| Id { partition, producer, number }) {
                    stage.note(Event::Sent(id));
                    sent_at.insert(id, Instant::now());
                    sink.send(id).await;
                }
                *next += BURST_RECORDS;
            }
        }
    }
}

struct Grpc {
    producer: Producer,
    deliveries: FuturesUnordered<LocalBoxFuture<'static, (Id, u64)>>,
}

impl Sink for Grpc {
    async fn send(&mut self, id: Id) {
        let delivery = self.producer.send(Message::new(id.value()).partition(id.partition)).await.unwrap();
        let outcome = async move { (id, delivery.await.unwrap_or_else(|error| panic!("{id:?}: {error}")).offset) };
        self.deliveries.push(outcome.boxed_local());
    }

    async fn acknowledgement(&mut self) -> (Id, u64) {
        match self.deliveries.next().await {
            Some(acknowledgement) => acknowledgement,
            None => pending().await,
        }
    }
}

impl Sink for Box<dyn KafkaClient> {
    async fn send(&mut self, id: Id) {
        KafkaClient::send(&mut **self, id).await;
    }

    async fn acknowledgement(&mut self) -> (Id, u64) {
        match KafkaClient::next(&mut **self).await {
            Report { outcome: Outcome::Stored(id), offset, .. } => (id, offset),
            other => panic!("a Kafka producer reports {other:?}"),
        }
    }
}
