//! What a coordinator's node is asked.

use std::sync::Arc;

use flotilla_base::{GroupName, LogId, Result};
use flotilla_metadata::LaggingGroup;
use flotilla_replication::rpc::{Call, Registry, Variant};
use serde::{Deserialize, Serialize};

use super::Groups;
use crate::{
    GroupSummary, LagSurvey,
    classic::{Join, Sync},
    consumer::Heartbeat,
    requests::{
        Acknowledge, Acquire, AwaitChange, Begin, ClassicHeartbeat, CommitOffsets, ConsumerGroup, Delete,
        DeleteOffsets, Describe, FetchOffsets, FetchStableOffsets, Leave, MarkOffsets, MintMemberId, StageOffsets,
    },
};

pub fn list_calls(groups: &Arc<Groups>, calls: &mut impl Registry) {
    // These share a name and are tried in turn, so the most frequent come first.
    calls.add::<ToGroup<Acquire>>(groups);
    calls.add::<ToGroup<Acknowledge>>(groups);
    calls.add::<ToGroup<CommitOffsets>>(groups);
    calls.add::<ToGroup<MarkOffsets>>(groups);
    calls.add::<ToGroup<StageOffsets>>(groups);
    calls.add::<ToGroup<Heartbeat>>(groups);
    calls.add::<ToGroup<AwaitChange>>(groups);
    calls.add::<ToGroup<Begin>>(groups);
    calls.add::<ToGroup<FetchOffsets>>(groups);
    calls.add::<ToGroup<FetchStableOffsets>>(groups);
    calls.add::<ToGroup<DeleteOffsets>>(groups);
    calls.add::<ToGroup<MintMemberId>>(groups);
    calls.add::<ToGroup<Join>>(groups);
    calls.add::<ToGroup<Sync>>(groups);
    calls.add::<ToGroup<ClassicHeartbeat>>(groups);
    calls.add::<ToGroup<Leave>>(groups);
    calls.add::<ToGroup<Describe>>(groups);
    calls.add::<ToGroup<Delete>>(groups);
    calls.add::<ListGroups>(groups);
    calls.add::<SurveyGroups>(groups);
}

/// Carries a request to one group.
#[derive(Serialize, Deserialize)]
#[serde(bound = "R: Call")]
pub struct ToGroup<R> {
    pub log: LogId,
    pub name: GroupName,
    pub request: Variant<R>,
}

impl<R: Call<Part = ConsumerGroup>> Call for ToGroup<R> {
    const NAME: &'static str = "Group";
    type Part = Groups;
    type Answer = R::Answer;

    async fn answer(self, groups: &Groups) -> Result<R::Answer> {
        let (coordinator, leaving) = (groups.coordinator(self.log)?, groups.node.leaving().clone());
        self.request.0.answer(&ConsumerGroup { coordinator, name: self.name, leaving }).await
    }
}

/// The groups of one coordinator.
#[derive(Serialize, Deserialize)]
pub struct ListGroups {
    pub log: LogId,
}

impl Call for ListGroups {
    const NAME: &'static str = "ListGroups";
    type Part = Groups;
    type Answer = Vec<GroupSummary>;

    async fn answer(self, groups: &Groups) -> Result<Vec<GroupSummary>> {
        groups.coordinator(self.log)?.list()
    }
}

/// Which of one coordinator's groups have yet to finish some partitions.
#[derive(Serialize, Deserialize)]
pub struct SurveyGroups {
    pub log: LogId,
    pub survey: LagSurvey,
}

impl Call for SurveyGroups {
    const NAME: &'static str = "Laggards";
    type Part = Groups;
    type Answer = Vec<LaggingGroup>;

    async fn answer(self, groups: &Groups) -> Result<Vec<LaggingGroup>> {
        groups.coordinator(self.log)?.lagging_groups(&self.survey).await
    }
}
