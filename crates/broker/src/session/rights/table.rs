//! Who may make which call. `docs/security.md` has the same in words, and `tests/process/access/matrix` tries every call.

use flotilla_base::{Denial, Error, ErrorKind, GroupName, Result, TopicName, TransactionalId};
use flotilla_metadata::access::{
    Resource::{self, Cluster, Group, Tenant, Topic},
    Right::{self, Admin, Read, Write},
    Scope,
};

use self::Rule::{Needs, Sees, UsesGroup};
use crate::{Session, parts::Parts};

/// Each row becomes a method of [`Permit`], which returns the node's parts if the caller passes.
macro_rules! rules {
    (
        checked { $($(#[$doc:meta])* $call:ident($($argument:ident: $type:ty)?) => $rule:expr,)* }
        open { $($(#[$open_doc:meta])* $open:ident,)* }
    ) => {
        impl<'a> Permit<'a> {
            $($(#[$doc])* pub fn $call(self $(, $argument: $type)?) -> Result<&'a Parts> {
                self.check($rule).map(|()| &*self.0.parts.0)
            })*
            $($(#[$open_doc])* pub fn $open(self) -> &'a Parts {
                &self.0.parts.0
            })*
        }
    };
}

rules! {
    // The caller is refused, and that is logged, unless the rule holds.
    checked {
        /// Look a topic up by name.
        describe_topic(topic: &TopicName) => Sees(Topic(topic)),
        /// Write to it, also as a dead-letter topic or a processor's target, and check or encode values for it.
        produce(topic: &TopicName) => Needs(Write, Topic(topic)),
        /// Read it, also as a processor's source, and move a group's offsets in it.
        consume(topic: &TopicName) => Needs(Read, Topic(topic)),
        /// Create, alter, trim, shrink or delete it, and set its data model.
        change_topic(topic: &TopicName) => Needs(Admin, Topic(topic)),

        /// Find a group's coordinator, and read its members, offsets and lag.
        describe_group(group: &GroupName) => Sees(Group(group)),
        /// Join it, and commit or reset its offsets.
        use_group(group: &GroupName) => UsesGroup(group),
        delete_group(group: &GroupName) => Needs(Admin, Group(group)),

        /// Find a transactional id's coordinator, and read its state.
        describe_transaction(id: &TransactionalId) => Sees(Resource::TransactionalId(id)),
        /// Write with it, which fences whoever did before, and abort its transaction. A grant on a tenant or the cluster
        /// gives that only within the caller's home, unless it is `admin`.
        use_transaction(id: &TransactionalId) => Needs(Write, Resource::TransactionalId(id)),

        /// Read a tenant's quota, usage and defaults.
        describe_tenant(tenant: &str) => Needs(Read, Tenant(tenant)),
        /// Change its defaults, create and revoke its users, and name a processor in it.
        change_tenant(tenant: &str) => Needs(Admin, Tenant(tenant)),
        /// Grant or withdraw rights on something.
        change_grants(scope: &Scope) => Needs(Admin, scope.owner()),

        /// Read a node's metrics, settings and disks.
        monitor_cluster() => Needs(Read, Cluster),
        /// Remove or scrub nodes, upgrade, create and delete tenants, and set quotas and the cluster's defaults.
        change_cluster() => Needs(Admin, Cluster),
    }

    // Any session may make these calls. What it is told is limited as each row says.
    open {
        /// The nodes, and their settings and health. What is said of topics covers only those that the caller may see.
        describe_cluster,
        /// Lists leave out the topics that the caller may not see. One that it has found can be followed as it changes.
        find_topics,
        /// The offsets and the leader of a partition, which the caller can have only from a topic that it has found.
        locate_records,
        /// Lists leave out the groups that the caller may not see.
        list_groups,
        /// Lists leave out the transactional ids that the caller may not see.
        list_transactions,
        /// Lists leave out the tenants that the caller may not read.
        list_tenants,
        /// The rule depends on the user that is found: the caller must be that user, or an admin of its tenant.
        manage_users,
        /// The rule depends on the processor that is found. `session/processors.rs` says who its managers are.
        manage_processors,
        /// A rehearsal changes nothing, and each of its steps is checked by the row of the real change.
        rehearse,
        /// Waiting, and the threads and memory for the caller's own requests, tell it nothing.
        use_resources,
    }
}

enum Rule<'a> {
    /// Any right on the resource or within it will do.
    Sees(Resource<'a>),
    Needs(Right, Resource<'a>),
    /// Needs `read` on the group. A grant on a tenant or the cluster gives that only within the caller's home.
    UsesGroup(&'a GroupName),
}

#[derive(Clone, Copy)]
pub struct Permit<'a>(pub(super) &'a Session);

impl Permit<'_> {
    fn check(self, rule: Rule<'_>) -> Result<()> {
        match rule {
            Sees(resource) => self.0.require_sight(resource).map_err(with_advice),
            Needs(right, resource) => self.0.require(right, resource).map_err(with_advice),
            UsesGroup(group) => self.0.require(Read, Group(group)).map_err(|denial| match self.0.sees(Group(group)) {
                true => denial.kind.with(format!(
                    "{denial}: a grant on a tenant or the cluster lets it only describe the groups outside its home. To use \
                     this group or another, have an admin run `flotilla acl grant USER read --group NAME`"
                )),
                false => denial,
            }),
        }
    }
}

/// Grants on topics and groups are enough for every other client, so a transactional one is told what it lacks.
fn with_advice(denial: Error) -> Error {
    match denial.kind {
        ErrorKind::Denied(Denial::TransactionalId) => denial.kind.with(format!(
            "{denial}: to use it, have an admin run `flotilla acl grant USER write --transactional-id NAME`. A `write` on \
             a tenant or the cluster covers only the ids in the user's home"
        )),
        _ => denial,
    }
}
