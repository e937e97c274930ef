//! What the Kafka front end is told when it starts.

use std::{path::PathBuf, time::Duration};

use flotilla_base::Transport;

#[derive(Debug, Clone)]
pub struct Config {
    /// Whether a topic is created when a client asks for its metadata.
    pub auto_create_topics: bool,
    /// How long a member of a KIP-848 group may be silent. A classic member chooses for itself.
    pub consumer_session_timeout: Duration,
    /// Admin tools show it as the broker's log folder.
    pub data_dir: PathBuf,
    pub transport: Transport,
}
