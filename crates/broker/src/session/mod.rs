//! The broker's API. Every request of every front end is a call on a [`Session`].

mod audit;
mod cluster;
mod grants;
mod groups;
pub mod health;
mod lookup;
mod losses;
mod models;
mod nodes;
mod processors;
mod reading;
mod records;
mod rights;
mod scrub;
mod settings;
mod shrinking;
mod stored_values;
pub mod telemetry;
pub mod tenants;
mod topics;
pub mod translation;
mod upgrade;
mod users;

use std::sync::Arc;

use bytes::Bytes;
pub use cluster::{ClusterStatus, Leadership, NodeStatus};
use flotilla_base::{ErrorKind, Home, Result, TopicName};
use flotilla_metadata::access::Principal;
pub use groups::Reset;
pub use lookup::Lookup;
pub use losses::{Consent, Loss};
pub use models::NewModel;
pub use nodes::{ForcedRecovery, StrandedLog};
pub use processors::{ProcessorFields, ProcessorGauges, ProcessorStatus, ProcessorStep};
pub use reading::Page;
pub use records::PendingAppend;
pub use shrinking::{ShrinkRequest, Shrunk};
pub use users::{Catalog, NewCertificate};

use crate::{Broker, Visitor, controller::ELECTION_PATIENCE};

/// Who is asking, and by which way they came.
#[derive(Debug, Clone)]
pub struct Caller {
    pub principal: Principal,
    pub home: Home,
    /// The name of the listener. The caller is told the addresses of that name.
    pub listener: Arc<str>,
    /// The certificate that it has shown, in DER.
    pub certificate: Option<Bytes>,
}

impl Caller {
    /// The node itself, which may do anything.
    pub(crate) fn internal() -> Self {
        Self { principal: Principal::Unchecked, home: Home::default(), listener: Arc::default(), certificate: None }
    }
}

/// What becomes of a request for a partition that another node leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    Forward,
    /// It fails with `NotLeader`.
    LeaderOnly,
}

#[derive(Clone)]
pub struct Session {
    broker: Arc<Broker>,
    caller: Caller,
    routing: Routing,
    /// See [`Self::for_client`].
    client: Option<Arc<str>>,
    /// See [`Self::on_account`].
    account: Option<Arc<crate::Account>>,
    /// See [`crate::Visitor::end_ms`].
    end_ms: Option<i64>,
}

impl Session {
    /// For a principal that has shown its certificate, now or when it left some work behind. Its rights are looked up
    /// at each use, and [`Self::withdrawal`] tells when one is gone.
    pub(crate) fn acting_as(broker: Arc<Broker>, principal: Principal, visitor: &Visitor, routing: Routing) -> Self {
        let home = broker.metadata().access.home_of(&principal);
        let (listener, certificate) = (visitor.listener.clone(), visitor.chain.first().cloned());
        Self::new(broker, Caller { principal, home, listener, certificate }, routing)
    }

    pub(crate) fn new(broker: Arc<Broker>, caller: Caller, routing: Routing) -> Self {
        Self { broker, caller, routing, client: None, account: None, end_ms: None }
    }

    /// The same session for a client's connection. The records that it reads keep their room until they are dropped, so
    /// drop them before a read that may wait.
    pub fn on_account(self, account: Arc<crate::Account>) -> Self {
        Self { account: Some(account), ..self }
    }

    /// The same session, passing requests on to whichever node can serve them.
    pub fn forwarding(&self) -> Self {
        Self { routing: Routing::Forward, ..self.clone() }
    }

    /// The name by which the caller knows a topic.
    pub fn name_of<'a>(&self, topic: &'a TopicName) -> &'a str {
        topic.relative_to(&self.caller.home)
    }

    /// Repeats an attempt while it finds no leader, for long enough to see out an election. It never repeats a write
    /// that may have been stored.
    pub async fn patiently<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        let is_passing = |kind| matches!(kind, ErrorKind::NotLeader | ErrorKind::Unavailable);
        self.broker.retrying(ELECTION_PATIENCE, is_passing, attempt).await
    }

    pub fn home(&self) -> &Home {
        &self.caller.home
    }

    /// Ready when the node has been asked to stop.
    pub(crate) async fn node_stopping(&self) {
        self.broker.stopping.cancelled().await;
    }

    /// Ready when a reader waits for room in the node's memory for answers.
    pub(crate) async fn answers_contended(&self) {
        self.broker.memory.answers.contended().await;
    }

    /// Runs work that expands a compressed batch, off the async threads and within the node's memory for that.
    pub async fn decompressing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.broker.decompressing(work).await
    }
}
