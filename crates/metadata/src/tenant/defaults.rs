//! What a new topic gets unless it asks: its tenant's defaults, then the cluster's, then Flotilla's own.
//!
//! A topic copies them when it is created. So a change of defaults deletes no record, and moves no reservation.

use std::collections::BTreeMap;

use flotilla_base::{Result, Settings};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TopicDefaults {
    pub partitions: Option<u32>,
    pub replication_factor: Option<u32>,
    pub settings: Settings,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DefaultsChange {
    /// Drops every default before the rest is applied.
    pub reset_all: bool,
    /// Settings, or `partitions` or `replication-factor`.
    pub reset: Vec<String>,
    pub partitions: Option<u32>,
    pub replication_factor: Option<u32>,
    pub set: BTreeMap<String, String>,
}

impl TopicDefaults {
    pub(crate) fn over(&self, lower: &Self) -> Self {
        let mut settings = Settings::default();
        settings.inherit(&self.settings);
        settings.inherit(&lower.settings);
        let replication_factor = self.replication_factor.or(lower.replication_factor);
        Self { partitions: self.partitions.or(lower.partitions), replication_factor, settings }
    }

    pub(crate) fn reset(&mut self, name: &str) -> Result<()> {
        match name.trim().to_ascii_lowercase().replace(['_', '.'], "-").as_str() {
            "partitions" => self.partitions = None,
            "replication-factor" => self.replication_factor = None,
            _ => self.settings.reset(name)?,
        }
        Ok(())
    }
}
