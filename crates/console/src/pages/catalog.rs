//! What a user may use, and how to connect.

mod snippets;
mod users;

use std::sync::Arc;

use axum::{Router, routing::get};
use flotilla_broker::Catalog;
use flotilla_metadata::{
    Topic,
    access::{Resource, Right, UserName},
};
use maud::{Markup, html};

use super::topics;
use crate::{
    Console,
    params::Params,
    view::{
        empty,
        form::{is_sought, search},
        heading, number, or_dash, paged, table,
    },
    viewer::{Answer, Page, Viewer},
};

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/catalog", get(show))
        .route("/catalog/users", get(users::list).post(users::change))
        .route("/catalog/users/new", get(users::new).post(users::create))
}

/// Only somebody who administers a tenant gets a second tab.
fn tabs(viewer: &Viewer, current: &str) -> Markup {
    let is_admin = viewer.known_tenants().iter().any(|it| viewer.may(Right::Admin, Resource::Tenant(&it.name)));
    html! {
        @if is_admin {
            nav.tabs aria-label="Catalog" {
                @for (path, name) in [("/catalog", "Topics and connecting"), ("/catalog/users", "Users and grants")] {
                    a href=(path) aria-current=[(path == current).then_some("page")] { (name) }
                }
            }
        }
    }
}

async fn show(viewer: Viewer, params: Params) -> Answer {
    let user = params.read("user", str::parse::<UserName>)?;
    let Catalog { principal, home, mut topics, grants } = viewer.catalog(user.as_ref()).await?;
    let is_chosen = |(topic, _): &&(Arc<Topic>, Vec<Right>)| topic.name.full() == params.text("topic");
    let chosen = topics.iter().find(is_chosen).or(topics.first()).cloned();
    topics.retain(|(topic, _)| is_sought(&params, &[topic.name.full(), &topic.description]));
    let (shown, pager) = paged(&topics, &params, "/catalog");
    let subtitle = html! { "What " strong { (principal) } " may use. Its bare names lie in " code { (home) } "." };
    let body = html! {
        (heading("Catalog", subtitle, search(&params, "Search topics")))
        (tabs(&viewer, "/catalog"))
        section #topics.card data-live {
            header { h2 { "Topics" } }
            @if shown.is_empty() { (empty("No topic to show", "An admin of a tenant can grant rights on its topics.")) } @else {
                (table(&["Topic", "Rights", "Model", "#Partitions", "Retention", ""], html! {
                    @for (topic, rights) in shown {
                        tr {
                            th scope="row" {
                                a.name href=(topics::url("/topics/show", topic)) { (topic.name.relative_to(&home)) }
                                @if !topic.description.is_empty() { small.clipped { (topic.description) } }
                            }
                            td.rights { @for right in rights { span.tag { (right) } } }
                            td { (or_dash(topic.models.current().map(|it| topics::model_name(it)))) }
                            td.number { (number(topic.partitions.len())) }
                            td { (topics::retention(topic)) }
                            td { a href={ (params.clone().with("topic", topic.name.full()).link("/catalog")) "#connect" } { "Connect" } }
                        }
                    }
                }))
                (pager)
            }
        }
        @if !grants.is_empty() {
            section #grants.card { header { h2 { "Grants" } } ul.plain-list { @for (_, grant) in &grants { li { code { (grant) } } } } }
        }
        @if let Some((topic, rights)) = &chosen {
            section #connect.card {
                header { h2 { "Connect to " code { (topic.name.relative_to(&home)) } } }
                (snippets::render(&viewer, topic.name.relative_to(&home), rights))
            }
            (topics::model(topic))
        }
    };
    Ok(Page::new("Catalog", body))
}
