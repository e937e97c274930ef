//! How a node treats its clients' connections, whichever protocol they speak.

use std::time::Duration;

use crate::limits::MAX_REQUEST_BYTES;

/// `docs/configuration.md` describes each field, under the name of its flag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transport {
    pub keep_alive_interval: Duration,
    pub keep_alive_timeout: Duration,
    pub handshake_timeout: Duration,
    pub idle_timeout: Duration,
    pub receive_timeout: Duration,
    pub max_request_bytes: usize,
    /// The ceiling for the requests of both protocols, beside their share of the memory budget. No less than `max_request_bytes`.
    pub request_memory_bytes: usize,
    pub stream_window_bytes: u32,
    pub connection_window_bytes: u32,
    /// `None` leaves it to the system, which adapts it to the connection.
    pub socket_send_buffer_bytes: Option<usize>,
    pub socket_receive_buffer_bytes: Option<usize>,
    pub max_grpc_requests_in_flight: u32,
    /// One with many fields counts as several.
    pub max_kafka_requests_in_flight: u32,
    pub max_connections: u32,
    pub max_connections_per_address: u32,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            // Together, how long a frozen member of a group keeps its partitions.
            keep_alive_interval: Duration::from_secs(10),
            keep_alive_timeout: Duration::from_secs(10),
            handshake_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(600),
            receive_timeout: Duration::from_secs(30),
            max_request_bytes: MAX_REQUEST_BYTES,
            request_memory_bytes: 128 << 20,
            stream_window_bytes: 4 << 20,
            connection_window_bytes: 8 << 20,
            socket_send_buffer_bytes: None,
            socket_receive_buffer_bytes: None,
            // Enough for a consumer to wait on every partition of a large topic.
            max_grpc_requests_in_flight: 32_768,
            max_kafka_requests_in_flight: 256,
            max_connections: 10_000,
            max_connections_per_address: 5_000,
        }
    }
}
