//! A node's side: its folder, which it keeps reading, and the handshakes of its ports.

mod handshake;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use flotilla_base::{Address, Fingerprint};
use flotilla_host as host;
use rustls::{
    ClientConfig,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{ServerName, UnixTime},
    server::ParsedCertificate,
    sign::SingleCertAndKey,
};
use tokio::sync::watch;

pub use self::handshake::{Arrival, Bearer, HTTP2};
use crate::{
    Bundle, Connector, Details, Error, Result, Role,
    bundle::{NODE_STEM, SECRET_STEM},
    connector::client_config,
    error,
    log_limiter::LogLimiter,
    pem,
    trust::{Check, PROVIDER, Trust},
};

/// The certificates that the node refuses, although the CA has signed them.
const REVOKED: &str = "revoked.crt";
const REFUSAL_PERIOD: Duration = Duration::from_secs(10);
const WARNING_PERIOD: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct NodeTls {
    folder: PathBuf,
    current: watch::Sender<Arc<Loaded>>,
    refusals: Arc<LogLimiter>,
    warnings: Arc<LogLimiter>,
    is_folder_unusable: Arc<AtomicBool>,
}

#[derive(PartialEq)]
struct Files {
    bundle: Bundle,
    revoked: BTreeSet<Fingerprint>,
    /// The names in those of them that are admins'.
    revoked_admins: BTreeSet<String>,
}

struct Loaded {
    files: Files,
    signer: Arc<SingleCertAndKey>,
    trust: Arc<Trust>,
    for_dialling: Arc<ClientConfig>,
}

impl NodeTls {
    /// Reads `ca.crt`, `node.crt` and `node.key`, and refuses what no peer or client would accept.
    pub fn load(folder: &Path) -> Result<Self> {
        Ok(Self {
            current: watch::Sender::new(Loaded::new(Files::read(folder)?, folder)?),
            folder: folder.to_owned(),
            refusals: LogLimiter::new(REFUSAL_PERIOD).into(),
            warnings: LogLimiter::new(WARNING_PERIOD).into(),
            is_folder_unusable: Arc::default(),
        })
    }

    /// Reads the folder again, and says whether it had changed. After an error, the files from before stay in use.
    pub fn reload(&self) -> Result<bool> {
        let files = Files::read(&self.folder)?;
        let has_changed = files != self.loaded().files;
        if has_changed {
            self.current.send_replace(Loaded::new(files, &self.folder)?);
        }
        Ok(has_changed)
    }

    pub fn details(&self) -> Details {
        self.loaded().files.bundle.details.clone()
    }

    pub fn authorities(&self) -> crate::Authorities {
        self.loaded().files.bundle.authorities.clone()
    }

    /// What will stop working, or does not work for clients who are sent to these hosts.
    pub fn warnings(&self, hosts: &[String]) -> Vec<String> {
        let bundle = &self.loaded().files.bundle;
        let renew =
            |warning| format!("{warning}: put one from `flotilla tls issue-node` into {}", self.folder.display());
        let is_named = |host: &str| {
            let pair = ParsedCertificate::try_from(&bundle.chain[0]).ok().zip(ServerName::try_from(host).ok());
            pair.is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok())
        };
        let unnamed = hosts.iter().filter(|host| !is_named(host));
        let unnamed = unnamed.map(|host| format!("{} does not name {host}, so clients will refuse it", bundle.details));
        unnamed.chain(bundle.details.warning()).map(renew).chain(bundle.authorities.warning()).collect()
    }

    /// Whoever reloads the folder says whether its failures have lasted longer than a renewal takes.
    pub fn set_folder_unusable(&self, is_unusable: bool) {
        self.is_folder_unusable.store(is_unusable, Ordering::Relaxed);
    }

    /// What somebody must mend now, each with how. Every user may be told, so no path is named.
    pub fn concerns(&self) -> Vec<String> {
        let Bundle { details, authorities, .. } = &self.loaded().files.bundle;
        let cures = [
            (Some(details.clone()), "renew it with `flotilla tls issue-node`"),
            (authorities.last_to_expire(), "replace the CA"),
        ];
        let overdue = |(details, cure): (Option<Details>, _)| {
            Some(format!("{}: {cure}", details.filter(Details::is_overdue)?.warning()?))
        };
        let unusable = self.is_folder_unusable.load(Ordering::Relaxed).then(|| {
            "the files in --tls-dir cannot be used, so no renewal or revocation there is in force and the node could \
             not start again: its log has the cause"
                .to_owned()
        });
        cures.into_iter().filter_map(overdue).chain(unusable).collect()
    }

    pub fn has_revoked_key(&self, key: &Fingerprint) -> bool {
        self.loaded().files.revoked.contains(key)
    }

    /// Whether any admin certificate with this name is revoked.
    pub fn has_revoked_admin(&self, name: &str) -> bool {
        self.loaded().files.revoked_admins.contains(name)
    }

    /// For a gRPC channel to a peer.
    pub fn connector(&self, address: &Address) -> Connector {
        let tls = self.clone();
        Connector::new(address, move || tls.loaded().for_dialling.clone())
    }

    fn loaded(&self) -> Arc<Loaded> {
        self.current.borrow().clone()
    }
}

impl Files {
    fn read(folder: &Path) -> Result<Self> {
        let bundle = Bundle::read(folder, &[NODE_STEM, SECRET_STEM])?.ok_or_else(|| {
            error!("{} has no node.crt: give DIR/node from `flotilla tls init DIR`", folder.display())
        })?;
        let list = folder.join(REVOKED);
        let is_empty = list.metadata().map_or_else(|_| !list.is_symlink(), |file| file.len() == 0);
        let revoked = if is_empty { Vec::new() } else { pem::read_certificates(&list)? };
        let revoked = revoked.iter().map(Details::of).collect::<Result<Vec<_>>>()?;
        let revoked_admins = revoked.iter().filter(|it| it.role == Role::Admin).map(|it| it.name.clone()).collect();
        Ok(Self { bundle, revoked: revoked.into_iter().map(|it| it.key).collect(), revoked_admins })
    }
}

impl Loaded {
    fn new(files: Files, folder: &Path) -> Result<Arc<Self>> {
        let advice = "`flotilla tls issue-node` makes a folder that works";
        Self::checked(files).map(Arc::new).map_err(|cause| error!("cannot use {}: {cause}; {advice}", folder.display()))
    }

    fn checked(files: Files) -> Result<Self> {
        let Bundle { authorities, chain, details, .. } = &files.bundle;
        let (signer, trust) = (files.bundle.signer()?, Arc::new(Trust::new(authorities, files.revoked.clone())?));
        trust.identify_node(chain)?;
        let (own, roots) = (ParsedCertificate::try_from(&chain[0])?, authorities.roots()?);
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(
            &own,
            &roots,
            &chain[1..],
            UnixTime::since_unix_epoch(host::since_epoch()),
            algorithms,
        )
        .map_err(|cause| error!("{details} cannot be a server's: {}", Error::from(cause)))?;
        let for_dialling = client_config(&files.bundle, nodes_only(trust.clone()))?.into();
        Ok(Self { files, signer, trust, for_dialling })
    }
}

/// Host names are not checked between nodes. Any node may call any other, so that would keep nobody out.
fn nodes_only(trust: Arc<Trust>) -> Arc<Check> {
    Check::that(move |chain| trust.identify_node(chain).map(drop))
}
