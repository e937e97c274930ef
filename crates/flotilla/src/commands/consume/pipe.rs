//! What lies behind standard output, and how far its reader has read.

use std::{
    future,
    io::{self, stdout},
    os::fd::AsFd,
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::stat::{SFlag, fstat},
    unistd,
};
use rustix::io::ioctl_fionread;
use socket2::{SockRef, Type};
use tokio::task::spawn_blocking;

/// No event announces that a pipe is empty, so it is looked at, after pauses that grow from the first to the second.
const DRAIN_PAUSES: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(20));

pub fn stdout_is_pipe() -> bool {
    fstat(stdout()).is_ok_and(|stat| SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT == SFlag::S_IFIFO)
}

/// Resolves when the reader has gone. A write would tell too, but `consume | head -1` on a quiet topic makes none.
pub async fn stdout_closed() {
    if !spawn_blocking(|| has_hung_up(PollTimeout::NONE)).await.unwrap_or(false) {
        future::pending().await
    }
}

pub fn stdout_is_closed() -> bool {
    has_hung_up(PollTimeout::ZERO)
}

/// Standard output, where it leads to another process and shows what that process has yet to read.
#[derive(Clone, Copy)]
pub enum Pipe {
    Fifo,
    /// What Node.js and ksh give a child in place of a pipe.
    UnixSocket,
}

impl Pipe {
    /// `None` for a file, a terminal or a network connection.
    pub fn of_stdout() -> Option<Self> {
        if stdout_is_pipe() {
            return Some(Self::Fifo);
        }
        let stdout = stdout();
        let socket = SockRef::from(&stdout);
        let is_unix_stream = socket.local_addr().ok()?.is_unix() && socket.r#type().ok()? == Type::STREAM;
        // With the smallest send buffer, Linux calls a socket writable only while at most one write is unread.
        (is_unix_stream && socket.set_send_buffer_size(0).is_ok()).then_some(Self::UnixSocket)
    }

    /// Writes each part once the reader has read all of the part before, and returns when it has read the last.
    pub async fn feed(self, parts: [Vec<u8>; 2]) -> io::Result<()> {
        spawn_blocking(move || parts.iter().try_for_each(|part| self.feed_one(part))).await?
    }

    fn feed_one(self, text: &[u8]) -> io::Result<()> {
        let Some((last_byte, rest)) = text.split_last() else { return Ok(()) };
        let is_drained = match self {
            Self::Fifo => write_all(text).and_then(|()| wait_until_empty())?,
            Self::UnixSocket => {
                // The one write that may stay unread holds only the last line's end.
                write_all(rest).and_then(|()| write_all(&[*last_byte]))?;
                // A reader that closes the socket with data unread leaves an error on it.
                !wait_for(PollFlags::POLLOUT, PollTimeout::NONE).contains(PollFlags::POLLERR)
            }
        };
        if is_drained { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }
}

/// Bypasses the buffer of [`stdout`], which would join writes that must stay apart.
fn write_all(mut text: &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        match unistd::write(stdout(), text) {
            Ok(written) => text = &text[written..],
            Err(Errno::EAGAIN | Errno::EINTR) => _ = wait_for(PollFlags::POLLOUT, PollTimeout::NONE),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// `false` if the reader closes the pipe with data unread.
fn wait_until_empty() -> io::Result<bool> {
    let (mut pause, longest) = DRAIN_PAUSES;
    loop {
        // In this order, a reader that takes the rest and then closes still counts as having read it.
        let is_closed = stdout_is_closed();
        let is_empty = ioctl_fionread(stdout())? == 0;
        if is_empty || is_closed {
            return Ok(is_empty);
        }
        thread::sleep(pause);
        pause = longest.min(pause * 2);
    }
}

fn has_hung_up(timeout: PollTimeout) -> bool {
    wait_for(PollFlags::empty(), timeout).intersects(PollFlags::POLLERR | PollFlags::POLLHUP)
}

/// Errors and hang-ups end the wait without being asked for.
fn wait_for(events: PollFlags, timeout: PollTimeout) -> PollFlags {
    let stdout = stdout();
    let mut watched = [PollFd::new(stdout.as_fd(), events)];
    while poll(&mut watched, timeout) == Err(Errno::EINTR) {}
    watched[0].revents().unwrap_or(PollFlags::empty())
}
