//! TCP, and looking up names.

use std::{io, net::SocketAddr, time::Duration};

use flotilla_base::Address;
use hyper_util::client::legacy::connect::HttpConnector;
pub use tokio::net::{TcpListener, TcpStream};

pub async fn listen(address: &Address) -> io::Result<TcpListener> {
    TcpListener::bind((address.host.as_str(), address.port)).await
}

/// Small messages on the connection are sent at once.
pub async fn connect(address: &Address) -> io::Result<TcpStream> {
    let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

pub async fn resolve(address: &Address) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((address.host.as_str(), address.port)).await?.collect())
}

/// Dials without TLS, for tonic's `connect_with_connector`. The time is shared among the addresses of a name.
pub fn connector(timeout: Duration) -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(timeout));
    connector
}
