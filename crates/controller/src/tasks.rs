//! Starting the controller's work on a node, and listing the calls that it answers.

use std::{future, sync::Arc};

use flotilla_host::Tasks;
use flotilla_replication::rpc::Registry;
use tokio::sync::mpsc;

use crate::{
    Reconciler,
    client::{AwaitReconciled, Commit, ReadIndex},
    reassignment,
    reconciler::{Survey, SurveyController},
};

/// Why the node cannot do what the controller says.
#[derive(Debug)]
pub enum Failure {
    /// The cluster will not have this node.
    Refused(flotilla_base::Error),
    /// A replica cannot be made or deleted.
    Replication(flotilla_replication::Error),
}

pub fn list_calls(reconciler: &Arc<Reconciler>, calls: &mut impl Registry) {
    calls.add::<Commit>(&reconciler.controller);
    calls.add::<ReadIndex>(&reconciler.controller);
    calls.add::<AwaitReconciled>(&reconciler.controller);
    calls.add::<Survey>(reconciler);
    calls.add::<SurveyController>(reconciler);
}

/// Joins the cluster, and from then on does what the controller says. The future is ready if that becomes impossible.
pub fn start(reconciler: &Arc<Reconciler>, tasks: &Tasks) -> impl Future<Output = Failure> + use<> {
    let (failed, mut failures) = mpsc::unbounded_channel();
    let (controller, refused) = (reconciler.controller.clone(), failed.clone());
    tasks.spawn(
        "joining",
        async move { controller.join().await.map_err(|cause| refused.send(Failure::Refused(cause))) },
    );
    let [reconciling, restoring] = [reconciler.clone(), reconciler.clone()];
    tasks.spawn("reconciler", async move {
        let Err(cause) = reconciling.run().await;
        failed.send(Failure::Replication(cause))
    });
    tasks.spawn("controller recovery", async move { restoring.restore_controller().await });
    tasks.spawn("reassignment", reassignment::run(reconciler.clone()));
    async move {
        match failures.recv().await {
            Some(failure) => failure,
            None => future::pending().await,
        }
    }
}
