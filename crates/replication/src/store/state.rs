//! Everything that a group's log adds up to.

use flotilla_base::{FeatureLevel, LogIndex};
use flotilla_storage::Row;
use openraft::EntryPayload;

use super::history::Terms;
use crate::{
    Committed, Undecodable,
    machine::{AnyMachine, AnyOutcome, Loader},
    types::{self, Assignment, Data, Entry, EntryId, StoredMembership},
    wire::{self, Checkpoint, Wired},
};

pub struct State {
    pub applied: Option<EntryId>,
    pub membership: StoredMembership,
    pub assignment: Assignment,
    pub level: FeatureLevel,
    pub(super) terms: Terms,
    pub machine: Box<dyn AnyMachine>,
}

impl State {
    pub fn load(checkpoint: &Checkpoint, load_machine: Loader) -> Result<Self, Undecodable> {
        Ok(Self {
            applied: checkpoint.applied.map(Wired::from_wire),
            membership: wire::stored_membership(checkpoint),
            assignment: Wired::from_field(checkpoint.assignment.clone()),
            level: wire::level(checkpoint.level),
            terms: Terms(checkpoint.terms.clone()),
            machine: load_machine(&checkpoint.machine)?,
        })
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            applied: self.applied.as_ref().map(Wired::to_wire),
            membership_id: self.membership.log_id().as_ref().map(Wired::to_wire),
            membership: Some(self.membership.membership().to_wire()),
            assignment: Some(self.assignment.to_wire()),
            machine: self.machine.save(),
            compacted_section: None,
            level: wire::level_field(self.level),
            terms: self.terms.0.clone(),
        }
    }

    /// The index of the first entry that has not been applied.
    pub fn next_index(&self) -> u64 {
        self.applied.map_or(0, |applied| applied.index + 1)
    }

    pub fn apply(&mut self, entry: Entry, rows: &mut Vec<Row>) -> Result<Option<AnyOutcome>, Undecodable> {
        self.terms.note(self.applied, &entry);
        let mut outcome = None;
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.membership = StoredMembership::new(Some(entry.log_id), members),
            EntryPayload::Normal(Data::Assignment(assignment)) => self.assignment = assignment,
            EntryPayload::Normal(Data::Level(level)) => {
                self.level = level;
                self.machine.raise_level(level);
            }
            EntryPayload::Normal(Data::Command { command, .. }) => {
                let index = LogIndex(entry.log_id.index);
                let term = self.assignment.epoch.unwrap_or(types::term_of(&entry.log_id));
                let (result, row) = self.machine.apply(Committed { index, term, command: &command })?;
                outcome = Some(result);
                rows.extend(row);
            }
        }
        self.applied = Some(entry.log_id);
        Ok(outcome)
    }
}
