//! The frame around a page: navigation, and the state of the cluster.

use flotilla_metadata::access::Principal;
use maud::{Markup, html};

use super::{Page, Viewer};
use crate::view::{
    icon::{self, Icon},
    layout::{brand, document},
};

const SECTIONS: [(&str, &str, Icon); 8] = [
    ("/", "Cluster", icon::CLUSTER),
    ("/topics", "Topics", icon::TOPICS),
    ("/records", "Records", icon::RECORDS),
    ("/groups", "Groups", icon::GROUPS),
    ("/transactions", "Transactions", icon::TRANSACTIONS),
    ("/storage", "Storage", icon::STORAGE),
    ("/processors", "Processors", icon::PROCESSORS),
    ("/catalog", "Catalog", icon::CATALOG),
];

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
