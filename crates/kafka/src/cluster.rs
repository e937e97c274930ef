//! The brokers that a client is told about.

use std::collections::BTreeSet;

use flotilla_base::NodeId;
use flotilla_broker::{NodeStatus, Session};
use flotilla_metadata::access::Resource;
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, DescribeClusterRequest, DescribeClusterResponse, describe_cluster_response::DescribeClusterBroker,
        metadata_response::MetadataResponseBroker,
    },
};

use crate::{
    acls::authorized_operations,
    call::Call,
    wire::{broker_id, text},
};

const BROKER_ENDPOINTS: i8 = 1;

/// The nodes as this one sees them at one moment.
pub struct Brokers {
    nodes: Vec<NodeStatus>,
    this_node: NodeId,
    controller: Option<NodeId>,
}

impl Brokers {
    pub fn of(session: &Session) -> Self {
        Self { nodes: session.nodes(), this_node: session.node_id(), controller: session.controller() }
    }

    /// Whether the node is up, and has an address on the client's listener.
    pub fn serves(&self, id: NodeId) -> bool {
        self.nodes.iter().any(|node| node.id == id && node.up && node.address.is_some())
    }

    /// Where to reach a node, if it serves.
    pub fn serving(&self, id: NodeId) -> Option<MetadataResponseBroker> {
        self.nodes.iter().find(|node| node.id == id && node.up).and_then(broker)
    }

    /// The nodes that are up. But one that is cut off cannot tell which those are, and a client stays with it for as
    /// long as it is listed. So it lists all the others, and of its own side only the `leaders` that the client needs.
    pub fn listed(&self, leaders: &BTreeSet<NodeId>) -> Vec<MetadataResponseBroker> {
        let up = self.nodes.iter().filter(|node| node.up).count();
        let is_cut_off = self.controller.is_none() && up <= self.nodes.len() / 2;
        let is_listed = |node: &&NodeStatus| node.up != is_cut_off || leaders.contains(&node.id);
        self.nodes.iter().filter(is_listed).filter_map(broker).collect()
    }

    /// Clients send their admin requests there. Any node takes them, so there is no need to wait for an election.
    pub fn controller_among(&self, brokers: &[MetadataResponseBroker]) -> BrokerId {
        let listed = || brokers.iter().map(|broker| broker.node_id);
        let mut preferred = self.controller.into_iter().chain([self.this_node]).map(broker_id);
        preferred.find(|id| listed().any(|it| it == *id)).or_else(|| listed().next()).unwrap_or(BrokerId(-1))
    }
}

fn broker(node: &NodeStatus) -> Option<MetadataResponseBroker> {
    let address = node.address.as_ref()?;
    let broker = MetadataResponseBroker::default().with_node_id(broker_id(node.id));
    Some(broker.with_host(text(&address.host)).with_port(address.port.into()).with_rack(node.rack.as_ref().map(text)))
}

pub async fn describe_cluster(call: &Call, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let mut response = DescribeClusterResponse::default().with_cluster_id(text(call.session().cluster_id()));
    if request.endpoint_type != BROKER_ENDPOINTS {
        return response
            .with_error_code(ResponseError::MismatchedEndpointType.code())
            .with_error_message(Some("Flotilla's nodes have no controller endpoint: use --bootstrap-server".into()));
    }
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = authorized_operations(call.session(), Resource::Cluster);
    }
    let brokers = Brokers::of(call.session());
    let listed = brokers.listed(&BTreeSet::new());
    let describe = |broker: MetadataResponseBroker| {
        let described = DescribeClusterBroker::default().with_is_fenced(!listed.contains(&broker));
        described.with_broker_id(broker.node_id).with_host(broker.host).with_port(broker.port).with_rack(broker.rack)
    };
    let all = brokers.nodes.iter().filter_map(broker).map(describe);
    response
        .with_controller_id(brokers.controller_among(&listed))
        .with_brokers(all.filter(|broker| request.include_fenced_brokers || !broker.is_fenced).collect())
}
