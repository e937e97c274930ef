//! What is around every page.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use flotilla_metadata::access::Principal;
use maud::{DOCTYPE, Markup, html};

use super::icon::{self, Icon};
use crate::{
    assets,
    params::Params,
    viewer::{Page, Viewer},
};

const SECTIONS: [(&str, &str, Icon); 7] = [
    ("/", "Cluster", icon::CLUSTER),
    ("/topics", "Topics", icon::TOPICS),
    ("/records", "Records", icon::RECORDS),
    ("/groups", "Groups", icon::GROUPS),
    ("/storage", "Storage", icon::STORAGE),
    ("/processors", "Processors", icon::PROCESSORS),
    ("/catalog", "Catalog", icon::CATALOG),
];

pub fn respond(status: StatusCode, document: Markup) -> Response {
    (status, Html(document.into_string())).into_response()
}

pub fn framed(viewer: &Viewer, path: &str, page: &Page) -> Markup {
    let section = path.split('/').nth(1).unwrap_or_default();
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        aside.sidebar {
            (brand())
            nav aria-label="Sections" {
                @for (href, name, icon) in SECTIONS {
                    a href=(href) aria-current=[(href[1..] == *section).then_some("page")] { (icon) (name) }
                }
            }
            footer {
                @if *viewer.principal() != Principal::Unchecked {
                    form method="post" action="/logout" {
                        strong #principal { (viewer.principal()) }
                        button.small { "Log out" }
                    }
                }
                div {
                    span.muted { "Node " (viewer.node_id()) " · " (env!("CARGO_PKG_VERSION")) }
                    button #theme.small.scripted type="button" aria-label="Switch between light and dark" { (icon::THEME) }
                }
            }
        }
        main #main tabindex="-1" {
            p #offline.banner.bad role="alert" hidden {
                strong { "Node " (viewer.node_id()) ", which serves this page, does not answer." }
                " What you see is out of date. Any other node with a console shows the same cluster."
            }
            div #quorum data-live { (quorum(viewer)) }
            (page.body)
        }
    };
    document(&page.title, body)
}

/// With no navigation.
pub fn bare(title: &str, content: Markup) -> Markup {
    document(title, html! { main #main.bare { (brand()) (content) } })
}

/// Says what the form before this page did. The link gives only a word, so it cannot put a message on the page.
pub fn notice(params: &Params, messages: &[(&str, &str)]) -> Markup {
    html! {
        @for (_, message) in messages.iter().filter(|(word, _)| *word == params.text("done")) {
            p.banner.good role="status" { (message) }
        }
    }
}

fn quorum(viewer: &Viewer) -> Markup {
    if viewer.controller().is_some() {
        return html! {};
    }
    let nodes = viewer.nodes();
    let voters = nodes.iter().filter(|node| node.voter).count();
    let lost: Vec<_> = nodes.iter().filter(|node| node.voter && !node.up).map(|node| node.id.to_string()).collect();
    let needed = voters / 2 + 1;
    html! {
        @if voters - lost.len() >= needed {
            p.banner.warn { strong { "The controller is electing a leader." } " Changes wait until it has one." }
        } @else {
            p.banner.bad {
                strong { "The cluster has no quorum." }
                " It needs " (needed) " of its " (voters) " voting nodes, and node " (viewer.node_id())
                " cannot reach " @if lost.len() == 1 { "node " } @else { "nodes " } (lost.join(", "))
                ". Nothing can be changed, and these pages show what it last knew. Start those nodes, or if they are \
                 lost for good, see " code { "flotilla recover" } "."
            }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::url("logo.svg")) alt="" width="28" height="28"; "Flotilla" } }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Flotilla" }
                link rel="icon" href=(assets::url("logo.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script src=(assets::url("console.js")) {}
            }
            body { (body) }
        }
    }
}
