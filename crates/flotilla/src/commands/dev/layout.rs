//! The ports and folders of a local cluster.

use std::{
    ffi::OsString,
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow};
use clap::{Args, value_parser};
use flotilla_base::NodeId;

pub const NODES: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
/// Each node has one port for clients and one for its peers.
const PORTS: u16 = 2 * NODES.len() as u16;
const DEFAULT_PORT: u16 = 9092;
const DEFAULT_HTTP_PORT: u16 = 8080;

#[derive(Args)]
pub struct Layout {
    /// The first of six ports on 127.0.0.1: three for clients, then three that the nodes use among themselves
    #[arg(long, default_value_t = DEFAULT_PORT, value_parser = value_parser!(u16).range(1..=i64::from(u16::MAX - PORTS + 1)))]
    port: u16,

    /// The first of three ports for the nodes' consoles [default: 8080 if that is free and --port is 9092, or else any]
    #[arg(long, value_name = "PORT", value_parser = value_parser!(u16).range(1..=i64::from(u16::MAX - 2)))]
    http_port: Option<u16>,

    /// The folder for the nodes' data and logs. It is kept, so a later run finds the same topics
    #[arg(long, value_name = "DIR", default_value = "flotilla-dev")]
    data_dir: PathBuf,
}

impl Layout {
    /// Makes sure that the ports are free, before anything is written, and then creates the folder.
    pub fn prepare(&mut self) -> Result<()> {
        let (first, last) = (self.port, self.port + (PORTS - 1));
        for address in (first..=last).map(loopback) {
            TcpListener::bind(address).map_err(|error| {
                anyhow!(
                    "cannot listen on {address}: {error}. The cluster needs ports {first} to {last}: \
                     stop what holds the port, or choose others with --port"
                )
            })?;
        }
        for address in NODES.into_iter().filter_map(|node| self.http_address(node)) {
            TcpListener::bind(address).map_err(|error| {
                anyhow!("cannot listen on {address}: {error}. Stop what holds the port, or change --http-port")
            })?;
        }
        if self.http_port.is_none() && self.port == DEFAULT_PORT {
            let is_free = |port| TcpListener::bind(loopback(port)).is_ok();
            self.http_port = Some(DEFAULT_HTTP_PORT).filter(|first| (*first..).take(NODES.len()).all(is_free));
        }
        fs::create_dir_all(&self.data_dir)
            .with_context(|| format!("cannot create {} (--data-dir chooses another folder)", self.data_dir.display()))
    }

    pub fn client_address(&self, node: NodeId) -> SocketAddr {
        loopback(self.port + (node.0 as u16 - 1))
    }

    pub fn log(&self, node: NodeId) -> PathBuf {
        self.data_dir.join(format!("node-{node}.log"))
    }

    pub fn serve_arguments(&self, node: NodeId) -> Vec<OsString> {
        let peers = NODES.map(|peer| format!("{peer}={}", self.peer_address(peer))).join(",");
        let data_dir = self.data_dir.join(format!("node-{node}"));
        vec![
            "serve".into(),
            format!("--node-id={node}").into(),
            OsString::from_iter(["--data-dir=".as_ref(), data_dir.as_os_str()]),
            format!("--listen={}", self.client_address(node)).into(),
            format!("--peers={peers}").into(),
            format!("--http-listen={}", self.http_address(node).unwrap_or(loopback(0))).into(),
            "--auto-create-topics".into(),
        ]
    }

    /// The command that runs a node by hand, as a shell would take it.
    pub fn serve_command(&self, node: NodeId) -> String {
        let words: Vec<_> = self.serve_arguments(node).iter().map(|word| shell_word(&word.to_string_lossy())).collect();
        format!("flotilla {}", words.join(" "))
    }

    fn http_address(&self, node: NodeId) -> Option<SocketAddr> {
        Some(loopback(self.http_port? + (node.0 as u16 - 1)))
    }

    fn peer_address(&self, node: NodeId) -> SocketAddr {
        loopback(self.client_address(node).port() + NODES.len() as u16)
    }
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn shell_word(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
