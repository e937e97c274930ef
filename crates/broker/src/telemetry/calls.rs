//! What a node is asked about its own measurements.

use std::sync::Arc;

use flotilla_base::{GroupName, Result, TopicId};
use flotilla_replication::rpc::{Call, Observe, Registry};
use serde::{Deserialize, Serialize};

use super::{Concern, Refusal, Report, StorageFigures, Telemetry};

impl Telemetry {
    pub fn list_calls(self: &Arc<Self>, calls: &mut impl Registry) {
        calls.add::<Observe<AskLags>>(self);
        calls.add::<Observe<AskLagHistory>>(self);
        calls.add::<Observe<AskReport>>(self);
        calls.add::<Observe<AskConcerns>>(self);
        calls.add::<Observe<AskRefusals>>(self);
        calls.add::<Observe<AskStorage>>(self);
        calls.add::<AwaitingRestart>(self);
    }
}

/// The lag of each group that the node coordinates.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskLags;

impl Call for AskLags {
    const NAME: &'static str = "Lags";
    type Part = Telemetry;
    type Answer = Vec<(GroupName, u64)>;

    async fn answer(self, telemetry: &Telemetry) -> Result<Vec<(GroupName, u64)>> {
        Ok(telemetry.groups.lags().await)
    }
}

/// A group's lag at each time at which the node sampled it.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskLagHistory(pub GroupName);

impl Call for AskLagHistory {
    const NAME: &'static str = "LagHistory";
    type Part = Telemetry;
    type Answer = Vec<(i64, u64)>;

    async fn answer(self, telemetry: &Telemetry) -> Result<Vec<(i64, u64)>> {
        Ok(telemetry.history.lock().lag_of(&self.0))
    }
}

/// What the node says of itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskReport;

impl Call for AskReport {
    const NAME: &'static str = "Report";
    type Part = Telemetry;
    type Answer = Report;

    async fn answer(self, telemetry: &Telemetry) -> Result<Report> {
        Ok(Report { traffic: telemetry.history.lock().traffic(), console: telemetry.console.address() })
    }
}

/// What needs a person on the node.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskConcerns;

impl Call for AskConcerns {
    const NAME: &'static str = "Concerns";
    type Part = Telemetry;
    type Answer = Vec<Concern>;

    async fn answer(self, telemetry: &Telemetry) -> Result<Vec<Concern>> {
        Ok(telemetry.own_concerns())
    }
}

/// The node's latest refusals of a topic's batches. Release 0.1.0 answers with an error, and so is left out.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskRefusals(pub TopicId);

impl Call for AskRefusals {
    const NAME: &'static str = "Refusals";
    type Part = Telemetry;
    type Answer = Vec<Refusal>;

    async fn answer(self, telemetry: &Telemetry) -> Result<Vec<Refusal>> {
        Ok(telemetry.refusals.lock().recent(self.0))
    }
}

/// What the node's storage holds. Release 0.1.0 is left out in the same way.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskStorage;

impl Call for AskStorage {
    const NAME: &'static str = "Storage";
    type Part = Telemetry;
    type Answer = StorageFigures;

    async fn answer(self, telemetry: &Telemetry) -> Result<StorageFigures> {
        Ok(telemetry.own_storage())
    }
}

/// Which of the topic's settings the node takes only when it starts again. Only a topic in format 1 has any.
#[derive(Clone, Serialize, Deserialize)]
pub struct AwaitingRestart {
    pub topic: TopicId,
}

impl Call for AwaitingRestart {
    const NAME: &'static str = "AwaitingRestart";
    type Part = Telemetry;
    type Answer = Vec<String>;

    async fn answer(self, telemetry: &Telemetry) -> Result<Vec<String>> {
        Ok(telemetry.node.storage().awaiting_restart(self.topic))
    }
}
