//! `flotilla recover`.

use std::{fmt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use flotilla_base::{Home, NodeId, limits::COORDINATORS};
use flotilla_broker::{Broker, OfflineRecovery, SurvivingPartition};
use flotilla_server::Tuning;
use flotilla_tls::NodeTls;

use crate::ui::{
    moment,
    output::{self, Table, ask, comma_list, count, known, or_dash},
};

#[derive(Args)]
#[command(
    after_help = "Stop the node first. If the cluster still has a controller, use `flotilla node remove --lost`."
)]
pub struct Recover {
    /// The data folder of a node that survived
    #[arg(long, value_name = "DIR", env = "FLOTILLA_DATA_DIR")]
    data_dir: PathBuf,

    /// The nodes that are gone for good [default: the controller's other voters]
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    lost: Vec<NodeId>,

    /// The node's certificates, with which to check that the lost nodes are not running
    #[arg(long, value_name = "DIR", env = "FLOTILLA_TLS_DIR")]
    tls_dir: Option<PathBuf>,

    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Recover {
    pub async fn run(self) -> Result<()> {
        let shown = self.data_dir.display();
        // Claiming would make one.
        ensure!(
            self.data_dir.join("FORMAT").exists(),
            "{shown} is not a data folder; pass the --data-dir of a node that survived"
        );
        let folder = Broker::claim(&self.data_dir, Tuning::default())?;
        let tls = self.tls_dir.as_deref().map(NodeTls::load).transpose()?;
        let offline_recovery = OfflineRecovery::inspect(folder, self.lost.into_iter().collect(), tls.as_ref()).await;
        let offline_recovery = offline_recovery.with_context(|| format!("cannot recover from {shown}"))?;
        let node = offline_recovery.node;
        if offline_recovery.lost.is_empty() {
            return output::print(format_args!("Node {node} has no lost node to go on without. Nothing was changed."));
        }
        output::print(Report(&offline_recovery))?;
        ensure!(self.yes || ask("\nGo on without the lost nodes?")?, "nothing was changed; --yes skips the question");
        offline_recovery.decide().await?;
        output::print(format_args!(
            "\nDone. Start node {node} with its usual flags. Then start the lost nodes on empty folders, with their old \
             flags, and they are refilled."
        ))
    }
}

struct Report<'a>(&'a OfflineRecovery);

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OfflineRecovery { cluster, node, lost, partitions, metadata_is_behind, lost_coordinators, .. } = self.0;
        let survivors: Vec<_> = self.0.survivors().collect();
        let mut summary = Table::without_headings();
        summary.row([&"Cluster", cluster]);
        summary.row([&"This node", node]);
        summary.row([&"Lost nodes", &comma_list(&Vec::from_iter(lost))]);
        summary.row([&"Survivors", &comma_list(&survivors)]);
        writeln!(f, "{summary}\n")?;

        let mut table = Table::new(["TOPIC", "PARTITION", "END-OFFSET", "LAST-WRITE", "ALSO-ON", "STATE"]);
        for partition @ SurvivingPartition { copy, elsewhere, .. } in partitions {
            let (end, time_ms) = (copy.as_ref().map(|it| it.end), copy.as_ref().and_then(|it| it.last_write_ms));
            let (topic, time) = (partition.topic.relative_to(&Home::default()), known(time_ms.map(moment::format_ms)));
            table.row([
                &topic,
                &partition.partition,
                &known(end),
                &time,
                &or_dash(&comma_list(elsewhere)),
                &state(partition),
            ]);
        }
        if !partitions.is_empty() {
            writeln!(f, "{table}\n")?;
        }

        let behind = partitions.iter().filter(|it| it.copy.as_ref().is_some_and(|copy| copy.is_behind)).count() as u64;
        if behind > 0 {
            writeln!(f, "This node is known to have been behind in {}, marked above.", count(behind, "partition"))?;
        }
        let gone = partitions.iter().filter(|it| it.copy.is_none() && it.elsewhere.is_empty()).count() as u64;
        if gone > 0 {
            writeln!(f, "No survivor has a replica of {}, which will start again empty.", count(gone, "partition"))?;
        }
        if *lost_coordinators > 0 {
            writeln!(
                f,
                "No survivor has {lost_coordinators} of the {COORDINATORS} logs of consumer groups, whose groups lose their positions."
            )?;
        }
        if *metadata_is_behind {
            writeln!(f, "This node is known to have missed changes to topics, settings or users.")?;
        }
        if self.0.is_copy {
            writeln!(f, "This folder is a copy. It lacks whatever node {node} stored after the copy was made.")?;
        }
        if survivors.len() > 1 {
            writeln!(
                f,
                "Every survivor must be running. The most complete copy of the metadata and of each partition is kept."
            )?;
        }
        write!(
            f,
            "Writes that were acknowledged while this node was out of sync cannot be here, and a node that was cut off \
             does not know that it was: compare the last write times with the time of the failure. New records take \
             the offsets of any that are missing, and consumer groups are moved back to meet them.\n\
             The lost nodes will be fenced, and can return only with empty folders. Make sure that they are off: two \
             that reach each other and no survivor would carry on as a second cluster."
        )
    }
}

pub fn survivor_state(was_behind: bool) -> &'static str {
    if was_behind { "BEHIND" } else { "in sync when last heard" }
}

fn state(partition: &SurvivingPartition) -> &'static str {
    match &partition.copy {
        Some(copy) => survivor_state(copy.is_behind),
        None if partition.elsewhere.is_empty() => "NO REPLICA LEFT",
        None => "not on this node",
    }
}
