//! The workloads that only a simulation runs, beside those of `flotilla-checker`, whose rules they follow.

mod ageing;
mod queue;
mod shrinking;

use flotilla_checker::stage::{FOR_EVER, Stage};
use flotilla_client::{ConsumedRecord, ConsumerOptions, Event, Producer, ProducerOptions};
use flotilla_proto::v1::CreateTopicRequest;
use futures::{FutureExt, future::LocalBoxFuture};

pub fn all(stage: &Stage) -> Vec<LocalBoxFuture<'_, ()>> {
    vec![
        ageing::expire(stage).boxed_local(),
        ageing::compact(stage).boxed_local(),
        queue::run(stage).boxed_local(),
        shrinking::run(stage).boxed_local(),
    ]
}

/// Makes a topic, and a producer for it that never gives up.
pub async fn create(stage: &Stage, name: &str, partitions: u32, settings: &[(&str, &str)]) -> Producer {
    let settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let request =
        CreateTopicRequest { name: name.into(), partitions: Some(partitions), settings, ..Default::default() };
    stage.client.create_topic(request).await.unwrap();
    stage.client.producer(name, ProducerOptions { delivery_timeout: FOR_EVER, ..Default::default() }).await.unwrap()
}

pub async fn read_all(stage: &Stage, topic: &str) -> Vec<ConsumedRecord> {
    let options = ConsumerOptions { until_end: true, ..Default::default() };
    let (mut consumer, mut records) = (stage.client.consumer(topic, options).await.unwrap(), Vec::new());
    while let Some(event) = consumer.next().await.unwrap() {
        records.extend(if let Event::Record(record) = event { Some(record) } else { None });
    }
    records
}

/// The number that a record's value spells.
fn number_in(consumed: &ConsumedRecord) -> Option<u64> {
    consumed.record.value.as_deref().map(|value| str::from_utf8(value).unwrap().trim().parse().unwrap())
}
