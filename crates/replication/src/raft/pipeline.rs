//! A leader's entries on their way from proposal to acknowledgement: queued, then submitted, then applied.

use std::{collections::VecDeque, pin::Pin, time::Duration};

use flotilla_base::FeatureLevel;
use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, Peekable},
};
use openraft::{
    ReadPolicy,
    errors::{ClientWriteError, Fatal, ForwardReason},
    raft::{WriteOption, WriteResult, linearizable_read::LinearizerOption},
};
use tokio::sync::{mpsc, oneshot};

use super::Raft;
use crate::{
    Proposal, Refusal,
    leader::{
        acknowledgement::{self, Unacknowledged},
        in_sync::InSync,
    },
    machine::{AnyOutcome, AnyView},
    types::{Applied, Assignment, Data, Types},
};

/// The longest that a leader waits for a majority's first answer, before it attends to its other events.
const RESUBMIT_INTERVAL: Duration = Duration::from_millis(200);

/// Each is boxed, because even an empty channel has room for 32.
pub type Inbox = mpsc::UnboundedReceiver<Box<Request>>;
type Results = Peekable<BoxStream<'static, Result<WriteResult<Types>, Fatal<Types>>>>;

pub struct Request {
    pub proposal: Proposal,
    /// Dropping it tells the proposer that the outcome is unknown.
    pub reply: oneshot::Sender<Result<AnyOutcome, Refusal>>,
}

impl Request {
    pub fn refuse(self) {
        let _ = self.reply.send(Err(Refusal::NotLeader));
    }
}

pub enum Item {
    Request(Box<Request>),
    Assignment(Assignment),
    Level(FeatureLevel),
}

impl Item {
    fn data(&self) -> Data {
        match self {
            Self::Request(request) => {
                Data::Command { command: request.proposal.command.clone(), payload: request.proposal.payload.clone() }
            }
            Self::Assignment(assignment) => Data::Assignment(assignment.clone()),
            Self::Level(level) => Data::Level(*level),
        }
    }
}

/// The replica no longer leads.
pub struct Deposed;

/// What a call of [`Pipeline::acknowledge`] got through.
pub struct Acknowledged {
    pub index: u64,
    /// How many in-sync replicas have the entries.
    pub copies: usize,
    pub view: AnyView,
    pub assignment: Option<Assignment>,
    /// To send once readers can see the view, so that a producer can always read what it was told is stored.
    pub replies: Vec<(Box<Request>, AnyOutcome)>,
}

#[derive(Default)]
pub struct Pipeline {
    queued: Vec<Item>,
    submitted: VecDeque<Item>,
    /// One stream for each submission, with one result for each of its items.
    results: VecDeque<Results>,
    applied: Unacknowledged<(Item, Applied)>,
}

impl Pipeline {
    pub fn push(&mut self, item: Item) {
        self.queued.push(item);
    }

    /// Puts what another pipeline has queued behind what this one has.
    pub fn append(&mut self, mut other: Self) {
        self.queued.append(&mut other.queued);
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.queued.is_empty() && self.submitted.is_empty() && self.applied.is_empty()
    }

    /// Offers Raft everything that is queued. It all stays queued if no majority has answered this leader yet.
    ///
    /// Raft could reject one submission for that reason and accept the next, which would reorder them. So each is a
    /// single message, taken or rejected whole, and its fate is known before another is sent.
    pub async fn submit(&mut self, raft: &Raft) -> Result<(), Deposed> {
        let entries: Vec<_> = self.queued.iter().map(Item::data).collect();
        // Held here, so that if this is cut short the proposers hear "unknown", and not "refused".
        let offered = std::mem::take(&mut self.queued);
        let mut results =
            raft.client_write_many(entries, WriteOption::default()).await.map_err(|_| Deposed)?.peekable();
        // Raft takes messages in order, so once it has answered this one, any rejection has been sent.
        raft.with_raft_state(|_| ()).await.map_err(|_| Deposed)?;
        let first = tokio::task::unconstrained(Pin::new(&mut results).peek()).now_or_never().flatten();
        match first {
            Some(Ok(Err(ClientWriteError::ForwardToLeader(rejection)))) => {
                self.queued = offered;
                if rejection.reason != ForwardReason::LeaseExpired {
                    return Err(Deposed);
                }
                let heartbeat = LinearizerOption::from(ReadPolicy::ReadIndex).with_wait_timeout(RESUBMIT_INTERVAL);
                let _ = raft.ensure_linearizable(heartbeat).await;
            }
            _ => {
                self.submitted.extend(offered);
                self.results.push_back(results);
            }
        }
        Ok(())
    }

    /// Waits for the next submitted entry to be applied, and returns it if it is an assignment. Cancel-safe.
    pub async fn next_applied(&mut self) -> Result<Option<Assignment>, Deposed> {
        loop {
            let Some(results) = self.results.front_mut() else { return std::future::pending().await };
            let Some(result) = results.next().await else {
                self.results.pop_front();
                continue;
            };
            let (Ok(Ok(written)), Some(item)) = (result, self.submitted.pop_front()) else { return Err(Deposed) };
            let assignment = if let Item::Assignment(assignment) = &item { Some(assignment.clone()) } else { None };
            self.applied.push(written.log_id.index, (item, written.response));
            return Ok(assignment);
        }
    }

    /// Takes the applied entries that every in-sync replica has flushed.
    pub fn acknowledge(&mut self, in_sync: &InSync) -> Option<Acknowledged> {
        let acknowledgement::Acknowledged { entries, last_index: index, copies } = self.applied.acknowledge(in_sync)?;
        let (mut last, mut assignment, mut replies) = (None, None, Vec::new());
        for (item, Applied { outcome, view }) in entries {
            last = Some(view);
            match item {
                Item::Request(request) => replies.extend(outcome.map(|outcome| (request, outcome))),
                Item::Assignment(acknowledged) => assignment = Some(acknowledged),
                Item::Level(_) => {}
            }
        }
        last.map(|view| Acknowledged { index, copies, view, assignment, replies })
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        for item in self.queued.drain(..) {
            if let Item::Request(request) = item {
                request.refuse();
            }
        }
    }
}
