//! Browsing, searching and following a topic's records.

mod produce;
mod row;
mod search;
mod single;

use std::sync::Arc;

use axum::{Router, response::Html, routing::get};
use flotilla_base::{
    ErrorKind, Offset, Result,
    units::{parse_count, parse_moment},
};
use flotilla_host as host;
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
};
use flotilla_partition::{Partition, Position};
use jiff::{Timestamp, tz::TimeZone};
use maud::{Markup, html};

use self::search::{Cursor, Filter, Found, Search, Start};
use super::{topics, transactions};
use crate::{
    Console,
    params::Params,
    view::{
        count, empty,
        form::{is_sought, refusal, search},
        heading, paged, table,
    },
    viewer::{Answer, Page, Viewer},
};

/// A topic with more is browsed one partition at a time, which bounds a search's memory and its cursor.
const MAX_PARTITIONS: usize = 256;

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/records", get(browse))
        .route("/records/newer", get(newer))
        .route("/records/show", get(single::show))
        .route("/records/download", get(single::download))
        .route("/records/produce", get(produce::new).post(produce::store))
}

/// Reads a time in UTC, or how long ago.
pub fn time_of(text: &str) -> Result<Position> {
    let now = Timestamp::try_from(host::system_time()).unwrap_or_default();
    Ok(Position::Time(parse_moment(text, &now.to_zoned_datetime(TimeZone::UTC))?.as_millisecond()))
}

/// Decoding and laying out a large value takes too long for an async thread.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    host::try_blocking(work).await.ok_or_else(|| ErrorKind::Unavailable.with("the node is stopping"))
}

async fn readable_topic(viewer: &Viewer, params: &Params) -> Result<Arc<Topic>> {
    let topic = viewer.topic(params.text("topic")).await?;
    viewer.permit().consume(&topic.name).map(|_| topic)
}

async fn browse(viewer: Viewer, params: Params) -> Answer {
    if params.given("topic").is_none() {
        return Ok(choose_topic(&viewer, &params).await);
    }
    let topic = readable_topic(&viewer, &params).await?;
    let found = async { find(&viewer, &topic, &params, start(&params)?).await }.await;
    let body = html! {
        (topics::masthead(&viewer, &topic, "/records"))
        (topics::retired::banner(&viewer, &topic, "/records"))
        (controls(&topic, &params))
        (refusal(found.as_ref().err()))
        @if let Ok(found) = &found { (results(found, &params)) }
    };
    Ok(Page::new(format!("Records of {}", viewer.name_of(&topic.name)), body).after(found.as_ref().err()))
}

/// What the script puts on top of a list that it is following.
async fn newer(viewer: Viewer, params: Params) -> Answer<Html<String>> {
    let topic = readable_topic(&viewer, &params).await?;
    let found = find(&viewer, &topic, &params, Start::Since(params.text("cursor").parse()?)).await?;
    let rows = html! {
        div data-follow=(params.with("cursor", &found.ends).link("/records/newer")) {
            @for row in &found.rows { (row) }
            @if found.rest.is_some() { p.gap { "Records came faster than this page shows them. Some are left out here." } }
        }
    };
    Ok(Html(rows.into_string()))
}

fn start(params: &Params) -> Result<Start> {
    let needed = |what: &str| ErrorKind::InvalidRequest.with(format!("give the {what} to start at"));
    let at = params.given("at");
    Ok(match (params.text("from"), params.read("cursor", str::parse::<Cursor>)?) {
        ("" | "newest", cursor) => Start::Before(cursor.unwrap_or_default()),
        (_, Some(cursor)) => Start::From(cursor),
        ("offset", _) => Start::At(Position::Offset(Offset(parse_count(at.ok_or_else(|| needed("offset"))?)?))),
        ("time", _) => Start::At(time_of(at.ok_or_else(|| needed("time"))?)?),
        _ => Start::At(Position::Earliest),
    })
}

async fn find(viewer: &Viewer, topic: &Arc<Topic>, params: &Params, start: Start) -> Result<Found> {
    let partitions = match params.count("partition")? {
        Some(number) => vec![Partition::of(topic, number)?],
        None if topic.partitions.len() <= MAX_PARTITIONS => Partition::all(topic).collect(),
        None => {
            return Err(
                ErrorKind::InvalidRequest.with(format!("the topic has over {MAX_PARTITIONS} partitions: choose one"))
            );
        }
    };
    let _turn = viewer.console.searches.acquire().await;
    Search { viewer, filter: Filter::new(params.text("key"), params.text("text")).into() }.run(partitions, start).await
}

