//! The segments that RocksDB does not have yet. A file is opened for each use, so they hold no descriptors.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    ops::Range,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;

use super::{
    Disk,
    frame::{self, Block, SegmentFile},
    hints::Hints,
    table,
};
use crate::{
    Error, Result,
    engine::{Frame, Reach, Recovered, SegmentId, Visitor},
    keys::Series,
};

pub const FOLDER: &str = "open";
/// Says how far the segments that grew last have been synced, which tells a damaged last frame from a torn one.
const HINTS: &str = "SYNCED";
/// A hint is needed only until the catalog has caught up, so segments may share a slot.
const HINT_SLOTS: u64 = 1024;
/// An index that has not been used for this long is read from the file again when it is next needed.
const IDLE: Duration = Duration::from_secs(30);
/// In the order of their keys.
const SERIES: [Series; 3] = [Series::Headers, Series::Payloads, Series::Rows];
const BLOCKS_PER_LOOKUP: usize = 16;

pub struct OpenSegments {
    folder: PathBuf,
    /// Kept open, so that a sync never lacks a descriptor.
    directory: File,
    hints: Hints<5>,
    /// Each with the time of its last use.
    indexes: Mutex<HashMap<SegmentId, (Instant, SharedIndex)>>,
}

type SharedIndex = Arc<Mutex<Index>>;

/// The blocks of each of [`SERIES`] in the first `bytes` of a file.
#[derive(Default)]
struct Index {
    bytes: u64,
    blocks: [Vec<Block>; 3],
}

impl Index {
    /// If it meets damage, it keeps the frames before that.
    fn extend(&mut self, file: &SegmentFile, bytes: u64) -> Result<()> {
        while self.bytes < bytes {
            let (blocks, reach) = file.frame_at(self.bytes)?;
            for (series, known) in SERIES.iter().zip(&mut self.blocks) {
                known.extend(blocks.iter().filter(|block| block.series == *series as u32));
            }
            self.bytes = reach.bytes;
        }
        Ok(())
    }

    /// The first few blocks that may hold this number or a later one.
    fn find(&self, series: Series, number: u64) -> Vec<Block> {
        let Some((_, blocks)) = SERIES.iter().zip(&self.blocks).find(|(it, _)| **it == series) else { return vec![] };
        blocks[blocks.partition_point(|block| block.last < number)..].iter().take(BLOCKS_PER_LOOKUP).copied().collect()
    }
}

impl OpenSegments {
    pub fn new(disk: &Disk) -> Result<Self> {
        let folder = disk.folder.database().join(FOLDER);
        let making = || {
            fs::create_dir_all(&folder)?;
            File::open(disk.folder.database())?.sync_all()?;
            Ok((File::open(&folder)?, Hints::open(&folder.join(HINTS))?))
        };
        let (directory, hints) = making().map_err(|cause| disk.folder.unusable(cause))?;
        Ok(Self { folder, directory, hints, indexes: Mutex::default() })
    }

