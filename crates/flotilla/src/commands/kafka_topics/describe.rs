//! The lines of `kafka-topics --describe`, and the flags that select among them.

use clap::Args;
use flotilla_base::settings::MIN_IN_SYNC;
use flotilla_proto::v1::{Partition, Topic};

use crate::ui::output::comma_list;

#[derive(Args)]
#[group(conflicts_with_all = ["create", "list", "alter", "delete"])]
#[command(next_help_heading = "Filters for --describe")]
pub struct Filters {
    /// Only partitions with a replica that is out of sync
    #[arg(long)]
    under_replicated_partitions: bool,
    /// Only partitions without a leader
    #[arg(long)]
    unavailable_partitions: bool,
    /// Only partitions with fewer replicas in sync than min.insync.replicas
    #[arg(long)]
    under_min_isr_partitions: bool,
    /// Only partitions with exactly min.insync.replicas in sync
    #[arg(long)]
    at_min_isr_partitions: bool,
    /// Only topics with a setting of their own, and without their partitions
    #[arg(long)]
    topics_with_overrides: bool,
}

impl Filters {
    pub fn lines(&self, topic: &Topic) -> Vec<String> {
        let overrides = overrides(topic);
        let mut lines = Vec::new();
        if !self.selects_partitions() && (!self.topics_with_overrides || !overrides.is_empty()) {
            lines.push(topic_line(topic, &overrides));
        }
        if !self.topics_with_overrides {
            let selected = topic.partitions.iter().filter(|partition| self.selects(partition, min_in_sync(topic)));
            lines.extend(selected.map(|partition| partition_line(topic, partition)));
        }
        lines
    }

    fn selects_partitions(&self) -> bool {
        self.under_replicated_partitions
            || self.unavailable_partitions
            || self.under_min_isr_partitions
            || self.at_min_isr_partitions
    }

    fn selects(&self, partition: &Partition, min_in_sync: usize) -> bool {
        let in_sync = partition.in_sync.len();
        !self.selects_partitions()
            || (self.under_replicated_partitions && in_sync < partition.replicas.len())
            || (self.unavailable_partitions && partition.leader.is_none())
            || (self.under_min_isr_partitions && in_sync < min_in_sync)
            || (self.at_min_isr_partitions && in_sync == min_in_sync)
    }
}

fn overrides(topic: &Topic) -> Vec<String> {
    let overridden = topic.settings.iter().filter(|setting| setting.overridden);
    overridden.map(|setting| format!("{}={}", setting.name, setting.value)).collect()
}

fn min_in_sync(topic: &Topic) -> usize {
    let setting = topic.settings.iter().find(|setting| setting.name == MIN_IN_SYNC.name);
    setting.and_then(|setting| setting.value.parse().ok()).unwrap_or(1)
}

fn topic_line(topic: &Topic, overrides: &[String]) -> String {
    format!(
        "Topic: {}\tTopicId: {}\tPartitionCount: {}\tReplicationFactor: {}\tConfigs: {}",
        topic.name,
        topic.id,
        topic.partitions.len(),
        topic.replication_factor,
        comma_list(overrides)
    )
}

fn partition_line(topic: &Topic, partition: &Partition) -> String {
    format!(
        "\tTopic: {}\tPartition: {}\tLeader: {}\tReplicas: {}\tIsr: {}",
        topic.name,
        partition.partition,
        partition.leader.map_or("none".to_owned(), |leader| leader.to_string()),
        comma_list(&partition.replicas),
        comma_list(&partition.in_sync)
    )
}
