//! Making a set, which `scripts/make-format` does with a release's binary.

use std::{env, path::PathBuf};

use super::{contents, nodes::Nodes, set::Set, shown::Shown};
use crate::harness::{Cluster, eventually};

#[tokio::test]
#[ignore = "scripts/make-format runs it"]
async fn make_a_set() {
    let parent = PathBuf::from(env::var_os("FORMATS_FOLDER").expect("FORMATS_FOLDER names the folder for the set"));
    let mut nodes = Nodes::of(Cluster::plan(3).logging("info,openraft=off,flotilla_replication=debug")).await;
    nodes.restart().await;
    let mut members = contents::write_early(&mut nodes).await;

    // The first round covers the early writes. The second is of one log alone, so it is over once it is seen.
    wait_for_a_checkpoint(&nodes, "first").await;
    wait_for_a_checkpoint(&nodes, "second").await;
    let before = checkpoints(&nodes);
    contents::write_late(&nodes, &mut members).await;
    nodes.cluster.kill_all();
    assert_eq!(checkpoints(&nodes), before, "a checkpoint took in late writes: try again when the machine is idle");
    contents::assert_stored_as_intended(&nodes);
    let set = Set::pack(&nodes, &parent).await;

    // There was no time for questions before the kill, so the same release answers them from a copy of the folders.
    let mut copy = Nodes::plan().await;
    set.unpack(&copy).await;
    copy.restart().await;
    let shown = Shown::ask(&copy, contents::questions(&copy).await).await;
    contents::assert_shown_as_intended(&shown);
    set.record(&shown);
    drop(copy);

    super::check(&set).await;
}

/// Changes the metadata, and waits until every node has written a checkpoint. The next one is then 2 s away.
async fn wait_for_a_checkpoint(nodes: &Nodes, round: &str) {
    let before = checkpoints(nodes);
    nodes.admin(&format!("topic alter events --description {round}")).await;
    let is_done = async || checkpoints(nodes).into_iter().zip(before).all(|(now, before)| now > before);
    eventually("every node logs a checkpoint", is_done).await;
}

/// How many checkpoints each node has logged.
fn checkpoints(nodes: &Nodes) -> [usize; 3] {
    [1, 2, 3].map(|id| nodes.cluster.log(id).matches(": checkpoint ").count())
}
