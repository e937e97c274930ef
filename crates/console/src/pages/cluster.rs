//! The nodes, what could be lost, and what passes through.

mod map;

use std::collections::BTreeMap;

use flotilla_base::{NodeId, units::format_size};
use flotilla_broker::{
    ClusterStatus, Condition, Health, Margins, NodeStatus, ReplicaState, Report, TRAFFIC_INTERVAL, Traffic,
};
use flotilla_metadata::access::{Resource, Right};
use maud::{Markup, html};

use super::topics;
use crate::{
    params::Params,
    view::{
        Tone, badge, bar,
        chart::{self, Chart, Series},
        count, heading, number, or_dash, stat, table,
    },
    viewer::{Page, Viewer},
};

type Reports = BTreeMap<NodeId, Report>;

pub async fn show(viewer: Viewer, params: Params) -> Page {
    let reports = viewer.reports().await;
    let (status, health, nodes) = (viewer.cluster_status(), viewer.health(), viewer.nodes());
    let up = nodes.iter().filter(|node| node.up).count();
    let in_trouble = |condition| health.partitions().filter(|it| it.condition == condition).count();
    let trouble =
        |many: usize, tone: Tone| html! { span.(if many > 0 { tone } else { Tone::Plain }) { (number(many)) } };
    let unwritable = in_trouble(Condition::Leaderless) + in_trouble(Condition::Unwritable);
    let body = html! {
        (heading("Cluster", html! { "Id " code { (viewer.cluster_id()) } }, html! {}))
        div #summary.summary data-live {
            (verdict(&viewer, &status, &health))
            dl.stats {
                (stat("Nodes up", html! { (up) span.muted { " / " (nodes.len()) } }, count(nodes.len() - up, "node") + " down"))
                (stat("Partitions", number(status.partitions), "in ".to_owned() + &count(status.topics, "topic")))
                (stat("Under-replicated", trouble(in_trouble(Condition::UnderReplicated), Tone::Warn), count(status.moving, "log") + " moving"))
                (stat("Not taking writes", trouble(unwritable, Tone::Bad), number(status.leaderless) + " with no leader"))
            }
        }
        @if let Some(reports) = &reports {
            section.card {
                header {
                    h2 #traffic data-live {
                        "Throughput"
                        @if reports.len() < nodes.len() { span.muted { " · without the share of the nodes that are down" } }
                    }
                    (chart::ranges(&params, "/"))
                }
                div #throughput.charts data-live { (throughput(reports, viewer.now_ms(), &params)) }
            }
        }
        section #nodes.card data-live {
            header { h2 { "Nodes" } span #level.muted { "Feature level " (viewer.feature_level()) } }
            @if viewer.is_upgrade_waiting() {
                p #upgrade {
                    (badge(Tone::Warn, "Upgrade waiting"))
                    " Every node supports a higher feature level. " code { "flotilla cluster upgrade" }
                    " raises it, and then no node can go back to the earlier release."
                }
            }
            @for (id, storage) in &status.storage {
                @if let Some(progress) = storage.migration {
                    p.migration { "Node " (id) ": " (super::node::migration(progress)) }
                }
            }
            (table(&["Node", "State", "Address", "#Leaders", "#Replicas", "Disk", "Version"], html! {
                @for node in &nodes { (node_row(&viewer, node, &status, &health, reports.as_ref())) }
            }))
        }
        section #map.card data-live { (map::render(&viewer, &nodes, &health)) }
    };
    Page::new("Cluster", body)
}

