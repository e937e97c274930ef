//! Data folders that a release wrote still open, show what they showed, and take more writes.
//!
//! Each folder in `tests/formats` is one **set**: the data of three nodes that were ended by `kill -9`, and what their
//! release showed of it. `tests/formats/README.md` says what a set holds.

mod contents;
mod kafka;
mod making;
mod nodes;
mod set;
mod shown;

use flotilla_base::FeatureLevel;

use self::{nodes::Nodes, set::Set, shown::Shown};
use crate::{disks::usage::wait_until_migrated, harness::Cluster};

/// Starts three planned nodes on the folders of release 0.1.0. That gives a cluster at feature level 1.
pub async fn first_release(cluster: Cluster) -> Cluster {
    Set::released()[0].unpack_data(&cluster).await;
    cluster.launch().await
}

#[tokio::test]
async fn the_data_of_every_released_format_opens_and_takes_more_writes() {
    let sets = Set::released();
    assert!(!sets.is_empty(), "tests/formats has no set");
    for set in sets {
        let (mut nodes, written) = check(&set).await;

        nodes.admin("cluster upgrade --yes").await;
        for id in nodes.cluster.ids() {
            wait_until_migrated(&nodes.cluster, id).await;
        }
        written.assert_still_shown(&nodes, "after the data migrated").await;
        nodes.restart().await;
        written.assert_still_shown(&nodes, "after the feature level was raised").await;
        assert_eq!(nodes.formats(), [FeatureLevel::NEWEST.0; 3]);
    }
}

/// Opens a set and writes on. Returns its running nodes, and what they then show.
async fn check(set: &Set) -> (Nodes, Shown) {
    let recorded = set.shown();
    // The test harness prints this only with a failure.
    eprintln!(
        "Opening the data folders of format {}, which {} wrote. If this fails, an upgrade would break a user's data. \
         Make the code read the old bytes, and leave the files in tests/formats as they are.",
        set.format, recorded.release
    );
    let mut nodes = Nodes::plan().await;
    set.unpack(&nodes).await;
    nodes.restart().await;
    recorded.assert_still_shown(&nodes, "after opening the folders").await;

    let written = contents::write_on(&nodes, &recorded).await;
    nodes.restart().await;
    written.assert_still_shown(&nodes, "after more writes and a restart").await;
    assert_eq!(nodes.formats(), [set.format; 3], "a FORMAT file changed, though nobody asked for an upgrade");
    (nodes, written)
}
