//! What a node needs from the process that it runs in.

use std::{
    env,
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
    process::Command,
    thread,
};

use anyhow::{Context, Result, anyhow};
use flotilla_base::quoted;
use nix::{
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::{Signal, kill},
    },
    unistd::Pid,
};
use tracing_subscriber::EnvFilter;

use crate::config::LogFormat;

const LOG_VARIABLE: &str = "FLOTILLA_LOG";
/// openraft logs each routine election of each partition as a warning or an error.
const DEFAULT_LOG_FILTER: &str = "info,openraft=off";

pub fn start_logging(format: LogFormat) -> Result<()> {
    let filter = env::var(LOG_VARIABLE).ok().filter(|filter| !filter.trim().is_empty());
    let filter = filter.as_deref().unwrap_or(DEFAULT_LOG_FILTER);
    let filter = EnvFilter::try_new(filter).map_err(|error| {
        anyhow!("{LOG_VARIABLE}: {} is not a log filter ({error}): write it like {DEFAULT_LOG_FILTER}", quoted(filter))
    })?;
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_ansi(colour);
    // It would report a closed standard error on standard error, and panic.
    let subscriber = subscriber.log_internal_errors(false);
    match format {
        LogFormat::Text => subscriber.init(),
        LogFormat::Json => subscriber.json().flatten_event(true).with_ansi(false).init(),
    }
    Ok(())
}

/// Raises the soft limit to the hard one, and returns the limit that is then in force.
pub fn raise_open_files_limit() -> Result<u64> {
    let files = Resource::RLIMIT_NOFILE;
    let (soft, hard) = getrlimit(files).context("cannot read the limit on open files")?;
    Ok(setrlimit(files, hard, hard).map(|()| hard).unwrap_or_else(|error| {
        tracing::warn!("cannot raise the limit on open files ({error}): raise it with `ulimit -n`");
        soft
    }))
}

/// Has the allocator give a large buffer back to the system when it is freed.
///
/// Once glibc has seen a buffer of 30 MiB freed, it serves such buffers from each thread's arena and keeps up to twice
/// that in every arena. Buffers for ordinary batches stay below the threshold, and are reused without page faults.
///
/// Only `mallopt` sets this in a running process, which is why `unsafe` is needed. In a debug build on two cores, the
/// leader in `writers_and_readers_of_large_records_take_turns_over_grpc` peaks at 262 to 273 MiB of resident memory with
/// these calls, and at 362 to 391 MiB without them (two runs each).
#[allow(unsafe_code)]
pub fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes two integers, and locks the allocator while it sets them.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 4 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}

/// The kernel closes a parent's end of the pipe however the parent dies, even if it died before this call.
pub fn stop_with_stdin() {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = kill(Pid::this(), Signal::SIGTERM);
    });
}

/// Replaces this process with a new run of itself, so that whatever supervises it sees no exit. It returns only if it fails.
pub fn start_again() -> anyhow::Error {
    let error = env::current_exe()
        .map_or_else(|error| error, |program| Command::new(program).args(env::args_os().skip(1)).exec());
    anyhow!(error).context("cannot start again by itself; start the node once more")
}
