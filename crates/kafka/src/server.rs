//! What a node's Kafka connections share.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use flotilla_broker::{Authenticator, ConnectionIdentity, Routing};
use flotilla_host::Instant;
use flotilla_memory::{Account, Memory};
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time,
};
use tokio_util::sync::CancellationToken;

use crate::{Config, call::Client, connection, limits::SMALL_FRAME_BYTES, wire::FrameBudget};

/// How long a client of a starting node is kept waiting, before it is sent off to try another.
const JOIN_PATIENCE: Duration = Duration::from_secs(2);

/// One for a node, however many listeners it has.
#[derive(Clone)]
pub struct Server {
    authenticator: Authenticator,
    config: Arc<Config>,
    frames: Arc<FrameBudget>,
    memory: Memory,
    closing: CancellationToken,
}

impl Server {
    /// After `closing`, each connection answers the requests that it has begun, and ends.
    pub fn new(authenticator: Authenticator, config: Config, memory: Memory, closing: CancellationToken) -> Self {
        let frames = Arc::new(FrameBudget::new(memory.requests.clone(), config.transport, SMALL_FRAME_BYTES));
        Self { authenticator, frames, config: Arc::new(config), memory, closing }
    }

    /// Serves one connection to its end. The boxes have it compiled once, in this crate, for all kinds of socket.
    pub fn serve(
        self,
        input: Box<dyn AsyncRead + Send + Unpin>,
        output: Box<dyn AsyncWrite + Send + Unpin>,
        peer: SocketAddr,
        accepted: Instant,
        identity: ConnectionIdentity,
    ) -> BoxFuture<'static, ()> {
        let serving = async move {
            let client = self.admit(peer, &identity).await?;
            connection::serve(accepted, input, output, client, &self.frames, &self.closing).await
        };
        serving.unwrap_or_else(move |cause| tracing::info!(%peer, "closed a Kafka connection: {cause:#}")).boxed()
    }

    async fn admit(&self, peer: SocketAddr, identity: &ConnectionIdentity) -> Result<Arc<Client>> {
        // Until it has caught up with the controller, a node could give out old metadata as the truth.
        time::timeout(JOIN_PATIENCE, self.authenticator.joined())
            .await
            .ok()
            .context("the node has yet to join its cluster")?;
        let session = self.authenticator.session(identity, Routing::LeaderOnly)?;
        Ok(Arc::new(Client::new(session, peer.ip(), self.config.clone(), Account::new(self.memory.clone()))))
    }
}
