//! The flags by which a client command finds its cluster, and says who it is.

use std::{ffi::OsString, fmt, sync::Once, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use flotilla_base::{Address, Listener, quoted};
use flotilla_client::{Client, ClientOptions, Credentials};
use flotilla_tls::Role;

use crate::ui::{
    exit::Usage,
    output::{comma_list, note},
};

const DEFAULT_HOST: &str = "127.0.0.1";
const DEFAULT_PORT: u16 = 9092;

#[derive(Debug, Clone, Default, Args)]
pub struct Connection {
    /// Some of the cluster's nodes, of which one must be up [default: 127.0.0.1:9092]
    #[arg(long, global = true, env = "FLOTILLA_BOOTSTRAP_SERVER", value_name = "HOST:PORT,...", display_order = 100)]
    #[arg(alias = "bootstrap-servers", value_parser = parse_servers)]
    bootstrap_server: Option<Servers>,
    /// A folder from `flotilla user create` or `flotilla tls`, for a cluster with TLS
    // Not a path, because clap refuses an empty one, and an empty variable counts as unset.
    #[arg(long, global = true, env = "FLOTILLA_CREDENTIALS", value_name = "DIR", display_order = 101)]
    credentials: Option<OsString>,
    /// They take the place of the folder.
    #[arg(skip)]
    loaded: Option<Credentials>,
}

#[derive(Debug, Clone)]
struct Servers {
    addresses: Vec<Address>,
    /// One of them came after `SSL://`.
    need_tls: bool,
}

impl Connection {
    /// As if `servers` had followed `--bootstrap-server`, with no credentials.
    pub fn to(servers: &str) -> Result<Self> {
        Self::default().or_servers(servers)
    }

    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { loaded: Some(credentials), ..self }
    }

    /// The same, with `servers` unless the user named some.
    pub fn or_servers(&self, servers: &str) -> Result<Self> {
        let mut connection = self.clone();
        connection.bootstrap_server = Some(self.given().cloned().map_or_else(|| parse_servers(servers), Ok)?);
        Ok(connection)
    }

    pub fn credentials(&self) -> Result<Option<Credentials>> {
        let folder = self.credentials.as_ref().filter(|folder| !folder.is_empty() && self.loaded.is_none());
        Ok(folder.map(Credentials::load).transpose().context("--credentials")?.or_else(|| self.loaded.clone()))
    }

    pub async fn connect(&self) -> Result<Client> {
        self.connect_within(ClientOptions::default().timeout).await
    }

    /// Waits only `patience` for a node that is still starting, and then fails with that node's reason.
    pub async fn connect_within(&self, patience: Duration) -> Result<Client> {
        let credentials = self.credentials()?;
        match &credentials {
            Some(credentials) => warn_of_expiry(credentials),
            None if self.given().is_some_and(|servers| servers.need_tls) => {
                return Err(Usage(anyhow!("--bootstrap-server asks for TLS, which needs --credentials DIR")).into());
            }
            None => {}
        }
        let usual = ClientOptions::default();
        let hasty = ClientOptions { timeout: patience, ..usual };
        Ok(Client::connect_as(&self.servers(), credentials, hasty).await?.with_timeout(usual.timeout))
    }

    fn given(&self) -> Option<&Servers> {
        self.bootstrap_server.as_ref().filter(|servers| !servers.addresses.is_empty())
    }

    fn servers(&self) -> Vec<Address> {
        let default = || vec![Address { host: DEFAULT_HOST.to_owned(), port: DEFAULT_PORT }];
        self.given().map_or_else(default, |servers| servers.addresses.clone())
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&comma_list(&self.servers()))
    }
}

fn warn_of_expiry(credentials: &Credentials) {
    static WARNED: Once = Once::new();
    let details = credentials.details();
    let command = match details.role {
        Role::Node => "tls issue-node",
        Role::Admin => "tls issue-admin",
        Role::User => "user renew",
    };
    if let Some(warning) = details.warning() {
        WARNED.call_once(|| note(format_args!("warning: {warning}; `flotilla {command}` makes a new one")));
    }
}

/// Kafka's clients take `NAME://` before an address, and ignore it.
fn parse_servers(text: &str) -> Result<Servers> {
    let mut servers = Servers { addresses: Vec::new(), need_tls: false };
    for server in text.split([',', ' ']).filter(|server| !server.trim().is_empty()) {
        let Listener { name, address } = server.parse()?;
        ensure!(
            !["sasl_ssl", "sasl_plaintext"].contains(&name.as_str()),
            "{} asks for SASL, which Flotilla does not have: write {address}, and give --credentials for TLS",
            quoted(server)
        );
        servers.need_tls |= ["ssl", "https"].contains(&name.as_str());
        servers.addresses.push(address);
    }
    Ok(servers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_paste_it() {
        assert_eq!(Connection::to("a:1, PLAINTEXT://b:2,[::1]:3,").unwrap().to_string(), "a:1,b:2,[::1]:3");
        assert_eq!(Connection::to("").unwrap().to_string(), "127.0.0.1:9092");
        assert!(Connection::to("SASL_SSL://a:1").is_err());
    }

    #[tokio::test]
    async fn an_address_that_asks_for_tls_is_not_called_without() {
        assert!(Connection::to("SSL://127.0.0.1:1").unwrap().connect().await.unwrap_err().is::<Usage>());
    }
}
