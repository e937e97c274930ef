//! Keeping a node's certificates current.

use std::{path::Path, time::Duration};

use anyhow::Result;
use flotilla_base::Listener;
use flotilla_tls::NodeTls;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task,
    time::{Instant, timeout},
};

use crate::exit::Usage;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(3600);
/// Files that are replaced one by one do not fit together for a moment, which is not worth a warning.
const FAILURES_BEFORE_WARNING: u32 = 2;

/// Reads the folder, and goes on reading it for as long as the process runs.
pub fn start(folder: &Path, advertised: &[Listener]) -> Result<NodeTls> {
    let tls = NodeTls::load(folder).map_err(|error| Usage(anyhow::Error::new(error).context("--tls-dir")))?;
    let mut hosts: Vec<_> = advertised.iter().map(|listener| listener.address.host.clone()).collect();
    hosts.dedup();
    tracing::info!(expires = %tls.details().expiry, "TLS is on, with {}", tls.details());
    tokio::spawn(keep_current(tls.clone(), hosts, signal(SignalKind::hangup())?));
    Ok(tls)
}

async fn keep_current(tls: NodeTls, hosts: Vec<String>, mut hangups: Signal) {
    let (mut next_warning, mut failures, mut last_failure) = (Instant::now(), 0, None);
    loop {
        if Instant::now() >= next_warning {
            let unusable = last_failure.iter().map(|error| format!("{error}. The files from before stay in use"));
            unusable.chain(tls.warnings(&hosts)).for_each(|warning| tracing::warn!("{warning}"));
            next_warning = Instant::now() + WARNING_INTERVAL;
        }
        let _ = timeout(RELOAD_INTERVAL, hangups.recv()).await;
        let reloading = tls.clone();
        let Ok(outcome) = task::spawn_blocking(move || reloading.reload()).await else { return };
        if outcome == Ok(true) {
            tracing::info!(expires = %tls.details().expiry, "reloaded the certificates");
            next_warning = Instant::now();
        }
        failures = if outcome.is_err() { failures + 1 } else { 0 };
        let failure = outcome.err().filter(|_| failures >= FAILURES_BEFORE_WARNING);
        tls.set_folder_unusable(failure.is_some());
        if failure.is_some() && failure != last_failure {
            next_warning = Instant::now();
        }
        last_failure = failure;
    }
}
