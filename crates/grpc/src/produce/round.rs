//! Plain records on their way into batches.

use flotilla_base::Result;
use flotilla_broker::{Session, Transactor};
use flotilla_metadata::Topic;
use flotilla_proto::v1;
use flotilla_record::{Header, Record};

use super::routed::{Routed, Ticket};
use crate::{
    request_memory::{self, Received},
    transactor,
};

/// Requests that are stored together.
#[derive(Default)]
pub struct Round {
    records: Routed,
    /// One for each request, filled in as its records are stored.
    answers: Vec<Result<v1::ProduceResponse>>,
    /// The transactional producers that the tickets refer to.
    transactors: Vec<Transactor>,
    /// Given back once the round is stored.
    memory: Vec<request_memory::Share>,
}

impl Round {
    pub fn bytes(&self) -> usize {
        self.records.bytes
    }

    pub fn requests(&self) -> usize {
        self.answers.len()
    }

    /// Adds all of a request's records, or none if one of them is bad.
    pub async fn add(&mut self, session: &Session, request: Received<v1::ProduceRequest>) -> Result<()> {
        let Received { message: request, share } = request;
        self.memory.push(share);
        let transactor = request.producer.map(|it| self.number_of(session, it)).transpose()?;
        let topic = match request.partition {
            Some(number) => session.partition(&request.topic, number).await?.topic().clone(),
            None => session.topic(&request.topic).await?,
        };
        let (now_ms, turn) = (session.now_ms(), session.next_turn());
        let records: Vec<_> = request.records.into_iter().map(|record| plain(record, now_ms)).collect();
        check(&records, &topic, now_ms)?;
        session.check_values(&topic, records.iter().map(|record| record.value.clone())).await?;

        let model_version = topic.models.current_number();
        for (index, record) in records.iter().enumerate() {
            let ticket = Ticket {
                request: self.answers.len(),
                index,
                named: request.partition,
                turn,
                model_version,
                transactor,
            };
            self.records.push(&topic, ticket, record)?;
        }
        self.answers.push(Ok(v1::ProduceResponse { locations: vec![v1::Location::default(); records.len()] }));
        Ok(())
    }

    /// Requests of one transaction that follow each other get the same number, and so share batches.
    fn number_of(&mut self, session: &Session, producer: v1::TransactionalProducer) -> Result<usize> {
        let by = transactor::parse(session, Some(producer))?;
        if self.transactors.last().is_none_or(|last| (&last.id, last.producer) != (&by.id, by.producer)) {
            self.transactors.push(by);
        }
        Ok(self.transactors.len() - 1)
    }

    /// Stores the records, and returns an answer for each request.
    pub async fn store(mut self, session: &Session) -> Vec<Result<v1::ProduceResponse>> {
        let mut report = |ticket: Ticket, outcome| match (&mut self.answers[ticket.request], outcome) {
            (Ok(answer), Ok(location)) => answer.locations[ticket.index] = location,
            (answer @ Ok(_), Err(error)) => *answer = Err(error),
            (Err(_), _) => {}
        };
        while !self.records.is_empty() {
            self.records = self.records.store(session, &self.transactors, &mut report).await;
        }
        self.answers
    }
}

fn plain(record: v1::Record, now_ms: i64) -> Record {
    let headers = record.headers.into_iter().map(|header| Header { name: header.name, value: header.value }).collect();
    Record { key: record.key, value: record.value, headers, timestamp_ms: record.timestamp_ms.unwrap_or(now_ms) }
}

/// The broker would refuse such a record too, but by then the request's other batches might be stored.
fn check(records: &[Record], topic: &Topic, now_ms: i64) -> Result<()> {
    let rules = flotilla_partition::RecordRules::of(topic, now_ms);
    for (index, record) in records.iter().enumerate() {
        rules.check(record).map_err(|error| error.kind.with(format!("record {index} of the request: {error}")))?;
    }
    Ok(())
}
