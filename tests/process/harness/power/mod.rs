//! Power cuts, which are done to the folder of a node that has been killed.
//!
//! A power cut may take whatever no fsync covered: the bytes past a file's synced length, an overwrite of up to 512 bytes,
//! and a change to a file's name until its directory is synced. Larger overwrites, truncations, and the names of
//! directories count as durable at once. A file that no node has synced, such as one that a test unpacked, is all unsynced.

mod journal;

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
};

use rand::prelude::*;

use self::journal::{Journal, Name, NameChange, Overwrite, identify, synced_line};
use super::{
    Cluster,
    disks::{ATTIC, JOURNAL, PAGE_BYTES, files_under, tree},
};

/// These need a cluster that was planned [`with_faulty_disks`](Cluster::with_faulty_disks).
impl Cluster {
    /// Cuts off what a killed node had not fsynced, and returns how many bytes that was. Of each file's unsynced bytes,
    /// `spared` says how many had reached the disk anyway. Names and overwrites stay.
    pub fn drop_unsynced_writes(&self, id: u32, mut spared: impl FnMut(u64) -> u64) -> u64 {
        let mut dropped = 0;
        self.cut_power(id, &self.journal(id), |file, unsynced, _| {
            let kept = unsynced.start + spared(unsynced.end - unsynced.start);
            file.set_len(kept).unwrap();
            dropped += unsynced.end - kept;
        });
        dropped
    }

    /// Leaves each file its length, and zeros in the unsynced pages for which `is_lost` holds. It numbers each file's
    /// unsynced pages from 0. So `|page| page == 0` is a disk that wrote the later pages before the first.
    pub fn zero_unsynced_pages(&self, id: u32, is_lost: impl Fn(usize) -> bool) {
        self.cut_power(id, &self.journal(id), |file, unsynced, _| {
            for (_, page) in pages(unsynced).enumerate().filter(|(number, _)| is_lost(*number)) {
                file.write_all_at(&vec![0; (page.end - page.start) as usize], page.start).unwrap();
            }
        });
    }

    /// Does anything that a power cut may do, as the seed chooses. Each directory loses some of its latest unsynced
    /// changes. Each file may lose its end, has zeros or noise in some unsynced pages, and loses some overwrites.
    pub fn tear_unsynced_writes(&self, id: u32, seed: u64) {
        let (journal, dice) = (self.journal(id), &mut StdRng::seed_from_u64(seed));
        for change in latest_of_each(journal.unsynced_names(), |change| &change.name.directory, dice) {
            self.undo(id, change);
        }
        self.cut_power(id, &journal, |file, unsynced, overwrites| {
            for overwrite in latest_of_each(overwrites, |overwrite| overwrite.offset / PAGE_BYTES, dice) {
                file.write_all_at(&overwrite.old_bytes, overwrite.offset).unwrap();
            }
            let end = if dice.random() { unsynced.end } else { dice.random_range(unsynced.start..=unsynced.end) };
            file.set_len(end).unwrap();
            let (share_lost, leaves_noise) = (*[0.0, 0.5, 0.5, 1.0].choose(dice).unwrap(), dice.random_bool(0.25));
            for page in pages(unsynced.start..end) {
                let mut bytes = vec![0; (page.end - page.start) as usize];
                if dice.random_bool(share_lost) {
                    if leaves_noise {
                        dice.fill(&mut bytes[..]);
                    }
                    file.write_all_at(&bytes, page.start).unwrap();
                }
            }
        });
    }

    fn journal(&self, id: u32) -> Journal {
        assert!(!self.up().contains(&id), "node {id} is still running");
        let text = fs::read_to_string(self.control_file(id, JOURNAL));
        Journal::parse(&text.expect("the node has not run on a faulty disk"))
    }

    /// Shows `harm` each file once, with its unsynced bytes and overwrites. What is left then counts as synced.
    fn cut_power(&self, id: u32, journal: &Journal, mut harm: impl FnMut(&File, Range<u64>, Vec<&Overwrite>)) {
        let mut durable = HashMap::new();
        for (path, found) in files_under(&self.data_dir(id)) {
            durable.entry(identify(&found)).or_insert_with(|| {
                let file = File::options().write(true).open(path).unwrap();
                harm(&file, journal.synced_bytes(&found)..found.len(), journal.unsynced_overwrites(&found));
                synced_line(&file.metadata().unwrap())
            });
        }
        fs::write(self.control_file(id, JOURNAL), String::from_iter(durable.into_values())).unwrap();
        fs::remove_dir_all(self.control_file(id, ATTIC)).ok();
    }

    /// Does nothing if the folder has been changed behind the journal's back, as by a wipe.
    fn undo(&self, id: u32, change: &NameChange) {
        let directories = Vec::from_iter(tree(&self.data_dir(id)).into_iter().filter(|(_, found)| found.is_dir()));
        let path_of = |name: &Name| -> Option<PathBuf> {
            let (directory, _) = directories.iter().find(|(_, found)| identify(found) == name.directory)?;
            Some(directory.join(&name.name))
        };
        let Some(path) = path_of(&change.name) else { return };
        if fs::metadata(&path).ok().map(|found| identify(&found)) != change.gained_by {
            return;
        }
        match change.former_name.as_ref().map(path_of) {
            Some(Some(former)) if !former.exists() => fs::rename(&path, former).unwrap(),
            Some(_) => return,
            None if change.gained_by.is_some() => fs::remove_file(&path).unwrap(),
            None => {}
        }
        if let Some(kept) = &change.lost_by {
            fs::hard_link(self.control_file(id, ATTIC).join(kept), path).unwrap();
        }
    }
}

/// The part of these bytes that lies in each page.
fn pages(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let numbers = bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES);
    let part = move |page: u64| (page * PAGE_BYTES).max(bytes.start)..((page + 1) * PAGE_BYTES).min(bytes.end);
    numbers.map(part).filter(|part| !part.is_empty())
}

/// Chooses the changes to undo, newest first. Those with the same key reach the disk in order, so each key loses a
/// random number of its latest changes.
fn latest_of_each<T: Copy, K: Ord>(changes: Vec<T>, key: impl Fn(T) -> K, dice: &mut StdRng) -> Vec<T> {
    let mut totals = BTreeMap::<K, usize>::new();
    changes.iter().for_each(|&change| *totals.entry(key(change)).or_default() += 1);
    // The dice are rolled in the order of the changes, because keys such as inodes differ from run to run.
    let mut left_to_undo = BTreeMap::new();
    let is_undone = |&change: &T| {
        let left = left_to_undo.entry(key(change)).or_insert_with(|| dice.random_range(0..=totals[&key(change)]));
        left.checked_sub(1).map(|fewer| *left = fewer).is_some()
    };
    changes.into_iter().rev().filter(is_undone).collect()
}
