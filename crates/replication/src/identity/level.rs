//! The feature level of this node's data folder, and how a raise spreads through a cluster.
//!
//! `flotilla cluster upgrade` raises the level of one folder, after checking that every node supports it. Three rules do
//! the rest, through any crash:
//!
//! - **Every request names its sender's level**, and the receiver raises its own folder before it acts on the request.
//!   So a folder holds nothing of a level that its `FORMAT` file does not name.
//! - **Nothing is sent to a peer that lacks the sender's level.**
//! - **A leader writes its folder's level into its log**, ahead of any later proposal. A state machine changes its rules
//!   at that entry, and so every replica and every replay changes them at the same point.

use std::sync::Arc;

use flotilla_base::FeatureLevel;
use flotilla_storage::Storage;
use tokio::sync::watch;

use crate::{Error, Result, disk::on_disk};

pub struct FolderLevel {
    storage: Arc<Storage>,
    /// Never above what is durable, and it never falls.
    current: watch::Sender<FeatureLevel>,
}

impl FolderLevel {
    pub fn new(storage: Arc<Storage>) -> Self {
        Self { current: watch::Sender::new(storage.level()), storage }
    }

    pub fn get(&self) -> FeatureLevel {
        *self.current.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<FeatureLevel> {
        self.current.subscribe()
    }

    /// Does nothing unless the level is higher.
    pub async fn raise(&self, level: FeatureLevel) -> Result<()> {
        if level <= self.get() {
            return Ok(());
        }
        if level > FeatureLevel::NEWEST {
            return Err(Error::UnsupportedLevel(level));
        }
        on_disk(&self.storage, move |storage| storage.raise_level(level)).await?;
        if self.current.send_if_modified(|current| std::mem::replace(current, level.max(*current)) < level) {
            tracing::info!(feature_level = level.0, "raised the data folder's feature level");
        }
        Ok(())
    }
}
