//! What commands do only on a terminal: progress and questions.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::OwnedFd,
    thread,
};

use flotilla_proto::v1::{Outcome, ResetGroupRequest, groups_client::GroupsClient};
use nix::{
    pty::{Winsize, openpty},
    unistd::ttyname,
};
use tokio::sync::mpsc;

use super::{node_with_topic, shell};
use crate::{
    formats,
    harness::{Cluster, Running, Transactor, eventually, promptly},
};

const WIPE_LINE: &str = "\u{1b}[2K";

/// A pseudo-terminal, seen from the user's side.
struct Terminal {
    keyboard: File,
    screen: mpsc::UnboundedReceiver<String>,
    device: OwnedFd,
}

impl Terminal {
    fn open() -> Self {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let keyboard = File::from(pty.master);
        let (mut output, (sender, screen)) = (keyboard.try_clone().unwrap(), mpsc::unbounded_channel());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                sender.send(String::from_utf8_lossy(&buffer[..read]).into_owned()).ok();
            }
        });
        Self { keyboard, screen, device: pty.slave }
    }

    /// Runs a command in which `$TTY` is this terminal.
    fn start(&self, cluster: &Cluster, command: &str) -> Running {
        let script = shell(&cluster.bootstrap(), &format!("exec {command}"));
        Running::start(script.env("TTY", ttyname(&self.device).unwrap()).env("TERM", "xterm"))
    }

    /// Waits for `phrase`, and returns all that was shown since the last wait.
    async fn shows(&mut self, phrase: &str) -> String {
        let mut shown = String::new();
        // A progress line is drawn again and again, so the limit is on the whole wait.
        let watching = async {
            while !shown.contains(phrase) {
                shown += &self.screen.recv().await.unwrap();
            }
        };
        promptly(phrase, watching).await;
        shown
    }

    fn type_in(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}

#[tokio::test]
async fn produce_shows_progress_and_wipes_it() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    let mut produce = terminal.start(&cluster, "flotilla produce t 2>$TTY");
    produce.feed("a\nb\n").await;
    terminal.shows("2 records acknowledged").await;

    produce.close_stdin();
    assert!(terminal.shows("Produced 2 records").await.contains(&format!("{WIPE_LINE}Produced")));
    assert_eq!(produce.finish().await.success(), "");
}

/// The progress line is the only sign that an acknowledgement has reached the command.
#[tokio::test]
async fn produce_says_what_is_stored_when_the_cluster_is_lost() {
    let (mut cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    let mut produce = terminal.start(&cluster, "flotilla produce t --timeout 5s 2>$TTY");
    produce.feed("a\n").await;
    terminal.shows("1 record acknowledged").await;

    cluster.kill(1);
    produce.feed("b\nc\n").await;
    let shown = terminal.shows("`flotilla cluster status`").await;
    assert!(shown.contains("All before line 2 is stored, and nothing from line 4 on was sent"), "{shown}");
    assert!(shown.contains("May be stored: lines 2 to 3"), "{shown}");
    assert!(shown.contains("line 2 was not acknowledged"), "{shown}");
    assert_eq!(produce.finish().await.code, Some(1));
}

#[tokio::test]
async fn consume_shows_progress_apart_from_its_records() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    cluster.any().append("t", "a").await.unwrap();
    let consume = terminal.start(&cluster, "flotilla consume t --from-beginning --max 2 2>$TTY");
    terminal.shows("1 record read").await;

    cluster.any().append("t", "b").await.unwrap();
    assert_eq!(consume.finish().await.success(), "a\nb\n");
}

#[tokio::test]
async fn waiting_for_a_cluster_says_what_is_missing() {
    let (mut cluster, mut terminal) = (Cluster::start(3).await, Terminal::open());
    cluster.kill(3);
    eventually("node 3 is missed", async || !cluster.grpc(1).cluster().await.unwrap().healthy).await;
    let status = terminal.start(&cluster, "flotilla cluster status --wait 60s 2>$TTY");
    terminal.shows("node 3 is down").await;

    cluster.restart(3).await;
    assert!(status.finish().await.success().contains("healthy"));
}

#[tokio::test]
async fn shrink_says_what_it_waits_for() {
    let (cluster, mut terminal) = (node_with_topic(2).await, Terminal::open());
    cluster.cli("produce t --partition 1").stdin("a\n").run().await.success();
    let request = ResetGroupRequest {
        name: "slow".into(),
        topic: "t".into(),
        to: Some(Default::default()),
        ..Default::default()
    };
    GroupsClient::new(cluster.any().channel()).reset_group(request).await.unwrap();
    let shrink = terminal.start(&cluster, "flotilla topic shrink t --partitions 1 --timeout 1h 2>$TTY");
    terminal.shows("groups and open transactions 1h to finish").await;

    cluster.cli("topic trim t --partition 1 --before 1").run().await.success();
    assert!(terminal.shows("keys map").await.contains(&format!("{WIPE_LINE}warning")));
    shrink.finish().await.success();
}

