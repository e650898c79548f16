//! `send`: one turn, with its approvals asked on the terminal.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use openclaw_policies::display::escape_bounded;
use openclaw_protocol::client::{Client, ClientError};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Lines, Stdin};
use tokio::signal::unix::{SignalKind, signal};

use super::approvals::describe;
use super::output::{self, Output};
use crate::approvals::Answer;
use crate::random;

/// How long to wait for a supervisor that went away in mid-turn.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_STDIN_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent, in place of the default one
    #[arg(long)]
    agent: Option<String>,
    /// A session's key or name
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    /// The message, or - to read it from standard input
    #[arg(required = true)]
    text: Vec<String>,
}

pub async fn run(client: Client, arguments: Arguments, out: Output) -> Result<ExitCode> {
    let mut text = arguments.text.join(" ");
    let from_stdin = text == "-";
    if from_stdin {
        text.clear();
        tokio::io::stdin().take(MAX_STDIN_BYTES).read_to_string(&mut text).await.context("cannot read the message")?;
    }
    let run_id = random::uuid();
    let mut message = json!({"message": text, "idempotencyKey": run_id, "sessionKey": arguments.session.as_deref().unwrap_or("main")});
    if let Some(agent) = arguments.agent {
        message["agentId"] = agent.into();
    }
    let mut turn = Turn {
        client,
        run_id,
        session: Value::Null,
        keyboard: (!from_stdin && std::io::stdin().is_terminal()).then(|| BufReader::new(tokio::io::stdin()).lines()),
        live: !out.json && std::io::stdout().is_terminal(),
        streamed: String::new(),
        questions: VecDeque::new(),
    };

    // The run id makes it harmless to send the message again after a restart.
    let result = loop {
        match turn.follow(&message).await {
            Err(ClientError::Link(cause)) => {
                eprintln!("Lost the supervisor ({cause}); waiting for it to come back.");
                let gone = || {
                    format!(
                        "the supervisor is not back. If it has the message, it will answer it as run {}",
                        turn.run_id
                    )
                };
                turn.client.reconnect(PATIENCE).await.with_context(gone)?;
            }
            result => break result?,
        }
    };

    let (reply, is_ok) =
        (result["result"]["payloads"][0]["text"].as_str().unwrap_or_default(), result["status"] == "ok");
    match reply.strip_prefix(turn.streamed.trim()) {
        _ if out.json => output::print(format_args!("{result:#}")),
        _ if !is_ok => eprintln!("{}", output::text(&json!(reply))),
        Some(rest) if turn.live => output::print(output::text(&json!(rest))),
        None if turn.live => output::print(format_args!("\n{}", output::text(&json!(reply)))),
        _ => output::print(reply),
    }
    Ok(if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Turn {
    client: Client,
    run_id: String,
    session: Value,
    /// `None` without a terminal: then we abstain, and someone else answers.
    keyboard: Option<Lines<BufReader<Stdin>>>,
    /// Whether to print the reply as it is written.
    live: bool,
    /// What has been printed since the last tool call.
    streamed: String,
    /// The session's pending approvals. The first is the one on the screen.
    questions: VecDeque<Value>,
}

impl Turn {
    /// Returns the outcome.
    async fn follow(&mut self, message: &Value) -> Result<Value, ClientError> {
        let mut interrupts = signal(SignalKind::interrupt()).map_err(|error| ClientError::Link(error.to_string()))?;
        let accepted = self.client.call("chat.send", message.clone()).await?;
        self.session = accepted["sessionKey"].clone();
        let mut ended = !matches!(accepted["status"].as_str(), Some("started" | "in_flight"));
        self.questions.clear();
        if !ended && !message["message"].as_str().is_some_and(|text| text.starts_with('/')) {
            let pending = self.client.call("exec.approval.list", Value::Null).await?;
            pending.as_array().into_iter().flatten().for_each(|approval| self.add_question(approval));
        }
        while !ended {
            let asking = !self.questions.is_empty();
            let typed = async {
                match self.keyboard.as_mut().filter(|_| asking) {
                    Some(keyboard) => keyboard.next_line().await.ok().flatten(),
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                event = self.client.next_event() => {
                    let event = event?;
                    ended = self.show(&event.event, &event.payload);
                }
                line = typed => self.answer(line).await?,
                _ = interrupts.recv() => drop(self.client.call("chat.abort", json!({"sessionKey": self.session, "runId": self.run_id})).await?),
            }
        }
        self.client.call("agent.wait", json!({"runId": self.run_id})).await
    }

    /// Whether the turn has ended.
    fn show(&mut self, event: &str, payload: &Value) -> bool {
        let ours = payload["runId"] == self.run_id.as_str();
        match event {
            "chat" if ours && payload["state"] != "delta" => return true,
            "chat" if ours && self.live => {
                let delta = payload["deltaText"].as_str().unwrap_or_default();
                let delta = if self.streamed.is_empty() { delta.trim_start() } else { delta };
                let mut screen = std::io::stdout();
                let _ = screen.write_all(output::text(&json!(delta)).as_bytes()).and_then(|()| screen.flush());
                self.streamed.push_str(delta);
            }
            "agent" if ours && self.live && payload["stream"] == "tool" && payload["data"]["phase"] == "start" => {
                let (name, arguments) = (&payload["data"]["name"], &payload["data"]["args"]);
                let detail = arguments["command"].as_str().map_or_else(|| arguments.to_string(), str::to_owned);
                let break_line = if std::mem::take(&mut self.streamed).is_empty() { "" } else { "\n" };
                eprintln!("{break_line}[{}] {}", output::text(name), escape_bounded(&detail, 200));
            }
            "exec.approval.requested" => self.add_question(payload),
            "exec.approval.resolved" => {
                let was_shown = self.questions.front().is_some_and(|question| question["id"] == payload["id"]);
                self.questions.retain(|question| question["id"] != payload["id"]);
                if was_shown {
                    let ruling =
                        if payload["decision"].is_null() { &payload["terminalReason"] } else { &payload["decision"] };
                    eprintln!("Approval {}: {}.", output::text(&payload["id"]), output::text(ruling));
                    self.ask();
                }
            }
            _ => {}
        }
        false
    }

    /// An earlier turn's question counts too, as our message waits behind it.
    fn add_question(&mut self, approval: &Value) {
        let known = self.questions.iter().any(|question| question["id"] == approval["id"]);
        if !known && approval["request"]["sessionKey"] == self.session {
            self.questions.push_back(approval.clone());
            if self.questions.len() == 1 {
                self.ask();
            }
        }
    }

    fn ask(&self) {
        let Some(question) = self.questions.front() else { return };
        eprintln!("{}", describe(question));
        let offers_always = question["request"]["allowedDecisions"]
            .as_array()
            .is_some_and(|offered| offered.contains(&json!(Answer::AllowAlways)));
        match self.keyboard {
            Some(_) => eprint!("Allow it? [y]es, {}[n]o: ", if offers_always { "[a]lways, " } else { "" }),
            None => {
                eprintln!("Waiting for: openclaw-supervisor approvals allow|deny {}", output::text(&question["id"]))
            }
        }
    }

    async fn answer(&mut self, line: Option<String>) -> Result<(), ClientError> {
        let answer = match line.as_deref().map(|line| line.trim().to_lowercase()).as_deref() {
            Some("y" | "yes") => Some(Answer::AllowOnce),
            Some("a") => Some(Answer::AllowAlways),
            Some("n" | "no") => Some(Answer::Deny),
            Some(word) => Answer::parse(word),
            None => {
                self.keyboard = None;
                None
            }
        };
        let Some((answer, question)) = answer.zip(self.questions.front()) else {
            self.ask();
            return Ok(());
        };
        match self.client.call("exec.approval.resolve", json!({"id": question["id"], "decision": answer})).await {
            Err(ClientError::Refused(refusal)) => eprintln!("{refusal}"),
            result => drop(result?),
        }
        Ok(())
    }
}
