//! `flotilla tenant`.

mod report;
mod scope;

use anyhow::{Result, anyhow, bail};
use clap::{Args, Subcommand};
use flotilla_base::units::parse_size;
use flotilla_metadata::tenant::{Convention, parse_share};
use flotilla_proto::v1::{self, AlterTenantRequest, CreateTenantRequest, TenantChange, tenant_change::Quota};

use self::report::{Description, Listing, Summary};
pub use self::{
    report::{limit, reservation},
    scope::Scope,
};
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        output::{Output, note, print},
    },
};

#[derive(Args)]
pub struct Tenant {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Create a tenant
    Create(Edit),
    /// List the tenants, or what lies in a tenant, a product or a component
    List {
        /// tenant, tenant/product or tenant/product/component
        scope: Option<Scope>,
        #[command(flatten)]
        output: Output,
    },
    /// Show what a tenant, a product or a component reserves and uses
    Describe {
        /// tenant, tenant/product or tenant/product/component
        scope: Scope,
        #[command(flatten)]
        output: Output,
    },
    /// Change a tenant's quota, share, naming convention or description
    Alter(Edit),
    /// Delete a tenant that has no topics and no users
    Delete {
        name: String,
        /// Accepted for scripts' sake. No record can be lost, so nothing is asked
        #[arg(long, short, hide = true)]
        yes: bool,
    },
}

impl Tenant {
    pub async fn run(self) -> Result<()> {
        if matches!(&self.action, Action::Alter(edit) if edit.change() == TenantChange::default()) {
            bail!(Usage(anyhow!("nothing to change: give a flag such as --storage-quota")));
        }
        let client = self.connection.connect().await?;
        match self.action {
            Action::Create(edit) => {
                let request = CreateTenantRequest { name: edit.name.clone(), change: Some(edit.change()) };
                edit.announce("Created", client.create_tenant(request).await?)
            }
            Action::Alter(edit) => {
                let request = AlterTenantRequest { name: edit.name.clone(), change: Some(edit.change()) };
                edit.announce("Changed", client.alter_tenant(request).await?)
            }
            Action::List { scope: None, output } => output.print(&Listing::from(client.list_tenants().await?)),
            Action::List { scope: Some(scope), output } => {
                let contents = Description::of(&scope, client.describe_tenant(scope.tenant()).await?)?.contents;
                if contents.is_empty() && !output.is_json() {
                    note(format_args!("There are no topics in {scope}. `flotilla topic create NAME` makes one."));
                    return Ok(());
                }
                output.print(&contents)
            }
            Action::Describe { scope, output } => {
                output.print(&Description::of(&scope, client.describe_tenant(scope.tenant()).await?)?)
            }
            Action::Delete { name, yes: _ } => {
                client.delete_tenant(&name).await?;
                print(format_args!("Deleted tenant {name}."))
            }
        }
    }
}

#[derive(Args)]
#[command(after_help = "`flotilla topic defaults --tenant NAME` sets what the tenant's new topics get.")]
struct Edit {
    name: String,

    /// What its topics may reserve, over all replicas: 50GB, 2 TiB, unlimited
    #[arg(long, value_name = "SIZE", value_parser = parse_quota, allow_negative_numbers = true)]
    storage_quota: Option<Quota>,

    /// How much it may use of each of the cluster's limits, such as those on topics and groups: 40%, or default
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    share: Option<u32>,

    /// The rule for new topics' names: standard, a regular expression, or none
    #[arg(long, value_name = "RULE", value_parser = parse_convention)]
    naming_convention: Option<String>,

    /// One line on whose it is
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,

    #[command(flatten)]
    output: Output,
}

impl Edit {
    fn change(&self) -> TenantChange {
        TenantChange {
            description: self.description.clone(),
            quota: self.storage_quota,
            naming_convention: self.naming_convention.clone(),
            defaults: None,
            share_percent: self.share,
        }
    }

    fn announce(&self, deed: &str, tenant: v1::Tenant) -> Result<()> {
        let summary = Summary::from(tenant);
        if self.output.is_json() {
            self.output.print(&summary)
        } else {
            print(format_args!("{deed} tenant {}.\n\n{summary}", self.name))
        }
    }
}

pub fn parse_quota(text: &str) -> Result<Quota> {
    if ["unlimited", "none", "-1"].iter().any(|word| word.eq_ignore_ascii_case(text.trim())) {
        return Ok(Quota::RemoveStorageQuota(true));
    }
    parse_size(text).map(Quota::StorageQuotaBytes).map_err(|error| anyhow!("{error}, or unlimited"))
}

/// As the cluster would store it. It is empty for none.
pub fn parse_convention(text: &str) -> Result<String> {
    if ["", "none"].iter().any(|word| word.eq_ignore_ascii_case(text.trim())) {
        return Ok(String::new());
    }
    Ok(Convention::parse(text)?.text().to_owned())
}
