//! A folder in the layout of OpenClaw 2026.3, on a machine that has no state of ours yet.

use std::fs;
use std::path::PathBuf;

use openclaw_tests::{Backend, Scene, merge};
use serde_json::{Value, json};

pub struct March {
    pub scene: Scene,
    pub folder: PathBuf,
    index: Value,
}

impl March {
    pub async fn new(config: Value) -> Self {
        Self::of(Scene::new(config).await)
    }

    pub async fn on(backend: Backend, config: Value) -> Option<Self> {
        Scene::with_backend(backend, config).await.map(Self::of)
    }

    fn of(scene: Scene) -> Self {
        fs::remove_dir_all(&scene.state).unwrap();
        let march = Self { folder: scene.home.join(".openclaw"), scene, index: json!({}) };
        march.write("openclaw.json", format!("{:#}", march.scene.config));
        march
    }

    pub fn write(&self, name: &str, content: impl ToString) -> PathBuf {
        self.scene.write(self.folder.join(name), content.to_string())
    }

    /// Gives each event an id, a time, and the one before as its parent, unless it has its own.
    pub fn session(&mut self, key: &str, id: &str, entry: Value, events: &[Value]) -> PathBuf {
        let file = format!("agents/main/sessions/{id}.jsonl");
        let elsewhere = format!("/Users/old/.openclaw/{file}");
        self.index[key] = json!({"sessionId": id, "sessionFile": elsewhere, "updatedAt": 1_773_000_000_000_i64});
        merge(&mut self.index[key], entry);
        self.write("agents/main/sessions/sessions.json", &self.index);
        let line = |(at, event): (usize, &Value)| {
            let mut line = json!({"id": format!("e{at}"), "parentId": at.checked_sub(1).map(|it| format!("e{it}")),
                "timestamp": format!("2026-03-08T10:00:{at:02}.000Z")});
            merge(&mut line, event.clone());
            format!("{line}\n")
        };
        let header = json!({"type": "session", "version": 3, "id": id, "cwd": "/Users/old/.openclaw/workspace"});
        self.write(&file, format!("{header}\n{}", events.iter().enumerate().map(line).collect::<String>()))
    }

    pub fn jobs(&self, jobs: &[Value]) {
        let whole = |job: &Value| {
            let mut whole = json!({"name": job["id"].to_string().trim_matches('"'), "enabled": true,
                "createdAtMs": 1_773_000_000_000_i64, "schedule": {"kind": "cron", "expr": "0 0 29 2 *"},
                "sessionTarget": "isolated", "wakeMode": "now", "payload": {"kind": "agentTurn", "message": "report"},
                "state": {"nextRunAtMs": 1_773_000_900_000_i64}});
            merge(&mut whole, job.clone());
            whole
        };
        self.write("cron/jobs.json", json!({"version": 1, "jobs": jobs.iter().map(whole).collect::<Vec<_>>()}));
    }
}

pub fn person(text: &str) -> Value {
    let text = format!(
        "Sender (untrusted metadata):\n```json\n{{\n  \"id\": \"cli\"\n}}\n```\n\n[Sun 2026-03-08 10:00 UTC] {text}"
    );
    json!({"type": "message", "message": {"role": "user", "content": [{"type": "text", "text": text}]}})
}

pub fn agent(text: &str) -> Value {
    json!({"type": "message", "message": {"role": "assistant", "content": [{"type": "text", "text": text}],
        "api": "google-gemini-cli", "provider": "mock", "model": "m1", "stopReason": "stop"}})
}
