//! The one place that authorizes. Each check reads this node's metadata afresh, so a change holds from the next one on.
//!
//! A request is checked on the node that its client called, before any part of it goes to a peer. A topic or group is
//! checked by name before it is looked up, so a denial says nothing about whether it exists.
//!
//! A session reaches the node's parts only through a row of the [`table`], so a call that names no rule does not compile.

mod table;

use std::{fmt::Display, future, sync::Arc};

use flotilla_base::{Denial, Error, ErrorKind, Result};
use flotilla_metadata::{
    Command, Metadata,
    access::{Principal, Resource, Right},
};

use self::table::Permit;
use super::Session;
use crate::{audit, parts::Parts};

/// The node's parts, which only this module can unwrap.
#[derive(Clone)]
pub(super) struct Guarded(Arc<Parts>);

impl From<Arc<Parts>> for Guarded {
    fn from(parts: Arc<Parts>) -> Self {
        Self(parts)
    }
}

impl Session {
    /// Leads to the rule for a call, as in `session.permit().produce(&topic.name)?`.
    pub fn permit(&self) -> Permit<'_> {
        Permit(self)
    }

    pub fn principal(&self) -> &Principal {
        &self.caller.principal
    }

    /// Whether the caller has a right. It is for leaving things out of lists, and logs nothing.
    pub fn may(&self, right: Right, resource: Resource<'_>) -> bool {
        self.holds(|metadata| metadata.allows(self.principal(), right, resource))
    }

    /// Whether the caller has any right on the resource, or within it. It logs nothing.
    pub fn sees(&self, resource: Resource<'_>) -> bool {
        self.holds(|metadata| metadata.reveals(self.principal(), resource))
    }

    /// Refuses a caller who lacks a right, and logs that.
    fn require(&self, right: Right, resource: Resource<'_>) -> Result<()> {
        if self.may(right, resource) { Ok(()) } else { Err(self.lacks(right, resource)) }
    }

    /// Refuses a caller who has no right at all on the resource, and logs that.
    fn require_sight(&self, resource: Resource<'_>) -> Result<()> {
        if self.sees(resource) {
            return Ok(());
        }
        Err(self.deny(resource.denial(), format_args!("access to {resource}")))
    }

    /// Ready when the caller no longer has a right. It ends a stream that is waiting, and so makes no checks of its own.
    pub async fn withdrawal(&self, right: Right, resource: Resource<'_>) -> Error {
        if self.principal().has_every_right() {
            return future::pending().await;
        }
        self.parts.0.controller.once(|metadata| !metadata.allows(self.principal(), right, resource)).await;
        self.lacks(right, resource)
    }

    /// Commits an admin change that has been authorized, and logs it with the caller's name.
    pub(crate) async fn administer(&self, parts: &Parts, what: impl Display, command: Command) -> Result<()> {
        self.audited(what.to_string(), parts.controller.commit(command)).await
    }

    /// Makes an admin change, and logs what became of it.
    pub(crate) async fn audited<T>(&self, what: String, change: impl Future<Output = Result<T>>) -> Result<T> {
        let entry = audit::Entry::begin(self.principal(), what);
        let outcome = change.await;
        entry.end(outcome.as_ref().err());
        outcome
    }

    pub(super) fn deny(&self, denial: Denial, what: impl Display) -> Error {
        self.parts.0.audit.denied(self.principal(), &what);
        ErrorKind::Denied(denial).with(format!("{} is denied {what}", self.principal()))
    }

    fn lacks(&self, right: Right, resource: Resource<'_>) -> Error {
        self.deny(resource.denial(), format_args!("{right} on {resource}"))
    }

    fn holds(&self, rule: impl FnOnce(&Metadata) -> bool) -> bool {
        self.principal().has_every_right() || self.parts.0.controller.read(rule)
    }
}
