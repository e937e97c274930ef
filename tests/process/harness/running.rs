//! A command that a test talks to while it runs.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdout},
};

use super::{Cli, Output, promptly};

pub struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
    stderr: BufReader<ChildStderr>,
}

impl Running {
    pub fn start(command: Cli) -> Self {
        let mut child = command.spawn();
        let stdout = child.stdout.take().map(BufReader::new);
        Self { stdout, stderr: BufReader::new(child.stderr.take().unwrap()), child }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub async fn feed(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).await.unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub fn close_stdout(&mut self) {
        self.stdout = None;
    }

    /// Reads standard output to the end of the first line that has `phrase`.
    pub async fn prints(&mut self, phrase: &str) -> String {
        read_through(self.stdout.as_mut().unwrap(), phrase).await
    }

    /// Reads standard error to the end of the first line that has `phrase`.
    pub async fn says(&mut self, phrase: &str) -> String {
        read_through(&mut self.stderr, phrase).await
    }

    /// Waits for it to exit, and reads nothing meanwhile.
    pub async fn exits(&mut self) {
        promptly("the command to exit", self.child.wait()).await.unwrap();
    }

    /// Waits for it to exit, with its input still open, and returns the output that has not been read.
    pub async fn finish(mut self) -> Output {
        let _stdin = self.child.stdin.take();
        let ending = async { tokio::join!(self.child.wait(), rest(self.stdout), rest(Some(self.stderr))) };
        let (status, stdout, stderr) = promptly("the command to exit", ending).await;
        std::process::Output { status: status.unwrap(), stdout, stderr }.into()
    }
}

async fn read_through(stream: &mut BufReader<impl AsyncRead + Unpin>, phrase: &str) -> String {
    let mut text = String::new();
    let reading = async {
        while !text.contains(phrase) {
            let read = stream.read_line(&mut text).await.unwrap();
            assert!(read > 0, "the output ended without {phrase:?}:\n{text}");
        }
    };
    promptly(phrase, reading).await;
    text
}

async fn rest(stream: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        stream.read_to_end(&mut bytes).await.unwrap();
    }
    bytes
}
