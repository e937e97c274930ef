//! What transactions need of the part that runs the coordinators' logs, and the groups in them.

use std::collections::BTreeSet;

use flotilla_base::{GroupName, LogId, Result};
use flotilla_metadata::Metadata;
use flotilla_partition::{Marker, TransactionKey};
use flotilla_record::partition_for_key;
use futures::future::BoxFuture;

use crate::{Applied, Command, Table};

/// The log that holds the group or the transactional id with this full name.
pub fn coordinator_log(metadata: &Metadata, name: &str) -> LogId {
    let logs = &metadata.coordinators;
    logs[partition_for_key(name.as_bytes(), logs.len() as u32) as usize].id
}

/// Whatever names a log fails with `NotLeader` unless this node leads it, and it has caught up with every forced recovery.
pub trait CoordinatorLogs: Send + Sync {
    /// Shows `read` the log's table. It is committed, and may not be acknowledged yet.
    fn read_table(&self, log: LogId, read: &mut dyn FnMut(&Table)) -> Result<()>;

    /// Checks with a majority that no other replica has taken the log over.
    fn confirm_lead(&self, log: LogId) -> BoxFuture<'_, Result<()>>;

    /// Queues a command behind the earlier ones, and returns what waits for its acknowledgement.
    fn propose(&self, log: LogId, command: Command) -> Result<BoxFuture<'static, Result<Applied>>>;

    /// Commits or drops the offsets that a transaction has given a group, on whichever node coordinates that.
    fn mark_group<'a>(&'a self, group: &'a GroupName, marker: Marker) -> BoxFuture<'a, Result<()>>;

    /// The last transactions to have moved each offset of the log's groups.
    fn committed_in_groups(&self, log: LogId) -> Result<BTreeSet<TransactionKey>>;

    /// The transactions that have offsets waiting in the groups that this node coordinates.
    fn pending_in_groups(&self) -> Vec<(GroupName, TransactionKey)>;
}

impl dyn CoordinatorLogs {
    pub(crate) fn read<T>(&self, log: LogId, mut read: impl FnMut(&Table) -> T) -> Result<T> {
        let mut result = None;
        self.read_table(log, &mut |table| result = Some(read(table)))?;
        Ok(result.expect("a table that can be read is shown to its reader"))
    }
}
