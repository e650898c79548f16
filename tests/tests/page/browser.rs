//! Drives the page in real Chromium, by Playwright's selectors.

use std::process::Stdio;

use openclaw_tests::{Scene, in_time, peers};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

pub struct Browser {
    _process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

pub fn button(name: &str) -> String {
    format!("role=button[name=/^{name}/]")
}

pub fn text(part: &str) -> String {
    format!(":text({}):visible", json!(part))
}

impl Browser {
    /// With a desktop's window. `None` if Chromium or Playwright is not installed.
    pub async fn start() -> Option<Self> {
        peers::installed("playwright-core", peers::folder().join("node_modules/playwright-core"))?;
        let mut command = Command::new("node");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/page/browser.mjs")).arg(peers::folder());
        // Not killed on drop: at the end of its input it closes Chromium.
        let mut process = command.arg(peers::chromium()?).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
        let mut browser = Self { _process: process, input, output };
        browser.step(json!(["use", "desktop"])).await;
        Some(browser)
    }

    /// Starts one and signs it in.
    pub async fn on(scene: &Scene) -> Option<Self> {
        let mut browser = Self::start().await?;
        browser.sign_in(scene).await;
        Some(browser)
    }

    pub async fn sign_in(&mut self, scene: &Scene) {
        self.step(json!(["open", scene.cli(&["dashboard", "--json"]).await.json()["url"]])).await;
        self.see("role=textbox[name='Message']").await;
    }

    pub async fn step(&mut self, step: Value) -> Value {
        self.input.write_all(format!("{step}\n").as_bytes()).await.unwrap();
        let line = in_time("the browser", self.output.next_line()).await.unwrap().expect("the browser is running");
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert!(answer["error"].is_null(), "{step}: {}", answer["error"].as_str().unwrap());
        answer["ok"].take()
    }

    /// Waits for an element, and returns its text.
    pub async fn see(&mut self, selector: &str) -> String {
        self.step(json!(["see", selector])).await.as_str().unwrap().to_owned()
    }

    /// Waits until no such element is shown.
    pub async fn miss(&mut self, selector: &str) {
        self.step(json!(["miss", selector])).await;
    }

    pub async fn count(&mut self, selector: &str) -> u64 {
        self.step(json!(["count", selector])).await.as_u64().unwrap()
    }

    pub async fn click(&mut self, selector: &str) {
        self.step(json!(["click", selector])).await;
    }

    pub async fn fill(&mut self, selector: &str, value: &str) {
        self.step(json!(["fill", selector, value])).await;
    }

    pub async fn evaluate(&mut self, expression: &str) -> Value {
        self.step(json!(["evaluate", expression])).await
    }

    pub async fn visit(&mut self, view: &str) {
        let link = format!("nav >> role=link[name=/^{view}/]");
        self.see("nav").await;
        if self.count(&link).await == 0 {
            self.click(&button("More")).await;
        }
        self.click(&link).await;
        self.see(&format!("h1:text-is('{view}')")).await;
    }

    /// Returns once the supervisor has the message.
    pub async fn say(&mut self, message: &str) {
        self.fill("role=textbox[name='Message']", message).await;
        self.click(&button("Send")).await;
        self.see(".composer textarea:placeholder-shown").await;
    }

    /// Waits until no turn is running.
    pub async fn settle(&mut self) {
        self.miss(".messages > .busy").await;
    }

    /// Saves the screen under `target/screenshots`, light and dark, having checked that nothing sticks out sideways.
    pub async fn picture(&mut self, name: &str) {
        let fits = "[document.documentElement, document.querySelector('main')].every((it) => it.scrollWidth <= it.clientWidth)";
        assert_eq!(self.evaluate(fits).await, true, "{name} is wider than the screen");
        for scheme in ["dark", "light"] {
            let path = peers::folder().with_file_name("screenshots").join(format!("{name}-{scheme}.png"));
            self.step(json!(["picture", path, scheme])).await;
        }
    }

    pub async fn finish(mut self) {
        assert_eq!(self.step(json!(["faults"])).await, json!([]));
    }
}
