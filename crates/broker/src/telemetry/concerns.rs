//! What needs a person, and does not mend itself once every node is up.
//!
//! Each node knows its own part, and asks the others for theirs every [`INTERVAL`]. So the call that describes the cluster,
//! which clients also use to find leaders, never waits for another node.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use flotilla_base::{LogId, NodeId, TopicName, units::format_size};
use flotilla_groups::Usage;
use flotilla_metadata::{
    Topic,
    processor::{Processor, ProcessorName},
    tenant::Limit,
};
use flotilla_replication::is_wrong_clock;
use serde::{Deserialize, Serialize};

use super::{Telemetry, calls::AskConcerns};
use crate::MendingState;

const INTERVAL: Duration = Duration::from_secs(2);
/// How many of each kind one node reports for one tenant, so that no tenant's can hide another's.
const MAX_OF_A_KIND: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Concern {
    pub subject: Subject,
    /// What is wrong, and what to do about it.
    pub message: String,
}

/// It decides who is told.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    Certificate,
    Processor(ProcessorName),
    Topic(TopicName),
    /// The groups of one tenant, or of all.
    Groups(Option<String>),
    /// One of the whole cluster, by [`Limit::name`].
    Limit(String),
    /// Replicas of one log that hold different histories.
    Divergence,
    /// The replicas of one topic's partitions that are damaged on one node.
    Damage(TopicName, NodeId),
    /// A node's migration from format 1.
    Migration(NodeId),
    SlowDisk(NodeId),
    /// A node's wall clock.
    Clock(NodeId),
}

impl Subject {
    pub const KINDS: [&str; 10] = [
        "certificate",
        "processor",
        "topic",
        "groups",
        "limit",
        "divergence",
        "damage",
        "migration",
        "slow_disk",
        "clock",
    ];

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Certificate => "certificate",
            Self::Processor(_) => "processor",
            Self::Topic(_) => "topic",
            Self::Groups(_) => "groups",
            Self::Divergence => "divergence",
            Self::Limit(_) => "limit",
            Self::Damage(..) => "damage",
            Self::Migration(_) => "migration",
            Self::SlowDisk(_) => "slow_disk",
            Self::Clock(_) => "clock",
        }
    }

    fn tenant(&self) -> Option<&str> {
        match self {
            Self::Certificate
            | Self::Limit(_)
            | Self::Divergence
            | Self::Migration(_)
            | Self::SlowDisk(_)
            | Self::Clock(_) => None,
            Self::Processor(name) => Some(name.tenant()),
            Self::Topic(name) | Self::Damage(name, _) => Some(name.tenant()),
            Self::Groups(tenant) => tenant.as_deref(),
        }
    }
}

impl Telemetry {
    /// The whole cluster's, as this node last heard them.
    pub fn concerns(&self) -> Arc<[Concern]> {
        self.concerns.lock().clone()
    }

    pub(super) async fn gather_concerns(self: Arc<Self>) -> Infallible {
        loop {
            let answers = self.ask_all(AskConcerns).await;
            let mut concerns: Vec<_> = answers.into_values().flatten().collect();
            // Several nodes may report one subject, but each has certificates of its own.
            concerns.sort_by(|a, b| a.subject.cmp(&b.subject));
            concerns.dedup_by(|a, b| a.subject == b.subject && a.subject != Subject::Certificate);
            *self.concerns.lock() = concerns.into();
            self.rest(INTERVAL).await;
        }
    }

