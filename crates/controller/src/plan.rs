//! The reassignment plan: what is left to do for one state of the metadata.

use std::sync::Arc;

use flotilla_metadata::{
    Metadata,
    nodes::{Conditions, Move},
};
use flotilla_replication::Node;
use parking_lot::Mutex;

pub struct Plan {
    pub(crate) metadata: Arc<Metadata>,
    pub conditions: Conditions,
    pub moves: Vec<Move>,
    /// Some log is moving, or may have lost its quorum.
    pub has_unsettled: bool,
}

/// Every description of the cluster asks for the plan, and making one looks at every log.
#[derive(Default)]
pub(crate) struct LatestPlan(Mutex<Option<Arc<Plan>>>);

impl LatestPlan {
    pub fn get(&self, metadata: Arc<Metadata>, node: &Node) -> Arc<Plan> {
        let reachable = node.reachable();
        let live = metadata.nodes.iter().filter(|(id, node)| reachable.get(id) == Some(&node.incarnation));
        let full = node.disks().into_iter().filter(|(_, space)| space.full).map(|(node, _)| node).collect();
        let conditions = Conditions { live: live.map(|(id, _)| *id).collect(), full };
        let mut latest = self.0.lock();
        latest.take_if(|it| !Arc::ptr_eq(&it.metadata, &metadata) || it.conditions != conditions);
        let make = || {
            let has_unsettled = metadata.all_logs().any(|log| log.is_moving() || log.quorum_loss.is_some());
            Arc::new(Plan { moves: metadata.next_moves(&conditions), has_unsettled, metadata, conditions })
        };
        latest.get_or_insert_with(make).clone()
    }
}
