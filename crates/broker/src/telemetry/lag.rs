//! How far behind the groups are that this node coordinates.

use std::collections::{HashMap, HashSet};

use flotilla_base::{GroupName, LogId};

use crate::{Broker, Extent, groups::Progress};

impl Broker {
    /// Over the partitions that each group has a position in.
    pub(crate) async fn lags(&self) -> Vec<(GroupName, u64)> {
        let led: Vec<_> = self.coordinators.read().values().filter(|it| it.log.lead().is_some()).cloned().collect();
        let mut logs = HashSet::new();
        for coordinator in &led {
            coordinator
                .log
                .read(|ledger, _| logs.extend(ledger.groups.values().flat_map(|it| it.positions.keys()).copied()));
        }
        let extents = self.nearest_extents(logs).await;
        let lag =
            |(log, progress): (&LogId, &Progress)| extents.get(log).map_or(0, |it| progress.lag(it.start..it.end));
        let mut lags = Vec::new();
        for coordinator in &led {
            coordinator.log.read(|ledger, _| {
                for (name, group) in ledger.groups.iter().filter(|(_, group)| !group.positions.is_empty()) {
                    lags.push((name.clone(), group.positions.iter().map(lag).sum()));
                }
            });
        }
        lags
    }

    /// A replica here that is in sync is as good as the leader, and takes no call.
    async fn nearest_extents(&self, logs: HashSet<LogId>) -> HashMap<LogId, Extent> {
        let is_current = |log| self.node.leader(log).is_none_or(|leader| leader.in_sync.contains(&self.node.id()));
        let here = |&log: &LogId| Some((log, self.replica(log).ok().filter(|_| is_current(log))?.applied_extent()));
        let mut extents: HashMap<_, _> = logs.iter().filter_map(here).collect();
        let elsewhere: Vec<_> = logs.into_iter().filter(|log| !extents.contains_key(log)).collect();
        extents.extend(self.extents(elsewhere).await);
        extents
    }
}
