//! What the tenants hold of the limits of the whole cluster.

use flotilla_broker::tenants::TenantSummary;
use flotilla_metadata::tenant::Limit;

use super::exposition::Exposition;

/// A tenant is near its share of a limit from this much of it on.
const NEAR_PERCENT: usize = 90;

pub fn expose(out: &mut Exposition, tenants: &[TenantSummary]) {
    let usage_of = |limit: Limit| {
        tenants.iter().filter_map(move |it| Some((it.name.as_str(), *it.usage.iter().find(|it| it.limit == limit)?)))
    };
    let percents = tenants.iter().map(|it| (it.name.as_str(), u64::from(it.share_percent)));
    out.named_gauges(
        "tenant_share_percent",
        "How much of each cluster-wide limit a tenant may use.",
        "tenant",
        percents,
    );
    for limit in Limit::ALL {
        let (name, help) = (format!("tenant_{}", limit.name()), format!("The {} that a tenant holds.", limit.noun()));
        out.named_gauges(&name, &help, "tenant", usage_of(limit).map(|(tenant, it)| (tenant, it.used as u64)));
    }
    let near = |limit: Limit| usage_of(limit).filter(|(_, it)| it.used * 100 >= it.share * NEAR_PERCENT).count();
    let help = format!("Tenants that hold {NEAR_PERCENT}% or more of their share of a limit.");
    out.gauges("tenants_near_share", &help, "limit", Limit::ALL.map(|limit| (limit.name(), near(limit) as u64)));
}
