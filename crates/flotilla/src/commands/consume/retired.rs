//! Telling a reader of the records that a shrink has moved out of its topic.

use flotilla_client::Client;

use crate::ui::output::note;

/// The read has begun and reports its own failures, so a topic that cannot be described is passed over here.
pub async fn mention(client: &Client, topic: &str) {
    let Ok(topic) = client.describe_topic(topic).await else { return };
    for retired in &topic.retired_topics {
        note(format_args!(
            "warning: topic {} was shrunk, and this does not read the removed partitions. Their records are in topic \
             {retired}",
            topic.name
        ));
    }
}
