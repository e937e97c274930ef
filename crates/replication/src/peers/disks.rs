//! How much room each reachable node has.

use std::collections::BTreeMap;

use flotilla_base::NodeId;
use flotilla_storage::Space;
use parking_lot::RwLock;

use crate::wire;

#[derive(Default)]
pub struct Disks(RwLock<BTreeMap<NodeId, Space>>);

impl Disks {
    pub fn all(&self) -> BTreeMap<NodeId, Space> {
        self.0.read().clone()
    }

    pub fn of(&self, node: NodeId) -> Option<Space> {
        self.0.read().get(&node).copied()
    }

    pub fn is_full(&self, node: NodeId) -> bool {
        self.of(node).is_some_and(|space| space.full)
    }

    pub fn any_full(&self) -> bool {
        self.0.read().values().any(|space| space.full)
    }

    pub fn set(&self, node: NodeId, space: Option<Space>) {
        match space {
            Some(space) => self.0.write().insert(node, space),
            None => self.0.write().remove(&node),
        };
    }

    pub(super) fn report(&self, node: NodeId) -> Option<wire::Space> {
        let Space { total_bytes, free_bytes, full, exhausted } = self.of(node)?;
        Some(wire::Space { total_bytes, free_bytes, full, exhausted })
    }

    pub(super) fn hear(&self, node: NodeId, report: Option<wire::Space>) {
        let read = |wire::Space { total_bytes, free_bytes, full, exhausted }| Space {
            total_bytes,
            free_bytes,
            full,
            exhausted,
        };
        self.set(node, report.map(read));
    }
}
