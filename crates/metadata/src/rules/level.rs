//! What the cluster's feature level allows, and when it may be raised.

use std::collections::BTreeMap;

use flotilla_base::{ErrorKind, FeatureLevel, NodeId, Result};

use crate::{Metadata, tenant::Limit};

impl Metadata {
    /// Goes over to the rules of a level, and makes the changes that they need.
    pub fn raise_level(&mut self, level: FeatureLevel) {
        if std::mem::replace(&mut self.level, level) < FeatureLevel::V2 {
            self.infer_followers_of_default();
        }
        self.raise_default_factor();
    }

    /// At level 1 no leader sleeps, and a node of release 0.1.0 must refuse the same commands as this one.
    pub fn in_force(&self, limit: Limit) -> usize {
        match limit {
            Limit::Topics if self.level < FeatureLevel::V2 => 4_000,
            Limit::Partitions if self.level < FeatureLevel::V2 => 20_000,
            _ => limit.of_cluster(),
        }
    }

    /// Refuses a feature that the cluster may not use yet.
    pub fn require_level(&self, needed: FeatureLevel, feature: &str) -> Result<()> {
        if self.level >= needed {
            return Ok(());
        }
        Err(ErrorKind::Conflict.with(format!(
            "{feature} needs feature level {needed}, and the cluster is at level {}: run this release on every node, \
             and then `flotilla cluster upgrade`",
            self.level
        )))
    }

    /// Refuses a level unless every node is known to support it. `supported` has the newest level of each running node,
    /// those that are still joining included.
    pub fn check_upgrade(&self, level: FeatureLevel, supported: &BTreeMap<NodeId, FeatureLevel>) -> Result<()> {
        let down = self.nodes.keys().filter(|node| !supported.contains_key(node));
        let down = down.map(|node| format!("node {node} is down, so start it or remove it"));
        let too_old = supported.iter().filter(|(_, newest)| **newest < level);
        let too_old = too_old.map(|(node, newest)| format!("node {node} supports only level {newest}, so upgrade it"));
        let obstacles: Vec<_> = too_old.chain(down).collect();
        if obstacles.is_empty() {
            return Ok(());
        }
        Err(ErrorKind::Conflict
            .with(format!("the feature level cannot be raised to {level}: {}", obstacles.join("; "))))
    }
}

#[cfg(test)]
mod tests {
    use flotilla_base::ClusterId;

    use super::*;

    fn cluster_of_three() -> Metadata {
        Metadata::found(ClusterId(1), &[1.into(), 2.into(), 3.into()])
    }

    fn upgrade(supported: &[(u32, u32)]) -> Result<(), String> {
        let supported = supported.iter().map(|&(node, level)| (NodeId(node), FeatureLevel(level))).collect();
        cluster_of_three().check_upgrade(FeatureLevel::V2, &supported).map_err(|error| error.message)
    }

    #[test]
    fn an_upgrade_needs_every_node_to_be_up_and_new_enough() {
        assert_eq!(upgrade(&[(1, 2), (2, 2), (3, 3)]), Ok(()));
        assert_eq!(
            upgrade(&[(1, 2), (2, 1)]).unwrap_err(),
            "the feature level cannot be raised to 2: node 2 supports only level 1, so upgrade it; \
             node 3 is down, so start it or remove it"
        );
    }

    #[test]
    fn an_old_node_that_is_joining_holds_an_upgrade_back() {
        assert!(upgrade(&[(1, 2), (2, 2), (3, 2), (4, 1)]).unwrap_err().contains("node 4 supports only level 1"));
    }

    #[test]
    fn a_feature_of_a_later_level_says_what_it_needs() {
        let mut metadata = cluster_of_three();
        let refusal = metadata.require_level(FeatureLevel::V2, "juggling").unwrap_err().message;
        assert!(refusal.starts_with("juggling needs feature level 2, and the cluster is at level 1"), "{refusal}");
        assert!(refusal.contains("flotilla cluster upgrade"));
        metadata.level = FeatureLevel::V2;
        assert_eq!(metadata.require_level(FeatureLevel::V2, "juggling"), Ok(()));
    }
}
