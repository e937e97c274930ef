//! A running node: its ports, its broker, and how it stops.

use std::{io::ErrorKind, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow};
use flotilla_base::{Address, Listener};
use flotilla_broker::{Admission, Broker, Config, Gate, OpenFiles};
use flotilla_memory::Memory;
use tokio::{net::TcpListener, task::JoinSet, time};
use tokio_util::sync::CancellationToken;

use super::{exposure, http::HttpOptions, listener::FrontEnds, options::NodeOptions, tls};
use crate::signals;

/// How long calls get to finish once the node has handed over. Streams never do, so this is kept short.
const DRAIN: Duration = Duration::from_millis(500);

/// Runs until SIGTERM or SIGINT, or until the node cannot go on.
pub async fn run(options: NodeOptions, files: OpenFiles) -> Result<()> {
    let mut stop_requested = pin!(signals::stop_requested()?);
    exposure::check(&options).await?;
    let tls = options.tls_dir.as_deref().map(|folder| tls::start(folder, &options.advertise)).transpose()?;
    // A folder that exists is claimed before the ports, as the better explanation of why a second copy cannot start.
    // A new one is made after them, so that a port in use leaves nothing behind.
    let claim = || Broker::claim(&options.data_dir, options.tuning.clone());
    let claimed = options.data_dir.exists().then(claim).transpose()?;
    let (gate, closing, mut ports) = (Gate::default(), CancellationToken::new(), JoinSet::new());
    let kafka = flotilla_kafka::Config {
        auto_create_topics: options.auto_create_topics,
        consumer_session_timeout: options.consumer_session_timeout,
        data_dir: std::path::absolute(&options.data_dir)?,
        transport: options.transport,
    };
    let admission = Admission::new(&options.transport, files);
    let OpenFiles { limit, storage, peers, http, clients } = files;
    tracing::info!(limit, storage, peers, http, clients, "divided the limit on open files");
    let memory = Memory::new(options.tuning.in_flight_bytes(), options.transport.request_memory_bytes);
    let front_ends =
        FrontEnds::new(gate.clone(), kafka, admission.clone(), memory.clone(), tls.clone(), closing.clone());
    let mut advertised = options.advertise;
    for listener in &options.listen {
        let socket = bind(&listener.address, "--listen").await?;
        for Listener { address, .. } in advertised.iter_mut().filter(|it| it.name == listener.name) {
            fill_in_port(address, &socket)?;
        }
        tracing::info!(listener = listener.name, address = %socket.local_addr()?, "listening for clients");
        ports.spawn(front_ends.clone().serve(socket, listener.name.as_str().into()));
    }
    let peer_listener = match (options.peer_listen, options.peer_advertise) {
        (Some(listen), Some(mut advertise)) => {
            let socket = bind(&listen, "--peer-listen").await?;
            fill_in_port(&mut advertise, &socket)?;
            Some((socket, advertise))
        }
        _ => None,
    };
    let mut console_url = None;
    if let Some(HttpOptions { listen, origin, hosts, metrics_names }) = options.http {
        let socket = bind(&listen, "--http-listen").await?;
        let url = console_url.insert(origin.completed(socket.local_addr()?.port(), tls.is_some()).to_string());
        tracing::info!(address = %socket.local_addr()?, %url, "serving the console and metrics");
        let config = flotilla_console::Config {
            gate: gate.clone(),
            admission,
            memory: memory.clone(),
            tls: tls.clone(),
            listeners: advertised.clone(),
            hosts,
            metrics_names: metrics_names.unwrap_or(tls.is_none()),
        };
        ports.spawn(flotilla_console::serve(socket, config, closing.clone()));
    }

    let storage = claimed.map_or_else(claim, Ok)?;
    let config = Config {
        node: options.node,
        listeners: advertised,
        peers: options.peers,
        peer_listener,
        move_rate: options.move_rate,
        rack: options.rack,
        tls,
        memory,
        console_url,
    };
    let broker = tokio::select! {
        broker = Broker::start(storage, config, &gate) => broker?,
        () = &mut stop_requested => return Ok(()),
    };
    let stopping = async {
        stop_requested.await;
        tracing::info!("handing over leadership");
        broker.hand_over().await;
    };
    tokio::select! {
        failure = broker.run() => return Err(failure).context("the node has stopped"),
        Some(ended) = ports.join_next() => return ended?.context("a client port failed"),
        () = stopping => {}
    }
    closing.cancel();
    let _ = time::timeout(DRAIN, ports.join_all()).await;
    broker.stop().await;
    tracing::info!("stopped");
    Ok(())
}

async fn bind(address: &Address, flag: &str) -> Result<TcpListener> {
    TcpListener::bind((address.host.as_str(), address.port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("cannot listen on {address}: the port is in use; stop what is using it, or change {flag}")
        }
        _ => anyhow!("cannot listen on {address}: {error}; check {flag}"),
    })
}

/// Port 0 stands for whichever port the system chose.
fn fill_in_port(address: &mut Address, socket: &TcpListener) -> Result<()> {
    if address.port == 0 {
        address.port = socket.local_addr()?.port();
    }
    Ok(())
}
