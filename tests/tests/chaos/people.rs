//! An operator on the gateway and Alice in a chat. They ask for work, answer approvals and write down what they see.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use openclaw_protocol::client::{Client, ClientError, Endpoint};
use openclaw_tests::connect_request;
use openclaw_tests::platforms::telegram::Telegram;
use openclaw_tests::platforms::{Platform, Shown, User};
use openclaw_tests::stage::ALICE;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::work::{Answer, Kind, Work, name_in};

const MAX_OPEN: usize = 12;
const MAX_OPEN_IN_CHAT: usize = 3;
/// Alice starts a new conversation after so many messages.
const CONVERSATION: usize = 15;

#[derive(Clone, Default)]
pub struct Notes {
    pub work: BTreeMap<String, Work>,
    /// By run id, each outcome that the gateway announced.
    pub announced: BTreeMap<String, Vec<String>>,
    /// By run id, each outcome that it gave when asked.
    pub reported: BTreeMap<String, Vec<String>>,
    /// The work that someone allowed while it had left no mark yet.
    pub allowed: BTreeSet<String>,
    /// By approval id, how it was announced to have ended.
    pub rulings: BTreeMap<String, String>,
    /// The ids of Alice's messages that are owed a reply, oldest first.
    pub said: Vec<String>,
    /// The bot's messages in her chat.
    pub shown: Vec<Shown>,
    /// How many events have come.
    pub events: usize,
    /// What the gateway has not acknowledged yet.
    unsent: VecDeque<String>,
    /// What it has, and has not been seen to end.
    open: BTreeSet<String>,
}

#[derive(Clone)]
pub struct People {
    notes: Arc<Mutex<Notes>>,
    telegram: Telegram,
    url: String,
    mark_files: [PathBuf; 2],
}

impl Notes {
    pub fn is_all_sent(&self) -> bool {
        self.unsent.is_empty()
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len() + self.open.len() + self.open_in_chat()
    }

    /// The bot's replies to one of Alice's messages.
    pub fn replies(&self, message: &str) -> impl Iterator<Item = &str> {
        let quotes_it = move |shown: &&Shown| shown.reply_to.as_deref() == Some(message);
        self.shown.iter().filter(quotes_it).map(|shown| shown.text.as_str())
    }

    /// Replies come in order, so the latest tells.
    fn open_in_chat(&self) -> usize {
        let latest = self.shown.iter().rev().find_map(|shown| shown.reply_to.as_ref());
        self.said.iter().rev().take_while(|id| Some(*id) != latest).count()
    }
}

impl People {
    pub fn gather(url: String, telegram: Telegram, mark_files: [PathBuf; 2]) -> Self {
        let people = Self { notes: Arc::default(), telegram, url, mark_files };
        tokio::spawn(people.clone().operate());
        tokio::spawn(people.clone().read_chat());
        people
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap()
    }

    /// How many marks each name has left, on either machine.
    pub fn marks(&self) -> BTreeMap<String, usize> {
        let mut marks = BTreeMap::new();
        for text in self.mark_files.iter().flat_map(std::fs::read_to_string) {
            text.lines().for_each(|name| *marks.entry(name.to_owned()).or_default() += 1);
        }
        marks
    }

    pub async fn connect(&self) -> Result<Client, ClientError> {
        let connect = connect_request(&["operator.admin"]);
        Client::connect(Endpoint { url: self.url.clone(), connect, device: None }).await
    }

    /// Returns the work's name, or `None` if too much is open already.
    pub async fn ask(&self, kind: Kind, answer: Answer) -> Option<String> {
        let mut work = Work::new(self.notes().work.len(), kind, answer);
        if kind.is_chat() {
            if self.notes().said.len() % CONVERSATION == CONVERSATION - 1 {
                // It would stop what is open, and a stopped turn says nothing.
                (self.notes().open_in_chat() == 0).then_some(())?;
                self.say_for_a_reply("/new").await;
            }
            (self.notes().open_in_chat() < MAX_OPEN_IN_CHAT).then_some(())?;
            work.receipt = Some(self.say_for_a_reply(&work.text()).await);
        } else {
            let mut notes = self.notes();
            (notes.unsent.len() + notes.open.len() < MAX_OPEN).then_some(())?;
            notes.unsent.push_back(work.name.clone());
        }
        let name = work.name.clone();
        self.notes().work.insert(name.clone(), work);
        Some(name)
    }

    pub async fn look_at_chat(&self) {
        let shown = self.telegram.shown(ALICE).await;
        self.notes().shown = shown;
    }

    async fn say_for_a_reply(&self, text: &str) -> String {
        let id = self.telegram.say(User::Alice, ALICE, text.into()).await;
        self.notes().said.push(id.clone());
        id
    }

