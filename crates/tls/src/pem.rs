//! PEM files, however an editor saved them.

use std::{fs::File, io::Read, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::{Result, details, error};

/// Far more than a file of every public authority takes.
const MAX_BYTES: u64 = 4 << 20;
const LINE_BYTES: usize = 48;

/// The first certificate of a file, in PEM, without whatever else the file holds.
pub fn read_certificate(path: &Path) -> Result<String> {
    Ok(encode_certificates(&read_certificates(path)?[..1]))
}

/// There is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    certificates(&read_text(path)?).map_err(|cause| error!("cannot use {}: {cause}", path.display()))
}

/// There is at least one.
pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(tidied(text).as_bytes()).collect();
    let found = found.map_err(|_| error!("its PEM is damaged or cut short; copy it again"))?;
    found.iter().try_for_each(|der| details::parse(der).map(drop))?;
    if found.is_empty() {
        return Err(error!("it has no certificate in PEM, which begins with -----BEGIN CERTIFICATE-----"));
    }
    Ok(found)
}

pub fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let (text, file) = (read_text(path)?, path.display());
    if text.contains("ENCRYPTED PRIVATE KEY") || text.contains("4,ENCRYPTED") {
        return Err(error!("{file} has a passphrase: take that off with `openssl pkey`"));
    }
    PrivateKeyDer::from_pem_slice(tidied(&text).as_bytes())
        .map_err(|_| error!("cannot use {file}: it has no whole private key in PEM"))
}

pub fn read_text(path: &Path) -> Result<String> {
    let decoded = flotilla_base::text::decode_bytes(&read_bytes(path)?);
    let decoded = decoded.map_err(|cause| error!("cannot read {}: {cause}", path.display()))?;
    // The comments around PEM blocks may be in any encoding. A stray byte inside a block fails as bad base64.
    Ok(String::from_utf8_lossy(&decoded).into_owned())
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reading = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    reading.map(|_| bytes).map_err(|cause| error!("cannot read {}: {cause}", path.display()))
}

/// Joining two files can leave anything but a line break before a block.
fn tidied(text: &str) -> String {
    let text = text.replace("-----BEGIN", "\n-----BEGIN");
    text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

pub fn encode_certificates(certificates: &[CertificateDer<'_>]) -> String {
    certificates.iter().map(|der| encode("CERTIFICATE", der)).collect()
}

/// The key must be in PKCS#8, as those that are made here are.
pub fn encode_key(key: &PrivateKeyDer<'_>) -> String {
    encode("PRIVATE KEY", key.secret_der())
}

fn encode(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(LINE_BYTES).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
