//! The `Tenants` service.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{ErrorKind, Result, Settings};
use flotilla_broker::{
    Loss, ProcessorStep,
    tenants::{Effect, Environments, Outline, Rehearsal, Step, TenantContents, TenantSummary, TopicStep},
};
use flotilla_metadata::{
    Topic,
    tenant::{Action, Convention, DefaultsChange, TenantChange, TopicDefaults, Usage},
};
use flotilla_proto::v1::{self, step, tenant_change::Quota, tenants_server::Tenants};
use tonic::Request;

use crate::{
    access::read_grants,
    admin::{topic_change, topic_spec},
    processors,
    service::Service,
    status::{Answer, IntoStatus, detail, respond},
};

#[tonic::async_trait]
impl Tenants for Service {
    async fn create_tenant(&self, request: Request<v1::CreateTenantRequest>) -> Answer<v1::CreateTenantResponse> {
        let v1::CreateTenantRequest { name, change } = request.into_inner();
        let created = self.session()?.create_tenant(&name, tenant_change(change)).await;
        respond(created.map(|summary| v1::CreateTenantResponse { tenant: Some(tenant(summary)) }))
    }

    async fn list_tenants(&self, _: Request<v1::ListTenantsRequest>) -> Answer<v1::ListTenantsResponse> {
        let tenants = self.session()?.tenants().await;
        respond(tenants.map(|all| v1::ListTenantsResponse { tenants: all.into_iter().map(tenant).collect() }))
    }

    async fn describe_tenant(&self, request: Request<v1::DescribeTenantRequest>) -> Answer<v1::DescribeTenantResponse> {
        respond(self.session()?.describe_tenant(&request.get_ref().name).await.map(contents))
    }

    async fn alter_tenant(&self, request: Request<v1::AlterTenantRequest>) -> Answer<v1::AlterTenantResponse> {
        let v1::AlterTenantRequest { name, change } = request.into_inner();
        let altered = self.session()?.alter_tenant(&name, tenant_change(change)).await;
        respond(altered.map(|summary| v1::AlterTenantResponse { tenant: Some(tenant(summary)) }))
    }

    async fn delete_tenant(&self, request: Request<v1::DeleteTenantRequest>) -> Answer<v1::DeleteTenantResponse> {
        respond(self.session()?.delete_tenant(&request.get_ref().name).await.map(|()| v1::DeleteTenantResponse {}))
    }

    async fn describe_defaults(
        &self,
        request: Request<v1::DescribeDefaultsRequest>,
    ) -> Answer<v1::DescribeDefaultsResponse> {
        let found = self.session()?.topic_defaults(request.get_ref().tenant.as_deref()).await;
        respond(found.map(|(own, effective)| v1::DescribeDefaultsResponse {
            own: Some(defaults(&own)),
            effective: Some(defaults(&effective)),
        }))
    }

    async fn alter_cluster_defaults(
        &self,
        request: Request<v1::AlterClusterDefaultsRequest>,
    ) -> Answer<v1::AlterClusterDefaultsResponse> {
        let altered = self.session()?.alter_cluster_defaults(defaults_change(request.into_inner().change)).await;
        respond(altered.map(|()| v1::AlterClusterDefaultsResponse {}))
    }

    async fn rehearse(&self, request: Request<v1::RehearseRequest>) -> Answer<v1::RehearseResponse> {
        let session = self.session()?;
        let steps = request.into_inner().steps.into_iter().map(step).collect::<Result<_>>();
        let rehearsal = session.rehearse(steps.map_err(IntoStatus::into_status)?).await;
        respond(rehearsal.map(|Rehearsal { outcomes, tenants }| v1::RehearseResponse {
            outcomes: outcomes.into_iter().map(outcome).collect(),
            tenants: tenants.into_iter().map(tenant).collect(),
        }))
    }

    async fn describe_environment(
        &self,
        _: Request<v1::DescribeEnvironmentRequest>,
    ) -> Answer<v1::DescribeEnvironmentResponse> {
        let session = self.session()?;
        let describe = |Environments { cluster, administers_cluster, tenants }| v1::DescribeEnvironmentResponse {
            environment: cluster,
            administers_cluster,
            tenants: tenants.into_iter().map(|(name, environment)| (name, environment.unwrap_or_default())).collect(),
            home: session.home().to_string(),
        };
        respond(session.environments().await.map(describe))
    }

    async fn record_environment(
        &self,
        request: Request<v1::RecordEnvironmentRequest>,
    ) -> Answer<v1::RecordEnvironmentResponse> {
        let v1::RecordEnvironmentRequest { environment, tenants } = request.into_inner();
        respond(
            self.session()?.record_environment(environment, tenants).await.map(|()| v1::RecordEnvironmentResponse {}),
        )
    }
}

fn tenant_change(change: Option<v1::TenantChange>) -> TenantChange {
    let v1::TenantChange { description, quota, naming_convention, defaults, share_percent } =
        change.unwrap_or_default();
    let (quota_bytes, remove_quota) = match quota {
        Some(Quota::StorageQuotaBytes(bytes)) => (Some(bytes), false),
        Some(Quota::RemoveStorageQuota(remove)) => (None, remove),
        None => (None, false),
    };
    let defaults = defaults_change(defaults);
    TenantChange { description, quota_bytes, remove_quota, convention: naming_convention, defaults, share_percent }
}

