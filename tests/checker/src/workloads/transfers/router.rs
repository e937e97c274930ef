//! Takes a request to the node that it is for, and retries it for as long as a stock client would.

use std::collections::BTreeMap;

use kafka_protocol::{
    ResponseError::{self, *},
    messages::{AddPartitionsToTxnRequest, FindCoordinatorRequest, TopicName},
    protocol::{Request, StrBytes},
};

use super::{GROUP, TOPIC};
use crate::{
    kafka::brokers::{Brokers, Held, back_off, is_success, leader_of},
    stage::Stage,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum To {
    Account(u32),
    Group,
    /// Of this transactional id.
    Coordinator(StrBytes),
}

/// The producer's epoch is over, by a time-out, a successor or a forced recovery. It also gives its epoch up, and so aborts,
/// when a full disk keeps a partition out of its transaction.
#[derive(Debug)]
pub struct Fenced;

/// An answer's error code.
pub type Code<R> = fn(&<R as Request>::Response) -> i16;

pub struct Router {
    brokers: Brokers,
    nodes: BTreeMap<To, u32>,
    /// Of the latest request: whether it was sent more than once, and whether some attempt may still be on its way.
    pub has_retried: bool,
    pub has_lost_touch: bool,
}

impl Router {
    pub fn new(stage: &Stage) -> Self {
        let brokers = Brokers::new(stage.setup.addresses.clone());
        Self { brokers, nodes: BTreeMap::new(), has_retried: false, has_lost_touch: false }
    }

    /// Any final code fails the run, unless it says that the producer is fenced.
    pub async fn ask<R: Request>(
        &mut self,
        to: &To,
        request: &R,
        version: i16,
        code: Code<R>,
    ) -> Result<R::Response, Fenced> {
        (self.has_retried, self.has_lost_touch) = (false, false);
        loop {
            let node = self.find(to).await;
            match self.brokers.call(node, request, version).await {
                Some(answer) => match ResponseError::try_from_code(code(&answer)) {
                    None => return Ok(answer),
                    Some(ProducerFenced | InvalidProducerEpoch | InvalidProducerIdMapping) => return Err(Fenced),
                    Some(PolicyViolation) if R::KEY == AddPartitionsToTxnRequest::KEY => {
                        back_off().await;
                        return Err(Fenced);
                    }
                    Some(error) => {
                        let is_retriable = error.is_retriable() || error == ConcurrentTransactions;
                        assert!(is_retriable, "a Kafka client is told {error:?}, in call {} to {to:?}", R::KEY);
                    }
                },
                None => self.has_lost_touch = true,
            }
            self.has_retried = true;
            self.nodes.remove(to);
            back_off().await;
        }
    }

    /// See [`Brokers::hold`].
    pub async fn hold<R: Request>(&mut self, to: &To, request: &R, version: i16) -> Option<Held> {
        let node = self.find(to).await;
        self.brokers.hold(node, request, version).await
    }

    async fn find(&mut self, to: &To) -> u32 {
        if let Some(known) = self.nodes.get(to) {
            return *known;
        }
        let node = match to {
            To::Account(account) => self.find_leader(*account).await,
            To::Group => self.find_coordinator(0, GROUP.into()).await,
            To::Coordinator(id) => self.find_coordinator(1, id.clone()).await,
        };
        *self.nodes.entry(to.clone()).or_insert(node)
    }

    async fn find_leader(&mut self, account: u32) -> u32 {
        loop {
            match leader_of(&self.brokers.describe_topic(accounts()).await, account) {
                Some(leader) => return leader,
                None => back_off().await,
            }
        }
    }

    async fn find_coordinator(&mut self, key_type: i8, key: StrBytes) -> u32 {
        let request = FindCoordinatorRequest::default().with_key_type(key_type).with_key(key);
        self.brokers.ask_any(&request, 3, |it| is_success(it.error_code).then_some(it.node_id.0 as u32)).await
    }
}

pub fn accounts() -> TopicName {
    TopicName(TOPIC.into())
}
