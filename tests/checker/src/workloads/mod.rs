//! What the clients do during a run.
//!
//! A workload is an async function of the [`Stage`]. Before its first `await` it takes a [`Stage::pulse`], and it beats
//! that as it works. Once [`Stage::is_ending`], it checks its results and returns. It fails the run by panicking.

mod admin;
mod groups;
mod marks;
mod naps;
mod processing;
mod producers;
mod records;
mod transfers;

use futures::{FutureExt, future::LocalBoxFuture};

use super::stage::Stage;

pub fn all(stage: &Stage) -> Vec<LocalBoxFuture<'_, ()>> {
    vec![
        records::run(stage).boxed_local(),
        admin::run(stage).boxed_local(),
        processing::run(stage).boxed_local(),
        naps::run(stage).boxed_local(),
        transfers::run(stage).boxed_local(),
    ]
}
