//! Transactions as an operator is shown them.

use std::collections::BTreeSet;

use flotilla_base::{NodeId, TransactionalId};
use flotilla_partition::{Outcome, TransactionKey};
use serde::{Deserialize, Serialize};

use crate::{Participant, ProducerEpoch, Usage, id_state::IdState};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// The id has had no transaction.
    Empty,
    Open,
    /// It is decided, and its markers are being written.
    Ending(Outcome),
    Ended(Outcome),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    pub id: TransactionalId,
    pub producer: ProducerEpoch,
    pub state: State,
    pub timeout_ms: u32,
    /// These two are present while a transaction is open or ending.
    pub transaction: Option<TransactionKey>,
    pub started_ms: Option<i64>,
    /// Lists leave them out.
    pub participants: BTreeSet<Participant>,
    pub last_used_ms: i64,
    pub coordinator: NodeId,
    /// The serial of the last forced recovery that came upon a transaction under way, and what became of that.
    pub interrupted: Option<(u64, Outcome)>,
}

/// What one node's coordinators hold, and have done since it started.
#[derive(Debug, Clone, Default)]
pub struct Statistics {
    pub ids: usize,
    /// Open or ending.
    pub transactions: usize,
    /// When the oldest of those was opened.
    pub oldest_started_ms: Option<i64>,
    pub usage: Vec<Usage>,
    pub committed: u64,
    pub aborted: u64,
    /// Of those that were aborted.
    pub timed_out: u64,
    /// How often a partition or group on this node has ended a transaction that its coordinator no longer had.
    pub abandoned: u64,
}

impl Description {
    pub(crate) fn without_participants(id: &TransactionalId, of: &IdState, coordinator: NodeId) -> Self {
        let state = match &of.current {
            Some(current) => current.marker.map_or(State::Open, |marker| State::Ending(marker.outcome)),
            None => of.history.latest().map_or(State::Empty, State::Ended),
        };
        Self {
            id: id.clone(),
            producer: of.holder,
            state,
            timeout_ms: of.timeout_ms,
            transaction: of.current.as_ref().map(|it| it.key),
            started_ms: of.current.as_ref().map(|it| it.started_ms),
            participants: BTreeSet::new(),
            last_used_ms: of.changed_ms,
            coordinator,
            interrupted: of.before_recoveries.iter().rev().find_map(|past| Some((past.recovery, past.interrupted?))),
        }
    }
}
