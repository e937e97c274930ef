//! The way in for front ends. They listen from the start, so that a client of a node that is still looking for its
//! cluster is told so, and not left hanging.

use std::{future, sync::Arc, time::Duration};

use flotilla_base::{Error, ErrorKind, Fingerprint, Result};
use flotilla_replication::MAX_SKEW_MS;
use tokio::{sync::watch, time};

use crate::{ConnectionIdentity, Credential, LoginLink, Routing, Session, login::AskLoginLink, parts::Parts};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Authenticator(watch::Sender<Option<Arc<Parts>>>);

impl Authenticator {
    pub(crate) fn open(&self, parts: Arc<Parts>) {
        self.0.send_replace(Some(parts));
    }

    pub fn session(&self, identity: &ConnectionIdentity, routing: Routing) -> Result<Session> {
        let parts = self.parts()?;
        if has_expired(identity, &parts) {
            return Err(
                ErrorKind::Unauthenticated.with("the certificate has expired, by the clocks of the other nodes")
            );
        }
        let metadata = parts.controller.metadata();
        let principal = match &identity.credential {
            Credential::Known(principal) => principal.clone(),
            // The user may have been revoked while this node was down.
            _ if !parts.controller.has_joined() => return Err(starting()),
            Credential::Holder(certificate) => metadata.access.holder_of(certificate).ok_or_else(stranger)?.principal(),
        };
        Ok(Session::new(parts, principal, identity, routing))
    }

    /// Whether the certificate is no user's. A node that has yet to join cannot tell, and gives its holder no session.
    pub fn disowns(&self, certificate: &Fingerprint) -> bool {
        let parts = self.0.borrow().clone().filter(|parts| parts.controller.has_joined());
        parts.is_some_and(|parts| parts.controller.metadata().access.holder_of(certificate).is_none())
    }

    /// Fails if the client is not known to be welcome. One that is may yet find that the node is starting.
    pub fn vet(&self, identity: &ConnectionIdentity) -> Result<()> {
        match identity.credential {
            Credential::Known(_) => Ok(()),
            Credential::Holder(_) => self.session(identity, Routing::Forward).map(drop),
        }
    }

    /// Ready when the client's certificate is no user's any more, or has expired although this node's clock says
    /// otherwise. Its connection should then end.
    pub async fn dismissal(&self, identity: &ConnectionIdentity) {
        let Some(parts) = self.joined_parts().await else { return };
        let disowned = async {
            let Credential::Holder(certificate) = &identity.credential else { return future::pending().await };
            parts.controller.once(|metadata| metadata.access.holder_of(certificate).is_none()).await;
        };
        let expired = async {
            while !has_expired(identity, &parts) {
                time::sleep(EXPIRY_INTERVAL).await;
            }
        };
        tokio::select! {
            () = disowned => {}
            () = expired => {}
        }
    }

    /// Ready when the node has registered with the controller and caught up with it.
    pub async fn joined(&self) {
        self.joined_parts().await;
    }

    /// To this node's console, or else to that of the first reachable node that has one.
    pub async fn login_link(&self, identity: &ConnectionIdentity) -> Result<LoginLink> {
        let (session, parts) = (self.session(identity, Routing::Forward)?, self.parts()?);
        let peers = parts.node.reachable().into_keys().filter(|node| *node != parts.node.id());
        for node in [parts.node.id()].into_iter().chain(peers) {
            let call = AskLoginLink(session.principal().clone(), identity.clone());
            if let Ok(Some(link)) = parts.node.call(node, call, &parts.console).await {
                return Ok(link);
            }
        }
        Err(ErrorKind::NotFound.with("no node that is up serves the console: start one with --http-listen HOST:PORT"))
    }

    /// Who a link was made for. It answers once.
    pub fn redeem(&self, token: &str) -> Result<Option<ConnectionIdentity>> {
        Ok(self.parts()?.console.redeem(token))
    }

    fn parts(&self) -> Result<Arc<Parts>> {
        self.0.borrow().clone().ok_or_else(starting)
    }

    async fn joined_parts(&self) -> Option<Arc<Parts>> {
        let parts = self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|parts| parts.clone())?;
        parts.controller.joined().cancelled().await;
        Some(parts)
    }
}

/// A node whose clock is right has noticed by then, and said so in its own words.
fn has_expired(identity: &ConnectionIdentity, parts: &Parts) -> bool {
    let is_past =
        |expires_ms| parts.node.time().agreed_ms.is_some_and(|agreed_ms| agreed_ms - MAX_SKEW_MS > expires_ms);
    identity.expires_ms.is_some_and(is_past)
}

fn starting() -> Error {
    ErrorKind::Unavailable.with(
        "the node is starting; a new cluster waits for every node in --peers, and a copied data folder for every other node",
    )
}

fn stranger() -> Error {
    ErrorKind::Unauthenticated.with("the certificate has been revoked, or is not one of this cluster's")
}
