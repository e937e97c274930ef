//! Setting and reading a topic's data model.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use flotilla_base::{ErrorKind, FeatureLevel, Offset, Result, TopicId};
use flotilla_host as host;
use flotilla_metadata::{
    Command, Metadata, Topic,
    data_model::{Change, Definition, Format, Spans},
};
use flotilla_partition::{Partition, Position, calls, schemas};
use flotilla_schema::{Conflict, Schema};

use super::{Session, losses, stored_values::ValueCheck};
use crate::parts::Parts;

/// A new version of a model.
#[derive(Debug, Clone)]
pub struct NewModel {
    pub definition: Definition,
    /// Take it even if it cannot read the data of an earlier version, or could misread that version's producers.
    pub force: bool,
}

impl Session {
    /// Returns the topic, and whether that made a new version. The present text makes none, so this can be repeated.
    pub async fn set_model(&self, name: &str, model: NewModel) -> Result<(Arc<Topic>, bool)> {
        let ((parts, topic), forced) = (self.current(name).await?, if model.force { ", by force" } else { "" });
        let (vetted, force, metadata) = (topic.clone(), model.force, parts.controller.metadata());
        let Some((mut change, check)) = self.compiling(move |_| vet_model(&metadata, &vetted, model)).await? else {
            return Ok((topic, false));
        };
        if let Some(check) = check {
            self.check_stored_values(parts, check, losses::deadline()).await?;
        }
        self.spare_versions(parts, &topic, &mut change, force).await?;
        let what = format!("set the data model of topic {}{forced}", topic.name.full());
        self.administer(parts, what, Command::Model(change)).await?;
        Ok((self.current(name).await?.1, true))
    }

    /// Returns whether it had one.
    pub async fn remove_model(&self, name: &str) -> Result<bool> {
        let (parts, topic) = self.current(name).await?;
        if topic.models.current().is_none() {
            return Ok(false);
        }
        let what = format!("remove the data model of topic {}", topic.name.full());
        self.administer(parts, what, Command::Model(change_for(&topic, None))).await.map(|()| true)
    }

    /// The topic with its latest models. Without a controller, it is this node's last word.
    pub async fn modelled_topic(&self, name: &str) -> Result<Arc<Topic>> {
        self.permit().find_topics().controller.recent_metadata().await;
        self.topic(name).await
    }

    /// Which version checked which of a partition's records, up to the offset that comes with it.
    pub async fn model_spans(&self, partition: &Partition) -> Result<(Spans, Offset)> {
        let parts = self.permit().consume(&partition.topic().name)?;
        self.spans_of(parts, partition).await
    }

    /// For a front end that splits a request into batches, so that it can refuse all before any is stored.
    pub async fn check_values(&self, topic: &Arc<Topic>, values: impl Iterator<Item = Option<Bytes>>) -> Result<()> {
        if topic.models.current().is_none() {
            return Ok(());
        }
        let parts = self.permit().produce(&topic.name)?;
        let (session, partitions) = (self.clone(), parts.partitions.clone());
        let (topic, values) = (topic.clone(), Vec::from_iter(values));
        let check = move || {
            let note = |version: &_, why: &_| session.note_refusal(&topic, version, why);
            partitions.schemas.check(&topic, "request", values.into_iter(), note)
        };
        self.decompressing(check).await
    }

    /// Has a change spare the versions that records still need, if it must forget some to make room.
    async fn spare_versions(&self, parts: &Parts, topic: &Arc<Topic>, change: &mut Change, force: bool) -> Result<()> {
        let (Some(definition), models) = (&change.definition, &topic.models) else { return Ok(()) };
        let oldest = models.displaced_by(definition, &BTreeSet::new()).unwrap_or_default();
        if oldest.is_empty() {
            return Ok(());
        }
        let mut in_use = BTreeSet::new();
        for (partition, located) in self.locate_all(Partition::all(topic).collect(), |_| Position::Earliest).await? {
            let (spans, end) = self.patiently(|| self.spans_of(parts, &partition)).await?;
            in_use.extend(spans.readers(located.offset..end, models.last_number()));
        }
        if force && models.displaced_by(definition, &in_use).is_none() {
            in_use.retain(|number| models.version(*number).is_some_and(|it| it.definition.format != Format::Json));
        }
        if let Some(needed) = oldest.iter().find(|number| in_use.contains(number)) {
            let feature = format!("keeping version {needed} of the model, which records still need,");
            parts.controller.metadata().require_level(FeatureLevel::V2, &feature)?;
            change.in_use = in_use;
        }
        Ok(())
    }

