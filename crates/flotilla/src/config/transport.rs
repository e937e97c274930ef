//! The flags for clients' connections.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use flotilla_base::{Transport, limits::MAX_REQUEST_BYTES, units::format_size};

use super::ranges::{GIB, KIB, count, size, time_up_to};

const MILLION: u32 = 1_000_000;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Transport")]
pub struct TransportFlags {
    /// How long a client may be silent before it is probed [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = time_up_to(HOUR))]
    keep_alive_interval: Option<Duration>,

    /// How long a client has to answer a probe [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = time_up_to(HOUR))]
    keep_alive_timeout: Option<Duration>,

    /// How long a new connection has to show its protocol [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = time_up_to(HOUR))]
    handshake_timeout: Option<Duration>,

    /// How long a connection stays open with no request in flight [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = time_up_to(365 * 24 * HOUR))]
    idle_timeout: Option<Duration>,

    /// How long a request may take to arrive, once it has begun [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = time_up_to(HOUR))]
    receive_timeout: Option<Duration>,

    /// The largest gRPC message or Kafka request [default: 33MiB]
    #[arg(long, value_name = "SIZE", value_parser = size(16 * KIB..=MAX_REQUEST_BYTES))]
    max_request_size: Option<usize>,

    /// The most that the large requests of all clients may take, whatever --memory-budget allows [default: 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = size(16 * KIB..=1024 * GIB))]
    request_memory: Option<usize>,

    /// How far a client may send ahead on one gRPC call [default: 4MiB]
    #[arg(long, value_name = "SIZE", value_parser = size(64 * KIB..=GIB))]
    stream_window: Option<usize>,

    /// How far it may send ahead on all the calls of a connection [default: 8MiB]
    #[arg(long, value_name = "SIZE", value_parser = size(64 * KIB..=GIB))]
    connection_window: Option<usize>,

    /// The size of each connection's TCP send buffer [default: the system adapts it]
    #[arg(long, value_name = "SIZE", value_parser = size(4 * KIB..=GIB))]
    socket_send_buffer: Option<usize>,

    /// The size of its TCP receive buffer [default: the system adapts it]
    #[arg(long, value_name = "SIZE", value_parser = size(4 * KIB..=GIB))]
    socket_receive_buffer: Option<usize>,

    /// How many calls a gRPC connection may have open [default: 32768]
    #[arg(long, value_name = "N", value_parser = count(1..=MILLION))]
    max_grpc_requests_in_flight: Option<u32>,

    /// How many requests of a Kafka connection may await their answers [default: 256]
    #[arg(long, value_name = "N", value_parser = count(1..=MILLION))]
    max_kafka_requests_in_flight: Option<u32>,

    /// How many client connections the node takes, over all listeners [default: 10000]
    #[arg(long, value_name = "N", value_parser = count(1..=MILLION))]
    max_connections: Option<u32>,

    /// How many of them may come from one IP address [default: 5000]
    #[arg(long, value_name = "N", value_parser = count(1..=MILLION))]
    max_connections_per_address: Option<u32>,
}

impl TransportFlags {
    pub fn resolve(self) -> Result<Transport> {
        let default = Transport::default();
        let window = |flag: Option<usize>, default| flag.map_or(default, |bytes| bytes as u32);
        let transport = Transport {
            keep_alive_interval: self.keep_alive_interval.unwrap_or(default.keep_alive_interval),
            keep_alive_timeout: self.keep_alive_timeout.unwrap_or(default.keep_alive_timeout),
            handshake_timeout: self.handshake_timeout.unwrap_or(default.handshake_timeout),
            idle_timeout: self.idle_timeout.unwrap_or(default.idle_timeout),
            receive_timeout: self.receive_timeout.unwrap_or(default.receive_timeout),
            max_request_bytes: self.max_request_size.unwrap_or(default.max_request_bytes),
            request_memory_bytes: self.request_memory.unwrap_or(default.request_memory_bytes),
            stream_window_bytes: window(self.stream_window, default.stream_window_bytes),
            connection_window_bytes: window(self.connection_window, default.connection_window_bytes),
            socket_send_buffer_bytes: self.socket_send_buffer,
            socket_receive_buffer_bytes: self.socket_receive_buffer,
            max_grpc_requests_in_flight: self
                .max_grpc_requests_in_flight
                .unwrap_or(default.max_grpc_requests_in_flight),
            max_kafka_requests_in_flight: self
                .max_kafka_requests_in_flight
                .unwrap_or(default.max_kafka_requests_in_flight),
            max_connections: self.max_connections.unwrap_or(default.max_connections),
            max_connections_per_address: self
                .max_connections_per_address
                .unwrap_or(default.max_connections_per_address),
        };
        check_fits(
            ("--max-request-size", transport.max_request_bytes),
            ("--request-memory", transport.request_memory_bytes),
        )?;
        check_fits(
            ("--stream-window", transport.stream_window_bytes as usize),
            ("--connection-window", transport.connection_window_bytes as usize),
        )?;
        Ok(transport)
    }
}

fn check_fits((part, part_bytes): (&str, usize), (whole, whole_bytes): (&str, usize)) -> Result<()> {
    let [part_size, whole_size] = [part_bytes, whole_bytes].map(|bytes| format_size(bytes as u64));
    ensure!(
        part_bytes <= whole_bytes,
        "{part} ({part_size}) does not fit in {whole} ({whole_size}): lower the one or raise the other"
    );
    Ok(())
}
