//! The connection to one address.

use std::time::Duration;

use flotilla_base::{Address, limits};
use flotilla_host as host;
use flotilla_proto::v1::{
    Reason, access_client::AccessClient, admin_client::AdminClient, groups_client::GroupsClient,
    nodes_client::NodesClient, processors_client::ProcessorsClient, records_client::RecordsClient,
    schemas_client::SchemasClient, tenants_client::TenantsClient, transactions_client::TransactionsClient,
};
use parking_lot::Mutex;
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint},
};

use crate::{Credentials, Error, Result};

/// A frozen node keeps its sockets open. Pings find it out within the sum of these.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(4);

const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 32 << 20;
const FRAME_BYTES: u32 = 1 << 20;
const MAX_ANSWER_BYTES: usize = limits::MAX_REQUEST_BYTES + limits::MAX_FETCH_BYTES;

/// It connects on first use, and again after a failure.
#[derive(Debug)]
pub struct Node {
    pub address: Address,
    channel: Channel,
    health: Mutex<Health>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Unknown,
    /// It has answered as a member of this cluster, and has not failed since.
    Up,
    Down(Error),
}

impl Node {
    pub fn new(address: Address, credentials: Option<&Credentials>, connect_timeout: Duration) -> Result<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|_| Error::refused(Reason::Invalid, format!("{address} is not a usable address")))?
            .connect_timeout(connect_timeout)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let channel = match credentials {
            Some(credentials) => endpoint.connect_with_connector_lazy(credentials.connector(&address)),
            None => endpoint.connect_with_connector_lazy(host::net::connector(connect_timeout)),
        };
        Ok(Self { address, channel, health: Mutex::new(Health::Unknown) })
    }

    pub fn access(&self) -> AccessClient<Channel> {
        AccessClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn groups(&self) -> GroupsClient<Channel> {
        GroupsClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn nodes(&self) -> NodesClient<Channel> {
        NodesClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn processors(&self) -> ProcessorsClient<Channel> {
        ProcessorsClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn schemas(&self) -> SchemasClient<Channel> {
        SchemasClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn tenants(&self) -> TenantsClient<Channel> {
        TenantsClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn transactions(&self) -> TransactionsClient<Channel> {
        TransactionsClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn records(&self) -> RecordsClient<Channel> {
        RecordsClient::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    /// Waits for the answer to a call that was made on this node.
    pub async fn answer<T>(&self, timeout: Duration, call: impl Future<Output = Answer<T>>) -> Result<T> {
        match tokio::time::timeout(timeout, call).await {
            Ok(answer) => answer.map(Response::into_inner).map_err(|status| Error::from_status(&self.address, &status)),
            Err(_) => Err(Error::silence(&self.address, timeout)),
        }
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }

    pub fn is_up(&self) -> bool {
        *self.health.lock() == Health::Up
    }

    pub fn set_health(&self, health: Health) {
        *self.health.lock() = health;
    }
}

pub type Answer<T> = Result<Response<T>, Status>;
