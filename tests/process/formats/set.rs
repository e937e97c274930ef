//! The files of one set.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{nodes::Nodes, shown::Shown};
use crate::harness::{Cli, Cluster, repository};

const ARCHIVE: &str = "folders.tar.gz";
const SHOWN: &str = "shown.json";
const DATA_FOLDERS: [&str; 3] = ["node-1", "node-2", "node-3"];
/// The folder with each user's certificate and key, which the nodes know by fingerprint.
pub const USERS: &str = "users";

pub struct Set {
    pub format: u32,
    folder: PathBuf,
}

impl Set {
    /// Every set in `tests/formats`, oldest first.
    pub fn released() -> Vec<Self> {
        let paths = fs::read_dir(repository().join("tests/formats")).unwrap().map(|entry| entry.unwrap().path());
        let set = |folder: PathBuf| {
            let format = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
            Self { format: format.expect("each folder in tests/formats is named by its format's number"), folder }
        };
        let mut sets = Vec::from_iter(paths.filter(|path| path.is_dir()).map(set));
        sets.sort_by_key(|set| set.format);
        sets
    }

    /// Archives the folders of stopped nodes as a new set in `parent`.
    pub async fn pack(nodes: &Nodes, parent: &Path) -> Self {
        let format = nodes.formats()[0];
        let set = Self { format, folder: parent.join(format.to_string()) };
        fs::create_dir(&set.folder).unwrap();
        // RocksDB's text log names local paths. Each run has its own CA, so `ca.crt` is not kept either.
        let tar = set.tar("--create --sort=name --owner=0 --group=0 --numeric-owner --exclude=LOG* --exclude=ca.crt");
        let tar = tar.arg("--directory").arg(nodes.cluster.folder()).args(DATA_FOLDERS);
        tar.arg("--directory").arg(nodes.path("")).arg(USERS).run().await.success();

        let contents = set.tar("--extract --to-stdout").run().await.success();
        for local in [nodes.cluster.folder(), &nodes.path(""), repository()] {
            let local = local.to_str().unwrap().trim_end_matches('/');
            assert!(!contents.contains(local), "a file in the archive names {local}: leave that file out");
        }
        set
    }

    /// Gives the set's folders to nodes that have not run yet.
    pub async fn unpack(&self, nodes: &Nodes) {
        self.unpack_data(&nodes.cluster).await;
        self.extract(&nodes.path(""), &[USERS]).await;
        for user in fs::read_dir(nodes.path(USERS)).unwrap() {
            nodes.give_ca_to(&user.unwrap().path());
        }
    }

    /// The same, without the users' certificates.
    pub async fn unpack_data(&self, cluster: &Cluster) {
        self.extract(cluster.folder(), &DATA_FOLDERS).await;
    }

    pub fn shown(&self) -> Shown {
        Shown::parse(&fs::read_to_string(self.folder.join(SHOWN)).unwrap())
    }

    pub fn record(&self, shown: &Shown) {
        fs::write(self.folder.join(SHOWN), shown.to_string()).unwrap();
    }

    async fn extract(&self, to: &Path, folders: &[&str]) {
        self.tar("--extract --no-same-owner --touch --directory").arg(to).args(folders).run().await.success();
    }

    fn tar(&self, flags: &str) -> Cli {
        Cli::new("tar").args(["--gzip", "--file"]).arg(self.folder.join(ARCHIVE)).args(flags.split_whitespace())
    }
}
