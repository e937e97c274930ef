//! One node's process and its log.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{Cli, eventually};

const TAIL_LINES: usize = 40;

pub struct Node {
    /// All of its runs write here, one after the other.
    log_file: PathBuf,
    /// Where the latest run's output begins.
    log_start: usize,
    process: Option<Child>,
    paused: bool,
}

impl Node {
    pub fn new(log_file: PathBuf) -> Self {
        Self { log_file, log_start: 0, process: None, paused: false }
    }

    pub fn spawn(&mut self, serve: Cli) {
        assert!(self.process.is_none(), "the node is already running");
        self.log_start = self.whole_log().len();
        let log = File::options().create(true).append(true).open(&self.log_file).unwrap();
        let mut command = serve.into_command();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.process = Some(command.spawn().expect("the tests need setpriv, from util-linux"));
    }

    /// Whether it has been started, and not stopped or paused since.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && !self.paused
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn signal(&self, signal: Signal) {
        let pid = self.pid().expect("the node is not running");
        kill(Pid::from_raw(pid as i32), signal).unwrap();
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.signal(if paused { Signal::SIGSTOP } else { Signal::SIGCONT });
        self.paused = paused;
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
        self.paused = false;
    }

    /// How the process ended, if it has ended and the test has not been told.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.try_wait().unwrap()
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        let status = eventually("the node exits", async || self.exit_status()).await;
        self.process = None;
        status
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        self.whole_log().split_off(self.log_start)
    }

    /// The first panic of any of its runs.
    pub fn panic(&self) -> Option<String> {
        let log = self.whole_log();
        let lines: Vec<_> = log.lines().skip_while(|line| !line.contains("panicked at")).take(2).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub fn log_tail(&self) -> String {
        let log = self.whole_log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn whole_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log_file).unwrap_or_default()).into_owned()
    }
}
