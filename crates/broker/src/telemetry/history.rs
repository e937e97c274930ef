//! The last hour of a node's traffic, and of the lag of the groups that it coordinates.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    time::Duration,
};

use flotilla_base::GroupName;

use super::Traffic;

pub const TRAFFIC_INTERVAL: Duration = Duration::from_secs(5);
/// A multiple of [`TRAFFIC_INTERVAL`].
pub const LAG_INTERVAL: Duration = Duration::from_secs(10);
const SPAN_MS: i64 = 3_600_000;
/// With this many, their samples take about 8 MB.
const MAX_GROUPS: usize = 1_000;

/// Oldest first, each with its time.
type Samples<T> = VecDeque<(i64, T)>;

#[derive(Default)]
pub struct History {
    traffic: Samples<Traffic>,
    counted: Traffic,
    lags: HashMap<GroupName, Samples<u64>>,
}

impl History {
    pub fn note_traffic(&mut self, time_ms: i64, total: Traffic) {
        expire(&mut self.traffic, time_ms);
        self.traffic.push_back((time_ms, total - std::mem::replace(&mut self.counted, total)));
    }

    /// A group that has gone to another coordinator keeps its samples here until they expire.
    pub fn note_lags(&mut self, time_ms: i64, mut lags: Vec<(GroupName, u64)>) {
        self.lags.values_mut().for_each(|samples| expire(samples, time_ms));
        self.lags.retain(|_, samples| !samples.is_empty());
        lags.sort_by_key(|(_, lag)| Reverse(*lag));
        for (group, lag) in lags {
            if self.lags.len() < MAX_GROUPS || self.lags.contains_key(&group) {
                self.lags.entry(group).or_default().push_back((time_ms, lag));
            }
        }
    }

    pub fn traffic(&self) -> Vec<(i64, Traffic)> {
        self.traffic.clone().into()
    }

    pub fn lag_of(&self, group: &GroupName) -> Vec<(i64, u64)> {
        self.lags.get(group).cloned().unwrap_or_default().into()
    }
}

/// A clock that is set back leaves samples in the future. They go too, or there would be no bound.
fn expire<T>(samples: &mut Samples<T>, now_ms: i64) {
    samples.truncate(samples.partition_point(|(time_ms, _)| *time_ms < now_ms));
    samples.drain(..samples.partition_point(|(time_ms, _)| *time_ms < now_ms - SPAN_MS));
}

#[cfg(test)]
mod tests {
    use flotilla_base::Home;

    use super::*;

    #[test]
    fn traffic_is_kept_as_differences_for_an_hour() {
        let mut history = History::default();
        for step in (0..2000).chain(1900..1910) {
            history.note_traffic(step * 5000, Traffic { produced_records: 7 * step as u64, ..Traffic::default() });
            assert!(history.traffic.len() <= 721);
        }
        let traffic = history.traffic();
        assert!(traffic.is_sorted_by_key(|(time_ms, _)| *time_ms));
        assert_eq!(traffic.last().map(|(time_ms, it)| (*time_ms, it.produced_records)), Some((1909 * 5000, 7)));
    }

    #[test]
    fn the_groups_that_lag_most_get_the_room() {
        let group = |number: u64| GroupName::parse(&number.to_string(), &Home::default()).unwrap();
        let mut history = History::default();
        history.note_lags(0, (0..1500).map(|number| (group(number), number)).collect());
        assert_eq!((history.lag_of(&group(499)), history.lag_of(&group(500))), (vec![], vec![(0, 500)]));
        history.note_lags(SPAN_MS + 1, vec![(group(1), 1)]);
        assert_eq!(Vec::from_iter(history.lags.keys()), [&group(1)]);
    }
}
