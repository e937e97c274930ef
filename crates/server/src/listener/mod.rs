//! A client port.

mod connection;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use flotilla_base::Transport;
use flotilla_broker::{Admission, Authenticator};
use flotilla_host::{
    self as host,
    net::{TcpListener, TcpStream},
};
use flotilla_memory::Memory;
use flotilla_tls::NodeTls;
use socket2::{SockRef, TcpKeepalive};
use tokio::time;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::connection::Connection;

/// An accept that fails, as for want of file descriptors, would fail again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);
/// How long a connection may have a spare place. That is enough for a command, and its client connects again if not.
const SPARE_LIFETIME: Duration = Duration::from_secs(10);
/// How many TCP probes the keep-alive timeout is spread over, so that one lost packet ends no connection.
const KEEP_ALIVE_PROBES: u64 = 5;

/// What serves a node's clients, on all of its ports.
#[derive(Clone)]
pub struct FrontEnds {
    authenticator: Authenticator,
    transport: Transport,
    admission: Admission,
    request_memory: flotilla_grpc::RequestMemory,
    kafka: flotilla_kafka::Server,
    tls: Option<NodeTls>,
    closing: CancellationToken,
}

impl FrontEnds {
    pub fn new(
        authenticator: Authenticator,
        kafka: flotilla_kafka::Config,
        admission: Admission,
        memory: Memory,
        tls: Option<NodeTls>,
        closing: CancellationToken,
    ) -> Self {
        let transport = kafka.transport;
        Self {
            admission,
            request_memory: flotilla_grpc::RequestMemory::new(transport, memory.clone()),
            kafka: flotilla_kafka::Server::new(authenticator.clone(), kafka, memory, closing.clone()),
            authenticator,
            transport,
            tls,
            closing,
        }
    }

    /// After `closing`, it takes no new connections, and returns when the last has ended.
    pub async fn serve(self, socket: TcpListener, listener: Arc<str>) -> io::Result<()> {
        set_buffers(&socket, &self.transport)?;
        let grpc =
            flotilla_grpc::Server::start(self.authenticator.clone(), self.request_memory.clone(), self.closing.clone())
                .await?;
        let connections = TaskTracker::new();
        while let Some((connection, from)) = self.closing.run_until_cancelled(accept(&socket)).await {
            let Some(place) = self.admission.admit(from.ip()) else { continue };
            if connection.set_nodelay().and_then(|()| keep_alive(&connection, &self.transport)).is_err() {
                continue;
            }
            let accepted = host::now();
            let client = Connection {
                front: self.clone(),
                grpc: grpc.clone(),
                listener: listener.clone(),
                from,
                accepted,
                is_spare: place.is_spare(),
            };
            connections.spawn(async move {
                if !place.is_spare() {
                    client.serve(connection).await;
                } else if !matches!(time::timeout(SPARE_LIFETIME, client.serve(connection)).await, Ok(Some(()))) {
                    place.turn_away();
                }
            });
        }
        drop(socket);
        connections.close();
        connections.wait().await;
        Ok(())
    }
}

/// Connections inherit them. Set any later, they would come too late for the window that TCP's handshake agrees on.
fn set_buffers(socket: &TcpListener, transport: &Transport) -> io::Result<()> {
    let TcpListener::Real(socket) = socket else { return Ok(()) };
    let socket = SockRef::from(socket);
    transport.socket_send_buffer_bytes.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
    transport.socket_receive_buffer_bytes.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))
}

/// Kafka's protocol has no ping, so this is all that finds a client whose machine has gone. TCP counts whole seconds.
fn keep_alive(connection: &TcpStream, transport: &Transport) -> io::Result<()> {
    let TcpStream::Real(connection) = connection else { return Ok(()) };
    let [silence, timeout] =
        [transport.keep_alive_interval, transport.keep_alive_timeout].map(|it| it.as_secs().max(1));
    let spacing = timeout.div_ceil(KEEP_ALIVE_PROBES);
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(silence))
        .with_interval(Duration::from_secs(spacing))
        .with_retries(timeout.div_ceil(spacing) as u32);
    SockRef::from(connection).set_tcp_keepalive(&probes)
}

async fn accept(socket: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match socket.accept().await {
            Ok((connection, from)) => return (connection, SocketAddr::new(from.ip().to_canonical(), from.port())),
            // That client gave up while it was waiting, which says nothing about the next.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_gets_the_buffers_and_the_probes() {
        let sized = Transport {
            socket_send_buffer_bytes: Some(20_000),
            socket_receive_buffer_bytes: Some(30_000),
            keep_alive_interval: Duration::from_secs(7),
            ..Transport::default()
        };
        let listener = host::net::listen(&"127.0.0.1:0".parse().unwrap()).await.unwrap();
        set_buffers(&listener, &sized).unwrap();
        let _client = host::net::connect(&listener.local_addr().unwrap().to_string().parse().unwrap()).await.unwrap();
        let (connection, _) = accept(&listener).await;
        keep_alive(&connection, &sized).unwrap();

        let TcpStream::Real(connection) = connection else { panic!("this is no simulation") };
        let socket = SockRef::from(&connection);
        // Linux doubles what it is given, for its own bookkeeping.
        assert_eq!((socket.send_buffer_size().unwrap(), socket.recv_buffer_size().unwrap()), (40_000, 60_000));
        assert_eq!(socket.tcp_keepalive_time().unwrap(), sized.keep_alive_interval);
        let probing = socket.tcp_keepalive_interval().unwrap() * socket.tcp_keepalive_retries().unwrap();
        assert_eq!(probing, sized.keep_alive_timeout);
    }
}
