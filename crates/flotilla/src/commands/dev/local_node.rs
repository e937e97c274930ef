//! One child process of `flotilla dev`.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use flotilla_base::NodeId;
use tokio::{
    process::{Child, ChildStdin, Command},
    time::timeout,
};

use super::layout::Layout;
use crate::config;

/// How long a node may take to hand over its leadership and stop, before it is killed.
const GRACE: Duration = Duration::from_secs(20);

pub struct LocalNode {
    pub id: NodeId,
    pub log: PathBuf,
    child: Child,
    /// The node stops when this closes, so it cannot outlive this process. `Child::wait` would close its own copy.
    lifeline: Option<ChildStdin>,
}

impl LocalNode {
    pub fn start(layout: &Layout, id: NodeId) -> Result<Self> {
        let log = layout.log(id);
        let mut command = Command::new(env::current_exe().context("cannot find the flotilla binary")?);
        command.args(layout.serve_arguments(id)).arg("--stop-with-stdin");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(open_log(&log)?);
        // Variables that were meant for one `serve` would give all three nodes the same address or config file.
        for variable in config::variables() {
            command.env_remove(variable);
        }
        // Out of reach of the terminal's Ctrl-C, a node that stops unasked has always died.
        command.process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot start node {id}"))?;
        Ok(Self { id, log, lifeline: child.stdin.take(), child })
    }

    /// `None` once it has exited.
    pub fn pid(&self) -> Option<u32> {
        self.child.id()
    }

    pub async fn exited(&mut self) -> Result<ExitStatus> {
        self.child.wait().await.with_context(|| format!("cannot watch node {}", self.id))
    }

    pub async fn stop(mut self) {
        self.lifeline.take();
        if timeout(GRACE, self.child.wait()).await.is_err() {
            // This fails only if the node has exited after all.
            let _ = self.child.kill().await;
        }
    }

    /// The error that the node gave up with, if its log ends in one.
    pub fn last_words(&self) -> Option<String> {
        let log = fs::read(&self.log).ok()?;
        String::from_utf8_lossy(&log).lines().last()?.strip_prefix("error: ").map(str::to_owned)
    }
}

/// Appends, so that a second `dev` on the same folder, which is about to be refused, spoils nothing.
fn open_log(path: &Path) -> Result<File> {
    File::options().create(true).append(true).open(path).with_context(|| format!("cannot write {}", path.display()))
}
