//! What answers one connection's calls.

use std::sync::Arc;

use flotilla_broker::{Authenticator, ConnectionIdentity, Routing, Session};
use flotilla_memory::Account;
use tonic::Status;

use crate::status::IntoStatus;

/// Implements the services for one connection.
#[derive(Clone)]
pub(crate) struct Service {
    pub authenticator: Authenticator,
    pub identity: ConnectionIdentity,
    pub account: Arc<Account>,
    pub client: Arc<str>,
}

impl Service {
    pub fn session(&self) -> Result<Session, Status> {
        let session = self.authenticator.session(&self.identity, Routing::Forward).map_err(IntoStatus::into_status)?;
        Ok(session.for_client(self.client.clone()).on_account(self.account.clone()))
    }
}
