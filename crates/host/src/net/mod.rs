//! TCP, and looking up names.

mod connector;
mod stream;

use std::{io, net::SocketAddr};

use flotilla_base::Address;
use futures::Stream;
use tokio::{net, sync::Mutex};

pub use self::{
    connector::{Connector, connector},
    stream::TcpStream,
};
use crate::simulation::{Arrivals, world};

pub enum TcpListener {
    Real(net::TcpListener),
    Simulated(Mutex<Arrivals>, SocketAddr),
}

impl TcpListener {
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Real(listener) => listener.local_addr(),
            Self::Simulated(_, address) => Ok(*address),
        }
    }

    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        match self {
            Self::Real(listener) => listener.accept().await.map(|(socket, from)| (TcpStream::Real(socket), from)),
            Self::Simulated(arrivals, _) => {
                let (socket, from) = arrivals.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected)?;
                Ok((TcpStream::Simulated(socket), from))
            }
        }
    }

    /// Small messages on each connection are sent at once.
    pub fn incoming(self) -> impl Stream<Item = io::Result<TcpStream>> {
        futures::stream::unfold(self, |listener| async {
            let accepted = listener.accept().await.map(|(socket, _)| socket);
            Some((accepted.inspect(|socket| _ = socket.set_nodelay()), listener))
        })
    }
}

pub async fn listen(address: &Address) -> io::Result<TcpListener> {
    if let Some(world) = world() {
        return world.listen(address).map(|(arrivals, bound)| TcpListener::Simulated(arrivals.into(), bound));
    }
    net::TcpListener::bind((address.host.as_str(), address.port)).await.map(TcpListener::Real)
}

/// Small messages on the connection are sent at once.
pub async fn connect(address: &Address) -> io::Result<TcpStream> {
    let simulated = world().map(|world| world.connect(address));
    let socket = match simulated {
        Some(connecting) => TcpStream::Simulated(connecting.await?),
        None => TcpStream::Real(net::TcpStream::connect((address.host.as_str(), address.port)).await?),
    };
    socket.set_nodelay().map(|()| socket)
}

pub async fn resolve(address: &Address) -> io::Result<Vec<SocketAddr>> {
    Ok(net::lookup_host((address.host.as_str(), address.port)).await?.collect())
}
