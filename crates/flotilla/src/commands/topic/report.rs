//! Topics as the `topic` commands show them, to people and as JSON.

use std::{collections::BTreeMap, fmt, time::Duration};

use flotilla_base::{
    settings::{CLEANUP_POLICY, MAX_MESSAGE, MIN_IN_SYNC, RETENTION_BYTES, RETENTION_MS, Setting},
    units::{format_duration, format_round_size, format_size},
};
use flotilla_proto::v1;
use serde::Serialize;

use super::storage::StorageSettings;
use crate::ui::output::{Table, comma_list, known, or_dash};

/// The settings that every summary shows, in words.
const HEADLINE_SETTINGS: [Setting; 4] = [RETENTION_MS, RETENTION_BYTES, MAX_MESSAGE, MIN_IN_SYNC];

#[derive(Serialize)]
pub struct Listing(Vec<Listed>);

#[derive(Serialize)]
struct Listed {
    name: String,
    full_name: String,
    id: String,
    description: String,
    partitions: u32,
    replication_factor: u32,
}

impl From<Vec<v1::TopicSummary>> for Listing {
    fn from(topics: Vec<v1::TopicSummary>) -> Self {
        let listed = |v1::TopicSummary { name, full_name, id, description, replication_factor, partitions }| Listed {
            name,
            full_name,
            id,
            description,
            partitions,
            replication_factor,
        };
        Self(topics.into_iter().map(listed).collect())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["NAME", "PARTITIONS", "REPLICAS", "DESCRIPTION"]);
        for topic in &self.0 {
            table.row([&topic.name, &topic.partitions, &topic.replication_factor, &topic.description]);
        }
        table.fmt(f)
    }
}

#[derive(Serialize)]
pub struct Description {
    pub name: String,
    full_name: String,
    id: String,
    description: String,
    replication_factor: u32,
    read_only: bool,
    retired_topics: Vec<String>,
    reserved_bytes: Option<u64>,
    full_at_bytes: Option<u64>,
    partitions: Vec<Partition>,
    /// Every setting, with the value in effect.
    settings: BTreeMap<String, String>,
    /// The names of the settings that are not left to their defaults.
    overridden: Vec<String>,
    pub storage: StorageSettings,
}

#[derive(Serialize)]
struct Partition {
    partition: u32,
    closed: bool,
    leader: Option<u32>,
    replicas: Vec<u32>,
    in_sync: Vec<u32>,
    start_offset: Option<u64>,
    end_offset: Option<u64>,
    size_bytes: Option<u64>,
}

impl Description {
    /// The values in effect, without the partitions.
    pub fn summary(&self) -> Table<2> {
        let mut table = Table::without_headings();
        table.row([&"Name", &self.full_name]);
        table.row([&"Id", &self.id]);
        if !self.description.is_empty() {
            table.row([&"Description", &self.description]);
        }
        table.row([&"Partitions", &self.partitions.len()]);
        let closed = Vec::from_iter(self.partitions.iter().filter(|it| it.closed).map(|it| it.partition));
        if !closed.is_empty() {
            table.row([&"Closed by a shrink", &comma_list(&closed)]);
        }
        if !self.retired_topics.is_empty() {
            table.row([&"Retired topics", &self.retired_topics.join(", ")]);
        }
        if self.read_only {
            table.row([&"Read-only", &"yes"]);
        }
        table.row([&"Replication factor", &self.replication_factor]);
        table.row([&"Minimum in sync", &known(self.number(&MIN_IN_SYNC))]);
        table.row([&"Retention", &self.retention()]);
        table.row([&"Size limit", &self.size_limit()]);
        if let Some(bytes) = self.reserved_bytes {
            table.row([&"Reserves", &format_args!("{} over all replicas", format_round_size(bytes))]);
        }
        table.row([&"Largest record", &known(self.number(&MAX_MESSAGE).map(exact_size))]);
        for (name, value) in &self.settings {
            let is_shown = self.storage.has(name) || HEADLINE_SETTINGS.iter().any(|headline| headline.name == name);
            if self.overridden.contains(name) && !is_shown {
                table.row([name, value]);
            }
        }
        table
    }

    fn size_limit(&self) -> String {
        match (self.full_at_bytes, self.limit(&RETENTION_BYTES)) {
            (Some(bytes), _) => format!("{} a partition, at which it refuses writes", exact_size(bytes)),
            (None, Some(bytes)) if self.reserved_bytes.is_some() => format!("{} a partition", exact_size(bytes)),
            _ => "none".to_owned(),
        }
    }

    /// In hours as well as days, since people quote retention in both.
    fn retention(&self) -> String {
        const DAY_MS: u64 = 86_400_000;
        match self.limit(&RETENTION_MS).filter(|&millis| millis < i64::MAX as u64) {
            None => "forever".to_owned(),
            Some(millis) if millis > 0 && millis.is_multiple_of(DAY_MS) => {
                format!("{}d ({}h)", millis / DAY_MS, millis / DAY_MS * 24)
            }
            Some(millis) => format_duration(Duration::from_millis(millis)),
        }
    }

    /// Retention limits do not apply to a topic that is only compacted.
    fn limit(&self, setting: &Setting) -> Option<u64> {
        self.number(setting).filter(|_| self.settings.get(CLEANUP_POLICY.name).is_none_or(|policy| policy != "compact"))
    }

    /// `None` for -1, which stands for no limit.
    fn number(&self, setting: &Setting) -> Option<u64> {
        self.settings.get(setting.name)?.parse().ok()
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END", "SIZE"]);
        for partition in &self.partitions {
            table.row([
                &partition.partition,
                &known(partition.leader),
                &comma_list(&partition.replicas),
                &or_dash(&comma_list(&partition.in_sync)),
                &known(partition.start_offset),
                &known(partition.end_offset),
                &known(partition.size_bytes.map(format_size)),
            ]);
        }
        write!(f, "{}\n\n{}\n\n{table}", self.summary(), self.storage)
    }
}

impl From<v1::Topic> for Description {
    fn from(topic: v1::Topic) -> Self {
        let overridden = topic.settings.iter().filter(|setting| setting.overridden);
        Self {
            overridden: overridden.map(|setting| setting.name.clone()).collect(),
            storage: StorageSettings::among(&topic.settings),
            name: topic.name,
            full_name: topic.full_name,
            id: topic.id,
            description: topic.description,
            replication_factor: topic.replication_factor,
            read_only: topic.read_only,
            retired_topics: topic.retired_topics,
            reserved_bytes: topic.reserved_bytes,
            full_at_bytes: topic.full_at_bytes,
            partitions: topic.partitions.into_iter().map(Partition::from).collect(),
            settings: topic.settings.into_iter().map(|setting| (setting.name, setting.value)).collect(),
        }
    }
}

impl From<v1::Partition> for Partition {
    fn from(v1::Partition { partition, closed, leader, replicas, in_sync, extent, .. }: v1::Partition) -> Self {
        Self {
            partition,
            closed,
            leader,
            replicas,
            in_sync,
            start_offset: extent.map(|extent| extent.start_offset),
            end_offset: extent.map(|extent| extent.end_offset),
            size_bytes: extent.map(|extent| extent.size_bytes),
        }
    }
}

/// With the bytes, so that someone who typed 500MB recognizes 476.8 MiB.
fn exact_size(bytes: u64) -> String {
    format!("{} ({bytes} bytes)", format_size(bytes))
}