fn defaults_change(change: Option<v1::DefaultsChange>) -> DefaultsChange {
    let v1::DefaultsChange { reset_all, reset, set } = change.unwrap_or_default();
    let v1::TopicDefaults { partitions, replication_factor, settings } = set.unwrap_or_default();
    DefaultsChange { reset_all, reset, partitions, replication_factor, set: settings }
}

fn step(step: v1::Step) -> Result<Step> {
    let unknown = || ErrorKind::InvalidRequest.with("a step has no action that this node knows: upgrade the node");
    Ok(match step.action.ok_or_else(unknown)? {
        step::Action::CreateTenant(it) => {
            Step::Tenant(Action::Create { name: it.name, change: tenant_change(it.change) })
        }
        step::Action::AlterTenant(it) => {
            Step::Tenant(Action::Alter { name: it.name, change: tenant_change(it.change) })
        }
        step::Action::CreateTopic(it) => Step::Topic(it.name.clone(), TopicStep::Create(topic_spec(it))),
        step::Action::AlterTopic(it) => Step::Topic(it.name.clone(), TopicStep::Alter(topic_change(it))),
        step::Action::ShrinkTopic(it) => Step::Topic(it.name, TopicStep::Shrink(it.partitions)),
        step::Action::SetSchema(it) => {
            crate::schemas::new_model(it).map(|(topic, model)| Step::Topic(topic, TopicStep::SetModel(model)))?
        }
        step::Action::CreateProcessor(it) => {
            Step::Processor(it.name, ProcessorStep::Create(processors::fields(it.spec)))
        }
        step::Action::UpdateProcessor(it) => {
            Step::Processor(it.name, ProcessorStep::Update(processors::fields(it.spec)))
        }
        step::Action::DeleteProcessor(it) => Step::Processor(it.name, ProcessorStep::Delete),
        step::Action::DeleteTopic(it) => Step::Topic(it.name, TopicStep::Delete),
        step::Action::AddGrants(it) => Step::Grant(read_grants(&it.grants)?),
        step::Action::RemoveGrants(it) => Step::Withdraw(read_grants(&it.grants)?),
    })
}

fn outcome(outcome: Result<Effect>) -> v1::StepOutcome {
    let outline = |topic: Outline| v1::TopicOutline {
        partitions: topic.partitions as u32,
        replication_factor: topic.replication_factor as u32,
        settings: values(&topic.settings),
        reserved_bytes: topic.reserved_bytes,
        under_quota: topic.settings.is_under_quota(),
        default_limits_note: topic.settings.default_limits_note().unwrap_or_default(),
    };
    let counted = |it: &Loss| v1::Loss {
        description: it.to_string(),
        records: it.records,
        needs_consent: it.needs_consent,
        retired_topics: it.retired_topics.clone(),
    };
    match outcome {
        Ok(Effect { after, losses, .. }) => v1::StepOutcome {
            refusal: None,
            counted_losses: losses.iter().map(counted).collect(),
            losses: losses.into_iter().filter(|_| after.is_some()).map(|loss| loss.cause).collect(),
            topic: after.map(outline),
        },
        Err(error) => v1::StepOutcome { refusal: Some(detail(error)), ..Default::default() },
    }
}

fn tenant(TenantSummary { name, tenant, topics, reserved, share_percent, usage }: TenantSummary) -> v1::Tenant {
    let limit_usage =
        |it: Usage| v1::LimitUsage { limit: it.limit.name().into(), used: it.used as u64, share: it.share as u64 };
    let convention = tenant.convention.as_ref();
    v1::Tenant {
        name,
        description: tenant.description.clone(),
        storage_quota_bytes: tenant.quota_bytes,
        naming_convention: convention.map_or("", Convention::text).to_owned(),
        naming_example: convention.map_or("", Convention::example).to_owned(),
        defaults: Some(defaults(&tenant.defaults)),
        topics: topics as u32,
        reserved_bytes: reserved.bytes,
        unbounded_topics: reserved.unbounded_topics as u32,
        share_percent,
        share_is_set: tenant.share_percent.is_some(),
        usage: usage.into_iter().map(limit_usage).collect(),
    }
}

fn contents(TenantContents { summary, topics, homes }: TenantContents) -> v1::DescribeTenantResponse {
    let storage = |(topic, used_bytes): (Arc<Topic>, _)| v1::TopicStorage {
        full_name: topic.name.full().to_owned(),
        partitions: topic.partitions.len() as u32,
        replication_factor: topic.replication_factor as u32,
        reserved_bytes: topic.reserved_bytes(),
        used_bytes,
    };
    v1::DescribeTenantResponse {
        tenant: Some(tenant(summary)),
        topics: topics.into_iter().map(storage).collect(),
        homes: homes.iter().map(ToString::to_string).collect(),
    }
}

fn defaults(TopicDefaults { partitions, replication_factor, settings }: &TopicDefaults) -> v1::TopicDefaults {
    v1::TopicDefaults { partitions: *partitions, replication_factor: *replication_factor, settings: values(settings) }
}

fn values(settings: &Settings) -> BTreeMap<String, String> {
    settings.overrides().map(|(name, value)| (name.clone(), value.clone())).collect()
}
