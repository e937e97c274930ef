//! All that a node is told when it starts. `docs/configuration.md` describes each field, under the name of its flag.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use flotilla_base::{Address, Listener, NodeId, Transport};
use flotilla_broker::Tuning;
use flotilla_console::Origin;

/// The default is a cluster of one node, on `127.0.0.1:9092`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub node: NodeId,
    pub data_dir: PathBuf,
    pub listen: Vec<Listener>,
    /// One for each of `listen`, in the same order, and never a wildcard. Port 0 stands for the port that gets bound.
    pub advertise: Vec<Listener>,
    /// `None` for a single node, which opens no peer port.
    pub peer_listen: Option<Address>,
    /// Present whenever `peer_listen` is, and never a wildcard.
    pub peer_advertise: Option<Address>,
    /// The founders. Empty for a node that founds a cluster alone.
    pub peers: BTreeMap<NodeId, Address>,
    pub rack: Option<String>,
    pub tls_dir: Option<PathBuf>,
    /// Ports may be open beyond loopback without TLS.
    pub insecure: bool,
    pub http: Option<HttpConfig>,
    /// The bytes a second that the node sends to fill new replicas.
    pub move_rate: u64,
    pub auto_create_topics: bool,
    pub tuning: Tuning,
    pub transport: Transport,
    pub consumer_session_timeout: Duration,
    /// How many file descriptors the node may use. Nodes that share a process must divide its limit among them.
    pub open_files: u64,
}

/// The port for the console and the metrics.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpConfig {
    pub listen: Address,
    /// For links. What it leaves out depends on the port that gets bound, and on TLS.
    pub origin: Origin,
    /// The names that the port answers to.
    pub hosts: Vec<String>,
    pub metrics_names: Option<bool>,
}

impl Default for Config {
    fn default() -> Self {
        let listen = vec!["127.0.0.1:9092".parse().expect("this is an address")];
        Self {
            node: NodeId(1),
            data_dir: "flotilla-data".into(),
            advertise: Vec::clone(&listen),
            listen,
            peer_listen: None,
            peer_advertise: None,
            peers: BTreeMap::new(),
            rack: None,
            tls_dir: None,
            insecure: false,
            http: None,
            move_rate: 64 << 20,
            auto_create_topics: false,
            tuning: Tuning::default(),
            transport: Transport::default(),
            consumer_session_timeout: Duration::from_secs(45),
            open_files: 1024,
        }
    }
}

impl Config {
    /// Every address that the node listens on, with the flag that gave it.
    pub fn ports(&self) -> Vec<(&'static str, &Address)> {
        let clients = self.listen.iter().map(|listener| ("--listen", &listener.address));
        let peers = self.peer_listen.iter().map(|address| ("--peer-listen", address));
        clients.chain(peers).chain(self.http.iter().map(|http| ("--http-listen", &http.listen))).collect()
    }
}
