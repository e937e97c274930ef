//! Kafka's ACL calls, over Flotilla's grants.

mod binding;

pub use binding::authorized_operations;
use flotilla_broker::Session;
use flotilla_metadata::access::{Grant, Grantee, MAX_GRANTS_PER_USER, Right};
use kafka_protocol::{
    ResponseError,
    messages::{
        CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
        DescribeAclsResponse,
        create_acls_response::AclCreationResult,
        delete_acls_request::DeleteAclsFilter,
        delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl},
        describe_acls_response::{AclDescription, DescribeAclsResource},
    },
};

use self::binding::{ALLOW, ANY_HOST, Binding, Filter, Wish};
use crate::{
    call::Call,
    refusal::{Refusal, code_and_message},
    wire::text,
};

/// The creations or filters of one request.
const MAX_ENTRIES: usize = 500;

type Grants = Vec<(Grantee, Grant)>;

pub async fn describe_acls(call: &Call, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    let (grants, filter) = (call.session().grants().await, Filter::new(&filter, call.session()));
    let mut found: Vec<_> = grants.iter().flat_map(Binding::of).filter(|binding| filter.matches(binding)).collect();
    found.sort();
    let resource = |bindings: &[Binding]| {
        let entry = |binding: &Binding| {
            AclDescription::default()
                .with_principal(binding.principal())
                .with_host(text(ANY_HOST))
                .with_operation(binding.operation)
                .with_permission_type(ALLOW)
        };
        DescribeAclsResource::default()
            .with_resource_type(bindings[0].resource.kind)
            .with_resource_name(bindings[0].resource.name_in(call.session().home()))
            .with_pattern_type(bindings[0].resource.pattern)
            .with_acls(bindings.iter().map(entry).collect())
    };
    let resources = found.chunk_by(|a, b| a.resource == b.resource).map(resource).collect();
    DescribeAclsResponse::default().with_error_message(None).with_resources(resources)
}

pub async fn create_acls(call: &Call, request: CreateAclsRequest) -> CreateAclsResponse {
    let (session, size) = (call.session(), check_size(request.creations.len()));
    let mut wishes: Vec<_> =
        request.creations.iter().map(|it| size.clone().and_then(|()| Wish::read(it, session.home()))).collect();
    for wish in &mut wishes {
        if let Ok(Wish::Grant(user, grant)) = wish
            && let Err(error) = session.grant(vec![(user.clone(), grant.clone())]).await
        {
            *wish = Err(Refusal::of_admin(error));
        }
    }
    let grants = session.grants().await;
    let result = |wish: Result<Wish, Refusal>| {
        let (code, message) = code_and_message(&wish.and_then(|wish| check_implied(session, wish, &grants)));
        AclCreationResult::default().with_error_code(code).with_error_message(message)
    };
    CreateAclsResponse::default().with_results(wishes.into_iter().map(result).collect())
}

/// Flotilla has no right as narrow as most of Kafka's operations, and never grants more than it was asked to.
fn check_implied(session: &Session, wish: Wish, grants: &Grants) -> Result<(), Refusal> {
    let Wish::PartOf { user, scope, needs_admin } = wish else { return Ok(()) };
    session.permit().change_grants(&scope)?;
    let user = session.as_listed(user);
    let implies = |grant: &Grant| grant.scope == scope && (!needs_admin || grant.right == Right::Admin);
    if grants.iter().any(|(name, grant)| *name == user && implies(grant)) {
        return Ok(());
    }
    let advice = if needs_admin { "grant All, which includes it" } else { "each of them includes it" };
    Err(invalid(format!("Flotilla grants Read, Write and All, and not this operation alone: {advice}")))
}

pub async fn delete_acls(call: &Call, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let (session, mut results) = (call.session(), Vec::new());
    let mut left = session.grants().await;
    for filter in &request.filters {
        let outcome = match check_size(request.filters.len()) {
            Ok(()) => delete_matching(session, &Filter::new(filter, session), &mut left).await,
            Err(refusal) => Err(refusal),
        };
        let (code, message) = code_and_message(&outcome);
        let result = DeleteAclsFilterResult::default().with_error_code(code).with_error_message(message);
        results.push(result.with_matching_acls(outcome.unwrap_or_default()));
    }
    DeleteAclsResponse::default().with_filter_results(results)
}

async fn delete_matching(
    session: &Session,
    filter: &Filter,
    left: &mut Grants,
) -> Result<Vec<DeleteAclsMatchingAcl>, Refusal> {
    let is_doomed = |grant: &(Grantee, Grant)| Binding::of(grant).iter().any(|binding| filter.matches(binding));
    let doomed: Grants = left.iter().filter(|grant| is_doomed(grant)).cloned().collect();
    session.check_withdrawal(&doomed)?;
    for some in doomed.chunks(MAX_GRANTS_PER_USER) {
        session.withdraw(some.to_vec()).await.map_err(Refusal::of_admin)?;
    }
    left.retain(|grant| !is_doomed(grant));
    let deleted = |binding: Binding| {
        DeleteAclsMatchingAcl::default()
            .with_error_message(None)
            .with_resource_type(binding.resource.kind)
            .with_resource_name(binding.resource.name_in(session.home()))
            .with_pattern_type(binding.resource.pattern)
            .with_principal(binding.principal())
            .with_host(text(ANY_HOST))
            .with_operation(binding.operation)
            .with_permission_type(ALLOW)
    };
    Ok(doomed.iter().flat_map(Binding::of).map(deleted).collect())
}

fn check_size(entries: usize) -> Result<(), Refusal> {
    if entries > MAX_ENTRIES { Err(invalid(format!("a request takes up to {MAX_ENTRIES} ACLs"))) } else { Ok(()) }
}

fn invalid(message: String) -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, message)
}
