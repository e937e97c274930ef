//! What a coordinator is asked about one of its groups. Every request is safe to repeat.

mod membership;
mod offsets;
mod transactional;

use std::sync::Arc;

use flotilla_base::{Error, GroupFault, GroupName, Result};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub use self::{
    membership::{AwaitChange, ClassicHeartbeat, Delete, Describe, Leave, MintMemberId},
    offsets::{Acknowledge, Acquire, Begin, CommitOffsets, DeleteOffsets, FetchOffsets},
    transactional::{FetchStableOffsets, MarkOffsets, StableOffsets, StageOffsets},
};
use crate::{
    classic::Reply,
    coordinator::{Coordinator, Turn, not_coordinator},
    room::Applicant,
};

/// One group on its coordinator, which is what answers these requests.
pub struct ConsumerGroup {
    pub(crate) coordinator: Arc<Coordinator>,
    pub(crate) name: GroupName,
    /// Cancelled when the node begins to stop.
    pub(crate) leaving: CancellationToken,
}

impl ConsumerGroup {
    async fn turn<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.coordinator.turn(&self.name, act).await
    }

    /// A turn that may add a member, and with it a group.
    async fn admitting<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.require_room_for_members(Applicant::Newcomer)?;
        if self.coordinator.log.read(|store, _| !store.groups.contains_key(&self.name)) {
            self.coordinator.require_room_for_offsets(&self.name).await?;
        }
        self.turn(act).await
    }

    fn require_room_for_members(&self, who: Applicant) -> Result<()> {
        self.coordinator.require_room_for_members(&self.name, who)
    }

    /// A turn on a group that exists, once the offset store has all its earlier changes.
    async fn existing<T>(&self, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        self.turn(|_| Ok(())).await?;
        self.turn(|turn| match turn.stored.is_some() || !turn.slot.group.is_empty() {
            true => act(turn),
            false => Err(GroupFault::Unknown.with("it does not exist")),
        })
        .await
    }

    async fn reply(&self, waiting: oneshot::Receiver<Reply>) -> Result<Reply> {
        let reply = self.leaving.run_until_cancelled(waiting).await.ok_or_else(not_coordinator)?;
        self.turn(|_| Ok(())).await?;
        match reply {
            Ok(Reply::Dismissed(error) | Reply::SyncRefused(error)) => Err(error),
            Ok(reply) => Ok(reply),
            Err(_) => Err(superseded()),
        }
    }
}

fn superseded() -> Error {
    GroupFault::Rebalancing.with("the group has moved on; join again")
}
