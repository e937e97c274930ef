//! What Kafka's clients take: PKCS#12 stores, and files of settings.

use std::path::{Path, PathBuf};

use flotilla_host as host;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, Pkcs12ImportPolicy, PrivateKey, PrivateKeyChain};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use crate::{Authorities, Bundle, CredentialFile, Result, error, pem};

const KEY_STORE: &str = "keystore.p12";
const TRUST_STORE: &str = "truststore.p12";
const JAVA_SETTINGS: &str = "client.properties";
const LIBRDKAFKA_SETTINGS: &str = "librdkafka.properties";
/// How Java's own types of store begin.
const JAVA_STORES: [([u8; 4], &str); 2] = [([0xfe, 0xed, 0xfe, 0xed], "JKS"), ([0xce; 4], "JCEKS")];

/// A PKCS#12 file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store {
    pub path: PathBuf,
    pub password: String,
}

pub fn files(bundle: &Bundle, folder: &Path, password: Option<String>) -> Result<[CredentialFile; 4]> {
    let password = password.unwrap_or_else(|| format!("{:032x}", host::random::<u128>()));
    let (keys, trusted) = encode(bundle, &password).map_err(|cause| error!("cannot make a PKCS#12 store: {cause}"))?;
    Ok([
        CredentialFile::secret(KEY_STORE, keys),
        CredentialFile::public(TRUST_STORE, trusted),
        CredentialFile::secret(JAVA_SETTINGS, java_settings(folder, &password)),
        CredentialFile::public(LIBRDKAFKA_SETTINGS, librdkafka_settings(folder)),
    ])
}

/// A renewal keeps the password, which an application may have copied into settings of its own.
pub fn password_in(folder: &Path) -> Option<String> {
    let settings = pem::read_text(&folder.join(JAVA_SETTINGS)).ok()?;
    let password = settings.lines().find_map(|line| line.trim().strip_prefix("ssl.keystore.password="))?;
    (!password.is_empty() && password.chars().all(|c| c.is_ascii_alphanumeric())).then(|| password.to_owned())
}

fn encode(bundle: &Bundle, password: &str) -> Result<(Vec<u8>, Vec<u8>), p12_keystore::error::Error> {
    let (mut keys, mut trusted, name) = (KeyStore::new(), KeyStore::new(), bundle.details.name.as_str());
    let chain: Vec<_> = bundle.chain.iter().map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?;
    let chain = PrivateKeyChain::new(name, PrivateKey::from_der(bundle.key.secret_der())?, chain);
    keys.add_entry(name, KeyStoreEntry::PrivateKeyChain(chain));
    for (number, der) in (1..).zip(&bundle.authorities.0) {
        trusted.add_entry(&format!("ca-{number}"), KeyStoreEntry::Certificate(Certificate::from_der(der)?));
    }
    Ok((keys.writer(password).write()?, trusted.writer(password).write()?))
}

fn java_settings(folder: &Path, password: &str) -> String {
    // Java reads these files as Latin-1.
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let path = |file| folder.join(file).to_string_lossy().encode_utf16().map(escape).collect::<String>();
    let (keys, trusted) = (path(KEY_STORE), path(TRUST_STORE));
    format!(
        "# For Kafka's Java clients and tools. If this folder moves, change the two locations.\n\
         security.protocol=SSL\n\
         ssl.keystore.type=PKCS12\n\
         ssl.keystore.location={keys}\n\
         ssl.keystore.password={password}\n\
         ssl.key.password={password}\n\
         ssl.truststore.type=PKCS12\n\
         ssl.truststore.location={trusted}\n\
         ssl.truststore.password={password}\n"
    )
}

fn librdkafka_settings(folder: &Path) -> String {
    let folder = folder.display();
    format!(
        "# For librdkafka, as in `kcat -F`. If this folder moves, change the three locations.\n\
         security.protocol=ssl\n\
         ssl.ca.location={folder}/ca.crt\n\
         ssl.certificate.location={folder}/client.crt\n\
         ssl.key.location={folder}/client.key\n"
    )
}

pub fn read(keys: &Store, trusted: &Store) -> Result<Bundle> {
    let der = |certificate: &Certificate| CertificateDer::from(certificate.as_der().to_vec());
    let key_store = open(keys)?;
    let (_, own) = key_store.private_key_chain().ok_or_else(|| error!("{} has no key", keys.path.display()))?;
    let authority = |(_, entry): (_, &KeyStoreEntry)| match entry {
        KeyStoreEntry::Certificate(certificate) => Some(der(certificate)),
        _ => None,
    };
    let authorities: Vec<_> = open(trusted)?.entries().filter_map(authority).collect();
    if authorities.is_empty() {
        return Err(error!("{} has no trusted certificate", trusted.path.display()));
    }
    let key = PrivatePkcs8KeyDer::from(own.key().as_der().to_vec());
    Bundle::new(Authorities(authorities), own.certs().iter().map(der).collect(), key.into())
}

fn open(Store { path, password }: &Store) -> Result<KeyStore> {
    let (bytes, file) = (pem::read_bytes(path)?, path.display());
    if let Some((_, kind)) = JAVA_STORES.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(error!(
            "{file} is a {kind} store, and only PKCS#12 is read: convert it with \
             `keytool -importkeystore -srckeystore {file} -destkeystore NEW.p12 -deststoretype PKCS12`"
        ));
    }
    KeyStore::from_pkcs12(&bytes, password, Pkcs12ImportPolicy::Relaxed)
        .map_err(|cause| error!("cannot open {file} as PKCS#12 ({cause}): check its type and password"))
}
