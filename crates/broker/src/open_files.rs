//! How a node divides its limit on open files, so that clients cannot take the descriptors that storage or peers need.

/// The standard streams, the runtime, the listening sockets, certificates, name lookups, and connections being refused.
const OWN: u32 = 48;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OpenFiles {
    pub limit: u32,
    pub storage: u32,
    /// Each peer takes six: three connections each way.
    pub peers: u32,
    pub http: u32,
    /// For the client ports, leaving out the spare places.
    pub clients: u32,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the limit on open files is {0}, and a node needs at least {min}: raise it with `ulimit -n`, or LimitNOFILE in systemd",
    min = OpenFiles::MIN_LIMIT
)]
pub struct TooFewFiles(u32);

impl OpenFiles {
    pub const MIN_LIMIT: u32 = 256;
    /// The places for short connections, which are used once clients have all of theirs.
    pub const SPARE: u32 = 16;

    pub fn divide(limit: u64) -> Result<Self, TooFewFiles> {
        let limit = u32::try_from(limit).unwrap_or(u32::MAX);
        if limit < Self::MIN_LIMIT {
            return Err(TooFewFiles(limit));
        }
        let (storage, peers, http) = ((limit / 4).min(4096), (limit / 8).min(1024), (limit / 16).min(256));
        Ok(Self { limit, storage, peers, http, clients: limit - storage - peers - http - OWN - Self::SPARE })
    }
}
