//! A user's transactional producer, in version 2 of Kafka's protocol, on a cluster of one node.

use kafka_protocol::protocol::Request;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::{
    access::secured::Secured,
    harness::eventually,
    kafka::{
        groups::plain::outsider,
        transactions::{
            client::{Answer, Coded, PASSING},
            producer::{HOUR_MS, Outcome},
            requests::Identity,
        },
        wire::Kafka,
    },
};

pub struct Producer {
    kafka: Kafka<TlsStream<TcpStream>>,
    pub identity: Identity,
    /// Of its next record, so each transaction can write to only one topic.
    sequence: i32,
}

impl Producer {
    /// One that goes by an identity which it was not given.
    pub async fn claiming(secured: &Secured, who: &str, identity: Identity) -> Self {
        Self { kafka: secured.kafka(who, 1).await, identity, sequence: 0 }
    }

    pub async fn start(secured: &Secured, who: &str, id: &str) -> Answer<Self> {
        let mut new = Self::claiming(secured, who, Identity::new(id)).await;
        let given = new.ask(&new.identity.init(HOUR_MS), 5).await?;
        (new.identity.id, new.identity.epoch) = (given.producer_id.0, given.producer_epoch);
        Ok(new)
    }

    pub async fn write(&mut self, topic: &'static str, value: &str) -> Answer {
        self.ask(&self.identity.produce((topic, 0), self.sequence, value), 12).await?;
        self.sequence += 1;
        Ok(())
    }

    /// Moves the group `app` in its transaction.
    pub async fn stage(&mut self, topic: &'static str, offset: i64) -> Answer {
        self.ask(&self.identity.commit_offset(&outsider(), (topic, 0), offset), 5).await.map(drop)
    }

    pub async fn end(&mut self, outcome: Outcome) -> Answer {
        let next = self.ask(&self.identity.end(outcome), 5).await?;
        (self.identity.id, self.identity.epoch, self.sequence) = (next.producer_id.0, next.producer_epoch, 0);
        Ok(())
    }

    /// Asks until the answer is final.
    pub async fn ask<R: Request<Response: Coded>>(&mut self, request: &R, version: i16) -> Answer<R::Response> {
        let attempt = async || match self.kafka.call(request, version).await.checked() {
            Err(error) if PASSING.contains(&error) => Err(error),
            answer => Ok(answer),
        };
        eventually(&format!("API {} gives a final answer", R::KEY), attempt).await
    }
}