fn verdict(viewer: &Viewer, status: &ClusterStatus, health: &Health) -> Markup {
    let Margins { writes, data } = health.margins();
    let worst = health.logs().map(|log| log.condition).min().unwrap_or(Condition::Healthy);
    let (tone, state) = match worst {
        _ if viewer.controller().is_none() => (Tone::Bad, "No quorum"),
        Condition::Leaderless | Condition::Unwritable => (Tone::Bad, "Partly unavailable"),
        _ if status.disks.values().any(|disk| disk.full) => (Tone::Bad, "A disk is full"),
        _ if status.is_healthy() => (Tone::Good, "Healthy"),
        _ if status.settled => (Tone::Warn, "Needs attention"),
        Condition::Healthy if status.moving > 0 => (Tone::Warn, "Moving replicas"),
        _ => (Tone::Warn, "Degraded"),
    };
    // A topic is named only where it is weaker than the cluster itself.
    let is_weakest = |margin: usize| margin == writes && margin < health.controller.margins.writes;
    let weakest: Vec<_> =
        health.topics.iter().filter(|(_, logs)| logs.iter().any(|it| is_weakest(it.margins.writes))).collect();
    html! {
        section #verdict.card.verdict.(tone) {
            header { h2 { "How many brokers could I lose right now?" } (badge(tone, state)) }
            div.margins {
                p { strong #spare-writes { (writes) } span { "with writes going on" } }
                p { strong #spare-data { (data) } span { "for good, with no acknowledged record lost" } }
            }
            @if !status.concerns.is_empty() {
                ul #concerns { @for concern in &status.concerns { li { (concern.message) } } }
            }
            @if worst <= Condition::Unwritable {
                p.muted { "Some writes have stopped already. The map below shows where." }
            } @else if let Some((topic, _)) = weakest.first() {
                p.muted {
                    "The weakest is " (topics::link(viewer, topic))
                    @if weakest.len() > 1 { ", with " (count(weakest.len() - 1, "other topic")) } "."
                }
            }
        }
    }
}

fn throughput(reports: &Reports, now_ms: i64, params: &Params) -> Markup {
    let mut sums = BTreeMap::<_, Traffic>::new();
    for (time_ms, traffic) in reports.values().flat_map(|report| &report.traffic) {
        *sums.entry(*time_ms).or_default() += *traffic;
    }
    let series = |name, pick: fn(&Traffic) -> u64| Series {
        name,
        points: sums.iter().map(|(time_ms, it)| (*time_ms, pick(it) as f64 / TRAFFIC_INTERVAL.as_secs_f64())).collect(),
    };
    let chart = |title, unit, series| Chart { title, unit, interval: TRAFFIC_INTERVAL, series }.render(now_ms, params);
    html! {
        (chart("Records", "/s", vec![series("In", |it| it.produced_records), series("Out", |it| it.consumed_records)]))
        (chart("Bytes", "B/s", vec![series("In", |it| it.produced_bytes), series("Out", |it| it.consumed_bytes)]))
    }
}

fn node_row(
    viewer: &Viewer,
    node: &NodeStatus,
    status: &ClusterStatus,
    health: &Health,
    reports: Option<&Reports>,
) -> Markup {
    let disk = status.disks.get(&node.id).filter(|_| node.up);
    let state = match () {
        () if !node.up => badge(Tone::Bad, "Down"),
        () if disk.is_some_and(|disk| disk.full) => badge(Tone::Bad, "Disk full"),
        () if status.storage.get(&node.id).is_some_and(|it| it.damaged_segments > 0) => {
            badge(Tone::Bad, "Damaged data")
        }
        () if node.slow_disk => badge(Tone::Bad, "Slow disk"),
        () if node.has_wrong_clock() => badge(Tone::Warn, "Wrong clock"),
        () if node.draining => badge(Tone::Warn, "Leaving"),
        () if node.maintenance => badge(Tone::Warn, "In maintenance"),
        () if health.logs().any(|log| log.on(node.id) == Some(ReplicaState::Behind)) => {
            badge(Tone::Warn, "Catching up")
        }
        () => badge(Tone::Good, "Up"),
    };
    let console = reports.and_then(|reports| reports.get(&node.id)?.console.as_ref());
    html! {
        tr id={ "node-" (node.id) } {
            th scope="row" {
                @if viewer.may(Right::Admin, Resource::Cluster) {
                    a href=(super::node::url(node.id)) { "Node " (node.id) }
                } @else {
                    "Node " (node.id)
                }
                @if viewer.controller() == Some(node.id) { span.tag { "controller" } }
                @if let Some(rack) = &node.rack { span.tag { "rack " (rack) } }
            }
            td { (state) }
            td {
                code { (or_dash(node.address.as_ref().map(ToString::to_string))) }
                @if let Some(console) = console.filter(|_| node.id != viewer.node_id()) { " " a.minor href=(console) { "console" } }
            }
            td.number { (number(status.leaders_by_node.get(&node.id).unwrap_or(&0))) }
            td.number { (number(status.replicas_by_node.get(&node.id).unwrap_or(&0))) }
            td {
                @if let Some(disk) = disk {
                    @let used = disk.total_bytes.saturating_sub(disk.free_bytes);
                    div.gauge {
                        (bar(disk.total_bytes, &[(if disk.full { "bad" } else { "used" }, used)]))
                        span { (format_size(disk.free_bytes)) " free of " (format_size(disk.total_bytes)) }
                    }
                } @else { (or_dash(None)) }
            }
            td.muted { (node.version) }
        }
    }
}
