//! Showing what a change to a topic would delete, and asking for consent. The node works the losses out.

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_client::{Client, Error, Reason};
use flotilla_proto::v1::{AlterTopicRequest, Loss, Step, StepOutcome, Topic, step::Action};

use crate::ui::{
    exit::Usage,
    output::{ask, can_ask, count, note},
    progress::Progress,
};

/// Makes a change once its losses are accepted.
///
/// A terminal is asked about every loss that takes stored records. Elsewhere a limit that the request states is consent
/// enough, and a side effect needs `--yes`.
pub async fn alter(client: &Client, mut request: AlterTopicRequest, yes: bool) -> Result<Topic> {
    let mut losses = Vec::new();
    if !request.set.is_empty() || !request.reset.is_empty() {
        losses = preview(client, Action::AlterTopic(request.clone())).await?;
        losses.retain(|loss| loss.needs_consent || loss.records != Some(0));
    }
    let (name, needs_consent) = (&request.name, losses.iter().any(|loss| loss.needs_consent));
    let list = String::from_iter(losses.iter().map(|loss| format!("\n  {}", loss.description)));
    match (losses.is_empty(), yes, can_ask()) {
        (true, ..) => {}
        (false, false, true) => confirm(&format!("Topic {name} would lose records:{list}\nGo ahead?"))?,
        (false, false, false) if needs_consent => bail!(Usage(anyhow!(
            "topic {name} was not changed: there is no terminal to ask on, so add --yes to accept this:{list}"
        ))),
        _ => note(format_args!("warning: topic {name} loses records:{list}")),
    }
    request.accept_loss = yes || needs_consent;
    Ok(Progress::during("Changing the topic", client.alter_topic(request)).await?)
}

/// Deletes a topic, and names on standard error each retired topic that went with it and held records.
pub async fn delete(client: &Client, name: &str) -> Result<()> {
    // Whatever refuses the description refuses the deletion too, in the right words.
    let retired = client.describe_topic(name).await.map(|topic| topic.retired_topics).unwrap_or_default();
    Progress::during("Deleting the topic", client.delete_topic(name)).await?;
    for retired in retired {
        // At feature level 1 they stay.
        if client.describe_topic(&retired).await.is_err_and(|error| error.reason() == Some(Reason::UnknownTopic)) {
            note(format_args!("Deleted topic {retired}, which was retired from {name}."));
        }
    }
    Ok(())
}

/// What goes with a topic, from the preview of its deletion, such as `5 records (counting those in t.retired-1)`.
pub fn contents(losses: &[Loss]) -> String {
    let Loss { records, retired_topics, .. } = losses.first().cloned().unwrap_or_default();
    let records = records.map_or("records".to_owned(), |records| count(records, "record"));
    if retired_topics.is_empty() {
        records
    } else {
        format!("{records} (counting those in {})", retired_topics.join(", "))
    }
}

/// What a change would delete. It fails if the cluster would refuse the change.
pub async fn preview(client: &Client, action: Action) -> Result<Vec<Loss>> {
    let rehearsing = client.rehearse(vec![Step { action: Some(action) }]);
    let outcome = Progress::during("Looking at what would be deleted", rehearsing).await?.outcomes.pop();
    match outcome.context("the node's answer lacks the outcome")? {
        StepOutcome { refusal: Some(refusal), .. } => Err(Error::from(refusal).into()),
        outcome => Ok(of_outcome(&outcome)),
    }
}

/// A node of release 0.1 gives only the causes, so each of those needs consent.
pub fn of_outcome(outcome: &StepOutcome) -> Vec<Loss> {
    let uncounted = |cause: &String| Loss { description: cause.clone(), needs_consent: true, ..Loss::default() };
    if outcome.counted_losses.is_empty() {
        outcome.losses.iter().map(uncounted).collect()
    } else {
        outcome.counted_losses.clone()
    }
}

/// Fails unless the answer is yes.
pub fn confirm(question: &str) -> Result<()> {
    ensure!(ask(question).context("cannot ask on the terminal; add --yes")?, "nothing was changed");
    Ok(())
}
