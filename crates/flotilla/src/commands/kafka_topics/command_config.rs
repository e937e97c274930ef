//! The Java properties file of `--command-config`.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::UTF_8;
use flotilla_base::quoted;
use flotilla_tls::Store;
use java_properties::PropertiesIter;

use crate::ui::text_file;

/// What matters here of a Kafka client's settings. The rest tune a Java client, and are passed over.
#[derive(Debug, Default, PartialEq)]
pub struct CommandConfig {
    pub bootstrap_servers: Option<String>,
    pub needs_tls: bool,
    /// The key store and the trust store.
    pub stores: Option<(Store, Store)>,
}

impl CommandConfig {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text_file::read(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut settings = HashMap::new();
        PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8)
            .read_into(|name, value| drop(settings.insert(name.to_ascii_lowercase(), value.trim().to_owned())))?;
        // As in Kafka, the `ssl.` and `sasl.` settings take effect only through this one.
        let needs_tls = match settings.get("security.protocol").map(|it| it.to_ascii_uppercase()).as_deref() {
            None | Some("PLAINTEXT") => false,
            Some("SSL") => true,
            Some(other) => {
                bail!("security.protocol is {}, and Flotilla has no SASL: use SSL or PLAINTEXT", quoted(other))
            }
        };
        let stores = match needs_tls && settings.contains_key("ssl.keystore.location") {
            true => Some((store(&settings, "ssl.keystore")?, store(&settings, "ssl.truststore")?)),
            false => None,
        };
        Ok(Self { bootstrap_servers: settings.remove("bootstrap.servers"), needs_tls, stores })
    }
}

fn store(settings: &HashMap<String, String>, prefix: &str) -> Result<Store> {
    let setting = |name| settings.get(&format!("{prefix}.{name}"));
    ensure!(
        setting("type").is_none_or(|kind| !kind.eq_ignore_ascii_case("PEM")),
        "{prefix}.type is PEM, and only PKCS12 is read from here: give --credentials a folder of PEM files instead"
    );
    let path = setting("location").with_context(|| format!("{prefix}.location is missing"))?;
    Ok(Store { path: path.into(), password: setting("password").cloned().unwrap_or_default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_java_does() {
        let text = "! note\n# security.protocol=SSL\nclient.id me\nbootstrap.servers : a\\:1,\\\n   b:2\n";
        assert_eq!(CommandConfig::parse(text).unwrap().bootstrap_servers.as_deref(), Some("a:1,b:2"));
    }

    #[test]
    fn security_is_honoured_or_refused_and_never_skipped() {
        assert!(
            CommandConfig::parse("Security.Protocol: sasl_plaintext ").unwrap_err().to_string().contains("no SASL")
        );
        assert!(CommandConfig::parse("security.protocol=ssl").unwrap().needs_tls);
        let unused = "security.protocol = plaintext \nssl.keystore.location=keys.p12";
        assert_eq!(CommandConfig::parse(unused).unwrap(), CommandConfig::default());
    }
}
