//! What a handler is given besides its request.

use std::{net::IpAddr, sync::Arc, time::Duration};

use flotilla_broker::Session;
use flotilla_groups::Arrival;
use flotilla_memory::{Account, Hold};
use flotilla_partition::Isolation;
use flotilla_transactions::{Connection, Protocol};
use kafka_protocol::messages::RequestHeader;
use parking_lot::Mutex;

use crate::{Config, gaps::Gaps, retries::Retries};

/// What lasts as long as a connection.
pub struct Client {
    /// Tells the connection from every other.
    pub id: u64,
    pub session: Session,
    pub host: IpAddr,
    pub config: Arc<Config>,
    pub account: Arc<Account>,
    pub gaps: Mutex<Gaps>,
    pub retries: Mutex<Retries>,
}

impl Client {
    pub fn new(session: Session, host: IpAddr, config: Arc<Config>, account: Arc<Account>) -> Self {
        let session = session.on_account(account.clone());
        Self {
            id: flotilla_host::random(),
            session,
            host,
            config,
            account,
            gaps: Mutex::default(),
            retries: Mutex::default(),
        }
    }
}

/// One request in progress.
pub struct Call {
    pub client: Arc<Client>,
    pub header: RequestHeader,
    pub arrival: Arrival,
    /// The frame's room in the node's memory for requests. A small frame has none.
    pub room: Option<Arc<Hold>>,
}

impl Call {
    pub fn session(&self) -> &Session {
        &self.client.session
    }

    pub fn config(&self) -> &Config {
        &self.client.config
    }

    pub fn version(&self) -> i16 {
        self.header.request_api_version
    }

    /// The session for a request with this `isolation_level`.
    pub fn reading(&self, isolation_level: i8) -> Session {
        self.session().clone().reading(if isolation_level == 0 { Isolation::Uncommitted } else { Isolation::Committed })
    }

    /// The protocol of a transaction's request that does not speak version 2 of it.
    pub fn old_protocol(&self) -> Protocol {
        Protocol::SharedEpoch(Connection { id: self.client.id, accepted: self.arrival.accepted })
    }
}

/// How long a request with this `timeout_ms` may take. Some clients send none, and still expect the outcome.
pub fn patience(timeout_ms: i32) -> Duration {
    const DEFAULT_MS: u64 = 30_000;
    Duration::from_millis(u64::try_from(timeout_ms).ok().filter(|ms| *ms > 0).unwrap_or(DEFAULT_MS))
}
