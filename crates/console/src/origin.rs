//! The addresses by which browsers reach a console.

use std::{fmt, net::IpAddr, str::FromStr};

use flotilla_base::{Address, Error, ErrorKind, quoted};

/// `[http://|https://]HOST[:PORT]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub is_https: Option<bool>,
    /// In lower case, and without brackets.
    pub host: String,
    pub port: Option<u16>,
}

impl Origin {
    /// Whether what a browser sends there stays on the browser's machine.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    }

    /// With what was left out filled in, for a node that listens on this port.
    pub fn completed(mut self, port: u16, has_tls: bool) -> Self {
        if self.is_https.is_none() {
            // A browser would warn of the cluster's CA, and on loopback there is nobody to hide from.
            self.is_https = Some(has_tls && !self.is_loopback());
            self.port.get_or_insert(port);
        }
        self
    }
}

impl FromStr for Origin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            let advice = "write it like broker1:8080 or https://flotilla.example.com, with no path";
            ErrorKind::InvalidRequest.with(format!("{} is not a web address: {advice}", quoted(text)))
        };
        let lower = text.trim().to_ascii_lowercase();
        let (is_https, rest) = match lower.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) => (Some(scheme == "https"), rest),
            Some(_) => return Err(invalid()),
            None => (None, lower.as_str()),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let with_port = rest.parse().map(|Address { host, port }| (host, Some(port)));
        let without = |_| format!("{rest}:0").parse().map(|Address { host, .. }| (host, None));
        let (host, port) = with_port.or_else(without).map_err(|_| invalid())?;
        Ok(Self { is_https, host, port })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.is_https.map_or("", |is_https| if is_https { "https://" } else { "http://" });
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}{open}{}{close}", self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_completed_by_the_node() {
        for (text, has_tls, url) in [
            ("broker1", false, "http://broker1:8080"),
            (" Broker1:81 ", true, "https://broker1:81"),
            ("localhost", true, "http://localhost:8080"),
            ("[::1]", true, "http://[::1]:8080"),
            ("HTTPS://console.example/", false, "https://console.example"),
        ] {
            assert_eq!(text.parse::<Origin>().unwrap().completed(8080, has_tls).to_string(), url);
        }
        for text in ["", "ftp://a", "http://a/console", "a:b", "user@a", "a:70000"] {
            assert!(text.parse::<Origin>().is_err(), "{text}");
        }
    }
}
