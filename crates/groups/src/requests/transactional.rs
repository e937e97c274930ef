//! The requests by which a group takes part in transactions. They need feature level 2.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{LogId, Offset, Result, TransactionFault};
use flotilla_partition::{Marker, TransactionKey};
use flotilla_replication::rpc::Call;
use serde::{Deserialize, Serialize};

use super::ConsumerGroup;
use crate::{
    Commit, Committer, Progress,
    coordinator::not_coordinator,
    offset_store::{Change, StoredGroup},
};

/// Keeps offsets until their transaction ends. It takes all of them or none.
#[derive(Clone, Serialize, Deserialize)]
pub struct StageOffsets {
    pub transaction: TransactionKey,
    /// The member that has read up to them. A producer need not name one, and then only its transactional id fences it.
    pub by: Option<Committer>,
    pub commits: Vec<(LogId, Option<Commit>)>,
    /// The first record of each log that the transaction has processed, where its producer says so. A subscription has no
    /// generation, so only these show that it has lost a partition and got it back.
    pub firsts: Vec<(LogId, Offset)>,
}

impl Call for StageOffsets {
    const NAME: &'static str = "StageOffsets";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        let (Self { transaction, by, commits, firsts }, ConsumerGroup { coordinator, name, .. }) = (self, group);
        // A position that exists can always move, however full the coordinator is, by one transaction at a time.
        let is_contended = coordinator.log.read(|store, _| {
            let pending = store.groups.get(name).map(|stored| &stored.pending);
            pending.is_some_and(|it| commits.iter().any(|(log, _)| it.has_another(*log, transaction.producer)))
        });
        let has_retraction = commits.iter().any(|(_, commit)| commit.is_none());
        if is_contended || has_retraction || !coordinator.growing(name, &commits).is_empty() {
            coordinator.require_room_for_offsets(name).await?;
        }
        if !firsts.is_empty() {
            // The partition's last owner may have offsets on their way into the log.
            group.turn(|_| Ok(())).await?;
        }
        let staging = group.turn(|turn| {
            turn.stored.map_or(Ok(()), |stored| check_unprocessed(stored, transaction, &firsts))?;
            turn.slot.group.stage(by.as_ref(), transaction, commits, turn.now)
        });
        staging.await
    }
}

fn check_unprocessed(group: &StoredGroup, transaction: TransactionKey, firsts: &[(LogId, Offset)]) -> Result<()> {
    let is_taken = |(log, first): &(LogId, Offset)| {
        group.offsets.get(log).is_some_and(|progress| progress.commit.offset > *first)
            || group.pending.has_another(*log, transaction.producer)
    };
    match firsts.iter().find(|first| is_taken(first)) {
        Some((_, first)) => Err(TransactionFault::PartitionLost
            .with(format!("the record at offset {first} has been processed already, or is in another transaction"))),
        None => Ok(()),
    }
}

/// Commits or drops the offsets of a transaction.
#[derive(Clone, Serialize, Deserialize)]
pub struct MarkOffsets(pub Marker);

impl Call for MarkOffsets {
    const NAME: &'static str = "MarkOffsets";
    type Part = ConsumerGroup;
    type Answer = ();

    async fn answer(self, group: &ConsumerGroup) -> Result<()> {
        let marking = group.turn(|turn| {
            turn.slot.group.record(Change::Mark(self.0));
            Ok(())
        });
        marking.await
    }
}

/// Like [`super::FetchOffsets`], and says which of them a transaction may be about to move.
#[derive(Clone, Serialize, Deserialize)]
pub struct FetchStableOffsets;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StableOffsets {
    pub offsets: BTreeMap<LogId, Progress>,
    /// A consumer that began at the committed offset of one of these could do again what is about to commit.
    pub unstable: BTreeSet<LogId>,
}

impl Call for FetchStableOffsets {
    const NAME: &'static str = "StableOffsets";
    type Part = ConsumerGroup;
    type Answer = StableOffsets;

    async fn answer(self, group: &ConsumerGroup) -> Result<StableOffsets> {
        group.coordinator.log.confirmed_lead().await.ok_or_else(not_coordinator)?;
        // The partition's last owner may have offsets on their way into the log.
        group.turn(|_| Ok(())).await?;
        let reading = group.turn(|turn| {
            let found = turn
                .stored
                .map(|it| StableOffsets { offsets: it.offsets.clone(), unstable: it.pending.logs().collect() });
            Ok(found.unwrap_or_default())
        });
        reading.await
    }
}
