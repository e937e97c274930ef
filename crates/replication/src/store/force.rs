//! Looking past what a replica knows to be committed, and taking a group by force. openraft does neither.

use std::{any::Any, io};

use flotilla_base::{LogId, LogIndex, Offset};
use flotilla_metadata::nodes::Survivor;
use flotilla_storage::Slot;
use openraft::EntryPayload;

use super::{Replica, replica::next_is_missing, state::State};
use crate::{
    StateMachine,
    types::{self, Assignment, Data, Entry, Membership, Vote},
    wire::{self, Wired},
};

/// What a replica would hold if it took its group by force.
pub struct Inspection<M> {
    pub log: LogId,
    /// Its `end` is left for whoever knows the machine.
    pub survivor: Survivor,
    pub machine: M,
}

impl Replica {
    pub async fn inspect<M: StateMachine>(&self) -> io::Result<Inspection<M>> {
        let State { applied, membership, assignment, machine, .. } = self.foresee().await?;
        let last = applied.map(|last| (types::term_of(&last), last.index));
        let survivor = Survivor {
            replica: self.id,
            last,
            term: self.voted_term()?.max(last.map_or(0, |(term, _)| term)),
            voters: membership.membership().get_joint_config().clone(),
            in_sync: assignment.in_sync.contains(&self.id),
            end: Offset::default(),
        };
        let machine = (machine as Box<dyn Any>).downcast().map_err(|_| io::Error::other("it is of another kind"))?;
        Ok(Inspection { log: self.log.id(), survivor, machine: *machine })
    }

    pub(super) fn voted_term(&self) -> io::Result<u64> {
        Ok(self.log.load(Slot::Vote)?.map(Vote::decode).transpose()?.map_or(0, |vote| vote.leader_id.term))
    }

    pub fn has_applied_term(&self, term: u64) -> bool {
        self.state.read().applied.is_some_and(|applied| types::term_of(&applied) >= term)
    }

    /// Makes this replica the only member of its group, with all that its log holds. openraft must be stopped.
    /// A second call, or one after a crash half-way, finishes the job and does no more.
    pub async fn force_membership(&self, term: u64) -> io::Result<()> {
        let state = self.foresee().await?;
        if state.applied.is_some_and(|last| types::term_of(&last) >= term) {
            return Ok(());
        }
        // The vote first: openraft refuses a log that is ahead of it.
        self.log.save(Slot::Vote, Vote::new(term, self.id).encode()).await?;
        let (first, alone) = (state.next_index(), [self.id].into());
        let assignment = Assignment { in_sync: [self.id].into(), leader_run: 0, epoch: None, ..state.assignment };
        let payloads = [
            EntryPayload::Membership(Membership::new_with_defaults(vec![alone], [])),
            EntryPayload::Normal(Data::Assignment(assignment)),
        ];
        let pack =
            |(index, payload)| (LogIndex(index), wire::pack(Entry { log_id: types::entry_id(term, index), payload }));
        self.log.append((first..).zip(payloads).map(pack).collect(), drop);
        Ok(self.log.flush().await?)
    }

    /// A copy of the state, with every entry of the log applied.
    async fn foresee(&self) -> io::Result<State> {
        let (checkpoint, end) = (self.state.read().checkpoint(), self.log.indexes().end.0);
        let mut state = State::load(&checkpoint, self.load_machine)?;
        if self.replay(&mut state, end).await? { Ok(state) } else { Err(next_is_missing(&state)) }
    }
}
