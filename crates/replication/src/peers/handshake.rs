//! Opening a connection to a peer, and deciding whether it is one.

use std::time::Duration;

use flotilla_base::Address;
use flotilla_host as host;
use flotilla_tls::NodeTls;
use tonic::transport::{Channel, Endpoint};

use super::Unreachable;
use crate::{timing, wire::peer_client::PeerClient};

/// Room for the largest batch, or a controller snapshot at the limit of partitions.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
pub const HTTP2_WINDOW_BYTES: u32 = 16 << 20;
pub const HTTP2_FRAME_BYTES: u32 = 1 << 20;

pub async fn connect(address: &Address, tls: Option<&NodeTls>) -> Result<PeerClient<Channel>, Unreachable> {
    Ok(PeerClient::new(open_channel(address, tls, timing::CONNECT_TIMEOUT).await?)
        .max_decoding_message_size(MAX_MESSAGE_BYTES))
}

pub(super) async fn open_channel(
    address: &Address,
    tls: Option<&NodeTls>,
    patience: Duration,
) -> Result<Channel, Unreachable> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(Unreachable::because)?
        .connect_timeout(patience)
        .http2_keep_alive_interval(timing::KEEPALIVE)
        .keep_alive_timeout(timing::KEEPALIVE)
        .initial_stream_window_size(HTTP2_WINDOW_BYTES)
        .initial_connection_window_size(HTTP2_WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES);
    let channel = match tls {
        Some(tls) => endpoint.connect_with_connector(tls.connector(address)).await,
        None => endpoint.connect_with_connector(host::net::connector(patience)).await,
    };
    channel.map_err(Unreachable::because)
}
