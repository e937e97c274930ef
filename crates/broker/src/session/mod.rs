//! The broker's API. Every request of every front end is a call on a [`Session`].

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
mod transactions;
pub mod translation;
mod upgrade;
mod users;

use std::sync::{Arc, atomic::Ordering};

use bytes::Bytes;
use flotilla_base::{Home, Result, TopicName};
use flotilla_memory::Account;
use flotilla_metadata::access::Principal;
use flotilla_partition::Isolation;

use self::rights::Guarded;
pub use self::{
    cluster::{ClusterStatus, Leadership, NodeStatus},
    groups::Reset,
    lookup::Lookup,
    losses::{Consent, Loss},
    models::NewModel,
    nodes::{ForcedRecovery, StrandedLog},
    processors::{ProcessorFields, ProcessorGauges, ProcessorStatus, ProcessorStep},
    reading::Page,
    shrinking::{ShrinkRequest, Shrunk},
    transactions::Transactor,
    users::{Catalog, NewCertificate},
};
use crate::{ConnectionIdentity, Routing, parts::Parts};

/// Who is asking, and by which way they came.
#[derive(Debug, Clone)]
struct Caller {
    principal: Principal,
    home: Home,
    /// The name of the listener. The caller is told the addresses of that name.
    listener: Arc<str>,
    /// The certificate that it has shown, in DER.
    certificate: Option<Bytes>,
}

#[derive(Clone)]
pub struct Session {
    parts: Guarded,
    caller: Caller,
    routing: Routing,
    isolation: Isolation,
    /// See [`Self::for_client`].
    client: Option<Arc<str>>,
    /// See [`Self::on_account`].
    account: Option<Arc<Account>>,
    /// See [`crate::ConnectionIdentity::end_ms`].
    end_ms: Option<i64>,
}

impl Session {
    /// The principal's rights are looked up at each use, and [`Self::withdrawal`] tells when one is gone.
    pub(crate) fn new(
        parts: Arc<Parts>,
        principal: Principal,
        identity: &ConnectionIdentity,
        routing: Routing,
    ) -> Self {
        let home = parts.controller.metadata().access.home_of(&principal);
        let (listener, certificate) = (identity.listener.clone(), identity.chain.first().cloned());
        let caller = Caller { principal, home, listener, certificate };
        let isolation = Isolation::Committed;
        Self { parts: parts.into(), caller, routing, isolation, client: None, account: None, end_ms: identity.end_ms }
    }

    /// The same session for a client's connection. The records that it reads keep their room until they are dropped, so
    /// drop them before a read that may wait.
    pub fn on_account(self, account: Arc<Account>) -> Self {
        Self { account: Some(account), ..self }
    }

    /// The same session, passing requests on to whichever node can serve them.
    pub fn forwarding(&self) -> Self {
        Self { routing: Routing::Forward, ..self.clone() }
    }

    /// The same session, with its reads shown this much of transactions. Unless told otherwise, they are committed.
    pub fn reading(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    pub fn isolation(&self) -> Isolation {
        self.isolation
    }

    /// The name by which the caller knows a topic.
    pub fn name_of<'a>(&self, topic: &'a TopicName) -> &'a str {
        topic.relative_to(&self.caller.home)
    }

    /// Repeats an attempt while it finds no leader, for long enough to see out an election. It never repeats a write
    /// that may have been stored.
    pub async fn patiently<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        self.permit().use_resources().node.patiently(attempt).await
    }

    pub fn home(&self) -> &Home {
        &self.caller.home
    }

    /// A number that rises with each call on this node, by which records with no key take turns among partitions.
    pub fn next_turn(&self) -> u32 {
        self.permit().use_resources().turns.fetch_add(1, Ordering::Relaxed)
    }

    /// Ready when the node has been asked to stop.
    pub(crate) async fn node_stopping(&self) {
        self.permit().use_resources().node.leaving().cancelled().await;
    }

    /// Ready when a reader waits for room in the node's memory for answers.
    pub(crate) async fn answers_contended(&self) {
        self.permit().use_resources().budgets.memory.answers.contended().await;
    }

    /// Runs work that expands a compressed batch, off the async threads and within the node's memory for that.
    pub async fn decompressing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.permit().use_resources().partitions.decompressors.run(work).await
    }
}
