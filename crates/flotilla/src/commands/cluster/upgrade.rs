//! `flotilla cluster upgrade`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use flotilla_client::Client;
use flotilla_proto::v1::DescribeClusterResponse;

use crate::ui::output::{self, ask, can_ask};

/// The first feature level whose nodes keep their logs in segments.
const SEGMENTS_LEVEL: u32 = 2;

#[derive(Args)]
pub struct Upgrade {
    /// Do not ask. After an upgrade, no node can go back to the earlier release
    #[arg(long, short)]
    yes: bool,
}

impl Upgrade {
    pub async fn run(self, client: &Client) -> Result<()> {
        refuse_first_release(&client.describe_cluster().await?)?;
        let preview = client.preview_upgrade().await?;
        let (from, to) = (preview.previous_level, preview.feature_level);
        if from == to {
            return output::print(format_args!("The cluster is at feature level {to} already"));
        }
        if !self.yes {
            let consequence = "no node can go back to the earlier release afterwards";
            ensure!(can_ask(), "raising the feature level from {from} to {to} needs --yes, because {consequence}");
            if !ask(&format!("Raise the feature level from {from} to {to}, though {consequence}?"))? {
                bail!("nothing was changed");
            }
        }
        output::print(format_args!("Raised the feature level to {}", client.upgrade_cluster().await?.feature_level))?;
        if from < SEGMENTS_LEVEL {
            output::note(
                "Each node now moves its records to the new storage format, in the background and while it serves. \
                 `flotilla cluster status` shows what is left.",
            );
        }
        Ok(())
    }
}

/// A node of release 0.1 does not know the call that upgrades, and so cannot say what is wrong if that call reaches it.
fn refuse_first_release(cluster: &DescribeClusterResponse) -> Result<()> {
    // A node that has just started shows its earlier version until it has registered.
    let may_be_old = cluster.nodes.iter().filter(|node| node.newest_feature_level() < 2);
    let old = may_be_old.filter(|node| node.version.starts_with("0.1."));
    let old: Vec<_> =
        old.map(|node| format!("node {} runs release {}, so upgrade it", node.id, node.version)).collect();
    let is_raised = cluster.feature_level.is_some_and(|level| level > 1);
    ensure!(is_raised || old.is_empty(), "the feature level cannot be raised: {}", old.join("; "));
    Ok(())
}
