//! The requests about transactions, for the test of every version.

use kafka_protocol::{
    ResponseError::{self, *},
    messages::ApiKey,
};

use super::{
    Client, FIRST, Outcome, Producer, Protocol, To,
    producer::HOUR_MS,
    requests::{GROUP, Identity, describe_producers},
};
use crate::kafka::{groups::plain::outsider, wire::Kafka};

/// What [`code_of`] makes a call fail with. `None` if the call is not about a transaction.
pub fn failure_of(key: ApiKey) -> Option<ResponseError> {
    use ApiKey::*;
    match key {
        InitProducerId => Some(InvalidTransactionTimeout),
        AddPartitionsToTxn | AddOffsetsToTxn | TxnOffsetCommit | EndTxn => Some(InvalidProducerIdMapping),
        DescribeTransactions => Some(TransactionalIdNotFound),
        DescribeProducers => Some(UnknownTopicOrPartition),
        WriteTxnMarkers => Some(InvalidTxnState),
        _ => None,
    }
}

/// Each call has an open transaction of its own. Most are made to fail by naming a producer that does not exist.
pub async fn code_of(kafka: &Kafka, key: ApiKey, version: i16, should_fail: bool) -> i16 {
    let client = Client::at(&kafka.socket.peer_addr().unwrap().to_string());
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    producer.write(FIRST, "value").await.unwrap();
    producer.stage(&outsider(), FIRST, 1).await.unwrap();
    let who =
        if should_fail { Identity { id: 7, epoch: 0, ..Identity::new("nobody") } } else { producer.identity.clone() };
    let answer = match key {
        ApiKey::InitProducerId => {
            let timeout_ms = if should_fail { 0 } else { HOUR_MS };
            producer.ask(&Identity::new("payments").init(timeout_ms), version).await.map(drop)
        }
        ApiKey::AddPartitionsToTxn => producer.ask(&who.add_partitions(&[FIRST]), version).await.map(drop),
        ApiKey::AddOffsetsToTxn => producer.ask(&who.add_offsets(), version).await.map(drop),
        ApiKey::TxnOffsetCommit => {
            producer.client.ask(To::Group(GROUP), &who.commit_offset(&outsider(), FIRST, 1), version).await.map(drop)
        }
        ApiKey::EndTxn => producer.ask(&who.end(Outcome::Commit), version).await.map(drop),
        ApiKey::DescribeTransactions => producer.ask(&who.describe(), version).await.map(drop),
        ApiKey::DescribeProducers => {
            let place = if should_fail { ("missing", 0) } else { FIRST };
            producer.client.ask(To::Leader(FIRST), &describe_producers(place), version).await.map(drop)
        }
        _ => producer.client.ask(To::Leader(FIRST), &who.write_marker(FIRST, Outcome::Abort), version).await.map(drop),
    };
    answer.map_or_else(|error| error.code(), |()| 0)
}
