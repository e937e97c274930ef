//! The RocksDB that holds sealed segments. It takes no writes and never compacts: files are ingested, and dropped whole.
//!
//! It is apart from the tail because an ingest stops every write to its instance. Each file's keys begin with its
//! segment's id, so no two overlap, and all of them land in the bottom level, from which they can be dropped.

use std::{
    collections::HashMap,
    fs::{self, File},
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use rocksdb::{BoundColumnFamily, ColumnFamilyDescriptor, IngestExternalFileOptions, ReadOptions};

use super::{
    Disk, Instance,
    frame::SegmentFile,
    journal::Manifest,
    tail::{Rocks, visit_all},
};
use crate::{
    Error, Result,
    engine::{SegmentId, Visitor},
    keys::{self, Series},
};

pub const FOLDER: &str = "segments";
/// An ingest costs CPU in proportion to the files in its family, so the files are spread over several.
const FAMILIES: [&str; 4] = ["default", "1", "2", "3"];

pub struct SealedSegments {
    instance: Instance<Opened>,
    folder: PathBuf,
    /// Held during an ingest, so that a reader who finds the open file gone finds the segment here.
    ingesting: Mutex<()>,
}

struct Opened {
    rocks: Rocks,
    manifest: Manifest,
    /// The name and the length of each segment's file.
    files: RwLock<HashMap<SegmentId, (String, u64)>>,
}

impl Opened {
    fn open(disk: &Disk) -> Result<Self> {
        let folder = disk.folder.database().join(FOLDER);
        let manifest = Manifest::check(&folder, &disk.folder)?;
        let mut options = disk.database_options()?;
        options.create_missing_column_families(true);
        // Otherwise one damaged or missing file would keep all the others from opening.
        options.set_paranoid_checks(false);
        options.set_skip_stats_update_on_db_open(true);
        let mut family = disk.family_options();
        family.set_disable_auto_compactions(true);
        family.set_num_levels(2);
        let families = FAMILIES.map(|name| ColumnFamilyDescriptor::new(name, family.clone()));
        let rocks = Rocks::open_cf_descriptors(&options, &folder, families)?;
        let syncing = File::open(disk.folder.database()).and_then(|parent| parent.sync_all());
        syncing.map_err(|cause| Error::of_sync(&folder, &cause))?;
        let opened = Self { rocks, manifest, files: RwLock::default() };
        opened.list_files()?;
        Ok(opened)
    }

    fn list_files(&self) -> Result<()> {
        let files = self.rocks.live_files()?.into_iter();
        let files = files.filter_map(|it| Some((keys::owner(it.start_key.as_ref()?), (it.name, it.size as u64))));
        *self.files.write() = files.collect();
        Ok(())
    }

    fn family(&self, id: SegmentId) -> Arc<BoundColumnFamily<'_>> {
        self.rocks.cf_handle(FAMILIES[family_number(id)]).expect("every family is opened with the database")
    }
}

fn family_number(id: SegmentId) -> usize {
    (id % FAMILIES.len() as u64) as usize
}

impl SealedSegments {
    pub fn open(disk: Arc<Disk>) -> Result<Self> {
        let folder = disk.folder.database().join(FOLDER);
        Ok(Self { instance: Instance::open(disk, Opened::open)?, folder, ingesting: Mutex::default() })
    }

    pub fn has(&self, id: SegmentId) -> Result<bool> {
        self.instance.reading(|opened| Ok(opened.files.read().contains_key(&id)))
    }

    /// Moves finished tables here, without copying them.
    pub fn ingest(&self, files: &[(SegmentId, PathBuf)]) -> Result<()> {
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        options.set_snapshot_consistency(false);
        let ingest = |opened: &Opened| {
            let ingested = (0..FAMILIES.len()).try_for_each(|number| {
                let (ids, paths): (Vec<_>, Vec<_>) =
                    files.iter().filter(|(id, _)| family_number(*id) == number).cloned().unzip();
                let Some(id) = ids.first() else { return Ok(()) };
                opened.rocks.ingest_external_file_cf_opts(&opened.family(*id), &options, paths).map_err(Error::of_write)
            });
            opened.list_files().and(ingested)
        };
        let _ingesting = self.ingesting.lock();
        if files.is_empty() { Ok(()) } else { self.instance.writing(ingest) }
    }

    pub fn scan(&self, id: SegmentId, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()> {
        self.locate(id)?;
        let scanned = self.instance.reading(|opened| {
            let mut options = ReadOptions::default();
            options.set_iterate_range(series.key_under(id, numbers.start)..series.key_under(id, numbers.end));
            // Payloads would push the indexes out of the block cache, and the page cache has them anyway.
            options.fill_cache(series != Series::Payloads);
            // A step past the last value would read the next block, which may be a damaged one.
            let mut visit = |number, value: &[u8]| visit(number, value) && number + 1 < numbers.end;
            visit_all(opened.rocks.raw_iterator_cf_opt(&opened.family(id), options), &mut visit)
        });
        // RocksDB does not always call a file that is cut short corrupt.
        scanned.or_else(|cause| self.check_file(id).and(Err(cause)))
    }

    /// Does nothing if there is no such sealed segment.
    pub fn drop_file(&self, id: SegmentId) -> Result<()> {
        self.instance.writing(|opened| {
            if opened.files.read().contains_key(&id) {
                let [first, last] = keys::bounds(id);
                opened.rocks.delete_file_in_range_cf(&opened.family(id), first, last).map_err(Error::of_write)?;
                opened.files.write().remove(&id);
            }
            Ok(())
        })
    }

    pub fn file(&self, id: SegmentId) -> Result<SegmentFile> {
        let (path, _) = self.locate(id)?;
        let file = File::open(&path).map_err(|cause| Error::of_file_read(&path, &cause))?;
        Ok(SegmentFile { id, path, file })
    }

    /// Checks that a segment's file is there and has its length, without reading it.
    pub fn check_file(&self, id: SegmentId) -> Result<()> {
        let (path, length) = self.locate(id)?;
        match fs::metadata(&path).map_err(|cause| Error::of_file_read(&path, &cause))?.len() {
            found if found == length => Ok(()),
            found => Err(Error::Corrupt(format!("{} has {found} bytes, and should have {length}", path.display()))),
        }
    }

    pub fn check_manifest(&self) -> Result<()> {
        self.instance.reading(|opened| opened.manifest.verify())
    }

    pub fn note_manifest_length(&self) {
        let _ = self.instance.reading(|opened| opened.manifest.note_length());
    }

    fn locate(&self, id: SegmentId) -> Result<(PathBuf, u64)> {
        let find = || self.instance.reading(|opened| Ok(opened.files.read().get(&id).cloned()));
        let found = match find()? {
            None => {
                let _no_ingest_is_under_way = self.ingesting.lock();
                find()?
            }
            found => found,
        };
        let (name, length) = found.ok_or_else(|| Error::Corrupt(format!("the file of segment {id} is missing")))?;
        Ok((self.folder.join(name.trim_start_matches('/')), length))
    }
}
