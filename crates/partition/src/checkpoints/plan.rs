//! What is settled before any output is written, and where that sends each record.

use std::{collections::BTreeMap, fmt};

use flotilla_base::{FeatureLevel, Fingerprint, LogId, Offset, Result, Settings, TopicId, TopicName};
use flotilla_metadata::{
    Metadata, Topic,
    access::Principal,
    processor::{Expressions, Spec, Tombstones},
};
use flotilla_record::partition_for_key;
use serde::{Deserialize, Serialize};

use crate::Partition;

/// An output's place in the order of its source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, prost::Message, Serialize, Deserialize)]
pub struct OutputSequence {
    /// The input's leader epoch. A forced recovery uses offsets again, but only in a higher epoch.
    #[prost(uint32, tag = "1")]
    pub epoch: u32,
    #[prost(uint64, tag = "2")]
    pub offset: u64,
    /// An output that takes a [`Detour`] comes after all the rest of its plan. The fields above are then those of the
    /// plan's last input, and these two are the number of the detour and the input's own offset.
    #[prost(uint32, tag = "3")]
    pub detour: u32,
    #[prost(uint64, tag = "4")]
    pub detoured: u64,
}

/// What a batch of outputs says of its inputs.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Origin {
    #[prost(fixed64, tag = "1")]
    pub processor: u64,
    #[prost(fixed64, tag = "2")]
    pub source: u64,
    #[prost(message, required, tag = "3")]
    pub first: OutputSequence,
    #[prost(message, required, tag = "4")]
    pub last: OutputSequence,
}

/// All that decides a record's output, apart from the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub expressions: Expressions,
    pub source: TopicName,
    pub partition: u32,
    /// The version of the source's data model that values are shown in.
    pub model: u32,
    pub target: Outlet,
    pub dead_letter: Option<Outlet>,
    /// Who chose these topics. It is not known at feature level 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tombstones: Option<Tombstones>,
    /// See [`Spec::keeps_bytes`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_bytes: bool,
}

/// A topic to write to, as it was.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outlet {
    pub name: TopicName,
    pub id: TopicId,
    /// The partitions that keys map over.
    pub logs: Vec<LogId>,
    pub settings: Settings,
    pub model: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Target,
    DeadLetter,
}

/// The input from a processor's position up to `end`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub end: Offset,
    /// No input has a higher sequence.
    pub last: OutputSequence,
    /// What limits on timestamps are measured from.
    pub time_ms: i64,
    #[serde(rename = "tally")]
    pub counts: RecordCounts,
    pub detours: Vec<Detour>,
}

/// A shrink has retired logs before they took all that the plan had for them. The rest goes to the topic's other logs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Detour {
    pub role: Role,
    /// The last sequence that each took. The logs that are not named here have all of theirs.
    pub retired: BTreeMap<LogId, Option<OutputSequence>>,
    pub logs: Vec<LogId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordCounts {
    pub written: u64,
    pub filtered: u64,
    pub dead_lettered: u64,
    /// Deleted from the source before the processor was through with them.
    pub missed: u64,
    pub last_fault: Option<Fault>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub offset: Offset,
    pub cause: String,
    pub time_ms: i64,
}

impl Recipe {
    pub fn of(spec: &Spec, source: &Partition, metadata: &Metadata) -> Result<Self> {
        let outlet = |name| metadata.topic(name).map(|topic| Outlet::of(topic));
        Ok(Self {
            expressions: spec.expressions.clone(),
            source: source.topic().name.clone(),
            partition: source.number(),
            model: source.topic().models.current_number(),
            target: outlet(&spec.target)?,
            dead_letter: spec.dead_letter.as_ref().map(outlet).transpose()?,
            owner: (metadata.level >= FeatureLevel::V2).then(|| Owner::of(spec)),
            tombstones: spec.tombstones,
            keeps_bytes: spec.keeps_bytes,
        })
    }

    /// A filter cannot tell whether it kept the records that a tombstone deletes, so its key could leak to another tenant.
    pub fn drops_tombstones(&self) -> bool {
        let could_leak = self.expressions.filter.is_some() && self.source.tenant() != self.target.name.tenant();
        self.tombstones.map_or(could_leak, |rule| rule == Tombstones::Drop)
    }

    pub fn outlets(&self) -> impl Iterator<Item = (Role, &Outlet)> {
        [(Role::Target, &self.target)].into_iter().chain(self.dead_letter.iter().map(|it| (Role::DeadLetter, it)))
    }
}

impl Outlet {
    pub fn of(topic: &Topic) -> Self {
        Self {
            name: topic.name.clone(),
            id: topic.id,
            logs: topic.partitions.iter().take(topic.open_partitions() as usize).map(|log| log.id).collect(),
            settings: topic.settings.clone(),
            model: topic.models.current_number(),
        }
    }

    /// The same topic as it is now, unless it has been deleted.
    pub fn topic<'a>(&self, metadata: &'a Metadata) -> Option<&'a std::sync::Arc<Topic>> {
        metadata.topics.get(&self.name).filter(|topic| topic.id == self.id)
    }
}

/// The way of one plan's outputs into one topic.
pub struct Route<'a> {
    pub plan: &'a Plan,
    pub role: Role,
    pub outlet: &'a Outlet,
    /// Outputs with no key go by the number of their source partition, which keeps them in order.
    pub partition: u32,
}

impl Route<'_> {
    /// The logs that may still lack outputs.
    pub fn logs(&self) -> &[LogId] {
        self.detours().last().map_or(&self.outlet.logs, |detour| &detour.logs)
    }

    /// The log that an output is for and its sequence there, or `None` if it was stored before a detour.
    pub fn of(&self, key: Option<&[u8]>, input: OutputSequence) -> Option<(LogId, OutputSequence)> {
        let among = |logs: &[LogId]| {
            let count = logs.len() as u32;
            logs[key.map_or(self.partition % count, |key| partition_for_key(key, count)) as usize]
        };
        (1..).zip(self.detours()).try_fold((among(&self.outlet.logs), input), |(log, sequence), (number, detour)| {
            let is_owed = detour.retired.get(&log).is_some_and(|taken| Some(sequence) > *taken);
            is_owed.then(|| {
                (among(&detour.logs), OutputSequence { detour: number, detoured: input.offset, ..self.plan.last })
            })
        })
    }

    fn detours(&self) -> impl Iterator<Item = &Detour> {
        self.plan.detours.iter().filter(|detour| detour.role == self.role)
    }
}

impl RecordCounts {
    pub fn add(&mut self, later: Self) {
        self.written += later.written;
        self.filtered += later.filtered;
        self.dead_lettered += later.dead_lettered;
        self.missed += later.missed;
        self.last_fault = later.last_fault.or(self.last_fault.take());
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {}: {}", self.offset, self.cause)
    }
}

/// Whose rights some work is done with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub principal: Principal,
    pub key: Option<Fingerprint>,
}

impl Owner {
    pub fn of(spec: &Spec) -> Self {
        Self { principal: spec.owner.clone(), key: spec.owner_key.clone() }
    }
}
