//! A whole plan, with the cluster's verdict on each change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::{Context, Result, bail};
use flotilla_client::Client;
use flotilla_proto::v1::{Reason, RehearseResponse, Step, StepOutcome, step::Action};
use serde::Serialize;

use super::{
    change::{Change, Verb},
    document::Faults,
    record::Record,
    storage::{Need, Storage},
};
use crate::ui::{output::count, progress::Progress};

#[derive(Serialize)]
pub struct Survey {
    environment: String,
    cluster_id: String,
    /// In the order in which they are made.
    changes: Vec<Change>,
    /// The deletions that are left out for want of `--prune`.
    kept: Vec<Change>,
    storage: Storage,
    warnings: Vec<String>,
    /// The grants that are left out because their users do not exist yet.
    #[serde(skip)]
    waiting: Vec<Change>,
    #[serde(skip)]
    refusals: Faults,
    #[serde(skip)]
    record: Record,
    #[serde(skip)]
    client: Client,
}

impl Survey {
    pub(super) async fn rehearse(
        client: Client,
        record: Record,
        all: Vec<Change>,
        mut needs: Vec<Need>,
        prune: bool,
    ) -> Result<Self> {
        let (mut all, mut kept): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|change| prune || change.verb != Verb::Delete);
        count_records(&client, &mut kept).await?;
        all.sort_by_key(|change| change.stage);
        let steps = all.iter().filter_map(|change| change.step.clone()).map(|it| Step { action: Some(it) }).collect();
        let RehearseResponse { outcomes, tenants } = client.rehearse(steps).await?;

        let (mut changes, mut waiting, mut outcomes) = (Vec::new(), Vec::new(), outcomes.into_iter());
        let (mut refusals, mut outlines, mut missing_users) = (Faults::default(), BTreeMap::new(), BTreeSet::new());
        for mut change in all {
            let outcome = change.step.as_ref().and_then(|_| outcomes.next()).unwrap_or_default();
            if let Some(cause) = missing_user(&change, &outcome) {
                let (cause, other_way) = cause
                    .split_once(": ")
                    .map_or((cause, String::new()), |(cause, way)| (cause, format!(", or {way}")));
                missing_users.insert(format!(
                    "{cause}, so its grants wait: run `flotilla user create`{other_way}, and apply again"
                ));
                waiting.push(change);
                continue;
            }
            change.take_note(&outcome);
            refusals.note(outcome.refusal.map_or(Ok(()), |refusal| Err(change.place.fault(refusal.message))));
            outlines.extend(outcome.topic.map(|topic| (change.name.clone(), topic)));
            changes.push(change);
        }
        for need in &mut needs {
            need.outline = outlines.remove(need.name.full()).or(need.outline.take());
        }
        let storage = Storage::of(needs, tenants.into_iter().filter(|tenant| record.concerns(&tenant.name)));
        let warnings = record.risk().into_iter().chain(storage.warnings()).chain(missing_users).collect();
        let (environment, cluster_id) = (record.environment.clone(), record.cluster_id.clone());
        Ok(Self { environment, cluster_id, changes, kept, storage, warnings, waiting, refusals, record, client })
    }

    /// Fails if the cluster would refuse any of the changes.
    pub fn check(&self) -> Result<()> {
        self.refusals.check().context("the cluster would refuse this plan, so nothing was changed")?;
        // One `--yes` must not cover both the wrong cluster and the deletion of its topics.
        let deletion = self.changes.iter().find(|it| it.deletes_topic() && !it.risks.is_empty());
        if let Some((contradiction, deletion)) = self.record.risk().zip(deletion) {
            bail!(
                "nothing was changed: --prune would delete {}, but {contradiction}. If this is the right cluster, \
                 apply once without --prune",
                deletion.subject()
            );
        }
        Ok(())
    }

    pub fn has_drift(&self) -> bool {
        !self.changes.is_empty() || !self.kept.is_empty() || !self.waiting.is_empty()
    }

    /// What the user must consent to.
    pub fn risks(&self) -> Vec<String> {
        let of =
            |change: &Change| Vec::from_iter(change.risks.iter().map(|risk| format!("{}: {risk}", change.subject())));
        self.record.risk().into_iter().chain(self.changes.iter().flat_map(of)).collect()
    }

    /// Returns how many changes it made. The cluster is marked first, so that a run that is cut off counts too.
    pub async fn carry_out(self) -> Result<u64> {
        self.record.update(&self.client).await?;
        let total = self.changes.len() as u64;
        let progress = Progress::start("Applying", Some(total));
        for (made, change) in (0..).zip(self.changes) {
            progress.set_done(made);
            progress.set_message(change.subject());
            let stopped = change.place.fault(format_args!(
                "stopped at {}, after {made} of {}; running apply again does the rest",
                change.subject(),
                count(total, "change")
            ));
            change.deed.await.context(stopped)?;
        }
        Ok(total)
    }
}

/// Notes what the topics among the deletions that are left out hold, so that a plan tells what `--prune` would cost.
async fn count_records(client: &Client, kept: &mut [Change]) -> Result<()> {
    let topics = Vec::from_iter(kept.iter_mut().filter(|change| change.deletes_topic()));
    if !topics.is_empty() {
        let steps = topics.iter().map(|change| Step { action: change.step.clone() }).collect();
        let outcomes = client.rehearse(steps).await?.outcomes;
        topics.into_iter().zip(&outcomes).for_each(|(change, outcome)| change.take_note(outcome));
    }
    Ok(())
}

/// The refusal of a grant for want of its user. A user's home needs its tenant, which the same file may declare, so on a
/// new cluster the users can only come after the first `apply`.
fn missing_user<'a>(change: &Change, outcome: &'a StepOutcome) -> Option<&'a str> {
    let refusal = outcome.refusal.as_ref().filter(|_| matches!(change.step, Some(Action::AddGrants(_))))?;
    (refusal.reason() == Reason::NotFound && refusal.message.starts_with("user ")).then_some(&refusal.message)
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes =
            if self.changes.is_empty() { "no changes".to_owned() } else { count(self.changes.len() as u64, "change") };
        write!(f, "Environment {} on cluster {}: {changes}.", self.environment, self.cluster_id)?;
        if self.has_drift() {
            writeln!(f)?;
        }
        self.changes.iter().try_for_each(|change| write!(f, "\n{change}"))?;
        for kept in &self.kept {
            write!(f, "\n= keep {}, which is excluded here: --prune deletes it", kept.subject())?;
        }
        self.waiting.iter().try_for_each(|grant| write!(f, "\n= wait with {}", grant.subject()))?;
        self.storage.fmt(f)?;
        if !self.warnings.is_empty() {
            writeln!(f)?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}."))
    }
}
