//! The CAs that a node or a client trusts.

use std::{path::Path, sync::Arc};

use rustls::{RootCertStore, pki_types::CertificateDer};

use crate::{Details, Result, error, pem};

/// The certificates of one or more CAs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Authorities(pub(crate) Vec<CertificateDer<'static>>);

impl Authorities {
    pub fn read(path: &Path) -> Result<Self> {
        pem::read_certificates(path).map(Self)
    }

    pub(crate) fn roots(&self) -> Result<Arc<RootCertStore>> {
        let mut roots = RootCertStore::empty();
        let adding = self.0.iter().try_for_each(|der| roots.add(der.clone()));
        adding.map(|()| roots.into()).map_err(|cause| error!("a CA's certificate cannot be used: {cause}"))
    }

    /// What to tell people, if the last of them has ended or will soon.
    pub(crate) fn warning(&self) -> Option<String> {
        Some(format!("the CA's certificate {}", self.last_to_expire()?.expiry.warning()?))
    }

    pub(crate) fn last_to_expire(&self) -> Option<Details> {
        self.0.iter().filter_map(|der| Details::of(der).ok()).max_by_key(|it| it.expiry)
    }
}
