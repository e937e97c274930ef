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

use self::{nodes::Nodes, set::Set};

#[tokio::test]
async fn the_data_of_every_released_format_opens_and_takes_more_writes() {
    let sets = Set::released();
    assert!(!sets.is_empty(), "tests/formats has no set");
    for set in sets {
        check(&set).await;
    }
}

async fn check(set: &Set) {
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

    // UPGRADE: run `cluster upgrade --yes` here, restart the nodes, and call `written.assert_still_shown` again.
}