#[tokio::test]
async fn typed_lines_are_sent_one_by_one() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    let produce = terminal.start(&cluster, "flotilla produce t <$TTY 2>$TTY");
    let mut consume = Running::start(cluster.cli("consume t --from-beginning"));
    terminal.shows("Ctrl-D").await;
    terminal.type_in("typed\n");
    assert_eq!(consume.prints("typed").await, "typed\n");

    terminal.type_in("\u{4}");
    assert!(!terminal.shows("Produced 1 record").await.contains(WIPE_LINE), "progress was drawn over the typing");
    produce.finish().await.success();
}

#[tokio::test]
async fn delete_asks_first() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    cluster.any().append("t", "a").await.unwrap();
    for (answer, code) in [("\n", 1), ("no\n", 1), ("Y\n", 0)] {
        assert_eq!(cluster.any().read_values("t").await, ["a"]);
        let delete = terminal.start(&cluster, "flotilla topic delete t <$TTY 2>$TTY");
        terminal.shows("Delete topic t and its 1 record for good? [y/N]").await;
        terminal.type_in(answer);
        assert_eq!(delete.finish().await.code, Some(code));
    }
    assert!(cluster.any().topic("t").await.is_err());
}

#[tokio::test]
async fn abort_asks_first_and_spares_a_later_transaction() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    let mut producer = Transactor::start(cluster.any().channel(), "p").await;
    producer.write("t", 0, &["first"]).await;
    for (moves_on, answer, code) in [(false, "\n", 1), (true, "y\n", 1), (false, "y\n", 0)] {
        let abort = terminal.start(&cluster, "flotilla transaction abort p <$TTY 2>$TTY");
        assert!(terminal.shows("fence its producer? [y/N]").await.contains("Discard what \"p\" has written"));
        if moves_on {
            producer.end(Outcome::Commit).await.unwrap();
            producer.write("t", 0, &["second"]).await;
        }
        terminal.type_in(answer);
        assert_eq!(abort.finish().await.code, Some(code));
    }
    producer.end(Outcome::Commit).await.unwrap_err();
    assert_eq!(cluster.cli("consume t --until-end").run().await.success(), "first\n");
}

#[tokio::test]
async fn trim_and_alter_show_what_will_go_and_ask() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    cluster.cli("produce t").stdin("a\nb\nc\n").run().await.success();
    for (command, loss, start_before, start_after) in [
        ("trim t --before 2", "Delete 2 records of topic t for good?", 0, 2),
        ("alter t --retention 1ms", "retention falls from 7d to 1ms, which deletes 1 record at once", 2, 3),
    ] {
        for (answer, code, start) in [("\n", 1, start_before), ("y\n", 0, start_after)] {
            let running = terminal.start(&cluster, &format!("flotilla topic {command} <$TTY 2>$TTY"));
            let shown = terminal.shows("[y/N]").await;
            assert!(shown.contains(loss), "{shown}");
            terminal.type_in(answer);
            assert_eq!(running.finish().await.code, Some(code));
            eventually("the start is as answered", async || cluster.any().offsets("t").await.unwrap().0 == start).await;
        }
    }
}

#[tokio::test]
async fn apply_asks_before_it_lowers_retention() {
    let (cluster, mut terminal) = (node_with_topic(1).await, Terminal::open());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[topics.t]\nretention = '1h'").unwrap();
    let arguments = format!("{} --environment test", file.path().display());
    for (answer, code, drift) in [("\n", 1, 3), ("y\n", 0, 0)] {
        let apply = terminal.start(&cluster, &format!("flotilla apply {arguments} <$TTY 2>$TTY"));
        assert!(terminal.shows("Go ahead? [y/N]").await.contains("retention falls from 7d to 1h"));
        terminal.type_in(answer);
        assert_eq!(apply.finish().await.code, Some(code));
        assert_eq!(cluster.cli(&format!("plan {arguments} --exit-code")).run().await.code, Some(drift));
    }
}

#[tokio::test]
async fn upgrade_asks_first() {
    let (cluster, mut terminal) = (formats::first_release(Cluster::plan(3)).await, Terminal::open());
    for (answer, code, level) in [("\n", 1, 1), ("y\n", 0, 2)] {
        let upgrade = terminal.start(&cluster, "flotilla cluster upgrade <$TTY 2>$TTY");
        assert!(terminal.shows("[y/N]").await.contains("from 1 to 2, though no node can go back"));
        terminal.type_in(answer);
        assert_eq!(upgrade.finish().await.code, Some(code));
        assert_eq!(cluster.any().cluster().await.unwrap().feature_level, Some(level));
    }
}
