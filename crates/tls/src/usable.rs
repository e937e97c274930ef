//! Whether a certificate can serve in a handshake at all.
//!
//! It is asked when the certificate is given. A handshake would find out much later, and tell the client only that it failed.

use rustls::{pki_types::CertificateDer, server::ParsedCertificate};
use x509_parser::{
    oid_registry::{
        OID_EC_P256, OID_KEY_TYPE_EC_PUBLIC_KEY, OID_NIST_EC_P384, OID_PKCS1_RSAENCRYPTION, OID_SIG_ED25519,
    },
    prelude::X509Version,
    public_key::PublicKey,
    x509::SubjectPublicKeyInfo,
};

use crate::{Details, Error, Result, Role, details::parse, error, pem};

pub const KEY_TYPES: &str = "RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519";
/// The widest that ring verifies. It signs only with those of [`KEY_TYPES`], which matters where Flotilla holds the key.
const RSA_BITS: std::ops::RangeInclusive<usize> = 2048..=8192;

pub fn check(der: &CertificateDer<'_>) -> Result<Details> {
    let (details, certificate) = (Details::of(der)?, parse(der)?);
    let refuse = |why: String| Err(error!("{details} cannot be used for TLS: {why}"));
    if certificate.version() != X509Version::V3 {
        return refuse(format!(
            "it is an X.509 version {} certificate, and version 3 is needed. Have it issued again with an extension, \
             as `openssl x509 -req` does with an -extfile that says extendedKeyUsage=clientAuth",
            certificate.version().0.saturating_add(1)
        ));
    }
    if let Some(kind) = unsupported_type(certificate.public_key()) {
        return refuse(format!("its key is {kind}, and must be {KEY_TYPES}"));
    }
    // Nobody vouches for a user's certificate, so its constraints do not matter.
    if certificate.is_ca() && details.role != Role::User {
        return refuse("it is marked as a CA's. Have it issued again with basicConstraints=CA:FALSE".to_owned());
    }
    match ParsedCertificate::try_from(der) {
        Ok(_) => Ok(details),
        Err(cause) => refuse(Error::from(cause).0),
    }
}

fn unsupported_type(key: &SubjectPublicKeyInfo<'_>) -> Option<String> {
    let algorithm = &key.algorithm.algorithm;
    let curve = key.algorithm.parameters.as_ref().and_then(|it| it.as_oid().ok());
    match key.parsed() {
        Ok(PublicKey::RSA(rsa)) if *algorithm == OID_PKCS1_RSAENCRYPTION => {
            let bits = 8 * rsa.modulus.iter().skip_while(|byte| **byte == 0).count();
            (!RSA_BITS.contains(&bits)).then(|| format!("RSA of {bits} bits"))
        }
        _ if *algorithm == OID_KEY_TYPE_EC_PUBLIC_KEY => match curve {
            Some(curve) if [OID_EC_P256, OID_NIST_EC_P384].contains(&curve) => None,
            Some(curve) => Some(format!("on another elliptic curve ({curve})")),
            None => Some("on an elliptic curve that it does not name".to_owned()),
        },
        _ => (*algorithm != OID_SIG_ED25519).then(|| format!("of another type ({algorithm})")),
    }
}

impl Details {
    /// Reads a certificate in PEM that is to be a user's, and refuses one that could not serve as that.
    pub fn for_user(text: &str) -> Result<Self> {
        let der = pem::certificates(text).map_err(|cause| error!("the certificate cannot be used: {cause}"))?.remove(0);
        let details = check(&der)?;
        if details.role != Role::User {
            return Err(error!("{details} cannot be a user's: give one without that organizational unit"));
        }
        details.check_unexpired().map(|()| details)
    }
}
