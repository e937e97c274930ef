//! What producers and consumers need to know about a topic, kept current in the background.

use std::{collections::HashMap, sync::Arc};

use flotilla_base::{Address, limits::MAX_MESSAGE_BYTES, settings::MAX_MESSAGE};
use flotilla_proto::v1::{DescribeClusterResponse, Reason, Topic};
use tokio::sync::{Notify, watch};

use crate::{Client, Error, Result, backoff::Backoff};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Routes {
    topic_id: String,
    pub max_message_bytes: usize,
    pub shape: Shape,
    leaders: Vec<Leader>,
    first_offsets: Vec<u64>,
}

/// A topic's partitions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    /// Rises with every change to them.
    pub version: u64,
    pub partitions: u32,
    /// How many of them take writes. A shrink has closed the rest.
    pub open: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Leader {
    address: Option<Address>,
    epoch: u32,
}

impl Routes {
    fn new(cluster: &DescribeClusterResponse, topic: Topic) -> Self {
        let addresses: HashMap<u32, Address> =
            cluster.nodes.iter().filter_map(|node| Some((node.id, node.address.parse().ok()?))).collect();
        let leaders = topic.partitions.iter().map(|partition| Leader {
            address: partition.leader.and_then(|node| addresses.get(&node).cloned()),
            epoch: partition.leader_epoch,
        });
        let limit = topic.settings.iter().find(|setting| setting.name == MAX_MESSAGE.name);
        let max_message_bytes = limit.and_then(|setting| setting.value.parse().ok()).unwrap_or(MAX_MESSAGE_BYTES);
        let open = topic.partitions.iter().filter(|partition| !partition.closed).count() as u32;
        let shape = Shape { version: topic.shape_version, partitions: topic.partitions.len() as u32, open };
        let first_offsets = topic.partitions.iter().map(|partition| partition.first_offset).collect();
        Self { leaders: leaders.collect(), topic_id: topic.id, max_message_bytes, shape, first_offsets }
    }

    /// `None` if there is no such partition.
    pub fn first_offset(&self, partition: u32) -> Option<u64> {
        self.first_offsets.get(partition as usize).copied()
    }

    pub fn leader(&self, partition: u32) -> Option<&Address> {
        self.leaders.get(partition as usize)?.address.as_ref()
    }

    /// The node that answered may be behind or cut off, so it cannot bring back an earlier shape or leader.
    fn merged(mut self, known: &Self) -> Self {
        if self.shape.version < known.shape.version {
            return known.clone();
        }
        for (new, old) in self.leaders.iter_mut().zip(&known.leaders) {
            if new.address.is_none() || new.epoch < old.epoch {
                *new = old.clone();
            }
        }
        self
    }
}

/// A topic's routes, or the error that ended them: once a topic is deleted, a new one of the same name does not count.
pub type Latest = Result<Arc<Routes>>;

#[derive(Debug)]
pub struct Router {
    pub client: Client,
    pub topic: String,
    /// Sent with each request, because the routes hear of a deletion only later.
    pub topic_id: String,
    latest: watch::Sender<Latest>,
    suspicion: Notify,
}

impl Router {
    pub async fn open(client: &Client, topic: &str) -> Result<Self> {
        let routes = look_up(client, topic).await?;
        let (topic_id, latest) = (routes.topic_id.clone(), watch::Sender::new(Ok(Arc::new(routes))));
        Ok(Self { client: client.clone(), topic: topic.to_owned(), topic_id, latest, suspicion: Notify::new() })
    }

    pub fn latest(&self) -> Latest {
        self.latest.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Latest> {
        self.latest.subscribe()
    }

    /// Asks for a refresh soon, because a request failed or was forwarded.
    pub fn suspect(&self) {
        self.suspicion.notify_one();
    }

    /// Runs for as long as it is polled. Suspicions that keep coming are looked into less and less often.
    pub async fn keep_current(&self) {
        let mut backoff = Backoff::default();
        loop {
            if tokio::time::timeout(self.client.options.refresh_interval, self.suspicion.notified()).await.is_err() {
                backoff = Backoff::default();
            }
            let _ = self.refresh().await;
            backoff.sleep().await;
        }
    }

    /// If the cluster cannot be reached, the routes stay as they are.
    pub async fn refresh(&self) -> Latest {
        let found = look_up(&self.client, &self.topic).await;
        self.latest.send_if_modified(|latest| {
            let Ok(known) = latest else { return false };
            let update = match found {
                Ok(routes) if routes.topic_id == known.topic_id => Ok(Arc::new(routes.merged(known))),
                Err(error) if error.reason() != Some(Reason::UnknownTopic) => return false,
                _ => Err(Error::refused(Reason::UnknownTopic, format!("topic {} was deleted", self.topic))),
            };
            std::mem::replace(latest, update) != *latest
        });
        self.latest()
    }
}

async fn look_up(client: &Client, topic: &str) -> Result<Routes> {
    let (cluster, topic) = tokio::try_join!(client.describe_cluster(), client.describe_topic(topic))?;
    client.cluster.meet(&cluster).await;
    Ok(Routes::new(&cluster, topic))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes(version: u64, leaders: &[(Option<u16>, u32)]) -> Routes {
        let address = |port| Address { host: "node".into(), port };
        let leaders = leaders.iter().map(|&(port, epoch)| Leader { address: port.map(address), epoch }).collect();
        let shape = Shape { version, ..Shape::default() };
        Routes { topic_id: String::new(), max_message_bytes: 1, shape, leaders, first_offsets: Vec::new() }
    }

    #[test]
    fn a_node_that_is_behind_takes_nothing_away() {
        let known = routes(4, &[(Some(1), 5), (Some(1), 5), (Some(1), 5), (Some(1), 5)]);
        let heard = [(Some(2), 6), (Some(2), 4), (None, 5)];
        assert_eq!(routes(3, &heard).merged(&known), known);
        assert_eq!(routes(5, &heard).merged(&known), routes(5, &[(Some(2), 6), (Some(1), 5), (Some(1), 5)]));
    }
}
