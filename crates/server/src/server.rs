//! A running node: its ports, its broker, and how it stops.

use std::{io, path::Path, pin::pin, sync::Arc, time::Duration};

use flotilla_base::{Address, Listener};
use flotilla_broker::{Admission, Authenticator, Broker, DataFolder, Failure, OpenFiles, Tuning};
use flotilla_host::{self as host, Task, net::TcpListener};
use flotilla_memory::Memory;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{sync::Notify, time};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Config, Error, HttpConfig, Result, certificates::Certificates, exposure, listener::FrontEnds};

/// How long calls get to finish once the node has handed over. Streams never do, so this is kept short.
const DRAIN: Duration = Duration::from_millis(500);

/// A node that has its ports and its data folder. Until [`Self::run`], it tells its clients that it is starting.
pub struct Server {
    folder: DataFolder,
    broker: flotilla_broker::Config,
    authenticator: Authenticator,
    certificates: Option<Certificates>,
    ports: FuturesUnordered<Task<io::Result<()>>>,
    /// Closes the ports and their connections when it is dropped.
    open: DropGuard,
}

impl Server {
    /// Opening the data folder blocks the thread, for as long as its recovery takes.
    pub async fn bind(config: Config) -> Result<Self> {
        Self::bind_with(config, Broker::claim).await
    }

    /// Like [`Self::bind`], with another way to open the data folder. A simulation puts it on a disk of its own.
    pub async fn bind_with(
        mut config: Config,
        claim: impl Fn(&Path, Tuning) -> Result<DataFolder, Failure>,
    ) -> Result<Self> {
        let files = OpenFiles::divide(config.open_files)?;
        config.tuning.open_files = files.storage as usize;
        exposure::check(&config).await?;
        let certificates = config.tls_dir.as_deref().map(|it| Certificates::load(it, &config.advertise)).transpose()?;
        let tls = certificates.as_ref().map(|certificates| certificates.tls.clone());
        // A folder that exists is claimed before the ports, as the better explanation of why a second copy cannot start.
        // A new one is made after them, so that a port in use leaves nothing behind.
        let claim = || claim(&config.data_dir, config.tuning.clone());
        let claimed = config.data_dir.exists().then(claim).transpose()?;

        let (authenticator, closing, ports) =
            (Authenticator::default(), CancellationToken::new(), FuturesUnordered::new());
        let open = closing.clone().drop_guard();
        let kafka = flotilla_kafka::Config {
            auto_create_topics: config.auto_create_topics,
            consumer_session_timeout: config.consumer_session_timeout,
            data_dir: std::path::absolute(&config.data_dir)?,
            transport: config.transport,
        };
        let admission = Admission::new(&config.transport, files);
        let OpenFiles { limit, storage, peers, http, clients } = files;
        tracing::info!(limit, storage, peers, http, clients, "divided the limit on open files");
        let memory = Memory::new(config.tuning.in_flight_bytes(), config.transport.request_memory_bytes);
        let front_ends = FrontEnds::new(
            authenticator.clone(),
            kafka,
            admission.clone(),
            memory.clone(),
            tls.clone(),
            closing.clone(),
        );
        let mut advertised = config.advertise;
        for listener in &config.listen {
            let socket = listen(&listener.address, "--listen").await?;
            for Listener { address, .. } in advertised.iter_mut().filter(|it| it.name == listener.name) {
                fill_in_port(address, &socket)?;
            }
            tracing::info!(listener = listener.name, address = %socket.local_addr()?, "listening for clients");
            ports.push(host::spawn(front_ends.clone().serve(socket, listener.name.as_str().into())));
        }
        let mut peer_listener = None;
        if let Some(address) = config.peer_listen {
            let socket = listen(&address, "--peer-listen").await?;
            let mut advertise = config.peer_advertise.unwrap_or(address);
            fill_in_port(&mut advertise, &socket)?;
            peer_listener = Some((socket, advertise));
        }
        let mut console_url = None;
        if let Some(HttpConfig { listen: address, origin, hosts, metrics_names }) = config.http {
            let socket = listen(&address, "--http-listen").await?;
            let url = console_url.insert(origin.completed(socket.local_addr()?.port(), tls.is_some()).to_string());
            tracing::info!(address = %socket.local_addr()?, %url, "serving the console and metrics");
            let console = flotilla_console::Config {
                authenticator: authenticator.clone(),
                admission,
                memory: memory.clone(),
                tls: tls.clone(),
                listeners: advertised.clone(),
                hosts,
                metrics_names: metrics_names.unwrap_or(tls.is_none()),
            };
            ports.push(host::spawn(flotilla_console::serve(socket, console, closing)));
        }

        let folder = claimed.map_or_else(claim, Ok)?;
        let broker = flotilla_broker::Config {
            node: config.node,
            listeners: advertised,
            peers: config.peers,
            peer_listener,
            move_rate: config.move_rate,
            rack: config.rack,
            tls,
            memory,
            console_url,
        };
        Ok(Self { folder, broker, authenticator, certificates, ports, open })
    }

    /// Where clients reach the node, with the ports that were bound in the place of any port 0.
    pub fn listeners(&self) -> &[Listener] {
        &self.broker.listeners
    }

    /// Notifying it makes the node read its certificates at once, and not within a second. `None` without TLS.
    pub fn reload_trigger(&self) -> Option<Arc<Notify>> {
        self.certificates.as_ref().map(|certificates| certificates.reload.clone())
    }

    /// Joins the cluster and serves, until the node cannot go on or `stop` is ready. It then hands its leaderships to
    /// its peers. The data folder is free again once the last connection has ended, which may be a moment later.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { folder, broker, authenticator, certificates: _reloading, mut ports, open } = self;
        let mut stop = pin!(stop);
        let broker = tokio::select! {
            broker = Broker::start(folder, broker, &authenticator) => broker?,
            () = &mut stop => return Ok(()),
        };
        let stopping = async {
            stop.await;
            tracing::info!("handing over leadership");
            broker.hand_over().await;
        };
        tokio::select! {
            failure = broker.run() => return Err(Error::Stopped(failure)),
            Some(ended) = ports.next() => return ended.unwrap_or_else(|it| Err(it.into())).map_err(Error::PortFailed),
            () = stopping => {}
        }
        drop(open);
        let _ = time::timeout(DRAIN, ports.count()).await;
        broker.stop().await;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn listen(address: &Address, flag: &'static str) -> Result<TcpListener> {
    host::net::listen(address).await.map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => Error::PortInUse { address: address.clone(), flag },
        _ => Error::CannotListen { address: address.clone(), flag, cause },
    })
}

/// Port 0 stands for whichever port the system chose.
fn fill_in_port(address: &mut Address, socket: &TcpListener) -> io::Result<()> {
    if address.port == 0 {
        address.port = socket.local_addr()?.port();
    }
    Ok(())
}
