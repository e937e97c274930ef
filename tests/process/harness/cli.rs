//! Running the `flotilla` binary as a user would.

use std::{
    borrow::Cow,
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{self, Stdio},
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::timeout,
};

use super::PATIENCE;

/// The binary that cargo built along with the tests, unless `FLOTILLA_TEST_BINARY` names another.
pub fn binary() -> PathBuf {
    if let Some(other) = env::var_os("FLOTILLA_TEST_BINARY") {
        return other.into();
    }
    let tests = env::current_exe().unwrap();
    let binary = tests.ancestors().nth(2).expect("tests run from target/PROFILE/deps").join("flotilla");
    assert!(binary.exists(), "{} is missing: run scripts/test, or cargo test --workspace", binary.display());
    binary
}

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `flotilla` with these arguments, which are split at spaces.
pub fn flotilla(arguments: &str) -> Cli {
    Cli::new(binary()).words(arguments)
}

/// Python with the pinned packages, at the top of the checkout.
pub fn python() -> Cli {
    Cli::new(repository().join("scripts/python")).current_dir(repository())
}

/// A command that has yet to run.
#[must_use]
pub struct Cli {
    command: process::Command,
    stdin: Vec<u8>,
}

impl Cli {
    /// Any program. It sees none of the developer's `FLOTILLA_*` variables.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        // This ends the process even when the test is killed, and so runs no destructors.
        let mut command = process::Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).arg(program);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"FLOTILLA_")) {
            command.env_remove(name);
        }
        Self { command, stdin: Vec::new() }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds arguments, which are split at spaces.
    pub fn words(self, arguments: &str) -> Self {
        self.args(arguments.split_whitespace())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// What [`Self::run`] feeds it. Default: nothing.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Runs it to its end.
    pub async fn run(self) -> Output {
        self.run_within(PATIENCE).await
    }

    /// For a command that is known to take long.
    pub async fn run_within(mut self, patience: Duration) -> Output {
        let (description, input) = (format!("{:?}", self.command), std::mem::take(&mut self.stdin));
        let mut child = self.spawn();
        let mut stdin = child.stdin.take().unwrap();
        // A command may rightly exit before it has read everything.
        let feed = async move { stdin.write_all(&input).await.ok() };
        let ended = timeout(patience, async { tokio::join!(feed, child.wait_with_output()) }).await;
        let (_, output) = ended.unwrap_or_else(|_| panic!("gave up waiting for {description}"));
        output.unwrap().into()
    }

    /// Starts it with a pipe on each standard stream. It is killed when dropped.
    pub fn spawn(self) -> Child {
        let mut command = Command::from(self.command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command.spawn().expect("the tests need setpriv, from util-linux")
    }

    pub(super) fn into_command(self) -> process::Command {
        self.command
    }
}

/// How a command ended.
#[must_use]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl From<process::Output> for Output {
    fn from(output: process::Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!stderr.contains("panicked at"), "the command panicked:\n{stderr}");
        Self { code: output.status.code(), stdout: output.stdout, stderr }
    }
}

impl Output {
    /// Asserts that it exited with 0, and returns what it printed.
    #[track_caller]
    pub fn success(&self) -> String {
        self.assert_code(0);
        self.text().into_owned()
    }

    /// Asserts that it exited with `code`, and that its error output has each of the `phrases`.
    #[track_caller]
    pub fn failure(&self, code: i32, phrases: &[&str]) {
        self.assert_code(code);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{phrase:?} is missing from:\n{}", self.stderr);
        }
    }

    #[track_caller]
    fn assert_code(&self, code: i32) {
        assert_eq!(self.code, Some(code), "\nstdout: {:.2000}\nstderr: {}", self.text(), self.stderr);
    }

    fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }
}
