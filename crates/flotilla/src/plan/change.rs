//! One change that a plan calls for.

use std::fmt;

use anyhow::{Result, ensure};
use flotilla_base::quoted;
use flotilla_client::Client;
use flotilla_proto::v1::{ShrinkTopicRequest, StepOutcome, step::Action};
use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;

use super::document::Place;
use crate::commands::topic::losses;

/// The order of the changes. What frees storage comes before what takes it, so that a file that fits a quota in the
/// end fits it at every step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Tenants,
    Deletions,
    Shrinks,
    Alterations,
    /// After the topics have been made to fit, and before new ones take the defaults that a quota brings.
    TighterQuotas,
    Creations,
    Grants,
    Schemas,
    Processors,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Alter,
    Shrink,
    /// Only with `--prune`.
    Delete,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(rename = "action")]
    pub verb: Verb,
    pub kind: &'static str,
    pub name: String,
    pub details: Vec<String>,
    /// What the user must consent to.
    pub risks: Vec<String>,
    #[serde(skip)]
    pub stage: Stage,
    #[serde(skip)]
    pub place: Place,
    /// The change as the cluster can rehearse it.
    #[serde(skip)]
    pub step: Option<Action>,
    /// Nothing happens until it is awaited.
    #[serde(skip)]
    pub deed: BoxFuture<'static, Result<()>>,
}

impl Change {
    pub fn new(
        stage: Stage,
        (verb, kind, name): (Verb, &'static str, &str),
        place: &Place,
        deed: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Self {
        let (name, place, deed) = (name.to_owned(), place.clone(), deed.boxed());
        Self { verb, kind, name, details: Vec::new(), risks: Vec::new(), stage, place, step: None, deed }
    }

    /// A change that is rehearsed and made with the very same request.
    pub fn of_step(
        stage: Stage,
        subject: (Verb, &'static str, &str),
        place: &Place,
        client: &Client,
        step: Action,
    ) -> Self {
        Self { step: Some(step.clone()), ..Self::new(stage, subject, place, take_step(client.clone(), step)) }
    }

    pub fn with_details(self, details: Vec<String>) -> Self {
        Self { details, ..self }
    }

    /// Adds what the rehearsal has found out.
    pub fn take_note(&mut self, outcome: &StepOutcome) {
        let losses = losses::of_outcome(outcome);
        match (&self.step, &outcome.topic) {
            (Some(Action::DeleteTopic(_)), _) => {
                let (counted, records) = (losses.first().and_then(|loss| loss.records), losses::contents(&losses));
                self.details.push(format!("with its {records}"));
                self.risks.extend((counted != Some(0)).then(|| format!("it is deleted for good, with its {records}")));
            }
            (Some(Action::CreateTopic(_)), Some(topic)) if !topic.default_limits_note.is_empty() => {
                self.details.push(format!("note: {}", topic.default_limits_note));
            }
            _ => self.risks.extend(losses.iter().map(|loss| format!("records may be deleted: {}", loss.description))),
        }
    }

    pub fn deletes_topic(&self) -> bool {
        matches!(self.step, Some(Action::DeleteTopic(_)))
    }

    /// Such as `topic orders`.
    pub fn subject(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }
}

async fn take_step(client: Client, step: Action) -> Result<()> {
    match step {
        Action::CreateTenant(request) => drop(client.create_tenant(request).await?),
        Action::AlterTenant(request) => drop(client.alter_tenant(request).await?),
        Action::CreateTopic(request) => drop(client.create_topic(request).await?),
        Action::AlterTopic(request) => drop(client.alter_topic(request).await?),
        Action::ShrinkTopic(request) => shrink(&client, request).await?,
        Action::SetSchema(request) => drop(client.set_schema(request).await?),
        Action::CreateProcessor(request) => client.create_processor(request).await?,
        Action::UpdateProcessor(request) => client.update_processor(request).await?,
        Action::DeleteProcessor(request) => client.delete_processor(&request.name).await?,
        Action::DeleteTopic(request) => client.delete_topic(&request.name).await?,
        Action::AddGrants(request) => client.add_grants(request.grants).await?,
        Action::RemoveGrants(request) => client.remove_grants(request.grants).await?,
    }
    Ok(())
}

async fn shrink(client: &Client, request: ShrinkTopicRequest) -> Result<()> {
    let shrunk = client.shrink_topic(request).await?;
    ensure!(
        shrunk.retired_topic.is_some() || !shrunk.laggards.is_empty(),
        "a transaction in its closed partitions did not end in time. `flotilla transaction list` shows the open ones. \
         Let it end, or use `flotilla topic shrink --force`, which aborts it"
    );
    ensure!(
        shrunk.retired_topic.is_some(),
        "these groups did not finish its partitions in time: {}. Let them catch up, or use `flotilla topic shrink --force`",
        Vec::from_iter(shrunk.laggards.iter().map(|lagging| quoted(&lagging.group))).join(", ")
    );
    Ok(())
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Create => "+ create",
            Verb::Alter => "~ alter",
            Verb::Shrink => "~ shrink",
            Verb::Delete => "- delete",
        };
        write!(f, "{verb} {}", self.subject())?;
        self.details.iter().try_for_each(|detail| write!(f, "\n    {detail}"))?;
        self.risks.iter().try_for_each(|risk| write!(f, "\n  ! {risk}"))
    }
}