    /// The word with which to answer the approval of `command`, if that is for the chat or else for the operator.
    fn decide(&self, command: &str, in_chat: bool) -> Option<&'static str> {
        let work = self.notes().work.get(name_in(command)?).cloned().filter(|work| work.kind.is_chat() == in_chat)?;
        match work.answer {
            Answer::Silence => None,
            Answer::Deny => Some("deny"),
            Answer::Allow => {
                if !self.marks().contains_key(&work.name) {
                    self.notes().allowed.insert(work.name);
                }
                Some("allow-once")
            }
        }
    }

    async fn read_chat(self) {
        let mut read = 0;
        loop {
            sleep(Duration::from_millis(150)).await;
            self.look_at_chat().await;
            let fresh = self.notes().shown[read..].to_vec();
            read += fresh.len();
            for card in fresh.iter().filter(|shown| !shown.buttons.is_empty()) {
                let id = card.text.split_once("/approve ").unwrap().1.split(' ').next().unwrap();
                if let Some(word) = self.decide(&card.text, true) {
                    self.telegram.say(User::Alice, ALICE, format!("/approve {id} {word}").as_str().into()).await;
                }
            }
        }
    }

    async fn operate(self) {
        loop {
            if let Ok(mut client) = self.connect().await {
                let _link_lost = self.attend(&mut client).await;
                // Those that came in during the last call.
                while let Ok(Ok(event)) = timeout(Duration::ZERO, client.next_event()).await {
                    self.note(&event.event, &event.payload);
                }
            }
            sleep(Duration::from_millis(40)).await;
        }
    }

    async fn attend(&self, client: &mut Client) -> Result<(), ClientError> {
        // A person takes a while to answer, and a kill should often come first.
        const THOUGHT: Duration = Duration::from_millis(200);
        let open = self.notes().open.clone();
        for run in open {
            let asked = unless_refused(client.call("agent.wait", json!({"runId": run, "timeoutMs": 0})).await)?;
            let mut notes = self.notes();
            match asked.as_ref().map(outcome_of) {
                Some(None) => continue,
                Some(Some(outcome)) => notes.reported.entry(run.clone()).or_default().push(outcome),
                None => {}
            }
            notes.open.remove(&run);
        }
        let (mut answer_at, mut send_at) = (Some(Instant::now()), Instant::now());
        loop {
            if Instant::now() >= send_at && !self.send(client).await? {
                send_at = Instant::now() + THOUGHT;
            }
            if answer_at.take_if(|at| *at <= Instant::now()).is_some() && !self.answer(client).await? {
                answer_at = Some(Instant::now() + THOUGHT);
            }
            while let Ok(event) = timeout(Duration::from_millis(10), client.next_event()).await {
                let event = event?;
                self.note(&event.event, &event.payload);
                if event.event == "exec.approval.requested" {
                    answer_at.get_or_insert(Instant::now() + THOUGHT);
                }
            }
        }
    }

    /// A message is sent under one key until it is acknowledged. A job has no key, so it is sent once. False if refused.
    async fn send(&self, client: &mut Client) -> Result<bool, ClientError> {
        let next = |notes: &Notes| notes.unsent.front().map(|name| notes.work[name].clone());
        while let Some(work) = { next(&self.notes()) } {
            let (method, params) = work.request();
            let answer = client.call(method, params).await;
            let mut notes = self.notes();
            if answer.is_ok() || work.kind.is_job() {
                notes.unsent.pop_front();
            }
            let Some(answer) = unless_refused(answer)? else { return Ok(false) };
            let receipt = answer[if work.kind.is_job() { "id" } else { "runId" }].as_str().unwrap();
            notes.work.get_mut(&work.name).unwrap().receipt = Some(receipt.to_owned());
            if matches!(answer["status"].as_str(), Some("started" | "in_flight")) {
                notes.open.insert(work.name);
            }
        }
        Ok(true)
    }

    /// False if an answer was refused.
    async fn answer(&self, client: &mut Client) -> Result<bool, ClientError> {
        let Some(pending) = unless_refused(client.call("exec.approval.list", Value::Null).await)? else {
            return Ok(false);
        };
        for approval in pending.as_array().unwrap() {
            let Some(word) = self.decide(approval["request"]["command"].as_str().unwrap(), false) else { continue };
            let answer = json!({"id": approval["id"], "decision": word});
            if unless_refused(client.call("exec.approval.resolve", answer).await)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn note(&self, event: &str, payload: &Value) {
        let (mut notes, text) = (self.notes(), |value: &Value| value.as_str().unwrap_or_default().to_owned());
        notes.events += 1;
        let outcome = match (event, payload["state"].as_str()) {
            ("chat", Some("final")) => format!("ok: {}", text(&payload["message"]["content"][0]["text"])),
            ("chat", Some("error")) => format!("error: {}", text(&payload["errorMessage"])),
            ("chat", Some("aborted")) => "aborted".to_owned(),
            ("exec.approval.resolved", _) => {
                let ruling = text(&payload["decision"]) + &text(&payload["terminalReason"]);
                notes.rulings.insert(text(&payload["id"]), ruling);
                return;
            }
            _ => return,
        };
        notes.open.remove(&text(&payload["runId"]));
        notes.announced.entry(text(&payload["runId"])).or_default().push(outcome);
    }
}

/// Of an answer to `agent.wait`, in the words that are noted of an event.
pub fn outcome_of(answer: &Value) -> Option<String> {
    match answer["status"].as_str()? {
        "timeout" => None,
        "aborted" => Some("aborted".into()),
        status => Some(format!("{status}: {}", answer["result"]["payloads"][0]["text"].as_str()?)),
    }
}

fn unless_refused(answer: Result<Value, ClientError>) -> Result<Option<Value>, ClientError> {
    match answer {
        Err(ClientError::Refused(_)) => Ok(None),
        answer => answer.map(Some),
    }
}
