//! The calls that manage tenants and the defaults of topics, and those that `flotilla plan` makes.

use std::sync::Arc;

use flotilla_proto::v1::{
    AlterClusterDefaultsRequest, AlterTenantRequest, CreateTenantRequest, DefaultsChange, DeleteTenantRequest,
    DescribeDefaultsRequest, DescribeDefaultsResponse, DescribeEnvironmentRequest, DescribeEnvironmentResponse,
    DescribeTenantRequest, DescribeTenantResponse, ListTenantsRequest, Reason, RecordEnvironmentRequest,
    RehearseRequest, RehearseResponse, Step, Tenant, tenant_change::Quota,
};

use crate::{Client, Result, node::Node};

/// These are retried like the other admin calls.
impl Client {
    /// If an attempt's answer is lost and the next finds the tenant there as asked for, that is a success.
    pub async fn create_tenant(&self, request: CreateTenantRequest) -> Result<Tenant> {
        let create = |node: Arc<Node>, request| async move { node.tenants().create_tenant(request).await };
        match self.call_noting_doubt(request.clone(), create).await {
            (Err(error), true) if error.reason() == Some(Reason::AlreadyExists) => {
                let found = self.describe_tenant(&request.name).await?.tenant.unwrap_or_default();
                if fulfils(&found, request) { Ok(found) } else { Err(error) }
            }
            (outcome, _) => Ok(outcome?.tenant.unwrap_or_default()),
        }
    }

    pub async fn list_tenants(&self) -> Result<Vec<Tenant>> {
        let list = |node: Arc<Node>, request| async move { node.tenants().list_tenants(request).await };
        Ok(self.call(ListTenantsRequest {}, list).await?.tenants)
    }

    pub async fn describe_tenant(&self, name: &str) -> Result<DescribeTenantResponse> {
        let describe = |node: Arc<Node>, request| async move { node.tenants().describe_tenant(request).await };
        self.call(DescribeTenantRequest { name: name.to_owned() }, describe).await
    }

    pub async fn alter_tenant(&self, request: AlterTenantRequest) -> Result<Tenant> {
        let alter = |node: Arc<Node>, request| async move { node.tenants().alter_tenant(request).await };
        Ok(self.call(request, alter).await?.tenant.unwrap_or_default())
    }

    /// If an attempt's answer is lost and the next finds the tenant gone, that is a success.
    pub async fn delete_tenant(&self, name: &str) -> Result<()> {
        let delete = |node: Arc<Node>, request| async move { node.tenants().delete_tenant(request).await };
        match self.call_noting_doubt(DeleteTenantRequest { name: name.to_owned() }, delete).await {
            (Err(error), true) if error.reason() == Some(Reason::NotFound) => Ok(()),
            (outcome, _) => outcome.map(drop),
        }
    }

    /// The topic defaults of a tenant, or else of the cluster.
    pub async fn describe_defaults(&self, tenant: Option<&str>) -> Result<DescribeDefaultsResponse> {
        let describe = |node: Arc<Node>, request| async move { node.tenants().describe_defaults(request).await };
        self.call(DescribeDefaultsRequest { tenant: tenant.map(str::to_owned) }, describe).await
    }

    pub async fn alter_cluster_defaults(&self, change: DefaultsChange) -> Result<()> {
        let alter = |node: Arc<Node>, request| async move { node.tenants().alter_cluster_defaults(request).await };
        self.call(AlterClusterDefaultsRequest { change: Some(change) }, alter).await.map(drop)
    }

    /// Says what the steps would come to, and makes none of them.
    pub async fn rehearse(&self, steps: Vec<Step>) -> Result<RehearseResponse> {
        let rehearse = |node: Arc<Node>, request| async move { node.tenants().rehearse(request).await };
        self.call(RehearseRequest { steps }, rehearse).await
    }

    pub async fn describe_environment(&self) -> Result<DescribeEnvironmentResponse> {
        let describe = |node: Arc<Node>, request| async move { node.tenants().describe_environment(request).await };
        self.call(DescribeEnvironmentRequest {}, describe).await
    }

    pub async fn record_environment(&self, request: RecordEnvironmentRequest) -> Result<()> {
        let record = |node: Arc<Node>, request| async move { node.tenants().record_environment(request).await };
        self.call(request, record).await.map(drop)
    }
}

fn fulfils(tenant: &Tenant, request: CreateTenantRequest) -> bool {
    let asked = request.change.unwrap_or_default();
    let quota = asked.quota.filter(|quota| matches!(quota, Quota::StorageQuotaBytes(_)));
    tenant.storage_quota_bytes.map(Quota::StorageQuotaBytes) == quota
        && (if tenant.share_is_set { tenant.share_percent } else { 0 }) == asked.share_percent()
        && tenant.description == asked.description()
        && tenant.naming_convention.eq_ignore_ascii_case(asked.naming_convention().trim())
}
