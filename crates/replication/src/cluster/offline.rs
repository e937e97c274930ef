//! A data folder whose node is stopped.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{Incarnation, NodeId};
use flotilla_metadata::Metadata;
use flotilla_storage::Storage;
use flotilla_tls::NodeTls;
use prost::Message;

use super::bootstrap;
use crate::{
    Error, Inspection, Result, StateMachine, Undecodable, identity, machine,
    store::{Replica, logs_of},
    wire::{Identity, Restoration},
};

pub struct Offline {
    storage: Arc<Storage>,
    identity: Identity,
}

impl Offline {
    /// `None` if the folder has never been part of a cluster.
    pub fn open(storage: Arc<Storage>) -> Result<Option<Self>> {
        let identity = identity::read(&storage)?.filter(|identity| identity.bootstrap.is_some());
        Ok(identity.map(|identity| Self { storage, identity }))
    }

    pub fn node(&self) -> NodeId {
        NodeId(self.identity.node)
    }

    pub fn incarnation(&self) -> Incarnation {
        Incarnation(self.identity.incarnation)
    }

    pub fn is_copy(&self) -> bool {
        self.storage.is_copy()
    }

    /// Every replica that runs this kind of machine. Nothing is written.
    pub async fn inspect<M: StateMachine>(&self) -> Result<Vec<Inspection<M>>> {
        let mut inspections = Vec::new();
        for log in logs_of::<M>(&self.storage) {
            let (id, replica) = (log.id(), Replica::open(log, machine::loader::<M>())?);
            inspections.push(replica.inspect().await.map_err(|cause| Error::Log(id, Undecodable(cause.to_string())))?);
        }
        Ok(inspections)
    }

    /// The nodes among `nodes` that answer, and have the data folders that the metadata knows.
    pub async fn running(metadata: &Metadata, nodes: &BTreeSet<NodeId>, tls: Option<&NodeTls>) -> Vec<NodeId> {
        let address = |node: &NodeId| Some((*node, metadata.nodes.get(node)?.peer_address.clone()?));
        let answers = bootstrap::greet_all(nodes.iter().filter_map(address).collect(), tls).await;
        let running: Vec<_> = answers.into_iter().filter_map(|it| Some(Incarnation(it.hello?.incarnation))).collect();
        let has_answered = |node: &NodeId| running.contains(&metadata.nodes[node].incarnation);
        nodes.iter().copied().filter(has_answered).collect()
    }

    /// Records that the metadata is to be restored without the `lost` nodes. The node does that when it starts.
    pub async fn restore(mut self, metadata: &Metadata, lost: &BTreeSet<NodeId>) -> Result<()> {
        let survivors = metadata.nodes.iter().filter(|(node, _)| !lost.contains(node));
        self.identity.restoration = Some(Restoration {
            base: metadata.generation,
            lost: lost.iter().map(|node| node.0).collect(),
            survivors: survivors.map(|(id, node)| (id.0, node.incarnation.0)).collect(),
        });
        Ok(self.storage.save_identity(self.identity.encode_to_vec().into()).await?)
    }
}
