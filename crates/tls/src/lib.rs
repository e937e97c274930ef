//! Certificates, and the two-way TLS that they open.
//!
//! - **A node or an admin is one because the CA says so**, by the organizational unit of its certificate. No node holds
//!   the CA's key.
//! - **A user's certificate is trusted only because the cluster lists that very certificate.** Nobody has to sign it, so
//!   there is no key that could make one pass as a node's or an admin's.
//! - **Every connection shows its certificate anew.** Sessions are never resumed.
//! - **Files that cannot be used never replace ones that can.**

mod authorities;
mod authority;
mod bundle;
mod connector;
mod credential_file;
mod credentials;
mod details;
mod folder;
mod lifetime;
mod log_limiter;
mod node;
mod peer_stream;
mod pem;
mod signing;
mod stores;
#[cfg(test)]
mod tests;
mod trust;
mod usable;

pub use authorities::Authorities;
pub use authority::{Authority, is_host};
pub use bundle::Bundle;
pub use connector::Connector;
pub use credential_file::CredentialFile;
pub use credentials::Credentials;
pub use details::{Details, Expiry, Role};
pub use folder::Staged;
pub use lifetime::user_lifetime;
pub use node::{Arrival, Bearer, NodeTls};
pub use pem::read_certificate;
pub use stores::Store;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Its message is whole: it includes its cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// An [`Error`], from the arguments of `format!`.
macro_rules! error {
    ($($message:tt)*) => {
        $crate::Error(format!($($message)*))
    };
}
pub(crate) use error;
