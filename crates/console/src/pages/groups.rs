//! Consumer groups, their members and their lag.

mod reset;

use std::{collections::HashMap, sync::Arc};

use axum::{Router, routing::get};
use flotilla_base::GroupName;
use flotilla_broker::{LAG_INTERVAL, Subject};
use flotilla_groups::{GroupDescription, GroupState, GroupSummary, MemberDescription};
use flotilla_metadata::access::{Resource, Right};
use maud::{Markup, html};

use super::topics;
use crate::{
    Console,
    params::{self, Params},
    view::{
        Tone, badge, bar,
        chart::{self, Chart, Series},
        count, empty,
        form::{is_sought, search},
        heading,
        layout::notice,
        number, or_dash, paged, stat, table,
    },
    viewer::{Answer, Page, Viewer},
};

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/groups", get(list))
        .route("/groups/show", get(show))
        .route("/groups/reset", get(reset::preview).post(reset::apply))
}

fn url(path: &str, group: &GroupName) -> String {
    params::link(path, "group", group.full())
}

pub fn link(viewer: &Viewer, group: &GroupName) -> Markup {
    html! { a.name href=(url("/groups/show", group)) { bdi { (viewer.name_of_group(group)) } } }
}

async fn list(viewer: Viewer, params: Params) -> Answer {
    let (groups, lags) = tokio::join!(viewer.groups(), viewer.lags());
    let crowded = viewer.concerns().into_iter().filter(|it| matches!(it.subject, Subject::Groups(_)));
    let mut groups = groups?;
    let total = groups.len();
    groups.retain(|group| is_sought(&params, &[group.name.full()]));
    let (shown, pager) = paged(&groups, &params, "/groups");
    let body = html! {
        (heading("Groups", count(total, "consumer group"), search(&params, "Search groups")))
        @for concern in crowded { p.banner.warn role="alert" { "Room for groups is short: " (concern.message) "." } }
        div #groups.card data-live {
            @if total == 0 {
                (empty("No groups yet", html! { "One appears when a consumer joins it, as in " code { "flotilla consume TOPIC --group NAME" } "." }))
            } @else if shown.is_empty() { (empty("No group matches", "Try fewer words.")) } @else {
                (table(&["Group", "State", "Type", "#Members", "#Lag", "Coordinator"], html! {
                    @for group in shown {
                        tr {
                            th scope="row" { (link(&viewer, &group.name)) }
                            td { (state(group)) }
                            td { (kind(group)) }
                            td.number { (number(group.members)) }
                            td.number { (or_dash(lags.get(&group.name).map(number))) }
                            td { "Node " (group.coordinator) }
                        }
                    }
                }))
                (pager)
            }
        }
    };
    Ok(Page::new("Groups", body))
}

async fn show(viewer: Viewer, params: Params) -> Answer {
    let name = viewer.group(params.raw("group"))?;
    let GroupDescription { summary, members, offsets: positions, .. } = viewer.describe_group(&name).await?;
    let readers: HashMap<_, _> = members.iter().flat_map(|it| it.assigned.iter().map(move |log| (*log, it))).collect();
    let partitions = viewer.partitions_of(|log| positions.contains_key(log) || readers.contains_key(log));
    let (extents, history) = tokio::join!(viewer.extents(&partitions), viewer.lag_history(&name));
    let rows: Vec<_> = (partitions.iter().zip(extents))
        .map(|(partition, extent)| {
            let progress = positions.get(&partition.log().id);
            (partition, progress, extent, extent.map(|it| progress.cloned().unwrap_or_default().lag(it.consumable())))
        })
        .collect();
    let (lag, worst) = (rows.iter().map(|row| row.3).sum::<Option<u64>>(), rows.iter().filter_map(|row| row.3).max());
    let (shown, pager) = paged(&rows, &params, "/groups/show");
    let series =
        vec![Series { name: "Lag", points: history?.into_iter().map(|(time, lag)| (time, lag as f64)).collect() }];
    let title = viewer.name_of_group(&name);
    let body = html! {
        nav.crumbs aria-label="Scope" { a href="/groups" { "Groups" } }
        (heading(title, "", html! {
            @if viewer.may(Right::Read, Resource::Group(&name)) { a #reset.button href=(url("/groups/reset", &name)) { "Reset positions" } }
        }))
        (notice(&params, &[("reset", "The group's positions have been reset."), ("created", "The group did not exist, and has been created.")]))
        dl #group.stats data-live {
            (stat("Lag", html! { span #lag { (or_dash(lag.map(number))) } }, "records to read"))
            (stat("Members", number(members.len()), state(&summary)))
            (stat("Partitions", number(rows.len()), kind(&summary)))
            (stat("Coordinator", format!("Node {}", summary.coordinator), if summary.ephemeral { "ephemeral" } else { "durable" }))
        }
        section.card {
            header { h2 { "Lag over time" } (chart::ranges(&params, "/groups/show")) }
            div #history.charts data-live {
                (Chart { title: "Records", unit: "", interval: LAG_INTERVAL, series }.render(viewer.now_ms(), &params))
            }
        }
        section #partitions.card data-live {
            header { h2 { "Lag by partition" } }
            @if rows.is_empty() { (empty("No positions", "The group has neither read a topic that you may see, nor been given one.")) } @else {
                (table(&["Topic", "#Partition", "#Committed", "#End offset", "Lag", "Read by"], html! {
                    @for (partition, progress, extent, lag) in shown {
                        tr {
                            th scope="row" { (topics::link(&viewer, partition.topic())) }
                            td.number { (partition.number()) }
                            td.number { (or_dash(progress.map(|it| number(it.commit.offset)))) }
                            td.number { (or_dash(extent.map(|it| number(it.high_watermark)))) }
                            td { div.gauge { (bar(worst.unwrap_or(0), &[("warn", lag.unwrap_or(0))])) span { (or_dash(lag.map(number))) } } }
                            td { code.clipped { (or_dash(readers.get(&partition.log().id).map(|it| it.id.clone()))) } }
                        }
                    }
                }))
                (pager)
            }
        }
        section #members.card data-live { header { h2 { "Members" } } (member_table(&members)) }
    };
    Ok(Page::new(format!("Group {title}"), body))
}

fn member_table(members: &[MemberDescription]) -> Markup {
    if members.is_empty() {
        return empty("No members", "The group keeps its positions until a consumer joins it again.");
    }
    let given = |text: &str| or_dash(Some(text.to_owned()).filter(|text| !text.is_empty()));
    let rows = html! {
        @for member in members {
            tr {
                th scope="row" { code.clipped { (member.id) } }
                td { span.clipped { (given(member.instance.as_deref().unwrap_or_default())) } }
                td { span.clipped { (given(&member.client.id)) } }
                td { (given(&member.client.host)) }
                td.number { (number(member.assigned.len())) }
            }
        }
    };
    table(&["Member", "Instance", "Client", "Host", "#Partitions"], rows)
}

fn state(group: &GroupSummary) -> Markup {
    match group.state {
        GroupState::Empty => badge(Tone::Plain, "Empty"),
        GroupState::Stable => badge(Tone::Good, "Stable"),
        GroupState::Joining | GroupState::Syncing | GroupState::Reconciling => badge(Tone::Warn, "Rebalancing"),
    }
}

fn kind(group: &GroupSummary) -> Markup {
    or_dash(Some(group.kind.label().to_owned()).filter(|label| !label.is_empty()))
}
