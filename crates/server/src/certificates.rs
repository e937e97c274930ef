//! Keeping a node's certificates current.

use std::{path::Path, sync::Arc, time::Duration};

use flotilla_base::Listener;
use flotilla_host::{self as host, Task};
use flotilla_tls::NodeTls;
use tokio::{sync::Notify, time::timeout};

use crate::{Error, Result};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(3600);
/// Files that are replaced one by one do not fit together for a moment, which is not worth a warning.
const FAILURES_BEFORE_WARNING: u32 = 2;

/// The folder is read again and again, for as long as this lives.
pub struct Certificates {
    pub tls: NodeTls,
    pub reload: Arc<Notify>,
    _reloading: Task,
}

impl Certificates {
    pub fn load(folder: &Path, advertised: &[Listener]) -> Result<Self> {
        let (tls, reload) = (NodeTls::load(folder).map_err(Error::Certificates)?, Arc::<Notify>::default());
        let mut hosts: Vec<_> = advertised.iter().map(|listener| listener.address.host.clone()).collect();
        hosts.dedup();
        tracing::info!(expires = %tls.details().expiry, "TLS is on, with {}", tls.details());
        Ok(Self { _reloading: host::spawn(keep_current(tls.clone(), hosts, reload.clone())), tls, reload })
    }
}

async fn keep_current(tls: NodeTls, hosts: Vec<String>, reload: Arc<Notify>) {
    let (mut next_warning, mut failures, mut last_failure) = (host::now(), 0, None);
    loop {
        if host::now() >= next_warning {
            let unusable = last_failure.iter().map(|error| format!("{error}. The files from before stay in use"));
            unusable.chain(tls.warnings(&hosts)).for_each(|warning| tracing::warn!("{warning}"));
            next_warning = host::now() + WARNING_INTERVAL;
        }
        let _ = timeout(RELOAD_INTERVAL, reload.notified()).await;
        let reloading = tls.clone();
        let Some(outcome) = host::try_blocking(move || reloading.reload()).await else { return };
        if outcome == Ok(true) {
            tracing::info!(expires = %tls.details().expiry, "reloaded the certificates");
            next_warning = host::now();
        }
        failures = if outcome.is_err() { failures + 1 } else { 0 };
        let failure = outcome.err().filter(|_| failures >= FAILURES_BEFORE_WARNING);
        tls.set_folder_unusable(failure.is_some());
        if failure.is_some() && failure != last_failure {
            next_warning = host::now();
        }
        last_failure = failure;
    }
}
