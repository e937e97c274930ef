//! What each tenant holds of the limits of the whole cluster, and changing its share of them.

use std::sync::Arc;

use axum::{Router, response::Redirect, routing::get};
use flotilla_base::{Error, units::format_size};
use flotilla_broker::tenants::TenantSummary;
use flotilla_metadata::{
    access::{Resource, Right},
    tenant::{Limit, TenantChange, Usage, parse_share},
};
use maud::{Markup, html};

use crate::{
    Console,
    params::Params,
    submitted::Form,
    view::{empty, form::refusal, heading, layout::notice, number, paged, table},
    viewer::{Answer, Page, Viewer, done},
};

pub const PATH: &str = "/storage/shares";
/// After the first two, they are in the order of [`Limit::ALL`].
const HEADINGS: [&str; 8] =
    ["Tenant", "Share", "#Topics", "#Partitions", "#Processors", "#Schemas", "#Users", "#Grants"];

pub fn routes() -> Router<Arc<Console>> {
    Router::new().route(PATH, get(show).post(change))
}

async fn show(viewer: Viewer, params: Params) -> Page {
    listing(&viewer, &params, None)
}

async fn change(viewer: Viewer, Form(form): Form) -> Answer<Redirect> {
    let refused = |error: Error| listing(&viewer, &form, Some(&error));
    let share_percent = Some(parse_share(form.text("share")).map_err(refused)?);
    let change = TenantChange { share_percent, ..TenantChange::default() };
    viewer.alter_tenant(form.text("tenant"), change).await.map_err(refused)?;
    Ok(done(PATH, "saved"))
}

fn listing(viewer: &Viewer, form: &Params, error: Option<&Error>) -> Page {
    let tenants = viewer.known_tenants();
    let (shown, pager) = paged(&tenants, form, PATH);
    let body = html! {
        (heading("Shares", "Each tenant may use a part of every limit that the cluster has as a whole, groups included.", html! {}))
        (notice(form, &[("saved", "The share has been changed.")]))
        (refusal(error))
        @if viewer.may(Right::Admin, Resource::Cluster) {
            form #share.card.controls method="post" action=(PATH) {
                (form.field("tenant", "Give the tenant").required().input())
                (form.field("share", "A share of").placeholder("40%, or default").required().input())
                button #submit { "Change" }
            }
        }
        section #shares.card data-live {
            @if shown.is_empty() { (empty("No tenant to show", "Seeing a tenant's share takes a right to read the whole tenant.")) } @else {
                (table(&HEADINGS, html! { @for tenant in shown { (row(tenant)) } }))
                (pager)
            }
        }
    };
    Page::new("Shares", body).after(error)
}

fn row(summary: &TenantSummary) -> Markup {
    let amount = |limit: Limit, amount: usize| match limit {
        Limit::SchemaBytes => html! { (format_size(amount as u64)) },
        _ => html! { (number(amount)) },
    };
    html! {
        tr {
            th scope="row" { (summary.name) }
            td { (summary.share_percent) "%" @if summary.tenant.share_percent.is_none() { " " small.muted { "by default" } } }
            @for &Usage { limit, used, share } in &summary.usage {
                td.number.bad[used >= share] { (amount(limit, used)) " of " (amount(limit, share)) }
            }
        }
    }
}
