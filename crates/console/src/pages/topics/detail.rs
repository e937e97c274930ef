//! One topic and its partitions.

use flotilla_base::{
    settings::{Setting, Source},
    units::{format_round_size, format_size},
};
use flotilla_broker::{LogHealth, Refusal};
use flotilla_metadata::Topic;
use flotilla_partition::{Extent, Partition};
use maud::{Markup, html};

use super::{fill, masthead, retention, settings::honoured, sum, worst};
use crate::{
    pages::transactions,
    params::Params,
    view::{condition_badge, count, layout::notice, number, or_dash, paged, standing, stat, table, time},
    viewer::{Answer, Page, Viewer},
};

pub async fn show(viewer: Viewer, params: Params) -> Answer {
    let topic = viewer.topic(params.text("topic")).await?;
    let (extents, health) = (viewer.extents(&Vec::from_iter(Partition::all(&topic))).await, viewer.health_of(&topic));
    let numbers = Vec::from_iter(0..topic.partitions.len());
    let (shown, pager) = paged(&numbers, &params, "/topics/show");
    let limit = topic.settings.size_bound().map(|bytes| format!("or {} a partition", format_round_size(bytes)));
    let full_at = topic.settings.full_at_bytes().map(format_round_size);
    let limit = full_at.map(|size| format!("a partition refuses writes at {size}")).or(limit);
    let default_limits = topic.settings.default_limits_note().filter(|_| params.text("done") == "created");
    let min_in_sync = topic.settings.min_in_sync(topic.replication_factor);
    let refusals = if topic.models.current().is_some() { viewer.refusals(&topic).await } else { Vec::new() };
    let held_back = extents.iter().flatten().filter(|it| transactions::holds_back(it)).count();
    let body = html! {
        (masthead(&viewer, &topic, "/topics/show"))
        (notice(&params, &[("created", "The topic has been created."), ("saved", "The changes have been saved.")]))
        @if let Some(note) = default_limits { p.banner.warn role="status" { "Note: " (note) "." } }
        div #topic data-live {
            @if topic.is_read_only() { p.banner.warn { "This topic holds the partitions that a shrink has retired. It is read-only." } }
            (super::retired::banner(&viewer, &topic, "/topics/show"))
            @if held_back > 0 { (transactions::held_back_banner(held_back)) }
            dl.stats {
                (stat("Records", or_dash(sum(&extents, |it| it.high_watermark.0 - it.log_start_offset.0).map(number)), "in ".to_owned() + &count(extents.len(), "partition")))
                (stat("Size", or_dash(sum(&extents, |it| it.size_bytes).map(format_size)), "of one copy"))
                (stat("Retention", retention(&topic), limit.as_deref().unwrap_or("with no size limit")))
                (stat("Replicas", topic.replication_factor, format!("a write needs {min_in_sync} in sync")))
            }
            @if !refusals.is_empty() { (refused(&refusals)) }
            section.card {
                header { h2 { "Partitions" } (condition_badge(worst(&health))) }
                (table(&["Partition", "State", "Replicas", "#First offset", "#End offset", "Size against retention"], html! {
                    @for &number in shown { (row(&topic, number, &health[number], extents[number])) }
                }))
                (pager)
            }
        }
        (super::model(&topic))
        section.card {
            header { h2 { "Settings" } }
            (table(&["Name", "Value", "Meaning"], html! {
                @for it in honoured(&topic) {
                    tr {
                        th scope="row" { code { (it.setting.name) } }
                        td { (Setting::show(it.setting.name, &it.value)) @if it.source == Source::Topic { span.tag { "set here" } } }
                        td.muted.prose { (it.setting.help.unwrap_or_default()) }
                    }
                }
            }))
        }
    };
    Ok(Page::new(viewer.name_of(&topic.name), body))
}

/// Most Kafka clients do not pass on why a record was refused, so this is where its producer's owner finds out.
fn refused(refusals: &[Refusal]) -> Markup {
    html! {
        section #refusals.card {
            header { h2 { "Refused by the data model" } }
            (table(&["Last seen (UTC)", "User", "Client", "#Batches", "Reason"], html! {
                @for it in refusals {
                    tr {
                        td { (time(it.last_ms, "%Y-%m-%d %H:%M:%S")) }
                        td { (it.principal) }
                        td { (or_dash(it.client.as_deref().map(str::to_owned))) }
                        td.number { (number(it.batches)) }
                        td.prose { (it.reason) }
                    }
                }
            }))
        }
    }
}

fn row(topic: &Topic, partition: usize, health: &LogHealth, extent: Option<Extent>) -> Markup {
    html! {
        tr id={ "partition-" (partition) } {
            th scope="row" { (partition) }
            td { (condition_badge(health.condition)) }
            td {
                @for (node, it) in &health.replicas {
                    @let (class, words) = standing(*it);
                    span.replica.numbered.(class) role="img" aria-label={ "Node " (node) ": " (words) } title={ "Node " (node) ": " (words) } { (node) }
                }
            }
            td.number { (or_dash(extent.map(|it| number(it.log_start_offset)))) }
            td.number {
                (or_dash(extent.map(|it| number(it.high_watermark))))
                @if let Some(it) = extent.filter(transactions::holds_back) { " " small.warn { "stable to " (number(it.last_stable_offset())) } }
            }
            td { (fill(topic, 1, extent.map(|it| it.size_bytes))) }
        }
    }
}
