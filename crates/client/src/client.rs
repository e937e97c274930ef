//! Connecting, and retrying calls that any node can answer.

use std::{sync::Arc, time::Duration};

use flotilla_base::Address;
use flotilla_host::{self as host, Instant};
use flotilla_proto::v1::Reason;
use tokio::time::timeout_at;

use crate::{Credentials, Error, Result, backoff::Backoff, cluster::Cluster};

#[derive(Debug, Clone)]
pub struct ClientOptions {
    /// How long a node has to accept a connection and say which cluster it is in. Default: 5 seconds.
    pub connect_timeout: Duration,
    /// How long a call is retried, and how long a consumer retries a partition before it says so. Default: 30 seconds.
    pub timeout: Duration,
    /// How often producers and consumers look for changed partitions and settings. Default: 5 seconds.
    pub refresh_interval: Duration,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(5),
            timeout: Duration::from_secs(30),
            refresh_interval: Duration::from_secs(5),
        }
    }
}

/// A handle on a cluster. Its clones, producers and consumers share one connection to each node.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) options: ClientOptions,
}

impl Client {
    /// Tries all the addresses at once, and returns when one answers. If none does, it fails without retrying.
    pub async fn connect(bootstrap: &[Address]) -> Result<Self> {
        Self::connect_with(bootstrap, ClientOptions::default()).await
    }

    pub async fn connect_with(bootstrap: &[Address], options: ClientOptions) -> Result<Self> {
        Self::connect_as(bootstrap, None, options).await
    }

    /// With credentials, every connection is made by TLS.
    pub async fn connect_as(
        bootstrap: &[Address],
        credentials: Option<Credentials>,
        options: ClientOptions,
    ) -> Result<Self> {
        if bootstrap.is_empty() {
            return Err(Error::refused(Reason::Invalid, "there is no address to connect to"));
        }
        let client =
            Self { cluster: Arc::new(Cluster::new(bootstrap, credentials, options.connect_timeout)?), options };
        match client.cluster.reach().await {
            Ok(_) => {}
            // A node is there, and may be only starting.
            Err(Error::Refused { .. }) => drop(client.retry(|| client.cluster.reach()).await?),
            Err(error) => return Err(error),
        }
        Ok(client)
    }

    /// A handle on the same connections, with another [`ClientOptions::timeout`].
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { cluster: Arc::clone(&self.cluster), options: ClientOptions { timeout, ..self.options } }
    }

    /// Repeats attempts until one succeeds, one fails for good, or the time is up.
    pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let mut last = Error::refused(Reason::OutcomeUnknown, "the cluster did not answer");
        let attempts = async {
            let mut backoff = Backoff::default();
            loop {
                match attempt().await {
                    Err(error) if error.is_retriable() => last = error,
                    outcome => return outcome,
                }
                backoff.sleep().await;
            }
        };
        let outcome = timeout_at(after(host::now(), self.options.timeout), attempts).await;
        outcome.unwrap_or_else(|_| Err(Error::timed_out(self.options.timeout, last)))
    }
}

/// Adds without overflow, so that `Duration::MAX` can stand for "never".
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    start + wait.min(CENTURY)
}
