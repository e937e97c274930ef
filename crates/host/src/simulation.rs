//! What a simulation supplies in place of the machine.
//!
//! The monotonic clock is not here, because a simulation pauses tokio's own. Nor is randomness, which it seeds at the
//! source, since hash tables and libraries draw from there too.

use std::{cell::Cell, io, net::SocketAddr, pin::Pin, time::SystemTime};

use flotilla_base::Address;
use futures::future::BoxFuture;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};

thread_local! {
    static WORLD: Cell<Option<&'static dyn World>> = const { Cell::new(None) };
}

/// One end of a simulated connection.
pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

/// The connections that arrive at a port, each with where it comes from. Dropping it closes the port.
pub type Arrivals = mpsc::UnboundedReceiver<(Box<dyn Socket>, SocketAddr)>;

/// Each call is about the simulated machine whose turn it is.
pub trait World {
    fn system_time(&self) -> SystemTime;

    fn cores(&self) -> usize;

    fn listen(&self, address: &Address) -> io::Result<(Arrivals, SocketAddr)>;

    fn connect(&self, address: &Address) -> BoxFuture<'static, io::Result<Box<dyn Socket>>>;

    /// The work takes turns with the machine's tasks, and gives way only in [`Self::block_on`].
    fn spawn_thread(&self, work: Box<dyn FnOnce() + Send>);

    /// Suspends the simulated thread that calls it, until the future is ready.
    fn block_on(&self, future: Pin<&mut dyn Future<Output = ()>>);
}

/// From now on, all that runs on this thread lives in the world.
pub fn install(world: &'static dyn World) {
    WORLD.set(Some(world));
}

pub(crate) fn world() -> Option<&'static dyn World> {
    WORLD.get()
}
