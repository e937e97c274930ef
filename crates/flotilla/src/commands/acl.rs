//! `flotilla acl`.

use std::fmt;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use flotilla_client::Client;
use flotilla_metadata::access::{self, Grantee, Right, Scope};
use flotilla_proto::v1::{self, grant};
use serde::Serialize;

use crate::{
    config::connection::Connection,
    ui::output::{Output, Table, note, or_dash, print},
};

const SCOPES: [&str; 5] = ["topic", "group", "transactional_id", "tenant", "cluster"];

#[derive(Args)]
pub struct Acl {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Give a user a right
    Grant(Grants),
    /// Take back a grant, written as it was given
    Revoke(Grants),
    /// List your own grants, and those that you could revoke
    List {
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        user: Option<Grantee>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("scope").args(SCOPES).required(true).multiple(true))]
struct Grants {
    /// A user's name. Unless you are an admin of its tenant, write TENANT/NAME
    user: Grantee,
    /// read, write or admin, or several with commas. Admin includes the other two
    #[arg(value_name = "RIGHT", value_delimiter = ',', required = true, num_args = 1)]
    rights: Vec<Right>,
    /// A topic's full name, or the start of one followed by *
    #[arg(long, value_name = "NAME_OR_PREFIX*", value_parser = Scope::of_topics)]
    topic: Vec<Scope>,
    /// A group's full name, or the start of one followed by *
    #[arg(long, value_name = "NAME_OR_PREFIX*", value_parser = Scope::of_groups)]
    group: Vec<Scope>,
    /// A transactional id's full name, or the start of one followed by *. A producer needs write
    #[arg(long, value_name = "NAME_OR_PREFIX*", value_parser = Scope::of_transactional_ids)]
    transactional_id: Vec<Scope>,
    /// A tenant, with all of its topics, groups and transactional ids
    #[arg(long, value_name = "NAME", value_parser = Scope::of_tenant)]
    tenant: Vec<Scope>,
    /// The cluster, with everything in it
    #[arg(long)]
    cluster: bool,
}

impl Acl {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        match &self.action {
            Action::Grant(grants) => {
                client.add_grants(grants.to_wire()).await?;
                grants.each().try_for_each(|grant| print(format_args!("Granted {} {grant}.", grants.user)))?;
            }
            Action::Revoke(grants) => {
                client.remove_grants(grants.to_wire()).await?;
                grants.each().try_for_each(|grant| print(format_args!("Revoked {}'s {grant}.", grants.user)))?;
            }
            Action::List { user, output } => {
                let mut grants = client.list_grants().await?;
                if let Some(user) = user {
                    let user = OwnUsers::list(&client).await?.as_listed(user.clone());
                    grants.retain(|grant| is_held_by(grant, &user));
                }
                match grants.is_empty() && !output.is_json() {
                    true => note("There are no grants. `flotilla acl grant` makes one."),
                    false => output.print(&Listing::from(grants))?,
                }
            }
        }
        if self.connection.credentials()?.is_none() {
            note("warning: this cluster has no TLS, so grants are kept and not enforced");
        }
        Ok(())
    }
}

impl Grants {
    fn each(&self) -> impl Iterator<Item = access::Grant> {
        let named = self.topic.iter().chain(&self.group).chain(&self.transactional_id).chain(&self.tenant).cloned();
        let scopes = named.chain(self.cluster.then_some(Scope::Cluster));
        scopes.flat_map(|scope| self.rights.iter().map(move |&right| access::Grant { scope: scope.clone(), right }))
    }

    fn to_wire(&self) -> Vec<v1::Grant> {
        self.each().map(|grant| to_wire(&self.user, &grant)).collect()
    }
}

/// The users that the caller manages. A list of grants has those by their bare names, and all others with their tenants.
pub struct OwnUsers(Vec<v1::User>);

impl OwnUsers {
    pub async fn list(client: &Client) -> Result<Self> {
        Ok(Self(client.list_users().await?))
    }

    /// The same user as a list of grants spells it.
    pub fn as_listed(&self, grantee: Grantee) -> Grantee {
        let is_it = |user: &v1::User| {
            user.name == grantee.name.as_str() && user.home.split('/').next() == grantee.tenant.as_deref()
        };
        if self.0.iter().any(is_it) { grantee.name.into() } else { grantee }
    }
}

/// A bare name finds the user whatever its tenant.
pub fn is_held_by(grant: &v1::Grant, user: &Grantee) -> bool {
    grant.user.parse().is_ok_and(|holder| user.finds(&holder))
}

pub fn to_wire(user: &Grantee, access::Grant { scope, right }: &access::Grant) -> v1::Grant {
    let scope = match scope {
        Scope::Topics(pattern) => grant::Scope::Topic(pattern.to_string()),
        Scope::Groups(pattern) => grant::Scope::Group(pattern.to_string()),
        Scope::TransactionalIds(pattern) => grant::Scope::TransactionalId(pattern.to_string()),
        Scope::Tenant(name) => grant::Scope::Tenant(name.to_string()),
        Scope::Cluster => grant::Scope::Cluster(true),
    };
    let right = match right {
        Right::Read => v1::Right::Read,
        Right::Write => v1::Right::Write,
        Right::Admin => v1::Right::Admin,
    };
    v1::Grant { user: user.to_string(), right: right.into(), scope: Some(scope) }
}

pub fn name_of(right: v1::Right) -> String {
    right.as_str_name().trim_start_matches("RIGHT_").to_lowercase()
}

#[derive(Serialize)]
pub struct Listing(pub Vec<Entry>);

#[derive(Serialize)]
pub struct Entry {
    user: String,
    right: String,
    /// The flag that names it.
    on: &'static str,
    name: Option<String>,
}

impl From<Vec<v1::Grant>> for Listing {
    fn from(grants: Vec<v1::Grant>) -> Self {
        let entry = |grant: v1::Grant| {
            let right = name_of(grant.right());
            let (on, name) = match grant.scope {
                Some(grant::Scope::Topic(name)) => ("topic", Some(name)),
                Some(grant::Scope::Group(name)) => ("group", Some(name)),
                Some(grant::Scope::TransactionalId(name)) => ("transactional-id", Some(name)),
                Some(grant::Scope::Tenant(name)) => ("tenant", Some(name)),
                Some(grant::Scope::Cluster(_)) => ("cluster", None),
                None => ("unknown", None),
            };
            Entry { user: grant.user, right, on, name }
        };
        Self(grants.into_iter().map(entry).collect())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["USER", "RIGHT", "ON", "NAME"]);
        for Entry { user, right, on, name } in &self.0 {
            table.row([user, right, on, &or_dash(name.as_deref().unwrap_or_default())]);
        }
        table.fmt(f)
    }
}
