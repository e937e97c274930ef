//! How a grant names its user.

use std::{fmt, str::FromStr, sync::Arc};

use flotilla_base::{Error, Result, check_scope_name};

use super::{User, UserName};

/// `app`, or `red/app` for the user `app` whose home is in the tenant `red`.
///
/// User names are unique in the cluster, so the admin of one tenant could mean a user of their own by a name that
/// another tenant has taken. A grant across tenants therefore has to say whose user it is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grantee {
    pub name: UserName,
    pub tenant: Option<Arc<str>>,
}

impl Grantee {
    pub fn with_tenant(user: &User) -> Self {
        Self { name: user.name.clone(), tenant: Some(user.home.tenant().into()) }
    }

    /// Whether a search for this finds `other`. A bare name finds the user whatever its tenant.
    pub fn finds(&self, other: &Self) -> bool {
        self.name == other.name && (self.tenant.is_none() || self.tenant == other.tenant)
    }
}

impl From<UserName> for Grantee {
    fn from(name: UserName) -> Self {
        Self { name, tenant: None }
    }
}

impl FromStr for Grantee {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((tenant, name)) = text.split_once('/') else { return text.parse::<UserName>().map(Self::from) };
        check_scope_name("tenant", tenant)?;
        Ok(Self { name: name.parse()?, tenant: Some(tenant.into()) })
    }
}

impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tenant.iter().try_for_each(|tenant| write!(f, "{tenant}/"))?;
        self.name.fmt(f)
    }
}
