//! The topics, as a tree of tenants, products and components.

mod detail;
mod editing;
pub mod retired;
mod settings;

use std::{collections::BTreeMap, sync::Arc};

use axum::{Router, routing::get};
use flotilla_base::units::{format_duration, format_round_size, format_size};
use flotilla_broker::{Condition, LogHealth};
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
    data_model::Version,
};
use flotilla_partition::{Extent, Partition};
use maud::{Markup, html};

use crate::{
    Console,
    params::{self, Params},
    view::{
        bar, condition_badge, count, empty,
        form::{is_sought, search},
        heading,
        layout::notice,
        number, or_dash, paged, snippet, table,
    },
    viewer::{Page, Viewer},
};

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/topics", get(list))
        .route("/topics/new", get(editing::new).post(editing::create))
        .route("/topics/show", get(detail::show))
        .route("/topics/edit", get(editing::edit).post(editing::alter))
        .route("/topics/delete", get(editing::confirm).post(editing::delete))
}

/// The address of a page about one topic.
pub fn url(path: &str, topic: &Topic) -> String {
    params::link(path, "topic", topic.name.full())
}

pub fn link(viewer: &Viewer, topic: &Topic) -> Markup {
    html! { a.name href=(url("/topics/show", topic)) { (viewer.name_of(&topic.name)) } }
}

pub fn worst(logs: &[LogHealth]) -> Condition {
    logs.iter().map(|log| log.condition).min().unwrap_or(Condition::Healthy)
}

/// How long its records are kept, in words.
pub fn retention(topic: &Topic) -> String {
    let limits = [
        topic.settings.is_compacted().then(|| "compacted".to_owned()),
        topic.settings.retention().map(format_duration),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    if limits.is_empty() { "forever".to_owned() } else { limits.join(", ") }
}

pub fn model_name(version: &Version) -> String {
    format!("{}, version {}", version.definition.format.title(), version.number)
}

/// The topic's data model, if it has one.
pub fn model(topic: &Topic) -> Markup {
    html! {
        @if let Some(version) = topic.models.current() {
            section #model.card {
                header {
                    h2 { "Data model" span.tag { (model_name(version)) } }
                    @if let Some(message) = &version.definition.message { code { (message) } }
                }
                div.parts { (snippet(&version.definition.text)) }
            }
        }
    }
}

/// The top of each page about one topic, with the tabs that the viewer may use.
pub fn masthead(viewer: &Viewer, topic: &Topic, current: &str) -> Markup {
    let may = |right| viewer.may(right, Resource::Topic(&topic.name));
    let tabs = [
        ("/topics/show", "Overview", true),
        ("/records", "Records", may(Right::Read)),
        ("/records/produce", "Produce", may(Right::Write) && !topic.is_read_only()),
        ("/topics/edit", "Edit", may(Right::Admin)),
        ("/topics/delete", "Delete", may(Right::Admin)),
    ];
    let parts: Vec<_> = topic.name.full().split('/').collect();
    html! {
        nav.crumbs aria-label="Scope" {
            a href="/topics" { "Topics" }
            @for depth in 1..parts.len() { a href=(params::link("/topics", "in", parts[..depth].join("/"))) { (parts[depth - 1]) } }
        }
        (heading(topic.name.last_part(), &topic.description, html! {}))
        nav.tabs aria-label="This topic" {
            @for (path, name, _) in tabs.into_iter().filter(|(.., is_allowed)| *is_allowed) {
                a href=(url(path, topic)) aria-current=[(path == current).then_some("page")] { (name) }
            }
        }
    }
}

/// What is held against what may be, for this many partitions.
fn fill(topic: &Topic, partitions: usize, bytes: Option<u64>) -> Markup {
    let limit = topic.settings.size_bound().map(|bound| bound.saturating_mul(partitions as u64));
    html! {
        div.gauge {
            @if let Some(limit) = limit { (bar(limit, &[("used", bytes.unwrap_or(0))])) }
            span { (or_dash(bytes.map(format_size))) @if let Some(limit) = limit { span.muted { " of " (format_round_size(limit)) } } }
        }
    }
}

/// `None` if a partition has no leader to say.
fn sum(extents: &[Option<Extent>], of: impl Fn(Extent) -> u64) -> Option<u64> {
    extents.iter().map(|extent| extent.map(&of)).sum()
}

