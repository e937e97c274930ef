//! Network addresses, as operators write them.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, quoted};

/// `HOST:PORT`, where the host is a DNS name, an IPv4 address, or an IPv6 address in brackets.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    /// Without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Whether the host means "every interface": fine to listen on, and useless to connect to.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |why| ErrorKind::InvalidRequest.with(format!("{} is not HOST:PORT: {why}", quoted(text)));
        let (host, port) = text.trim().rsplit_once(':').ok_or_else(|| invalid("the port is missing"))?;
        let port = port.parse().map_err(|_| invalid("the port must be a number up to 65535"))?;
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) if ip.parse::<std::net::Ipv6Addr>().is_ok() => ip,
            _ if is_name(host) => host,
            _ => return Err(invalid("the host must be a name, an IPv4 address, or an IPv6 address in brackets")),
        };
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// `NAME://HOST:PORT`, or an address alone. A client is told the addresses that share the name of the listener it used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// In lower case.
    pub name: String,
    pub address: Address,
}

impl Listener {
    /// The name of a listener that was given none.
    pub const DEFAULT_NAME: &str = "default";
}

impl FromStr for Listener {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, address) = text.trim().split_once("://").unwrap_or((Self::DEFAULT_NAME, text));
        if !is_name(name) {
            return Err(ErrorKind::InvalidRequest.with(format!("{} is not NAME://HOST:PORT", quoted(text))));
        }
        Ok(Self { name: name.to_ascii_lowercase(), address: address.parse()? })
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_back() {
        for text in ["broker-1.example:9092", "127.0.0.1:1", "[::1]:9092"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["broker", ":9092", "a b:1", "::1:9092", "a:70000"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_listener_may_have_a_name() {
        assert_eq!("HOST://0.0.0.0:1".parse::<Listener>().unwrap().name, "host");
        let unnamed: Listener = "[::]:1".parse().unwrap();
        assert_eq!(unnamed.name, Listener::DEFAULT_NAME);
        assert!(unnamed.address.is_wildcard());
    }
}
