//! The controller: one Raft group, replicated on every node, whose state is the cluster's [`Metadata`].

mod changes;
mod client;
mod reconcile;
mod steward;
mod survey;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId, ReplicaId, Result, TopicId};
use flotilla_metadata::{Metadata, Topic};
use flotilla_replication::{self as replication, Committed, Group, NewGroup, Node, StateMachine, Undecodable};
use flotilla_storage::Row;

pub use self::{client::ELECTION_PATIENCE, steward::LatestAgenda};
use crate::codec;

pub struct Controller {
    pub metadata: Arc<Metadata>,
    /// Built when it is first needed after a change.
    topics_by_id: OnceLock<HashMap<TopicId, Arc<Topic>>>,
}

impl Controller {
    fn new(metadata: Arc<Metadata>) -> Self {
        Self { metadata, topics_by_id: OnceLock::new() }
    }

    pub fn topic_with_id(&self, id: TopicId) -> Option<Arc<Topic>> {
        let index = || self.metadata.topics.values().flat_map(|it| it.kafka_ids().map(|id| (id, it.clone()))).collect();
        self.topics_by_id.get_or_init(index).get(&id).cloned()
    }
}

impl StateMachine for Controller {
    const KIND: &'static str = "controller";
    /// How many entries a node must have applied to see the change.
    type Outcome = Result<u64>;
    type View = ();

    fn apply(&mut self, entry: Committed<'_>) -> Result<(Self::Outcome, Option<Row>), Undecodable> {
        self.topics_by_id.take();
        let result = Arc::make_mut(&mut self.metadata).apply(codec::decode(entry.command)?);
        Ok((result.map(|()| entry.index.0 + 1), None))
    }

    fn raise_level(&mut self, level: FeatureLevel) {
        self.topics_by_id.take();
        Arc::make_mut(&mut self.metadata).raise_level(level);
    }

    fn view(&self) {}

    fn save(&self) -> Bytes {
        codec::encode(&self.metadata)
    }

    fn load(saved: &[u8]) -> Result<Self, Undecodable> {
        codec::decode(saved).map(Self::new)
    }
}

/// Starts this node's replica of the controller, making it first if the node is new.
pub async fn open(node: &Node) -> replication::Result<Group<Controller>> {
    if let Some(stored) = node.open_stored().await?.pop() {
        return Ok(stored);
    }
    let founding = node.founding();
    let metadata = Metadata::found(founding.cluster, &founding.founders);
    let new = NewGroup {
        log: LogId::CONTROLLER,
        topic: TopicId::default(),
        replica: ReplicaId { node: node.id(), incarnation: node.incarnation(), placement: 0 },
        founders: metadata.controller.voters.clone(),
        machine: Controller::new(Arc::new(metadata)),
    };
    Ok(node.create(vec![new]).await?.remove(0))
}
