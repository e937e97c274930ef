//! A node's HTTP port: the web console of the whole cluster, and the node's own metrics and health checks.
//!
//! - **Every page is made from a broker session of whoever has logged in**, so it shows and does only what they may.
//! - **Text stays text.** Pages are rendered here by templates that escape everything, and may run no inline script.
//! - **Only a `POST` from the console's own origin changes anything.**
//! - **A page that only shows something waits for no quorum.**
//! - **It needs no other host.** Without its one script, it loses only its live updates.

mod assets;
mod guard;
mod health;
mod login;
mod metrics;
mod origin;
mod pages;
mod params;
mod problem;
mod server;
mod submitted;
mod view;
mod viewer;

use std::sync::Arc;

use flotilla_base::{Listener, Result};
use flotilla_broker::{Admission, Authenticator, ConnectionIdentity, Credential, Passes, Routing, Session};
use flotilla_memory::Memory;
use flotilla_metadata::access::Principal;
use flotilla_tls::NodeTls;
pub use origin::Origin;
pub use server::serve;
use tokio::sync::Semaphore;

pub struct Config {
    pub authenticator: Authenticator,
    pub admission: Admission,
    pub memory: Memory,
    pub tls: Option<NodeTls>,
    /// As advertised to clients. There is at least one.
    pub listeners: Vec<Listener>,
    /// The names by which browsers may ask for this node, besides addresses and `localhost`.
    pub hosts: Vec<String>,
    /// Whether `/metrics` names topics, groups and tenants.
    pub metrics_names: bool,
}

/// What the requests of one port share.
struct Console {
    config: Config,
    logins: Passes,
    /// Turns at searching records, which bounds the memory for that.
    searches: Semaphore,
}

type State = axum::extract::State<Arc<Console>>;

impl Console {
    /// A session that may do anything: the node's own, or anybody's where there is no TLS.
    fn unchecked_session(&self, listener: &str) -> Result<Session> {
        let credential = Credential::Known(Principal::Unchecked);
        let identity = ConnectionIdentity {
            credential,
            listener: listener.into(),
            chain: Arc::default(),
            end_ms: None,
            expires_ms: None,
        };
        self.config.authenticator.session(&identity, Routing::Forward)
    }
}
