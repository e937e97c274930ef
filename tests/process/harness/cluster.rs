//! A cluster of processes, and the faults that can be done to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{Addresses, Cli, Grpc, binary, disks, eventually, flotilla, network::Network, node::Node};

/// Nodes are numbered from 1. Dropping the cluster kills them, and fails the test if one panicked or exited by itself.
pub struct Cluster {
    founders: Vec<u32>,
    nodes: BTreeMap<u32, Node>,
    /// Nodes that have left the cluster, and have not been started since.
    departed: BTreeSet<u32>,
    /// The nodes that run some other binary than the one under test.
    binaries: BTreeMap<u32, PathBuf>,
    network: Option<Network>,
    disk_library: Option<PathBuf>,
    log_filter: String,
    flags: String,
    /// The hard limit on open files that the nodes run under, if it is not the test's own.
    open_files: Option<u32>,
    addresses: Addresses,
    folder: TempDir,
}

/// Starting.
impl Cluster {
    /// A healthy cluster of this many nodes.
    pub async fn start(founders: u32) -> Self {
        Self::plan(founders).launch().await
    }

    /// A cluster none of whose nodes has run yet.
    pub fn plan(founders: u32) -> Self {
        Self {
            founders: (1..=founders).collect(),
            nodes: BTreeMap::new(),
            departed: BTreeSet::new(),
            binaries: BTreeMap::new(),
            network: None,
            disk_library: None,
            log_filter: env::var("FLOTILLA_LOG").unwrap_or_default(),
            flags: String::new(),
            open_files: None,
            addresses: Addresses::claim(),
            folder: TempDir::with_prefix("flotilla-test-").unwrap(),
        }
    }

    /// Routes the founders' traffic through a proxy, so that links can be cut.
    pub async fn proxied(mut self) -> Self {
        self.network = Some(Network::between(&self.founders, &self.addresses).await);
        self
    }

    /// Runs the nodes on disks that can lose power and fail.
    pub fn with_faulty_disks(mut self) -> Self {
        self.disk_library = Some(disks::compile_library(self.folder()));
        self
    }

    /// Sets the nodes' `FLOTILLA_LOG`.
    pub fn logging(mut self, filter: &str) -> Self {
        filter.clone_into(&mut self.log_filter);
        self
    }

    /// Gives `serve` more flags, which are split at spaces. They apply to every node that starts from now on.
    pub fn with_flags(mut self, flags: &str) -> Self {
        flags.clone_into(&mut self.flags);
        self
    }

    /// Gives every node that starts from now on this hard limit on open files, and a soft limit of half of it.
    pub fn with_open_files(mut self, limit: u32) -> Self {
        self.open_files = Some(limit);
        self
    }

    /// Chooses the `flotilla` that a node runs from its next start on, such as that of an earlier release.
    pub fn set_binary(&mut self, id: u32, binary: &Path) {
        self.binaries.insert(id, binary.to_owned());
    }

    pub fn binary_of(&self, id: u32) -> PathBuf {
        self.binaries.get(&id).cloned().unwrap_or_else(binary)
    }

    /// Starts the founders of a planned cluster, and waits until it is healthy.
    pub async fn launch(mut self) -> Self {
        self.restart_all().await;
        self
    }

    /// Starts a node, and does not wait for it. One that is not a founder joins through the founders.
    pub fn spawn(&mut self, id: u32) {
        self.departed.remove(&id);
        let (serve, log_file) = (self.on_disk_of(id, self.serve(id)), self.folder().join(format!("node-{id}.log")));
        self.nodes.entry(id).or_insert_with(|| Node::new(log_file)).spawn(serve);
    }

    /// Starts a node, after killing it if it runs, and waits until it serves.
    pub async fn restart(&mut self, id: u32) {
        self.nodes.entry(id).and_modify(Node::kill);
        self.spawn(id);
        self.wait_serving(id).await;
    }

    /// Starts every node, after killing those that run, and waits until the cluster is healthy.
    pub async fn restart_all(&mut self) {
        self.kill_all();
        self.ids().into_iter().for_each(|id| self.spawn(id));
        for id in self.ids() {
            self.wait_serving(id).await;
        }
        self.wait_healthy().await;
    }

