//! Addresses that no other test can be using.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

/// The ports lie below the ephemeral range, so no outgoing connection takes one while its node is down.
const CLAIM_PORT: u16 = 21_000;
const CLIENT_PORTS: u16 = 21_100;
const PEER_PORTS: u16 = 21_200;
const LINK_PORTS: u16 = 21_300;
const MAX_NODE_ID: u32 = 9;

/// A loopback IP address of the test's own, with a fixed port for each purpose.
///
/// Holding one port of the address claims all of them, against other tests and other runs alike.
pub struct Addresses {
    ip: Ipv4Addr,
    _claim: TcpListener,
}

impl Addresses {
    pub fn claim() -> Self {
        let attempt = |_| {
            let part = || rand::random_range(1..255);
            let ip = Ipv4Addr::new(127, part(), part(), part());
            Some(Self { ip, _claim: TcpListener::bind((ip, CLAIM_PORT)).ok()? })
        };
        (0..100).find_map(attempt).expect("the tests need all of 127.0.0.0/8 on loopback, as Linux has it")
    }

    /// Where a node listens for clients.
    pub fn client(&self, node: u32) -> SocketAddr {
        self.port(CLIENT_PORTS + slot(node))
    }

    /// Where a node listens for its peers.
    pub fn peer(&self, node: u32) -> SocketAddr {
        self.port(PEER_PORTS + slot(node))
    }

    /// Where the proxy listens for the connections that one node makes to another.
    pub(super) fn link(&self, from: u32, to: u32) -> SocketAddr {
        self.port(LINK_PORTS + 10 * slot(from) + slot(to))
    }

    fn port(&self, port: u16) -> SocketAddr {
        (self.ip, port).into()
    }
}

fn slot(node: u32) -> u16 {
    assert!(node <= MAX_NODE_ID, "node ids in tests go up to {MAX_NODE_ID}");
    node as u16
}
