//! Forgetting what a coordinator no longer needs, and warning when that leaves too little room.
//!
//! A group with positions is expired only to make room, only while it has no members, and never without a line in the log.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    sync::atomic::Ordering,
    time::Duration,
};

use flotilla_base::{GroupName, LogId, Offset, Result};
use flotilla_host as host;
use flotilla_metadata::Metadata;
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::time;

use super::{Coordinator, LoadedGroups};
use crate::{
    Usage,
    live::LiveGroup,
    offset_store::{Change, StoredGroup},
    slot::Slot,
};

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
const WARNING_INTERVAL: Duration = Duration::from_secs(600);
/// Making room looks at every position, so it is done no more often than this, even for a request that is refused.
const URGENT_PAUSE: Duration = Duration::from_secs(1);
const ROUTINE_PAUSE: Duration = Duration::from_secs(10);

/// Groups that the logs have left behind go before anybody is warned.
const EXPIRE_OVERTAKEN_PERCENT: u64 = 60;
/// Idle groups lose their place in the logs, so they go only well after the warning.
const EXPIRE_IDLE_PERCENT: u64 = 90;
const MAX_IDLE_MS: i64 = 30 * 24 * 3600 * 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cause {
    /// All of its positions lie below the starts of their logs.
    Overtaken,
    Idle,
}

/// What decides which groups expire.
struct Verdicts {
    usage: Vec<Usage>,
    /// A log that has no leader just now is missing, and keeps its groups.
    starts: HashMap<LogId, Offset>,
    now_ms: i64,
}

impl Verdicts {
    fn cause(&self, name: &GroupName, group: &StoredGroup, active_ms: Option<i64>) -> Option<Cause> {
        let applies = |usage: &&Usage| usage.tenant.as_deref().is_none_or(|tenant| tenant == name.tenant());
        let percent = self.usage.iter().filter(applies).map(|usage| usage.percent).max()?;
        let mut positions = group.offsets.iter();
        if positions.all(|(log, progress)| self.starts.get(log).is_some_and(|start| progress.lies_below(*start))) {
            return (percent >= EXPIRE_OVERTAKEN_PERCENT).then_some(Cause::Overtaken);
        }
        (percent >= EXPIRE_IDLE_PERCENT && self.now_ms.saturating_sub(active_ms?) >= MAX_IDLE_MS).then_some(Cause::Idle)
    }
}

/// A group as a sweep sees it.
struct Swept<'a> {
    name: &'a GroupName,
    group: &'a StoredGroup,
    /// It has no members, and nothing is happening to it.
    is_unused: bool,
    active_ms: Option<i64>,
}

impl Coordinator {
    pub(crate) async fn keep_tidy(&self) {
        let (mut swept, mut warned) = (host::now(), BTreeMap::new());
        loop {
            time::sleep(CHECK_INTERVAL).await;
            let now = host::now();
            let forget_old = self.with_loaded(now, |loaded, _| {
                loaded.order.forget_old(now);
                Ok(())
            });
            if forget_old.is_err() {
                continue;
            }
            if now >= swept + SWEEP_INTERVAL && self.sweep().await.is_ok() {
                swept = now;
            }
            self.make_room(ROUTINE_PAUSE).await;
            warned.retain(|_, at| now < *at + WARNING_INTERVAL);
            for usage in self.usage(&self.controller.metadata()).into_iter().filter(Usage::is_crowded) {
                warned.entry((usage.table, usage.tenant.clone(), usage.is_full())).or_insert_with(|| {
                    tracing::warn!("{usage}");
                    now
                });
            }
        }
    }

