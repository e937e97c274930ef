//! The changes that take one topic from what it is to what the file says.

use std::iter;

use flotilla_base::{
    TopicName,
    settings::{RETENTION_BYTES, RETENTION_MS, Setting},
};
use flotilla_client::Client;
use flotilla_proto::v1::{
    self, AlterTopicRequest, CreateTopicRequest, DeleteTopicRequest, SettingSource, ShrinkTopicRequest, Step,
    step::Action,
};

use super::{Topic, outline_of};
use crate::{
    plan::{
        change::{Change, Stage, Verb},
        document::Place,
        storage::Need,
        values,
    },
    ui::output::in_quotes,
};

const KEYS_MOVE: &str = "keys map to other partitions, so a key's new records may be read before its old ones";

pub struct Difference {
    pub name: TopicName,
    pub place: Place,
    pub is_excluded: bool,
    pub wanted: Topic,
    pub present: Option<v1::Topic>,
}

impl Difference {
    pub fn changes(&self, client: &Client) -> Vec<Change> {
        let name = self.name.full();
        let change = |stage, verb, step, details| {
            Change::of_step(stage, (verb, "topic", name), &self.place, client, step).with_details(details)
        };
        match (&self.present, self.is_excluded) {
            (None, true) => Vec::new(),
            (Some(_), true) => {
                let step = Action::DeleteTopic(DeleteTopicRequest { name: name.to_owned() });
                vec![change(Stage::Deletions, Verb::Delete, step, Vec::new())]
            }
            (None, false) => {
                let mut details = values::in_words(&self.wanted.values);
                details.extend(self.wanted.description.iter().map(|text| format!("description = {}", in_quotes(text))));
                vec![change(Stage::Creations, Verb::Create, Action::CreateTopic(self.creation()), details)]
            }
            (Some(present), false) => {
                let (mut changes, old) = (Vec::new(), present.partitions.len() as u32);
                if let Some(partitions) = self.wanted.values.partitions.filter(|new| *new < old) {
                    let request = ShrinkTopicRequest { name: name.to_owned(), partitions, ..Default::default() };
                    let details = vec![format!("partitions: {old} -> {partitions}; the rest become a read-only topic")];
                    let shrink = change(Stage::Shrinks, Verb::Shrink, Action::ShrinkTopic(request), details);
                    changes.push(Change { risks: vec![KEYS_MOVE.to_owned()], ..shrink });
                }
                let request = self.alteration(present);
                let details = in_words(&request, present);
                if !details.is_empty() {
                    changes.push(change(Stage::Alterations, Verb::Alter, Action::AlterTopic(request), details));
                }
                changes
            }
        }
    }

    /// The change with a size limit that fits any quota.
    pub fn probe(&self) -> Step {
        let free = || iter::once((RETENTION_BYTES.name.to_owned(), "0".to_owned()));
        let action = match &self.present {
            None => {
                let mut request = self.creation();
                request.settings.extend(free());
                Action::CreateTopic(request)
            }
            Some(present) => {
                let mut request = self.alteration(present);
                request.set.extend(free());
                Action::AlterTopic(request)
            }
        };
        Step { action: Some(action) }
    }

    /// About how much more an existing topic will reserve. A limit that goes back to its default counts as unchanged.
    pub fn growth(&self) -> i128 {
        let (Some(present), values) = (&self.present, &self.wanted.values) else { return 0 };
        let limit = |text: &str| text.parse::<u64>().ok().map(i128::from);
        let old_limit = value_of(present, RETENTION_BYTES.name).and_then(|setting| limit(&setting.value));
        let new_limit = values.settings.get(RETENTION_BYTES.name).map_or(old_limit, |text| limit(text));
        let partitions = values.partitions.unwrap_or(present.partitions.len() as u32);
        let replicas =
            i128::from(partitions) * i128::from(values.replication_factor.unwrap_or(present.replication_factor));
        // Partitions that a shrink retires go on reserving what they did.
        let kept =
            i128::from(partitions).min(present.partitions.len() as i128) * i128::from(present.replication_factor);
        let old = old_limit.filter(|_| present.reserved_bytes.is_some()).unwrap_or(0).saturating_mul(kept);
        new_limit.unwrap_or(0).saturating_mul(replicas) - old
    }

    pub fn need(&self) -> Need {
        Need { name: self.name.clone(), traffic: self.wanted.traffic(), outline: self.present.as_ref().map(outline_of) }
    }

    fn creation(&self) -> CreateTopicRequest {
        let Topic { values, description, .. } = self.wanted.clone();
        CreateTopicRequest {
            name: self.name.full().to_owned(),
            partitions: values.partitions,
            replication_factor: values.replication_factor,
            settings: values.settings,
            description: description.unwrap_or_default(),
            assignment: Vec::new(),
        }
    }

    fn alteration(&self, present: &v1::Topic) -> AlterTopicRequest {
        let Topic { values, description, .. } = self.wanted.clone();
        let undeclared = present.settings.iter().filter(|it| it.overridden && !values.settings.contains_key(&it.name));
        AlterTopicRequest {
            name: self.name.full().to_owned(),
            partitions: values.partitions.filter(|new| *new as usize > present.partitions.len()),
            replication_factor: values.replication_factor.filter(|new| *new != present.replication_factor),
            reset: undeclared.map(|setting| setting.name.clone()).collect(),
            set: values.settings,
            description: description.filter(|new| *new != present.description),
            assignment: Vec::new(),
            // `apply` gets this far only with consent to every loss that the rehearsal has found.
            accept_loss: true,
        }
    }
}

/// Empty if the request would change nothing.
fn in_words(request: &AlterTopicRequest, present: &v1::Topic) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(
        request.partitions.map(|new| format!("partitions: {} -> {new}; {KEYS_MOVE}", present.partitions.len())),
    );
    lines.extend(
        request.replication_factor.map(|new| format!("replication-factor: {} -> {new}", present.replication_factor)),
    );
    let old = |name: &str| value_of(present, name).map(|old| Setting::show(name, &old.value)).unwrap_or_default();
    let has_default_size = value_of(present, RETENTION_BYTES.name).is_some_and(|it| !it.overridden && it.value != "-1");
    for (name, new) in &request.set {
        // Another node's options may differ from those of the node that answered.
        let is_kept = |old: &v1::Setting| match old.source() {
            SettingSource::Topic => true,
            SettingSource::Node => false,
            // Whether a size trims or refuses writes depends on which of the two limits the topic states itself.
            SettingSource::Default => {
                !has_default_size || ![RETENTION_MS.name, RETENTION_BYTES.name].contains(&&**name)
            }
        };
        if value_of(present, name).is_none_or(|old| old.value != *new || !is_kept(old)) {
            let (old_text, new_text) = (old(name), Setting::show(name, new));
            let exact = if old_text == new_text { format!(" ({new})") } else { String::new() };
            lines.push(format!("{name}: {old_text} -> {new_text}{exact}"));
        }
    }
    lines.extend(request.reset.iter().map(|name| format!("{name}: {} -> its default", old(name))));
    lines.extend(
        request
            .description
            .iter()
            .map(|new| format!("description: {} -> {}", in_quotes(&present.description), in_quotes(new))),
    );
    lines
}

fn value_of<'a>(topic: &'a v1::Topic, name: &str) -> Option<&'a v1::Setting> {
    topic.settings.iter().find(|setting| setting.name == name)
}
