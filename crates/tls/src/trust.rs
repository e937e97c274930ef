//! Judging the certificate at the other end.

use std::{
    collections::BTreeSet,
    fmt, io,
    sync::{Arc, LazyLock},
};

use flotilla_base::Fingerprint;
use flotilla_host as host;
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, OtherError, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use crate::{Authorities, Details, Error, Result, Role, error, usable::KEY_TYPES};

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build than aws-lc")]
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| crypto::ring::default_provider().into());

/// Whom a node believes.
#[derive(Debug)]
pub struct Trust {
    authorities: Arc<dyn ClientCertVerifier>,
    revoked: BTreeSet<Fingerprint>,
}

impl Trust {
    pub fn new(authorities: &Authorities, revoked: BTreeSet<Fingerprint>) -> Result<Self> {
        let verifier = WebPkiClientVerifier::builder_with_provider(authorities.roots()?, PROVIDER.clone()).build();
        Ok(Self { authorities: verifier.map_err(|cause| error!("the CA cannot be used: {cause}"))?, revoked })
    }

    /// The role in the result is a true one. Whether a [`Role::User`] is one of the cluster's is for the caller to find.
    pub fn identify(&self, chain: &[CertificateDer<'_>]) -> Result<Details> {
        let (own, intermediates) = chain.split_first().ok_or_else(|| error!("it has no certificate"))?;
        let details = Details::of(own)?;
        details.check_current()?;
        if self.revoked.contains(&details.key) {
            return Err(error!("{details} has been revoked"));
        }
        if details.role == Role::User {
            return Ok(details);
        }
        match self.authorities.verify_client_cert(own, intermediates, UnixTime::since_unix_epoch(host::since_epoch())) {
            Ok(_) => Ok(details),
            Err(rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            )) => Err(error!("{details} is not from this cluster's CA")),
            Err(cause) => Err(error!("{details} cannot be used: {}", Error::from(cause))),
        }
    }

    pub fn identify_node(&self, chain: &[CertificateDer<'_>]) -> Result<Details> {
        match self.identify(chain)? {
            details if details.role == Role::Node => Ok(details),
            details => Err(error!("{details} is not a node's, which has OU=flotilla-node")),
        }
    }
}

/// Puts a rule about certificates into a handshake. Whatever the rule, the other end must prove that it has the key.
pub struct Check(Box<Rule>);

type Rule = dyn Fn(&[CertificateDer<'_>]) -> Result<()> + Send + Sync;
type Verdict<T> = Result<T, rustls::Error>;

impl Check {
    pub fn that(rule: impl Fn(&[CertificateDer<'_>]) -> Result<()> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self(Box::new(rule)))
    }

    fn apply(&self, own: &CertificateDer<'_>, rest: &[CertificateDer<'_>]) -> Verdict<()> {
        let chain: Vec<_> = [own.as_ref()].into_iter().chain(rest.iter().map(AsRef::as_ref)).map(Into::into).collect();
        (self.0)(&chain).map_err(|refusal| CertificateError::Other(OtherError(Arc::new(refusal))).into())
    }
}

/// The methods that both kinds of verifier have.
macro_rules! proof_of_key {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            crypto::verify_tls12_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            crypto::verify_tls13_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ClientCertVerifier for Check {
    /// Java and Go hold back a certificate whose issuer is not among the hints, unless there are none.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.apply(own, rest).map(|()| ClientCertVerified::assertion())
    }

    proof_of_key!();
}

impl ServerCertVerifier for Check {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        self.apply(own, rest).map(|()| ServerCertVerified::assertion())
    }

    proof_of_key!();
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check")
    }
}

impl From<rustls::Error> for Error {
    fn from(cause: rustls::Error) -> Self {
        use CertificateError::{
            BadSignature, InvalidPurposeContext, NotValidForNameContext, Other, UnknownIssuer,
            UnsupportedSignatureAlgorithmContext, UnsupportedSignatureAlgorithmForPublicKeyContext,
        };
        match cause {
            rustls::Error::InvalidCertificate(Other(OtherError(refusal))) => {
                error!("{}", in_words(&refusal.to_string()))
            }
            rustls::Error::InvalidCertificate(InvalidPurposeContext { required, .. }) => {
                error!("its extended key usage leaves out {required}")
            }
            rustls::Error::InvalidCertificate(
                UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
            ) => error!("its CA must sign with SHA-256 or better, not SHA-1, and with a key that is {KEY_TYPES}"),
            rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
                error!("its certificate is not from the CA in ca.crt: these credentials may be another cluster's")
            }
            rustls::Error::InvalidCertificate(NotValidForNameContext { expected, .. }) => error!(
                "its certificate does not name {0}: use a name that it has, or give it one from \
                 `flotilla tls issue-node --host {0}`",
                expected.to_str()
            ),
            rustls::Error::NoCertificatesPresented => error!("it has no certificate"),
            rustls::Error::InvalidMessage(_) => error!("it does not speak TLS"),
            cause => error!("{cause}"),
        }
    }
}

/// rustls passes some of webpki's refusals on by their bare names.
fn in_words(refusal: &str) -> &str {
    match refusal {
        "UnsupportedCertVersion" => "a certificate of its chain is older than X.509 version 3",
        "UnsupportedCriticalExtension" => "it has an extension that is marked critical, and that TLS does not know",
        "EndEntityUsedAsCa" => "its issuer is not marked as a CA, by basicConstraints=CA:TRUE",
        "PathLenConstraintViolated" => "its chain is longer than the pathlen of one of its CAs allows",
        "NameConstraintViolation" => "it has a name that its CA's name constraints forbid",
        other => other,
    }
}

/// Why a handshake failed. `None` if the other end just went away.
pub fn explain(failure: &io::Error) -> Option<Error> {
    Some(failure.get_ref()?.downcast_ref::<rustls::Error>()?.clone().into())
}