fn scope_of(topic: &Topic) -> &str {
    topic.name.full().rsplit_once('/').map_or("", |(scope, _)| scope)
}

fn lies_in(topic: &Topic, scope: &str) -> bool {
    scope.is_empty() || topic.name.full().strip_prefix(scope).is_some_and(|rest| rest.starts_with('/'))
}

async fn list(viewer: Viewer, params: Params) -> Page {
    let mut all = viewer.topics().await;
    let total = all.len();
    all.retain(|topic| is_sought(&params, &[topic.name.full(), &topic.description]));
    all.sort_by(|a, b| (scope_of(a), &a.name).cmp(&(scope_of(b), &b.name)));
    let scope = params.text("in");
    let chosen: Vec<_> = all.iter().filter(|topic| lies_in(topic, scope)).collect();
    let (shown, pager) = paged(&chosen, &params, "/topics");
    let partitions: Vec<_> = shown.iter().flat_map(|topic| Partition::all(topic)).collect();
    let mut extents = viewer.extents(&partitions).await.into_iter();
    let mut row =
        |topic: &Arc<Topic>| row(&viewer, topic, &Vec::from_iter(extents.by_ref().take(topic.partitions.len())));
    let create = html! { a.button.primary href="/topics/new" { "Create a topic" } };
    let body = html! {
        (heading("Topics", count(total, "topic"), html! { (search(&params, "Search topics")) (create) }))
        (notice(&params, &[("deleted", "The topic has been deleted.")]))
        div #topics data-live {
            @if total == 0 {
                div.card { (empty("No topics yet", "Create one here, or with flotilla topic create. Topics that you have no right on are not shown.")) }
            } @else {
                div.split {
                    nav.card.tree aria-label="Tenants, products and components" {
                        a href=(params::link("/topics", "q", params.text("q"))) aria-current=[scope.is_empty().then_some("true")] { "All topics" small { (number(all.len())) } }
                        (tree(&Vec::from_iter(all.iter().map(|topic| scope_of(topic))), 1, &params))
                    }
                    div.card {
                        @if shown.is_empty() { (empty("No topic matches", "Try fewer words, or look in all topics.")) } @else {
                            (table(&["Topic", "State", "#Partitions", "#Replicas", "#Records", "Size", "Retention"], html! {
                                @for component in shown.chunk_by(|a, b| scope_of(a) == scope_of(b)) {
                                    tr.scope { th colspan="7" scope="rowgroup" { (scope_of(component[0]).replace('/', " / ")) } }
                                    @for topic in component { (row(topic)) }
                                }
                            }))
                            (pager)
                        }
                    }
                }
            }
        }
    };
    Page::new("Topics", body)
}

/// Takes the scope of each topic. A large tree shows only the branch that is chosen.
fn tree(scopes: &[&str], depth: usize, params: &Params) -> Markup {
    const MAX_OPEN_BRANCHES: usize = 6;
    let mut branches = BTreeMap::<_, Vec<_>>::new();
    for scope in scopes {
        branches.entry(scope.split('/').take(depth).collect::<Vec<_>>()).or_default().push(*scope);
    }
    let chosen: Vec<_> = params.text("in").split('/').collect();
    html! {
        ul {
            @for (path, scopes) in &branches {
                li {
                    a href=(Params::default().with("q", params.text("q")).with("in", path.join("/")).link("/topics"))
                        aria-current=[(chosen == *path).then_some("true")] { (path[depth - 1]) small { (number(scopes.len())) } }
                    @if depth < 3 && (branches.len() <= MAX_OPEN_BRANCHES || chosen.starts_with(path)) { (tree(scopes, depth + 1, params)) }
                }
            }
        }
    }
}

fn row(viewer: &Viewer, topic: &Topic, extents: &[Option<Extent>]) -> Markup {
    html! {
        tr {
            th scope="row" {
                a.name href=(url("/topics/show", topic)) { (topic.name.last_part()) }
                @if !topic.description.is_empty() { small.clipped { (topic.description) } }
            }
            td { (condition_badge(worst(&viewer.health_of(topic)))) }
            td.number { (number(topic.partitions.len())) }
            td.number { (topic.replication_factor) }
            td.number { (or_dash(sum(extents, |it| it.high_watermark.0 - it.log_start_offset.0).map(number))) }
            td { (fill(topic, extents.len(), sum(extents, |it| it.size_bytes))) }
            td { (retention(topic)) }
        }
    }
}
