//! What a cluster remembers of the last `apply`, which keeps one environment from landing on another's cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use flotilla_base::Home;
use flotilla_client::Client;
use flotilla_proto::v1::{DescribeEnvironmentResponse, RecordEnvironmentRequest};

use super::file::File;

pub struct Record {
    /// The environment that is being applied.
    pub environment: String,
    pub cluster_id: String,
    /// Where the caller's bare names lie.
    pub home: Home,
    last: DescribeEnvironmentResponse,
    /// The tenants that the file has anything in.
    tenants: BTreeSet<String>,
}

impl Record {
    pub async fn fetch(client: &Client, file: &File, cluster_id: String) -> Result<Self> {
        let name = &file.environment.name;
        let last = client.describe_environment().await?;
        let home = Home::parse(&last.home)?;
        Ok(Self { environment: name.clone(), cluster_id, tenants: file.concerned_tenants(&home), home, last })
    }

    pub fn concerns(&self, tenant: &str) -> bool {
        self.tenants.contains(tenant)
    }

    /// Says so if the cluster, or one of the file's tenants, last took another environment.
    pub fn risk(&self) -> Option<String> {
        let own = self.tenants.iter().filter_map(|tenant| Some((format!("tenant {tenant}"), self.of_tenant(tenant)?)));
        let is_overruled = !self.last.administers_cluster
            && !self.tenants.is_empty()
            && self.tenants.iter().all(|tenant| self.of_tenant(tenant).is_some());
        let cluster =
            self.last.environment.as_deref().filter(|_| !is_overruled).map(|it| ("this cluster".to_owned(), it));
        let (who, last) = cluster.into_iter().chain(own).find(|(_, last)| !self.is_this(last))?;
        Some(format!("{who} last took the environment {last}, and this is {}", self.environment))
    }

    /// A cluster admin marks the cluster, and a tenant's admin that tenant. Anyone else leaves no mark.
    pub async fn update(&self, client: &Client) -> Result<()> {
        let mut request = RecordEnvironmentRequest { environment: self.environment.clone(), tenants: Vec::new() };
        let is_due = if self.last.administers_cluster {
            self.last.environment.is_none() || self.risk().is_some()
        } else {
            let is_stale = |tenant: &&String| {
                let last = self.of_tenant(tenant).or(self.last.environment.as_deref());
                self.last.tenants.contains_key(*tenant) && !last.is_some_and(|last| self.is_this(last))
            };
            request.tenants = self.tenants.iter().filter(is_stale).cloned().collect();
            !request.tenants.is_empty()
        };
        if is_due {
            client.record_environment(request).await?;
        }
        Ok(())
    }

    fn of_tenant(&self, tenant: &str) -> Option<&str> {
        self.last.tenants.get(tenant).map(String::as_str).filter(|environment| !environment.is_empty())
    }

    fn is_this(&self, environment: &str) -> bool {
        environment.eq_ignore_ascii_case(&self.environment)
    }
}
