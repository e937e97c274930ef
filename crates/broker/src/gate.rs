//! The way in for front ends. They listen from the start, so that a client of a node that is still looking for its
//! cluster is told so, and not left hanging.

use std::{future, sync::Arc};

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, Fingerprint, Result};
use flotilla_metadata::access::Principal;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Broker, Routing, Session};

#[derive(Clone, Default)]
pub struct Gate(watch::Sender<Option<Arc<Broker>>>);

/// The other end of a connection.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Visitor {
    pub identity: Identity,
    /// The name of the listener that it came in by.
    pub listener: Arc<str>,
    /// The certificates that it has shown, in DER. There are none without TLS.
    pub chain: Arc<[Bytes]>,
    /// When its access ends, if it is a user whose certificate was given an end. It can make no access that lasts longer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_ms: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Identity {
    Known(Principal),
    /// It has the key of this certificate. Only the metadata can say whose that is.
    Holder(Fingerprint),
}

impl Gate {
    pub fn open(&self, broker: Arc<Broker>) {
        self.0.send_replace(Some(broker));
    }

    pub fn session(&self, visitor: &Visitor, routing: Routing) -> Result<Session> {
        let broker = self.broker()?;
        let metadata = broker.metadata();
        let principal = match &visitor.identity {
            Identity::Known(principal) => principal.clone(),
            // The user may have been revoked while this node was down.
            _ if !broker.joined.is_cancelled() => return Err(starting()),
            Identity::Holder(certificate) => metadata.access.holder_of(certificate).ok_or_else(stranger)?.principal(),
        };
        Ok(Session::acting_as(broker, principal, visitor, routing).ending_at(visitor.end_ms))
    }

    /// Whether the certificate is no user's. A node that has yet to join cannot tell, and gives its holder no session.
    pub fn disowns(&self, certificate: &Fingerprint) -> bool {
        let broker = self.0.borrow().clone().filter(|broker| broker.joined.is_cancelled());
        broker.is_some_and(|broker| broker.metadata().access.holder_of(certificate).is_none())
    }

    /// Fails if the visitor is not known to be welcome. One that is may yet find that the node is starting.
    pub fn vet(&self, visitor: &Visitor) -> Result<()> {
        match visitor.identity {
            Identity::Known(_) => Ok(()),
            Identity::Holder(_) => self.session(visitor, Routing::Forward).map(drop),
        }
    }

    /// Ready when the visitor's certificate is no user's any more, and its connection should end.
    pub async fn dismissal(&self, visitor: &Visitor) {
        let Identity::Holder(certificate) = &visitor.identity else { return future::pending().await };
        if let Some(broker) = self.joined_broker().await {
            broker.once_metadata(|metadata| metadata.access.holder_of(certificate).is_none()).await;
        }
    }

    /// Ready when the node has registered with the controller and caught up with it.
    pub async fn joined(&self) {
        self.joined_broker().await;
    }

    pub(crate) fn broker(&self) -> Result<Arc<Broker>> {
        self.0.borrow().clone().ok_or_else(starting)
    }

    async fn joined_broker(&self) -> Option<Arc<Broker>> {
        let broker = self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|broker| broker.clone())?;
        broker.joined.cancelled().await;
        Some(broker)
    }
}

fn starting() -> Error {
    ErrorKind::Unavailable.with(
        "the node is starting; a new cluster waits for every node in --peers, and a copied data folder for every other node",
    )
}

fn stranger() -> Error {
    ErrorKind::Unauthenticated.with("the certificate has been revoked, or is not one of this cluster's")
}
