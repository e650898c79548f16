//! A job in few words, as the command line and the `cron` tool take it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::id_as_text;
use super::job::{Missed, merge};
use super::timing::span;

#[derive(Default, Deserialize, clap::Args)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Brief {
    /// What to call the job
    #[arg(long)]
    name: Option<String>,
    /// Once: a time such as 2027-01-15T09:00, or a delay such as 20m
    #[arg(long, value_name = "WHEN", group = "when")]
    at: Option<String>,
    /// At an interval, such as 30m
    #[arg(long, value_name = "SPAN", group = "when")]
    every: Option<String>,
    /// By a cron expression, such as "0 8 * * 1-5"
    #[arg(long, value_name = "EXPR", group = "when")]
    cron: Option<String>,
    /// The time zone of --cron or --at, in place of yours
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// An instant that --every counts from, in place of now
    #[arg(long, value_name = "RFC3339")]
    anchor: Option<String>,
    /// Delay --cron by a fixed part of this span
    #[arg(long, value_name = "SPAN")]
    stagger: Option<String>,
    /// What becomes of runs that were missed
    #[arg(long)]
    missed: Option<Missed>,
    /// How late a missed run may still start
    #[arg(long, value_name = "SPAN")]
    max_late: Option<String>,
    /// A prompt for the agent
    #[arg(long, group = "what")]
    message: Option<String>,
    /// A note for the agent's main session
    #[arg(long, value_name = "TEXT", group = "what")]
    system_event: Option<String>,
    /// A shell command, which passes the gate and needs no model
    #[arg(long, group = "what")]
    command: Option<String>,
    /// The agent, in place of the default one
    #[arg(long)]
    agent: Option<String>,
    /// main, isolated, current or session:KEY
    #[arg(long)]
    session: Option<String>,
    /// The session that `current` means
    #[arg(long, value_name = "KEY")]
    session_key: Option<String>,
    /// When a system event is heard
    #[arg(long, value_parser = ["now", "next-heartbeat"])]
    wake: Option<String>,
    /// The model, in place of the agent's
    #[arg(long)]
    model: Option<String>,
    /// The models to try next, with commas between
    #[arg(long, value_name = "MODELS", value_delimiter = ',')]
    fallbacks: Option<Vec<String>>,
    /// How hard the model thinks, such as low or high
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    /// How long one run may take
    #[arg(long, value_name = "N")]
    timeout_seconds: Option<u32>,
    /// Only these tools
    #[arg(long, value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// Leave the workspace's files out of the prompt
    #[arg(long)]
    light_context: bool,
    /// Send the result to a chat (the default): the first owner's, unless --to names another
    #[arg(long, group = "how")]
    announce: bool,
    /// Send the result nowhere
    #[arg(long, group = "how")]
    no_deliver: bool,
    /// POST the result to this URL
    #[arg(long, value_name = "URL", group = "how")]
    webhook: Option<String>,
    /// The channel of --to, such as telegram
    #[arg(long)]
    channel: Option<String>,
    /// A chat's id, or user:ID
    #[arg(long, allow_hyphen_values = true)]
    #[serde(deserialize_with = "id_as_text")]
    to: Option<String>,
    /// The thread or topic within that chat
    #[arg(long, value_name = "ID")]
    #[serde(deserialize_with = "id_as_text")]
    thread_id: Option<String>,
    /// The account to send from, if the channel has several
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// Tell nobody if the result cannot be delivered
    #[arg(long)]
    best_effort_deliver: bool,
    /// Where failures are told: a chat's id, CHANNEL:ID or a URL
    #[arg(long, value_name = "TO", allow_hyphen_values = true)]
    failures_to: Option<String>,
    /// Keep a job made with --at after it has run
    #[arg(long)]
    keep_after_run: bool,
    #[arg(skip)]
    pub enabled: Option<bool>,
}

impl Brief {
    /// The same in OpenClaw's shape, with only what was said.
    pub fn into_patch(self) -> Result<Value, String> {
        let count = |given: [&Option<String>; 3]| given.iter().filter(|it| it.is_some()).count();
        if count([&self.at, &self.every, &self.cron]) > 1
            || count([&self.message, &self.system_event, &self.command]) > 1
        {
            return Err("give one of `at`, `every` and `cron`, and one of `message` and `command`".into());
        }
        let kind = |kinds: [(&Option<String>, &'static str); 3]| kinds.iter().find(|it| it.0.is_some()).map(|it| it.1);
        let millis = |text: &Option<String>| text.as_deref().map(span).transpose();
        let anchor = self.anchor.as_deref().map(chrono::DateTime::parse_from_rfc3339).transpose();
        let anchor = anchor.map_err(|_| "the anchor is an instant, such as 2027-01-15T09:00:00Z")?;
        let mode = match &self.webhook {
            Some(_) => Some("webhook"),
            None if self.no_deliver => Some("none"),
            None => (self.announce || self.to.is_some() || self.channel.is_some()).then_some("announce"),
        };
        let failures = self.failures_to.map(|to| {
            json!({"mode": if to.starts_with("http://") || to.starts_with("https://") { "webhook" } else { "announce" }, "to": to})
        });
        let said = json!({
            "name": self.name, "enabled": self.enabled, "agentId": self.agent, "sessionTarget": self.session,
            "sessionKey": self.session_key, "wakeMode": self.wake, "deleteAfterRun": self.keep_after_run.then_some(false),
            "missed": self.missed, "maxLateMs": millis(&self.max_late)?,
            "schedule": {
                "kind": kind([(&self.at, "at"), (&self.every, "every"), (&self.cron, "cron")]),
                "at": self.at, "everyMs": millis(&self.every)?, "anchorMs": anchor.map(|at| at.timestamp_millis()),
                "expr": self.cron, "tz": self.tz, "staggerMs": millis(&self.stagger)?,
            },
            "payload": {
                "kind": kind([(&self.message, "agentTurn"), (&self.system_event, "systemEvent"), (&self.command, "command")]),
                "message": self.message, "text": self.system_event, "argv": self.command.map(|line| json!(["sh", "-lc", line])),
                "model": self.model, "fallbacks": self.fallbacks, "thinking": self.thinking, "toolsAllow": self.tools,
                "timeoutSeconds": self.timeout_seconds, "lightContext": self.light_context.then_some(true),
            },
            "delivery": {
                "mode": mode, "channel": self.channel, "to": self.webhook.or(self.to), "threadId": self.thread_id,
                "accountId": self.account, "bestEffort": self.best_effort_deliver.then_some(true), "failureDestination": failures,
            },
        });
        let mut patch = json!({});
        merge(&mut patch, said);
        if let Some(members) = patch.as_object_mut() {
            members.retain(|_, value| *value != json!({}));
        }
        Ok(patch)
    }
}
