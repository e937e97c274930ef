//! Headless Chromium, driven through chromedriver with real clicks and keys. Elements go by CSS selectors.

use std::path::PathBuf;

use http::Method;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use super::http::Request;
use crate::harness::{Cli, eventually, promptly};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

const FLAGS: [&str; 8] = [
    "--headless",
    // The tests may run as root, and it opens only their own pages.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--window-size=1280,900",
    // With a pipe, it ends when its driver does.
    "--remote-debugging-pipe",
    "--no-proxy-server",
    // So it can reach nothing but loopback, and a page that needs another host fails.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
];

pub struct Browser {
    session: String,
    driver: Child,
    folder: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let folder = TempDir::with_prefix("flotilla-browser-").unwrap();
        let driver =
            Cli::new("setsid").args(["chromedriver", "--port=0", "--log-path=driver.log"]).current_dir(&folder);
        let mut driver = driver.env("TMPDIR", folder.path()).env("HOME", folder.path()).spawn();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = promptly("chromedriver", lines.next_line()).await.unwrap();
            let line = line.expect("the tests need chromium and chromium-driver, which scripts/test installs");
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let options = json!({"args": FLAGS});
        // It does not know the test cluster's CA.
        let wanted = json!({"goog:chromeOptions": options, "acceptInsecureCerts": true, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self { session: format!("http://127.0.0.1:{port}/session"), driver, folder };
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        let downloads = json!({"behavior": "allow", "downloadPath": browser.folder.path()});
        browser
            .call("/goog/cdp/execute", json!({"cmd": "Browser.setDownloadBehavior", "params": downloads}))
            .await
            .unwrap();
        browser
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({"url": url})).await.unwrap();
    }

    pub async fn click(&self, selector: &str) {
        self.act("css selector", selector, "click", json!({})).await;
    }

    /// Clicks a link or a button that leads to another page, and waits for that.
    pub async fn go(&self, selector: &str) {
        self.leaving(self.click(selector)).await;
    }

    /// The same, for the link with this text.
    pub async fn follow(&self, text: &str) {
        self.leaving(self.act("link text", text, "click", json!({}))).await;
    }

    /// Types over what the field with this name holds.
    pub async fn fill(&self, name: &str, text: &str) {
        let field = format!("[name='{name}']:not([type=hidden])");
        self.act("css selector", &field, "clear", json!({})).await;
        self.act("css selector", &field, "value", json!({"text": text})).await;
    }

    pub async fn choose(&self, name: &str, value: &str) {
        self.click(&format!("[name='{name}'] [value='{value}']")).await;
    }

    /// Sends keys to whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.call("/actions", json!({"actions": [keyboard]})).await.unwrap();
    }

    /// The visible text of each match.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let expression = format!("[...document.querySelectorAll({})].map(it => it.innerText)", json!(selector));
        serde_json::from_value(self.evaluate(&expression).await).unwrap()
    }

    /// Waits until the matches have all of these between them. It does not reload the page.
    pub async fn sees(&self, selector: &str, phrases: &[&str]) {
        eventually(&format!("{selector} shows {phrases:?}"), async || {
            let text = self.texts(selector).await.join("\n");
            if phrases.iter().all(|it| text.contains(it)) { Ok(()) } else { Err(self.texts("main").await) }
        })
        .await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        eventually("the page answers", async || self.call("/execute/sync", script.clone()).await).await
    }

    pub async fn downloaded(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        eventually(&format!("{name} is downloaded"), async || path.metadata().is_ok_and(|it| it.len() > 0)).await;
        path
    }

    /// Fails if a script has thrown, or a page has broken its own security policy.
    pub async fn finish(self) {
        let log = self.call("/se/log", json!({"type": "browser"})).await.unwrap();
        let is_fault = |entry: &&Value| entry["level"] == "SEVERE" && entry["source"] != "network";
        assert_eq!(log.as_array().unwrap().iter().find(is_fault), None);
    }

    async fn leaving(&self, action: impl Future<Output = ()>) {
        self.evaluate("window.isOld = true").await;
        action.await;
        let has_arrived = "!window.isOld && document.readyState === 'complete'";
        eventually("the next page loads", async || self.evaluate(has_arrived).await == true).await;
    }

    /// A live part of the page may be replaced between finding an element and using it.
    async fn act(&self, using: &str, value: &str, action: &str, arguments: Value) {
        eventually(&format!("{value} takes a {action}"), async || {
            let found = self.call("/element", json!({"using": using, "value": value})).await?;
            let id = found.as_object().and_then(|it| it.values().next()?.as_str()).unwrap();
            self.call(&format!("/element/{id}/{action}"), arguments.clone()).await
        })
        .await;
    }

    async fn call(&self, path: &str, arguments: Value) -> Result<Value, String> {
        let response =
            Request::new(Method::POST, &format!("{}{path}", self.session), &arguments.to_string()).send().await;
        let value = serde_json::from_str::<Value>(&response.body).unwrap()["value"].take();
        if response.status == 200 { Ok(value) } else { Err(value["message"].to_string()) }
    }
}

/// The driver leads a process group of its own, which has the browser in it.
impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(pid) = self.driver.id() {
            killpg(Pid::from_raw(pid as i32), Signal::SIGKILL).ok();
        }
    }
}
