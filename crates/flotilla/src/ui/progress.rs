//! A line on standard error that shows how long work is going. It appears only on a terminal, and is wiped at the end.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::output::note;

/// Work that ends sooner shows nothing, instead of a flicker.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{bar:24} {percent}% {wide_msg} {eta} left";

pub struct Progress {
    bar: ProgressBar,
    _ticker: Option<AbortOnDropHandle<()>>,
}

impl Progress {
    /// A bar if the `total` amount of work is known, and otherwise a spinner.
    pub fn start(message: impl Into<String>, total: Option<u64>) -> Self {
        let style = ProgressStyle::with_template(if total.is_some() { BAR } else { SPINNER });
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(style.expect("the templates are valid"))
            .with_message(message.into());
        let ticker = tokio::spawn(keep_drawing(bar.clone()));
        Self { bar, _ticker: Some(AbortOnDropHandle::new(ticker)) }
    }

    /// Shows a spinner for as long as `work` takes.
    pub async fn during<T>(message: &str, work: impl Future<Output = T>) -> T {
        let _progress = Self::start(message, None);
        work.await
    }

    /// For when the terminal is busy with the user's typing or the command's results.
    pub fn hidden() -> Self {
        Self { bar: ProgressBar::hidden(), _ticker: None }
    }

    pub fn set_message(&self, message: String) {
        self.bar.set_message(message);
    }

    pub fn set_done(&self, amount: u64) {
        self.bar.set_position(amount);
    }

    /// Prints a line that stays, above the progress.
    pub fn note(&self, text: &str) {
        self.bar.suspend(|| note(text));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

async fn keep_drawing(bar: ProgressBar) {
    sleep(DELAY).await;
    bar.set_draw_target(ProgressDrawTarget::stderr());
    while !bar.is_hidden() {
        bar.tick();
        sleep(TICK).await;
    }
}
