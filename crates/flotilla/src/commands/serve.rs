//! `flotilla serve`: gathers a node's config, prepares the process, and runs the node.

mod process;

use std::sync::Arc;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use flotilla_server::{Config, Error, Failure, Server};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::Notify,
};

use crate::{
    config::{self, Flags, LogFormat},
    ui::{
        exit::{self, Logged, Usage},
        signals,
    },
};

/// The command line as it was typed. It is only one of the sources of [`Flags`], so it is kept unresolved.
pub struct Serve(ArgMatches);

impl Serve {
    pub async fn run(self) -> Result<()> {
        let flags = Flags::gather(&self.0).map_err(Usage)?;
        let (stop_with_stdin, log_format) = (flags.stop_with_stdin, flags.log_format.unwrap_or_default());
        let mut config = config::resolve(flags, &config::host_name()).map_err(Usage)?;
        process::start_logging(log_format).map_err(Usage)?;
        config.open_files = process::raise_open_files_limit()?;
        process::return_large_buffers();
        if stop_with_stdin {
            process::stop_with_stdin();
        }
        let outcome = run_until_signalled(config).await;
        match outcome.as_ref().err().and_then(|error| error.downcast_ref::<Error>()?.failure()) {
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

/// Runs the node until SIGTERM or SIGINT. With TLS, SIGHUP makes it read its certificates again.
async fn run_until_signalled(config: Config) -> Result<()> {
    let stop = signals::stop_requested()?;
    let hangups = config.tls_dir.is_some().then(|| signal(SignalKind::hangup())).transpose()?;
    let server = Server::bind(config).await.map_err(|error| match error.is_misconfiguration() {
        true => Usage(error.into()).into(),
        false => anyhow::Error::new(error),
    })?;
    if let Some((hangups, reload)) = hangups.zip(server.reload_trigger()) {
        tokio::spawn(reload_on(hangups, reload));
    }
    Ok(server.run(stop).await?)
}

async fn reload_on(mut hangups: Signal, reload: Arc<Notify>) {
    while hangups.recv().await.is_some() {
        reload.notify_one();
    }
}

impl Args for Serve {
    fn augment_args(command: clap::Command) -> clap::Command {
        config::name_variables_in_help(Flags::augment_args(command))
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
