//! Opening a connection to a peer, and deciding whether it is one.

use flotilla_model::{Address, ClusterId, FeatureLevel, Incarnation, NodeId, quoted};
use flotilla_tls::NodeTls;
use tonic::transport::{Channel, Endpoint};

use super::Unreachable;
use crate::{
    timing,
    wire::{Hello, peer_client::PeerClient},
};

/// Room for the largest batch, or a controller snapshot at the limit of partitions.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub const HTTP2_WINDOW_BYTES: u32 = 16 << 20;
pub const HTTP2_FRAME_BYTES: u32 = 1 << 20;

pub fn hello(node: NodeId, incarnation: Incarnation, cluster: Option<ClusterId>, address: Option<&Address>) -> Hello {
    Hello {
        level: FeatureLevel::V1.0,
        newest_level: FeatureLevel::NEWEST.0,
        node: node.0,
        incarnation: incarnation.0,
        cluster: cluster.map(String::from).unwrap_or_default(),
        address: address.map(Address::to_string).unwrap_or_default(),
        ..Hello::default()
    }
}

pub async fn connect(address: &Address, tls: Option<&NodeTls>) -> Result<PeerClient<Channel>, Unreachable> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(Unreachable::because)?
        .connect_timeout(timing::CONNECT_TIMEOUT)
        .http2_keep_alive_interval(timing::KEEPALIVE)
        .keep_alive_timeout(timing::KEEPALIVE)
        .initial_stream_window_size(HTTP2_WINDOW_BYTES)
        .initial_connection_window_size(HTTP2_WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES);
    let channel = match tls {
        Some(tls) => endpoint.connect_with_connector(tls.connector(address)).await,
        None => endpoint.connect().await,
    };
    Ok(PeerClient::new(channel.map_err(Unreachable::because)?).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

/// Says why two nodes cannot work together, if they cannot.
pub fn check(ours: &Hello, theirs: &Hello) -> Result<(), String> {
    let (us, them) = (ours.node, theirs.node);
    if theirs.cluster != ours.cluster {
        let (our_cluster, their_cluster) = (quoted(&ours.cluster), quoted(&theirs.cluster));
        return Err(format!("node {us} is in cluster {our_cluster}, and node {them} in {their_cluster}"));
    }
    check_level(ours, theirs).and(check_level(theirs, ours))
}

/// Says why the `other` node cannot work at the level of `one`, if it cannot.
pub fn check_level(one: &Hello, other: &Hello) -> Result<(), String> {
    if one.level <= other.newest_level {
        return Ok(());
    }
    Err(format!(
        "node {} is at feature level {}, and node {} supports only level {}; start that node with a later release",
        one.node, one.level, other.node, other.newest_level
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_share_a_cluster_and_support_each_others_levels() {
        let node = |id, cluster| hello(NodeId(id), Incarnation(0), Some(ClusterId(cluster)), None);
        let at = |id, level, newest_level| Hello { level, newest_level, ..node(id, 1) };
        assert_eq!(check(&at(1, 1, 2), &at(2, 1, 1)), Ok(()));
        assert_eq!(check(&at(1, 1, 2), &at(2, 2, 3)), Ok(()));
        assert!(check(&at(1, 2, 2), &at(2, 1, 1)).unwrap_err().contains("node 2 supports only level 1"));
        assert!(check(&at(1, 2, 2), &at(2, 3, 3)).unwrap_err().contains("node 1 supports only level 2"));
        assert!(check(&node(1, 1), &node(2, 2)).unwrap_err().contains("is in cluster"));
    }
}
