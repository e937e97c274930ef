//! Marking a segment as damaged. The mark is in the catalog, and stays until the segment is mended or found sound.

use std::{collections::BTreeSet, sync::Arc};

use super::{Places, Site};
use crate::{Error, Flush, chores::Chore, engine::SegmentId, writer::Write};

impl Site {
    /// Deals with a failed read from a place that the log still uses, and returns the error for the reader.
    /// Damage outside every segment stops the node.
    pub fn blame(self: &Arc<Self>, segment: Option<SegmentId>, cause: Error) -> Error {
        self.blame_with(segment, cause, |id, damage| drop(self.set_damage(id, Some(damage))))
    }

    /// The same, for a job of the lane.
    pub fn blame_in_lane(&self, segment: Option<SegmentId>, cause: Error) -> Error {
        let mark = |id, damage| self.apply(Write::prompt(), |places, write| self.mark(places, id, Some(damage), write));
        self.blame_with(segment, cause, mark)
    }

    fn blame_with(&self, segment: Option<SegmentId>, cause: Error, mark: impl FnOnce(SegmentId, String)) -> Error {
        match segment {
            Some(id) if cause.is_damage() => {
                mark(id, cause.cause());
                Error::Damaged(cause.cause())
            }
            _ => {
                self.shared.note_failure(&cause);
                cause
            }
        }
    }

    /// Does nothing if the log no longer has the segment.
    pub fn set_damage(self: &Arc<Self>, id: SegmentId, damage: Option<String>) -> Flush {
        self.change(move |site, places, write| site.mark(places, id, damage, write))
    }

    fn mark(&self, places: &mut Places, id: SegmentId, damage: Option<String>, write: &mut Write) {
        let Some(segment) = places.segments().find(|it| it.id == id && it.damage.is_some() != damage.is_some()) else {
            return;
        };
        match &damage {
            Some(cause) => tracing::error!(log = %self.log, %cause, "a segment is damaged"),
            None => write.then_do(Chore::Seal(self.log, id)),
        }
        segment.damage = damage;
        segment.close(write);
        self.announce_damage(places);
    }

    /// Brings the node's set of damaged logs up to date.
    pub fn announce_damage(&self, places: &mut Places) {
        let is_damaged = places.segments().any(|segment| segment.damage.is_some());
        places.is_damaged = is_damaged;
        let update = |logs: &mut BTreeSet<_>| match is_damaged {
            true => logs.insert(self.log),
            false => logs.remove(&self.log),
        };
        self.shared.damaged.send_if_modified(update);
    }
}
