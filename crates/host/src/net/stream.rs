//! A connection.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net,
};
use tokio_util::either::Either;
use tonic::transport::server::Connected;

use crate::simulation::Socket;

pub enum TcpStream {
    Real(net::TcpStream),
    Simulated(Box<dyn Socket>),
}

impl Socket for net::TcpStream {}

impl TcpStream {
    pub fn set_nodelay(&self) -> io::Result<()> {
        self.real().map_or(Ok(()), |socket| socket.set_nodelay(true))
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.real()?.peer_addr()
    }

    pub async fn peek(&self, into: &mut [u8]) -> io::Result<usize> {
        self.real()?.peek(into).await
    }

    pub fn into_split(self) -> (impl AsyncRead + Send + Unpin, impl AsyncWrite + Send + Unpin) {
        match self {
            Self::Real(socket) => {
                let (input, output) = socket.into_split();
                (Either::Left(input), Either::Left(output))
            }
            Self::Simulated(socket) => {
                let (input, output) = tokio::io::split(socket);
                (Either::Right(input), Either::Right(output))
            }
        }
    }

    /// Only TLS and the console need more than reads and writes, and a simulation runs neither.
    fn real(&self) -> io::Result<&net::TcpStream> {
        match self {
            Self::Real(socket) => Ok(socket),
            Self::Simulated(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn socket(self: Pin<&mut Self>) -> Pin<&mut dyn Socket> {
        Pin::new(match self.get_mut() {
            Self::Real(socket) => socket,
            Self::Simulated(socket) => &mut **socket,
        })
    }
}

impl AsyncRead for TcpStream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_read(context, into)
    }
}

impl AsyncWrite for TcpStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.socket().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket().poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_shutdown(context)
    }
}

impl Connected for TcpStream {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}
