//! What a topic asks of each record, checked before the record is sent.
//!
//! The cluster checks the same, but it refuses a whole batch for one record, and by then later lines are on their way
//! to other partitions. Checking here lets `produce` stop exactly at the bad line.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flotilla_base::{
    Settings,
    settings::{CLEANUP_POLICY, TIMESTAMP_AFTER_MAX_MS, TIMESTAMP_BEFORE_MAX_MS, TIMESTAMP_TYPE},
};
use flotilla_client::{Client, Message};
use flotilla_host::now_ms;

use crate::{
    commands::schema::{self, Model},
    ui::moment,
};

/// How long `--encode` goes on with a data model before it looks for a new version.
const MODEL_LIFETIME: Duration = Duration::from_secs(5);
/// The rules that are known stay in use if the cluster does not answer within this time.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);
/// Kafka's mark for a record without a time.
const NO_TIMESTAMP: i64 = -1;

pub struct Rules {
    client: Client,
    topic: String,
    /// Whether values are given as JSON, for the model to encode.
    encodes: bool,
    settings: Settings,
    model: Option<Model>,
    fetched: Instant,
}

/// The parts of a record that the rules are about.
pub struct Subject {
    has_key: bool,
    timestamp_ms: Option<i64>,
    value: Option<Bytes>,
}

impl Subject {
    pub fn of(message: &Message) -> Self {
        Self { has_key: message.key.is_some(), timestamp_ms: message.timestamp_ms, value: message.value.clone() }
    }
}

impl Rules {
    pub async fn fetch(client: &Client, topic: &str, encodes: bool) -> Result<Self> {
        let (described, model) = tokio::join!(client.describe_topic(topic), schema::in_force(client, topic));
        let wanted = [CLEANUP_POLICY, TIMESTAMP_TYPE, TIMESTAMP_BEFORE_MAX_MS, TIMESTAMP_AFTER_MAX_MS];
        let mut settings = Settings::default();
        for setting in described?.settings.iter().filter(|it| wanted.iter().any(|wanted| wanted.name == it.name)) {
            settings.set(&setting.name, &setting.value)?;
        }
        // A model that this program cannot compile is left to the cluster to enforce.
        let model = if encodes { Some(model?) } else { model.ok() };
        let (client, topic) = (client.with_timeout(REFRESH_TIMEOUT), topic.to_owned());
        Ok(Self { client, topic, encodes, settings, model, fetched: Instant::now() })
    }

    pub async fn refresh(&mut self) {
        match Self::fetch(&self.client, &self.topic, self.encodes).await {
            Ok(latest) => *self = latest,
            Err(_) => self.fetched = Instant::now(),
        }
    }

    /// Whether each value must be given as JSON, which a blank line never is.
    pub fn wants_json(&self) -> bool {
        self.encodes || self.model.as_ref().is_some_and(|model| model.schema.is_json())
    }

    /// Returns the value to send, or why the topic would refuse the record.
    pub async fn admit(&mut self, subject: &Subject) -> Result<Option<Bytes>> {
        if self.encodes && self.fetched.elapsed() > MODEL_LIFETIME {
            self.refresh().await;
        }
        if let Ok(value) = self.prepare(subject) {
            return Ok(value);
        }
        // The topic may have been altered since its rules were fetched.
        self.refresh().await;
        self.prepare(subject)
    }

    /// Checks a record whose value is as it is stored.
    pub fn check(&self, subject: &Subject) -> Result<()> {
        self.check_settings(subject)?;
        match (&self.model, &subject.value) {
            (Some(model), Some(value)) => model.schema.check(value).with_context(|| unfit(model)),
            _ => Ok(()),
        }
    }

    fn prepare(&self, subject: &Subject) -> Result<Option<Bytes>> {
        match (&self.model, &subject.value) {
            (Some(model), Some(json)) if self.encodes => {
                self.check_settings(subject)?;
                Ok(Some(model.schema.encode(json).with_context(|| unfit(model))?.into_owned().into()))
            }
            _ => self.check(subject).map(|()| subject.value.clone()),
        }
    }

    fn check_settings(&self, subject: &Subject) -> Result<()> {
        let Self { topic, settings, .. } = self;
        ensure!(
            subject.has_key || !settings.is_compacted(),
            "it has no key, and topic {topic} needs one: its cleanup.policy has compact"
        );
        if let Some(time_ms) = subject.timestamp_ms.filter(|time_ms| *time_ms != NO_TIMESTAMP) {
            let accepted = settings.accepted_timestamps(now_ms());
            let limit = if time_ms < *accepted.start() { TIMESTAMP_BEFORE_MAX_MS } else { TIMESTAMP_AFTER_MAX_MS };
            ensure!(
                accepted.contains(&time_ms) || settings.uses_append_time(),
                "its timestamp, {}, is further from now than {} of topic {topic} allows",
                moment::format_ms(time_ms),
                limit.name
            );
        }
        Ok(())
    }
}

fn unfit(model: &Model) -> String {
    format!("the value does not fit the topic's data model (version {})", model.version)
}
