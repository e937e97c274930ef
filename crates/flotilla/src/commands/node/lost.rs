//! What `flotilla node remove --lost` would cost.

use std::fmt;

use anyhow::Result;
use flotilla_client::{Client, Reason};
use flotilla_proto::v1::StrandedLog;

use crate::ui::output::{Table, comma_list};

/// How a log of consumer groups is named where a partition has its topic.
pub const GROUPS: &str = "(groups)";

/// The logs that would have no majority, or `None` if the node cannot say.
pub struct Preview(Option<Vec<StrandedLog>>);

impl Preview {
    pub async fn fetch(client: &Client, nodes: &[u32]) -> Result<Self> {
        match client.preview_declare_lost(nodes).await {
            // A node of release 0.1 does not know the call, and a recovery must be possible in the middle of an upgrade.
            Err(error) if error.reason() == Some(Reason::Unspecified) => Ok(Self(None)),
            logs => Ok(Self(Some(logs?))),
        }
    }

    /// Whether no replica is left of the log of consumer groups that has this number.
    pub fn empties_groups(&self, number: u32) -> bool {
        self.0.iter().flatten().any(|log| log.topic.is_empty() && log.partition == number && log.survivors.is_empty())
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let logs = match &self.0 {
            None => {
                return f
                    .write_str("The node cannot list them, but a partition with no other replica will be emptied.");
            }
            Some(logs) if logs.is_empty() => return f.write_str("No partition loses its majority."),
            Some(logs) => logs,
        };
        let mut table = Table::new(["TOPIC", "PARTITION", "OUTCOME"]);
        for StrandedLog { topic, partition, survivors } in logs {
            let outcome = match (survivors.is_empty(), topic.is_empty()) {
                (true, true) => "will be EMPTIED: its groups lose their positions".to_owned(),
                (true, false) => "will be EMPTIED: no replica is left".to_owned(),
                (false, _) => format!("keeps what its survivors have, on node {}", comma_list(survivors)),
            };
            table.row([&if topic.is_empty() { GROUPS } else { topic.as_str() }, partition, &outcome]);
        }
        writeln!(f, "These partitions lose their majority:\n\n{table}")
    }
}
