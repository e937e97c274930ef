//! Reads everything back from the disk, so that damage is found while other replicas can still mend it.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use flotilla_base::LogId;
use flotilla_host as host;
use prost::Message;

use crate::{
    Error, Log, Result,
    engine::Pace,
    keys,
    logs::Logs,
    segment::{Segment, State},
    writer::Write,
};

const BYTES_PER_SECOND: u64 = 8 << 20;
/// A pass reads faster if it would otherwise take longer than this.
const MAX_PASS_SECONDS: u64 = 7 * INTERVAL_SECONDS;
/// From the beginning of one pass to that of the next.
const INTERVAL_SECONDS: u64 = 24 * 60 * 60;
const CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// What a scrub has found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scrub {
    pub segments: u64,
    pub bytes: u64,
    /// The log of each damaged segment, and what is wrong with it.
    pub damaged: Vec<(LogId, String)>,
}

/// Times are in seconds since 1970, and 0 for never.
#[derive(Clone, PartialEq, Message)]
struct Progress {
    #[prost(uint64, tag = "1")]
    began: u64,
    /// The id of the next segment, while a pass is under way.
    #[prost(uint64, optional, tag = "2")]
    next: Option<u64>,
    #[prost(uint64, tag = "3")]
    finished: u64,
}

impl Progress {
    fn load(logs: &Logs) -> Result<Self> {
        Ok(logs.shared.engine.get(keys::SCRUB)?.and_then(|stored| Self::decode(stored).ok()).unwrap_or_default())
    }

    fn saving(&self) -> Write {
        let mut write = Write::default();
        write.put_metadata(keys::SCRUB.into(), self.encode_to_vec().into());
        write
    }
}

pub fn last_finished(logs: &Logs) -> Option<SystemTime> {
    let seconds = Progress::load(logs).ok()?.finished;
    (seconds > 0).then(|| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
}

/// Makes a paced pass each day.
pub fn run(logs: &Logs) -> Result<()> {
    loop {
        logs.shared.report(pass_if_due(logs, &mut |rest| logs.shared.stopping.sleep(rest)));
        logs.shared.stopping.sleep(CHECK_INTERVAL)?;
    }
}

/// Begins a pass, or goes on with one that was interrupted. It calls `rest` to keep to its rate.
pub fn pass_if_due(logs: &Logs, rest: &mut dyn FnMut(Duration) -> Result<()>) -> Result<()> {
    let mut progress = match Progress::load(logs)? {
        unfinished @ Progress { next: Some(_), .. } => unfinished,
        last if now().abs_diff(last.began) < INTERVAL_SECONDS => return Ok(()),
        last => Progress { began: now(), next: Some(0), ..last },
    };
    let (shared, mut segments) = (&logs.shared, segments(logs));
    let rate = BYTES_PER_SECOND.max(segments.iter().map(|(_, it)| it.bytes).sum::<u64>() / MAX_PASS_SECONDS);
    let mut pace = |bytes| {
        shared.counters.scrubbed_bytes.fetch_add(bytes, Relaxed);
        rest(Duration::from_secs_f64(bytes as f64 / rate as f64))
    };
    segments.retain(|(_, segment)| Some(segment.id) >= progress.next);
    for (log, segment) in segments {
        check(&log, &segment, &mut pace)?;
        progress.next = Some(segment.id + 1);
        shared.writer.submit(progress.saving());
    }
    // Damage to the tail stops the node. Were the pass to resume here, it would stop the node at every start.
    progress.next = None;
    shared.writer.flush(progress.saving()).wait()?;
    shared.engine.verify(None, &mut pace)?;
    shared.writer.submit(Progress { finished: now(), ..progress }.saving());
    Ok(())
}

/// Checks everything, at full speed. Damage outside the segments is an error.
pub fn all_now(logs: &Logs) -> Result<Scrub> {
    let (shared, began, mut scrub, mut bytes) = (&logs.shared, now(), Scrub::default(), 0);
    let mut count = |read_bytes| {
        bytes += read_bytes;
        shared.counters.scrubbed_bytes.fetch_add(read_bytes, Relaxed);
        shared.stopping.check()
    };
    for (log, segment) in segments(logs) {
        scrub.damaged.extend(check(&log, &segment, &mut count)?.map(|cause| (log.id(), cause)));
        scrub.segments += 1;
    }
    shared.engine.verify(None, &mut count).inspect_err(|cause| shared.note_failure(cause))?;
    shared.writer.flush(Progress { began, next: None, finished: now() }.saving()).wait()?;
    Ok(Scrub { bytes, ..scrub })
}

/// The segments that have a file, oldest first.
fn segments(logs: &Logs) -> Vec<(Arc<Log>, Segment)> {
    let mut all = Vec::new();
    for log in logs.all() {
        let mut places = log.site.places.lock();
        let with_files = places.segments().filter(|it| it.state != State::Format1 && it.bytes > 0);
        all.extend(with_files.map(|segment| (log.clone(), segment.clone())));
    }
    all.sort_by_key(|(_, segment)| segment.id);
    all
}

/// Returns what is wrong with a segment, unless it has been dropped meanwhile. One that is found sound no longer counts
/// as damaged: its file may have been restored, or the disk may have recovered.
fn check(log: &Log, listed: &Segment, pace: Pace) -> Result<Option<String>> {
    let site = &log.site;
    let look_up = || site.find(listed.content, |it| it.id == listed.id);
    while let Some(segment) = look_up() {
        return match site.shared.engine.verify(Some((segment.id, segment.bytes)), pace) {
            Ok(()) if segment.damage.is_some() => site.set_damage(segment.id, None).wait().map(|()| None),
            Ok(()) => Ok(None),
            // It may have grown and been sealed since it was looked up.
            Err(_) if look_up().is_none_or(|now| now.bytes != segment.bytes) => continue,
            Err(cause) => match site.blame(Some(segment.id), cause) {
                Error::Damaged(cause) => log.flush().wait().map(|()| Some(cause)),
                other => Err(other),
            },
        };
    }
    Ok(None)
}

fn now() -> u64 {
    host::now_ms() as u64 / 1000
}
