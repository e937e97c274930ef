//! Finding the coordinator of a group or of a transactional id.

use flotilla_base::{ErrorKind, NodeId};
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
            GROUP => of_group(call.session(), &key),
            TRANSACTION => of_transaction(call.session(), &key),
            _ => Err(Refusal::new(
                ResponseError::InvalidRequest,
                "Flotilla has coordinators only for groups and transactions",
            )),
        };
        answer(found.and_then(|node| brokers.serving(node).ok_or_else(unreachable))).with_key(key)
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

fn of_group(session: &Session, group: &str) -> Result<NodeId, Refusal> {
    session.coordinator_of(&session.group(group)?).map_err(Refusal::of_group)
}

fn of_transaction(session: &Session, id: &str) -> Result<NodeId, Refusal> {
    session.transaction_coordinator_of(&session.transactional_id(id)?).map_err(|error| match error.kind {
        // The feature level is too low. Every client gives up at once on this code, and shows the message. On most others,
        // librdkafka retries until its timeout.
        ErrorKind::Conflict => Refusal::new(ResponseError::TransactionalIdAuthorizationFailed, error.message),
        _ => Refusal::of_transaction(error),
    })
}

fn unreachable() -> Refusal {
    Refusal::new(ResponseError::CoordinatorNotAvailable, "its coordinator is down, or lacks this listener")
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
