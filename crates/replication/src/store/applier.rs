//! openraft's state machine.

use std::{io, sync::Arc};

use futures::{Stream, StreamExt};
use openraft::{
    RaftSnapshotBuilder,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias::SnapshotMetaOf,
};
use tokio::sync::OwnedMutexGuard;

use super::Replica;
use crate::{
    types::{Applied, EntryId, Snapshot, StoredMembership, Types},
    wire::{self, Checkpoint},
};

/// Entries applied under one lock, with their rows in one write.
const CHUNK_ENTRIES: usize = 256;

#[derive(Clone)]
pub struct Applier {
    replica: Arc<Replica>,
    /// openraft's workers outlive its shutdown. This tells whoever restarts or deletes the replica when they are gone.
    _instance: Arc<OwnedMutexGuard<()>>,
}

impl Applier {
    pub fn new(replica: Arc<Replica>, instance: OwnedMutexGuard<()>) -> Self {
        Self { replica, _instance: Arc::new(instance) }
    }

    fn apply_chunk(&self, chunk: Vec<io::Result<EntryResponder<Types>>>) -> io::Result<()> {
        let (mut rows, mut answers) = (Vec::new(), Vec::new());
        let mut state = self.replica.state.write();
        let needed_before = state.machine.first_needed();
        let result = chunk.into_iter().try_for_each(|item| {
            let (entry, responder) = item?;
            let outcome = state.apply(entry, &mut rows)?;
            answers.extend(responder.map(|responder| (responder, Applied { outcome, view: state.machine.view() })));
            Ok(())
        });
        // Under the lock and before the answers, so that no checkpoint and no reader gets ahead of the rows.
        if !rows.is_empty() {
            self.replica.log.put_rows(rows);
        }
        if state.machine.first_needed() != needed_before {
            self.replica.trimmed.notify_one();
        }
        let applied = state.next_index();
        drop(state);
        self.replica.applied.send_replace(applied);
        answers.into_iter().for_each(|(responder, applied)| responder.send(applied));
        result
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = Checkpoint;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<EntryId>, StoredMembership)> {
        let state = self.replica.state.read();
        Ok((state.applied, state.membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut chunks = entries.ready_chunks(CHUNK_ENTRIES);
        while let Some(chunk) = chunks.next().await {
            self.apply_chunk(chunk)?;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, snapshot: Checkpoint) -> io::Result<()> {
        self.replica.install_snapshot(&snapshot).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.replica.snapshot().map_err(io::Error::other)?.map(wire::snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Applier {
    type SnapshotData = Checkpoint;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.replica.build_snapshot().await.map(wire::snapshot)
    }
}
