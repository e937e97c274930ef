//! What a group replicates.

use std::{any::Any, sync::Arc};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogIndex};
use flotilla_storage::Row;

/// Stored or replicated bytes that this release cannot read.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}; it is damaged, or was written by a later release")]
pub struct Undecodable(pub String);

impl From<prost::DecodeError> for Undecodable {
    fn from(error: prost::DecodeError) -> Self {
        Self(error.to_string())
    }
}

impl From<Undecodable> for std::io::Error {
    fn from(error: Undecodable) -> Self {
        Self::other(error)
    }
}

/// A command that Raft has committed. Its payload is not here: a state machine never reads one.
#[derive(Debug, Clone, Copy)]
pub struct Committed<'a> {
    pub index: LogIndex,
    /// The term in which its leader took the group over. The election by which a sleeping leader wakes does not count.
    pub term: u64,
    pub command: &'a [u8],
}

/// A plain function from state and command to state and outcome. It does no I/O and reads no clock, so that replaying
/// the log always gives the same state.
pub trait StateMachine: Sized + Send + Sync + 'static {
    /// Stored with each replica, to tell the machines apart at start-up.
    const KIND: &'static str;
    /// The answer to a proposal.
    type Outcome: Send + Sync + 'static;
    /// What a leader shows its readers. One is taken after each entry, and shown once that entry is acknowledged.
    type View: Send + Sync + 'static;

    /// May add a row to the log's index. Row keys must rise.
    fn apply(&mut self, entry: Committed<'_>) -> Result<(Self::Outcome, Option<Row>), Undecodable>;

    /// The commands from here on follow the rules of this level. Every log begins at level 1. A machine whose rules differ
    /// between levels keeps the level in its state, and makes here any change that the new rules need.
    fn raise_level(&mut self, _: FeatureLevel) {}

    fn view(&self) -> Self::View;

    /// The first entry whose payload is still wanted; those before it are purged, and so are those that the log's
    /// compacted section has released. `None` if the state is all there is.
    fn first_needed(&self) -> Option<LogIndex> {
        None
    }

    /// A key above every row so far, and no higher than the next.
    fn next_row(&self) -> u64 {
        0
    }

    fn save(&self) -> Bytes;

    fn load(saved: &[u8]) -> Result<Self, Undecodable>;
}

pub(crate) type AnyOutcome = Box<dyn Any + Send + Sync>;
pub(crate) type AnyView = Arc<dyn Any + Send + Sync>;
pub(crate) type Loader = fn(&[u8]) -> Result<Box<dyn AnyMachine>, Undecodable>;

/// A [`StateMachine`] without its types, so that openraft is compiled once, here, and not for each machine.
pub(crate) trait AnyMachine: Any + Send + Sync {
    fn apply(&mut self, entry: Committed<'_>) -> Result<(AnyOutcome, Option<Row>), Undecodable>;
    fn raise_level(&mut self, level: FeatureLevel);
    fn view(&self) -> AnyView;
    fn first_needed(&self) -> Option<LogIndex>;
    fn next_row(&self) -> u64;
    fn save(&self) -> Bytes;
}

impl<M: StateMachine> AnyMachine for M {
    fn apply(&mut self, entry: Committed<'_>) -> Result<(AnyOutcome, Option<Row>), Undecodable> {
        let (outcome, row) = M::apply(self, entry)?;
        Ok((Box::new(outcome), row))
    }

    fn raise_level(&mut self, level: FeatureLevel) {
        M::raise_level(self, level);
    }

    fn view(&self) -> AnyView {
        Arc::new(M::view(self))
    }

    fn first_needed(&self) -> Option<LogIndex> {
        M::first_needed(self)
    }

    fn next_row(&self) -> u64 {
        M::next_row(self)
    }

    fn save(&self) -> Bytes {
        M::save(self)
    }
}

pub(crate) fn loader<M: StateMachine>() -> Loader {
    |saved| Ok(Box::new(M::load(saved)?))
}
