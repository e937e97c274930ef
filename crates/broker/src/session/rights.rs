//! The one place that authorizes. Each check reads this node's metadata afresh, so a change holds from the next one on.
//!
//! A request is checked on the node that its client called, before any part of it goes to a peer. A topic or group is
//! checked by name before it is looked up, so a denial says nothing about whether it exists.

use std::{fmt::Display, future};

use flotilla_base::{Denial, Error, ErrorKind, Result};
use flotilla_metadata::{
    Command, Metadata,
    access::{Principal, Resource, Right},
};

use super::{Session, audit};
use crate::Broker;

impl Session {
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
    pub fn require(&self, right: Right, resource: Resource<'_>) -> Result<()> {
        if self.may(right, resource) { Ok(()) } else { Err(self.lacks(right, resource)) }
    }

    /// Refuses a caller who has no right at all on the resource, and logs that.
    pub fn require_sight(&self, resource: Resource<'_>) -> Result<()> {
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
        self.broker.once_metadata(|metadata| !metadata.allows(self.principal(), right, resource)).await;
        self.lacks(right, resource)
    }

    /// Commits an admin change that has been authorized, and logs it with the caller's name.
    pub(crate) async fn administer(&self, what: impl Display, command: Command) -> Result<()> {
        self.audited(what.to_string(), self.broker.commit(command)).await
    }

    /// Makes an admin change, and logs what became of it.
    pub(crate) async fn audited<T>(&self, what: String, change: impl Future<Output = Result<T>>) -> Result<T> {
        let entry = audit::Entry::begin(self.principal(), what);
        let outcome = change.await;
        entry.end(outcome.as_ref().err());
        outcome
    }

    pub(super) fn deny(&self, denial: Denial, what: impl Display) -> Error {
        audit::denied(self.principal(), &what);
        ErrorKind::Denied(denial).with(format!("{} is denied {what}", self.principal()))
    }

    fn lacks(&self, right: Right, resource: Resource<'_>) -> Error {
        self.deny(resource.denial(), format_args!("{right} on {resource}"))
    }

    fn holds(&self, rule: impl FnOnce(&Metadata) -> bool) -> bool {
        self.principal().has_every_right() || self.broker.controller.read(|controller, _| rule(&controller.metadata))
    }
}

impl Broker {
    /// Waits until this node's metadata meets a condition.
    pub(crate) async fn once_metadata(&self, condition: impl Fn(&Metadata) -> bool) {
        while let (false, entries) = self.controller.read(|it, entries| (condition(&it.metadata), entries)) {
            self.controller.wait_applied(entries + 1).await;
        }
    }
}
