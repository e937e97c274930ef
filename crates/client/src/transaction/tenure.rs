//! A producer's hold on its transactional id: its epoch, and how far it has got with ending its last transaction.
//!
//! The state changes before a request is sent, so a future that is dropped leaves what the next call needs to carry on.

use std::{sync::Arc, time::Duration};

use flotilla_base::limits::MAX_TRANSACTION_TIMEOUT_MS;
use flotilla_host as host;
use flotilla_proto::v1::{EndTransactionRequest, InitProducerRequest, Outcome, Reason, TransactionalProducer};
use tokio::runtime::Handle;

use crate::{Client, Error, Result, node::Node};

#[derive(Debug)]
pub struct Tenure {
    client: Client,
    producer: Arc<TransactionalProducer>,
    state: State,
    /// Whether the cluster may have heard of the present epoch's transaction. If not, ending it takes no request.
    pub is_used: bool,
}

#[derive(Debug, Clone)]
enum State {
    /// With the outcome of the last transaction.
    Ready(Option<Outcome>),
    /// The cluster has yet to answer.
    Ending(Outcome),
    Fenced(Error),
}

impl Tenure {
    pub async fn take(client: &Client, id: &str, timeout: Duration) -> Result<Self> {
        let Ok(timeout_ms @ 1..=MAX_TRANSACTION_TIMEOUT_MS) = u32::try_from(timeout.as_millis()) else {
            let rule = format!("a transaction's timeout must be from 1 to {MAX_TRANSACTION_TIMEOUT_MS} ms");
            return Err(Error::refused(Reason::Invalid, rule));
        };
        let init = |node: Arc<Node>, request| async move { node.transactions().init_producer(request).await };
        let answer = client.call(InitProducerRequest { transactional_id: id.to_owned(), timeout_ms }, init).await?;
        let producer = present(answer.producer)?;
        Ok(Self { client: client.clone(), producer, state: State::Ready(None), is_used: false })
    }

    pub fn producer(&self) -> &Arc<TransactionalProducer> {
        &self.producer
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.decide(Outcome::Commit);
        if !self.is_used {
            return Ok(());
        }
        let (Err(refusal), is_in_doubt) = self.end(Outcome::Commit).await else { return Ok(()) };
        if refusal.is_retriable() {
            return Err(Error::CommitInDoubt { cause: Box::new(refusal) });
        }
        if !is_in_doubt {
            self.state = State::Ending(Outcome::Abort);
        }
        match self.abort().await {
            Err(cause) if is_in_doubt => Err(Error::CommitInDoubt { cause: Box::new(cause) }),
            Err(fenced @ Error::Fenced { .. }) => Err(fenced),
            _ => Err(Error::aborted(refusal)),
        }
    }

    /// Decides to abort, unless a commit has been asked for.
    pub fn give_up(&mut self) {
        if let State::Ready(_) = self.state {
            self.decide(Outcome::Abort);
        }
    }

    pub async fn settle(&mut self) -> Result<Option<Outcome>> {
        loop {
            match self.state.clone() {
                State::Ready(last) => return Ok(last),
                State::Fenced(error) => return Err(error),
                State::Ending(Outcome::Commit) => match self.end(Outcome::Commit).await.0 {
                    Err(refusal) if !refusal.is_retriable() => self.abort().await?,
                    otherwise => otherwise?,
                },
                State::Ending(_) => self.abort().await?,
            }
        }
    }

    /// So that readers do not wait for the time-out. [`Self::settle`] makes the same request, to hear the answer.
    pub fn end_in_background(&self) {
        if let (State::Ending(outcome), Ok(_)) = (&self.state, Handle::try_current()) {
            host::spawn_detached(request_end(self.client.clone(), Arc::clone(&self.producer), *outcome));
        }
    }

    fn decide(&mut self, outcome: Outcome) {
        self.state = if self.is_used { State::Ending(outcome) } else { State::Ready(Some(outcome)) };
    }

    /// This also succeeds if the cluster has aborted the transaction by itself, which tells that from being fenced for good.
    async fn abort(&mut self) -> Result<()> {
        match self.end(Outcome::Abort).await.0 {
            Err(error) if error.reason() == Some(Reason::ProducerFenced) => {
                let fenced = Error::Fenced { cause: Box::new(error) };
                self.state = State::Fenced(fenced.clone());
                Err(fenced)
            }
            otherwise => otherwise,
        }
    }

    /// Also says whether an attempt that failed may have taken effect.
    async fn end(&mut self, outcome: Outcome) -> (Result<()>, bool) {
        let (next, is_in_doubt) = request_end(self.client.clone(), Arc::clone(&self.producer), outcome).await;
        let go_on = |next| (self.producer, self.state, self.is_used) = (next, State::Ready(Some(outcome)), false);
        (next.map(go_on), is_in_doubt)
    }
}

async fn request_end(
    client: Client,
    producer: Arc<TransactionalProducer>,
    outcome: Outcome,
) -> (Result<Arc<TransactionalProducer>>, bool) {
    let request = EndTransactionRequest { producer: Some(Arc::unwrap_or_clone(producer)), outcome: outcome.into() };
    let end = |node: Arc<Node>, request| async move { node.transactions().end_transaction(request).await };
    let (answer, is_in_doubt) = client.call_noting_doubt(request, end).await;
    let may_have_ended = is_in_doubt || answer.is_ok();
    (answer.and_then(|answer| present(answer.producer)), may_have_ended)
}

fn present(producer: Option<TransactionalProducer>) -> Result<Arc<TransactionalProducer>> {
    producer.map(Arc::new).ok_or_else(|| Error::refused(Reason::Unspecified, "the node's answer lacks the producer"))
}
