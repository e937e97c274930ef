//! The batches that this node has refused for not fitting a data model.
//!
//! Most Kafka clients drop the reason that comes with such a refusal, so the node keeps it for the topic's page and its log.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use flotilla_base::TopicId;
use flotilla_host::Instant;
use flotilla_metadata::access::Principal;
use serde::{Deserialize, Serialize};

/// Beyond this, a topic forgets the refusal that it has not seen for longest.
const KEPT_PER_TOPIC: usize = 10;
/// Each topic has its own allowance, so that none can drown out another.
const LINES_PER_PERIOD: usize = 10;
const PERIOD: Duration = Duration::from_secs(60);

/// The batches of one client that failed at one field.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub principal: Principal,
    /// What the front end knows of the client, such as its id and its address.
    pub client: Option<Arc<str>>,
    /// It is empty for the value as a whole, and has nothing of the record in it.
    pub field: String,
    /// What the client was last told, which may quote the record.
    pub reason: String,
    pub batches: u64,
    pub last_ms: i64,
}

impl Refusal {
    /// Adds itself to a list, or to the one in there that has the same cause. The latest is kept first.
    pub(crate) fn merge_into(mut self, list: &mut Vec<Self>) {
        let is_same =
            |it: &Self| (&it.principal, &it.client, &it.field) == (&self.principal, &self.client, &self.field);
        if let Some(known) = list.iter().position(is_same).map(|index| list.remove(index)) {
            let batches = self.batches + known.batches;
            self = Self { batches, ..if known.last_ms > self.last_ms { known } else { self } };
        }
        list.insert(list.partition_point(|it| it.last_ms > self.last_ms), self);
    }
}

#[derive(Default)]
pub struct Refusals {
    total: u64,
    by_topic: HashMap<TopicId, OfTopic>,
}

struct OfTopic {
    total: u64,
    recent: Vec<Refusal>,
    period_start: Instant,
    /// The causes that have had a line in this period.
    logged: Vec<Refusal>,
}

impl Refusals {
    /// Returns whether it is worth a line in the log. Each cause gets one in a period, while the topic's allowance lasts.
    pub fn note(&mut self, topic: TopicId, refusal: Refusal, now: Instant) -> bool {
        let fresh = || OfTopic { total: 0, recent: Vec::new(), period_start: now, logged: Vec::new() };
        let topic = self.by_topic.entry(topic).or_insert_with(fresh);
        self.total += 1;
        topic.total += 1;
        if now >= topic.period_start + PERIOD {
            topic.period_start = now;
            topic.logged.clear();
        }
        let lines = topic.logged.len();
        if lines < LINES_PER_PERIOD {
            Refusal { reason: String::new(), ..refusal.clone() }.merge_into(&mut topic.logged);
        }
        refusal.merge_into(&mut topic.recent);
        topic.recent.truncate(KEPT_PER_TOPIC);
        topic.logged.len() > lines
    }

    pub fn recent(&self, topic: TopicId) -> Vec<Refusal> {
        self.by_topic.get(&topic).map(|it| it.recent.clone()).unwrap_or_default()
    }

    /// How many batches have been refused in all, and of each topic that has had any.
    pub fn counts(&self) -> (u64, HashMap<TopicId, u64>) {
        (self.total, self.by_topic.iter().map(|(topic, it)| (*topic, it.total)).collect())
    }

    pub fn forget_others(&mut self, existing: &HashSet<TopicId>) {
        self.by_topic.retain(|topic, _| existing.contains(topic));
    }
}

#[cfg(test)]
mod tests {
    use flotilla_host as host;

    use super::*;

    fn refusal(field: impl ToString, last_ms: i64) -> Refusal {
        let (field, reason) = (field.to_string(), format!("at {last_ms}"));
        Refusal { principal: Principal::Unchecked, client: None, field, reason, batches: 1, last_ms }
    }

    #[test]
    fn a_cause_is_counted_each_time_and_logged_once_in_a_period() {
        let (mut refusals, topic, start) = (Refusals::default(), TopicId::from_random(host::random()), host::now());
        let logged = [("a", 1), ("b", 2), ("a", 3)].map(|(field, ms)| refusals.note(topic, refusal(field, ms), start));
        assert_eq!(logged, [true, true, false]);
        assert!(refusals.note(topic, refusal("a", 4), start + PERIOD));
        let recent = refusals.recent(topic);
        assert_eq!(Vec::from_iter(recent.iter().map(|it| (it.batches, &*it.reason))), [(3, "at 4"), (1, "at 2")]);
    }

    #[test]
    fn a_flood_of_causes_takes_few_lines_and_none_of_another_topic() {
        let (mut refusals, now) = (Refusals::default(), host::now());
        let [noisy, quiet] = [(); 2].map(|()| TopicId::from_random(host::random()));
        let lines = (0..1000).filter(|n| refusals.note(noisy, refusal(n, *n), now)).count();
        assert_eq!((lines, refusals.recent(noisy).len()), (LINES_PER_PERIOD, KEPT_PER_TOPIC));
        assert!(refusals.note(quiet, refusal("a", 0), now));
        assert_eq!(refusals.counts().0, 1001);
    }
}
