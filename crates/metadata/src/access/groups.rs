//! Which groups a broad `read` lets its holder use, and which transactional ids a broad `write` does.

use super::{Access, Grant, Principal, Resource, Right, Scope};

impl Access {
    /// Whether a grant that covers a group or a transactional id lets this principal only describe it.
    ///
    /// Joining a group, committing for it and resetting it all take records away from its consumers, and so does making it
    /// before they do. So `read` on a tenant or on the cluster allows those only in the holder's home. The same
    /// goes for `write` and a transactional id, since using one fences the producer that had it.
    pub(super) fn only_describes(&self, principal: &Principal, grant: &Grant, resource: Resource<'_>) -> bool {
        let name = match (resource, grant.right) {
            (Resource::Group(group), Right::Read) => group.full(),
            (Resource::TransactionalId(id), Right::Write) => id.full(),
            _ => return false,
        };
        matches!(grant.scope, Scope::Cluster | Scope::Tenant(_)) && self.home_of(principal).strip(name).is_none()
    }
}
