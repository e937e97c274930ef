//! Which groups a broad `read` lets its holder use.

use super::{Access, Grant, Principal, Resource, Right, Scope};

impl Access {
    /// Whether a grant that covers a group lets this principal only describe it.
    ///
    /// Joining a group, committing for it and resetting it all take records away from its consumers, and so does making it
    /// before they do. So `read` on a tenant or on the cluster allows those only in the holder's home.
    pub(super) fn only_describes(&self, principal: &Principal, grant: &Grant, resource: Resource<'_>) -> bool {
        let (Resource::Group(group), Right::Read) = (resource, grant.right) else { return false };
        matches!(grant.scope, Scope::Cluster | Scope::Tenant(_))
            && self.home_of(principal).strip(group.full()).is_none()
    }
}