    /// `None` if there is no such open segment.
    pub fn file(&self, id: SegmentId) -> Result<Option<SegmentFile>> {
        let path = self.path(id);
        match File::options().read(true).write(true).open(&path) {
            Ok(file) => Ok(Some(SegmentFile { id, path, file })),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::of_file_read(&path, &cause)),
        }
    }

    pub fn append(&self, id: SegmentId, reach: Reach, frame: &Frame) -> Result<u64> {
        let file = if reach.bytes == 0 { self.create(id)? } else { self.existing(id)? };
        let bytes = file.write_at(reach.bytes, &frame::encode(id, reach, frame))?;
        if reach.bytes == 0 {
            self.sync_folder()?;
        }
        self.hints.write(id % HINT_SLOTS, [id, bytes, reach.end, reach.rows_end, reach.write]);
        Ok(bytes)
    }

    pub fn scan(&self, file: &SegmentFile, bytes: u64, series: Series, want: Range<u64>, visit: Visitor) -> Result<()> {
        let (index, mut next) = (self.index(file.id), want.start);
        let indexed = index.lock().extend(file, bytes);
        while next < want.end {
            let blocks = index.lock().find(series, next);
            if blocks.is_empty() {
                return indexed;
            }
            for block in blocks {
                let mut wanted = |number, value: &[u8]| number < next || (number < want.end && visit(number, value));
                if next >= want.end || !file.visit(&block, &mut wanted)? {
                    return Ok(());
                }
                next = block.last + 1;
            }
        }
        Ok(())
    }

    /// Each frame is synced before the next is written. So a frame that is not whole was torn by a crash, unless a
    /// hint or a later frame shows that it had been synced.
    pub fn recover(&self, id: SegmentId, known: Reach) -> Result<Recovered> {
        let hint = self.hints.read(id % HINT_SLOTS).filter(|[hinted, ..]| *hinted == id);
        let hint = hint.map(|[_, bytes, end, rows_end, write]| Reach { bytes, end, rows_end, write });
        let furthest = |others: [Option<Reach>; 2]| {
            others.into_iter().flatten().fold(known, |best, other| if other.bytes > best.bytes { other } else { best })
        };
        let Some(file) = self.file(id)? else {
            let reach = furthest([hint, None]);
            return Ok(Recovered { reach, damage: (reach.bytes > 0).then(|| self.missing(id)) });
        };
        let (length, mut reach, mut fault) = (file.length()?, known, file.cut_short());
        while reach.bytes < length {
            match file.whole_frame_at(reach.bytes) {
                Ok(next) => reach = next,
                Err(damage @ Error::Corrupt(_)) => {
                    fault = damage;
                    break;
                }
                Err(other) => return Err(other),
            }
        }
        let synced = furthest([hint, file.last_frame_after(reach.bytes)?]);
        if synced.bytes > reach.bytes.min(length) {
            return Ok(Recovered { reach: synced, damage: Some(fault.cause()) });
        }
        if length > known.bytes {
            // After a crash of the process alone, the last frame may be only in the page cache.
            file.write_at(reach.bytes, &[])?;
            self.sync_folder()?;
        }
        Ok(Recovered { reach, damage: None })
    }

    /// Makes a table of a file whose frames take this many bytes, and returns its path.
    pub fn finish(&self, id: SegmentId, bytes: u64) -> Result<PathBuf> {
        let (file, index) = (self.existing(id)?, self.index(id));
        file.expect_scattered_reads();
        index.lock().extend(&file, bytes)?;
        let series = Vec::from_iter(SERIES.into_iter().zip(index.lock().blocks.clone()));
        file.write_at(bytes, &table::ending(&file, bytes, &series)?)?;
        self.indexes.lock().remove(&id);
        Ok(file.path)
    }

    /// Does nothing if there is no such open segment.
    pub fn remove(&self, id: SegmentId) -> Result<()> {
        self.indexes.lock().remove(&id);
        match fs::remove_file(self.path(id)) {
            Ok(()) => self.sync_folder(),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(Error::of_file_write(&self.path(id), &cause)),
        }
    }

    pub fn forget_idle_indexes(&self) {
        self.indexes.lock().retain(|_, (used, _)| used.elapsed() < IDLE);
    }

    fn index(&self, id: SegmentId) -> SharedIndex {
        let mut indexes = self.indexes.lock();
        let (used, index) = indexes.entry(id).or_insert_with(|| (host::now(), Arc::default()));
        *used = host::now();
        index.clone()
    }

    fn create(&self, id: SegmentId) -> Result<SegmentFile> {
        let path = self.path(id);
        let file = File::create(&path).map_err(|cause| Error::of_file_write(&path, &cause))?;
        Ok(SegmentFile { id, path, file })
    }

    fn existing(&self, id: SegmentId) -> Result<SegmentFile> {
        self.file(id)?.ok_or_else(|| Error::Corrupt(self.missing(id)))
    }

    fn missing(&self, id: SegmentId) -> String {
        format!("{} is missing", self.path(id).display())
    }

    fn sync_folder(&self) -> Result<()> {
        self.directory.sync_all().map_err(|cause| Error::of_sync(&self.folder, &cause))
    }

    fn path(&self, id: SegmentId) -> PathBuf {
        self.folder.join(format!("{id:012}.sst"))
    }
}