    pub async fn wait_serving(&mut self, id: u32) {
        let grpc = self.grpc(id);
        eventually(&format!("node {id} serves"), async || {
            assert_eq!(self.node(id).exit_status(), None, "node {id} exited while starting");
            grpc.is_serving().await
        })
        .await;
    }

    /// The command that runs a node.
    pub fn serve(&self, id: u32) -> Cli {
        self.serve_on(id, &self.data_dir(id))
    }

    /// The command that runs a node, on some other folder than its own.
    pub fn serve_on(&self, id: u32, data_dir: &Path) -> Cli {
        let (listen, peer_listen, peers) = (self.address(id), self.addresses.peer(id), self.peers_of(id));
        let flags = format!("serve --node-id {id} --listen {listen} --peer-listen {peer_listen} --peers {peers}");
        let program = match self.open_files {
            Some(limit) => Cli::new("prlimit").arg(format!("--nofile={}:{limit}", limit / 2)).arg(self.binary_of(id)),
            None => Cli::new(self.binary_of(id)),
        };
        let serve = program.words(&flags).words(&self.flags);
        let serve = serve.arg("--data-dir").arg(data_dir).env("NO_COLOR", "1");
        if self.log_filter.is_empty() { serve } else { serve.env("FLOTILLA_LOG", &self.log_filter) }
    }

    /// The command that recovers the cluster from a node's folder.
    pub fn recover(&self, id: u32, flags: &str) -> Cli {
        let recover = Cli::new(self.binary_of(id)).arg("recover").words(flags);
        self.on_disk_of(id, recover.arg("--data-dir").arg(self.data_dir(id)))
    }

    fn peers_of(&self, id: u32) -> String {
        let proxied = self.network.is_some() && self.founders.contains(&id);
        let entry = |&peer: &u32| {
            let address = if proxied && peer != id { self.addresses.link(id, peer) } else { self.addresses.peer(peer) };
            format!("{peer}={address}")
        };
        self.founders.iter().map(entry).collect::<Vec<_>>().join(",")
    }
}

/// Faults.
impl Cluster {
    /// `kill -9`.
    pub fn kill(&mut self, id: u32) {
        self.assert_no_crashes();
        self.node(id).kill();
    }

    /// `kill -9` to every node, before waiting for any.
    pub fn kill_all(&mut self) {
        self.kill_together(&Vec::from_iter(self.nodes.keys().copied()));
    }

    /// `kill -9` to these nodes, before waiting for any.
    pub fn kill_together(&mut self, ids: &[u32]) {
        self.assert_no_crashes();
        ids.iter()
            .map(|id| &self.nodes[id])
            .filter(|node| node.pid().is_some())
            .for_each(|node| node.signal(Signal::SIGKILL));
        ids.iter().for_each(|id| self.node(*id).kill());
    }

    /// Stops counting a node that has been removed from the cluster.
    pub fn forget(&mut self, id: u32) {
        self.departed.insert(id);
    }

    /// Waits for a drained node to stop by itself, and returns what it logged.
    pub async fn wait_for_departure(&mut self, id: u32) -> String {
        let status = self.node(id).wait_for_exit().await;
        assert!(status.success(), "node {id} ended with {status}");
        self.forget(id);
        self.log(id)
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn terminate(&mut self, id: u32) {
        self.node(id).signal(Signal::SIGTERM);
        let status = self.node(id).wait_for_exit().await;
        assert!(status.success(), "after SIGTERM, node {id} ended with {status}");
    }

    /// Waits for a node to stop by itself with exit code 1, and returns what it logged.
    pub async fn wait_for_failure(&mut self, id: u32) -> String {
        let status = self.node(id).wait_for_exit().await;
        assert_eq!(status.code(), Some(1), "node {id} ended with {status}");
        self.log(id)
    }

    /// Kills a node and destroys its data.
    pub fn wipe(&mut self, id: u32) {
        self.kill(id);
        fs::remove_dir_all(self.data_dir(id)).unwrap();
    }

    /// Freezes a node. Its connections stay open.
    pub fn pause(&mut self, id: u32) {
        self.node(id).set_paused(true);
    }

    pub fn resume(&mut self, id: u32) {
        self.node(id).set_paused(false);
    }

    /// Cuts a node off from its peers. Clients still reach it.
    pub fn isolate(&self, id: u32) {
        self.others(id).into_iter().for_each(|peer| self.cut(id, peer));
    }

    /// Silences the link between two nodes, both ways.
    pub fn cut(&self, one: u32, other: u32) {
        self.network().block(one, other);
        self.network().block(other, one);
    }

    /// Silences what one node sends to another, and not the way back.
    pub fn cut_one_way(&self, from: u32, to: u32) {
        self.network().block(from, to);
    }

    /// Delays all that the nodes send each other.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.network().set_round_trip(round_trip);
    }

