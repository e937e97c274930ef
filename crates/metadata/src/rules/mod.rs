//! The rules by which the metadata changes, and the questions that it answers.
//!
//! This file founds a cluster, applies commands, and creates, alters and deletes topics. Each other subject has a module.

mod access;
mod balance;
mod data_model;
mod default_factor;
mod defaults;
mod level;
mod nodes;
mod placement;
mod processor;
mod quota;
mod recovery;
mod retired;
mod shape;
mod share;
mod shrink;
mod tenant;
#[cfg(test)]
pub(crate) mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use flotilla_base::{
    ClusterId, ErrorKind, FeatureLevel, LogId, NodeId, Placement, ReplicaId, Result, TopicId, TopicName,
    limits::{COORDINATORS, MAX_DESCRIPTION_BYTES},
};

use self::placement::Placer;
use crate::{
    Command, Entropy, Log, Metadata, Node, Shape, Topic, TopicChange, TopicSpec, Topics,
    nodes::{CONTROLLER_VOTERS, FULL_DEFAULT_FACTOR},
    tenant::{Limit, Tenants},
};

/// Far more than can be committed while one command is being retried.
const REMEMBERED_CHANGES: usize = 1024;

impl Metadata {
    /// A cluster at its founding.
    pub fn found(cluster: ClusterId, initial_voters: &[ReplicaId]) -> Self {
        let node = |founder: &ReplicaId| (founder.node, Node { incarnation: founder.incarnation, ..Node::default() });
        let (voters, learners) = initial_voters.split_at(initial_voters.len().min(CONTROLLER_VOTERS));
        let mut metadata = Self {
            cluster,
            level: FeatureLevel::default(),
            default_replication_factor: initial_voters.len().min(FULL_DEFAULT_FACTOR),
            nodes: initial_voters.iter().map(node).collect(),
            former: BTreeMap::new(),
            draining: BTreeSet::new(),
            maintenance: BTreeSet::new(),
            generation: 0,
            last_recovery: 0,
            controller: Placement::first(voters.to_vec()),
            coordinators: Vec::new(),
            topics: Topics::default(),
            tenants: Tenants::default(),
            access: Arc::default(),
            processors: BTreeMap::new(),
            pending_deletion: BTreeMap::new(),
            recent_changes: VecDeque::new(),
        };
        learners.iter().for_each(|learner| metadata.controller.add_learner(learner.node, learner.incarnation));
        let (everyone, replicas) = (metadata.nodes.keys().copied().collect(), metadata.default_replication_factor);
        let mut placer = Placer::new(&metadata, &[], &everyone, replicas);
        let logs = (1..=COORDINATORS as u64).map(|id| metadata.new_log(LogId(id), &placer.place(replicas))).collect();
        metadata.coordinators = logs;
        metadata
    }

