//! The cluster's time, which one wrong clock cannot move.
//!
//! Each pong says what its sender's wall clock reads. A node keeps the last reading of each peer, and runs it on by its
//! own monotonic clock, so a peer that is down still counts.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::NodeId;
use flotilla_host::{self as host, Instant};
use parking_lot::RwLock;
use tokio::sync::watch;

/// A peer's clock that is this close to this node's counts as the same.
const TOLERANCE_MS: i64 = 1000;
/// Dates that are this close do not dispute each other.
pub const CLOSE_MS: i64 = 5000;
/// A clock that is further than this from the cluster's time is reported as wrong.
pub const MAX_SKEW_MS: i64 = 10_000;

/// Takes how far a clock is ahead of the cluster's time.
pub fn is_wrong_clock(skew_ms: i64) -> bool {
    skew_ms.abs() > MAX_SKEW_MS
}

/// Both are in milliseconds since 1970. They are equal, and this node's own time, while all the clocks agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClusterTime {
    /// For dating things. It is the median of the clocks, and the later of two, so that nothing seems older than it is.
    pub now_ms: i64,
    /// For deleting by age: a majority of the nodes say that this time has come. `None` if too few have been heard.
    pub agreed_ms: Option<i64>,
}

impl ClusterTime {
    /// Whether no majority is known to agree with `now_ms`.
    pub fn is_disputed(self) -> bool {
        self.agreed_ms.is_none_or(|agreed_ms| self.now_ms - agreed_ms > CLOSE_MS)
    }
}

pub struct Clocks {
    me: NodeId,
    known: RwLock<Known>,
    /// Fires when the cluster's time has jumped, or a majority has come or gone, and so a wait for a date has to be worked out again.
    pub jumped: watch::Sender<()>,
}

#[derive(Default)]
struct Known {
    /// The cluster's other nodes.
    peers: BTreeSet<NodeId>,
    /// `None` for a node of release 0.1.0, which does not say, and so has no part in a majority.
    readings: BTreeMap<NodeId, Option<Reading>>,
}

/// The clock was read at some moment between the question and the answer.
#[derive(Clone, Copy)]
struct Reading {
    clock_ms: i64,
    asked: Instant,
    answered: Instant,
}

impl Clocks {
    pub fn new(me: NodeId) -> Self {
        Self { me, known: RwLock::default(), jumped: watch::Sender::default() }
    }

    pub fn set_members(&self, members: impl Iterator<Item = NodeId>) {
        self.known.write().peers = members.filter(|node| *node != self.me).collect();
    }

    /// Takes the answer, which has just come, to a question that was `asked` then.
    pub fn hear(&self, node: NodeId, clock_ms: Option<i64>, asked: Instant) {
        // The bounds keep all arithmetic on dates from overflowing.
        let reading = clock_ms.map(|it| Reading { clock_ms: it.clamp(0, i64::MAX / 4), asked, answered: host::now() });
        self.known.write().readings.insert(node, reading);
    }

    /// A wrong clock may be put right while its node is away. Kept, it could side with the next one that goes wrong.
    pub fn forget_wrong(&self, is_away: impl Fn(NodeId) -> bool) {
        for (node, _) in
            self.skews_ms().into_iter().filter(|(node, skew_ms)| is_wrong_clock(*skew_ms) && is_away(*node))
        {
            self.known.write().readings.remove(&node);
        }
    }

    pub fn time(&self) -> ClusterTime {
        let (clocks, nodes) = self.read();
        settle(clocks.into_iter().map(|(_, clock_ms)| clock_ms).collect(), nodes)
    }

    /// How far each clock that is known is ahead of the cluster's time. Of two, either may be the wrong one, so each is
    /// measured against the other.
    pub fn skews_ms(&self) -> BTreeMap<NodeId, i64> {
        let (clocks, nodes) = self.read();
        if let [(one, one_ms), (other, other_ms)] = clocks[..] {
            return [(one, one_ms - other_ms), (other, other_ms - one_ms)].into();
        }
        let now_ms = settle(clocks.iter().map(|(_, clock_ms)| *clock_ms).collect(), nodes).now_ms;
        clocks.into_iter().map(|(node, clock_ms)| (node, clock_ms.saturating_sub(now_ms))).collect()
    }

