//! How slow each reachable node is, from here. Time-outs follow this, so that slow is only slow.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use flotilla_base::NodeId;
use parking_lot::RwLock;

/// Their median counts, so that one pause of either node changes nothing.
const RECENT_PINGS: usize = 5;

#[derive(Default)]
pub struct Delays(RwLock<BTreeMap<NodeId, Measured>>);

#[derive(Clone, Copy)]
struct Measured {
    round_trip: Duration,
    /// Release 0.1.0 does not say.
    sync: Option<Duration>,
}

impl Delays {
    pub fn set(&self, node: NodeId, round_trip: Duration, sync: Option<Duration>) {
        self.0.write().insert(node, Measured { round_trip, sync });
    }

    pub fn forget(&self, node: NodeId) {
        self.0.write().remove(&node);
    }

    /// How long it takes to have a node sync something and say so. `None` unless it can be reached.
    pub fn of(&self, node: NodeId) -> Option<Duration> {
        self.0.read().get(&node).map(|it| it.round_trip + it.sync.unwrap_or_default())
    }

    /// The same for the fastest majority of these nodes, or for all that can be reached if those are too few.
    pub fn of_majority(&self, nodes: impl ExactSizeIterator<Item = NodeId>) -> Duration {
        let (majority, mut delays) = (nodes.len() / 2 + 1, Vec::from_iter(nodes.filter_map(|node| self.of(node))));
        delays.sort_unstable();
        delays.into_iter().take(majority).next_back().unwrap_or_default()
    }

    /// Each node's time for a sync.
    pub fn syncs(&self) -> BTreeMap<NodeId, Duration> {
        self.0.read().iter().filter_map(|(node, it)| Some((*node, it.sync?))).collect()
    }
}

/// The latest round trips to one peer. They include the time that either node has waited for a processor.
#[derive(Default)]
pub struct RoundTrips(VecDeque<Duration>);

impl RoundTrips {
    pub fn add(&mut self, round_trip: Duration) {
        self.0.truncate(RECENT_PINGS - 1);
        self.0.push_front(round_trip);
    }

    pub fn usual(&self) -> Duration {
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_unstable();
        sorted.get(sorted.len() / 2).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_node_counts_only_once_the_majority_needs_it() {
        let (delays, ms) = (Delays::default(), Duration::from_millis);
        for (node, sync_ms) in [(1, 3), (2, 2000), (3, 5)] {
            delays.set(NodeId(node), ms(1), Some(ms(sync_ms)));
        }
        assert_eq!(delays.of_majority([1, 2, 3].map(NodeId).into_iter()), ms(6));
        delays.forget(NodeId(3));
        assert_eq!(delays.of_majority([1, 2, 3].map(NodeId).into_iter()), ms(2001));
    }
}
