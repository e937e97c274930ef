//! Turns the flags into a node's config: fills in the defaults, and refuses what could not work.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use anyhow::{Result, bail, ensure};
use flotilla_base::{Address, Listener, NodeId, quoted};
use flotilla_server::Config;

use super::flags::{Flags, Peer};

#[cfg(test)]
mod tests;

/// A session must outlast a few heartbeats.
const CONSUMER_SESSION_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(3)..=Duration::from_secs(1800);

/// `host_name` is what others are told to connect to, where the node listens on every interface.
pub fn resolve(flags: Flags, host_name: &str) -> Result<Config> {
    let default = Config::default();
    let node = flags.node_id.unwrap_or(default.node);
    let listen = if flags.listen.is_empty() { default.listen } else { flags.listen };
    check_names("--listen", &listen)?;
    let advertise = advertised(&listen, &flags.advertise, host_name)?;

    let peers = founders(flags.peers)?;
    let peer_listen = flags.peer_listen.or_else(|| peers.get(&node).cloned());
    check_peer_port(node, peer_listen.as_ref(), flags.peer_advertise.as_ref(), &peers)?;
    let peer_advertise = (flags.peer_advertise)
        .or_else(|| peers.get(&node).cloned())
        .or_else(|| peer_listen.as_ref().map(|address| reachable(address, host_name)));
    if let Some(address) = &peer_advertise {
        check_own_peer_address(node, address, &peers)?;
    }

    let data_dir = flags.data_dir.unwrap_or(default.data_dir);
    let rack = flags.rack.map(|rack| rack.trim().to_owned()).filter(|rack| !rack.is_empty());
    if let Some(rack) = &rack {
        ensure!(!rack.contains(char::is_control), "--rack {} has a control code: use a plain name", quoted(rack));
    }
    let consumer_session_timeout = flags.consumer_session_timeout.unwrap_or(default.consumer_session_timeout);
    ensure!(
        CONSUMER_SESSION_TIMEOUTS.contains(&consumer_session_timeout),
        "--consumer-session-timeout must be from 3s to 30m"
    );
    let config = Config {
        http: flags.http.resolve(&advertise, host_name)?,
        node,
        data_dir,
        listen,
        advertise,
        peer_listen,
        peer_advertise,
        peers,
        rack,
        tls_dir: flags.tls_dir,
        insecure: flags.insecure.unwrap_or(false),
        move_rate: flags.move_rate.map_or(default.move_rate, |rate| rate as u64),
        auto_create_topics: flags.auto_create_topics.unwrap_or(false),
        tuning: flags.storage.resolve()?,
        transport: flags.transport.resolve()?,
        consumer_session_timeout,
        open_files: default.open_files,
    };
    check_ports_differ(&config.ports()).map(|()| config)
}

fn advertised(listen: &[Listener], given: &[Listener], host_name: &str) -> Result<Vec<Listener>> {
    check_names("--advertise", given)?;
    for Listener { name, address } in given {
        check_connectable("--advertise", address)?;
        if listen.iter().all(|listener| listener.name != *name) {
            let names: Vec<_> = listen.iter().map(|listener| listener.name.as_str()).collect();
            bail!(
                "--advertise {address} is for a listener named {name}, and --listen has only {}: \
                 write it as {}://{address}",
                names.join(", "),
                names[0]
            );
        }
    }
    let for_listener = |Listener { name, address }: &Listener| {
        let explicit = given.iter().find(|advertised| advertised.name == *name).cloned();
        explicit.unwrap_or_else(|| Listener { name: name.clone(), address: reachable(address, host_name) })
    };
    Ok(listen.iter().map(for_listener).collect())
}

fn reachable(listening: &Address, host_name: &str) -> Address {
    let host = if listening.is_wildcard() { host_name } else { &listening.host };
    Address { host: host.to_owned(), port: listening.port }
}

fn founders(peers: Vec<Peer>) -> Result<BTreeMap<NodeId, Address>> {
    if let Some((twice, _)) = find_pair(&peers, |a, b| a.id == b.id) {
        bail!("--peers lists node {} twice: give each node an id of its own", twice.id);
    }
    if let Some((a, b)) = find_pair(&peers, |a, b| same_address(&a.address, &b.address)) {
        bail!("--peers gives nodes {} and {} the same address, {}: each needs its own", a.id, b.id, a.address);
    }
    for Peer { id, address } in &peers {
        check_connectable("--peers", address)?;
        ensure!(address.port != 0, "--peers gives node {id} port 0: give the port that it listens on for peers");
    }
    Ok(peers.into_iter().map(|peer| (peer.id, peer.address)).collect())
}

fn check_names(flag: &str, listeners: &[Listener]) -> Result<()> {
    match find_pair(listeners, |a, b| a.name == b.name) {
        Some((a, b)) => bail!(
            "{flag} has two addresses named {}, {} and {}: give each a name of its own, as in NAME://HOST:PORT",
            a.name,
            a.address,
            b.address
        ),
        None => Ok(()),
    }
}

fn check_connectable(flag: &str, address: &Address) -> Result<()> {
    ensure!(
        !address.is_wildcard(),
        "{flag} cannot have {address}, because nobody can connect to a wildcard: give a host name or a real address"
    );
    Ok(())
}

fn check_peer_port(
    node: NodeId,
    listen: Option<&Address>,
    advertise: Option<&Address>,
    peers: &BTreeMap<NodeId, Address>,
) -> Result<()> {
    if listen.is_none() {
        ensure!(
            peers.is_empty(),
            "node {node} is not in --peers: set --node-id to one of the founders, or add --peer-listen HOST:PORT \
             to join them as a new node"
        );
        ensure!(advertise.is_none(), "--peer-advertise has no port to advertise: add --peer-listen HOST:PORT");
    }
    Ok(())
}

fn check_own_peer_address(node: NodeId, address: &Address, peers: &BTreeMap<NodeId, Address>) -> Result<()> {
    if let Some((other, _)) = peers.iter().find(|(id, theirs)| **id != node && same_address(address, theirs)) {
        bail!("this is node {node}, but --peers gives its peer address {address} to node {other}: check --node-id");
    }
    check_connectable("--peer-advertise", address)
}

fn check_ports_differ(ports: &[(&str, &Address)]) -> Result<()> {
    let overlap = |a: &Address, b: &Address| {
        let same_family = a.host.contains(':') == b.host.contains(':');
        let wildcard = a.port == b.port && same_family && (a.is_wildcard() || b.is_wildcard());
        a.port != 0 && (wildcard || same_address(a, b))
    };
    match find_pair(ports, |a, b| overlap(a.1, b.1)) {
        Some(((a_flag, a), (b_flag, b))) => {
            bail!("{a_flag} {a} and {b_flag} {b} would share a port: give each a port of its own")
        }
        None => Ok(()),
    }
}

fn same_address(a: &Address, b: &Address) -> bool {
    a.port == b.port && a.host.eq_ignore_ascii_case(&b.host)
}

fn find_pair<T>(items: &[T], clash: impl Fn(&T, &T) -> bool) -> Option<(&T, &T)> {
    let mut pairs = items.iter().enumerate().flat_map(|(i, a)| items[i + 1..].iter().map(move |b| (a, b)));
    pairs.find(|(a, b)| clash(a, b))
}
