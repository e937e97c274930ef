//! Whether two replicas hold one history.
//!
//! Raft takes two entries with the same term and index for the same entry, and a follower never looks again at what it
//! has committed. Both are sound only while no replica forgets a vote or an entry. A disk that was rolled back breaks
//! that, and Raft would then join two histories without a word. These checks need nothing but headers.

use std::{io, sync::atomic::Ordering::SeqCst};

use flotilla_storage::Parts;
use openraft::{EntryPayload, LogIdOptionExt};

use super::Replica;
use crate::{
    types::{self, Data, Entry, EntryId},
    wire::{History, Term, Wired},
};

/// Every checkpoint holds them. Two histories are compared as soon as they meet, which is within a few elections, counting those
/// by which a leader wakes. Past that, only the follower's last applied entry is compared.
const KEPT_TERMS: usize = 32;

/// The latest terms of a log, oldest first and with none left out between them.
#[derive(Clone, Default)]
pub struct Terms(pub Vec<Term>);

impl Terms {
    /// Takes in the entry that follows `previous`.
    pub fn note(&mut self, previous: Option<EntryId>, entry: &Entry) {
        let number = types::term_of(&entry.log_id);
        if previous.is_none_or(|previous| types::term_of(&previous) != number) {
            self.0.drain(..self.0.len().saturating_sub(KEPT_TERMS - 1));
            self.0.push(Term { number, first_index: entry.log_id.index, leader_run: 0 });
        }
        if let EntryPayload::Normal(Data::Assignment(assignment)) = &entry.payload
            && let Some(term) = self.0.last_mut().filter(|term| term.leader_run == 0)
        {
            term.leader_run = assignment.leader_run;
        }
    }

    fn term_at(&self, index: u64) -> Option<u64> {
        self.0.iter().rfind(|term| term.first_index <= index).map(|term| term.number)
    }

    /// Two logs that both have a term got it from one leader, and so are the same up to its start. Returns an index at
    /// which these are not.
    fn mismatch(&self, theirs: &[Term]) -> Option<u64> {
        let common = self.0.iter().rfind(|ours| theirs.iter().any(|term| term.number == ours.number))?.number;
        let is_later = |term: &&Term| term.number > common;
        let pairs = self.0.iter().rev().skip_while(is_later).zip(theirs.iter().rev().skip_while(is_later));
        let differ = |(ours, theirs): &(&Term, &Term)| {
            let are_runs_known = ours.leader_run != 0 && theirs.leader_run != 0;
            (ours.number, ours.first_index) != (theirs.number, theirs.first_index)
                || (are_runs_known && ours.leader_run != theirs.leader_run)
        };
        pairs.filter(differ).map(|(ours, theirs)| ours.first_index.min(theirs.first_index)).min()
    }
}

impl Replica {
    /// What a follower tells its leader.
    pub async fn history(&self) -> io::Result<History> {
        let applied = self.state.read().applied;
        let (terms, _) = self.terms().await?;
        // The vote is read last, so that it is no older than the leader that committed the applied entry.
        Ok(History { terms: terms.0, applied: applied.as_ref().map(Wired::to_wire), voted: self.voted_term()? })
    }

    /// The index of an entry by which a follower's history has parted from that of this replica, which leads in `term`.
    pub async fn divergence(&self, term: u64, theirs: &History) -> io::Result<Option<u64>> {
        // A deposed leader may well lack committed entries. The follower refuses it anyway.
        if theirs.voted > term {
            return Ok(None);
        }
        let (terms, end) = self.terms().await?;
        if self.voted_term()? > term {
            return Err(io::Error::other("another leader may be rewriting this replica's log"));
        }
        let mismatch = terms.mismatch(&theirs.terms);
        let Some(committed) = theirs.applied.filter(|_| mismatch.is_none()) else { return Ok(mismatch) };
        let is_missing = committed.index >= end
            || self.term_at(&terms, committed.index).await?.is_some_and(|ours| ours != committed.term);
        Ok(is_missing.then_some(committed.index))
    }

    /// `None` for an entry that is long purged. A follower that is so far behind gets a snapshot in place of all it has.
    pub(super) async fn term_at(&self, terms: &Terms, index: u64) -> io::Result<Option<u64>> {
        match terms.term_at(index) {
            None => Ok(self.read(index, index + 1, Parts::Headers).await?.first().map(|it| types::term_of(&it.log_id))),
            known => Ok(known),
        }
    }

    /// The terms of the whole log, applied or not, and where it ends. It fails if the log is rewritten meanwhile.
    pub(super) async fn terms(&self) -> io::Result<(Terms, u64)> {
        let truncations = self.truncations.load(SeqCst);
        let (mut terms, mut last) = {
            let state = self.state.read();
            (state.terms.clone(), state.applied)
        };
        let end = self.log.indexes().end.0;
        while last.next_index() < end {
            let entries = self.read(last.next_index(), end, Parts::Headers).await?;
            let follows = entries.first().is_some_and(|first| first.log_id.index == last.next_index());
            if !follows || self.truncations.load(SeqCst) != truncations {
                return Err(io::Error::other("its log changed while it was being read"));
            }
            for entry in entries {
                terms.note(last.replace(entry.log_id), &entry);
            }
        }
        Ok((terms, last.next_index()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each term is a number, a first index and a leader's run.
    fn mismatch(ours: &[(u64, u64, u64)], theirs: &[(u64, u64, u64)]) -> Option<u64> {
        let term = |&(number, first_index, leader_run): &(u64, u64, u64)| Term { number, first_index, leader_run };
        Terms(ours.iter().map(term).collect()).mismatch(&Vec::from_iter(theirs.iter().map(term)))
    }

    #[test]
    fn a_follower_that_is_behind_or_has_a_deposed_leaders_entries_is_of_one_history() {
        let leader = [(1, 1, 71), (3, 9, 73), (5, 20, 75)];
        assert_eq!(mismatch(&leader, &[]), None);
        assert_eq!(mismatch(&leader, &[(0, 0, 0), (1, 1, 71)]), None);
        assert_eq!(mismatch(&leader, &[(1, 1, 71), (2, 12, 72)]), None);
        assert_eq!(mismatch(&leader, &[(3, 9, 0), (4, 25, 74)]), None);
    }

    #[test]
    fn a_term_that_was_won_twice_is_found() {
        let leader = [(1, 1, 71), (3, 9, 73), (5, 20, 75)];
        assert_eq!(mismatch(&leader, &[(1, 1, 71), (3, 9, 99)]), Some(9));
        assert_eq!(mismatch(&leader, &[(3, 12, 0)]), Some(9));
        assert_eq!(mismatch(&leader, &[(1, 1, 71), (2, 9, 72), (5, 20, 0)]), Some(9));
    }

    #[test]
    fn only_the_latest_terms_are_kept_and_only_from_their_start() {
        let (mut terms, mut previous) = (Terms::default(), Some(types::entry_id(0, 0)));
        for index in 1..200 {
            let entry = Entry { log_id: types::entry_id(index / 2, index), payload: EntryPayload::Blank };
            terms.note(previous.replace(entry.log_id), &entry);
            assert_eq!(terms.term_at(index), (index > 1).then_some(index / 2));
        }
        assert_eq!((terms.0.len(), terms.term_at(100)), (KEPT_TERMS, None));
    }
}
