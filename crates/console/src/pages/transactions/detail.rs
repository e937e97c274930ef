//! One transactional id, and the partitions and groups of its transaction.

use flotilla_base::GroupName;
use flotilla_metadata::access::{Resource, Right};
use flotilla_partition::{Outcome, Partition};
use flotilla_transactions::{Description, Participant, State};
use maud::{Markup, html};

use super::{ABORT_PATH, DETAIL_PATH, PATH, age, moment, state, timeout, url};
use crate::{
    pages::{groups, topics},
    params::Params,
    view::{empty, heading, layout::notice, number, or_dash, paged, stat, table},
    viewer::{Answer, Page, Viewer},
};

enum Row<'a> {
    Partition(Partition),
    Group(&'a GroupName),
}

pub async fn show(viewer: Viewer, params: Params) -> Answer {
    let id = viewer.transactional_id(params.raw("id"))?;
    let description = viewer.describe_transaction(&id).await?;
    let Description { producer, started_ms, last_used_ms, coordinator, interrupted, .. } = description;
    let may_abort = description.state == State::Open && viewer.may(Right::Write, Resource::TransactionalId(&id));
    let (name, participants) =
        (viewer.name_of_transactional_id(&id), participants(&viewer, &description, &params).await);
    let body = html! {
        nav.crumbs aria-label="Scope" { a href=(PATH) { "Transactions" } }
        (notice(&params, &[("aborted", "The transaction has been aborted, and its producer is fenced.")]))
        div #transaction data-live {
            (heading(name, format!("Producer {}, epoch {}", producer.id, producer.epoch), html! {
                @if may_abort { a #abort.button href=(url(ABORT_PATH, &id)) { "Abort" } }
            }))
            @if let Some((_, outcome)) = interrupted { p.banner.warn role="status" { (interruption(outcome)) } }
            dl.stats {
                (stat("State", state(description.state), format!("last used {} UTC", moment(last_used_ms))))
                (stat("Open for", or_dash(age(&viewer, &description)), started_ms.map(|it| format!("since {} UTC", moment(it))).unwrap_or_default()))
                (stat("Time-out", timeout(&description), "after which it is aborted"))
                (stat("Coordinator", format!("Node {coordinator}"), ""))
            }
            section #participants.card { header { h2 { "Partitions and groups" } } (participants) }
        }
    };
    Ok(Page::new(format!("Transactional id {name}"), body))
}

fn interruption(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Abort => "A forced recovery aborted a transaction of this id.",
        Outcome::Commit => {
            "A transaction of this id was committed across a forced recovery, and may have lost records."
        }
    }
}

/// The partitions come first and then the groups, in one list that is paged.
async fn participants(viewer: &Viewer, description: &Description, params: &Params) -> Markup {
    let groups = description.participants.iter().filter_map(|participant| match participant {
        Participant::Group(group) => Some(Row::Group(group)),
        Participant::Partition(_) => None,
    });
    let rows = Vec::from_iter(viewer.partitions_in(description).into_iter().map(Row::Partition).chain(groups));
    let (shown, pager) = paged(&rows, params, DETAIL_PATH);
    if shown.is_empty() {
        return empty("None", "No transaction is open, or it has no partition or group that you may see.");
    }
    let (mut partitions, mut groups) = (Vec::new(), Vec::new());
    for row in shown {
        match row {
            Row::Partition(partition) => partitions.push(partition.clone()),
            Row::Group(group) => groups.push(*group),
        }
    }
    let extents = viewer.extents(&partitions).await;
    html! {
        (table(&["Name", "Kind", "#Stable offset", "#End offset"], html! {
            @for (partition, extent) in partitions.iter().zip(extents) {
                tr {
                    th scope="row" { (topics::link(viewer, partition.topic())) }
                    td { "Partition " (partition.number()) }
                    td.number { (or_dash(extent.map(|it| number(it.last_stable_offset())))) }
                    td.number { (or_dash(extent.map(|it| number(it.high_watermark)))) }
                }
            }
            @for group in groups {
                tr { th scope="row" { (groups::link(viewer, group)) } td colspan="3" { "Group" } }
            }
        }))
        (pager)
    }
}
