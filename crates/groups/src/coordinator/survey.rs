//! Which of a topic's groups have yet to finish some of its partitions.

use std::{collections::BTreeSet, ops::Range};

use flotilla_base::{LogId, Offset, Result, TopicName};
use flotilla_host as host;
use flotilla_metadata::LaggingGroup;
use serde::{Deserialize, Serialize};

use super::{Coordinator, not_coordinator};
use crate::{Progress, offset_store::StoredGroup};

#[derive(Clone, Serialize, Deserialize)]
pub struct LagSurvey {
    pub topic: TopicName,
    /// All of the topic's logs.
    pub logs: BTreeSet<LogId>,
    /// What there is to finish.
    pub closed: Vec<(LogId, Range<Offset>)>,
}

impl LagSurvey {
    fn lag(&self, group: &StoredGroup) -> u64 {
        let unstarted = Progress::default();
        self.closed.iter().map(|(log, offsets)| group.offsets.get(log).unwrap_or(&unstarted).lag(offsets.clone())).sum()
    }
}

impl Coordinator {
    /// A topic's groups are those with a position in it, or with a member that is subscribed to it.
    pub async fn lagging_groups(&self, survey: &LagSurvey) -> Result<Vec<LaggingGroup>> {
        self.log.confirmed_lead().await.ok_or_else(not_coordinator)?;
        let metadata = self.controller.metadata();
        self.with_loaded(host::now(), |loaded, store| {
            let mut laggards = Vec::new();
            for (name, stored) in &store.groups {
                let is_subscribed = loaded.slots.get_mut(name).is_some_and(|slot| {
                    slot.group.refresh(&metadata);
                    slot.group.is_subscribed_to(&survey.topic)
                });
                if is_subscribed || stored.offsets.keys().any(|log| survey.logs.contains(log)) {
                    laggards.push(LaggingGroup { group: name.clone(), lag: survey.lag(stored) });
                }
            }
            laggards.retain(|lagging| lagging.lag > 0);
            Ok(laggards)
        })
    }
}
