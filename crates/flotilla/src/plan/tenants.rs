//! `[tenants.NAME]`. A key that the file leaves out is left as it is, and no tenant is ever deleted.

use anyhow::Result;
use flotilla_base::check_scope_name;
use flotilla_client::Client;
use flotilla_metadata::tenant::parse_share;
use flotilla_proto::v1::{
    self, AlterTenantRequest, CreateTenantRequest, DefaultsChange, TenantChange, TopicDefaults, step::Action,
    tenant_change::Quota,
};

use super::{
    change::{Change, Stage, Verb},
    document::Fields,
    environments::{Declaration, Declared},
    values,
};
use crate::{
    commands::tenant::{limit, parse_convention, parse_quota},
    ui::output::{in_quotes, or_dash},
};

#[derive(Clone, Default)]
pub struct Tenant {
    description: Option<String>,
    quota: Option<Quota>,
    share: Option<u32>,
    convention: Option<String>,
    defaults: Option<TopicDefaults>,
}

impl Declaration for Tenant {
    fn overlay(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        fields.update("description", &mut self.description, str::parse::<String>)?;
        fields.update("storage-quota", &mut self.quota, parse_quota)?;
        fields.update("share", &mut self.share, parse_share)?;
        fields.update("naming-convention", &mut self.convention, parse_convention)?;
        if let Some(defaults) = fields.take("defaults")? {
            defaults.read(|fields| values::overlay(self.defaults.get_or_insert_default(), fields))?;
        }
        Ok(())
    }

    fn check(&self, name: &str) -> Result<()> {
        Ok(check_scope_name("tenant", name)?)
    }
}

pub async fn changes(client: &Client, declared: &[Declared<Tenant>]) -> Result<Vec<Change>> {
    let (existing, mut changes) = (client.list_tenants().await?, Vec::new());
    for Declared { name, place, wanted, .. } in declared.iter().filter(|tenant| !tenant.is_excluded) {
        let Some(present) = existing.iter().find(|tenant| tenant.name == *name) else {
            let change = wanted.beyond(&v1::Tenant::default());
            let details = in_words(&change, None);
            let step = Action::CreateTenant(CreateTenantRequest { name: name.clone(), change: Some(change) });
            let subject = (Verb::Create, "tenant", name.as_str());
            changes.push(Change::of_step(Stage::Tenants, subject, place, client, step).with_details(details));
            continue;
        };
        let mut early = wanted.beyond(present);
        let is_tighter = |quota: &mut Quota| {
            bytes(*quota).is_some_and(|new| present.storage_quota_bytes.is_none_or(|old| new < old))
        };
        let late = TenantChange { quota: early.quota.take_if(is_tighter), ..TenantChange::default() };
        for (stage, change) in [(Stage::Tenants, early), (Stage::TighterQuotas, late)] {
            if change != TenantChange::default() {
                let details = in_words(&change, Some(present));
                let step = Action::AlterTenant(AlterTenantRequest { name: name.clone(), change: Some(change) });
                let subject = (Verb::Alter, "tenant", name.as_str());
                changes.push(Change::of_step(stage, subject, place, client, step).with_details(details));
            }
        }
    }
    Ok(changes)
}

impl Tenant {
    /// Only what differs, so that a tenant's own admin can apply a file that states the quota.
    fn beyond(&self, present: &v1::Tenant) -> TenantChange {
        let defaults =
            self.defaults.clone().filter(|defaults| *defaults != present.defaults.clone().unwrap_or_default());
        TenantChange {
            description: self.description.clone().filter(|text| *text != present.description),
            quota: self.quota.filter(|quota| bytes(*quota) != present.storage_quota_bytes),
            share_percent: self.share.filter(|percent| *percent != given_share(present)),
            naming_convention: self.convention.clone().filter(|text| *text != present.naming_convention),
            defaults: defaults.map(|set| DefaultsChange { reset_all: true, reset: Vec::new(), set: Some(set) }),
        }
    }
}

fn bytes(quota: Quota) -> Option<u64> {
    if let Quota::StorageQuotaBytes(bytes) = quota { Some(bytes) } else { None }
}

/// 0 stands for the default share, as it does in a change.
fn given_share(tenant: &v1::Tenant) -> u32 {
    if tenant.share_is_set { tenant.share_percent } else { 0 }
}

fn in_words(change: &TenantChange, present: Option<&v1::Tenant>) -> Vec<String> {
    let defaults = |defaults: &Option<TopicDefaults>| {
        format!("{{{}}}", defaults.iter().flat_map(values::in_words).collect::<Vec<_>>().join(", "))
    };
    let share = |percent: u32| if percent == 0 { "default".to_owned() } else { format!("{percent}%") };
    let old = present.cloned().unwrap_or_default();
    let keys = [
        ("description", in_quotes(&old.description), change.description.as_deref().map(in_quotes)),
        ("storage-quota", limit(old.storage_quota_bytes), change.quota.map(|new| limit(bytes(new)))),
        ("share", share(given_share(&old)), change.share_percent.map(share)),
        ("naming-convention", old.naming_convention, change.naming_convention.clone()),
        ("defaults", defaults(&old.defaults), change.defaults.as_ref().map(|change| defaults(&change.set))),
    ];
    let line = |(key, old, new): (_, String, Option<String>)| match present {
        Some(_) => Some(format!("{key}: {} -> {}", or_dash(&old), or_dash(&new?))),
        None => Some(format!("{key} = {}", new?)),
    };
    keys.into_iter().filter_map(line).collect()
}
