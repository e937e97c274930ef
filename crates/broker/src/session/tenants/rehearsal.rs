//! Trying a series of changes on a copy of the metadata, by the very rules that the controller applies.

use std::sync::Arc;

use flotilla_base::{ErrorKind, Result, Settings, TopicId, TopicName, limits::MAX_PLAN_STEPS};
use flotilla_host::{self as host, Instant};
use flotilla_metadata::{
    Command, Entropy, Metadata, ShrinkStep, Terms, Topic, TopicChange, TopicSpec,
    access::{Grant, Grantee},
    processor::ProcessorName,
    tenant::Action,
};

use super::{TenantSummary, command_for};
use crate::{
    Loss, NewModel, ProcessorStep, Session,
    parts::Parts,
    session::{
        losses::{self, Stake},
        models::vet_model,
        stored_values::ValueCheck,
    },
};

#[derive(Debug)]
pub enum Step {
    Tenant(Action),
    Topic(String, TopicStep),
    Processor(String, ProcessorStep),
    Grant(Vec<(Grantee, Grant)>),
    Withdraw(Vec<(Grantee, Grant)>),
}

#[derive(Debug)]
pub enum TopicStep {
    Create(TopicSpec),
    Alter(TopicChange),
    /// To this many partitions, as if every group finished in time.
    Shrink(u32),
    Delete,
    SetModel(NewModel),
}

/// The topic that a step is about, if any, as the step finds it and as it leaves it.
#[derive(Debug, Default)]
pub struct Effect {
    pub before: Option<Outline>,
    pub after: Option<Outline>,
    /// The records that the step would delete.
    pub losses: Vec<Loss>,
    stakes: Vec<Stake>,
    value_check: Option<ValueCheck>,
}

/// A topic without its partitions, which would be too large to keep for each of thousands of steps.
#[derive(Debug)]
pub struct Outline {
    id: TopicId,
    pub partitions: usize,
    pub replication_factor: usize,
    pub settings: Settings,
    pub reserved_bytes: Option<u64>,
}

impl Outline {
    fn of(topic: &Arc<Topic>) -> Self {
        Self {
            id: topic.id,
            partitions: topic.partitions.len(),
            replication_factor: topic.replication_factor,
            settings: topic.settings.clone(),
            reserved_bytes: topic.reserved_bytes(),
        }
    }
}

#[derive(Debug)]
pub struct Rehearsal {
    /// One for each step. One that is refused has no effect on the later ones.
    pub outcomes: Vec<Result<Effect>>,
    /// As they are after the last step.
    pub tenants: Vec<TenantSummary>,
}

impl Session {
    /// Changes nothing. Each step needs the rights that the real change would.
    pub async fn rehearse(&self, steps: Vec<Step>) -> Result<Rehearsal> {
        let parts = self.permit().rehearse();
        if steps.len() > MAX_PLAN_STEPS {
            let message = format!("a plan has at most {MAX_PLAN_STEPS} changes: split the file");
            return Err(ErrorKind::Limit.with(message));
        }
        let (turn, session) = (parts.budgets.rehearsals.clone().acquire_owned().await, self.clone());
        let mut copy = Metadata::clone(&*parts.controller.current_metadata().await?);
        let rehearsing = host::blocking(move || {
            let _turn = turn;
            let outcomes = steps.into_iter().map(|step| session.try_step(&mut copy, step)).collect();
            Rehearsal { outcomes, tenants: session.summaries(&copy) }
        });
        let mut rehearsal = rehearsing.await;
        let deadline = losses::deadline();
        for outcome in &mut rehearsal.outcomes {
            if let Ok(effect) = outcome
                && let Err(error) = self.consult_leaders(parts, effect, deadline).await
            {
                *outcome = Err(error);
            }
        }
        Ok(rehearsal)
    }

