//! Finding a group's coordinator. This is also a transactional producer's first call, and so where that producer is
//! refused.

use flotilla_broker::Session;
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, FindCoordinatorRequest, FindCoordinatorResponse, find_coordinator_response::Coordinator,
        metadata_response::MetadataResponseBroker,
    },
    protocol::StrBytes,
};

use crate::{call::Call, cluster::Brokers, refusal::Refusal};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
/// From here on a request has a list of keys.
const BATCHED_VERSION: i16 = 4;

pub async fn find_coordinator(call: &Call, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let brokers = Brokers::of(call.session());
    let find = |key: StrBytes| {
        let found = match request.key_type {
            GROUP => coordinator_of(call.session(), &brokers, &key),
            TRANSACTION => Err(no_transactions()),
            _ => Err(Refusal::new(ResponseError::InvalidRequest, "Flotilla has coordinators only for consumer groups")),
        };
        answer(found).with_key(key)
    };
    if call.version() >= BATCHED_VERSION {
        return FindCoordinatorResponse::default()
            .with_coordinators(request.coordinator_keys.into_iter().map(find).collect());
    }
    let found = find(request.key);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn coordinator_of(session: &Session, brokers: &Brokers, group: &str) -> Result<MetadataResponseBroker, Refusal> {
    let node = session.coordinator_of(&session.group(group)?).map_err(Refusal::of_group)?;
    brokers.serving(node).ok_or_else(|| {
        Refusal::new(ResponseError::CoordinatorNotAvailable, "its coordinator is down, or lacks this listener")
    })
}

fn answer(found: Result<MetadataResponseBroker, Refusal>) -> Coordinator {
    let answer = Coordinator::default();
    match found {
        Ok(node) => {
            answer.with_node_id(node.node_id).with_host(node.host).with_port(node.port).with_error_message(None)
        }
        Err(refusal) => {
            let nobody = answer.with_node_id(BrokerId(-1)).with_port(-1);
            nobody.with_error_code(refusal.code()).with_error_message(refusal.message)
        }
    }
}

/// Every client gives up at once on this code. On most others, librdkafka retries until its timeout.
pub fn no_transactions() -> Refusal {
    let message = "Flotilla does not support transactions: remove transactional.id from the producer's settings";
    Refusal::new(ResponseError::TransactionalIdAuthorizationFailed, message)
}