    async fn spans_of(&self, parts: &Parts, partition: &Partition) -> Result<(Spans, Offset)> {
        let call = calls::ModelSpans { log: partition.log().id };
        parts.partitions.call(partition, self.routing, call).await
    }

    pub(super) async fn compiling<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let session = self.clone();
        self.permit().use_resources().budgets.compiler.run(move || work(&session)).await
    }
}

/// The change that sets a model, with the check that the stored values must pass first, if any. `None` if the topic has
/// that model. This blocks.
pub(super) fn vet_model(
    metadata: &Metadata,
    topic: &Topic,
    model: NewModel,
) -> Result<Option<(Change, Option<ValueCheck>)>> {
    let NewModel { mut definition, force } = model;
    definition.check()?;
    definition.text = flotilla_base::text::decode(definition.text.as_bytes())?.replace("\r\n", "\n").trim_end().into();
    let schema = Schema::compile(&definition)?;
    definition.message = schema.message().map(str::to_owned);
    if topic.models.current().is_some_and(|present| present.definition == definition) {
        return Ok(None);
    }
    schema.check_enforced()?;
    metadata.require_level(schema.level(), "this schema, which release 0.1 cannot read,")?;
    let earlier = if force { Vec::new() } else { check_follows(&schema, topic)? };
    let check = (!earlier.is_empty()).then(|| ValueCheck { topic: topic.id, new: definition.clone(), earlier });
    Ok(Some((change_for(topic, Some(definition)), check)))
}

/// A model is compared with the versions from before a removal too, since their records and producers outlast it.
/// Returns the versions that it follows only if their stored values fit it.
fn check_follows(schema: &Schema, topic: &Topic) -> Result<Vec<Definition>> {
    let versions = topic.models.versions();
    // Not from the cache, which must never hold a version that is only being rehearsed.
    let kept = versions.iter().map(|it| Schema::compile(&it.definition).map(Arc::new)).collect::<Result<Vec<_>>>()?;
    let (unproven, conflicts): (Vec<_>, Vec<_>) =
        schema.conflicts(&kept).into_iter().partition(|(_, conflict)| matches!(conflict, Conflict::Unproven(_)));
    let Some((place, newest)) = conflicts.first() else {
        return Ok(unproven.into_iter().map(|(place, _)| versions[place].definition.clone()).collect());
    };
    let mut message = explain(newest, &schemas::title(topic, &versions[*place]));
    // The oldest conflict often has the cause, such as the field that had a number before it was reserved.
    if let Some((place, oldest)) = conflicts.last().filter(|(_, oldest)| oldest != newest) {
        message += &format!(". Also, {}", explain(oldest, &format!("version {}", versions[*place].number)));
    }
    let advice = match newest {
        Conflict::Stored(_) | Conflict::Unproven(_) => "Change it, or force it (--force)",
        Conflict::Produced(_) => "Stored records are safe. Stop such producers, and then force it (--force)",
    };
    Err(ErrorKind::Conflict.with(format!("{message}. {advice}")))
}

fn explain(conflict: &Conflict, version: &str) -> String {
    match conflict {
        Conflict::Stored(why) | Conflict::Unproven(why) => {
            format!("the new schema cannot read the data of {version}: {why}")
        }
        Conflict::Produced(why) => format!(
            "the new schema could misread a producer that still uses {version}, because an Avro value does not say \
             which schema wrote its bytes: {why}"
        ),
    }
}

fn change_for(topic: &Topic, definition: Option<Definition>) -> Change {
    let (token, replaces) = (TopicId::from_random(host::random()), topic.models.current_number());
    Change { token, name: topic.name.clone(), id: topic.id, replaces, definition, in_use: BTreeSet::new() }
}
