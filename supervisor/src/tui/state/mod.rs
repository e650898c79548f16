//! All that the screen shows, and the requests that keep it true.

mod conversation;
pub mod entry;
mod news;
mod questions;
mod scroll;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use openclaw_protocol::session_key::SessionKey;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::conversation::Conversation;
use self::questions::Question;
use self::scroll::Scroll;
use super::draw::Look;
use super::input::editor::Editor;
use super::input::history::History;
use super::input::picker::{Picker, Subject};
use super::link::Request;
use crate::random;

/// The most that `chat.history` gives at once.
const MAX_MESSAGES: u32 = 1000;
const OLDER_MESSAGES: u32 = 200;
const ACTIVITY_CHECK: Duration = Duration::from_secs(2);

pub struct Options {
    pub session: SessionKey,
    /// As `agents.list` gives them.
    pub agents: Value,
    pub first_message: Option<String>,
    pub history_limit: u32,
    pub thinking: Option<String>,
    pub timeout_ms: Option<u32>,
}

/// What a reply is for.
pub enum Purpose {
    Transcript {
        key: String,
        is_older: bool,
    },
    /// A fresh list of agents, for a key whose agent was not in the last one.
    Opening(SessionKey),
    Description,
    Message {
        run: String,
        text: String,
    },
    Outcome(String),
    Questions,
    Commands,
    Choices(Subject),
    /// Its effect arrives as an event.
    Order,
}

#[derive(Default)]
pub struct Session {
    pub key: String,
    pub label: Option<String>,
    pub model: Option<String>,
    pub node: Option<String>,
    pub tokens: u64,
    workspace: Option<String>,
}

pub struct Chat {
    pub session: Session,
    pub conversation: Conversation,
    pub scroll: Scroll,
    pub look: Look,
    pub editor: Editor,
    pub history: History,
    pub picker: Option<Picker>,
    pub questions: Vec<Question>,
    /// Their names and descriptions.
    pub plugin_commands: Vec<(String, String)>,
    /// The approval that the last frame showed, and the one that it showed when the editor's text was begun.
    pub question_in_view: Option<String>,
    pub question_at_draft: Option<String>,
    /// Shown until the next key.
    pub hint: Option<String>,
    /// Why there is no connection.
    pub outage: Option<String>,
    pub busy_since: Option<Instant>,
    pub wants_mouse: bool,
    /// Messages, answers and stops that the supervisor has not confirmed.
    pub unanswered: usize,
    options: Options,
    requests: mpsc::Sender<Request>,
    message_limit: u32,
    has_older: bool,
    checked_at: Instant,
}

impl Chat {
    pub fn new(requests: mpsc::Sender<Request>, options: Options, history: History) -> Self {
        let mut chat = Self {
            session: Session::default(),
            conversation: Conversation::default(),
            scroll: Scroll::default(),
            look: Look::default(),
            editor: Editor::default(),
            history,
            picker: None,
            questions: Vec::new(),
            plugin_commands: Vec::new(),
            question_in_view: None,
            question_at_draft: None,
            hint: None,
            outage: None,
            busy_since: None,
            wants_mouse: true,
            unanswered: 0,
            message_limit: options.history_limit,
            options,
            requests,
            has_older: false,
            checked_at: Instant::now(),
        };
        chat.open(&chat.options.session.clone());
        chat.ask("exec.approval.list", Value::Null, Purpose::Questions);
        chat.ask("commands.list", json!({}), Purpose::Commands);
        if let Some(text) = chat.options.first_message.take() {
            chat.send(&text);
        }
        chat
    }

    pub fn is_animated(&self) -> bool {
        self.busy_since.is_some() && self.outage.is_none() && self.questions.is_empty()
    }

    pub fn send(&mut self, text: &str) {
        let run = random::uuid();
        let params = json!({"sessionKey": self.session.key, "message": text, "idempotencyKey": run,
            "thinking": self.options.thinking, "timeoutMs": self.options.timeout_ms});
        self.conversation.sent(&run, text);
        self.ask("chat.send", params, Purpose::Message { run, text: text.to_owned() });
        self.keep_time();
    }

    pub fn stop(&mut self) {
        if self.outage.is_some() {
            // Held back, it could stop a later turn.
            self.hint = Some("The supervisor is away, so nothing can be stopped.".into());
        } else if self.conversation.is_busy() || self.question().is_some_and(|it| it.is_of(&self.session)) {
            self.ask("chat.abort", json!({"sessionKey": self.session.key}), Purpose::Order);
        }
    }

    pub fn scroll_by(&mut self, rows: isize) {
        if self.scroll.by(rows) && self.message_limit < MAX_MESSAGES && std::mem::take(&mut self.has_older) {
            self.message_limit += OLDER_MESSAGES;
            self.ask_for_transcript(true);
        }
    }

