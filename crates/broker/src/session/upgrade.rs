//! Raising the cluster's feature level.

use flotilla_base::{FeatureLevel, Result};
use flotilla_replication::rpc::ELECTION_PATIENCE;

use super::Session;

impl Session {
    pub fn feature_level(&self) -> FeatureLevel {
        self.permit().describe_cluster().controller.metadata().level
    }

    /// Whether every node supports a higher level than the cluster's.
    pub fn is_upgrade_waiting(&self) -> bool {
        self.feature_level() < FeatureLevel::NEWEST
            && self.permit().describe_cluster().controller.check_upgrade().is_ok()
    }

    /// Raises the level to the newest that this node supports, and returns the levels before and after. It is safe to repeat.
    pub async fn upgrade_cluster(&self, validate_only: bool) -> Result<(FeatureLevel, FeatureLevel)> {
        let parts = self.permit().change_cluster()?;
        // Older metadata could lack a node that has joined.
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        let (from, to) = (self.feature_level(), FeatureLevel::NEWEST);
        match from < to {
            true if validate_only => parts.controller.check_upgrade()?,
            true => self.audited(format!("raise the feature level to {to}"), parts.controller.upgrade()).await?,
            false => {}
        }
        Ok((from, to))
    }
}
