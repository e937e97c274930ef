//! All topics, with the totals that the rules ask for. They are kept as topics change, so that making one more topic costs
//! the same however many there are.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use flotilla_base::{NodeId, TopicName};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Log, Topic};

type ByName = BTreeMap<TopicName, Arc<Topic>>;

/// It reads like a map by name, and is stored as one.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "ByName")]
pub struct Topics {
    by_name: ByName,
    totals: Totals,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Totals {
    loads: Loads,
    topics_by_tenant: Counts<Arc<str>>,
    partitions_by_tenant: Counts<Arc<str>>,
    shrinking: Counts<TopicName>,
    /// How many topics that follow the default have each replication factor.
    following_factors: Counts<usize>,
}

/// What some logs place on each node.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Loads {
    pub replicas: Counts<NodeId>,
    /// Preferred ones.
    pub leaders: Counts<NodeId>,
}

/// It has no entry for a count of 0.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Counts<K>(BTreeMap<K, usize>);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Counts<K> {
    pub fn of<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: std::borrow::Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn shift(&mut self, key: K, by: isize) {
        match self.of(&key).saturating_add_signed(by) {
            0 => self.0.remove(&key),
            count => self.0.insert(key, count),
        };
    }
}

impl Loads {
    pub fn of(logs: &[Log]) -> Self {
        let mut loads = Self::default();
        loads.shift_logs(logs, 1);
        loads
    }

    /// Takes a log's nodes, preferred leader first.
    pub fn shift(&mut self, nodes: impl Iterator<Item = NodeId>, by: isize) {
        for (rank, node) in nodes.enumerate() {
            self.replicas.shift(node, by);
            self.leaders.shift(node, if rank == 0 { by } else { 0 });
        }
    }

    fn shift_logs(&mut self, logs: &[Log], by: isize) {
        logs.iter().for_each(|log| self.shift(log.placement.voters.iter().map(|voter| voter.node), by));
    }
}

impl Totals {
    /// Adds a topic with 1, and takes it away with -1.
    fn shift(&mut self, topic: &Topic, by: isize) {
        let tenant = Arc::<str>::from(topic.name.tenant());
        self.loads.shift_logs(&topic.partitions, by);
        self.topics_by_tenant.shift(tenant.clone(), by);
        self.partitions_by_tenant.shift(tenant.clone(), by * topic.partitions.len() as isize);
        if topic.running_shrink().is_some() {
            self.shrinking.shift(topic.name.clone(), by);
            // It is about to make a retired topic.
            self.topics_by_tenant.shift(tenant, by);
        }
        if topic.follows_default_factor {
            self.following_factors.shift(topic.replication_factor, by);
        }
    }
}

impl Topics {
    /// In place of any that has its name.
    pub(crate) fn put(&mut self, topic: impl Into<Arc<Topic>>) {
        let topic = topic.into();
        self.totals.shift(&topic, 1);
        if let Some(replaced) = self.by_name.insert(topic.name.clone(), topic) {
            self.totals.shift(&replaced, -1);
        }
    }

    pub(crate) fn remove(&mut self, name: &TopicName) {
        if let Some(removed) = self.by_name.remove(name) {
            self.totals.shift(&removed, -1);
        }
    }

    /// Changes the logs that it `selects`, and copies only their topics.
    pub(crate) fn change_logs(&mut self, selects: impl Fn(&Log) -> bool, mut change: impl FnMut(&mut Log)) {
        for topic in self.by_name.values_mut().filter(|topic| topic.partitions.iter().any(&selects)) {
            for log in Arc::make_mut(topic).partitions.iter_mut().filter(|log| selects(log)) {
                self.totals.loads.shift_logs(std::slice::from_ref(log), -1);
                change(log);
                self.totals.loads.shift_logs(std::slice::from_ref(log), 1);
            }
        }
    }

    pub fn count_partitions(&self) -> usize {
        self.totals.partitions_by_tenant.0.values().sum()
    }

    /// Those that have a running shrink.
    pub fn shrinking(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.totals.shrinking.0.keys().filter_map(|name| self.by_name.get(name))
    }

    pub(crate) fn loads(&self) -> &Loads {
        &self.totals.loads
    }

    /// A running shrink counts as one more.
    pub(crate) fn topics_by_tenant(&self) -> impl Iterator<Item = (&str, usize)> {
        self.totals.topics_by_tenant.0.iter().map(|(tenant, count)| (&**tenant, *count))
    }

    pub(crate) fn partitions_by_tenant(&self) -> impl Iterator<Item = (&str, usize)> {
        self.totals.partitions_by_tenant.0.iter().map(|(tenant, count)| (&**tenant, *count))
    }

    /// Those that follow the default replication factor, and have less than this one.
    pub(crate) fn following_below(&self, factor: usize) -> impl Iterator<Item = &Arc<Topic>> {
        let has_any = self.totals.following_factors.0.keys().any(|lowest| *lowest < factor);
        let candidates = has_any.then(|| self.by_name.values()).into_iter().flatten();
        candidates.filter(move |topic| topic.follows_default_factor && topic.replication_factor < factor)
    }
}

impl Deref for Topics {
    type Target = ByName;

    fn deref(&self) -> &ByName {
        &self.by_name
    }
}

impl From<ByName> for Topics {
    fn from(by_name: ByName) -> Self {
        let mut totals = Totals::default();
        by_name.values().for_each(|topic| totals.shift(topic, 1));
        Self { by_name, totals }
    }
}

impl Serialize for Topics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.by_name.serialize(serializer)
    }
}