    /// Adds what the metadata cannot tell, because only the partitions' leaders know what they hold.
    async fn consult_leaders(&self, parts: &Parts, effect: &mut Effect, deadline: Instant) -> Result<()> {
        if let Some(check) = effect.value_check.take() {
            self.check_stored_values(parts, check, deadline).await?;
        }
        let Some(before) = &effect.before else { return Ok(()) };
        let Some(after) = &effect.after else {
            effect.losses = vec![self.loss_by_deletion(parts, before.id, deadline).await];
            return Ok(());
        };
        let topic = parts.controller.topic_with_id(before.id);
        if let Some(topic) = &topic {
            self.check_holdings(topic, &before.settings, &after.settings).await?;
        }
        effect.losses = self.losses_by_change(parts, std::mem::take(&mut effect.stakes), deadline).await;
        Ok(())
    }

    fn try_step(&self, copy: &mut Metadata, step: Step) -> Result<Effect> {
        match step {
            Step::Tenant(action) => {
                self.authorize_action(&action)?;
                copy.apply(command_for(action.normalized()?)).map(|()| Effect::default())
            }
            Step::Grant(grants) => {
                let command = self.vet_grants(copy, &grants)?;
                copy.apply(command).map(|()| Effect::default())
            }
            Step::Withdraw(grants) => {
                let command = self.vet_withdrawals(copy, &grants)?;
                copy.apply(command).map(|()| Effect::default())
            }
            Step::Processor(name, step) => {
                let command = self.vet_processor(copy, ProcessorName::parse(&name, self.home())?, step)?;
                copy.apply(command).map(|()| Effect::default())
            }
            Step::Topic(name, step) => {
                let name = self.parse(&name)?;
                self.permit().change_topic(&name)?;
                let before = copy.topics.get(&name).map(Outline::of);
                let effect = self.try_on_topic(copy, &name, step)?;
                Ok(Effect { before, after: copy.topics.get(&name).map(Outline::of), ..effect })
            }
        }
    }

    /// Returns what the leaders must be asked about: the limits that the step tightens, or the values that must fit it.
    fn try_on_topic(&self, copy: &mut Metadata, name: &TopicName, step: TopicStep) -> Result<Effect> {
        let live = copy.nodes.keys().copied().collect();
        let entropy = Entropy { topic: TopicId::from_random(host::random()), first_log: host::random(), live };
        let mut effect = Effect::default();
        match step {
            TopicStep::Create(spec) => {
                let created = copy.created(name.clone(), spec.normalized()?, &entropy)?;
                copy.put_topic(self.affordable(created, &Settings::default())?);
            }
            TopicStep::Alter(change) => {
                let (before, change) = (copy.topic(name)?, change.normalized()?);
                let altered = copy.altered(Topic::clone(before), change.clone(), &entropy)?;
                let altered = self.affordable(altered, &before.settings)?;
                effect.stakes = Stake::all(copy, &altered, &change);
                copy.put_topic(altered);
            }
            TopicStep::Shrink(partitions) => shrink(copy, name, partitions, entropy.topic)?,
            TopicStep::SetModel(model) => {
                let vetted = vet_model(copy, copy.topic(name)?, model)?;
                if let Some((change, check)) = vetted {
                    copy.apply(Command::Model(change))?;
                    effect.value_check = check;
                }
            }
            TopicStep::Delete => {
                let id = copy.topic(name)?.id;
                copy.apply(Command::DeleteTopic { name: name.clone(), id })?;
            }
        }
        Ok(effect)
    }
}

fn shrink(copy: &mut Metadata, name: &TopicName, partitions: u32, retired: TopicId) -> Result<()> {
    let id = copy.topic(name)?.id;
    let command = |step| Command::Shrink { name: name.clone(), id, step };
    let terms = Terms { partitions, deadline_ms: 0, force: true };
    copy.apply(command(ShrinkStep::Request { id: host::random(), terms }))?;
    let attempt = copy.topic(name)?.shape.version;
    copy.apply(command(ShrinkStep::Retire { attempt, laggards: Vec::new(), ends: Vec::new(), retired }))
}
