//! Checking a topic's stored values against a JSON Schema that adds properties to objects which allowed others.
//!
//! The two schemas cannot show that such a change is safe, since a value may have the property already, with another type.

use std::{ops::ControlFlow, sync::Arc};

use flotilla_base::{ErrorKind, Offset, Result, TopicId};
use flotilla_host::{self as host, Instant};
use flotilla_metadata::{
    access::{Resource, Right},
    data_model::Definition,
};
use flotilla_partition::{Extent, Partition};
use flotilla_record::Record;
use flotilla_schema::{Schema, Violation};
use futures::{StreamExt, stream};
use tokio::time::timeout_at;

use super::{
    Session,
    losses::{CONCURRENT_PARTITIONS, Forecast, PATIENCE},
};
use crate::parts::Parts;

/// A new version that is taken only if it accepts each stored value that one of some earlier versions does.
///
/// It holds their texts, because a rehearsal may keep thousands of these.
#[derive(Debug)]
pub(super) struct ValueCheck {
    pub topic: TopicId,
    pub new: Definition,
    pub earlier: Vec<Definition>,
}

/// The search of one partition for a value that the change would make invalid.
#[derive(Clone)]
struct Search {
    new: Arc<Schema>,
    earlier: Arc<[Schema]>,
    found: Option<(Offset, Violation)>,
}

impl Search {
    /// This blocks.
    fn compile(check: &ValueCheck) -> Result<Self> {
        let earlier = check.earlier.iter().map(Schema::compile).collect::<Result<Vec<_>>>()?;
        Ok(Self { new: Arc::new(Schema::compile(&check.new)?), earlier: earlier.into(), found: None })
    }

    fn visit(&mut self, offset: Offset, record: Record) -> ControlFlow<()> {
        if let Some(value) = record.value
            && let Err(why) = self.new.check(&value)
            && self.earlier.iter().any(|earlier| earlier.check(&value).is_ok())
        {
            self.found = Some((offset, why));
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}

impl Session {
    /// Covers the topic's retired topics too. The caller has been found to be its admin.
    pub(super) async fn check_stored_values(&self, parts: &Parts, check: ValueCheck, deadline: Instant) -> Result<()> {
        let mut topics = self.existing(parts, &[check.topic]);
        let Some(topic) = topics.first().cloned() else { return Ok(()) };
        let metadata = parts.controller.metadata();
        topics.extend(metadata.retired_of(&topic).into_iter().cloned());
        let unfinished = |cause: String| {
            ErrorKind::Conflict.with(format!(
                "the new schema adds properties that stored values of topic {} may have with other types, and those \
                 values could not all be checked {cause}. If you know that they fit, force it (--force)",
                topic.name
            ))
        };
        let too_slow = || unfinished(format!("within {} seconds", PATIENCE.as_secs()));

        let forecast = Forecast::of(parts, &topics, deadline).await;
        let Some(held) = forecast.held.clone() else {
            let is_late = host::now() >= deadline;
            return Err(if is_late { too_slow() } else { unfinished("while a partition has no leader".to_owned()) });
        };
        if held.is_empty() {
            return Ok(());
        }
        let text = check.new.text.clone();
        let search = self.compiling(move |_| Search::compile(&check)).await?;
        let (partition, offset, why) = match timeout_at(deadline, find(&forecast, held, &search)).await {
            Ok(Ok(None)) => return Ok(()),
            Ok(Ok(Some(found))) => found,
            Ok(Err(error)) => return Err(unfinished(format!("({})", error.message))),
            Err(_) => return Err(too_slow()),
        };
        let holder = &partition.topic().name;
        let why = if self.may(Right::Read, Resource::Topic(holder)) {
            why.to_string()
        } else {
            format!("field {:?} does not fit", why.public_field(&text))
        };
        Err(ErrorKind::Conflict.with(format!(
            "the new schema cannot read the record at offset {} of partition {} of topic {}: {why}. Change it, or force \
             it (--force)",
            offset.0,
            partition.number(),
            self.name_of(holder)
        )))
    }
}

async fn find(
    forecast: &Forecast,
    held: Vec<(Partition, Extent)>,
    search: &Search,
) -> Result<Option<(Partition, Offset, Violation)>> {
    let scan = |(partition, extent): (Partition, Extent)| async move {
        let searched = forecast.scan(&partition, extent, Search::clone(search), Search::visit).await;
        searched.map(|it| it.found.map(|(offset, why)| (partition, offset, why)))
    };
    let mut results = stream::iter(held).map(scan).buffer_unordered(CONCURRENT_PARTITIONS);
    while let Some(result) = results.next().await {
        if let Some(found) = result? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
