//! What the requests that change topics have in common.

use std::{collections::HashMap, hash::Hash, time::Duration};

use flotilla_base::limits::MAX_TOPICS;
use flotilla_broker::{Consent, Session};
use flotilla_host as host;
use flotilla_metadata::TopicChange;
use futures::{StreamExt, stream};
use kafka_protocol::ResponseError;
use tokio::time;

use crate::refusal::Refusal;

/// How many changes of one request are under way at a time. Nodes make topics far faster together than one by one.
const CONCURRENCY: usize = 128;

/// Makes each change, and returns one outcome for each subject. As in Kafka, a subject that is named twice is refused.
pub async fn change_each<S: Clone + Eq + Hash, C, T, F: Future<Output = Result<T, Refusal>>>(
    changes: Vec<(S, C)>,
    patience: Duration,
    make: impl Fn(S, C) -> F,
) -> Vec<(S, Result<T, Refusal>)> {
    let (deadline, is_too_long) = (host::now() + patience, changes.len() > MAX_TOPICS);
    let mut mentions = HashMap::<S, usize>::new();
    changes.iter().for_each(|(subject, _)| *mentions.entry(subject.clone()).or_default() += 1);
    let checked = changes.into_iter().filter_map(|(subject, change)| {
        let change = match mentions.remove(&subject)? {
            _ if is_too_long => Err(invalid("the request names more topics than a cluster can have")),
            1 => Ok(change),
            _ => Err(invalid("the request names this more than once")),
        };
        Some((subject, change))
    });
    let (checked, make): (Vec<_>, _) = (checked.collect(), &make);
    let attempt = |(subject, change): (S, Result<C, Refusal>)| async move {
        let outcome = match change {
            Ok(_) if host::now() >= deadline => Err(ResponseError::RequestTimedOut.into()),
            Ok(change) => {
                time::timeout_at(deadline, make(subject.clone(), change)).await.unwrap_or_else(|_| Err(late()))
            }
            Err(refusal) => Err(refusal),
        };
        (subject, outcome)
    };
    stream::iter(checked).map(attempt).buffered(CONCURRENCY).collect().await
}

pub async fn alter(session: &Session, name: &str, change: TopicChange, validate_only: bool) -> Result<(), Refusal> {
    // AlterConfigs resets whatever it leaves out, and its caller may not know that those settings exist.
    let consent = if change.reset_all { Consent::Withheld } else { Consent::Unavailable };
    let outcome = if validate_only {
        session.check_change(name, &change, consent).await.map(drop)
    } else {
        session.alter_topic(name, change, consent).await.map(drop)
    };
    outcome.map_err(Refusal::of_admin)
}

pub fn invalid(message: &'static str) -> Refusal {
    Refusal::new(ResponseError::InvalidRequest, message)
}

fn late() -> Refusal {
    Refusal::new(ResponseError::RequestTimedOut, "the request's time ran out, and the change may yet be made")
}
