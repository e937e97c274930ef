//! One file of a credentials folder.

pub struct CredentialFile {
    pub name: &'static str,
    pub content: Vec<u8>,
    pub is_secret: bool,
}

impl CredentialFile {
    pub(crate) fn public(name: &'static str, content: impl Into<Vec<u8>>) -> Self {
        Self { name, content: content.into(), is_secret: false }
    }

    pub(crate) fn secret(name: &'static str, content: impl Into<Vec<u8>>) -> Self {
        Self { name, content: content.into(), is_secret: true }
    }

    pub fn mode(&self) -> u32 {
        if self.is_secret { 0o600 } else { 0o644 }
    }
}
