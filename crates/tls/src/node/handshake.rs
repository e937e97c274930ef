//! Letting clients and peers in.

use std::{fmt::Display, io, net::IpAddr, sync::Arc, time::Duration};

use flotilla_base::Fingerprint;
use flotilla_host::net::TcpStream;
use futures::{Stream, StreamExt, future};
use rustls::{
    ServerConfig,
    pki_types::CertificateDer,
    server::{Acceptor, NoServerSessionStorage},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, sink},
    time::timeout,
};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};
use tonic::transport::server::Connected;

use super::{NodeTls, nodes_only};
use crate::{
    Details, Result, Role, error,
    peer_stream::PeerStream,
    trust::{Check, PROVIDER, explain},
};

/// Its name in ALPN.
pub const HTTP2: &[u8] = b"h2";
const PEER_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PEER_HANDSHAKES: usize = 1024;
/// Closing a socket with unread bytes resets it, which can destroy the alert that says why.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 64 << 10;
/// Timers stand still while a machine sleeps, and certificates do not.
const RECHECK_INTERVAL: Duration = Duration::from_secs(3600);

/// A client that has been through its handshake.
pub struct Arrival {
    pub stream: TlsStream<TcpStream>,
    /// A gRPC client gets this far with a certificate that is refused, because it can be told why. It must get no further.
    pub verdict: Result<Bearer>,
}

/// One who has proved that a certificate is theirs.
pub struct Bearer {
    pub details: Details,
    chain: Vec<CertificateDer<'static>>,
}

impl Bearer {
    /// In DER.
    pub fn chain(&self) -> impl Iterator<Item = Vec<u8>> {
        self.chain.iter().map(|certificate| certificate.to_vec())
    }
}

impl NodeTls {
    /// `is_stranger` says whether a certificate that claims no role is known to be no user's. A refusal is logged.
    pub async fn accept(
        &self,
        socket: TcpStream,
        is_stranger: impl Fn(&Fingerprint) -> bool + Clone + Send + Sync + 'static,
    ) -> Option<Arrival> {
        let (from, trust) = (ip_of(&socket)?, self.loaded().trust.clone());
        let judge = move |chain: &[CertificateDer<'_>]| match trust.identify(chain)? {
            it if it.role == Role::User && is_stranger(&it.fingerprint) => {
                Err(error!("{it} has been revoked, or is not one of this cluster's"))
            }
            details => Ok(details),
        };
        let early = judge.clone();
        let check = |speaks_http2| Check::that(move |chain| if speaks_http2 { Ok(()) } else { early(chain).map(drop) });
        let stream = self.handshake(socket, "client", check).await?;
        let chain = stream.get_ref().1.peer_certificates()?.to_vec();
        let verdict = judge(&chain).map(|details| Bearer { details, chain });
        match verdict.as_ref().map(|bearer| bearer.details.warning()) {
            Err(refusal) => self.log_refusal("client", from, refusal),
            Ok(Some(warning)) if self.warnings.allows(&warning) => tracing::warn!(%from, "{warning}, and is in use"),
            Ok(_) => {}
        }
        Some(Arrival { stream, verdict })
    }

    /// Ready when the certificate has expired, or the node's files have turned against it.
    pub async fn invalidation(&self, bearer: &Bearer) {
        let mut current = self.current.subscribe();
        while current.borrow_and_update().trust.identify(&bearer.chain).is_ok() {
            let _ = timeout(bearer.details.expiry.left().min(RECHECK_INTERVAL), current.changed()).await;
        }
    }

    /// Whether a [`Bearer::chain`] would get through a handshake now.
    pub fn still_trusts(&self, chain: &[impl AsRef<[u8]>]) -> bool {
        let chain: Vec<_> = chain.iter().map(|der| CertificateDer::from(der.as_ref())).collect();
        !chain.is_empty() && self.loaded().trust.identify(&chain).is_ok()
    }

    /// For the console, where a login stands in for the client's certificate.
    pub async fn accept_browser(&self, socket: TcpStream) -> Option<TlsStream<TcpStream>> {
        let builder =
            ServerConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions().ok()?;
        let config = builder.with_no_client_auth().with_cert_resolver(self.loaded().signer.clone());
        tokio_rustls::TlsAcceptor::from(Arc::new(config)).accept(socket).await.ok()
    }

    /// The connections that come from nodes.
    pub fn peers_among(
        self,
        incoming: impl Stream<Item = io::Result<TcpStream>>,
    ) -> impl Stream<Item = io::Result<impl AsyncRead + AsyncWrite + Connected<ConnectInfo = ()> + Unpin + Send>> {
        let admit = move |socket: io::Result<TcpStream>| {
            let tls = self.clone();
            async move {
                let check = nodes_only(tls.loaded().trust.clone());
                let handshake = timeout(PEER_HANDSHAKE_TIMEOUT, tls.handshake(socket?, "peer", |_| check));
                Ok(handshake.await.ok().flatten().map(PeerStream))
            }
        };
        incoming.map(admit).buffer_unordered(MAX_PEER_HANDSHAKES).filter_map(|it| future::ready(it.transpose()))
    }

    /// Logs that a `client` or a `peer` was turned away.
    pub fn log_refusal(&self, kind: &str, from: IpAddr, cause: impl Display) {
        let line = format!("refused a {kind} from {from}: {cause}");
        if self.refusals.allows(&line) {
            tracing::warn!(target: "audit", "{line}");
        }
    }

    /// `check` is told whether the other end offers HTTP/2.
    async fn handshake(
        &self,
        socket: TcpStream,
        kind: &str,
        check: impl FnOnce(bool) -> Arc<Check>,
    ) -> Option<TlsStream<TcpStream>> {
        let from = ip_of(&socket)?;
        let log = |failure: &io::Error| explain(failure).into_iter().for_each(|it| self.log_refusal(kind, from, it));
        let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await.inspect_err(log).ok()?;
        let speaks_http2 = start.client_hello().alpn().into_iter().flatten().any(|protocol| protocol == HTTP2);
        let builder =
            ServerConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions().ok()?;
        let signer = self.loaded().signer.clone();
        let mut config = builder.with_client_cert_verifier(check(speaks_http2)).with_cert_resolver(signer);
        config.alpn_protocols.extend(speaks_http2.then(|| HTTP2.to_vec()));
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        match start.into_stream(config.into()).into_fallible().await {
            Ok(stream) => Some(stream),
            Err((failure, mut socket)) => {
                log(&failure);
                socket.shutdown().await.ok()?;
                let _ = timeout(LINGER, copy(&mut socket.take(LINGER_BYTES), &mut sink())).await;
                None
            }
        }
    }
}

fn ip_of(socket: &TcpStream) -> Option<IpAddr> {
    Some(socket.peer_addr().ok()?.ip().to_canonical())
}
