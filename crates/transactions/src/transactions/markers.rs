//! Taking a transaction's outcome to its participants.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, LogId, Result};
use flotilla_controller::Controller;
use flotilla_partition::{Marker, Partitions, calls::Mark};
use flotilla_replication::rpc::Routing;
use futures::{StreamExt, stream};
use tokio::time;

use crate::{CoordinatorLogs, Participant};

const MARKERS_AT_ONCE: usize = 1024;
/// After failing for this long, a marker asks whether its log still exists.
const ATTEMPT: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(20);

pub struct MarkerWriter {
    pub controller: Arc<Controller>,
    pub partitions: Arc<Partitions>,
    pub logs: Arc<dyn CoordinatorLogs>,
}

impl MarkerWriter {
    /// Returns when every marker is acknowledged, however long that takes.
    pub async fn write_all(&self, marker: Marker, participants: BTreeSet<Participant>) {
        tracing::trace!(?marker, "writing a transaction's markers");
        let write = |participant: Participant| async move {
            while let Err(error) = self.write(marker, &participant).await {
                tracing::debug!(?participant, %error, "a transaction's marker is held up");
                time::sleep(PAUSE).await;
            }
        };
        stream::iter(participants).for_each_concurrent(MARKERS_AT_ONCE, write).await;
    }

    /// A log that has been deleted counts as marked.
    pub async fn write(&self, marker: Marker, participant: &Participant) -> Result<()> {
        let attempt = || async move {
            match participant {
                Participant::Partition(log) => self.mark_partition(*log, marker).await,
                Participant::Group(group) => self.logs.mark_group(group, marker).await,
            }
        };
        match (self.controller.node().retrying(ATTEMPT, ErrorKind::is_retriable, attempt).await, participant) {
            (Err(_), Participant::Partition(log)) if self.is_deleted(*log).await? => Ok(()),
            (written, _) => written,
        }
    }

    async fn mark_partition(&self, log: LogId, marker: Marker) -> Result<()> {
        let node = self.controller.node();
        let leader = node.route(log, Routing::Forward).map_err(|_| ErrorKind::Unavailable.with("it has no leader"))?;
        node.call(leader, Mark { log, marker }, &self.partitions).await
    }

    /// The log was made before it joined the transaction. So if the controller does not list it now, it is gone.
    async fn is_deleted(&self, log: LogId) -> Result<bool> {
        let is_listed = || self.controller.read(|metadata| metadata.logs().any(|it| it.id == log));
        if !is_listed() {
            self.controller.catch_up(Duration::ZERO).await?;
        }
        Ok(!is_listed())
    }
}
