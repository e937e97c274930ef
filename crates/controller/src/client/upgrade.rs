//! Raising the cluster's feature level.

use flotilla_base::{ErrorKind, FeatureLevel, Result};
use flotilla_replication::rpc::ELECTION_PATIENCE;
use tokio::time;

use super::Controller;

impl Controller {
    /// Fails unless every node supports the newest feature level.
    pub fn check_upgrade(&self) -> Result<()> {
        self.metadata().check_upgrade(FeatureLevel::NEWEST, &self.node.supported_levels())
    }

    /// Raises the feature level to the newest, and waits until every reachable node knows.
    pub async fn upgrade(&self) -> Result<()> {
        self.check_upgrade()?;
        let raised = self.node.raise_level(FeatureLevel::NEWEST).await;
        raised.map_err(|cause| ErrorKind::Internal.with(cause.to_string()))?;

        let recorded = self.once(|metadata| metadata.level >= FeatureLevel::NEWEST);
        time::timeout(ELECTION_PATIENCE, recorded).await.map_err(|_| {
            ErrorKind::OutcomeUnknown
                .with("the upgrade has begun, and will end by itself once the controller has a leader")
        })?;
        self.spread(self.applied()).await;
        Ok(())
    }
}
