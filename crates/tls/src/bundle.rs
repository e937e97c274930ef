//! What one end of a connection needs: its certificate and key, and the authorities that it trusts.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::{
    Authorities, Details, Result, error, pem,
    trust::PROVIDER,
    usable::{self, KEY_TYPES},
};

pub const CA_CERTIFICATE: &str = "ca.crt";
pub const CA_KEY: &str = "ca.key";
/// What the `.crt` and `.key` files of a folder are called.
pub const NODE_STEM: &str = "node";
pub const CLIENT_STEM: &str = "client";
/// As in a Kubernetes secret.
pub const SECRET_STEM: &str = "tls";

#[derive(Debug, PartialEq, Eq)]
pub struct Bundle {
    pub(crate) authorities: Authorities,
    /// Its own certificate, and then any that lead to an authority.
    pub(crate) chain: Vec<CertificateDer<'static>>,
    pub(crate) key: PrivateKeyDer<'static>,
    pub(crate) details: Details,
}

impl Bundle {
    pub(crate) fn new(
        authorities: Authorities,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self> {
        let details = usable::check(chain.first().ok_or_else(|| error!("the key has no certificate"))?)?;
        Ok(Self { authorities, chain, key, details })
    }

    /// `None` if the folder has a certificate by none of these names.
    pub(crate) fn read(folder: &Path, stems: &[&str]) -> Result<Option<Self>> {
        let file = |stem: &str, extension| -> PathBuf { folder.join(stem).with_extension(extension) };
        // One that cannot even be looked for is read, so that the error says why.
        let Some(stem) = stems.iter().find(|stem| file(stem, "crt").try_exists().unwrap_or(true)) else {
            return Ok(None);
        };
        let (chain, key) = (pem::read_certificates(&file(stem, "crt"))?, pem::read_key(&file(stem, "key"))?);
        Self::new(Authorities::read(&folder.join(CA_CERTIFICATE))?, chain, key).map(Some)
    }

    pub fn details(&self) -> &Details {
        &self.details
    }

    /// In PEM.
    pub fn certificate(&self) -> String {
        pem::encode_certificates(&self.chain)
    }

    pub(crate) fn signer(&self) -> Result<Arc<SingleCertAndKey>> {
        let details = &self.details;
        match CertifiedKey::from_der(self.chain.clone(), self.key.clone_key(), &PROVIDER) {
            Ok(key) => Ok(Arc::new(key.into())),
            Err(rustls::Error::InconsistentKeys(_)) => Err(error!("the key is not the one that belongs to {details}")),
            Err(cause) => Err(error!("the key of {details} cannot be used ({cause}): it must be {KEY_TYPES}")),
        }
    }
}