    /// About this node, and the logs that it leads.
    pub fn own_concerns(&self) -> Vec<Concern> {
        let all = [
            self.expiring_certificates(),
            self.stuck_processors(),
            self.overtaken_processors(),
            self.full_topics(),
            self.topics_short_of_replicas(),
            self.crowded_coordinators(),
            self.crowded_limits(),
            self.diverged_replicas(),
            self.damaged_replicas(),
            self.migration_without_room(),
            self.slow_disk(),
            self.wrong_clock(),
        ];
        let mut counts = BTreeMap::<(&'static str, Option<String>), usize>::new();
        let has_room = |concern: &Concern| {
            let count =
                counts.entry((concern.subject.kind(), concern.subject.tenant().map(str::to_owned))).or_default();
            *count += 1;
            *count <= MAX_OF_A_KIND
        };
        all.into_iter().flatten().filter(has_room).collect()
    }

    fn expiring_certificates(&self) -> Vec<Concern> {
        let concern =
            |what| Concern { subject: Subject::Certificate, message: format!("on node {}, {what}", self.node.id()) };
        self.tls.iter().flat_map(|tls| tls.concerns()).map(concern).collect()
    }

    /// The message leaves out the cause, which may quote a record.
    fn stuck_processors(&self) -> Vec<Concern> {
        let metadata = self.controller.metadata();
        let concern = |Processor { name, .. }: &Processor| Concern {
            subject: Subject::Processor(name.clone()),
            message: format!(
                "processor {0} is blocked or stopped, and retention can delete what it has yet to read: run \
                 `flotilla processor describe {0}` for the cause",
                name.full()
            ),
        };
        metadata
            .processors
            .values()
            .filter(|it| self.processors.backlog(it, &metadata).is_stuck)
            .map(|it| concern(it))
            .collect()
    }

    fn overtaken_processors(&self) -> Vec<Concern> {
        let concern = |name: ProcessorName| Concern {
            message: format!(
                "processor {} is losing input, which is deleted before it is read: resume it if it is paused, or have \
                 its source keep records for longer",
                name.full()
            ),
            subject: Subject::Processor(name),
        };
        self.processors.losing_input(&self.controller.metadata()).into_iter().map(concern).collect()
    }

    /// The fullest comes first.
    fn crowded_coordinators(&self) -> Vec<Concern> {
        let mut crowded = Vec::from_iter(self.groups.usage().into_iter().filter(Usage::is_crowded));
        crowded.sort_by_key(|usage| Reverse(usage.percent));
        let concern = |usage: Usage| Concern { message: usage.to_string(), subject: Subject::Groups(usage.tenant) };
        crowded.into_iter().map(concern).collect()
    }

    fn topics_short_of_replicas(&self) -> Vec<Concern> {
        let metadata = self.controller.metadata();
        let concern = |topic: &Arc<Topic>| Concern {
            subject: Subject::Topic(topic.name.clone()),
            message: format!(
                "topic {} has a replication factor of {} and not the default of {}, because its tenant's storage quota \
                 has no room for more: raise the quota, or accept that with `flotilla topic alter --replication-factor`",
                topic.name, topic.replication_factor, metadata.default_replication_factor
            ),
        };
        metadata.topics_below_default().map(concern).collect()
    }

    /// It names no topic, because every caller is told.
    fn diverged_replicas(&self) -> Vec<Concern> {
        let (metadata, mut pairs) = (self.controller.metadata(), BTreeSet::<(NodeId, NodeId)>::new());
        let logs = metadata.all_logs().map(|log| log.id).chain([LogId::CONTROLLER]);
        for leader in logs.filter_map(|log| self.node.leader(log)) {
            pairs.extend(leader.diverged.iter().map(|&node| (node.min(leader.node), node.max(leader.node))));
        }
        if pairs.is_empty() {
            return Vec::new();
        }
        let pairs =
            Vec::from_iter(pairs.iter().map(|(one, other)| format!("nodes {one} and {other}"))).join(", and on ");
        let message = format!(
            "replicas have diverged on {pairs}, because a disk was rolled back: choose the history to keep, as \
             docs/runbooks.md describes"
        );
        vec![Concern { subject: Subject::Divergence, message }]
    }

    /// The message speaks of a topic's first damaged partition, and counts the others.
    fn damaged_replicas(&self) -> Vec<Concern> {
        let (node, damaged) = (self.node.id(), self.scrubber.damaged_logs());
        if damaged.is_empty() {
            return Vec::new();
        }
        let concern = |topic: &Arc<Topic>| {
            let mut partitions = topic.partitions.iter().enumerate().filter(|(_, log)| damaged.contains(&log.id));
            let (number, log) = partitions.next()?;
            let others = match partitions.count() {
                0 => String::new(),
                more => format!(" (with {more} more of its partitions)"),
            };
            let outlook = match self.scrubber.mending_of(log) {
                MendingState::NoOtherReplica => {
                    "cannot be mended, because it has no other replica: restore a backup, delete the topic, or trim past \
                     the damaged records"
                }
                MendingState::AwaitsReplica => "cannot be mended while its other replicas are down: start their nodes",
                MendingState::UnderWay | MendingState::Mended => {
                    "is being mended from another replica: check the node's disk, and if this lasts, read its log"
                }
            };
            Some(Concern {
                subject: Subject::Damage(topic.name.clone(), node),
                message: format!(
                    "partition {number} of topic {} is damaged on node {node}{others}, and {outlook}",
                    topic.name
                ),
            })
        };
        self.controller.metadata().topics.values().filter_map(concern).collect()
    }

    fn migration_without_room(&self) -> Vec<Concern> {
        if !self.node.storage().statistics().migration.is_some_and(|it| it.is_waiting_for_room) {
            return Vec::new();
        }
        let node = self.node.id();
        let message = format!(
            "the migration of node {node} to the new storage format waits for room on its disk: trim or delete topics, or \
             enlarge the disk, and it goes on by itself"
        );
        vec![Concern { subject: Subject::Migration(node), message }]
    }

    fn slow_disk(&self) -> Vec<Concern> {
        let (node, sync_ms) = (self.node.id(), self.node.storage().sync_time().as_millis());
        let message = format!(
            "the disk of node {node} is slow, or has been until just now, so that node leads and stays in sync only where it \
             is needed: a sync takes {sync_ms} ms, so check or replace the disk"
        );
        Vec::from_iter(
            self.node.slow_disks().contains(&node).then_some(Concern { subject: Subject::SlowDisk(node), message }),
        )
    }

    fn wrong_clock(&self) -> Vec<Concern> {
        let node = self.node.id();
        let concern = |skew_ms: i64| Concern {
            subject: Subject::Clock(node),
            message: format!(
                "the clock of node {node} is {} s {} the other nodes' clocks: set it right, and keep it so with NTP",
                skew_ms.abs() / 1000,
                if skew_ms > 0 { "ahead of" } else { "behind" }
            ),
        };
        Vec::from_iter(self.node.clock_skews_ms().remove(&node).filter(|skew_ms| is_wrong_clock(*skew_ms)).map(concern))
    }

    fn full_topics(&self) -> Vec<Concern> {
        let size_of = |log| Some(self.partitions.replica(log).ok()?.acknowledged_extent().ok()?.size_bytes);
        let concern = |topic: &Arc<Topic>| {
            let limit = topic.settings.full_at_bytes().filter(|_| !topic.is_read_only())?;
            topic.partitions.iter().filter_map(|log| size_of(log.id)).any(|size| size >= limit).then(|| Concern {
                subject: Subject::Topic(topic.name.clone()),
                message: format!(
                    "topic {} refuses writes, because a partition has reached its size of {}: raise its retention.bytes, \
                     or delete records",
                    topic.name,
                    format_size(limit)
                ),
            })
        };
        self.controller.metadata().topics.values().filter_map(concern).collect()
    }

    fn crowded_limits(&self) -> Vec<Concern> {
        let metadata = self.controller.metadata();
        let concern = |limit: Limit| Concern {
            subject: Subject::Limit(limit.name().to_owned()),
            message: format!(
                "the cluster is at or near its limit of {} {}, so tenants may be refused more: delete those that are \
                 no longer used",
                metadata.in_force(limit),
                limit.noun()
            ),
        };
        metadata.nearly_reached_limits().map(concern).collect()
    }
}
