//! Lets the news of a commit wait for the next entries.
//!
//! openraft follows each commit with an append that has no entries, which doubles the messages of a lightly loaded
//! group. The next append that has entries says the same, and its answer settles both.

use flotilla_host as host;
use futures::{Stream, StreamExt, stream};
use openraft::raft::AppendEntriesRequest;
use tokio::time;

use crate::{timing, types::Types};

type Append = AppendEntriesRequest<Types>;

/// The first append never waits: it may be looking for the end of the follower's log.
pub fn commits(appends: impl Stream<Item = Append> + Unpin) -> impl Stream<Item = Append> {
    stream::unfold((appends.fuse(), true), |(mut appends, is_first)| async move {
        let mut append = appends.next().await?;
        let deadline = host::now() + timing::COMMIT_DELAY;
        while !is_first
            && append.entries.is_empty()
            && let Ok(Some(next)) = time::timeout_at(deadline, appends.next()).await
        {
            append = next;
        }
        Some((append, (appends, false)))
    })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{FutureExt, channel::mpsc};
    use openraft::EntryPayload;

    use super::*;
    use crate::types::{self, Vote};

    fn append(committed: u64, entries: std::ops::Range<u64>) -> Append {
        let entry = |index| types::Entry { log_id: types::entry_id(1, index), payload: EntryPayload::Blank };
        Append {
            vote: Vote::new_committed(1, 1.into()),
            prev_log_id: Some(types::entry_id(1, entries.start - 1)),
            entries: entries.map(entry).collect(),
            leader_commit: Some(types::entry_id(1, committed)),
        }
    }

    #[tokio::test]
    async fn a_commit_goes_with_the_next_entries_or_else_alone() {
        let (appends, input) = mpsc::unbounded();
        let mut sent = pin!(commits(input).map(|it| (it.leader_commit.unwrap().index, it.entries.len())));
        appends.unbounded_send(append(1, 4..4)).unwrap();
        assert_eq!(sent.next().now_or_never(), Some(Some((1, 0))));

        appends.unbounded_send(append(2, 4..4)).unwrap();
        appends.unbounded_send(append(2, 4..6)).unwrap();
        appends.unbounded_send(append(4, 6..6)).unwrap();
        appends.unbounded_send(append(5, 6..6)).unwrap();
        assert_eq!(sent.next().await, Some((2, 2)));
        assert_eq!(sent.next().await, Some((5, 0)));
    }
}
