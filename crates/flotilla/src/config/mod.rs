//! Flags, variables and files: those from which a node gets its config, and those by which a command finds its cluster.

mod config_file;
pub mod connection;
mod flags;
mod http;
mod log_format;
mod options;
mod ranges;
mod storage;
mod transport;

use nix::unistd::gethostname;

pub use self::{
    flags::{Flags, name_variables_in_help, variables},
    log_format::LogFormat,
    options::resolve,
};

pub fn host_name() -> String {
    gethostname().ok().and_then(|name| name.into_string().ok()).unwrap_or_else(|| "localhost".to_owned())
}
