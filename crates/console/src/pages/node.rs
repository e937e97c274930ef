//! One node, for cluster admins: what it stores, its migration, its scrub and its maintenance.

use std::sync::Arc;

use axum::{
    Router,
    response::Redirect,
    routing::{get, post},
};
use flotilla_base::{ErrorKind, NodeId, Result, units::format_size};
use flotilla_broker::{MendingState, MigrationProgress, NodeStatus, ScrubReport, StorageFigures};
use maud::{Markup, html};

use crate::{
    Console,
    params::{self, Params},
    view::{Tone, badge, count, empty, heading, number, sentence, stat, table, time},
    viewer::{Answer, Page, Viewer},
};

const MOMENT: &str = "%Y-%m-%d %H:%M:%S UTC";

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/node", get(show))
        .route("/node/scrub", post(start_scrub))
        .route("/node/maintenance", post(set_maintenance))
}

pub fn url(node: NodeId) -> String {
    params::link("/node", "id", node)
}

/// How far a node's migration has come, in a badge and a sentence.
pub fn migration(progress: MigrationProgress) -> Markup {
    html! {
        @if progress.is_waiting_for_room { (badge(Tone::Warn, "Waiting for room")) } @else { (badge(Tone::Plain, "Migrating")) }
        " " (format_size(progress.bytes_left)) " in " (count(progress.logs_left as usize, "log"))
        " left to move to the new storage format."
    }
}

async fn show(viewer: Viewer, params: Params) -> Answer {
    viewer.permit().change_cluster()?;
    let id = id_in(&params)?;
    let node = viewer.nodes().into_iter().find(|node| node.id == id);
    let node = node.ok_or_else(|| ErrorKind::NotFound.with(format!("there is no node {id}")))?;
    let scrub = viewer.follow_scrub(id).await;
    let status = viewer.cluster_status();
    let (title, subtitle) = (format!("Node {id}"), format!("Release {}", node.version));
    let body = html! {
        nav.crumbs aria-label="Scope" { a href="/" { "Cluster" } }
        (heading(&title, subtitle, html! {}))
        div #figures data-live {
            @if let Some(storage) = status.storage.get(&id) {
                (figures(storage))
            } @else {
                section.card { (empty("No figures", "The node is down, has only just started, or runs release 0.1.")) }
            }
        }
        (maintenance(&node))
        section #scrub.card data-live {
            header {
                h2 { "Scrub" }
                @if scrub.as_ref().is_ok_and(|latest| latest.as_ref().is_none_or(|report| report.finished)) {
                    form method="post" action=(params::link("/node/scrub", "id", id)) { button #submit { "Scrub now" } }
                }
            }
            @match &scrub {
                Ok(Some(report)) => { (findings(&viewer, report)) }
                Ok(None) => { p.muted { "This reads all of the node's data at full speed, and checks it. Clients may notice the load." } }
                Err(error) => { p.muted { (sentence(&error.message)) } }
            }
        }
    };
    Ok(Page::new(title, body))
}

async fn start_scrub(viewer: Viewer, params: Params) -> Answer<Redirect> {
    let id = id_in(&params)?;
    viewer.start_scrub(id).await?;
    Ok(Redirect::to(&url(id)))
}

async fn set_maintenance(viewer: Viewer, params: Params) -> Answer<Redirect> {
    let (id, state) = (id_in(&params)?, params.given("state"));
    if !matches!(state, Some("on" | "off")) {
        return Err(ErrorKind::InvalidRequest.with("give the state, which is on or off").into());
    }
    viewer.set_maintenance(id, state == Some("on")).await?;
    Ok(Redirect::to(&url(id)))
}

fn maintenance(node: &NodeStatus) -> Markup {
    let (state, label) = if node.maintenance { ("off", "End maintenance") } else { ("on", "Begin maintenance") };
    html! {
        section #maintenance.card data-live {
            header {
                h2 { "Maintenance" }
                form method="post" action={ (params::link("/node/maintenance", "id", node.id)) "&state=" (state) } {
                    button { (label) }
                }
            }
            p.muted { "A node in maintenance keeps its replicas in sync, and leads only where no other node can." }
        }
    }
}

fn id_in(params: &Params) -> Result<NodeId> {
    params.count("id")?.map(NodeId).ok_or_else(|| ErrorKind::InvalidRequest.with("give the node's id"))
}

fn figures(storage: &StorageFigures) -> Markup {
    let tone = if storage.damaged_segments > 0 { Tone::Bad } else { Tone::Plain };
    let scrubbed = match storage.last_scrub_ms {
        Some(time_ms) => format!("last scrubbed {}", time(time_ms, MOMENT)),
        None => "not scrubbed yet".to_owned(),
    };
    html! {
        dl.stats {
            (stat("Segments", number(storage.segments), format_size(storage.segment_bytes)))
            (stat("Damaged segments", html! { span #damaged.(tone) { (number(storage.damaged_segments)) } }, scrubbed))
            (stat("Tail", format_size(storage.tail_bytes), "not yet moved to segments"))
            (stat("Cache", format_size(storage.cached_bytes), count(storage.disk_reads as usize, "read") + " from the disk"))
            (stat("Awake replicas", html! { span #awake { (number(storage.awake_replicas)) } }, "idle ones sleep"))
        }
        @if let Some(progress) = storage.migration { section #migration.card { p { (migration(progress)) } } }
    }
}

fn findings(viewer: &Viewer, report: &ScrubReport) -> Markup {
    let began = time(report.started_ms, MOMENT);
    if !report.finished {
        return html! { p { (badge(Tone::Plain, "Running")) " It began at " (began) ", and goes on if you leave this page." } };
    }
    let verdict = match report.damaged_files {
        0 => badge(Tone::Good, "No damage"),
        files => badge(Tone::Bad, count(files as usize, "damaged file")),
    };
    html! {
        p {
            (verdict) " The scrub that began at " (began) " checked " (count(report.segments as usize, "segment"))
            " and " (format_size(report.bytes)) "."
        }
        @if !report.damaged.is_empty() {
            (table(&["Topic", "#Partition", "State", "Damage"], html! {
                @for file in &report.damaged {
                    tr {
                        th scope="row" { (viewer.name_of(&file.topic)) }
                        td.number { (file.partition) }
                        td { (mending_badge(file.mending)) }
                        td.prose { (file.cause) }
                    }
                }
            }))
        }
    }
}

fn mending_badge(state: MendingState) -> Markup {
    match state {
        MendingState::Mended => badge(Tone::Good, "Mended"),
        MendingState::UnderWay => badge(Tone::Warn, "Being mended"),
        MendingState::AwaitsReplica => badge(Tone::Bad, "Waits for a replica that is down"),
        MendingState::NoOtherReplica => badge(Tone::Bad, "Cannot be mended"),
    }
}
