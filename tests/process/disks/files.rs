//! Finding a record in a node's files, and damaging it there.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use crate::harness::Cluster;

/// A directory in the data folder, and the extension of some of its files.
pub type Kind = (&'static str, &'static str);

pub const WAL: Kind = ("rocksdb", "log");
pub const OPEN_SEGMENTS: Kind = ("rocksdb/open", "sst");
pub const SEALED_SEGMENTS: Kind = ("rocksdb/segments", "sst");

#[derive(Debug, Clone, Copy)]
pub enum Damage {
    FlipBit,
    /// The file keeps its length, and has zeros from the spot on.
    ZeroEnd,
    /// The file ends at the spot.
    CutEnd,
    Delete,
}

/// A byte in a node's file.
#[derive(Debug)]
pub struct Spot {
    pub path: PathBuf,
    pub position: u64,
}

impl Spot {
    /// Where `text` first begins, in the first file of this kind that holds it.
    pub fn find(cluster: &Cluster, id: u32, kind: Kind, text: &str) -> Option<Self> {
        Self::in_each_file(cluster, id, kind, text).next()
    }

    /// Where `text` first begins, in each file of this kind that holds it.
    pub fn in_each_file(cluster: &Cluster, id: u32, kind: Kind, text: &str) -> impl Iterator<Item = Self> {
        let (directory, extension) = (cluster.data_dir(id).join(kind.0), kind.1);
        let is_of_kind =
            move |path: &PathBuf| path.parent() == Some(&directory) && path.extension() == Some(extension.as_ref());
        cluster.data_files(id).into_iter().filter(is_of_kind).filter_map(move |path| {
            let position = fs::read(&path).ok()?.windows(text.len()).position(|bytes| bytes == text.as_bytes())?;
            Some(Self { path, position: position as u64 })
        })
    }

    /// Changes the file in place, so that a node that has it open sees the damage too.
    pub fn damage(&self, damage: Damage) {
        let file = File::options().read(true).write(true).open(&self.path).unwrap();
        let length = file.metadata().unwrap().len();
        match damage {
            Damage::FlipBit => {
                let mut byte = [0_u8];
                file.read_exact_at(&mut byte, self.position).unwrap();
                file.write_all_at(&[byte[0] ^ 1], self.position)
            }
            Damage::ZeroEnd => file.write_all_at(&vec![0; (length - self.position) as usize], self.position),
            Damage::CutEnd => file.set_len(self.position),
            Damage::Delete => fs::remove_file(&self.path),
        }
        .unwrap();
    }
}
