//! Dialling by TLS.

use std::{
    io,
    sync::Arc,
    task::{Context, Poll},
};

use flotilla_base::Address;
use flotilla_host::{self as host, net::TcpStream};
use futures::future::BoxFuture;
use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig,
    client::{Resumption, danger::ServerCertVerifier},
    pki_types::ServerName,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower_service::Service;

use crate::{
    Bundle, Result, error,
    trust::{PROVIDER, explain},
};

/// For tonic's `connect_with_connector`. It dials one address, with whichever certificate is current.
#[derive(Clone)]
pub struct Connector {
    address: Address,
    /// It may read files.
    config: Arc<dyn Fn() -> Arc<ClientConfig> + Send + Sync>,
}

pub fn client_config(bundle: &Bundle, verifier: Arc<dyn ServerCertVerifier>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = builder.with_client_cert_resolver(bundle.signer()?);
    config.resumption = Resumption::disabled();
    Ok(config)
}

impl Connector {
    pub(crate) fn new(address: &Address, config: impl Fn() -> Arc<ClientConfig> + Send + Sync + 'static) -> Self {
        Self { address: address.clone(), config: Arc::new(config) }
    }

    pub(crate) async fn connect(self) -> io::Result<TlsStream<TcpStream>> {
        let Self { address, config } = self;
        let socket = host::net::connect(&address).await?;
        let name = ServerName::try_from(address.host).map_err(io::Error::other)?;
        let config = host::blocking(move || config()).await;
        TlsConnector::from(config).connect(name, socket).await.map_err(|failure| {
            let hung_up = || error!("it hung up in the TLS handshake, as a node without --tls-dir does");
            io::Error::other(explain(&failure).unwrap_or_else(hung_up))
        })
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TlsStream<TcpStream>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { connector.connect().await.map(TokioIo::new) })
    }
}
