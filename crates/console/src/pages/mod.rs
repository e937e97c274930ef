//! The pages, with a module for each section of the console.

mod catalog;
mod cluster;
mod groups;
mod node;
mod processors;
mod records;
mod shares;
mod storage;
mod topics;
mod transactions;

use std::sync::Arc;

use axum::{Router, http::StatusCode, middleware, routing::get};
use maud::html;

use crate::{
    Console,
    problem::Problem,
    viewer::{self, Page},
};

pub fn routes(console: &Arc<Console>) -> Router<Arc<Console>> {
    Router::new()
        .route("/", get(cluster::show))
        // A page with nothing live of its own polls this one, for the banners of the frame.
        .route("/pulse", get(async || Page::new("Pulse", html! {})))
        .merge(node::routes())
        .merge(topics::routes())
        .merge(records::routes())
        .merge(groups::routes())
        .merge(transactions::routes())
        .merge(storage::routes())
        .route("/processors", get(processors::show))
        .merge(catalog::routes())
        .fallback(async || Page::from(Problem::new(StatusCode::NOT_FOUND, "The console has no such page.")))
        .layer(middleware::from_fn_with_state(console.clone(), viewer::frame))
}
