//! What answers one connection's calls.

use std::sync::Arc;

use flotilla_broker::{Gate, Routing, Session, Visitor};
use flotilla_memory::Account;
use tonic::Status;

use crate::status::IntoStatus;

/// Implements the services for one connection.
#[derive(Clone)]
pub(crate) struct Service {
    pub gate: Gate,
    pub visitor: Visitor,
    pub account: Arc<Account>,
    pub client: Arc<str>,
}

impl Service {
    pub fn session(&self) -> Result<Session, Status> {
        let session = self.gate.session(&self.visitor, Routing::Forward).map_err(IntoStatus::into_status)?;
        Ok(session.for_client(self.client.clone()).on_account(self.account.clone()))
    }
}
