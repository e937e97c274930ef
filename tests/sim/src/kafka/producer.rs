//! An idempotent producer, with a task and a producer id for each partition.

use bytes::Bytes;
use flotilla_checker::{
    kafka::{
        Outcome, Report,
        brokers::{Brokers, back_off, is_success, leader_of},
    },
    record::{Id, PARTITIONS},
};
use flotilla_record::{BatchBuilder, Compression, Producer, Record};
use kafka_protocol::messages::{
    InitProducerIdRequest, ProduceRequest,
    produce_request::{PartitionProduceData, TopicProduceData},
};
use tokio::{sync::mpsc, task::JoinSet};

use super::{Reports, brokers, topic};
use crate::world::{Machine, chance, pick};

const MAX_BATCH_RECORDS: usize = 50;
/// How often a batch that has been acknowledged is sent again, as it is when the answer is lost.
const REPEATS: f64 = 0.03;

struct Sender {
    brokers: Brokers,
    partition: u32,
    leader: Option<Machine>,
}

/// Returns the queue of each partition.
pub fn start(tasks: &mut JoinSet<()>, reports: &Reports) -> Vec<mpsc::UnboundedSender<Id>> {
    let start = |partition| {
        let (queue, queued) = mpsc::unbounded_channel();
        tasks.spawn_local(Sender { brokers: brokers(), partition, leader: None }.run(queued, reports.clone()));
        queue
    };
    (0..PARTITIONS).map(start).collect()
}

impl Sender {
    async fn run(mut self, mut queued: mpsc::UnboundedReceiver<Id>, reports: Reports) {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let id = self.brokers.ask_any(&request, 4, |it| is_success(it.error_code).then_some(it.producer_id.0)).await;
        let mut ids = Vec::new();
        while queued.recv_many(&mut ids, MAX_BATCH_RECORDS).await > 0 {
            let batch = batch_of(&ids, Producer { id, epoch: 0, base_sequence: ids[0].number as i32 });
            let first = self.store(batch.clone()).await;
            for (offset, id) in (first..).zip(&ids) {
                let _ = reports.send(Report { outcome: Outcome::Stored(*id), partition: id.partition, offset });
            }
            if chance(REPEATS) {
                let again = self.store(batch).await;
                assert_eq!(again, first, "violation Doubled: {:?} is stored a second time", ids[0]);
            }
            ids.clear();
        }
    }

    /// Returns the batch's offset.
    async fn store(&mut self, batch: Bytes) -> u64 {
        let data = PartitionProduceData::default().with_index(self.partition as i32).with_records(Some(batch));
        let topics = vec![TopicProduceData::default().with_name(topic()).with_partition_data(vec![data])];
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(topics);
        loop {
            if let Some(leader) = self.leader
                && let Some(answer) = self.brokers.call(leader, &request, 12).await
                && let [stored] = &answer.responses[0].partition_responses[..]
                && is_success(stored.error_code)
            {
                return stored.base_offset as u64;
            }
            back_off().await;
            self.leader = leader_of(&self.brokers.describe_topic(topic()).await, self.partition);
        }
    }
}

fn batch_of(ids: &[Id], producer: Producer) -> Bytes {
    let (mut builder, timestamp_ms) = (BatchBuilder::new(), flotilla_host::now_ms());
    ids.iter()
        .for_each(|id| builder.push(&Record { value: Some(id.value().into()), timestamp_ms, ..Record::default() }));
    builder.finish(pick(&[Compression::None, Compression::None, Compression::Lz4]), Some(producer)).into_bytes()
}
