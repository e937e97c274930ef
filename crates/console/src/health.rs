//! The checks of a load balancer or an orchestrator. They need no login, and name nothing.

use axum::http::StatusCode;
use flotilla_base::ErrorKind;
use flotilla_broker::ReplicaState;

use crate::{State, params::Params};

/// A node that cannot go on exits, so one that answers is alive. Restarting it for want of a quorum would not help.
pub async fn alive() -> &'static str {
    "ok\n"
}

/// With `?in-sync`, it also waits for the node's replicas, which is what a rolling restart needs.
pub async fn ready(console: State, params: Params) -> (StatusCode, String) {
    let checked = console.unchecked_session("").and_then(|session| {
        session.check_ready()?;
        if !params.has("in-sync") {
            return Ok(());
        }
        let (health, node) = (session.health(), session.node_id());
        match health.logs().filter(|log| log.on(node).is_some_and(|it| it < ReplicaState::InSync)).count() {
            0 => Ok(()),
            behind => Err(ErrorKind::Unavailable.with(format!("{behind} of the node's replicas are not in sync"))),
        }
    });
    match checked {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}
