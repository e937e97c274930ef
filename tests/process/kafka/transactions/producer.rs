//! A transactional producer that sends each request when it is told to.

use std::collections::BTreeMap;

use kafka_protocol::{
    ResponseError,
    messages::{ProduceRequest, describe_transactions_response::TransactionState},
    protocol::Request,
};

use super::{
    Client, Place, To,
    client::{Answer, Coded},
    requests::{GROUP, Identity},
};
use crate::{harness::eventually, kafka::groups::plain::Seat};

/// Flink's time-out, which is the longest that is allowed.
pub const HOUR_MS: i32 = 3_600_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    /// With the versions of librdkafka.
    Old,
    /// With those of Java's client from 4.0 on.
    Version2,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Abort,
    Commit,
}

impl Protocol {
    pub const BOTH: [Self; 2] = [Self::Old, Self::Version2];

    pub fn either<T>(self, old: T, version_2: T) -> T {
        if self == Self::Old { old } else { version_2 }
    }

    pub fn produce_version(self) -> i16 {
        self.either(7, 12)
    }

    pub fn end_version(self) -> i16 {
        self.either(1, 5)
    }

    /// What EndTxn tells a producer that has been fenced.
    pub fn fenced(self) -> ResponseError {
        self.either(ResponseError::InvalidProducerEpoch, ResponseError::ProducerFenced)
    }
}

/// A clone is the same producer, on new connections.
#[derive(Clone)]
pub struct Producer {
    pub identity: Identity,
    pub client: Client,
    protocol: Protocol,
    sequences: BTreeMap<Place, i32>,
}

impl Producer {
    pub async fn start(client: &Client, name: &str, protocol: Protocol) -> Self {
        Self::with_timeout(client, name, protocol, HOUR_MS).await.unwrap()
    }

    pub async fn with_timeout(client: &Client, name: &str, protocol: Protocol, timeout_ms: i32) -> Answer<Self> {
        let mut new =
            Self { identity: Identity::new(name), client: client.clone(), protocol, sequences: BTreeMap::new() };
        new.init(timeout_ms).await.map(|()| new)
    }

    /// Asks for an id and an epoch, or for the epoch after the one that it has.
    pub async fn init(&mut self, timeout_ms: i32) -> Answer {
        let given = self.ask(&self.identity.init(timeout_ms), self.protocol.either(4, 5)).await?;
        self.go_on_as(given.producer_id.0, given.producer_epoch);
        Ok(())
    }

    fn go_on_as(&mut self, id: i64, epoch: i16) {
        (self.identity.id, self.identity.epoch) = (id, epoch);
        self.sequences.clear();
    }

    /// Asks its coordinator.
    pub async fn ask<R: Request<Response: Coded>>(&mut self, request: &R, version: i16) -> Answer<R::Response> {
        self.client.ask(To::Coordinator(&self.identity.name), request, version).await
    }

    pub async fn coordinator(&mut self) -> u32 {
        self.client.node_for(To::Coordinator(&self.identity.name)).await
    }

    pub async fn add(&mut self, place: Place) -> Answer {
        self.ask(&self.identity.add_partitions(&[place]), 0).await.map(drop)
    }

    /// Writes a record in its transaction, and returns the offset.
    pub async fn write(&mut self, place: Place, value: &str) -> Answer<i64> {
        if self.protocol == Protocol::Old {
            self.add(place).await?;
        }
        self.produce(place, value).await
    }

    /// Like [`Self::write`], with no AddPartitionsToTxn first.
    pub async fn produce(&mut self, place: Place, value: &str) -> Answer<i64> {
        let request = self.next_batch(place, value);
        let offset = self.client.produce(place, &request, self.protocol.produce_version()).await?;
        *self.sequences.entry(place).or_default() += 1;
        Ok(offset)
    }

    /// The request that [`Self::produce`] would send.
    pub fn next_batch(&self, place: Place, value: &str) -> ProduceRequest {
        self.identity.produce(place, self.sequences.get(&place).copied().unwrap_or(0), value)
    }

    /// Commits an offset in its transaction, for a member of the group.
    pub async fn stage(&mut self, seat: &Seat, place: Place, offset: i64) -> Answer {
        if self.protocol == Protocol::Old {
            self.ask(&self.identity.add_offsets(), 0).await?;
        }
        let request = self.identity.commit_offset(seat, place, offset);
        self.client.ask(To::Group(GROUP), &request, self.protocol.either(3, 5)).await.map(drop)
    }

    /// Ends its transaction, and does not wait for the markers.
    pub async fn decide(&mut self, outcome: Outcome) -> Answer {
        let next = self.ask(&self.identity.end(outcome), self.protocol.end_version()).await?;
        if self.protocol == Protocol::Version2 {
            self.go_on_as(next.producer_id.0, next.producer_epoch);
        }
        Ok(())
    }

    /// Ends its transaction, and waits until every marker is written.
    pub async fn end(&mut self, outcome: Outcome) -> Answer {
        self.decide(outcome).await?;
        eventually("its markers are written", async || !self.state().await.starts_with("Prepare")).await;
        Ok(())
    }

    /// A whole transaction.
    pub async fn transact(&mut self, writes: &[(Place, &str)], outcome: Outcome) {
        for &(place, value) in writes {
            self.write(place, value).await.unwrap();
        }
        self.end(outcome).await.unwrap();
    }

    pub async fn describe(&mut self) -> Answer<TransactionState> {
        Ok(self.ask(&self.identity.describe(), 0).await?.transaction_states.remove(0))
    }

    pub async fn state(&mut self) -> String {
        self.describe().await.unwrap().transaction_state.to_string()
    }

    pub async fn wait_for_state(&mut self, state: &str) {
        eventually(&format!("its transaction is in {state}"), async || self.state().await == state).await;
    }
}
