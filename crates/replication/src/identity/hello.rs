//! What two nodes tell each other when they meet, and whether they can then work together.

use flotilla_base::{Address, ClusterId, FeatureLevel, Incarnation, NodeId, quoted};

use crate::wire::Hello;

pub fn hello(node: NodeId, incarnation: Incarnation, cluster: Option<ClusterId>, address: Option<&Address>) -> Hello {
    Hello {
        oldest_level: FeatureLevel::V1.0,
        newest_level: FeatureLevel::NEWEST.0,
        node: node.0,
        incarnation: incarnation.0,
        cluster: cluster.map(String::from).unwrap_or_default(),
        address: address.map(Address::to_string).unwrap_or_default(),
        ..Hello::default()
    }
}

/// Says why two nodes cannot work together, if they cannot.
pub fn check(ours: &Hello, theirs: &Hello) -> Result<(), String> {
    let (us, them) = (ours.node, theirs.node);
    if theirs.oldest_level > ours.newest_level || theirs.newest_level < ours.oldest_level {
        return Err(format!("the releases of nodes {us} and {them} are too far apart; upgrade one release at a time"));
    }
    if theirs.cluster != ours.cluster {
        let (our_cluster, their_cluster) = (quoted(&ours.cluster), quoted(&theirs.cluster));
        return Err(format!("node {us} is in cluster {our_cluster}, and node {them} in {their_cluster}"));
    }
    Ok(())
}

/// Says which of two nodes does not support the other's feature level, if one does not. This is no part of [`check`],
/// because a node that is too old must still be able to learn that it no longer belongs to the cluster.
pub fn check_levels(ours: &Hello, theirs: &Hello) -> Result<(), String> {
    match [(ours, theirs), (theirs, ours)].into_iter().find(|(one, other)| one.level > other.newest_level) {
        None => Ok(()),
        Some((one, other)) => Err(format!(
            "node {} is at feature level {}, and node {} supports only level {}; start that node with a later release",
            one.node, one.level, other.node, other.newest_level
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(id: u32, cluster: u128) -> Hello {
        hello(NodeId(id), Incarnation(0), Some(ClusterId(cluster)), None)
    }

    #[test]
    fn peers_share_a_cluster_and_a_level() {
        let supporting = |oldest_level, newest_level| Hello { oldest_level, newest_level, ..node(2, 1) };
        assert_eq!(check(&node(1, 1), &supporting(1, 1)), Ok(()));
        assert_eq!(check(&node(1, 1), &supporting(2, 3)), Ok(()));
        assert!(check(&node(1, 1), &supporting(3, 4)).unwrap_err().contains("too far apart"));
        assert!(check(&node(1, 1), &node(2, 2)).unwrap_err().contains("is in cluster"));
    }

    #[test]
    fn each_peer_supports_the_level_of_the_other() {
        let at = |id, level, newest_level| Hello { level, newest_level, ..node(id, 1) };
        assert_eq!(check_levels(&at(1, 1, 2), &at(2, 0, 1)), Ok(()));
        assert_eq!(check_levels(&at(1, 1, 2), &at(2, 2, 3)), Ok(()));
        assert!(check_levels(&at(1, 2, 2), &at(2, 0, 1)).unwrap_err().contains("node 2 supports only level 1"));
        assert!(check_levels(&at(1, 2, 2), &at(2, 3, 3)).unwrap_err().contains("node 1 supports only level 2"));
    }
}
