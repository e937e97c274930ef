//! openraft's log storage.

use std::{
    fmt::Debug,
    io,
    ops::{Bound, Range, RangeBounds, RangeInclusive},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use flotilla_base::LogIndex;
use flotilla_storage::{Parts, Slot};
use futures::{Stream, TryStreamExt, stream};
use openraft::{
    LogIdOptionExt, LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};

use super::Replica;
use crate::{
    peers::ReadTurn,
    types::{self, Entry, EntryId, Types, Vote},
    wire::{self, Wired},
};

/// This many headers are quicker to read than to search.
const SCANNED_ENTRIES: u64 = 256;

/// The whole log must be on disk before Raft starts on it, because openraft takes whatever it finds to be durable.
#[derive(Clone)]
pub struct LogStore(pub Arc<Replica>);

impl LogStore {
    fn load<T: Wired>(&self, slot: Slot) -> io::Result<Option<T>> {
        Ok(self.0.log.load(slot)?.map(T::decode).transpose()?)
    }

    fn headers(&self, indexes: Range<u64>) -> impl Stream<Item = io::Result<Entry>> + Send {
        let chunks = stream::try_unfold(indexes, move |indexes| async move {
            let entries = self.0.read(indexes.start, indexes.end, Parts::Headers).await?;
            let rest = entries.last().map(|last| last.log_id.index + 1..indexes.end);
            io::Result::Ok(rest.map(|rest| (stream::iter(entries.into_iter().map(Ok)), rest)))
        });
        chunks.try_flatten()
    }
}

impl RaftLogReader<Types> for LogStore {
    /// openraft uses this only at start-up, to find ids and memberships. A damaged payload must not fail that.
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.headers(half_open(&range)).try_collect().await
    }

    /// openraft uses this only to apply entries, which needs no payloads.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.headers(half_open(&range))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let size = |read: &io::Result<Vec<Entry>>| read.iter().flatten().map(types::payload_bytes).sum();
        let reading = ReadTurn::read(self.0.read(start, end, Parts::Whole), size);
        let mut entries = tokio::select! {
            biased;
            entries = reading => entries?,
            // A purge, and every vote and append behind it, waits for a former leader's reads. A turn may be long in coming.
            () = self.0.deposed.notified() => Vec::new(),
        };
        // Entries after a purged one would be sent as if they followed the one before it.
        entries.truncate(if entries.first().is_some_and(|first| first.log_id.index == start) { usize::MAX } else { 0 });
        Ok(entries)
    }

    /// The last id of each term. Each waking adds a term, and the default would make several reads for every one.
    async fn get_key_log_ids(&mut self, ids: RangeInclusive<EntryId>) -> io::Result<Vec<EntryId>> {
        let (mut last_ids, mut spans) = (Vec::<EntryId>::new(), vec![ids.into_inner()]);
        let mut note = |id: EntryId| {
            last_ids.pop_if(|earlier| earlier.leader_id == id.leader_id);
            last_ids.push(id);
        };
        while let Some((first, last)) = spans.pop() {
            if first.leader_id == last.leader_id {
                note(last);
            } else if last.index - first.index <= SCANNED_ENTRIES {
                let entries = self.try_get_log_entries(first.index..=last.index).await?;
                entries.into_iter().for_each(|entry| note(entry.log_id));
            } else {
                let index = first.index.midpoint(last.index);
                let found = self.try_get_log_entries(index..=index).await?.pop();
                let middle = found.ok_or_else(|| io::Error::other(format!("entry {index} is missing")))?.log_id;
                spans.extend([(middle, last), (first, middle)]);
            }
        }
        Ok(last_ids)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        let saved = *self.0.saved_vote.lock();
        let fuller = |stored: Vote| saved.filter(|saved| saved.leader_id == stored.leader_id).unwrap_or(stored);
        let vote = self.load(Slot::Vote)?.map(fuller);
        Ok(vote.inspect(|vote| _ = self.0.term.fetch_max(vote.leader_id.term, Relaxed)))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        // A purge shows in the indexes at once, and in its slot only once that is on disk.
        if self.load::<EntryId>(Slot::Purged)?.next_index() < self.0.log.indexes().start.0 {
            self.0.log.flush().await?;
        }
        let last_purged_log_id = self.load(Slot::Purged)?;
        let end = self.0.log.indexes().end.0;
        let last = self.0.read(end.saturating_sub(1), end, Parts::Headers).await?.pop();
        Ok(LogState { last_purged_log_id, last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    /// Raft needs only the term and the candidate to last. That the candidate has won is not worth a second fsync.
    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.0.term.fetch_max(vote.leader_id.term, Relaxed);
        if self.0.saved_vote.lock().is_none_or(|saved| saved.leader_id != vote.leader_id) {
            self.0.log.save_first(Slot::Vote, vote.encode()).await?;
        }
        *self.0.saved_vote.lock() = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let entries = entries.into_iter().map(|entry| (LogIndex(entry.log_id.index), wire::pack(entry)));
        let entries: Vec<_> = entries.collect();
        self.0.note_growth(entries.iter().map(|(_, entry)| entry.size() as u64).sum());
        self.0.log.append(entries, |flushed| callback.io_completed(flushed.map_err(Into::into)));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<EntryId>) -> io::Result<()> {
        self.0.truncate(last.map_or(0, |last| last.index + 1));
        Ok(())
    }

    async fn purge(&mut self, last: EntryId) -> io::Result<()> {
        self.0.log.purge(LogIndex(last.index + 1), last.encode());
        tracing::debug!(log = %self.0.log.id(), entries = last.index + 1, "purged");
        Ok(())
    }
}

fn half_open(range: &impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(start) => start + 1,
        Bound::Unbounded => 0,
    };
    match range.end_bound() {
        Bound::Included(end) => start..end.saturating_add(1),
        Bound::Excluded(end) => start..*end,
        Bound::Unbounded => start..u64::MAX,
    }
}
