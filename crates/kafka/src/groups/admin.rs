//! Listing and deleting groups, and Kafka's words for their types and states.

use std::collections::HashSet;

use flotilla_groups::{GroupKind, GroupState, GroupSummary};
use kafka_protocol::{
    ResponseError,
    messages::{
        DeleteGroupsRequest, DeleteGroupsResponse, GroupId, ListGroupsRequest, ListGroupsResponse,
        delete_groups_response::DeletableGroupResult, list_groups_response::ListedGroup,
    },
    protocol::StrBytes,
};

use super::{batch::Batch, embedded::CONSUMER};
use crate::{
    call::Call,
    refusal::{Refusal, code_and_message},
    wire::text,
};

/// Clients ask every node, and each lists the groups that it coordinates.
pub async fn list_groups(call: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let session = call.session();
    let Ok(groups) = session.patiently(|| session.groups()).await else {
        return ListGroupsResponse::default().with_error_code(ResponseError::CoordinatorLoadInProgress.code());
    };
    let (states, types) = (filter(&request.states_filter), filter(&request.types_filter));
    let listed = groups.iter().map(|GroupSummary { name, kind, state, .. }| {
        ListedGroup::default()
            .with_group_id(GroupId(text(session.name_of_group(name))))
            .with_protocol_type(protocol_type(kind))
            .with_group_state(state_name(*state).into())
            .with_group_type(if let GroupKind::ConsumerProtocol(_) = kind { "consumer" } else { "classic" }.into())
    });
    let wanted = listed.filter(|group| states(&group.group_state) && types(&group.group_type));
    ListGroupsResponse::default().with_groups(wanted.collect())
}

/// It ignores case. An empty one lets everything through.
fn filter(names: &[StrBytes]) -> impl Fn(&str) -> bool {
    let names: HashSet<_> = names.iter().map(|name| name.trim().to_ascii_lowercase()).collect();
    move |name| names.is_empty() || names.contains(&name.to_ascii_lowercase())
}

pub async fn delete_groups(call: &Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let (session, mut batch) = (call.session(), Batch::new(call));
    for id in &request.groups_names {
        let deleting = async { session.delete_group(&session.group(id)?).await.map_err(Refusal::of_group) };
        let answer = DeletableGroupResult::default().with_group_id(id.clone());
        batch.add(id, deleting, |outcome| answer.with_error_code(code_and_message(&outcome).0)).await;
    }
    DeleteGroupsResponse::default().with_results(batch.answers)
}

pub fn protocol_type(kind: &GroupKind) -> StrBytes {
    match kind {
        GroupKind::Memberless => StrBytes::default(),
        GroupKind::Classic { protocol_type } => text(protocol_type),
        GroupKind::ConsumerProtocol(_) => CONSUMER.into(),
    }
}

pub fn state_name(state: GroupState) -> &'static str {
    match state {
        GroupState::Empty => "Empty",
        GroupState::Joining => "PreparingRebalance",
        GroupState::Syncing => "CompletingRebalance",
        GroupState::Reconciling => "Reconciling",
        GroupState::Stable => "Stable",
    }
}
