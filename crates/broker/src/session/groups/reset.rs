//! Moving the positions of a group that has no members.

use flotilla_base::{ErrorKind, GroupName, LogId, Offset, Result};
use flotilla_groups::{Commit, Committer, requests::CommitOffsets};
use flotilla_metadata::access::Resource;
use flotilla_partition::{Extent, Located, Partition, Position};

use crate::Session;

/// How far the caller's clock may be ahead of this node's, when it asks for the present time.
const CLOCK_SKEW_MS: i64 = 60_000;

/// What a reset does to one partition.
#[derive(Debug, Clone)]
pub struct Reset {
    pub partition: Partition,
    pub previous: Option<Offset>,
    pub offset: Offset,
}

impl Session {
    /// It makes the group if need be. If the position lies beyond the end of any partition, it moves none.
    pub async fn reset_group(
        &self,
        group: &GroupName,
        partitions: Vec<Partition>,
        to: Position,
        dry_run: bool,
    ) -> Result<Vec<Reset>> {
        partitions.iter().try_for_each(|partition| self.permit().consume(&partition.topic().name).map(drop))?;
        // Committing nothing finds out whether the group has members.
        self.commit_from_outside(group, Vec::new()).await?;
        let positions = self.patiently(|| self.committed_offsets(group)).await?;
        let located =
            self.locate_all(partitions, |_| if let Position::Offset(_) = to { Position::Latest } else { to }).await?;
        let mut resets = Vec::new();
        for (partition, located) in located {
            let previous = positions.get(&partition.log().id).map(|progress| progress.commit.offset);
            resets.push(Reset { previous, offset: destination(&partition, to, &located, self.now_ms())?, partition });
        }
        if !dry_run {
            let commits = resets.iter().map(|it| (it.partition.log().id, Some(it.offset.into()))).collect();
            let what = format!("reset {} to {to:?}", Resource::Group(group));
            self.audited(what, self.commit_from_outside(group, commits)).await?;
        }
        Ok(resets)
    }

    async fn commit_from_outside(&self, group: &GroupName, commits: Vec<(LogId, Option<Commit>)>) -> Result<()> {
        let request = CommitOffsets { by: Committer::Outsider, commits };
        let outcomes: Vec<Result<()>> = self.patiently(|| self.ask(group, request.clone())).await?;
        outcomes.into_iter().collect()
    }
}

/// A position beyond the end is a slip, such as a timestamp that was given as an offset. To take it for the end would
/// skip all that the group has yet to read. One before the start skips nothing.
fn destination(partition: &Partition, to: Position, located: &Located, now_ms: i64) -> Result<Offset> {
    let Extent { log_start_offset: start, high_watermark: end, .. } = located.extent;
    match to {
        Position::Offset(offset) if offset > end => Err(ErrorKind::OffsetOutOfRange { start, end }.with(format!(
            "offset {offset} is beyond the end of {partition}, which is {end}. To skip every record, ask for the latest; \
             for a time, give a date; and to move only some partitions, name them"
        ))),
        Position::Offset(offset) => Ok(offset.max(start)),
        Position::Time(time_ms) if located.timestamp_ms.is_none() && time_ms > now_ms + CLOCK_SKEW_MS => {
            Err(ErrorKind::InvalidRequest.with(format!(
                "the time is in the future, and later than every record of {partition}. To skip them all, ask for the latest"
            )))
        }
        _ => Ok(located.offset),
    }
}
