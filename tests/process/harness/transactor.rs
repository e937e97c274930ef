//! A transactional producer over plain gRPC, which leaves a transaction open for as long as a test wants.

use flotilla_proto::v1::{
    CommitOffsetsRequest, EndTransactionRequest, InitProducerRequest, Outcome, ProcessedRecords, ProduceRequest,
    TransactionalProducer, records_client::RecordsClient, transactions_client::TransactionsClient,
};
use tonic::{Status, transport::Channel};

use super::{eventually, record};

/// The longest that is allowed, so that no transaction times out on a slow machine.
const TIMEOUT_MS: u32 = 3_600_000;

pub struct Transactor {
    channel: Channel,
    producer: Option<TransactionalProducer>,
}

impl Transactor {
    pub async fn start(channel: Channel, id: &str) -> Self {
        Self::with_timeout(channel, id, TIMEOUT_MS).await
    }

    pub async fn with_timeout(channel: Channel, id: &str, timeout_ms: u32) -> Self {
        let request = InitProducerRequest { transactional_id: id.to_owned(), timeout_ms };
        let init = async || TransactionsClient::new(channel.clone()).init_producer(request.clone()).await;
        let producer = eventually("the producer gets its id", init).await.into_inner().producer;
        Self { channel, producer }
    }

    /// As its next request would name it.
    pub fn producer(&self) -> TransactionalProducer {
        self.producer.clone().unwrap()
    }

    /// Writes a record for each value, which opens a transaction if none is open.
    pub async fn write(&self, topic: &str, partition: u32, values: &[&str]) {
        self.try_write(topic, partition, values).await.unwrap();
    }

    pub async fn try_write(&self, topic: &str, partition: u32, values: &[&str]) -> Result<(), Status> {
        let records = values.iter().map(|value| record(value.to_string())).collect();
        let request = ProduceRequest {
            topic: topic.into(),
            records,
            partition: Some(partition),
            producer: self.producer.clone(),
        };
        RecordsClient::new(self.channel.clone()).produce(request).await.map(drop)
    }

    /// Has the transaction move a group to an offset in a topic's first partition.
    pub async fn move_group(&self, group: &str, topic: &str, next_offset: u64) {
        let offsets = vec![ProcessedRecords { topic: topic.into(), next_offset, ..Default::default() }];
        let request = CommitOffsetsRequest {
            producer: self.producer.clone(),
            group: group.into(),
            offsets,
            ..Default::default()
        };
        TransactionsClient::new(self.channel.clone()).commit_offsets(request).await.unwrap();
    }

    pub async fn end(&mut self, outcome: Outcome) -> Result<(), Status> {
        let request = EndTransactionRequest { producer: self.producer.clone(), outcome: outcome.into() };
        self.producer =
            TransactionsClient::new(self.channel.clone()).end_transaction(request).await?.into_inner().producer;
        Ok(())
    }
}
