//! The pieces of work that people ask for. Each has a name, which its command writes into a file of marks.

use serde_json::{Value, json};

/// Every command leaves one behind, for its keeper to end.
pub const STRAGGLER: &str = "sleep 86400";
/// The mark of the job that recurs.
pub const TICK: &str = "tick";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ChatTalk,
    ChatCommand,
    Talk,
    Command,
    /// The policy permits it without a question.
    UnaskedCommand,
    /// `! COMMAND`.
    Shell,
    NodeCommand,
    /// By an agent that is a process.
    AgentCommand,
    AgentOnNode,
    Subagent,
    JobCommand,
    JobTurn,
    Stop,
}

/// What its approval gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Allow,
    Deny,
    Silence,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub name: String,
    pub kind: Kind,
    pub answer: Answer,
    /// For what is sent to the gateway.
    pub session: String,
    /// What the gateway or the platform calls it, once that has acknowledged it.
    pub receipt: Option<String>,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::ChatTalk,
        Self::ChatCommand,
        Self::Talk,
        Self::Command,
        Self::UnaskedCommand,
        Self::Shell,
        Self::NodeCommand,
        Self::AgentCommand,
        Self::AgentOnNode,
        Self::Subagent,
        Self::JobCommand,
        Self::JobTurn,
        Self::Stop,
    ];

    pub fn is_chat(self) -> bool {
        matches!(self, Self::ChatTalk | Self::ChatCommand)
    }

    pub fn is_job(self) -> bool {
        matches!(self, Self::JobCommand | Self::JobTurn)
    }
}

impl Work {
    /// Work shares sessions, so that it queues and steers, but none for long, so that histories stay short.
    pub fn new(number: usize, kind: Kind, answer: Answer) -> Self {
        let (agent, lane) = match kind {
            Kind::AgentCommand => ("near", "s"),
            Kind::AgentOnNode => ("far", "s"),
            Kind::UnaskedCommand => ("trusted", "s"),
            // A stop would rightly take their results away.
            Kind::Subagent => ("main", "parent"),
            Kind::NodeCommand => ("main", "remote"),
            _ => ("main", ["even", "odd"][number % 2]),
        };
        let session = format!("agent:{agent}:{lane}{}", number / 50);
        Self { name: format!("work{number}x"), kind, answer, session, receipt: None }
    }

    pub fn text(&self) -> String {
        let command = command(&self.name);
        match self.kind {
            Kind::ChatTalk | Kind::Talk => self.name.clone(),
            Kind::Stop => "/stop".into(),
            Kind::Shell => format!("! {command}"),
            Kind::NodeCommand => format!("CALL: exec {}", json!({"command": command, "host": "node"})),
            Kind::Subagent => {
                format!("CALL: sessions_spawn {}", json!({"label": self.name, "task": format!("RUN: {command}")}))
            }
            _ => format!("RUN: {command}"),
        }
    }

    /// The gateway method that asks for it, and its parameters.
    pub fn request(&self) -> (&'static str, Value) {
        let payload = match self.kind {
            Kind::JobCommand => shell_payload(&self.name),
            Kind::JobTurn => json!({"kind": "agentTurn", "message": self.text()}),
            _ => {
                let message = json!({"sessionKey": self.session, "message": self.text(), "idempotencyKey": self.name});
                return ("chat.send", message);
            }
        };
        ("cron.add", job(&self.name, "main", json!({"kind": "at", "at": "1s"}), payload))
    }
}

pub fn recurring_job() -> Value {
    job(TICK, "trusted", json!({"kind": "every", "everyMs": 8000}), shell_payload(TICK))
}

/// The name of the work that a command or a card is about.
pub fn name_in(text: &str) -> Option<&str> {
    text.split_once(" >> marks")?.0.rsplit(' ').next()
}

/// It lasts a moment after its mark, so that a kill can fall between its effect and its end.
fn command(name: &str) -> String {
    format!("echo {name} >> marks; setsid {STRAGGLER} >/dev/null 2>&1 & sleep 0.1")
}

fn shell_payload(name: &str) -> Value {
    json!({"kind": "command", "argv": ["sh", "-lc", command(name)]})
}

fn job(name: &str, agent: &str, schedule: Value, payload: Value) -> Value {
    json!({"name": name, "agentId": agent, "schedule": schedule, "payload": payload, "delivery": {"mode": "none"}, "failureAlert": false})
}
