//! `[topics.NAME]`. A declared topic has just the settings that the file gives it.

mod difference;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use flotilla_base::{
    Home, TopicName,
    capacity::Traffic,
    settings::RETENTION_BYTES,
    units::{parse_count, parse_size},
};
use flotilla_client::Client;
use flotilla_proto::v1::{self, RehearseResponse, Step, TopicDefaults, TopicOutline};
use futures::{StreamExt, TryStreamExt, stream};

use self::difference::Difference;
use super::{
    change::{Change, Stage},
    document::{Faults, Fields},
    environments::{Declaration, Declared},
    schemas::Schema,
    storage::{Need, recommended_bytes},
    values,
};

const CONCURRENT_LOOKS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Topic {
    pub values: TopicDefaults,
    pub schema: Option<Schema>,
    description: Option<String>,
    messages_per_day: Option<u64>,
    average_size: Option<u64>,
}

impl Declaration for Topic {
    fn overlay(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let named = values::overlay(&mut self.values, fields)?;
        fields.update("description", &mut self.description, str::parse::<String>)?;
        if let Some(schema) = fields.take("schema")? {
            self.schema = Some(Schema::read(schema)?);
        }
        let Some(expect) = fields.take("expect")? else { return Ok(()) };
        // An environment that expects traffic of its own is not held to the others' size.
        if !named.contains_key(RETENTION_BYTES.name) {
            self.values.settings.remove(RETENTION_BYTES.name);
        }
        expect.read(|fields| {
            fields.update("messages-per-day", &mut self.messages_per_day, parse_count)?;
            fields.update("average-size", &mut self.average_size, parse_size)
        })
    }

    fn check(&self, name: &str) -> Result<()> {
        TopicName::parse(name, &Home::default())?;
        let figures = [self.messages_per_day, self.average_size];
        ensure!(figures[0].is_some() == figures[1].is_some(), "expect needs both messages-per-day and average-size");
        ensure!(!figures.contains(&Some(0)), "expect takes no 0: give the traffic of the busiest day");
        Ok(())
    }
}

impl Topic {
    fn traffic(&self) -> Option<Traffic> {
        Some(Traffic { messages_per_day: self.messages_per_day?, average_size: self.average_size? })
    }

    fn has_traffic_and_no_size(&self) -> bool {
        self.traffic().is_some() && !self.values.settings.contains_key(RETENTION_BYTES.name)
    }
}

pub struct Comparison {
    pub changes: Vec<Change>,
    /// One for each topic that the environment has.
    pub needs: Vec<Need>,
}

/// `earlier` are the changes to tenants, on whose defaults a topic's size may depend.
pub async fn compare(
    client: &Client,
    declared: &[Declared<Topic>],
    home: &Home,
    earlier: &[Change],
) -> Result<Comparison> {
    let mut differences = look_up(client, declared, home).await?;
    size_by_traffic(client, &mut differences, earlier).await?;
    let needs = differences.iter().filter(|it| !it.is_excluded).map(Difference::need).collect();
    differences.sort_by_key(Difference::growth);
    Ok(Comparison { changes: differences.iter().flat_map(|it| it.changes(client)).collect(), needs })
}

async fn look_up(client: &Client, declared: &[Declared<Topic>], home: &Home) -> Result<Vec<Difference>> {
    let mut lines = BTreeMap::new();
    let mut differences = Vec::new();
    for Declared { name, place, is_excluded, wanted } in declared {
        let name = TopicName::parse(name, home).map_err(|error| place.fault(error))?;
        if let Some(line) = lines.insert(name.clone(), place.line) {
            return Err(place.fault(format_args!("topic {} is declared on line {line} too: remove one", name.full())));
        }
        let (place, is_excluded, wanted) = (place.clone(), *is_excluded, wanted.clone());
        differences.push(Difference { name, place, is_excluded, wanted, present: None });
    }
    let existing = &BTreeSet::from_iter(client.list_topics().await?.into_iter().map(|topic| topic.full_name));
    let look = |mut difference: Difference| async move {
        let name = difference.name.full();
        difference.present = if existing.contains(name) { Some(client.describe_topic(name).await?) } else { None };
        anyhow::Ok(difference)
    };
    stream::iter(differences).map(look).buffered(CONCURRENT_LOOKS).try_collect().await
}

/// Turns `expect` into `retention.bytes` where a quota needs a size. That depends on the retention and the partitions,
/// which may be left to defaults, so the cluster is asked what each topic would come to.
async fn size_by_traffic(client: &Client, differences: &mut [Difference], earlier: &[Change]) -> Result<()> {
    let mut sized =
        Vec::from_iter(differences.iter_mut().filter(|it| !it.is_excluded && it.wanted.has_traffic_and_no_size()));
    if sized.is_empty() {
        return Ok(());
    }
    let at = |stage| earlier.iter().filter(move |change| change.stage == stage);
    let mut steps = Vec::from_iter(at(Stage::Tenants).map(|change| Step { action: change.step.clone() }));
    let first = steps.len();
    steps.extend(sized.iter().map(|difference| difference.probe()));
    let (RehearseResponse { outcomes, tenants }, mut faults) = (client.rehearse(steps).await?, Faults::default());
    let with_quota = tenants.iter().filter(|tenant| tenant.storage_quota_bytes.is_some()).map(|it| it.name.as_str());
    let with_quota = BTreeSet::from_iter(with_quota.chain(at(Stage::TighterQuotas).map(|it| it.name.as_str())));
    for (difference, outcome) in sized.iter_mut().zip(outcomes.into_iter().skip(first)) {
        // Whatever refused the probe will refuse the real change too, if there is one.
        let mut outline = outcome.topic.or_else(|| difference.present.as_ref().map(outline_of)).unwrap_or_default();
        // The caller may administer the topic and not see its tenant.
        if !outline.under_quota && !with_quota.contains(difference.name.tenant()) {
            continue;
        }
        let values = &mut difference.wanted.values;
        outline.partitions = values.partitions.unwrap_or(outline.partitions.max(1));
        outline.settings.extend(values.settings.clone());
        let bytes = difference.wanted.traffic().map_or(Ok(None), |traffic| recommended_bytes(traffic, &outline));
        if let Some(Some(bytes)) = faults.note(bytes.map_err(|error| difference.place.fault(error))) {
            difference.wanted.values.settings.insert(RETENTION_BYTES.name.to_owned(), bytes.to_string());
        }
    }
    faults.check()
}

fn outline_of(topic: &v1::Topic) -> TopicOutline {
    TopicOutline {
        partitions: topic.partitions.len() as u32,
        replication_factor: topic.replication_factor,
        settings: topic.settings.iter().map(|setting| (setting.name.clone(), setting.value.clone())).collect(),
        reserved_bytes: topic.reserved_bytes,
        under_quota: topic.full_at_bytes.is_some(),
        default_limits_note: topic.default_limits_note.clone(),
    }
}
