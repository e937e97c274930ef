//! How close the group coordinators are to their limits.

use std::{cmp::Reverse, sync::atomic::Ordering, time::Duration};

use flotilla_model::{
    Result,
    access::{Resource, Right},
};
use tokio::time;

use crate::{Session, groups::Usage, telemetry::Question};

/// Enough to notice that a node has gone silent.
const PATIENCE: Duration = Duration::from_secs(2);

impl Session {
    /// A sentence for each table of the cluster's coordinators that is near or at its limit, and for each tenant that the
    /// caller may see which is near or at its share. It leaves out the nodes that do not answer.
    pub async fn crowded_coordinators(&self) -> Vec<String> {
        let asking = self.broker.ask_all::<Vec<Usage>>(Question::CrowdedCoordinators);
        let mut crowded: Vec<Usage> = match time::timeout(PATIENCE, asking).await {
            Ok(answers) => answers.into_values().flatten().collect(),
            Err(_) => self.broker.crowded_coordinators(),
        };
        crowded.retain(|usage| usage.tenant.as_deref().is_none_or(|tenant| self.sees(Resource::Tenant(tenant))));
        // Groups are spread evenly, so the coordinators fill together, and the fullest speaks for all.
        crowded.sort_by_key(|usage| (usage.table, usage.tenant.clone(), Reverse(usage.percent)));
        crowded.dedup_by_key(|usage| (usage.table, usage.tenant.clone()));
        crowded.iter().map(Usage::to_string).collect()
    }

    /// Of the coordinators on this node.
    pub fn coordinator_usage(&self) -> Result<Vec<Usage>> {
        self.require(Right::Read, Resource::Cluster).map(|()| self.broker.coordinator_usage())
    }

    /// How many groups this node has expired since it started.
    pub fn expired_groups(&self) -> u64 {
        self.broker.telemetry.expired_groups.load(Ordering::Relaxed)
    }
}
