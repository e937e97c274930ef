//! The flags that `topic create`, `topic alter` and `topic defaults` share.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use flotilla_base::{
    quoted,
    settings::{RETENTION_BYTES, RETENTION_MS},
    units::{parse_duration, parse_size},
};
use flotilla_proto::v1::{AlterTopicRequest, CreateTopicRequest, TopicDefaults};

use crate::ui::pair::Pair;

#[derive(Args)]
pub struct TopicFlags {
    #[command(flatten)]
    values: Values,

    /// One line on what the topic is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

/// The flags that can have defaults.
#[derive(Args)]
pub struct Values {
    /// How many partitions in all
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    partitions: Option<u32>,

    /// How many nodes hold each partition.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    replication_factor: Option<u32>,

    /// How long records are kept: 12h, 7 days, 6 months, forever
    #[arg(long, value_name = "TIME", value_parser = retention_ms, allow_negative_numbers = true)]
    retention: Option<String>,

    /// How much of each partition is kept: 500MB, 1.5 GiB, unlimited
    #[arg(long, value_name = "SIZE", value_parser = retention_bytes, allow_negative_numbers = true)]
    retention_bytes: Option<String>,

    /// Any other setting, such as max.message.bytes=2MiB. It can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<Pair>,
}

impl TopicFlags {
    pub fn creation(self, name: String) -> Result<CreateTopicRequest> {
        Ok(CreateTopicRequest {
            name,
            settings: self.values.settings()?,
            partitions: self.values.partitions,
            replication_factor: self.values.replication_factor,
            description: self.description.unwrap_or_default(),
            assignment: Vec::new(),
        })
    }

    pub fn alteration(self, name: String, reset: Vec<String>) -> Result<AlterTopicRequest> {
        let set = self.values.settings()?;
        if let Some(both) = reset.iter().find(|name| set.contains_key(&name.trim().to_lowercase())) {
            bail!("{} is both set and reset: choose one", quoted(both));
        }
        Ok(AlterTopicRequest {
            name,
            set,
            reset,
            partitions: self.values.partitions,
            replication_factor: self.values.replication_factor,
            description: self.description,
            ..AlterTopicRequest::default()
        })
    }
}

impl Values {
    pub fn defaults(&self) -> Result<TopicDefaults> {
        Ok(TopicDefaults {
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            settings: self.settings()?,
        })
    }

    fn settings(&self) -> Result<BTreeMap<String, String>> {
        let shorthands = [(RETENTION_MS.name, &self.retention), (RETENTION_BYTES.name, &self.retention_bytes)];
        let shorthands = shorthands.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)));
        let spelled_out = self.config.iter().map(|pair| (pair.name.to_lowercase(), pair.value.clone()));
        let mut settings = BTreeMap::new();
        for (name, value) in shorthands.chain(spelled_out) {
            ensure!(!settings.contains_key(&name), "{} is set twice: keep one of the two", quoted(&name));
            settings.insert(name, value);
        }
        Ok(settings)
    }
}

pub fn retention_ms(text: &str) -> Result<String> {
    let millis = || parse_duration(text).map(|duration| duration.as_millis().to_string());
    no_limit(text).map_or_else(millis, Ok).map_err(|error| anyhow!("{error}, or forever"))
}

pub fn retention_bytes(text: &str) -> Result<String> {
    let bytes = || parse_size(text).map(|bytes| bytes.to_string());
    no_limit(text).map_or_else(bytes, Ok).map_err(|error| anyhow!("{error}, or unlimited"))
}

fn no_limit(text: &str) -> Option<String> {
    let words = ["-1", "forever", "unlimited", "infinite"];
    words.iter().any(|word| word.eq_ignore_ascii_case(text.trim())).then(|| "-1".to_owned())
}
