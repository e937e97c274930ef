//! Links that let a browser into the console, as somebody who has shown a certificate to a client port.
//!
//! The node that serves the console makes the link and alone knows it. So a link needs no quorum, and opens no other.

use std::{collections::HashMap, sync::OnceLock, time::Duration};

use flotilla_base::Result;
use flotilla_host::{self as host, Instant};
use flotilla_metadata::access::Principal;
use flotilla_replication::rpc::Call;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::ConnectionIdentity;

const LINK_LIFETIME: Duration = Duration::from_secs(120);
/// Another one ends the oldest. Nobody can thereby push out the passes of others.
const MAX_PASSES_PER_PRINCIPAL: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoginLink {
    pub url: String,
    /// `None` without TLS, where the link is just the console's address.
    pub lifetime: Option<Duration>,
}

/// Secrets that each stand for a client, for a while.
#[derive(Default)]
pub struct Passes(Mutex<HashMap<String, Pass>>);

struct Pass {
    principal: Principal,
    identity: ConnectionIdentity,
    end: Instant,
}

impl Passes {
    /// They are counted by principal, because one client can come with ever new chains and certificates.
    pub fn issue(&self, principal: &Principal, identity: ConnectionIdentity, lifetime: Duration) -> String {
        let (mut passes, now) = (self.0.lock(), host::now());
        passes.retain(|_, pass| pass.end > now);
        let own: Vec<_> = passes.iter().filter(|(_, pass)| pass.principal == *principal).collect();
        let oldest = own.iter().min_by_key(|(_, pass)| pass.end).filter(|_| own.len() >= MAX_PASSES_PER_PRINCIPAL);
        if let Some(secret) = oldest.map(|(secret, _)| secret.to_string()) {
            passes.remove(&secret);
        }
        let secret = format!("{:032x}{:032x}", host::random::<u128>(), host::random::<u128>());
        passes.insert(secret.clone(), Pass { principal: principal.clone(), identity, end: now + lifetime });
        secret
    }

    pub fn holder(&self, secret: &str) -> Option<ConnectionIdentity> {
        self.0.lock().get(secret).filter(|pass| pass.end > host::now()).map(|pass| pass.identity.clone())
    }

    /// Ends a pass, and says whose it was if it was still good.
    pub fn take(&self, secret: &str) -> Option<ConnectionIdentity> {
        self.0.lock().remove(secret).filter(|pass| pass.end > host::now()).map(|pass| pass.identity)
    }
}

/// The address of this node's console, if it has one, and the links to it that have been given out.
#[derive(Default)]
pub struct LoginLinks {
    address: OnceLock<String>,
    links: Passes,
}

impl LoginLinks {
    pub fn address(&self) -> Option<String> {
        self.address.get().cloned()
    }

    /// Says where browsers reach it, as a URL with no path.
    pub fn announce(&self, address: String) {
        self.address.get_or_init(|| address);
    }

    pub fn redeem(&self, token: &str) -> Option<ConnectionIdentity> {
        self.links.take(token)
    }

    fn link_for(&self, principal: &Principal, identity: ConnectionIdentity) -> Option<LoginLink> {
        let address = self.address()?;
        if identity.chain.is_empty() {
            return Some(LoginLink { url: address, lifetime: None });
        }
        let url = format!("{address}/login?token={}", self.links.issue(principal, identity, LINK_LIFETIME));
        Some(LoginLink { url, lifetime: Some(LINK_LIFETIME) })
    }
}

/// A link to the node's console, if it has one.
#[derive(Serialize, Deserialize)]
pub struct AskLoginLink(pub Principal, pub ConnectionIdentity);

impl Call for AskLoginLink {
    const NAME: &'static str = "LoginLink";
    type Part = LoginLinks;
    type Answer = Option<LoginLink>;

    async fn answer(self, console: &LoginLinks) -> Result<Option<LoginLink>> {
        Ok(console.link_for(&self.0, self.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Credential;

    /// Each with a chain of its own.
    fn issue(passes: &Passes, name: &str, lifetime: Duration) -> String {
        let (principal, chain) = (Principal::Root(name.into()), [host::random::<u64>().to_string().into()].into());
        let identity = ConnectionIdentity {
            credential: Credential::Known(principal.clone()),
            listener: "default".into(),
            chain,
            end_ms: None,
            expires_ms: None,
        };
        passes.issue(&principal, identity, lifetime)
    }

    #[test]
    fn a_pass_ends_with_its_time() {
        let passes = Passes::default();
        let secret = issue(&passes, "a", Duration::ZERO);
        assert!(passes.holder(&secret).is_none() && passes.take(&secret).is_none());
    }

    #[test]
    fn a_flood_of_passes_costs_only_their_holder() {
        let passes = Passes::default();
        let other = issue(&passes, "a", LINK_LIFETIME);
        let flood: Vec<_> = (0..100).map(|_| issue(&passes, "b", LINK_LIFETIME)).collect();
        assert_eq!(flood.iter().filter_map(|secret| passes.holder(secret)).count(), MAX_PASSES_PER_PRINCIPAL);
        assert!(passes.holder(&other).is_some() && passes.holder(&flood[99]).is_some());
    }
}
