//! Measurements of this node, and the recent past of the whole cluster.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use flotilla_base::{GroupName, NodeId, Result, TopicId};
use flotilla_host as host;
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
    data_model::Version,
};
use flotilla_schema::Violation;
use flotilla_storage::Histogram;

use super::{ProcessorGauges, Session};
use crate::telemetry::{
    Meters, Refusal, Report, StorageFigures,
    calls::{AskLagHistory, AskLags, AskRefusals, AskReport},
};

/// Since this node started.
pub struct Instruments<'a> {
    pub meters: &'a Meters,
    pub fsync_time: &'a Histogram,
    pub written_bytes: u64,
    pub storage: StorageFigures,
    pub elections: u64,
    pub wakes: u64,
    pub reconciled_topics: u64,
    /// Of the groups that it coordinates.
    pub lags: Vec<(GroupName, u64)>,
    /// The batches that did not fit a data model: in all, and by topic.
    pub model_refusals: (u64, HashMap<TopicId, u64>),
    pub processors: Vec<ProcessorGauges>,
}

impl Session {
    pub async fn instruments(&self) -> Result<Instruments<'_>> {
        let parts = self.permit().monitor_cluster()?;
        Ok(Instruments {
            lags: parts.groups.lags().await,
            model_refusals: parts.telemetry.refusals.lock().counts(),
            processors: self.processor_gauges(),
            meters: &parts.telemetry.meters,
            fsync_time: parts.node.storage().fsync_time(),
            written_bytes: parts.node.storage().written_bytes(),
            storage: parts.telemetry.own_storage(),
            reconciled_topics: parts.reconciler.topics_seen(),
            elections: parts.node.elections(),
            wakes: parts.node.wakes(),
        })
    }

    /// From each node that can be reached. They cover all tenants, so only a reader of the whole cluster gets them.
    pub async fn reports(&self) -> Option<BTreeMap<NodeId, Report>> {
        // Others just get less of a page, which is not worth a line in the audit log.
        if !self.may(Right::Read, Resource::Cluster) {
            return None;
        }
        Some(self.permit().monitor_cluster().ok()?.telemetry.ask_all(AskReport).await)
    }

    /// Of the groups that the caller may see.
    pub async fn lags(&self) -> HashMap<GroupName, u64> {
        let answers = self.permit().list_groups().telemetry.ask_all(AskLags).await;
        answers.into_values().flatten().filter(|(group, _)| self.sees(Resource::Group(group))).collect()
    }

    /// The same session, with words for its client that help a person find it, such as its id and its address.
    pub fn for_client(self, client: Arc<str>) -> Self {
        Self { client: Some(client), ..self }
    }

    /// What any node has lately refused for not fitting the topic's model, the latest first. A reason may quote a record,
    /// so a caller who cannot read the topic gets only their own.
    pub async fn refusals(&self, topic: &Topic) -> Vec<Refusal> {
        let reads = self.may(Right::Read, Resource::Topic(&topic.name));
        let answers = self.permit().find_topics().telemetry.ask_all(AskRefusals(topic.id)).await;
        let mut merged = Vec::new();
        for refusal in answers.into_values().flatten().filter(|it| reads || it.principal == *self.principal()) {
            refusal.merge_into(&mut merged);
        }
        merged
    }

    /// The log gets no reason, because those who read it need have no right to the topic's records.
    pub(crate) fn note_refusal(&self, topic: &Topic, version: &Version, why: &Violation) {
        let (principal, field) = (self.principal(), why.public_field(&version.definition.text));
        let refusal = Refusal {
            principal: principal.clone(),
            client: self.client.clone(),
            field: field.clone(),
            reason: why.to_string(),
            batches: 1,
            last_ms: self.now_ms(),
        };
        if self.permit().use_resources().telemetry.refusals.lock().note(topic.id, refusal, host::now()) {
            tracing::warn!(
                topic = %topic.name.full(),
                version = version.number,
                %principal,
                client = self.client.as_deref(),
                field,
                "refused a batch that does not fit the data model; the topic's page in the console says why"
            );
        }
    }

    /// By time. Every node is asked, because the group may have had several coordinators.
    pub async fn lag_history(&self, group: &GroupName) -> Result<BTreeMap<i64, u64>> {
        let parts = self.permit().describe_group(group)?;
        let answers = parts.telemetry.ask_all(AskLagHistory(group.clone())).await;
        Ok(answers.into_values().flatten().collect())
    }
}
