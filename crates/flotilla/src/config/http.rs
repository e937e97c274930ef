//! The flags of the HTTP port, and the address that follows from them.

use anyhow::{Result, ensure};
use clap::Args;
use flotilla_base::{Address, Listener};
use flotilla_server::{HttpConfig, Origin};

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Console and metrics")]
pub struct HttpFlags {
    /// Where to serve the console, /metrics, /healthz and /readyz [default: nowhere]
    #[arg(long, value_name = "HOST:PORT")]
    http_listen: Option<Address>,

    /// Where browsers reach that port. Links use the first, and the others are accepted too [default: its own address]
    #[arg(long, value_name = "[SCHEME://]HOST[:PORT]", value_delimiter = ',')]
    http_advertise: Vec<Origin>,

    /// Name topics, groups and tenants in /metrics, which needs no login [default: only without --tls-dir]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    metrics_names: Option<bool>,
}

impl HttpFlags {
    /// `advertised` is where clients reach the node, which is the best guess at where browsers do.
    pub fn resolve(self, advertised: &[Listener], host_name: &str) -> Result<Option<HttpConfig>> {
        let Self { http_listen, http_advertise, metrics_names } = self;
        let Some(listen) = http_listen else {
            ensure!(
                http_advertise.is_empty(),
                "--http-advertise has no port to advertise: add --http-listen HOST:PORT"
            );
            return Ok(None);
        };
        for Origin { host, .. } in &http_advertise {
            let is_wildcard = Address { host: host.clone(), port: 0 }.is_wildcard();
            ensure!(
                !is_wildcard,
                "--http-advertise cannot have the wildcard {host}: give a host name or a real address"
            );
        }
        let own =
            Some(&listen).filter(|it| !it.is_wildcard()).into_iter().chain(advertised.iter().map(|it| &it.address));
        let hosts = http_advertise.iter().map(|it| it.host.as_str()).chain(own.map(|it| it.host.as_str()));
        let hosts: Vec<_> = hosts.chain([host_name]).map(str::to_ascii_lowercase).collect();
        let guess = Origin { is_https: None, host: hosts[0].clone(), port: None };
        Ok(Some(HttpConfig {
            listen,
            origin: http_advertise.into_iter().next().unwrap_or(guess),
            hosts,
            metrics_names,
        }))
    }
}