    /// The clocks that are known, and the number of nodes that have a say.
    fn read(&self) -> (Vec<(NodeId, i64)>, usize) {
        let (known, own_ms, now) = (self.known.read(), host::now_ms(), host::now());
        let (mut clocks, mut nodes) = (vec![(self.me, own_ms)], 1);
        for (node, reading) in known.peers.iter().map(|node| (*node, known.readings.get(node))) {
            nodes += usize::from(!matches!(reading, Some(None)));
            clocks.extend(reading.copied().flatten().map(|reading| (node, reading.at(now, own_ms))));
        }
        (clocks, nodes)
    }
}

impl Reading {
    fn at(self, now: Instant, own_ms: i64) -> i64 {
        let since = |then: Instant| self.clock_ms.saturating_add(now.duration_since(then).as_millis() as i64);
        let (earliest_ms, latest_ms) = (since(self.answered), since(self.asked));
        let is_same =
            (earliest_ms.saturating_sub(TOLERANCE_MS)..=latest_ms.saturating_add(TOLERANCE_MS)).contains(&own_ms);
        if is_same { own_ms } else { earliest_ms }
    }
}

fn settle(mut clocks: Vec<i64>, nodes: usize) -> ClusterTime {
    clocks.sort_unstable();
    let agreed_ms = clocks.len().checked_sub(nodes / 2 + 1).map(|at| clocks[at]);
    ClusterTime { now_ms: clocks[clocks.len() / 2], agreed_ms }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn one_wrong_clock_neither_dates_a_thing_early_nor_deletes_it_early() {
        let time = |clocks: &[i64], nodes| {
            let ClusterTime { now_ms, agreed_ms } = settle(clocks.to_vec(), nodes);
            (now_ms, agreed_ms)
        };
        assert_eq!(time(&[50], 1), (50, Some(50)));
        assert_eq!(time(&[99, 50, 50], 3), (50, Some(50)));
        assert_eq!(time(&[1, 50, 50], 3), (50, Some(50)));
        assert_eq!(time(&[99, 50], 3), (99, Some(50)));
        assert_eq!(time(&[1, 50], 3), (50, Some(1)));
        assert_eq!(time(&[99], 3), (99, None));
        assert_eq!(time(&[99, 50, 50], 5), (50, Some(50)));
    }

    #[test]
    fn a_pong_that_was_long_on_its_way_shows_no_skew() {
        let (asked, second) = (host::now(), Duration::from_secs(1));
        let reading = Reading { clock_ms: 100_000, asked, answered: asked + 30 * second };
        assert_eq!(reading.at(asked + 40 * second, 140_000), 140_000);
        assert_eq!(reading.at(asked + 40 * second, 150_000), 110_000);
    }

    #[test]
    fn two_that_disagree_are_both_reported_and_the_one_that_leaves_is_forgotten() {
        let clocks = Clocks::new(NodeId(1));
        clocks.set_members([1, 2, 3].map(NodeId).into_iter());
        clocks.hear(NodeId(2), Some(host::now_ms() + 3_600_000), host::now());
        assert!(clocks.time().is_disputed());
        assert_eq!(Vec::from_iter(clocks.skews_ms().into_values().map(i64::signum)), [-1, 1]);
        clocks.forget_wrong(|node| node == NodeId(2));
        assert_eq!(clocks.skews_ms(), [(NodeId(1), 0)].into());
    }

    #[test]
    fn a_node_of_the_first_release_has_no_say() {
        let clocks = Clocks::new(NodeId(1));
        clocks.set_members([1, 2, 3].map(NodeId).into_iter());
        assert_eq!(clocks.time().agreed_ms, None);
        [2, 3].into_iter().for_each(|node| clocks.hear(NodeId(node), None, host::now()));
        assert!(clocks.time().agreed_ms.is_some());
    }
}
