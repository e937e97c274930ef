//! Open transactions, and the transactional ids that make them.

mod abort;
mod detail;

use std::{sync::Arc, time::Duration};

use axum::{Router, routing::get};
use flotilla_base::{TransactionalId, units::format_duration};
use flotilla_partition::{Extent, Outcome};
use flotilla_transactions::{Description, State};
use maud::{Markup, html};

use crate::{
    Console,
    params::{self, Params},
    view::{
        Tone, badge, count, empty,
        form::{is_sought, search},
        heading, or_dash, paged, table, time,
    },
    viewer::{Answer, Page, Viewer},
};

const PATH: &str = "/transactions";
const IDS_PATH: &str = "/transactions/ids";
const DETAIL_PATH: &str = "/transactions/show";
const ABORT_PATH: &str = "/transactions/abort";

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route(PATH, get(open))
        .route(IDS_PATH, get(ids))
        .route(DETAIL_PATH, get(detail::show))
        .route(ABORT_PATH, get(abort::confirm).post(abort::abort))
}

fn url(path: &str, id: &TransactionalId) -> String {
    params::link(path, "id", id.full())
}

/// Whether an open transaction keeps some of a partition's records from the readers of committed ones.
pub fn holds_back(extent: &Extent) -> bool {
    extent.last_stable_offset() < extent.high_watermark
}

/// What a topic's pages say when that is so in this many partitions.
pub fn held_back_banner(partitions: usize) -> Markup {
    html! {
        p #held-back.banner.warn role="status" {
            "In " (count(partitions, "partition")) ", the newest records are not shown to readers of committed records until an "
            a href=(PATH) { "open transaction" } " ends."
        }
    }
}

/// The oldest comes first, because it is the one that holds readers back the furthest.
async fn open(viewer: Viewer, params: Params) -> Answer {
    let mut open = viewer.transactions(true).await?;
    open.sort_by_key(|it| it.started_ms);
    let advice = "A reader of committed records waits at the first record of each one that is listed here.";
    let body = html! {
        (heading("Transactions", "Those that have not ended, oldest first.", search(&params, "Search ids")))
        (tabs(&viewer, PATH))
        div #transactions.card data-live {
            @if open.is_empty() { (empty("No transaction is open", advice)) } @else { (listing(&viewer, open, &params, PATH)) }
        }
    };
    Ok(Page::new("Transactions", body))
}

/// A cluster may have very many ids. So this page waits for its turn, and does not update itself.
async fn ids(viewer: Viewer, params: Params) -> Answer {
    let _turn = viewer.console.searches.acquire().await;
    let ids = viewer.transactions(false).await?;
    let advice = html! { "One appears when a producer starts with a " code { "transactional.id" } "." };
    let body = html! {
        (heading("Transactions", count(ids.len(), "transactional id"), html! {
            form.search role="search" { input type="search" name="q" value=(params.raw("q")) placeholder="Search ids" aria-label="Search ids"; }
        }))
        (tabs(&viewer, IDS_PATH))
        div #transactions.card {
            @if ids.is_empty() { (empty("No transactional ids yet", advice)) } @else { (listing(&viewer, ids, &params, IDS_PATH)) }
        }
    };
    Ok(Page::new("Transactional ids", body))
}

fn tabs(viewer: &Viewer, current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Transactions" {
            @for (path, name) in [(PATH, "Open"), (IDS_PATH, "All ids")] {
                a href=(path) aria-current=[(path == current).then_some("page")] { (name) }
            }
        }
        @if !viewer.has_transactions() {
            p.banner.warn role="status" { "Transactions need feature level 2. See " code { "flotilla cluster upgrade" } "." }
        }
    }
}

fn listing(viewer: &Viewer, mut all: Vec<Description>, params: &Params, path: &str) -> Markup {
    all.retain(|it| is_sought(params, &[it.id.full()]));
    if all.is_empty() {
        return empty("No id matches", "Try fewer words.");
    }
    let (shown, pager) = paged(&all, params, path);
    html! {
        (table(&["Transactional id", "State", "#Open for", "#Time-out", "Last used (UTC)", "Coordinator"], html! {
            @for it in shown {
                tr {
                    th scope="row" { a.name href=(url(DETAIL_PATH, &it.id)) { bdi { (viewer.name_of_transactional_id(&it.id)) } } }
                    td { (state(it.state)) }
                    td.number { (or_dash(age(viewer, it))) }
                    td.number { (timeout(it)) }
                    td { (moment(it.last_used_ms)) }
                    td { "Node " (it.coordinator) }
                }
            }
        }))
        (pager)
    }
}

fn state(state: State) -> Markup {
    match state {
        State::Empty => badge(Tone::Plain, "Empty"),
        State::Open => badge(Tone::Warn, "Open"),
        State::Ending(Outcome::Commit) => badge(Tone::Warn, "Committing"),
        State::Ending(Outcome::Abort) => badge(Tone::Warn, "Aborting"),
        State::Ended(Outcome::Commit) => badge(Tone::Good, "Committed"),
        State::Ended(Outcome::Abort) => badge(Tone::Plain, "Aborted"),
    }
}

/// How long its transaction has been open, in whole seconds.
fn age(viewer: &Viewer, description: &Description) -> Option<String> {
    Some(format!("{}s", (viewer.now_ms() - description.started_ms?).max(0) / 1000))
}

fn timeout(description: &Description) -> String {
    format_duration(Duration::from_millis(description.timeout_ms.into()))
}

fn moment(time_ms: i64) -> String {
    time(time_ms, "%Y-%m-%d %H:%M:%S")
}
