//! Raising the cluster's feature level.

use flotilla_base::{ErrorKind, FeatureLevel, Result};
use flotilla_metadata::access::{Resource, Right};
use tokio::time;

use super::Session;
use crate::{Broker, controller::ELECTION_PATIENCE};

impl Session {
    pub fn feature_level(&self) -> FeatureLevel {
        self.broker.metadata().level
    }

    /// Whether every node supports a higher level than the cluster's.
    pub fn is_upgrade_waiting(&self) -> bool {
        self.feature_level() < FeatureLevel::NEWEST && self.broker.check_upgrade().is_ok()
    }

    /// Raises the level to the newest that this node supports, and returns the levels before and after. It is safe to repeat.
    pub async fn upgrade_cluster(&self, validate_only: bool) -> Result<(FeatureLevel, FeatureLevel)> {
        self.require(Right::Admin, Resource::Cluster)?;
        // Older metadata could lack a node that has joined.
        self.broker.catch_up(ELECTION_PATIENCE).await?;
        let (from, to) = (self.feature_level(), FeatureLevel::NEWEST);
        match from < to {
            true if validate_only => self.broker.check_upgrade()?,
            true => self.audited(format!("raise the feature level to {to}"), self.broker.upgrade()).await?,
            false => {}
        }
        Ok((from, to))
    }
}

impl Broker {
    fn check_upgrade(&self) -> Result<()> {
        self.metadata().check_upgrade(FeatureLevel::NEWEST, &self.node.supported_levels())
    }

    async fn upgrade(&self) -> Result<()> {
        self.check_upgrade()?;
        let raised = self.node.raise_level(FeatureLevel::NEWEST).await;
        raised.map_err(|cause| ErrorKind::Internal.with(cause.to_string()))?;

        let recorded = self.once_metadata(|metadata| metadata.level >= FeatureLevel::NEWEST);
        time::timeout(ELECTION_PATIENCE, recorded).await.map_err(|_| {
            ErrorKind::OutcomeUnknown
                .with("the upgrade has begun, and will end by itself once the controller has a leader")
        })?;
        self.spread(self.controller.read(|_, entries| entries)).await;
        Ok(())
    }
}
