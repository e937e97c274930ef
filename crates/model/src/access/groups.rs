//! Which groups a broad `read` lets its holder use.

use super::{Access, Grant, Principal, Resource, Right, Scope};

impl Access {
    /// Whether a grant that covers a group lets this principal only describe it.
    ///
    /// Joining a group, committing for it and resetting it all take records away from its consumers. So `read` on a tenant
    /// allows those only to the tenant's own users, and `read` on the cluster only in the holder's home.
    pub(super) fn only_describes(&self, principal: &Principal, grant: &Grant, resource: Resource<'_>) -> bool {
        let (Resource::Group(group), Right::Read) = (resource, grant.right) else { return false };
        match grant.scope {
            Scope::Cluster => self.home_of(principal).strip(group.full()).is_none(),
            Scope::Tenant(_) => self.home_of(principal).tenant() != group.tenant(),
            Scope::Topics(_) | Scope::Groups(_) => false,
        }
    }
}
