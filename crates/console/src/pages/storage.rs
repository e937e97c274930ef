//! What each tenant may hold, has reserved and holds, and what a new topic would need.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use axum::{Router, routing::get};
use flotilla_base::{
    ErrorKind, Result,
    capacity::{Estimate, Traffic},
    units::{format_decimal_size, format_round_size, parse_count, parse_duration, parse_size},
};
use flotilla_broker::tenants::TenantSummary;
use flotilla_partition::Partition;
use maud::{Markup, html};

use super::shares;
use crate::{
    Console,
    params::{self, Params},
    view::{bar, count, empty, form::refusal, heading, paged, table},
    viewer::{Page, Viewer},
};

const EXAMPLE: [(&str, &str); 5] = [
    ("messages-per-day", "100,000"),
    ("average-size", "5 kB"),
    ("retention", "7d"),
    ("partitions", "1"),
    ("replicas", "3"),
];

pub fn routes() -> Router<Arc<Console>> {
    Router::new().route("/storage", get(show)).merge(shares::routes())
}

async fn show(viewer: Viewer, params: Params) -> Page {
    let tenants = viewer.known_tenants();
    let (shown, pager) = paged(&tenants, &params, "/storage");
    let mut topics = viewer.topics().await;
    topics.retain(|topic| shown.iter().any(|tenant| tenant.name == topic.name.tenant()));
    let partitions: Vec<_> = topics.iter().flat_map(Partition::all).collect();
    let extents = viewer.extents(&partitions).await;
    let mut used = HashMap::<_, Option<u64>>::new();
    for (topic, extent) in partitions.iter().map(Partition::topic).zip(extents) {
        let sum = used.entry(topic.name.tenant()).or_insert(Some(0));
        *sum = sum.zip(extent).map(|(sum, extent)| sum + extent.size_bytes * topic.replication_factor as u64);
    }
    let body = html! {
        (heading("Storage", "Sizes count every replica. A topic reserves its size limit, whether or not it has filled it.", html! { a.button href=(shares::PATH) { "Shares" } }))
        section #tenants.card data-live {
            header {
                h2 { "Tenants" }
                p.legend { span { i.swatch.used {} "used" } span { i.swatch.reserved {} "reserved" } span { i.swatch {} "available" } }
            }
            @if shown.is_empty() { (empty("No tenant to show", "Seeing a tenant's storage takes a right to read the whole tenant.")) }
            @for it in shown { (tenant(it, used.get(it.name.as_str()).copied().unwrap_or(Some(0)))) }
            (pager)
        }
        (calculator(params))
    };
    Page::new("Storage", body)
}

fn tenant(TenantSummary { name, tenant, topics, reserved, .. }: &TenantSummary, used: Option<u64>) -> Markup {
    let whole = tenant.quota_bytes.unwrap_or(reserved.bytes.max(used.unwrap_or(0)));
    let available = tenant.quota_bytes.map(|quota| quota.saturating_sub(reserved.bytes));
    let size = |bytes: Option<u64>, otherwise: &str| bytes.map_or(otherwise.to_owned(), format_round_size);
    html! {
        div.tenant id={ "tenant-" (name) } {
            h3 {
                a href=(params::link("/topics", "in", name)) { (name) }
                small.muted {
                    (count(*topics, "topic"))
                    @if reserved.unbounded_topics > 0 { ", " (reserved.unbounded_topics) " with no size limit" }
                    @if !tenant.description.is_empty() { " · " (tenant.description) }
                }
            }
            (bar(whole, &[("reserved", reserved.bytes), ("used", used.unwrap_or(0))]))
            dl.figures {
                div { dt { "Quota" } dd { (size(tenant.quota_bytes, "none")) } }
                div { dt { "Reserved" } dd { (format_round_size(reserved.bytes)) } }
                div { dt { "Used" } dd { (size(used, "unknown while a partition has no leader")) } }
                div { dt { "Available" } dd { (size(available, "unlimited")) } }
            }
        }
    }
}

fn calculator(params: Params) -> Markup {
    let or_example = |form: Params, (name, value)| if form.has(name) { form } else { form.with(name, value) };
    let form = EXAMPLE.into_iter().fold(params, or_example);
    let estimate = estimate(&form);
    html! {
        section #capacity.card {
            header { h2 { "Capacity calculator" } }
            form.controls action="/storage#capacity" {
                (form.field("messages-per-day", "Messages a day").input())
                (form.field("average-size", "Average size").input())
                (form.field("retention", "Retention").input())
                (form.field("partitions", "Partitions").input())
                (form.field("replicas", "Replicas").input())
                button #submit.primary { "Calculate" }
            }
            (refusal(estimate.as_ref().err()))
            @if let Ok(estimate) = estimate {
                (table(&["Figure", "#Size", "Meaning"], html! {
                    @for (name, bytes, meaning) in estimate.figures() {
                        tr { th scope="row" { (name) } td.number { strong { (format_decimal_size(bytes)) } } td.muted.prose { (meaning) } }
                    }
                }))
            }
        }
    }
}

fn estimate(form: &Params) -> Result<Estimate> {
    let missing = |name: &str| ErrorKind::InvalidRequest.with(format!("give the {}", name.replace('-', " ")));
    let amount = |name, parse: fn(&str) -> Result<u64>| form.read(name, parse)?.ok_or_else(|| missing(name));
    let positive =
        |name| form.count(name)?.and_then(NonZeroU32::new).ok_or_else(|| missing(&format!("{name}, from 1 up")));
    let traffic = Traffic {
        messages_per_day: amount("messages-per-day", parse_count)?,
        average_size: amount("average-size", parse_size)?,
    };
    let retention = form.read("retention", parse_duration)?.ok_or_else(|| missing("retention"))?;
    traffic.estimate(retention, positive("partitions")?, positive("replicas")?)
}
