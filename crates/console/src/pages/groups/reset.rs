//! Moving a group's positions in a topic, after a look at what that would do.

use axum::response::Redirect;
use flotilla_base::{Error, ErrorKind, GroupName, Offset, Result, units::parse_count};
use flotilla_broker::Reset;
use flotilla_partition::{Partition, Position};
use maud::html;

use super::url;
use crate::{
    pages::records::time_of,
    params::Params,
    submitted::Form,
    view::{form::refusal, heading, number, or_dash, table},
    viewer::{Answer, Page, Viewer, done},
};

const FIELDS: [&str; 4] = ["topic", "partition", "to", "at"];

pub async fn preview(viewer: Viewer, params: Params) -> Answer {
    let group = viewer.group(params.raw("group"))?;
    let resets = if params.has("to") { reset(&viewer, &group, &params, true).await } else { Ok(Vec::new()) };
    page(&viewer, &group, &params, resets).await
}

pub async fn apply(viewer: Viewer, params: Params, Form(form): Form) -> Answer<Redirect> {
    let group = viewer.group(params.raw("group"))?;
    let outcome = if viewer.has_group(&group).await? { "reset" } else { "created" };
    match reset(&viewer, &group, &form, false).await {
        Ok(_) => Ok(done(&url("/groups/show", &group), outcome)),
        refused => Err(page(&viewer, &group, &form, refused).await?),
    }
}

async fn reset(viewer: &Viewer, group: &GroupName, form: &Params, dry_run: bool) -> Result<Vec<Reset>> {
    let topic = viewer.topic(form.text("topic")).await?;
    let partitions = match form.count("partition")? {
        Some(number) => vec![Partition::of(&topic, number)?],
        None => Partition::all(&topic).collect(),
    };
    let to = match (form.text("to"), form.given("at")) {
        ("earliest", _) => Position::Earliest,
        ("latest", _) => Position::Latest,
        ("offset", Some(at)) => Position::Offset(Offset(parse_count(at)?)),
        ("time", Some(at)) => time_of(at)?,
        _ => return Err(ErrorKind::InvalidRequest.with("give the offset or the time to move to")),
    };
    viewer.reset_group(group, partitions, to, dry_run).await
}

async fn page(viewer: &Viewer, group: &GroupName, form: &Params, resets: Result<Vec<Reset>, Error>) -> Answer {
    let (exists, positions) = (viewer.has_group(group).await?, viewer.committed_offsets(group).await?);
    let partitions = viewer.partitions_of(|log| positions.contains_key(log));
    let mut topics: Vec<_> = partitions.iter().map(|it| &it.topic().name).collect();
    topics.dedup();
    let targets =
        [("earliest", "The oldest record"), ("latest", "The end"), ("offset", "An offset"), ("time", "A time")];
    let name = viewer.name_of_group(group);
    let body = html! {
        nav.crumbs aria-label="Scope" { a href="/groups" { "Groups" } a href=(url("/groups/show", group)) { bdi { (name) } } }
        (heading("Reset positions", "The group must have no members. Nothing changes until you confirm.", html! {}))
        @if !exists { p.banner.warn role="status" { "No group has this name, so a reset would create it." } }
        form.card.controls action="/groups/reset" {
            input type="hidden" name="group" value=(group.full());
            (form.field("topic", "Topic").select(topics.iter().map(|it| (it.full(), viewer.name_of(it)))))
            (form.field("partition", "Partition").placeholder("All").input())
            (form.field("to", "Move to").select(targets))
            div.at { (form.field("at", "Offset or time").placeholder("42, 1h, 2026-03-01 12:00").input()) }
            button #preview { "Preview" }
        }
        (refusal(resets.as_ref().err()))
        @if let Some(resets) = resets.as_ref().ok().filter(|resets| !resets.is_empty()) {
            form.card method="post" {
                header { h2 { "What would change" } button #submit.danger { "Reset the group" } }
                @for name in FIELDS { input type="hidden" name=(name) value=(form.raw(name)); }
                (table(&["Partition", "#Committed now", "#After the reset", "Effect"], html! {
                    @for Reset { partition, previous, offset } in resets {
                        tr {
                            th scope="row" { (partition.number()) }
                            td.number { (or_dash(previous.map(number))) }
                            td.number { (number(offset)) }
                            td {
                                @match previous {
                                    Some(previous) if previous > offset => { "Reads " (number(previous.0 - offset.0)) " again" }
                                    Some(previous) if previous < offset => { "Skips " (number(offset.0 - previous.0)) }
                                    _ => (or_dash(None)),
                                }
                            }
                        }
                    }
                }))
            }
        }
    };
    Ok(Page::new(format!("Reset {name}"), body).after(resets.as_ref().err()))
}
