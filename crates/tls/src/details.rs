//! What a certificate says about itself. None of it is to be believed until the certificate has been checked.

use std::{fmt, time::Duration};

use flotilla_base::Fingerprint;
use flotilla_host::now_ms;
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use time::OffsetDateTime;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::{Result, error};

/// How long before its end a certificate is warned about.
const NOTICE: Duration = Duration::from_secs(30 * 86_400);
/// How long before its end a certificate keeps its cluster from being called healthy, at most.
const LAST_NOTICE: Duration = Duration::from_secs(14 * 86_400);
const MAX_NAME_CHARS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Node,
    Admin,
    /// It claims nothing.
    User,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Details {
    /// The common name, as one word that is safe to log.
    pub name: String,
    pub role: Role,
    pub fingerprint: Fingerprint,
    pub expiry: Expiry,
    /// Revocation goes by this, because anyone can give an ECDSA certificate another valid signature, and so fingerprint.
    pub(crate) key: Fingerprint,
    pub(crate) starts_ms: i64,
}

/// When a certificate ends, in milliseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expiry(pub i64);

impl Role {
    /// The organizational unit that claims it.
    pub(crate) fn unit(self) -> Option<&'static str> {
        match self {
            Self::Node => Some("flotilla-node"),
            Self::Admin => Some("flotilla-admin"),
            Self::User => None,
        }
    }
}

impl Details {
    pub(crate) fn of(der: &CertificateDer<'_>) -> Result<Self> {
        let certificate = parse(der)?;
        let (subject, validity) = (certificate.subject(), certificate.validity());
        let name = subject.iter_common_name().find_map(|it| it.as_str().ok()).unwrap_or("unnamed");
        let is_claimed = |role: &Role| {
            subject.iter_organizational_unit().filter_map(|it| it.as_str().ok()).any(|it| Some(it) == role.unit())
        };
        Ok(Self {
            name: name.chars().take(MAX_NAME_CHARS).map(|c| if c.is_ascii_graphic() { c } else { '_' }).collect(),
            role: [Role::Node, Role::Admin].into_iter().find(is_claimed).unwrap_or(Role::User),
            fingerprint: Fingerprint::from_digest(digest(&SHA256, der).as_ref()),
            key: Fingerprint::from_digest(digest(&SHA256, certificate.public_key().raw).as_ref()),
            expiry: Expiry(validity.not_after.timestamp().saturating_mul(1000)),
            starts_ms: validity.not_before.timestamp().saturating_mul(1000),
        })
    }

    /// What `revoked.crt` would know a certificate in DER by.
    pub fn key_of(der: &[u8]) -> Option<Fingerprint> {
        Self::of(&der.into()).ok().map(|it| it.key)
    }

    pub(crate) fn check_current(&self) -> Result<()> {
        if now_ms() < self.starts_ms {
            return Err(error!("{self} is not valid yet, {}: check the clocks", by_this_clock()));
        }
        self.check_unexpired()
    }

    pub(crate) fn check_unexpired(&self) -> Result<()> {
        if self.expiry.left().is_zero() {
            Err(error!("{self} expired at {}, {}", self.expiry, by_this_clock()))
        } else {
            Ok(())
        }
    }

    /// Whether it is so near its end that no automatic renewal can be expected. Those come with a third of its life left.
    pub(crate) fn is_overdue(&self) -> bool {
        let lifetime = Duration::from_millis(self.expiry.0.saturating_sub(self.starts_ms).try_into().unwrap_or(0));
        self.expiry.left() <= LAST_NOTICE.min(lifetime / 5)
    }

    /// What to tell people, if it has ended or will soon.
    pub fn warning(&self) -> Option<String> {
        self.expiry.warning().map(|warning| format!("{self} {warning}"))
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.role {
            Role::Node => "node certificate",
            Role::Admin => "admin certificate",
            Role::User => "certificate",
        };
        write!(f, "the {kind} {:?}", self.name)
    }
}

impl Expiry {
    pub fn left(self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(now_ms()).try_into().unwrap_or(0))
    }

    /// `expires soon, at TIME` or `expired at TIME`, unless it is far off.
    pub fn warning(self) -> Option<String> {
        match self.left() {
            Duration::ZERO => Some(format!("expired at {self}")),
            left => (left < NOTICE).then(|| format!("expires soon, at {self}")),
        }
    }
}

/// As in RFC 3339.
impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = OffsetDateTime::from_unix_timestamp(self.0 / 1000).unwrap_or(OffsetDateTime::UNIX_EPOCH);
        write!(f, "{}T{:02}:{:02}:{:02}Z", time.date(), time.hour(), time.minute(), time.second())
    }
}

/// A date that is refused may be right, and the clock wrong.
fn by_this_clock() -> String {
    format!("by a clock that says {}", Expiry(now_ms()))
}

pub fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>> {
    let parsed = X509Certificate::from_der(der).map_err(|cause| error!("a certificate is malformed: {cause}"))?;
    Ok(parsed.1)
}
