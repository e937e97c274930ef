//! The commits of Kafka's clients.

use flotilla_base::{GroupName, Result};
use flotilla_groups::{Arrival, Commit, PendingCommit, classic::Credentials};
use flotilla_partition::Partition;
use futures::{FutureExt, TryFutureExt};

use crate::Session;

impl Session {
    /// Queues commits behind those of earlier calls, if this node coordinates the group. `None` leaves the group with no
    /// position in that partition.
    pub async fn queue_commit(
        &self,
        group: &GroupName,
        from: Credentials,
        arrival: Arrival,
        commits: Vec<(Partition, Option<Commit>)>,
    ) -> Result<PendingCommit> {
        let parts = self.permit().use_group(group)?;
        let checks: Vec<_> =
            commits.iter().map(|(partition, _)| self.permit().consume(&partition.topic().name).map(drop)).collect();
        let allowed = commits.into_iter().zip(&checks).filter(|(_, check)| check.is_ok());
        let commits = allowed.map(|((partition, commit), _)| (partition.log().id, commit)).collect();
        let pending = parts.groups.queue_commit(group, from, arrival, commits).await?;
        let with_denials = move |outcomes: Vec<Result<()>>| -> Vec<Result<()>> {
            let mut outcomes = outcomes.into_iter();
            checks.into_iter().filter_map(|check| if check.is_ok() { outcomes.next() } else { Some(check) }).collect()
        };
        Ok(pending.map_ok(with_denials).boxed())
    }
}
