//! A job, in OpenClaw's shape.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::WakeMode;
use super::recipient::{Mode, Recipient, id_as_text};
use super::rights::Maker;
use super::settings::Alert;
use super::timing::{Instants, Timing};
use crate::clock::{self, Millis};
use crate::inbox::{Envelope, Origin, TurnOptions};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: String,
    pub spec: Spec,
    pub state: State,
    pub maker: Maker,
    pub created_at_ms: Millis,
    pub updated_at_ms: Millis,
}

/// What a person or an agent chooses.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub name: String,
    pub description: Option<String>,
    /// Adding a job under a key that is taken edits that job.
    pub declaration_key: Option<String>,
    pub enabled: bool,
    pub agent_id: String,
    pub schedule: Timing,
    /// `main`, `isolated`, `current` or `session:KEY`.
    pub session_target: String,
    /// The session that `current` means.
    pub session_key: Option<String>,
    #[serde(default)]
    pub wake_mode: WakeMode,
    pub payload: Payload,
    #[serde(default)]
    pub delivery: Delivery,
    #[serde(default, deserialize_with = "alert")]
    pub failure_alert: Option<Alert>,
    pub delete_after_run: Option<bool>,
    pub missed: Option<Missed>,
    pub max_late_ms: Option<Millis>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    Skip,
    Once,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Payload {
    SystemEvent {
        text: String,
        tools_allow: Option<Vec<String>>,
    },
    AgentTurn {
        message: String,
        model: Option<String>,
        fallbacks: Option<Vec<String>>,
        thinking: Option<String>,
        timeout_seconds: Option<u32>,
        tools_allow: Option<Vec<String>>,
        light_context: Option<bool>,
    },
    Command {
        argv: Vec<String>,
        cwd: Option<String>,
        env: Option<BTreeMap<String, String>>,
        input: Option<String>,
        timeout_seconds: Option<u32>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Delivery {
    pub mode: Mode,
    channel: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    to: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    account_id: Option<String>,
    #[serde(deserialize_with = "id_as_text")]
    thread_id: Option<String>,
    /// Nobody is told if the result cannot be delivered.
    pub best_effort: Option<bool>,
    pub failure_destination: Option<Recipient>,
    /// A webhook that hears of each run as well.
    pub completion_destination: Option<Recipient>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub next_run_at_ms: Option<Millis>,
    pub running_at_ms: Option<Millis>,
    pub last_run_at_ms: Option<Millis>,
    pub last_run_status: Option<RunStatus>,
    pub last_error: Option<String>,
    pub last_duration_ms: Option<Millis>,
    pub last_delivery_status: Option<String>,
    pub consecutive_errors: u32,
    pub last_failure_alert_at_ms: Option<Millis>,
    /// Why we switched it off.
    pub paused_because: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Ok,
    Error,
    Skipped,
}

impl Job {
    pub fn instants(&self) -> Result<Instants, String> {
        self.spec.schedule.instants(&self.id)
    }

    pub fn next_after(&self, after: Millis) -> Option<Millis> {
        self.instants().ok().filter(|_| self.spec.enabled)?.after(after)
    }

    pub fn next_runs(&self) -> Vec<Millis> {
        std::iter::successors(self.state.next_run_at_ms, |&at| self.next_after(at)).take(3).collect()
    }

    /// For a person: its name, and the id to manage it by.
    pub fn title(&self) -> String {
        format!("\"{}\" ({})", self.spec.name, self.id)
    }

    pub fn to_wire(&self) -> Value {
        let mut wire = json!({"id": self.id});
        merge(&mut wire, json!(self.spec));
        let rest = json!({"state": self.state, "nextRunAtMs": self.state.next_run_at_ms, "madeBy": self.maker.origin.principal().who(),
            "createdAtMs": self.created_at_ms, "updatedAtMs": self.updated_at_ms, "configRevision": self.updated_at_ms.to_string()});
        merge(&mut wire, rest);
        if self.spec.failure_alert.as_ref().is_some_and(|alert| alert.enabled == Some(false)) {
            wire["failureAlert"] = json!(false);
        }
        wire
    }

    /// Every place that it may send to.
    pub fn recipients(&self) -> Vec<Recipient> {
        let Spec { delivery, failure_alert, .. } = &self.spec;
        let alert = failure_alert.as_ref().and_then(Alert::recipient);
        let further = [alert, delivery.failure_destination.clone(), delivery.completion_destination.clone()];
        [delivery.recipient()].into_iter().chain(further.into_iter().flatten()).collect()
    }

    /// What the firing at `instant` puts in the inbox.
    pub fn envelope(&self, instant: Millis) -> Result<Envelope, String> {
        let from = |tools: Option<Vec<String>>| {
            Origin::from(self.maker.origin.delegate(format!("cron:{}", self.id), None, tools))
        };
        let said = |text| format!("[The scheduled job {}, due at {}]\n{text}", self.title(), clock::rfc3339(instant));
        let millis = |seconds: Option<u32>| seconds.filter(|&it| it > 0).map(|seconds| u64::from(seconds) * 1000);
        Ok(match self.spec.payload.clone() {
            Payload::SystemEvent { text, tools_allow } => Envelope::new(from(tools_allow), said(text)),
            Payload::AgentTurn { message, model, fallbacks, thinking, timeout_seconds, tools_allow, light_context } => {
                Envelope {
                    timeout_ms: millis(timeout_seconds),
                    options: TurnOptions {
                        model,
                        fallbacks,
                        thinking,
                        light_context: light_context == Some(true),
                        ..TurnOptions::default()
                    },
                    ..Envelope::new(from(tools_allow), said(message))
                }
            }
            Payload::Command { argv, cwd, env, input, timeout_seconds } => {
                let line = shell_line(&argv, cwd.as_deref(), &env.unwrap_or_default(), input.as_deref())?;
                Envelope { is_shell: true, timeout_ms: millis(timeout_seconds), ..Envelope::new(from(None), line) }
            }
        })
    }
}

impl Delivery {
    pub fn recipient(&self) -> Recipient {
        let Self { mode, channel, to, account_id, thread_id, .. } = self.clone();
        Recipient { mode, channel, to, account_id, thread_id }
    }
}

/// One line for the gate to judge. OpenClaw's clients wrap a shell command in `sh -lc`, which is taken off again.
fn shell_line(
    argv: &[String],
    cwd: Option<&str>,
    env: &BTreeMap<String, String>,
    input: Option<&str>,
) -> Result<String, String> {
    let quote = |word: &str| shlex::try_quote(word).map(String::from).map_err(|_| "a command cannot hold a NUL byte");
    let mut words = Vec::new();
    for (name, value) in env {
        let is_letter = |letter: char| letter.is_ascii_alphabetic() || letter == '_';
        if !name.starts_with(is_letter) || !name.chars().all(|letter| is_letter(letter) || letter.is_ascii_digit()) {
            return Err(format!("{name:?} is no name for a variable"));
        }
        words.push(format!("{name}={}", quote(value)?));
    }
    match &argv.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["sh", "-lc", script] if cwd.is_none() && env.is_empty() && input.is_none() => return Ok((*script).to_owned()),
        ["sh", "-lc", script] => words.push(format!("bash -c {}", quote(script)?)),
        [] => return Err("a command needs `argv`".into()),
        argv => words.extend(argv.iter().map(|word| quote(word)).collect::<Result<Vec<_>, _>>()?),
    }
    if let Some(input) = input {
        words.push(format!("<<< {}", quote(input.strip_suffix('\n').unwrap_or(input))?));
    }
    if let Some(cwd) = cwd {
        words.insert(0, format!("cd -- {} &&", quote(cwd)?));
    }
    Ok(words.join(" "))
}

/// `false` switches alerts off.
fn alert<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Alert>, D::Error> {
    let value = match Value::deserialize(from)? {
        Value::Bool(enabled) => json!({"enabled": enabled}),
        value => value,
    };
    serde_json::from_value(value).map_err(serde::de::Error::custom)
}

/// Objects merge key by key and `null` removes a key, but an object of another `kind` replaces the old one.
pub fn merge(base: &mut Value, patch: Value) {
    let Value::Object(patch) = patch else {
        *base = patch;
        return;
    };
    if !base.is_object() || patch.get("kind").is_some_and(|kind| *kind != base["kind"]) {
        *base = json!({});
    }
    for (key, change) in patch {
        match (change, base.as_object_mut()) {
            (Value::Null, Some(members)) => drop(members.shift_remove(&key)),
            (change, _) => merge(&mut base[key], change),
        }
    }
}
