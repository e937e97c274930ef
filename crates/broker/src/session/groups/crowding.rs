//! How close the group coordinators are to their limits.

use std::sync::atomic::Ordering;

use flotilla_base::Result;
use flotilla_metadata::access::{Resource, Right};

use crate::{Session, groups::Usage};

impl Session {
    /// Of the coordinators on this node.
    pub fn coordinator_usage(&self) -> Result<Vec<Usage>> {
        self.require(Right::Read, Resource::Cluster).map(|()| self.broker.coordinator_usage())
    }

    /// How many groups this node has expired since it started.
    pub fn expired_groups(&self) -> u64 {
        self.broker.telemetry.expired_groups.load(Ordering::Relaxed)
    }
}
