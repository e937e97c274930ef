//! What a node asks of the controller's replica on another.

use flotilla_base::Result;
use flotilla_metadata::Command;
use flotilla_replication::rpc::Call;
use serde::{Deserialize, Serialize};

use super::Controller;

/// Commits a command, and says how many entries a node must have applied to see it.
#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub command: Command,
    /// The caller cannot see the controller's leader, and asks this node to pass the command on.
    pub relay: bool,
}

impl Call for Commit {
    const NAME: &'static str = "Command";
    const IS_WRITE: bool = true;
    type Part = Controller;
    type Answer = u64;

    async fn answer(self, controller: &Controller) -> Result<u64> {
        if self.relay {
            controller.commit_once(self.command, false).await
        } else {
            controller.commit_here(&self.command).await
        }
    }
}

/// How many entries the controller has acknowledged.
#[derive(Serialize, Deserialize)]
pub struct ReadIndex;

impl Call for ReadIndex {
    const NAME: &'static str = "ReadIndex";
    type Part = Controller;
    type Answer = u64;

    async fn answer(self, controller: &Controller) -> Result<u64> {
        controller.read_index_here().await
    }
}

/// Waits until the node has acted on this many of the controller's entries.
#[derive(Serialize, Deserialize)]
pub struct AwaitReconciled {
    pub entries: u64,
}

impl Call for AwaitReconciled {
    const NAME: &'static str = "AwaitReconciled";
    type Part = Controller;
    type Answer = ();

    async fn answer(self, controller: &Controller) -> Result<()> {
        controller.await_reconciled(self.entries).await
    }
}
