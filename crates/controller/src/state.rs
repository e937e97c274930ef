//! The controller's state machine.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, Result, TopicId};
use flotilla_metadata::{Metadata, Topic};
use flotilla_replication::{Committed, StateMachine, Undecodable, codec};
use flotilla_storage::Row;

pub struct ControllerState {
    pub metadata: Arc<Metadata>,
    /// Built when it is first needed after a change.
    topics_by_id: OnceLock<HashMap<TopicId, Arc<Topic>>>,
}

impl ControllerState {
    pub(crate) fn new(metadata: Arc<Metadata>) -> Self {
        Self { metadata, topics_by_id: OnceLock::new() }
    }

    pub fn topic_with_id(&self, id: TopicId) -> Option<Arc<Topic>> {
        let index = || self.metadata.topics.values().flat_map(|it| it.kafka_ids().map(|id| (id, it.clone()))).collect();
        self.topics_by_id.get_or_init(index).get(&id).cloned()
    }
}

impl StateMachine for ControllerState {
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
