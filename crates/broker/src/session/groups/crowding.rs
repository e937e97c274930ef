//! How close the group coordinators are to their limits.

use flotilla_base::Result;
use flotilla_groups::Usage;

use crate::Session;

impl Session {
    /// Of the coordinators on this node.
    pub fn coordinator_usage(&self) -> Result<Vec<Usage>> {
        Ok(self.permit().monitor_cluster()?.groups.usage())
    }

    /// How many groups this node has expired since it started.
    pub fn expired_groups(&self) -> u64 {
        self.permit().describe_cluster().groups.expired()
    }
}