/// A choice of all partitions, or of one.
fn partition_field(topic: &Topic, form: &Params, none: &str) -> Markup {
    let numbers = (0..topic.partitions.len()).map(|number| (number.to_string(), number.to_string()));
    form.field("partition", "Partition").select([(String::new(), none.to_owned())].into_iter().chain(numbers))
}

fn controls(topic: &Topic, params: &Params) -> Markup {
    let starts = [("newest", "Newest"), ("oldest", "Oldest"), ("offset", "An offset"), ("time", "A time")];
    html! {
        form.card.controls role="search" {
            input type="hidden" name="topic" value=(topic.name.full());
            (partition_field(topic, params, "All"))
            (params.field("from", "Start from").select(starts))
            div.at { (params.field("at", "Offset or time").placeholder("42, 1h, 2026-03-01 12:00").input()) }
            (params.field("key", "Key contains").input())
            (params.field("text", "Text anywhere").input())
            button #submit.primary { "Search" }
        }
    }
}

fn results(found: &Found, params: &Params) -> Markup {
    let is_following = params.given("follow").is_some();
    let newest = params.clone().with("from", "").with("at", "").with("cursor", "");
    let following = is_following.then(|| newest.clone().with("cursor", &found.ends).link("/records/newer"));
    let is_filtered = params.given("key").or(params.given("text")).is_some();
    html! {
        @if !found.unread.is_empty() {
            p.banner.warn { "Left out for want of a leader: " (Vec::from_iter(found.unread.iter().map(|it| format!("partition {it}"))).join(", ")) "." }
        }
        @if found.held_back > 0 { (transactions::held_back_banner(found.held_back)) }
        section.card {
            header {
                @if is_following {
                    h2.live { "Following live" }
                    a #follow.button.small href=(newest.clone().with("follow", "").link("/records")) { "Stop" }
                } @else {
                    h2 { (count(found.rows.len(), "record")) @if is_filtered { span.muted { " of " (found.searched) " searched" } } }
                    a #follow.button.small.scripted href=(newest.clone().with("follow", 1).link("/records")) { "Follow live" }
                }
            }
            div.columns aria-hidden="true" { span { "Time (UTC)" } span { "Partition" } span { "Offset" } span { "Key" } span { "Value" } }
            div #records data-follow=[following] { @for row in &found.rows { (row) } }
            @if found.rows.is_empty() {
                @match (is_following, &found.rest, is_filtered) {
                    (true, ..) => (empty("Waiting for records", "They appear here as they arrive.")),
                    (_, Some(_), _) => (empty("Nothing yet", "There are more records to search.")),
                    (_, None, true) => (empty("No record matches", "The search went as far as there are records.")),
                    _ => (empty("No records here", "None has been produced and committed from this point on, or retention has deleted them.")),
                }
            }
            @if let Some(rest) = found.rest.as_ref().filter(|_| !is_following) {
                nav.pager aria-label="Pages" {
                    a #more.button.small rel="next" href=(params.clone().with("cursor", rest).link("/records")) {
                        @if matches!(params.text("from"), "" | "newest") { "Older records" } @else { "Newer records" }
                    }
                }
            }
        }
    }
}

async fn choose_topic(viewer: &Viewer, params: &Params) -> Page {
    let mut topics = viewer.topics().await;
    topics.retain(|it| viewer.may(Right::Read, Resource::Topic(&it.name)) && is_sought(params, &[it.name.full()]));
    let (shown, pager) = paged(&topics, params, "/records");
    let body = html! {
        (heading("Records", "Choose a topic to browse, search or follow.", search(params, "Search topics")))
        div #topics.card data-live {
            @if shown.is_empty() { (empty("No topic to read", "None that you may read matches.")) } @else {
                (table(&["Topic", "Description"], html! {
                    @for topic in shown {
                        tr {
                            th scope="row" { a.name href=(topics::url("/records", topic)) { (viewer.name_of(&topic.name)) } }
                            td.muted.prose { (topic.description) }
                        }
                    }
                }))
                (pager)
            }
        }
    };
    Page::new("Records", body)
}
