//! A CA's private key.
//!
//! rcgen reads only PKCS#8, while cert-manager and older OpenSSL write PKCS#1 and SEC1. So rustls, which reads all three,
//! does the signing.

use rcgen::{PublicKeyData, SignatureAlgorithm, SigningKey};
use rustls::{
    SignatureScheme,
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::Signer,
};
use x509_parser::{prelude::FromDer, x509::SubjectPublicKeyInfo};

use crate::{Result, details::parse, error, trust::PROVIDER, usable::KEY_TYPES};

/// Each type of key signs with one of these.
static SCHEMES: [(SignatureScheme, &SignatureAlgorithm); 4] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
    (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
];

pub struct CaKey {
    pub der: PrivateKeyDer<'static>,
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public_key: Vec<u8>,
}

impl CaKey {
    pub fn new(der: PrivateKeyDer<'static>) -> Result<Self> {
        let load = || {
            let key = PROVIDER.key_provider.load_private_key(der.clone_key()).ok()?;
            let info = key.public_key()?;
            let public_key = SubjectPublicKeyInfo::from_der(&info).ok()?.1.subject_public_key.data.to_vec();
            let (signer, algorithm) =
                SCHEMES.iter().find_map(|&(scheme, algorithm)| Some((key.choose_scheme(&[scheme])?, algorithm)))?;
            Some(Self { der: der.clone_key(), signer, algorithm, public_key })
        };
        load().ok_or_else(|| error!("the key must be {KEY_TYPES}"))
    }

    pub fn belongs_to(&self, certificate: &CertificateDer<'_>) -> bool {
        parse(certificate).is_ok_and(|it| *it.public_key().subject_public_key.data == *self.public_key)
    }
}

impl PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public_key
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
