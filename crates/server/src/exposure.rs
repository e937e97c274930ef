//! Keeps a node that has no TLS off the network, unless its operator says otherwise.

use flotilla_base::Address;
use flotilla_host as host;

use crate::{Config, Error, Result};

const DANGER: &str = "anyone who can reach it can read, change and delete all data";
const CURE: &str = "`flotilla tls init DIR`, and start every node with --tls-dir DIR/node";

/// Refuses a port beyond loopback that has no TLS, or with `--insecure` warns of it.
pub async fn check(config: &Config) -> Result<()> {
    if config.tls_dir.is_some() {
        return Ok(());
    }
    for (flag, address) in config.ports() {
        if !is_beyond_loopback(address).await {
            continue;
        }
        if !config.insecure {
            let refusal = format!(
                "{flag} {address} is open beyond this machine, and without TLS {DANGER}. Run {CURE}. If you trust \
                 everyone on that network, add --insecure instead: it is `insecure = true` in a config file, and \
                 FLOTILLA_INSECURE=true in a container"
            );
            return Err(Error::Exposed(refusal));
        }
        tracing::warn!("TLS IS OFF, and {address} is open beyond this machine: {DANGER}. Run {CURE}");
    }
    Ok(())
}

/// A name that does not resolve cannot be listened on at all, and binding it says so.
async fn is_beyond_loopback(address: &Address) -> bool {
    let mut sockets = host::net::resolve(address).await.into_iter().flatten();
    sockets.any(|socket| !socket.ip().to_canonical().is_loopback())
}
