//! `flotilla serve`: gathers a node's options, prepares the process, and runs the node.

mod config_file;
mod exposure;
mod flags;
mod http;
mod listener;
mod node;
mod options;
mod process;
mod ranges;
mod storage;
mod tls;
mod transport;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use flotilla_broker::{Failure, OpenFiles};

use self::{flags::Flags, options::NodeOptions, process::LogFormat};
pub use self::{flags::variables, process::host_name};
use crate::exit::{self, Logged, Usage};

/// The command line as it was typed. It is only one of the sources of [`Flags`], so it is kept unresolved.
pub struct Serve(ArgMatches);

impl Serve {
    pub async fn run(self) -> Result<()> {
        let flags = Flags::gather(&self.0).map_err(Usage)?;
        let (stop_with_stdin, log_format) = (flags.stop_with_stdin, flags.log_format.unwrap_or_default());
        let mut options = NodeOptions::resolve(flags, &process::host_name()).map_err(Usage)?;
        process::start_logging(log_format).map_err(Usage)?;
        let files = OpenFiles::divide(process::raise_open_files_limit()?)?;
        options.tuning.open_files = files.storage as usize;
        process::return_large_buffers();
        if stop_with_stdin {
            process::stop_with_stdin();
        }
        let outcome = node::run(options, files).await;
        match outcome.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(drained @ Failure::Drained) => {
                tracing::info!("{drained}, and has stopped; its data folder can be deleted");
                Ok(())
            }
            Some(outdated @ Failure::Outdated { .. }) => {
                tracing::warn!("{outdated}; starting again as an empty node, which its peers will refill");
                Err(process::start_again())
            }
            _ if log_format == LogFormat::Json => outcome.map_err(|error| {
                tracing::error!("{error:#}");
                Logged(exit::code_of(&error)).into()
            }),
            _ => outcome,
        }
    }
}

impl Args for Serve {
    fn augment_args(command: clap::Command) -> clap::Command {
        flags::name_variables_in_help(Flags::augment_args(command))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Serve {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.clone_from(matches);
        Ok(())
    }
}
