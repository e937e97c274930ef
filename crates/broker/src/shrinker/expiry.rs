//! Ends a retired topic's reservation once its last record has gone.

use std::{sync::Arc, time::Duration};

use flotilla_base::{LogId, Offset, Result};
use flotilla_metadata::{Command, ShrinkStep, Topic};
use tokio::time;

use crate::{Broker, Extent, calls::Call};

const INTERVAL: Duration = Duration::from_secs(5);

impl Broker {
    pub(super) async fn expire_retired_topics(self: Arc<Self>) {
        loop {
            time::sleep(INTERVAL).await;
            self.controller.wait_for_lead(|lead| lead.is_some()).await;
            let metadata = self.metadata();
            for topic in metadata.topics.values().filter(|topic| topic.is_read_only() && !topic.has_expired()) {
                if let Err(error) = self.expire_if_empty(topic).await {
                    tracing::debug!(topic = %topic.name, %error, "a retired topic could not be looked at");
                }
            }
        }
    }

    /// Its logs are closed for good, so one that is empty stays so.
    async fn expire_if_empty(&self, topic: &Topic) -> Result<()> {
        for log in &topic.partitions {
            if self.extent_of(log.id).await?.is_none_or(|extent| extent.start < extent.end) {
                return Ok(());
            }
        }
        self.commit(Command::Shrink { name: topic.name.clone(), id: topic.id, step: ShrinkStep::Expire }).await
    }

    /// `None` while the log has no leader.
    async fn extent_of(&self, log: LogId) -> Result<Option<Extent>> {
        match self.node.leader(log).map(|leader| leader.node) {
            None => Ok(None),
            Some(node) if node == self.node.id() => self.replica(log)?.acknowledged_extent().map(Some),
            Some(node) => {
                self.call(node, Call::AwaitRecords { log, offset: Offset(0), max_wait: Duration::ZERO }).await.map(Some)
            }
        }
    }
}
