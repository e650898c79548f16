//! An agent that makes one call of the tool for each message.

use std::path::PathBuf;

pub use openclaw_tests::peers::chromium;
use openclaw_tests::processes::{self, Process};
use openclaw_tests::{Operator, Scene, Supervisor, merge};
use serde_json::{Value, json};

use crate::site::{Site, play};

pub struct Driver {
    pub operator: Operator,
    pub supervisor: Supervisor,
    pub scene: Scene,
}

/// With time to spare on an overloaded machine, unless the call has a limit of its own.
pub fn script(mut arguments: Value) -> String {
    arguments.as_object_mut().unwrap().entry("timeoutMs").or_insert(100_000.into());
    format!("CALL: browser {arguments}")
}

/// The reference on the line of a snapshot that holds `what`.
#[track_caller]
pub fn reference(report: &Value, what: &str) -> String {
    let line = report["snapshot"].as_str().and_then(|lines| lines.lines().find(|line| line.contains(what)));
    let found = line.and_then(|line| line.split_once("[ref=")?.1.split_once(']'));
    found.unwrap_or_else(|| panic!("no {what} in {report:#}")).0.to_owned()
}

impl Driver {
    /// A scene whose browser may reach `site`. `None` if there is no browser.
    pub async fn scene(site: &Site, more: Value) -> Option<Scene> {
        chromium()?;
        let mut config = json!({"browser": {"hosts": [site.host, format!("localhost:{}", site.port)]}});
        merge(&mut config, more);
        Some(Scene::new(config).await)
    }

    pub async fn start(scene: Scene) -> Self {
        let (supervisor, operator) = scene.run().await;
        Self { operator, supervisor, scene }
    }

    pub async fn try_in(&mut self, session: &str, arguments: Value) -> Value {
        play(&mut self.operator, session, &script(arguments)).await
    }

    pub async fn call(&mut self, arguments: Value) -> Value {
        let report = self.try_in("main", arguments.clone()).await;
        assert!(report["error"].is_null() && report.as_object().unwrap().len() > 1, "{arguments}: {report:#}");
        report
    }

    /// What the agent is told of a call that must fail.
    pub async fn refusal(&mut self, arguments: Value) -> String {
        let report = self.try_in("main", arguments.clone()).await;
        assert!(report["targetId"].is_null(), "{arguments}: {report:#}");
        report.to_string()
    }

    pub async fn go(&mut self, url: String) -> Value {
        self.call(json!({"action": "navigate", "url": url})).await
    }

    pub async fn evaluate(&mut self, script: &str) -> Value {
        self.call(json!({"action": "evaluate", "fn": script})).await["result"].take()
    }

    /// Those of this supervisor's browsers.
    pub fn processes(&self) -> Vec<Process> {
        let mut all = processes::descendants(self.supervisor.id);
        all.retain(|process| process.command.to_lowercase().contains("chrom"));
        all
    }

    /// The first process of each.
    pub fn browsers(&self) -> Vec<Process> {
        let is_first = |command: &str| command.contains("--remote-debugging-pipe") && !command.contains("--type=");
        self.processes().into_iter().filter(|process| is_first(&process.command)).collect()
    }
}

/// The file that a report says was saved.
pub fn saved(report: &Value) -> PathBuf {
    let said = report["rest"].as_str().and_then(|rest| rest.split_once("Saved as ")?.1.split_once(" ("));
    said.unwrap_or_else(|| panic!("nothing was saved: {report:#}")).0.into()
}