    /// Carries out a command, or refuses it and changes nothing.
    pub fn apply(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Register { id, node } => self.register(id, node)?,
            Command::CreateTopic { entropy, .. } | Command::AlterTopic { entropy, .. }
                if self.recent_changes.contains(&entropy.topic) => {}
            Command::CreateTopic { name, spec, entropy } => self.put(self.created(name, spec, &entropy)?, &entropy),
            Command::AlterTopic { name, change, entropy } => {
                self.put(self.altered(Topic::clone(self.topic(&name)?), change, &entropy)?, &entropy);
            }
            Command::DeleteTopic { name, id } => self.delete_topic(&name, id),
            Command::Shrink { name, id, step } => self.shrink(&name, id, step)?,
            Command::Nodes(change) => self.change_nodes(change)?,
            Command::Tenants(change) => self.change_tenants(change)?,
            Command::Model(change) => self.change_model(change)?,
            Command::Processor(change) => self.change_processor(change)?,
            Command::Access(change) => self.change_access(change)?,
            Command::ConfirmDeletion { node, logs } => {
                self.pending_deletion.entry(node).or_default().retain(|log| !logs.contains(log));
                self.pending_deletion.retain(|_, logs| !logs.is_empty());
            }
        }
        // A node may have joined, or a quota may have gained room for a topic that it held back.
        self.raise_default_factor();
        Ok(())
    }

    fn put(&mut self, topic: Topic, entropy: &Entropy) {
        self.put_topic(topic);
        self.remember(entropy.topic);
    }

    /// Notes that the command with this token has been carried out.
    pub(super) fn remember(&mut self, token: TopicId) {
        self.recent_changes.push_front(token);
        self.recent_changes.truncate(REMEMBERED_CHANGES);
    }

    /// The topic that a creation would make.
    pub fn created(&self, name: TopicName, spec: TopicSpec, entropy: &Entropy) -> Result<Topic> {
        if self.topics.contains_key(&name) {
            return Err(ErrorKind::TopicExists.with(format!("topic {name} already exists")));
        }
        if self.reserved_names().any(|reserved| reserved == name) {
            return Err(ErrorKind::Shrinking.with(format!("the name {name} is kept for a shrink that is running")));
        }
        self.check_room_for_topic()?;
        let follows_default_factor = self.level >= FeatureLevel::V2 && self.takes_default_factor(&name, &spec);
        let (spec, settings) = self.admit(&name, spec)?;
        let replication_factor = (spec.replication_factor.map(|factor| factor as usize))
            .or(spec.assignment.first().map(Vec::len))
            .unwrap_or(self.default_replication_factor);
        self.check_replication_factor(replication_factor)?;
        let empty = Topic {
            id: entropy.topic,
            name,
            description: String::new(),
            replication_factor,
            follows_default_factor,
            settings,
            partitions: Vec::new(),
            shape: Shape::default(),
            models: Default::default(),
        };
        let change = TopicChange {
            partitions: Some(spec.partitions.unwrap_or(spec.assignment.len().max(1) as u32)),
            assignment: spec.assignment,
            set: spec.settings,
            description: Some(spec.description),
            ..TopicChange::default()
        };
        self.altered(empty, change, entropy)
    }

    /// The topic as a change would leave it.
    pub fn altered(&self, mut topic: Topic, change: TopicChange, entropy: &Entropy) -> Result<Topic> {
        if let Some(factor) = change.replication_factor.filter(|factor| *factor as usize != topic.replication_factor) {
            self.check_replication_factor(factor as usize)?;
            topic.replication_factor = factor as usize;
        }
        topic.follows_default_factor &= change.replication_factor.is_none();
        self.reset_settings(&mut topic, change.reset_all, &change.reset)?;
        change.set.iter().try_for_each(|(name, value)| topic.settings.set(name, value))?;
        topic.settings.check(topic.replication_factor)?;
        if let Some(description) = change.description {
            check_description(&description)?;
            topic.description = description;
        }
        let total = change.partitions.map_or(topic.partitions.len(), |total| total as usize);
        topic.check_alteration(total)?;
        self.grow(&mut topic, total, change.assignment, entropy)?;
        self.check_shares_for(&topic)?;
        self.reserve_last_batch(&mut topic);
        self.check_reservation(&topic)?;
        Ok(topic)
    }

    fn grow(&self, topic: &mut Topic, total: usize, mut nodes: Vec<Vec<NodeId>>, entropy: &Entropy) -> Result<()> {
        let (name, present, replicas) = (&topic.name, topic.partitions.len(), topic.replication_factor);
        if total == 0 {
            return Err(ErrorKind::InvalidPartitions.with("a topic needs at least 1 partition"));
        }
        let added = total.checked_sub(present).ok_or_else(|| {
            ErrorKind::InvalidPartitions.with(format!(
                "topic {name} has {present} partitions, and cannot have fewer this way: use `flotilla topic shrink`"
            ))
        })?;
        let limit = self.in_force(Limit::Partitions);
        let room = limit.saturating_sub(self.topics.count_partitions());
        if added > room {
            return Err(ErrorKind::Limit.with(format!(
                "{added} more partitions would pass the cluster's limit of {limit}: there is room for {room}"
            )));
        }
        if added > 0 {
            self.check_replication_factor(replicas)?;
        }
        let pinned = !nodes.is_empty();
        if !pinned {
            let mut placer = Placer::new(self, &topic.partitions, &entropy.live, replicas);
            nodes = (0..added).map(|_| placer.place(replicas)).collect();
        }
        self.check_assignment(&nodes, added, replicas)?;
        // The top bit keeps these ids apart from the controller's and the coordinators'.
        let ids = (0..).map(|n| LogId(entropy.first_log.wrapping_add(n) | 1 << 63));
        ids.zip(nodes).for_each(|(id, nodes)| topic.add_partition(Log { pinned, ..self.new_log(id, &nodes) }));
        Ok(())
    }

    pub(super) fn delete_topic(&mut self, name: &TopicName, id: TopicId) {
        let Some(topic) = self.topics.get(name).filter(|topic| topic.id == id).cloned() else { return };
        self.delete_retired(&topic);
        self.topics.remove(name);
        for log in &topic.partitions {
            for replica in log.holders() {
                self.pending_deletion.entry(replica.node).or_default().insert(log.id);
            }
        }
    }

    pub(super) fn check_room_for_topic(&self) -> Result<()> {
        let limit = self.in_force(Limit::Topics);
        if self.topics.len() + self.reserved_names().count() >= limit {
            return Err(ErrorKind::Limit.with(format!("the cluster has its limit of {limit} topics")));
        }
        Ok(())
    }

    pub(super) fn check_replication_factor(&self, factor: usize) -> Result<()> {
        match (factor, self.staying().count()) {
            (0, _) => Err(ErrorKind::InvalidReplicationFactor.with("the replication factor must be at least 1")),
            (_, nodes) if factor > nodes => Err(ErrorKind::NotEnoughNodes.with(format!(
                "a replication factor of {factor} needs {factor} nodes, and the cluster has {nodes}: \
                 ask for fewer replicas, or add nodes"
            ))),
            _ => Ok(()),
        }
    }

    fn check_assignment(&self, assignment: &[Vec<NodeId>], partitions: usize, replicas: usize) -> Result<()> {
        let refuse = |why: String| Err(ErrorKind::InvalidAssignment.with(format!("the replica assignment {why}")));
        if assignment.len() != partitions {
            return refuse(format!("covers {} partitions, and there are {partitions} new ones", assignment.len()));
        }
        for nodes in assignment {
            if let Some(unknown) = nodes.iter().find(|node| self.staying().all(|it| it != **node)) {
                return refuse(format!("names node {unknown}, which is not in the cluster or is leaving it"));
            }
            if nodes.len() != replicas || BTreeSet::from_iter(nodes).len() != replicas {
                return refuse(format!("must give each partition {replicas} different nodes"));
            }
        }
        Ok(())
    }
}

pub(super) fn check_description(description: &str) -> Result<()> {
    if description.len() > MAX_DESCRIPTION_BYTES || description.contains(char::is_control) {
        let rule = format!("a description is one line of up to {MAX_DESCRIPTION_BYTES} bytes, without control codes");
        return Err(ErrorKind::InvalidRequest.with(rule));
    }
    Ok(())
}
