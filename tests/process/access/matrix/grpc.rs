//! The gRPC half. A new call needs a line in [`ROWS`].

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_tls::{Authorities, Bundle};
use prost_reflect::MethodDescriptor;
use tonic::{Code, Status, transport::Channel};

use self::Outcome::*;
use super::{Need::*, *};
use crate::kafka::requests::batch;

/// What a call gives one who has what it needs.
#[derive(Debug, Clone, Copy)]
enum Outcome {
    Works,
    /// It works for everybody, and its answer has this text only for them.
    Shows(&'static str),
    /// It gets past the check, and then fails like this. For a call that must not succeed in the middle of a test.
    Fails(Code),
    /// Likewise, for a call that puts this error inside its answer.
    Reports(&'static str),
}

/// Each caller goes through them in order, so what one row makes a later one must delete.
///
/// `$OLD` is the name of a topic, a group and a transactional id in `acme/a/b`, of a user and of a tenant. `$NEW` is a name
/// that nothing has. `$TENANT` is `acme`. `$BATCH` is a record batch, and `$CERTIFICATE` a new certificate. `$STRANGER` is a
/// producer that gives the transactional id and does not have it.
#[rustfmt::skip]
const ROWS: &[(&str, Need, Outcome, &str)] = &[
    ("Health/Check", Certificate, Works, "{}"),
    ("Health/Watch", Certificate, Works, "{}"),
    ("ServerReflection/ServerReflectionInfo", Certificate, Works, r#"{"list_services": ""}"#),

    ("Admin/DescribeCluster", Sight, Shows("\"partitions\""), "{}"),
    ("Admin/ListTopics", Sight, Shows(PRESENT), "{}"),
    ("Admin/DescribeTopic", Sight, Works, r#"{"name": "acme/a/b/$OLD", "with_extents": true}"#),
    ("Admin/TrimPartition", Admin, Works, r#"{"topic": "acme/a/b/$OLD", "offset": 0}"#),
    ("Admin/CreateTopic", Admin, Works, r#"{"name": "acme/a/b/$NEW", "partitions": 2, "replication_factor": 1}"#),
    ("Admin/AlterTopic", Admin, Works, r#"{"name": "acme/a/b/$NEW", "description": "changed"}"#),
    ("Admin/ShrinkTopic", Admin, Works, r#"{"name": "acme/a/b/$NEW", "partitions": 1}"#),
    ("Admin/DeleteTopic", Admin, Works, r#"{"name": "acme/a/b/$NEW"}"#),

    ("Records/Produce", Write, Works, r#"{"topic": "acme/a/b/$OLD", "records": [{"value": "AAAA"}]}"#),
    ("Records/ProduceStream", Write, Works, r#"{"topic": "acme/a/b/$OLD", "records": [{"value": "AAAA"}]}"#),
    ("Records/ProduceBatches", Write, Works, r#"{"topic": "acme/a/b/$OLD", "batch": "$BATCH"}"#),
    ("Records/Fetch", Read, Works, r#"{"topic": "acme/a/b/$OLD"}"#),
    ("Records/Consume", Read, Works, r#"{"topic": "acme/a/b/$OLD"}"#),
    ("Records/ListOffsets", Sight, Works, r#"{"topic": "acme/a/b/$OLD"}"#),

    ("Groups/ListGroups", Read, Shows(PRESENT), "{}"),
    ("Groups/DescribeGroup", Read, Works, r#"{"name": "acme/a/b/$OLD"}"#),
    ("Groups/Subscribe", Read, Works, r#"{"start": {"topic": "acme/a/b/$OLD", "group": "acme/a/b/$OLD-2", "type": 3}}"#),
    ("Groups/ResetGroup", Read, Works, r#"{"name": "acme/a/b/$NEW", "topic": "acme/a/b/$OLD", "to": {"offset": 0}}"#),
    ("Groups/DeleteGroup", Admin, Works, r#"{"name": "acme/a/b/$NEW"}"#),

    ("Transactions/InitProducer", IdWrite, Works, r#"{"transactional_id": "acme/a/b/$OLD"}"#),
    ("Transactions/ListTransactions", IdSight, Shows(PRESENT), r#"{"all": true}"#),
    ("Transactions/DescribeTransaction", IdSight, Works, r#"{"transactional_id": "acme/a/b/$OLD"}"#),
    ("Transactions/AbortTransaction", IdWrite, Fails(Code::FailedPrecondition), r#"{"transactional_id": "acme/a/b/$OLD"}"#),
    ("Transactions/EndTransaction", IdWrite, Fails(Code::Aborted), r#"{"producer": $STRANGER, "outcome": 1}"#),
    ("Transactions/CommitOffsets", IdWrite, Fails(Code::Aborted),
        r#"{"producer": $STRANGER, "group": "acme/a/b/$OLD", "offsets": [{"topic": "acme/a/b/sink"}]}"#),
    ("Records/Produce", IdWrite, Fails(Code::Aborted),
        r#"{"producer": $STRANGER, "topic": "acme/a/b/sink", "records": [{"value": "AAAA"}]}"#),
    ("Records/ProduceStream", IdWrite, Fails(Code::Aborted),
        r#"{"producer": $STRANGER, "topic": "acme/a/b/sink", "records": [{"value": "AAAA"}]}"#),
    ("Records/ProduceBatches", IdWrite, Reports("REASON_PRODUCER_FENCED"),
        r#"{"producer": $STRANGER, "topic": "acme/a/b/sink", "batch": "$BATCH"}"#),

    ("Schemas/SetSchema", Admin, Works, r#"{"topic": "acme/a/b/$OLD", "schema": {"type": 1, "text": "{}"}}"#),
    ("Schemas/GetSchemas", Sight, Works, r#"{"topic": "acme/a/b/$OLD"}"#),
    ("Schemas/ListSchemaSpans", Read, Works, r#"{"topic": "acme/a/b/$OLD"}"#),
    ("Schemas/RemoveSchema", Admin, Works, r#"{"topic": "acme/a/b/$OLD"}"#),

    ("Processors/ListProcessors", Read, Shows(PRESENT), "{}"),
    ("Processors/DescribeProcessor", Read, Works, r#"{"name": "acme/a/b/$OLD"}"#),
    ("Processors/CreateProcessor", Admin, Works,
        r#"{"name": "acme/a/b/$NEW", "spec": {"source": "acme/a/b/$OLD", "target": "acme/a/b/sink"}}"#),
    ("Processors/UpdateProcessor", Admin, Works, r#"{"name": "acme/a/b/$NEW", "spec": {"filter": "false"}}"#),
    ("Processors/PauseProcessor", Admin, Works, r#"{"name": "acme/a/b/$NEW"}"#),
    ("Processors/ResumeProcessor", Admin, Works, r#"{"name": "acme/a/b/$NEW"}"#),
    ("Processors/DeleteProcessor", Admin, Works, r#"{"name": "acme/a/b/$NEW"}"#),

    ("Access/ListUsers", TenantAdmin, Shows(PRESENT), "{}"),
    ("Access/ListGrants", TenantAdmin, Shows(PRESENT), "{}"),
    ("Access/CreateLoginLink", Certificate, Fails(Code::NotFound), "{}"),
    ("Access/GetCatalog", Sight, Shows(PRESENT), "{}"),
    ("Access/GetCatalog", TenantAdmin, Works, r#"{"user": "$OLD"}"#),
    ("Access/CreateUser", TenantAdmin, Works, r#"{"name": "$NEW", "home": "$TENANT/a/b", "certificate": $CERTIFICATE}"#),
    ("Access/AddGrants", TenantAdmin, Works, r#"{"grants": [{"user": "$NEW", "right": 1, "topic": "$TENANT/a/*"}]}"#),
    ("Access/AddGrants", ClusterAdmin, Works, r#"{"grants": [{"user": "$NEW", "right": 1, "topic": "*"}]}"#),
    ("Access/RenewUser", TenantAdmin, Works, r#"{"name": "$NEW", "certificate": $CERTIFICATE}"#),
    ("Access/RemoveGrants", TenantAdmin, Works, r#"{"grants": [{"user": "$NEW", "right": 1, "topic": "$TENANT/a/*"}]}"#),
    ("Access/RevokeUser", TenantAdmin, Works, r#"{"name": "$NEW"}"#),

    ("Tenants/ListTenants", TenantRead, Shows("\"acme\""), "{}"),
    ("Tenants/DescribeTenant", TenantRead, Works, r#"{"name": "$TENANT"}"#),
    ("Tenants/AlterTenant", TenantAdmin, Works, r#"{"name": "$TENANT", "change": {"description": "changed"}}"#),
    ("Tenants/CreateTenant", ClusterAdmin, Works, r#"{"name": "$NEW"}"#),
    ("Tenants/AlterTenant", ClusterAdmin, Works, r#"{"name": "$TENANT", "change": {"remove_storage_quota": true}}"#),
    ("Tenants/DeleteTenant", ClusterAdmin, Works, r#"{"name": "$NEW"}"#),
    ("Tenants/DescribeDefaults", Certificate, Works, "{}"),
    ("Tenants/DescribeDefaults", TenantRead, Works, r#"{"tenant": "$TENANT"}"#),
    ("Tenants/AlterClusterDefaults", ClusterAdmin, Works, r#"{"change": {"reset_all": true}}"#),
    ("Tenants/Rehearse", Admin, Works, r#"{"steps": [{"delete_topic": {"name": "acme/a/b/$OLD"}}]}"#),
    ("Tenants/RecordEnvironment", TenantAdmin, Works, r#"{"environment": "test", "tenants": ["$TENANT"]}"#),
    ("Tenants/RecordEnvironment", ClusterAdmin, Works, r#"{"environment": "test"}"#),
    ("Tenants/DescribeEnvironment", TenantAdmin, Shows("\"acme\""), "{}"),

    ("Admin/DescribeCluster", ClusterAdmin, Shows("\"disk\""), "{}"),
    ("Nodes/UpgradeCluster", ClusterAdmin, Works, "{}"),
    ("Nodes/DrainNodes", ClusterAdmin, Fails(Code::NotFound), r#"{"nodes": [7]}"#),
    ("Nodes/CancelDrain", ClusterAdmin, Fails(Code::NotFound), r#"{"nodes": [7]}"#),
    ("Nodes/SetMaintenance", ClusterAdmin, Fails(Code::NotFound), r#"{"node": 7}"#),
    ("Nodes/PreviewDeclareLost", ClusterAdmin, Fails(Code::NotFound), r#"{"nodes": [7]}"#),
    ("Nodes/DeclareLost", ClusterAdmin, Fails(Code::NotFound), r#"{"nodes": [7]}"#),
    ("Nodes/ScrubNode", ClusterAdmin, Works, r#"{"node": 1}"#),
    ("Nodes/ScrubNode", ClusterAdmin, Works, r#"{"node": 1, "follow": true}"#),
    ("Nodes/ListRecoveries", ClusterAdmin, Works, "{}"),
];

/// What `$OLD`, `$NEW` and `$TENANT` stand for.
type Names = [&'static str; 3];

struct Matrix {
    secured: Secured,
    methods: Vec<MethodDescriptor>,
    findings: Findings,
}

/// The node that is called is not the topic's leader, so whatever is about records is forwarded.
#[tokio::test]
async fn every_grpc_call_is_open_to_those_with_the_right_and_to_nobody_else() {
    let secured = populated(2).await;
    let methods = dynamic::methods(secured.channel(ADMIN, 2)).await;
    let advertised: BTreeSet<_> = methods.iter().map(short_name).collect();
    let listed: BTreeSet<_> = ROWS.iter().map(|row| row.0.to_owned()).collect();
    assert_eq!(
        Vec::from_iter(advertised.symmetric_difference(&listed)),
        [""; 0],
        "these calls need a row, or are gone"
    );

    let mut matrix = Matrix { secured, methods, findings: Findings::default() };
    for caller in CALLERS {
        matrix.check(caller).await;
    }
    let address = matrix.secured.cluster.address(2);
    let refused = Some(Code::Unauthenticated);
    matrix.check_outsider("a revoked user", |it| it.channel(REVOKED, 2), refused).await;
    matrix.check_outsider("a client without TLS", |it| it.cluster.grpc(2).channel(), refused).await;
    matrix.check_outsider("a client with no certificate", |it| it.dialler(None, address).channel(), None).await;
    matrix.findings.assert_none();
}

impl Matrix {
    async fn check(&mut self, caller: &Caller) {
        let (channel, who) = (self.secured.channel(caller.name, 2), caller.name);
        for &(call, need, outcome, json) in ROWS {
            if caller.has(need) || matches!(outcome, Shows(_)) {
                let answer = self.call(&channel, call, json, [PRESENT, FRESH, "acme"]).await;
                let is_right = match (&answer, outcome) {
                    (Ok(answer), Works) => !answer.contains("REASON_"),
                    (Ok(answer), Shows(text)) => answer.contains(text) == caller.has(need),
                    (Err(status), Fails(code)) => status.code() == code,
                    (Ok(answer), Reports(reason)) => answer.contains(reason),
                    _ => false,
                };
                self.findings
                    .expect(is_right, || format!("{call} {outcome:?} with {need:?}, and {who} got {answer:?}"));
                continue;
            }
            let present = denial(self.call(&channel, call, json, [PRESENT, PRESENT, "acme"]).await);
            let absent = denial(self.call(&channel, call, json, [ABSENT; 3]).await);
            self.findings.expect(present.is_ok(), || format!("{call} needs {need:?}, and {who} got {present:?}"));
            let may_know = caller.may_know(need);
            self.findings
                .expect(may_know || present == absent, || format!("{call} tells {who} {present:?} from {absent:?}"));
        }
    }

    /// With no code, the connection itself must fail.
    async fn check_outsider(&mut self, who: &str, connect: impl Fn(&Secured) -> Channel, code: Option<Code>) {
        for &(call, _, _, json) in ROWS {
            let answer = self.call(&connect(&self.secured), call, json, [PRESENT, FRESH, "acme"]).await;
            let is_refused = |status: &Status| match code {
                Some(code) => status.code() == code,
                None => std::error::Error::source(status).is_some(),
            };
            self.findings.expect(answer.as_ref().is_err_and(is_refused), || format!("{call}: {who} got {answer:?}"));
        }
    }

    async fn call(
        &self,
        channel: &Channel,
        call: &str,
        json: &str,
        [old, new, tenant]: Names,
    ) -> Result<String, Status> {
        let authorities = Authorities::read(&self.secured.path("tls/ca.crt")).unwrap();
        let certificate = Bundle::for_user(new, Duration::from_secs(3600), authorities).unwrap().certificate();
        let json = json.replace("$STRANGER", r#"{"transactional_id": "acme/a/b/$OLD", "producer_id": 7}"#);
        let json = (json.replace("$OLD", old).replace("$NEW", new).replace("$TENANT", tenant))
            .replace("$BATCH", &BASE64_STANDARD.encode(batch("value")))
            .replace("$CERTIFICATE", &serde_json::to_string(&certificate).unwrap());
        dynamic::call(channel, self.methods.iter().find(|it| short_name(it) == call).unwrap(), &json).await
    }
}

fn short_name(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().name(), method.name())
}

/// The words of a denial, which some calls put inside their answer. Anything else is an error.
fn denial(answer: Result<String, Status>) -> Result<String, String> {
    match answer {
        Ok(answer) if answer.contains("REASON_DENIED") => Ok(anonymous(&answer)),
        Err(status) if status.code() == Code::PermissionDenied => Ok(anonymous(status.message())),
        other => Err(format!("{other:?}")),
    }
}
