//! A row for each topic, a column for each node and a square for each replica. A dead node is a red column.

use std::slice;

use flotilla_base::NodeId;
use flotilla_broker::{Condition, Health, LogHealth, NodeStatus, ReplicaState};
use maud::{Markup, html};

use crate::{
    pages::topics,
    view::{Tone, badge, condition_badge, count, standing},
    viewer::Viewer,
};

/// The worst come first, so what is left out is never worse than what is shown.
const MAX_TOPICS: usize = 20;
const MAX_SQUARES: usize = 36;

pub fn render(viewer: &Viewer, nodes: &[NodeStatus], health: &Health) -> Markup {
    let mut topics: Vec<_> = health.topics.iter().collect();
    topics.sort_by_cached_key(|(_, logs)| (topics::worst(logs), usize::MAX - logs.len()));
    let others: Vec<_> = topics.iter().skip(MAX_TOPICS).flat_map(|(_, logs)| logs.clone()).collect();
    let row = |name: Markup, logs: &[LogHealth], noun: Option<&str>| {
        html! {
            tr {
                th scope="row" { (name) }
                @for node in nodes { td.dead[!node.up] { (squares(node.id, logs, noun)) } }
                td { @if topics::worst(logs) != Condition::Healthy { (condition_badge(topics::worst(logs))) } }
            }
        }
    };
    html! {
        header {
            h2 { "Replicas and leaders" }
            p.legend {
                @for it in [ReplicaState::Leader, ReplicaState::InSync, ReplicaState::Behind, ReplicaState::Waiting, ReplicaState::Down] {
                    @let (class, words) = standing(it);
                    span { i.replica.(class) {} (words) }
                }
            }
        }
        div.scroll {
            table.map {
                thead { tr {
                    th scope="col" { "Topic" }
                    @for node in nodes { th scope="col" { "Node " (node.id) @if !node.up { " " (badge(Tone::Bad, "Down")) } } }
                    td {}
                } }
                tbody {
                    @for (topic, logs) in topics.iter().take(MAX_TOPICS) { (row(topics::link(viewer, topic), logs, Some("Partition"))) }
                    @if !others.is_empty() {
                        (row(html! { a href="/topics" { (count(topics.len() - MAX_TOPICS, "other topic")) } }, &others, None))
                    }
                    (row(html! { span.muted { "Group coordinators" } }, &health.coordinators, Some("Coordinator")))
                    (row(html! { span.muted { "Controller" } }, slice::from_ref(&health.controller), None))
                }
            }
        }
    }
}

fn squares(node: NodeId, logs: &[LogHealth], noun: Option<&str>) -> Markup {
    let mut held: Vec<_> = logs.iter().enumerate().filter_map(|(number, log)| Some((log.on(node)?, number))).collect();
    let leaders = held.iter().filter(|(it, _)| *it == ReplicaState::Leader).count();
    let troubled = held.iter().filter(|(it, _)| *it < ReplicaState::InSync).count();
    if held.len() > MAX_SQUARES {
        held.sort_by_key(|(it, number)| (ReplicaState::InSync.min(*it), *number));
    }
    let summary = format!("{}, {leaders} leading, {troubled} not in sync", count(held.len(), "replica"));
    html! {
        div.squares role="img" aria-label=(summary) {
            @for (it, number) in held.iter().take(MAX_SQUARES) {
                @let (class, words) = standing(*it);
                i.replica.(class) title={ @if let Some(noun) = noun { (noun) " " (number) ": " } (words) } {}
            }
            @if held.len() > MAX_SQUARES { small.muted title=(summary) { "+" (held.len() - MAX_SQUARES) } }
        }
    }
}
