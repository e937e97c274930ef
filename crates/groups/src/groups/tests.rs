//! The groups part on real Raft and storage, with no broker around it.

use std::{collections::BTreeMap, path::Path, time::Duration};

use flotilla_base::{Home, Offset};
use flotilla_controller::Reconciler;
use flotilla_host::Tasks;
use flotilla_memory::Memory;
use flotilla_replication::{Config, rpc::Router};
use flotilla_storage::Storage;
use tempfile::TempDir;
use tokio::{runtime::Runtime, time};

use super::*;
use crate::requests::{CommitOffsets, Delete, FetchOffsets};

async fn open(folder: &Path, tasks: &Tasks) -> Arc<Groups> {
    let config = Config { node: NodeId(1), peers: BTreeMap::new(), listener: None, move_rate: 1, tls: None };
    let node = Node::start(Arc::new(Storage::open(folder).unwrap()), config).await.unwrap();
    let (incarnation, version) = (node.incarnation(), String::new());
    let me = flotilla_metadata::Node { incarnation, peer_address: None, listeners: Vec::new(), rack: None, version };
    let controller = Controller::open(node.clone(), me).await.unwrap();
    let partitions = Partitions::open(controller.clone(), Memory::new(1 << 20, 1 << 20).forwarded).await.unwrap();
    let groups = Groups::open(controller.clone(), partitions).await.unwrap();
    node.serve(Router::default().into_handler());
    drop(flotilla_controller::start(&Reconciler::new(controller.clone(), vec![groups.clone()]), tasks));
    controller.joined().cancelled().await;
    groups
}

/// Starts a node on the folder, and stops it after the test's steps.
fn with_groups(folder: &Path, steps: impl AsyncFnOnce(&Groups)) {
    let running = async {
        let tasks = Tasks::default();
        let groups = open(folder, &tasks).await;
        steps(&groups).await;
        tasks.stop().await;
        groups.node.stop().await;
    };
    Runtime::new()
        .unwrap()
        .block_on(async { time::timeout(Duration::from_secs(120), running).await.expect("it hangs") });
}

async fn ask<R: Call<Part = ConsumerGroup> + Clone>(groups: &Groups, request: R) -> Result<R::Answer> {
    let group = GroupName::parse("readers", &Home::default()).unwrap();
    groups.node.patiently(|| groups.call(&group, Routing::Forward, request.clone())).await
}

#[test]
fn a_committed_offset_outlives_a_restart_and_goes_with_its_group() {
    let folder = TempDir::new().unwrap();
    with_groups(folder.path(), async |groups| {
        let commits = vec![(LogId(7), Some(Offset(42).into()))];
        assert_eq!(ask(groups, CommitOffsets { by: Committer::Outsider, commits }).await, Ok(vec![Ok(())]));
    });
    with_groups(folder.path(), async |groups| {
        assert_eq!(ask(groups, FetchOffsets).await.unwrap()[&LogId(7)].commit.offset, Offset(42));
        assert_eq!(ask(groups, Delete).await, Ok(()));
        assert!(ask(groups, FetchOffsets).await.unwrap().is_empty());
        assert_eq!(ask(groups, Delete).await.unwrap_err().kind, ErrorKind::Group(GroupFault::Unknown));
    });
}
