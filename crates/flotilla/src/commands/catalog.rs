//! `flotilla catalog`.

use std::{fmt, time::Duration};

use anyhow::Result;
use clap::Args;
use flotilla_base::units::{format_duration, format_size};
use flotilla_metadata::access::UserName;
use flotilla_proto::v1::{CatalogTopic, GetCatalogResponse};
use serde::Serialize;

use super::{acl, schema::Outline};
use crate::{
    config::connection::Connection,
    ui::output::{Output, Table, comma_list, known, or_dash},
};

#[derive(Args)]
pub struct Catalog {
    /// Show it for a user whom you are an admin of [default: yourself]
    #[arg(long, value_name = "NAME")]
    user: Option<UserName>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Catalog {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        self.output.print(&Report::from(client.catalog(self.user.as_ref().map(UserName::as_str)).await?))
    }
}

#[derive(Serialize)]
struct Report {
    principal: String,
    home: String,
    bootstrap_servers: Vec<String>,
    tls: bool,
    topics: Vec<Topic>,
    grants: acl::Listing,
}

#[derive(Serialize)]
struct Topic {
    name: String,
    full_name: String,
    description: String,
    rights: Vec<String>,
    partitions: u32,
    retention_ms: Option<u64>,
    retention_bytes: Option<u64>,
    compacted: bool,
    schema: Option<Outline>,
}

impl From<GetCatalogResponse> for Report {
    fn from(catalog: GetCatalogResponse) -> Self {
        let GetCatalogResponse { principal, home, topics, grants, bootstrap_servers, tls } = catalog;
        let topics = topics.into_iter().map(Topic::from).collect();
        Self { principal, home, bootstrap_servers, tls, topics, grants: grants.into() }
    }
}

impl From<CatalogTopic> for Topic {
    fn from(topic: CatalogTopic) -> Self {
        let schema = topic.schema.as_ref().and_then(|schema| Outline::of(schema).ok());
        let rights = topic.rights().map(acl::name_of).collect();
        let CatalogTopic { name, full_name, description, partitions, retention_ms, retention_bytes, compacted, .. } =
            topic;
        Self { name, full_name, description, rights, partitions, retention_ms, retention_bytes, compacted, schema }
    }
}

impl Topic {
    fn retention(&self) -> String {
        let time = self.retention_ms.map(|ms| format_duration(Duration::from_millis(ms)));
        let size = self.retention_bytes.map(|bytes| format!("{} a partition", format_size(bytes)));
        let limits: Vec<_> = self.compacted.then(|| "compacted".into()).into_iter().chain(time).chain(size).collect();
        if limits.is_empty() { "forever".into() } else { limits.join(", ") }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Catalog of {}, whose bare names lie in {}\n", self.principal, self.home)?;
        if self.topics.is_empty() {
            writeln!(f, "There is no topic that it may use.\n")?;
        } else {
            let mut table = Table::new(["TOPIC", "RIGHTS", "PARTITIONS", "RETENTION", "MODEL", "DESCRIPTION"]);
            for it in &self.topics {
                table.row([
                    &it.name,
                    &comma_list(&it.rights),
                    &it.partitions,
                    &it.retention(),
                    &known(it.schema.as_ref()),
                    &or_dash(&it.description),
                ]);
            }
            writeln!(f, "{table}\n")?;
        }
        if !self.grants.0.is_empty() {
            writeln!(f, "{}\n", self.grants)?;
        }
        let servers = comma_list(&self.bootstrap_servers);
        let [flotilla, java, kcat] = match self.tls {
            true => [" --credentials DIR", ", and the lines of DIR/client.properties", " -F DIR/librdkafka.properties"],
            false => [""; 3],
        };
        writeln!(f, "To connect{}:", if self.tls { ", with the credentials folder DIR" } else { "" })?;
        let mut ways = Table::without_headings();
        ways.row([&"flotilla", &format_args!("--bootstrap-server {servers}{flotilla}")]);
        ways.row([&"Java", &format_args!("bootstrap.servers={servers}{java}")]);
        ways.row([&"kcat", &format_args!("-b {servers}{kcat}")]);
        ways.fmt(f)
    }
}
