//! Ends a retired topic's reservation once its last record has gone.

use std::{sync::Arc, time::Duration};

use flotilla_base::Result;
use flotilla_metadata::{Command, ShrinkStep, Topic};
use tokio::time;

use super::Shrinker;

const INTERVAL: Duration = Duration::from_secs(5);

impl Shrinker {
    pub(super) async fn expire_retired_topics(self: Arc<Self>) {
        loop {
            time::sleep(INTERVAL).await;
            self.controller.until_leading().await;
            let metadata = self.controller.metadata();
            for topic in metadata.topics.values().filter(|topic| topic.is_read_only() && !topic.has_expired()) {
                if let Err(error) = self.expire_if_empty(topic).await {
                    tracing::debug!(topic = %topic.name, %error, "a retired topic could not be looked at");
                }
            }
        }
    }

    /// Its logs are closed for good, so one that is empty stays so.
    async fn expire_if_empty(&self, topic: &Topic) -> Result<()> {
        let extents = self.partitions.extents(topic.partitions.iter().map(|log| log.id).collect()).await;
        // A log that has no leader just now is missing.
        if !topic
            .partitions
            .iter()
            .all(|log| extents.get(&log.id).is_some_and(|it| it.log_start_offset >= it.high_watermark))
        {
            return Ok(());
        }
        self.controller
            .commit(Command::Shrink { name: topic.name.clone(), id: topic.id, step: ShrinkStep::Expire })
            .await
    }
}
