//! One client's connection: who it is, and which protocol it speaks, which its first byte tells.

use std::{io::Cursor, net::SocketAddr, sync::Arc, time::Duration};

use flotilla_base::{Error, ErrorKind};
use flotilla_broker::{ConnectionIdentity, Credential};
use flotilla_grpc::Socket;
use flotilla_host::{Instant, net::TcpStream};
use flotilla_metadata::access::Principal;
use flotilla_tls::{Arrival, Bearer, Details, NodeTls, Role};
use futures::FutureExt;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite},
    time,
};

use super::FrontEnds;

/// HTTP/2 opens with `PRI`. Kafka opens with a frame's length, which with this first byte would be over a gigabyte.
const HTTP2_FIRST_BYTE: u8 = b'P';
const HTTP2_PREFACE_BYTES: usize = 24;
const TLS_FIRST_BYTE: u8 = 0x16;
/// How long a connection outlasts its certificate, so that the answers on their way can say what has happened.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// A connection that says nothing must soon leave its spare place to the next.
const SPARE_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Connection {
    pub front: FrontEnds,
    pub grpc: flotilla_grpc::Server,
    pub listener: Arc<str>,
    pub from: SocketAddr,
    pub accepted: Instant,
    /// It has one of the places that are kept for the command line, which speaks gRPC.
    pub is_spare: bool,
}

/// Each of these gives `None` if the connection did not get through its handshakes.
impl Connection {
    pub async fn serve(self, connection: TcpStream) -> Option<()> {
        let Some(tls) = &self.front.tls else {
            let (input, output) = connection.into_split();
            return self.dispatch(input, output, &self.identity(None)).await;
        };
        match self.in_time(first_byte(&connection)).await? {
            // Boxed, so that a connection without TLS does not carry room for it.
            TLS_FIRST_BYTE => Box::pin(self.serve_securely(tls, connection)).await,
            first => {
                tls.log_refusal("client", self.from.ip(), "it does not speak TLS");
                let refusal = ErrorKind::Unauthenticated.with("this cluster needs TLS and a client certificate");
                if first == HTTP2_FIRST_BYTE { self.refuse(connection, refusal).await } else { None }
            }
        }
    }

    async fn serve_securely(&self, tls: &NodeTls, connection: TcpStream) -> Option<()> {
        let (authenticator, asked) = (&self.front.authenticator, self.front.authenticator.clone());
        let handshake = tls.accept(connection, move |certificate| asked.disowns(certificate));
        let Arrival { stream, verdict } = self.in_time(handshake).await?;
        let bearer = match verdict {
            Ok(bearer) => bearer,
            Err(refusal) => return self.refuse(stream, ErrorKind::Unauthenticated.with(refusal.to_string())).await,
        };
        let identity = self.identity(Some(&bearer));
        // The Kafka side waits for the node to start, and vets the client then.
        if let (Some(_), Err(refusal)) = (stream.get_ref().1.alpn_protocol(), authenticator.vet(&identity)) {
            return self.refuse(stream, refusal).await;
        }
        let dismissal = async {
            tokio::select! {
                () = authenticator.dismissal(&identity) => {}
                () = tls.invalidation(&bearer) => {}
            }
            time::sleep(LAST_WORDS).await;
            tracing::info!(target: "audit", from = %self.from, "closed a connection: {} has ended", bearer.details);
        };
        let (input, output) = io::split(stream);
        tokio::select! {
            served = self.dispatch(input, output, &identity) => served,
            () = dismissal => Some(()),
        }
    }

    async fn dispatch(
        &self,
        mut input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        identity: &ConnectionIdentity,
    ) -> Option<()> {
        let mut opening = vec![self.in_time(async { input.read_u8().await.ok() }).await?];
        if opening[0] != HTTP2_FIRST_BYTE {
            if self.is_spare {
                return None;
            }
            let input = Box::new(Cursor::new(opening).chain(input));
            self.front.kafka.clone().serve(input, Box::new(output), self.from, self.accepted, identity.clone()).await;
            return Some(());
        }
        // HTTP/2's own pings begin only when all of its preface has come.
        opening.resize(HTTP2_PREFACE_BYTES, 0);
        self.in_time(async { input.read_exact(&mut opening[1..]).await.ok() }).await?;
        // This also keeps out a stranger who came while the node was starting, and did not announce HTTP/2.
        self.front.authenticator.vet(identity).ok()?;
        let socket = Box::new(io::join(Cursor::new(opening).chain(input), output));
        self.grpc.clone().serve(socket, self.from.ip(), identity.clone()).await;
        Some(())
    }

    /// Tells a gRPC client why it cannot come in.
    async fn refuse(&self, stream: impl Socket + 'static, refusal: Error) -> Option<()> {
        self.in_time(flotilla_grpc::refuse(Box::new(stream), refusal).map(|()| None)).await
    }

    async fn in_time<T>(&self, step: impl Future<Output = Option<T>>) -> Option<T> {
        let limit = self.front.transport.handshake_timeout;
        let deadline = self.accepted + if self.is_spare { limit.min(SPARE_HANDSHAKE_TIMEOUT) } else { limit };
        self.front.closing.run_until_cancelled(time::timeout_at(deadline, step)).await?.ok()?
    }

    fn identity(&self, bearer: Option<&Bearer>) -> ConnectionIdentity {
        let credential =
            bearer.map_or(Credential::Known(Principal::Unchecked), |bearer| credential_of(&bearer.details));
        let chain = bearer.into_iter().flat_map(Bearer::chain).map(Into::into).collect();
        let end_ms = bearer.and_then(|bearer| bearer.details.set_end()).map(|end| end.0);
        let expires_ms = bearer.map(|bearer| bearer.details.expiry.0);
        ConnectionIdentity { credential, listener: self.listener.clone(), chain, end_ms, expires_ms }
    }
}

fn credential_of(Details { role, name, fingerprint, .. }: &Details) -> Credential {
    match role {
        Role::Admin => Credential::Known(Principal::Root(name.as_str().into())),
        Role::Node => Credential::Known(Principal::Node(name.as_str().into())),
        Role::User => Credential::Holder(fingerprint.clone()),
    }
}

/// Leaves the byte to be read again.
async fn first_byte(connection: &TcpStream) -> Option<u8> {
    let mut first = [0];
    (connection.peek(&mut first).await.ok()? == 1).then_some(first[0])
}
