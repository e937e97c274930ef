//! A whole node, started from a [`Config`].
//!
//! ```no_run
//! # async fn example() -> flotilla_server::Result<()> {
//! use flotilla_server::{Config, Server};
//!
//! let server = Server::bind(Config { data_dir: "events".into(), ..Config::default() }).await?;
//! server.run(async { _ = tokio::signal::ctrl_c().await }).await
//! # }
//! ```
//!
//! - **A node keeps nothing in the process**, so several can share one. It installs no signal handler, changes no limit
//!   and sets up no logging: those are the program's.
//! - **Dropping a running node ends it as a crash would.** Acknowledged records are safe in either case.

mod certificates;
mod config;
mod error;
mod exposure;
mod listener;
mod server;

pub use config::{Config, HttpConfig};
pub use error::{Error, Result};
pub use flotilla_broker::{Failure, Tuning};
pub use flotilla_console::Origin;
pub use server::Server;