    pub fn offer(&mut self, subject: Subject) {
        self.picker = Some(Picker::new(subject));
        let (method, params) = subject.request(self.session.agent());
        self.ask(method, params, Purpose::Choices(subject));
    }

    pub fn choose(&mut self, subject: Subject, name: &str) {
        let key = match subject {
            Subject::Model => return self.send(&format!("/model {name}")),
            Subject::Session => SessionKey::parse(name, self.session.agent()),
            Subject::Agent => SessionKey::main(name),
        };
        match key {
            Ok(key) if self.options.check(&key).is_ok() => self.open(&key),
            Ok(key) => self.ask("agents.list", Value::Null, Purpose::Opening(key)),
            Err(problem) => self.conversation.complain(problem.to_string()),
        }
    }

    /// A session can count as active for a moment after its last event, so one that says nothing is asked.
    pub fn check_activity(&mut self) {
        if self.conversation.is_busy_unheard() && self.checked_at.elapsed() > ACTIVITY_CHECK {
            self.checked_at = Instant::now();
            self.describe();
        }
    }

    /// What the person should know once the screen is gone.
    pub fn farewell(&self) -> Option<String> {
        let key = openclaw_policies::display::escape(&self.session.key);
        let back = format!("openclaw-supervisor tui --session {}", shlex::try_quote(&key).unwrap_or_default());
        if self.unanswered > 0 {
            Some(format!("What you last sent has not reached the supervisor. Up recalls it in: {back}\n"))
        } else {
            self.conversation.is_busy().then(|| format!("The turn goes on. To return to it: {back}\n"))
        }
    }

    fn open(&mut self, key: &SessionKey) {
        self.session = Session { key: key.to_string(), ..Session::default() };
        (self.conversation, self.scroll, self.busy_since) = Default::default();
        (self.message_limit, self.has_older) = (self.options.history_limit, false);
        // Until the session exists, it has its agent's model.
        let agent = self.options.agent(key.agent());
        self.session.model = agent["model"]["primary"].as_str().map(str::to_owned);
        if let Some(problem) = agent["problem"].as_str() {
            self.conversation.complain(problem);
        }
        self.load();
    }

    fn workspace(&self) -> PathBuf {
        let agents = text(&self.options.agent(self.session.agent())["workspace"]);
        self.session.workspace.as_deref().unwrap_or(agents).into()
    }

    fn load(&mut self) {
        self.ask_for_transcript(false);
    }

    fn ask_for_transcript(&mut self, is_older: bool) {
        let key = self.session.key.clone();
        let params = json!({"sessionKey": key, "limit": self.message_limit});
        self.ask("chat.history", params, Purpose::Transcript { key, is_older });
    }

    fn describe(&mut self) {
        self.ask("sessions.describe", json!({"key": self.session.key}), Purpose::Description);
    }

    fn ask(&mut self, method: &'static str, params: Value, purpose: Purpose) {
        let counts = matches!(purpose, Purpose::Message { .. } | Purpose::Order);
        match self.requests.try_send(Request { method, params, purpose }) {
            Ok(()) => self.unanswered += usize::from(counts),
            Err(full) => self.refused(full.into_inner().purpose, "too much waits for the supervisor already".into()),
        }
    }

    fn keep_time(&mut self) {
        self.busy_since = self.conversation.is_busy().then(|| self.busy_since.unwrap_or_else(Instant::now));
    }
}

impl Options {
    /// Refuses the key of an agent that does not exist.
    pub fn check(&self, key: &SessionKey) -> Result<(), String> {
        if self.agent(key.agent()).is_object() {
            return Ok(());
        }
        let known: Vec<_> = self.agents.as_array().into_iter().flatten().map(|agent| text(&agent["id"])).collect();
        Err(format!("there is no agent \"{}\"; choose one of {}", key.agent(), known.join(", ")))
    }

    fn agent(&self, id: &str) -> &Value {
        self.agents.as_array().into_iter().flatten().find(|agent| agent["id"] == id).unwrap_or(&Value::Null)
    }
}

impl Session {
    pub fn agent(&self) -> &str {
        self.key.split(':').nth(1).unwrap_or_default()
    }

    fn update(&mut self, wire: &Value) {
        if wire.is_object() {
            let field = |name: &str| wire[name].as_str().map(str::to_owned);
            self.model = field("modelProvider").zip(field("model")).map(|(provider, id)| format!("{provider}/{id}"));
            (self.label, self.node, self.workspace) = (field("label"), field("node"), field("workspace"));
            self.tokens = wire["totalTokens"].as_u64().unwrap_or(0);
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
