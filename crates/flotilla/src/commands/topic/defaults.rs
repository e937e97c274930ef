//! `flotilla topic defaults`.

use std::{collections::BTreeMap, fmt};

use anyhow::Result;
use clap::Args;
use flotilla_base::settings::{RETENTION_BYTES, RETENTION_MS, Setting};
use flotilla_proto::v1::{AlterTenantRequest, DefaultsChange, DescribeDefaultsResponse, TenantChange, TopicDefaults};
use serde::Serialize;

use super::flags::Values;
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        output::{Output, Table, note},
    },
};

#[derive(Args)]
#[command(after_help = "A topic copies its defaults when it is created, so a change affects no topic that exists.")]
pub struct Defaults {
    /// The defaults of this tenant, which come before the cluster's
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    #[command(flatten)]
    values: Values,
    /// Drop a default: partitions, replication-factor or a setting. It can be repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    reset: Vec<String>,
    #[command(flatten)]
    output: Output,
}

impl Defaults {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let set = self.values.defaults().map_err(Usage)?;
        let client = connection.connect().await?;
        if set != TopicDefaults::default() || !self.reset.is_empty() {
            let change = DefaultsChange { reset_all: false, reset: self.reset, set: Some(set) };
            match self.tenant.clone() {
                Some(name) => {
                    let change = Some(TenantChange { defaults: Some(change), ..TenantChange::default() });
                    client.alter_tenant(AlterTenantRequest { name, change }).await?;
                }
                None => client.alter_cluster_defaults(change).await?,
            }
            note("Changed the defaults. Topics that exist stay as they are.");
        }
        self.output.print(&Report::from(client.describe_defaults(self.tenant.as_deref()).await?))
    }
}

#[derive(Serialize)]
struct Report {
    partitions: u32,
    replication_factor: u32,
    settings: BTreeMap<String, String>,
    /// The keys that the tenant, or else the cluster, has set itself.
    overridden: Vec<String>,
}

impl From<DescribeDefaultsResponse> for Report {
    fn from(DescribeDefaultsResponse { own, effective }: DescribeDefaultsResponse) -> Self {
        let (own, mut effective) = (own.unwrap_or_default(), effective.unwrap_or_default());
        for Setting { name, default, .. } in [RETENTION_MS, RETENTION_BYTES] {
            effective.settings.entry(name.to_owned()).or_insert_with(|| default.unwrap_or_default().to_owned());
        }
        let numbers = [own.partitions.and(Some("partitions")), own.replication_factor.and(Some("replication-factor"))];
        Self {
            partitions: effective.partitions(),
            replication_factor: effective.replication_factor(),
            settings: effective.settings,
            overridden: numbers.into_iter().flatten().map(str::to_owned).chain(own.settings.into_keys()).collect(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["KEY", "DEFAULT", "SET HERE"]);
        let mut row = |key: &str, value: &dyn fmt::Display| {
            table.row([&key, value, if self.overridden.iter().any(|own| own == key) { &"yes" } else { &"no" }]);
        };
        row("partitions", &self.partitions);
        row("replication-factor", &self.replication_factor);
        self.settings.iter().for_each(|(name, value)| row(name, &Setting::show(name, value)));
        table.fmt(f)
    }
}
