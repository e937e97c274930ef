//! The file or standard input that `produce` reads.

use std::{
    fs::File,
    io::{self, IsTerminal},
    os::fd::AsFd,
    path::Path,
    thread,
};

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use super::lines::{Line, Lines};

/// Lines as they arrive. An error is the last item.
pub type Blocks = mpsc::Receiver<Result<Vec<Line>>>;

pub struct Input {
    file: File,
    is_binary: bool,
    pub is_terminal: bool,
    /// Known only for a regular file.
    pub size_bytes: Option<u64>,
}

impl Input {
    /// No path, or `-`, is standard input.
    pub fn open(path: Option<&Path>, is_binary: bool) -> Result<Self> {
        let (name, file) = match path.filter(|path| *path != Path::new("-")) {
            Some(path) => (path.display().to_string(), File::open(path)),
            None => ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        };
        let file = file.with_context(|| format!("cannot read {name}"))?;
        ensure!(!file.metadata().is_ok_and(|it| it.is_dir()), "cannot read {name}: it is a folder");
        let size_bytes = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        Ok(Self { is_terminal: file.is_terminal(), size_bytes, file, is_binary })
    }

    /// Reads on a thread of its own, so that waiting for input never delays what has been read.
    pub fn read_ahead(self, max_line_bytes: usize) -> Blocks {
        let (sender, blocks) = mpsc::channel(1);
        thread::spawn(move || {
            if let Err(error) = self.forward(max_line_bytes, &sender) {
                // Nobody is left to tell if sending has already failed.
                let _ = sender.blocking_send(Err(error));
            }
        });
        blocks
    }

    fn forward(self, max_line_bytes: usize, sender: &mpsc::Sender<Result<Vec<Line>>>) -> Result<()> {
        let mut lines = Lines::new(self.file, self.is_binary, max_line_bytes);
        while let Some(block) = lines.next_block()? {
            if sender.blocking_send(Ok(block)).is_err() {
                break;
            }
        }
        Ok(())
    }
}
