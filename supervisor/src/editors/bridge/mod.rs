//! Between one editor and the gateway. One task owns all of it.
//!
//! Whatever needs the gateway is a job, and each job is harmless to repeat. So a lost connection only delays them.

mod events;
pub mod plan;
mod prompts;
mod questions;
mod requests;
pub mod tool_calls;
mod view;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use openclaw_acp::agent::{Control, Editor, Incoming, Reply, Request, Requests};
use openclaw_protocol::WireError;
use openclaw_protocol::client::{Client, ClientError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use self::prompts::Prompted;
use self::questions::Questions;
use self::view::View;
use crate::approvals::Answer;
use crate::redact;

/// The cause of the gateway's error for a session that is not there.
pub const NOT_FOUND: &str = "SESSION_NOT_FOUND";
/// How long a supervisor that went away is waited for.
const PATIENCE: Duration = Duration::from_secs(60);
/// Before this, starting another would get in the way of whoever is restarting it.
const RESTART_TIME: Duration = Duration::from_secs(20);
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(3);
const MAX_JOBS: usize = 256;
/// A job during which the connection drops this often is itself the cause.
const MAX_DROPS: u32 = 3;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provenance {
    Off,
    /// Keep with each message where it came from
    Meta,
    /// Also tell the model
    #[value(name = "meta+receipt")]
    MetaAndReceipt,
}

pub struct Options {
    pub agent: Option<String>,
    pub session: Option<String>,
    pub label: Option<String>,
    pub require_existing: bool,
    pub reset: bool,
    pub provenance: Provenance,
}

/// A thread as the gateway describes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub session_id: String,
    /// Of the session that it is attached to, else its own.
    pub session_key: String,
    pub workspace: PathBuf,
    pub title: Option<String>,
    pub notice: Option<String>,
    pub controls: Vec<Control>,
    pub commands: Vec<Slash>,
}

#[derive(Serialize, Deserialize)]
pub struct Slash {
    pub name: String,
    pub about: String,
    pub arguments: String,
}

/// One of the editor's sessions.
struct Thread {
    folder: PathBuf,
    state: State,
    view: View,
    /// The notice that the person has been shown.
    told: Option<String>,
}

enum Job {
    Request(Request, Reply),
    /// By run id.
    Submit(String),
    Abort(String),
    Answer {
        approval: String,
        answer: Answer,
    },
    /// By thread.
    Refresh(String),
    CatchUp(String),
    ListApprovals,
    /// An approval, as the gateway gives it.
    Ask(Value),
}

struct Bridge {
    editor: Editor,
    options: Options,
    /// By the editor's name for each.
    threads: HashMap<String, Thread>,
    /// In the order of their arrival.
    prompts: indexmap::IndexMap<String, Prompted>,
    /// The latest runs whose prompt has its answer, so that a late event is not shown as someone else's.
    answered: VecDeque<String>,
    questions: Questions,
    jobs: VecDeque<Job>,
    /// Cancels and answers that outlasted our patience. They go first on the next connection.
    owed: Vec<Job>,
    /// How often the connection has dropped during the first job.
    drops: u32,
}

/// `connect` is told whether it may start a supervisor.
pub async fn run(
    editor: Editor,
    mut requests: Requests,
    options: Options,
    connect: impl AsyncFn(bool) -> anyhow::Result<Client>,
) {
    let mut bridge = Bridge {
        editor,
        options,
        threads: HashMap::new(),
        prompts: indexmap::IndexMap::new(),
        answered: VecDeque::new(),
        questions: Questions::default(),
        jobs: VecDeque::new(),
        owed: Vec::new(),
        drops: 0,
    };
    let mut client: Option<Client> = None;
    let mut connecting: Option<LocalBoxFuture<anyhow::Result<Client>>> = None;
    let mut lost_at: Option<Instant> = None;
    let mut is_open = true;
    loop {
        if let Some(link) = &mut client
            && let Err(cause) = bridge.work(link).await
        {
            tracing::warn!("lost the supervisor: {cause}");
            (client, lost_at) = (None, Some(Instant::now()));
        }
        if !is_open && (bridge.jobs.is_empty() || lost_at.is_some()) {
            return;
        }
        if client.is_none() && connecting.is_none() && (lost_at.is_some() || !bridge.jobs.is_empty()) {
            let is_needed = !bridge.jobs.is_empty() || !bridge.prompts.is_empty();
            let may_start = is_needed && lost_at.is_none_or(|at| at.elapsed() > RESTART_TIME);
            let (connect, pause) = (&connect, lost_at.map(|at| (at.elapsed() / 4).clamp(MIN_PAUSE, MAX_PAUSE)));
            connecting = Some(Box::pin(async move {
                tokio::time::sleep(pause.unwrap_or_default()).await;
                connect(may_start).await
            }));
        }

        tokio::select! {
            incoming = requests.next(), if is_open && bridge.jobs.len() < MAX_JOBS => match incoming {
                Some(incoming) => bridge.receive(incoming, client.is_some()),
                None => is_open = false,
            },
            (approval, decision) = bridge.questions.next() => bridge.decided(approval, decision),
            Some(event) = async { Some(client.as_mut()?.next_event().await) } => match event {
                Ok(event) => bridge.follow(&event.event, &event.payload),
                Err(cause) => {
                    tracing::warn!("lost the supervisor: {cause}");
                    (client, lost_at) = (None, Some(Instant::now()));
                }
            },
            Some(connected) = async { Some(connecting.as_mut()?.await) } => {
                connecting = None;
                match connected {
                    Ok(link) => {
                        (client, lost_at) = (Some(link), None);
                        bridge.catch_up();
                    }
                    Err(error) if !error.is::<WireError>() && lost_at.is_some_and(|at| at.elapsed() < PATIENCE) => {}
                    Err(error) => {
                        lost_at = None;
                        bridge.give_up(&redact::text(&format!("{error:#}")));
                    }
                }
            }
        }
    }
}

