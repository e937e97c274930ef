//! Runs the groups of one coordinator log, while this node leads it.

mod admission;
mod commits;
mod expiry;
mod survey;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use flotilla_base::{Error, ErrorKind, FeatureLevel, GroupName, Result};
use flotilla_controller::Controller;
use flotilla_host::{self as host, Instant};
use flotilla_metadata::{Log, Metadata};
use flotilla_partition::Partitions;
use flotilla_replication::{Proposal, RaftGroup, codec};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::Notify, time};

pub use self::{commits::PendingCommit, survey::LagSurvey};
use crate::{
    GroupSummary,
    commit_order::CommitOrder,
    live::LiveGroup,
    offset_store::{Effect, Entry, OffsetStore, StoredGroup},
    slot::{Saved, Slot},
};

/// How often sessions, rebalances and acquisitions are checked, while there are members.
const TICK: Duration = Duration::from_millis(100);

/// The groups in memory during one term.
pub(crate) struct LoadedGroups {
    pub term: u64,
    /// The last recovery that the offset store allowed for when the groups were loaded.
    rewound: u64,
    pub slots: HashMap<GroupName, Slot>,
    pub order: CommitOrder,
}

/// One request's exclusive hold on a group.
pub struct Turn<'a> {
    pub slot: &'a mut Slot,
    /// Without the changes that are still in flight.
    pub stored: Option<&'a StoredGroup>,
    pub order: &'a mut CommitOrder,
    pub metadata: &'a Metadata,
    pub now: Instant,
}

pub struct Coordinator {
    pub log: RaftGroup<OffsetStore>,
    loaded: Mutex<Option<LoadedGroups>>,
    pub(crate) has_work: Notify,
    /// When the last attempt to make room ended. It is held during one, so that requests wait for its result.
    pub(crate) made_room: tokio::sync::Mutex<Option<Instant>>,
    controller: Arc<Controller>,
    /// For the log start offsets, which decide what may expire.
    partitions: Arc<Partitions>,
    /// How many groups the node's coordinators have expired since it started.
    expired: Arc<AtomicU64>,
}

impl Coordinator {
    pub fn new(
        log: RaftGroup<OffsetStore>,
        controller: Arc<Controller>,
        partitions: Arc<Partitions>,
        expired: Arc<AtomicU64>,
    ) -> Self {
        let (loaded, has_work, made_room) = Default::default();
        Self { log, loaded, has_work, made_room, controller, partitions, expired }
    }

