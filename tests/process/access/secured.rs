//! A cluster with TLS, set up by the commands that an operator would type.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::transport::{Channel, Endpoint};

use crate::{
    harness::{Cli, Cluster, PATIENCE, eventually, flotilla},
    kafka::wire::Kafka,
};

/// The folder that `tls init` makes for the admin. A user's folder has the user's name.
pub const ADMIN: &str = "tls/admin";
pub const NODE: &str = "tls/node";

/// Its commands run in a folder of its own, so they name files by relative paths.
pub struct Secured {
    pub cluster: Cluster,
    folder: TempDir,
}

impl Secured {
    pub async fn start(founders: u32) -> Self {
        Self::plan(Cluster::plan(founders)).await.launch().await
    }

    /// Runs `tls init`. Nodes that start from now on have TLS.
    pub async fn plan(cluster: Cluster) -> Self {
        let secured = Self::without_files(cluster);
        secured.offline(&format!("tls init tls --host {}", secured.host())).run().await.success();
        secured
    }

    /// The test must fill [`NODE`] and [`ADMIN`].
    pub fn without_files(cluster: Cluster) -> Self {
        let folder = TempDir::with_prefix("flotilla-tls-").unwrap();
        Self { cluster, folder }.with_flags("")
    }

    /// Gives `serve` more flags, besides `--tls-dir`.
    pub fn with_flags(self, flags: &str) -> Self {
        let flags = format!("--tls-dir {} {flags}", self.path(NODE).display());
        Self { cluster: self.cluster.with_flags(&flags), folder: self.folder }
    }

    pub async fn launch(mut self) -> Self {
        self.cluster.ids().into_iter().for_each(|id| self.cluster.spawn(id));
        self.wait_healthy().await;
        self
    }

    pub async fn wait_healthy(&self) {
        for id in self.cluster.up() {
            self.admin(&format!("cluster status --wait 50s --bootstrap-server {}", self.cluster.address(id))).await;
        }
    }

    /// The IP address of all of its nodes.
    pub fn host(&self) -> String {
        self.cluster.address(1).ip().to_string()
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// A `flotilla` command that is told of no cluster.
    pub fn offline(&self, arguments: &str) -> Cli {
        flotilla(arguments).current_dir(&self.folder)
    }

    /// Another program. The arguments are split at spaces.
    pub fn tool(&self, program: &str, arguments: &str) -> Cli {
        Cli::new(program).args(arguments.split_whitespace()).current_dir(&self.folder)
    }

    /// A `flotilla` command with the credentials in a folder.
    pub fn cli(&self, who: &str, arguments: &str) -> Cli {
        self.cluster.cli(arguments).current_dir(&self.folder).env("FLOTILLA_CREDENTIALS", who)
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub async fn run(&self, who: &str, arguments: &str) -> String {
        self.cli(who, arguments).run().await.success()
    }

    pub async fn admin(&self, arguments: &str) -> String {
        self.run(ADMIN, arguments).await
    }

    /// Each grant is what follows `acl grant NAME`.
    pub async fn add_user(&self, name: &str, home: &str, grants: &[&str]) {
        self.admin(&format!("user create {name} --home {home} --out {name}")).await;
        for grant in grants {
            self.admin(&format!("acl grant {name} {grant}")).await;
        }
    }

    /// Waits until a node has logged a line with all of these.
    pub async fn logs(&self, node: u32, phrases: &[&str]) {
        let is_it = |line: &str| phrases.iter().all(|phrase| line.contains(phrase));
        eventually(&format!("node {node} logs {phrases:?}"), async || self.cluster.log(node).lines().any(is_it)).await;
    }

    /// Stock rustls. With nobody, it shows no certificate.
    pub fn dialler(&self, who: Option<&str>, address: SocketAddr) -> Dialler {
        let certificates = |path| CertificateDer::pem_file_iter(path).unwrap().map(Result::unwrap);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(self.path(NODE).join("ca.crt")));
        #[allow(deprecated, reason = "it is the provider that the nodes have")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let config = match who.map(|who| self.path(who).join(if who == NODE { "node" } else { "client" })) {
            Some(stem) => {
                let key = PrivateKeyDer::from_pem_file(stem.with_extension("key")).unwrap();
                builder.with_client_auth_cert(certificates(stem.with_extension("crt")).collect(), key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        Dialler { config, address }
    }

    /// In TLS 1.3 a client's handshake ends before its certificate is judged, so this succeeds for anybody.
    pub async fn kafka(&self, who: &str, node: u32) -> Kafka<TlsStream<TcpStream>> {
        Kafka { socket: self.dialler(Some(who), self.cluster.address(node)).dial().await.unwrap() }
    }

    pub fn channel(&self, who: &str, node: u32) -> Channel {
        self.dialler(Some(who), self.cluster.address(node)).channel()
    }
}

#[derive(Clone)]
pub struct Dialler {
    config: ClientConfig,
    address: SocketAddr,
}

impl Dialler {
    pub async fn dial(self) -> io::Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        TlsConnector::from(Arc::new(self.config)).connect(self.address.ip().into(), socket).await
    }

    /// It connects on first use.
    pub fn channel(mut self) -> Channel {
        self.config.alpn_protocols = vec![b"h2".into()];
        let endpoint = Endpoint::from_shared(format!("http://{}", self.address)).unwrap();
        endpoint.timeout(PATIENCE).connect_with_connector_lazy(self)
    }
}

impl tower_service::Service<http::Uri> for Dialler {
    type Response = TokioIo<TlsStream<TcpStream>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: http::Uri) -> Self::Future {
        let dialler = self.clone();
        Box::pin(async move { dialler.dial().await.map(TokioIo::new) })
    }
}
