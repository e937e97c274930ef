//! Why a node did not start, or did not go on.

use std::io;

use flotilla_base::Address;
use flotilla_broker::{Failure, TooFewFiles};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The messages name the flags of `flotilla serve`, which are the fields of the config.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A port would be open beyond this machine without TLS.
    #[error("{0}")]
    Exposed(String),
    #[error("--tls-dir")]
    Certificates(#[source] flotilla_tls::Error),
    #[error(transparent)]
    TooFewFiles(#[from] TooFewFiles),
    #[error("cannot listen on {address}: the port is in use; stop what is using it, or change {flag}")]
    PortInUse { address: Address, flag: &'static str },
    #[error("cannot listen on {address}: {cause}; check {flag}")]
    CannotListen { address: Address, flag: &'static str, cause: io::Error },
    #[error(transparent)]
    NotStarted(#[from] Failure),
    #[error("the node has stopped")]
    Stopped(#[source] Failure),
    #[error("a client port failed")]
    PortFailed(#[source] io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether the config itself is at fault.
    pub fn is_misconfiguration(&self) -> bool {
        matches!(self, Self::Exposed(_) | Self::Certificates(_))
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::NotStarted(failure) | Self::Stopped(failure) => Some(failure),
            _ => None,
        }
    }
}
