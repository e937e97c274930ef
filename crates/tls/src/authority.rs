//! Making keys and certificates.

use std::{path::Path, time::Duration};

use flotilla_base::quoted;
use flotilla_host as host;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use rustls::pki_types::{CertificateDer, ServerName};
use time::OffsetDateTime;

use crate::{
    Authorities, Bundle, Details, Error, Result, Role, Staged,
    bundle::{CA_CERTIFICATE, CA_KEY},
    details::parse,
    error, pem,
    signing::CaKey,
    trust::Trust,
};

const DAY: Duration = Duration::from_secs(86_400);
const CA_LIFETIME: Duration = DAY.saturating_mul(3650);
const MAX_LIFETIME: Duration = DAY.saturating_mul(36_500);
/// A new certificate must work on a machine whose clock is behind.
pub(crate) const BACKDATING: Duration = Duration::from_secs(3600);
/// Every node answers to these, so that a command on its own machine can reach it.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// A CA, with its key.
pub struct Authority {
    /// All that are in its `ca.crt`. While one CA replaces another, there are two.
    trusted: Authorities,
    own: CertificateDer<'static>,
    issuer: Issuer<'static, CaKey>,
}

impl Authority {
    pub fn generate() -> Result<Self> {
        // A name of its own lets a client that trusts two clusters tell their CAs apart.
        let mut params = subject(&format!("Flotilla CA {:08x}", host::random::<u32>()), Role::User, CA_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.extended_key_usages.clear();
        let key = CaKey::new(KeyPair::generate()?.into())?;
        let own: CertificateDer = params.self_signed(&key)?.into();
        Ok(Self { trusted: Authorities(vec![own.clone()]), own, issuer: Issuer::new(params, key) })
    }

    /// Reads `ca.crt` and `ca.key`.
    pub fn open(folder: &Path) -> Result<Self> {
        let (key_file, name) = (folder.join(CA_KEY), folder.display());
        if !key_file.try_exists().unwrap_or(true) {
            return Err(error!("{name} has no {CA_KEY}: give the folder that `flotilla tls init` made"));
        }
        let key = CaKey::new(pem::read_key(&key_file)?)
            .map_err(|cause| error!("cannot sign with {}: {cause}", key_file.display()))?;
        let trusted = Authorities::read(&folder.join(CA_CERTIFICATE))?;
        let own = trusted.0.iter().find(|der| key.belongs_to(der)).cloned();
        let own = own.ok_or_else(|| error!("in {name}, {CA_KEY} is not the key of a CA in {CA_CERTIFICATE}"))?;
        if !parse(&own)?.is_ca() {
            return Err(error!("in {name}, {CA_CERTIFICATE} is not marked as a CA's, by basicConstraints=CA:TRUE"));
        }
        Details::of(&own)?.check_current().map_err(|cause| error!("the CA in {name} cannot sign: {cause}"))?;
        Ok(Self { issuer: Issuer::from_ca_cert_der(&own, key)?, trusted, own })
    }

    /// Prepares `ca.crt` and `ca.key`, in a folder that has neither.
    pub fn stage(&self, folder: &Path) -> Result<Staged> {
        if [CA_KEY, CA_CERTIFICATE].iter().any(|file| folder.join(file).exists()) {
            return Err(error!(
                "{} already has a CA: `flotilla tls issue-node` and `issue-admin` make more from it",
                folder.display()
            ));
        }
        let mut staged = Staged::new(folder)?;
        staged.add_secret(CA_KEY, pem::encode_key(&self.issuer.key().der))?;
        staged.add(CA_CERTIFICATE, pem::encode_certificates(&self.trusted.0))?;
        Ok(staged)
    }

    /// For a node that clients reach by these names or IP addresses. A name may start with `*.`.
    pub fn issue_node(&self, hosts: &[String], lifetime: Duration) -> Result<Bundle> {
        let mut params = subject(hosts.first().map_or("node", String::as_str), Role::Node, lifetime);
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        for host in hosts.iter().map(String::as_str).chain(LOOPBACK) {
            let name = alternative_name(host)?;
            if !params.subject_alt_names.contains(&name) {
                params.subject_alt_names.push(name);
            }
        }
        self.sign(params)
    }

    pub fn issue_admin(&self, name: &str, lifetime: Duration) -> Result<Bundle> {
        self.sign(subject(name, Role::Admin, lifetime))
    }

    fn sign(&self, mut params: CertificateParams) -> Result<Bundle> {
        let own = parse(&self.own)?;
        params.not_after = params.not_after.min(own.validity().not_after.to_datetime());
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let mut chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        // A client may trust only the root above an intermediate CA.
        chain.extend((own.subject() != own.issuer()).then(|| self.own.clone()));
        let checked = Trust::new(&self.trusted, Default::default())?.identify(&chain);
        checked.map_err(|cause| error!("what this CA signs here would not work ({cause}): sign with its own tools"))?;
        Bundle::new(self.trusted.clone(), chain, key.into())
    }
}

impl Bundle {
    /// A new key with a certificate that it signs itself. It opens nothing until a cluster lists it as a user's.
    pub fn for_user(name: &str, lifetime: Duration, authorities: Authorities) -> Result<Self> {
        let key = KeyPair::generate()?;
        Self::new(authorities, vec![subject(name, Role::User, lifetime).self_signed(&key)?.into()], key.into())
    }
}

fn subject(name: &str, role: Role, lifetime: Duration) -> CertificateParams {
    const MAX_NAME_CHARS: usize = 64;
    let (mut params, now) = (CertificateParams::default(), OffsetDateTime::from(host::system_time()));
    params.distinguished_name = DistinguishedName::new();
    if let Some(unit) = role.unit() {
        params.distinguished_name.push(DnType::OrganizationalUnitName, unit);
    }
    params.distinguished_name.push(DnType::CommonName, name.chars().take(MAX_NAME_CHARS).collect::<String>());
    (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime.min(MAX_LIFETIME));
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params
}

/// Whether a certificate can name it.
pub fn is_host(text: &str) -> bool {
    alternative_name(text).is_ok()
}

fn alternative_name(host: &str) -> Result<SanType> {
    match host.trim_matches(['[', ']']).parse::<std::net::IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Err(error!("nobody connects to {ip}: give the names that clients use")),
        Ok(ip) => Ok(SanType::IpAddress(ip)),
        Err(_) if ServerName::try_from(host.strip_prefix("*.").unwrap_or(host)).is_ok() => {
            Ok(SanType::DnsName(host.to_ascii_lowercase().try_into()?))
        }
        Err(_) => Err(error!("{} is not a host name or an IP address: give one without a port", quoted(host))),
    }
}

impl From<rcgen::Error> for Error {
    fn from(cause: rcgen::Error) -> Self {
        error!("cannot make a certificate: {cause}")
    }
}