    /// Acts on a group, and returns once whatever the result rests on is acknowledged.
    pub(crate) async fn turn<T>(&self, name: &GroupName, act: impl FnOnce(Turn<'_>) -> Result<T>) -> Result<T> {
        let (result, saved) = self.decide(name, act)?;
        if saved.await { result } else { Err(not_coordinator()) }
    }

    /// Acts on a group. Nobody may be told the result until it is saved.
    pub(crate) fn decide<T>(
        &self,
        name: &GroupName,
        act: impl FnOnce(Turn<'_>) -> Result<T>,
    ) -> Result<(Result<T>, Saved)> {
        let (metadata, now) = (self.controller.metadata(), host::now());
        let decided = self.with_loaded(now, |LoadedGroups { term, slots, order, .. }, store| {
            let stored = store.groups.get(name);
            // After a failed save, the offset store is the truth.
            let kept = slots.remove(name).filter(|slot| slot.is_saved() != Some(false));
            let slot = kept.map_or_else(|| LiveGroup::load(stored, now).map(Slot::new), Ok)?;
            let slot = slots.entry(name.clone()).or_insert(slot);
            slot.group.refresh(&metadata);
            let result = act(Turn { slot, stored, order, metadata: &metadata, now });
            self.save(*term, name, slot, now);
            let saved = slot.saved.clone();
            if slot.is_idle() {
                slots.remove(name);
            }
            Ok((result, saved))
        });
        self.has_work.notify_one();
        decided
    }

    pub fn list(&self) -> Result<Vec<GroupSummary>> {
        self.with_loaded(host::now(), |loaded, store| {
            let unsaved = loaded.slots.keys().filter(|name| !store.groups.contains_key(name));
            let summary =
                |name| self.summarize(name, loaded.slots.get(name).map(|it| &it.group), store.groups.get(name));
            Ok(store.groups.keys().chain(unsaved).filter_map(summary).collect())
        })
    }

    /// Reads the offset store, if this node leads it and it allows for every forced recovery.
    pub(crate) fn read_current<T>(&self, read: impl FnOnce(&OffsetStore) -> T) -> Result<T> {
        self.log.lead().ok_or_else(not_coordinator)?;
        let last_recovery = self.controller.read(|metadata| metadata.last_recovery);
        self.log.read(|store, _| (store.rewound >= last_recovery).then(|| read(store))).ok_or_else(not_coordinator)
    }

    pub(crate) fn with_loaded<T>(
        &self,
        now: Instant,
        act: impl FnOnce(&mut LoadedGroups, &OffsetStore) -> Result<T>,
    ) -> Result<T> {
        let mut held = self.loaded.lock();
        let Some(term) = self.log.lead().map(|lead| lead.term) else {
            *held = None;
            return Err(not_coordinator());
        };
        let last_recovery = self.controller.read(|metadata| metadata.last_recovery);
        self.log.read(|store, _| {
            if store.rewound < last_recovery {
                *held = None;
                return Err(not_coordinator());
            }
            held.take_if(|loaded| (loaded.term, loaded.rewound) != (term, store.rewound));
            let loaded = held.get_or_insert_with(|| {
                let active = store.groups.iter().filter(|(_, stored)| stored.members.is_some());
                // A group that cannot be loaded says so when it is next asked for.
                let load = |(name, stored): (&GroupName, _)| {
                    Some((name.clone(), Slot::new(LiveGroup::load(Some(stored), now).ok()?)))
                };
                let slots = active.filter_map(load).collect();
                LoadedGroups { term, rewound: store.rewound, slots, order: CommitOrder::default() }
            });
            act(loaded, store)
        })
    }

    /// Proposing under the lock makes the log's order the order of the decisions.
    pub(crate) fn save(&self, term: u64, name: &GroupName, slot: &mut Slot, now: Instant) {
        let changes = slot.group.take_changes(now);
        if !changes.is_empty() {
            let level = self.controller.read(|metadata| metadata.level);
            let time_ms = (level >= FeatureLevel::V2).then(|| self.log.time().now_ms);
            let command = codec::encode(&Entry::Group { term, name: name.clone(), changes, time_ms });
            let (earlier, proposed) =
                (slot.saved.clone(), self.log.propose(Proposal { command, ..Proposal::default() }));
            let is_acknowledged = async { proposed?.await };
            // On a task of its own, since polling a chain of all the commits in flight could overflow the stack.
            let saving =
                host::spawn_detached(async { (matches!(is_acknowledged.await, Ok(Effect::Done))) & earlier.await });
            slot.saved = saving.map(|is_saved| is_saved.unwrap_or(false)).boxed().shared();
        }
        slot.wake();
    }

    /// `None` if there is no such group.
    pub(crate) fn summarize(
        &self,
        name: &GroupName,
        live: Option<&LiveGroup>,
        stored: Option<&StoredGroup>,
    ) -> Option<GroupSummary> {
        let (name, coordinator) = (name.clone(), self.controller.node().id());
        Some(match live.filter(|live| !live.is_empty()) {
            Some(live) => {
                let (kind, state, members) = (live.kind(), live.state(), live.len());
                GroupSummary { name, kind, state, members, ephemeral: live.ephemeral, coordinator }
            }
            None => GroupSummary {
                name,
                kind: stored?.kind.clone(),
                state: Default::default(),
                members: 0,
                ephemeral: false,
                coordinator,
            },
        })
    }

    /// Returns whether any group still needs its clock.
    fn tick(&self) -> Result<bool> {
        let (metadata, now) = (self.controller.metadata(), host::now());
        self.with_loaded(now, |LoadedGroups { term, slots, .. }, store| {
            for (name, slot) in slots.iter_mut() {
                if slot.is_saved() == Some(false) {
                    *slot = Slot::new(LiveGroup::load(store.groups.get(name), now)?);
                }
                slot.group.refresh(&metadata);
                slot.tick(now);
                self.save(*term, name, slot, now);
            }
            slots.retain(|_, slot| !slot.is_idle());
            Ok(!slots.is_empty())
        })
    }

    /// Ends when the replica stops.
    pub async fn run(self: Arc<Self>) {
        let ticking = async {
            loop {
                match self.tick() {
                    Ok(true) => {}
                    Ok(false) => {
                        let term = self.log.lead().map(|lead| lead.term);
                        tokio::select! {
                            () = self.has_work.notified() => {}
                            () = self.log.wait_for_lead(|lead| lead.map(|lead| lead.term) != term) => {}
                        }
                    }
                    Err(_) => self.log.wait_for_lead(|lead| lead.is_some()).await,
                }
                time::sleep(TICK).await;
            }
        };
        tokio::select! {
            () = self.log.stopped() => {}
            () = ticking => {}
            () = self.keep_tidy() => {}
            () = self.follow_recoveries() => {}
        }
    }

    /// Pulls positions back to where recovered logs end. Until that is done, no group is served.
    async fn follow_recoveries(&self) {
        loop {
            self.log.wait_for_lead(|lead| lead.is_some()).await;
            let (metadata, entries) = self.controller.snapshot();
            let (serial, rewound) = (metadata.last_recovery, self.log.read(|store, _| store.rewound));
            if rewound >= serial {
                self.controller.changed_since(entries).await;
                continue;
            }
            let end = |log: &Log| log.recoveries.iter().filter(|it| it.serial > rewound).map(|it| it.end).min();
            let ends = metadata.logs().filter_map(|log| Some((log.id, end(log)?))).collect();
            let command = codec::encode(&Entry::Rewind { serial, ends });
            // Under the lock, so that it follows whatever a turn is deciding from the earlier positions.
            let proposed = {
                let _turns = self.loaded.lock();
                self.log.propose(Proposal { command, ..Proposal::default() })
            };
            if async { proposed?.await }.await.is_err() {
                time::sleep(TICK).await;
            }
            self.has_work.notify_one();
        }
    }
}

pub(crate) fn not_coordinator() -> Error {
    ErrorKind::NotLeader.with("its coordinator has changed, or is not ready yet")
}
