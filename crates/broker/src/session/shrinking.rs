//! Shrinking a topic, and finding a partition's log after one.

use std::{sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, Result, TopicName};
use flotilla_host as host;
use flotilla_metadata::{Command, LaggingGroup, Phase, ShrinkStep, Terms, Topic, access::Resource};
use flotilla_partition::Partition;
use flotilla_replication::{ClusterTime, rpc::ELECTION_PATIENCE};
use tokio::time;

use super::Session;

/// How long a request waits beyond the time that the groups have.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(20);
/// Stands for a group that holds a shrink up, and that the caller may not see.
const HIDDEN_GROUP: &str = "(hidden)";

#[derive(Debug, Clone, Copy)]
pub struct ShrinkRequest {
    /// Tells a retry from a new request.
    pub id: Option<u64>,
    pub partitions: u32,
    pub timeout: Duration,
    pub force: bool,
}

/// How a shrink ended.
#[derive(Debug)]
pub struct Shrunk {
    pub topic: Arc<Topic>,
    /// Where the partitions went, or `None` if they were reopened.
    pub retired: Option<TopicName>,
    pub laggards: Vec<LaggingGroup>,
}

impl Session {
    /// Returns when every reachable node knows the outcome. The shrink goes on whether or not anybody waits for it.
    pub async fn shrink_topic(&self, name: &str, request: ShrinkRequest) -> Result<Shrunk> {
        let ShrinkRequest { id, partitions, timeout, force } = request;
        let (parts, topic) = self.current(name).await?;
        let ClusterTime { now_ms, agreed_ms } = parts.node.time();
        let deadline_ms =
            agreed_ms.unwrap_or(now_ms).saturating_add(timeout.as_millis().try_into().unwrap_or(i64::MAX));
        let step = ShrinkStep::Request {
            id: id.unwrap_or_else(host::random),
            terms: Terms { partitions, deadline_ms, force },
        };
        let what = format!("shrink topic {} to {partitions} partitions", topic.name.full());
        self.administer(parts, what, Command::Shrink { name: topic.name.clone(), id: topic.id, step }).await?;
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        let unfinished = |why| {
            Err(ErrorKind::Unavailable.with(format!("the shrink of topic {} goes on by itself, but {why}", topic.name)))
        };
        let patience = timeout.saturating_add(OUTCOME_PATIENCE);
        let mut shrunk = tokio::select! {
            shrunk = self.outcome(self.latest(&topic)?, partitions) => shrunk?,
            () = self.node_stopping() => return unfinished("this node is stopping"),
            () = time::sleep(patience) => return unfinished("waits for nodes that are down"),
        };
        parts.controller.spread(parts.controller.applied()).await;
        for lagging in shrunk.laggards.iter_mut().filter(|it| !self.sees(Resource::Group(&it.group))) {
            lagging.group = self.group(HIDDEN_GROUP)?;
        }
        Ok(shrunk)
    }

    async fn outcome(&self, mut topic: Arc<Topic>, partitions: u32) -> Result<Shrunk> {
        loop {
            let shrink = topic.shape.shrink.as_ref().filter(|shrink| shrink.terms.partitions == partitions);
            match shrink.map(|shrink| shrink.phase.clone()) {
                Some(Phase::Closing | Phase::Reopening { .. }) => topic = self.topic_changed(&topic).await?,
                Some(Phase::Reopened { laggards }) => return Ok(Shrunk { topic, retired: None, laggards }),
                Some(Phase::Retired { topic: retired, laggards }) => {
                    return Ok(Shrunk { topic, retired: Some(retired), laggards });
                }
                None => {
                    let name = &topic.name;
                    return Err(
                        ErrorKind::Shrinking.with(format!("another shrink of topic {name} has followed this one"))
                    );
                }
            }
        }
    }

    /// The topics that shrinks have retired from this one and that may still hold records, which a read of it misses.
    pub fn retired_topics(&self, topic: &Topic) -> Vec<Arc<Topic>> {
        self.permit()
            .find_topics()
            .controller
            .metadata()
            .retired_of(topic)
            .into_iter()
            .filter(|it| !it.has_expired())
            .cloned()
            .collect()
    }

    /// The same topic, with this version of its shape or a later one.
    pub async fn topic_at(&self, topic: &Topic, version: u64) -> Result<Arc<Topic>> {
        if self.latest(topic)?.shape.version < version {
            self.permit().find_topics().controller.catch_up(ELECTION_PATIENCE).await?;
        }
        self.latest(topic)
    }

    /// The log that was a partition in this version of the topic's shape, and may have been retired since. `None` if it
    /// has, and its retired topic has been deleted. With no version, the log that is the partition now.
    pub async fn partition_as_of(
        &self,
        topic: &Arc<Topic>,
        number: u32,
        version: Option<u64>,
    ) -> Result<Option<Partition>> {
        let Some(version) = version else { return self.lookup().partition(topic, number).await.map(Some) };
        let topic = self.topic_at(topic, version).await?;
        if topic.shape.version < version {
            let name = &topic.name;
            return Err(ErrorKind::InvalidRequest.with(format!("topic {name} never had the shape version {version}")));
        }
        let found = if topic.has_removed(number, version) {
            let metadata = self.permit().find_topics().controller.metadata();
            metadata
                .retired_partition(topic.id, number, version)
                .map(|(retired, number)| Partition::of(retired, number))
        } else {
            Some(self.lookup().partition(&topic, number).await)
        };
        Ok(found.transpose()?.map(|partition| partition.routed_by(version)))
    }
}