    /// Boxed, since it is large and few of the requests that could need it do.
    pub(crate) fn make_room_urgently(&self) -> BoxFuture<'_, ()> {
        self.make_room(URGENT_PAUSE).boxed()
    }

    /// Does nothing if there is plenty of room, or if the last attempt ended less than `pause` ago.
    async fn make_room(&self, pause: Duration) {
        let mut ended = self.made_room.lock().await;
        if ended.is_some_and(|ended| ended.elapsed() < pause) || self.pressure().is_empty() {
            return;
        }
        // Expiry does not need the controller, so it is tried even if the sweep has failed.
        if let Err(error) = self.sweep().await.and(self.expire().await) {
            tracing::debug!(%error, "a group coordinator could not make room");
        }
        *ended = Some(host::now());
    }

    fn pressure(&self) -> Vec<Usage> {
        let usage = self.usage_of_offsets(&self.controller.metadata());
        usage.into_iter().filter(|usage| usage.percent >= EXPIRE_OVERTAKEN_PERCENT).collect()
    }

    /// Forgets the positions in topics that have been deleted, and the groups that have neither positions nor members.
    async fn sweep(&self) -> Result<()> {
        let mut deleted = self.logs_with_offsets();
        // Each of those logs was created before now, so one that the controller does not list after this is deleted.
        self.controller.catch_up(Duration::ZERO).await?;
        for log in self.controller.metadata().logs() {
            deleted.remove(&log.id);
        }
        self.amend(|Swept { group, is_unused, .. }| {
            let logs = Vec::from_iter(group.offsets.keys().copied().filter(|log| deleted.contains(log)));
            match is_unused && logs.len() == group.offsets.len() {
                true => Some(Change::Delete),
                false => (!logs.is_empty()).then_some(Change::Forget(logs)),
            }
        })
        .await
    }

    async fn expire(&self) -> Result<()> {
        let extents = self.partitions.extents(self.logs_with_offsets().into_iter().collect()).await;
        let starts = extents.into_iter().map(|(log, extent)| (log, extent.log_start_offset)).collect();
        let verdicts =
            Verdicts { usage: self.pressure(), starts, now_ms: self.log.time().agreed_ms.unwrap_or(i64::MIN) };
        let partitions = partition_names(&self.controller.metadata());
        self.amend(|Swept { name, group, is_unused, active_ms }| {
            let cause = verdicts.cause(name, group, active_ms).filter(|_| is_unused)?;
            let known = group.offsets.iter().filter_map(|(log, it)| Some((partitions.get(log)?, it.commit.offset)));
            let positions = Vec::from_iter(known.map(|(partition, offset)| format!("{partition}={offset}"))).join(" ");
            match cause {
                Cause::Overtaken => {
                    tracing::info!(positions, "expired group {name} to make room: its records have all been deleted");
                }
                Cause::Idle => {
                    tracing::warn!(positions, "expired group {name} to make room: it has been idle for 30 days");
                }
            }
            self.expired.fetch_add(1, Ordering::Relaxed);
            Some(Change::Delete)
        })
        .await
    }

    pub(crate) fn logs_with_offsets(&self) -> HashSet<LogId> {
        self.log.read(|store, _| store.groups.values().flat_map(|group| group.offsets.keys().copied()).collect())
    }

    /// Makes the change that `choose` gives for each group, while no request can act on any, and waits for all of them.
    async fn amend(&self, choose: impl Fn(Swept<'_>) -> Option<Change>) -> Result<()> {
        let now = host::now();
        let saves = self.with_loaded(now, |LoadedGroups { term, slots, .. }, store| {
            let mut saves = Vec::new();
            for (name, group) in &store.groups {
                let is_unused =
                    group.members.is_none() && group.pending.is_empty() && slots.get(name).is_none_or(Slot::is_idle);
                let swept = Swept { name, group, is_unused, active_ms: store.last_active_ms(group) };
                let Some(change) = choose(swept) else { continue };
                let slot = match slots.entry(name.clone()) {
                    Entry::Occupied(slot) => slot.into_mut(),
                    Entry::Vacant(place) => place.insert(Slot::new(LiveGroup::load(Some(group), now)?)),
                };
                slot.group.record(change);
                self.save(*term, name, slot, now);
                saves.push(slot.saved.clone());
            }
            Ok(saves)
        })?;
        self.has_work.notify_one();
        join_all(saves).await;
        Ok(())
    }
}

fn partition_names(metadata: &Metadata) -> HashMap<LogId, String> {
    let mut names = HashMap::new();
    for topic in metadata.topics.values() {
        let numbered = topic.partitions.iter().enumerate();
        names.extend(numbered.map(|(number, log)| (log.id, format!("{}:{number}", topic.name.full()))));
    }
    names
}

#[cfg(test)]
mod tests {
    use flotilla_base::Home;

    use super::*;
    use crate::{Commit, Table};

    /// The logs 0 and 1 start at offset 10, and log 2 has no leader.
    fn cause(tenant: &str, percent: u64, offsets: &[u64], idle_ms: Option<i64>) -> Option<Cause> {
        let usage = vec![Usage { table: Table::Offsets, tenant: Some(tenant.into()), percent }];
        let verdicts = Verdicts { usage, starts: [0, 1].map(|log| (LogId(log), Offset(10))).into(), now_ms: 0 };
        let positions = (0..).zip(offsets).map(|(log, offset)| (LogId(log), Commit::from(Offset(*offset)).into()));
        let group = StoredGroup { offsets: positions.collect(), ..StoredGroup::default() };
        verdicts.cause(&GroupName::parse("g", &Home::default()).unwrap(), &group, idle_ms.map(|idle| -idle))
    }

    #[test]
    fn a_group_is_overtaken_only_if_every_position_is_known_to_be_below_its_start() {
        assert_eq!(cause("default", 60, &[9, 0], None), Some(Cause::Overtaken));
        assert_eq!(cause("default", 100, &[9, 10], None), None);
        assert_eq!(cause("default", 100, &[9, 9, 0], None), None);
        assert_eq!(cause("other", 100, &[9, 0], None), None);
    }

    #[test]
    fn an_idle_group_goes_only_when_room_is_nearly_used_up() {
        assert_eq!(cause("default", 90, &[10], Some(MAX_IDLE_MS)), Some(Cause::Idle));
        assert_eq!(cause("default", 89, &[10], Some(MAX_IDLE_MS)), None);
        assert_eq!(cause("default", 100, &[10], Some(MAX_IDLE_MS - 1)), None);
    }
}
