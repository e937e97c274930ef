//! A client's side.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use flotilla_base::Address;
use parking_lot::Mutex;
use rustls::{ClientConfig, client::WebPkiServerVerifier};

use crate::{
    Authorities, Bundle, Connector, Details, Result, Store,
    bundle::{CLIENT_STEM, NODE_STEM, SECRET_STEM},
    connector::client_config,
    error,
    node::HTTP2,
    stores,
    trust::PROVIDER,
};

/// A client's certificate and key, and the CA that it expects of the nodes.
#[derive(Clone)]
pub struct Credentials {
    folder: Option<PathBuf>,
    latest: Arc<Mutex<Loaded>>,
}

struct Loaded {
    bundle: Bundle,
    config: Arc<ClientConfig>,
}

impl Credentials {
    /// Reads `ca.crt`, `client.crt` and `client.key`. Each new connection reads them again, and so follows a renewal.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        Ok(Self { latest: Arc::new(Loaded::read(folder)?.into()), folder: std::path::absolute(folder).ok() })
    }

    /// Reads the PKCS#12 stores of a Java client, once.
    pub fn from_stores(keys: &Store, trusted: &Store) -> Result<Self> {
        Ok(Self { latest: Arc::new(Loaded::new(stores::read(keys, trusted)?)?.into()), folder: None })
    }

    pub fn details(&self) -> Details {
        self.latest.lock().bundle.details.clone()
    }

    pub fn authorities(&self) -> Authorities {
        self.latest.lock().bundle.authorities.clone()
    }

    /// For a gRPC channel to one node.
    pub fn connector(&self, address: &Address) -> Connector {
        let credentials = self.clone();
        Connector::new(address, move || credentials.config())
    }

    fn config(&self) -> Arc<ClientConfig> {
        // A folder that is halfway through a renewal cannot be read, and the files from before still work.
        if let Some(Ok(newer)) = self.folder.as_deref().map(Loaded::read) {
            *self.latest.lock() = newer;
        }
        self.latest.lock().config.clone()
    }
}

impl Loaded {
    fn read(folder: &Path) -> Result<Self> {
        let name = folder.display();
        let bundle = Bundle::read(folder, &[CLIENT_STEM, SECRET_STEM, NODE_STEM])?.ok_or_else(|| {
            error!("{name} has no client.crt: give a folder from `flotilla user create`, or DIR/admin from `flotilla tls init`")
        })?;
        Self::new(bundle).map_err(|cause| error!("cannot use {name}: {cause}"))
    }

    fn new(bundle: Bundle) -> Result<Self> {
        let verifier = WebPkiServerVerifier::builder_with_provider(bundle.authorities.roots()?, PROVIDER.clone());
        let verifier = verifier.build().map_err(|cause| error!("the CA cannot be used: {cause}"))?;
        let mut config = client_config(&bundle, verifier)?;
        config.alpn_protocols = vec![HTTP2.into()];
        Ok(Self { bundle, config: config.into() })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credentials").field(&self.details().name).finish()
    }
}