    /// Restores every link.
    pub fn heal(&self) {
        self.network().heal();
    }
}

/// Reaching the nodes.
impl Cluster {
    /// The founders and the nodes that were started later, running or not.
    pub fn ids(&self) -> Vec<u32> {
        let joiners = self.nodes.keys().filter(|id| !self.founders.contains(id));
        self.founders.iter().chain(joiners).filter(|id| !self.departed.contains(id)).copied().collect()
    }

    pub fn others(&self, id: u32) -> Vec<u32> {
        self.ids().into_iter().filter(|&other| other != id).collect()
    }

    /// The nodes that are running and not paused.
    pub fn up(&self) -> Vec<u32> {
        self.nodes.iter().filter(|(_, node)| node.is_up()).map(|(&id, _)| id).collect()
    }

    /// Where a node listens for clients.
    pub fn address(&self, id: u32) -> SocketAddr {
        self.addresses.client(id)
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Every node's address, as `--bootstrap-server` takes them.
    pub fn bootstrap(&self) -> String {
        self.ids().into_iter().map(|id| self.address(id).to_string()).collect::<Vec<_>>().join(",")
    }

    /// A `flotilla` command against this cluster. The arguments are split at spaces.
    pub fn cli(&self, arguments: &str) -> Cli {
        flotilla(arguments).env("FLOTILLA_BOOTSTRAP_SERVER", self.bootstrap())
    }

    /// Stock generated clients that know this node alone.
    pub fn grpc(&self, id: u32) -> Grpc {
        Grpc::to(self.address(id))
    }

    /// Where the logs are. It is kept if the test fails.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data_dir(&self, id: u32) -> PathBuf {
        self.folder.path().join(format!("node-{id}"))
    }

    pub fn pid(&self, id: u32) -> u32 {
        self.nodes[&id].pid().expect("the node is not running")
    }

    /// What a node has logged since it last started.
    pub fn log(&self, id: u32) -> String {
        self.nodes[&id].log()
    }

    /// The most memory that a running node has had resident.
    pub fn peak_memory_bytes(&self, id: u32) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid(id))).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        kibibytes.trim().parse::<usize>().unwrap() << 10
    }

    /// How much the nodes have sent each other.
    pub fn peer_traffic_bytes(&self) -> u64 {
        self.network().carried_bytes()
    }

    pub(super) fn disk_library(&self) -> Option<&Path> {
        self.disk_library.as_deref()
    }

    fn node(&mut self, id: u32) -> &mut Node {
        self.nodes.get_mut(&id).expect("the node has never been started")
    }

    fn network(&self) -> &Network {
        self.network.as_ref().expect("this needs a cluster that is `proxied`")
    }
}

/// Ending.
impl Cluster {
    fn first_crash(&mut self) -> Option<String> {
        self.nodes.iter_mut().find_map(|(id, node)| {
            let crash = node.panic().or_else(|| node.exit_status().map(|status| status.to_string()))?;
            Some(format!("node {id} crashed: {crash}"))
        })
    }

    fn assert_no_crashes(&mut self) {
        if let Some(crash) = self.first_crash() {
            panic!("{crash}");
        }
    }

    fn keep_logs(&mut self) {
        for (&id, node) in &self.nodes {
            eprintln!("---- the end of node {id}'s log ----\n{}", node.log_tail());
            fs::remove_dir_all(self.data_dir(id)).ok();
        }
        self.folder.disable_cleanup(true);
        eprintln!("---- the whole logs are in {} ----", self.folder.path().display());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let crash = self.first_crash();
        self.nodes.values_mut().for_each(Node::kill);
        if crash.is_some() || thread::panicking() {
            self.keep_logs();
        }
        match crash {
            Some(crash) if thread::panicking() => eprintln!("{crash}"),
            Some(crash) => panic!("{crash}"),
            None => {}
        }
    }
}
