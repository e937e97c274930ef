//! One replica's log and state, and the checkpoints and snapshots that tie them together.

use std::{
    io,
    sync::{
        Arc,
        atomic::{
            AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use flotilla_base::{LogIndex, ReplicaId};
use flotilla_host::{self as host, Instant};
use flotilla_storage::{Flush, Head, Log, Parts, Replacement, Slot};
use openraft::EntryPayload;
use parking_lot::{Mutex, RwLock};
use prost::Message;
use tokio::sync::{Notify, watch};

use super::{state::State, transfer::Receiving};
use crate::{
    Error, Result, Undecodable,
    machine::Loader,
    timing,
    types::{self, Entry, Membership, Vote},
    wire::{self, Checkpoint, Creation, Wired},
};

/// A machine that needs none of its log has it purged in steps of this many entries.
const ENTRIES_PER_SNAPSHOT: u64 = 1024;
/// The most that one read for replication or replay returns, unless a single entry is larger.
const READ_BYTES: usize = 1 << 20;
/// A snapshot waits for a transfer until the log has grown by this much, plus the size of the compacted section.
const MAX_POSTPONED_BYTES: u64 = 1 << 30;

/// How many entries each of the saved states covers.
#[derive(Default)]
struct Saved {
    checkpoint: u64,
    snapshot: u64,
    next_checkpoint_at: Option<Instant>,
}

pub struct Replica {
    pub id: ReplicaId,
    pub log: Arc<Log>,
    pub state: RwLock<State>,
    /// How many entries have been applied.
    pub applied: watch::Sender<u64>,
    /// The latest that it has voted in, or begun to.
    pub term: AtomicU64,
    /// The last vote that this run has saved. The one on disk may not say that its candidate has won.
    pub(super) saved_vote: Mutex<Option<Vote>>,
    pub receiving: Receiving,
    /// Fires when the machine has let go of more of the log.
    pub trimmed: Notify,
    /// Fires when this replica stops leading.
    pub deposed: Notify,
    /// Each transfer to another replica holds a clone.
    pub(super) senders: Arc<()>,
    /// How much has been appended while a snapshot has been postponed.
    overdue_bytes: AtomicU64,
    /// How often the end of the log has been cut off, so that a long read can tell that it was.
    pub(super) truncations: AtomicU64,
    pub(super) load_machine: Loader,
    /// Held while a save is submitted, so that an older state never overwrites a newer one.
    saved: Mutex<Saved>,
}

impl Replica {
    pub fn open(log: Arc<Log>, load_machine: Loader) -> Result<Self> {
        let id = log.id();
        let undecodable = |error: Undecodable| Error::Log(id, error);
        let creation = Creation::decode(log.creation().clone()).map_err(|error| undecodable(error.into()))?;
        let initial = creation.initial.unwrap_or_default();
        let (checkpoint, snapshot) = (load(&log, Slot::Checkpoint)?, load(&log, Slot::Snapshot)?);
        let snapshot_covers = snapshot.as_ref().map_or(0, covers);
        let latest = checkpoint.iter().chain(&snapshot).max_by_key(|saved| covers(saved)).unwrap_or(&initial);
        let vote = log.load(Slot::Vote)?.map(Vote::decode).transpose().map_err(undecodable)?;
        Ok(Self {
            id: Wired::from_field(creation.replica),
            state: RwLock::new(State::load(latest, load_machine).map_err(undecodable)?),
            applied: watch::Sender::new(covers(latest)),
            saved: Mutex::new(Saved { checkpoint: covers(latest), snapshot: snapshot_covers, ..Saved::default() }),
            term: AtomicU64::new(vote.map_or(0, |vote| vote.leader_id.term)),
            saved_vote: Mutex::default(),
            receiving: Receiving::default(),
            trimmed: Notify::new(),
            deposed: Notify::new(),
            senders: Arc::default(),
            overdue_bytes: AtomicU64::new(0),
            truncations: AtomicU64::new(0),
            log,
            load_machine,
        })
    }

    /// Gives a founder's empty log its first entry. Every founder writes the same one, so no election is needed for it.
    pub fn found(&self) {
        let membership = self.applied_or_first_membership();
        let is_founder = membership.voter_ids().any(|voter| voter == self.id);
        if is_founder && self.log.indexes().is_empty() && *self.applied.borrow() == 0 {
            let payload = EntryPayload::Membership(membership);
            self.log.append(vec![(LogIndex(0), wire::pack(Entry { log_id: types::entry_id(0, 0), payload }))], drop);
        }
    }

    pub fn applied_or_first_membership(&self) -> Membership {
        let state = self.state.read();
        match state.applied {
            Some(_) => state.membership.membership().clone(),
            None => Membership::new_with_defaults(vec![state.assignment.in_sync.clone()], []),
        }
    }

    /// Whether it has nothing to mend, receive or purge, and its state is saved or may be saved now.
    pub fn is_at_rest(&self) -> bool {
        let (entries, applied) = (self.log.indexes(), *self.applied.borrow());
        let is_purged = entries.is_empty() || !self.awaits_purge(entries.start.0);
        let is_saved = self.saved.lock().checkpoint >= applied;
        (is_saved || self.may_checkpoint())
            && is_purged
            && !self.snapshot_is_due()
            && !self.receiving.is_under_way()
            && self.log.damage().is_empty()
    }

    /// A crash may have come between a snapshot and the trimming of its rows, which would then keep their segments.
    pub fn trim_rows_to(&self, snapshot: &Checkpoint) {
        if let Ok(next_row) = self.next_row_after(snapshot) {
            self.log.trim_rows(next_row);
        }
    }

    /// The key of the first row that a snapshot does not cover.
    pub(super) fn next_row_after(&self, snapshot: &Checkpoint) -> Result<u64, Undecodable> {
        Ok(State::load(snapshot, self.load_machine)?.machine.next_row())
    }

    /// The first few of the entries from `start` up to `end`.
    pub async fn read(&self, start: u64, end: u64, parts: Parts) -> io::Result<Vec<Entry>> {
        let entries = self.log.read(LogIndex(start)..LogIndex(end), parts, READ_BYTES).await?;
        entries.into_iter().map(|(index, entry)| Ok(wire::unpack(index.0, entry)?)).collect()
    }

    /// Saves the state if it has changed. The write follows the entries that it covers: were it on disk
    /// without them, openraft would purge the whole log at the next start.
    pub fn checkpoint(&self) -> Option<Flush> {
        let (mut saved, state) = (self.saved.lock(), self.state.read());
        (state.next_index() > saved.checkpoint).then(|| {
            saved.checkpoint = state.next_index();
            tracing::debug!(log = %self.log.id(), entries = saved.checkpoint, "checkpoint");
            let encoded = state.checkpoint().encode_to_vec();
            let rest = Duration::from_secs(encoded.len() as u64) / timing::CHECKPOINT_BYTES_PER_SECOND;
            saved.next_checkpoint_at = Some(host::now() + rest);
            self.log.save(Slot::Checkpoint, encoded.into())
        })
    }

    pub fn checkpoint_if_due(&self) -> Option<Flush> {
        self.may_checkpoint().then(|| self.checkpoint()).flatten()
    }

    fn may_checkpoint(&self) -> bool {
        self.saved.lock().next_checkpoint_at.is_none_or(|at| at <= host::now())
    }

    /// Saves the state if it has changed, and in any case waits until the whole log is on disk.
    pub fn save_all(&self) -> Flush {
        self.checkpoint().unwrap_or_else(|| self.log.flush())
    }

    /// Whether this entry is kept only because a follower is still being sent it.
    pub fn awaits_purge(&self, index: u64) -> bool {
        index < self.saved.lock().snapshot
    }

    pub fn snapshot(&self) -> Result<Option<Checkpoint>> {
        load(&self.log, Slot::Snapshot)
    }

    /// Whether a new snapshot would let enough of the log be purged, and no transfer would be wasted by that.
    pub fn snapshot_is_due(&self) -> bool {
        let (saved, state) = (self.saved.lock(), self.state.read());
        let would_purge = match self.first_needed(&state) {
            Some(first) => first > saved.snapshot,
            None => state.next_index() >= saved.snapshot + ENTRIES_PER_SNAPSHOT,
        };
        let is_postponed = would_purge
            && Arc::strong_count(&self.senders) > 1
            && self.overdue_bytes.load(Relaxed) < MAX_POSTPONED_BYTES + self.log.compacted_section().head().bytes;
        if !is_postponed {
            self.overdue_bytes.store(0, Relaxed);
        }
        would_purge && !is_postponed
    }

    pub(super) fn note_growth(&self, bytes: u64) {
        self.overdue_bytes.fetch_add(bytes, Relaxed);
    }

    /// Saves the state as of the last entry that is no longer needed.
    pub async fn build_snapshot(&self) -> io::Result<Checkpoint> {
        let first_needed = self.first_needed(&self.state.read());
        let (snapshot, next_row) = match first_needed {
            Some(first) => describe(&self.replay_until(first).await?),
            None => describe(&self.state.read()),
        };
        self.save_snapshot(&snapshot, next_row, None).await?;
        Ok(snapshot)
    }

    pub async fn install_snapshot(&self, snapshot: &Checkpoint) -> io::Result<()> {
        let state = State::load(snapshot, self.load_machine)?;
        let stored = Checkpoint { compacted_section: None, ..snapshot.clone() };
        self.save_snapshot(&stored, state.machine.next_row(), self.receiving.take(snapshot)?).await?;
        *self.state.write() = state;
        self.applied.send_replace(covers(snapshot));
        tracing::debug!(log = %self.log.id(), entries = covers(snapshot), "installed a snapshot");
        Ok(())
    }

    /// Takes another replica's snapshot and compacted section in place of all before them. Raft must not be running.
    pub async fn adopt_snapshot(
        &self,
        snapshot: &Checkpoint,
        compacted_section: (Replacement, Head),
    ) -> io::Result<()> {
        let state = State::load(snapshot, self.load_machine)?;
        self.save_snapshot(snapshot, state.machine.next_row(), Some(compacted_section)).await?;
        self.log.purge(LogIndex(covers(snapshot)), state.applied.as_ref().map(Wired::encode).unwrap_or_default());
        if covers(snapshot) > *self.applied.borrow() {
            *self.state.write() = state;
            self.applied.send_replace(covers(snapshot));
        }
        Ok(self.log.flush().await?)
    }

    /// Removes the entries from this index on.
    pub fn truncate(&self, start: u64) {
        if start < self.log.indexes().end.0 {
            tracing::debug!(log = %self.log.id(), start, "cut off entries that were never committed");
        }
        self.log.truncate(LogIndex(start));
        self.truncations.fetch_add(1, SeqCst);
    }

    /// After a restart the compacted section may be ahead of the state, and a snapshot must not be.
    fn first_needed(&self, state: &State) -> Option<u64> {
        let compacted = self.log.compacted_section().head().released.0.min(state.next_index());
        state.machine.first_needed().map(|first| first.0.max(compacted))
    }

    fn initial(&self) -> Result<Checkpoint, Undecodable> {
        Ok(Creation::decode(self.log.creation().clone())?.initial.unwrap_or_default())
    }

    /// The state just before entry `end`: the previous snapshot, and the headers since.
    async fn replay_until(&self, end: u64) -> io::Result<State> {
        loop {
            let previous = self.snapshot().map_err(io::Error::other)?;
            let mut state = State::load(&previous.map_or_else(|| self.initial(), Ok)?, self.load_machine)?;
            if self.replay(&mut state, end).await? {
                return Ok(state);
            }
            // The entries can be gone only if a later snapshot has just arrived from the leader.
            if self.saved.lock().snapshot <= state.next_index() {
                return Err(next_is_missing(&state));
            }
            self.log.flush().await?;
        }
    }

    /// Applies the entries before `end` to a copy of the state. False if the log lacks one of them.
    pub(super) async fn replay(&self, state: &mut State, end: u64) -> io::Result<bool> {
        while state.next_index() < end {
            let entries = self.read(state.next_index(), end, Parts::Headers).await?;
            if entries.first().is_none_or(|first| first.log_id.index != state.next_index()) {
                return Ok(false);
            }
            entries.into_iter().try_for_each(|entry| state.apply(entry, &mut Vec::new()).map(drop))?;
        }
        Ok(true)
    }

    async fn save_snapshot(
        &self,
        snapshot: &Checkpoint,
        next_row: u64,
        compacted_section: Option<(Replacement, Head)>,
    ) -> io::Result<()> {
        let flush = {
            let mut saved = self.saved.lock();
            if covers(snapshot) > saved.snapshot || (covers(snapshot) == saved.snapshot && compacted_section.is_some())
            {
                let encoded = snapshot.encode_to_vec().into();
                let flush = match compacted_section {
                    Some((replacement, head)) => replacement.install(head, encoded)?,
                    None => self.log.save(Slot::Snapshot, encoded),
                };
                saved.snapshot = covers(snapshot);
                flush
            } else {
                self.log.flush()
            }
        };
        self.log.trim_rows(next_row);
        Ok(flush.await?)
    }
}

pub(super) fn next_is_missing(state: &State) -> io::Error {
    io::Error::other(format!("entry {} is missing", state.next_index()))
}

fn describe(state: &State) -> (Checkpoint, u64) {
    (state.checkpoint(), state.machine.next_row())
}

pub fn covers(checkpoint: &Checkpoint) -> u64 {
    checkpoint.applied.map_or(0, |applied| applied.index + 1)
}

fn load(log: &Log, slot: Slot) -> Result<Option<Checkpoint>> {
    log.load(slot)?.map(Checkpoint::decode).transpose().map_err(|error| Error::Log(log.id(), error.into()))
}