impl Bridge {
    fn receive(&mut self, incoming: Incoming, is_connected: bool) {
        match incoming {
            Incoming::Cancel { session } => self.cancel(&session, is_connected),
            Incoming::Request(Request::Close { session }, reply) => self.close(&session, reply),
            Incoming::Request(Request::Prompt { session, prompt }, reply) => self.prompt(session, prompt, reply),
            Incoming::Request(request, reply) => self.jobs.push_back(Job::Request(request, reply)),
        }
    }

    /// Does every job that waits. The error is why the connection is gone.
    async fn work(&mut self, client: &mut Client) -> Result<(), String> {
        while let Some(mut job) = self.jobs.pop_front() {
            match self.perform(client, &mut job).await {
                Ok(()) => self.drops = 0,
                Err(ClientError::Refused(refusal)) => self.refuse(job, &refusal),
                Err(ClientError::Link(cause)) => {
                    self.drops += 1;
                    if self.drops < MAX_DROPS {
                        self.jobs.push_front(job);
                    } else {
                        let why = format!("The supervisor hangs up on this ({cause}). Is it over limits.frameBytes?");
                        self.refuse(job, &WireError::unavailable(why));
                    }
                    return Err(cause);
                }
            }
        }
        Ok(())
    }

    async fn perform(&mut self, client: &mut Client, job: &mut Job) -> Result<(), ClientError> {
        match job {
            Job::Request(request, reply) => self.serve(client, request, reply).await,
            Job::Submit(run) => self.submit(client, run).await,
            Job::Abort(run) => client.call("chat.abort", json!({"runId": run})).await.map(drop),
            Job::Answer { approval, answer } => {
                client.call("exec.approval.resolve", json!({"id": approval, "decision": answer})).await.map(drop)
            }
            Job::Refresh(thread) => self.refresh(client, thread).await,
            Job::CatchUp(thread) => self.settle_calls(client, thread).await,
            Job::Ask(approval) => self.put_question(client, approval).await,
            Job::ListApprovals => self.list_approvals(client).await,
        }
    }

    fn refuse(&mut self, job: Job, refusal: &WireError) {
        self.drops = 0;
        let mut reply = match job {
            Job::Request(_, reply) => reply,
            Job::Submit(run) => match self.take_prompt(&run) {
                Some(prompted) => prompted.reply,
                None => return,
            },
            _ => return tracing::info!("{refusal}"),
        };
        match refusal.cause() {
            Some(NOT_FOUND) => reply.not_found(&refusal.message),
            _ if refusal.retryable => reply.fail(&refusal.message),
            _ => reply.refuse(&refusal.message),
        }
    }

    /// Events were missed while there was no connection. A prompt's run id makes it harmless to send it again.
    fn catch_up(&mut self) {
        self.owed.drain(..).rev().for_each(|job| self.jobs.push_front(job));
        if self.threads.is_empty() {
            return;
        }
        self.jobs.extend(self.threads.keys().flat_map(|id| [Job::CatchUp(id.clone()), Job::Refresh(id.clone())]));
        let waits = |run: &String| self.jobs.iter().any(|job| matches!(job, Job::Submit(other) if other == run));
        let sent: Vec<_> = self.prompts.keys().filter(|run| !waits(run)).cloned().map(Job::Submit).collect();
        self.jobs.extend(sent.into_iter().chain([Job::ListApprovals]));
    }

    /// Fails all that the editor waits for. Its next request tries again.
    fn give_up(&mut self, why: &str) {
        tracing::warn!("{why}");
        self.questions = Questions::default();
        for job in std::mem::take(&mut self.jobs) {
            match job {
                Job::Request(_, mut reply) => reply.fail(why),
                Job::Abort(_) | Job::Answer { .. } => self.owed.push(job),
                _ => {}
            }
        }
        for run in self.prompts.keys().cloned().collect::<Vec<_>>() {
            if let Some(mut prompted) = self.take_prompt(&run) {
                let kept =
                    if prompted.was_sent { " If it has the message, it answers it once it is back." } else { "" };
                prompted.reply.fail(format!("{why}.{kept}"));
            }
        }
    }

    /// Several threads can be attached to one session.
    fn threads_of(&self, key: &str) -> Vec<String> {
        self.threads.iter().filter(|(_, it)| it.state.session_key == key).map(|(id, _)| id.clone()).collect()
    }
}

/// A payload from the gateway.
fn read<T: serde::de::DeserializeOwned>(payload: Value) -> Result<T, WireError> {
    serde_json::from_value(payload)
        .map_err(|error| WireError::unavailable(format!("cannot read the supervisor's answer: {error}")))
}

fn not_open(thread: &str) -> WireError {
    WireError::invalid(format!("The session {thread:?} is not open. Load or resume it first."))
        .with_details(json!({"code": NOT_FOUND}))
}
