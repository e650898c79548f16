//! A supervisor on one platform. Alice is its owner; Bob may chat and nothing more.

use crate::platforms::{Place, Platform, Say, Shown, User, telegram::Telegram};
use crate::{Backend, PATIENCE, Scene, Supervisor, eventually, merge};
use serde_json::{Value, json};

pub const ALICE: Place = Place::Direct(User::Alice);
pub const BOB: Place = Place::Direct(User::Bob);

pub struct Stage {
    supervisor: Option<Supervisor>,
    pub scene: Scene,
    pub platform: Box<dyn Platform>,
}

pub struct Card {
    pub id: String,
    /// The message that is answered: on IRC, the card's last line.
    pub message: Shown,
}

pub async fn telegram() -> Box<dyn Platform> {
    Box::new(Telegram::start().await)
}

pub fn mention(text: &str) -> Say {
    Say { mention: true, ..text.into() }
}

impl Stage {
    /// `channel` is merged into the platform's section.
    pub async fn start(platform: Box<dyn Platform>, channel: Value) -> Self {
        Self::prepare(platform, Backend::Embedded, channel).await.unwrap().started().await
    }

    /// `None` if the backend's program is not installed.
    pub async fn prepare(platform: Box<dyn Platform>, backend: Backend, channel: Value) -> Option<Self> {
        let everyone = [User::Alice, User::Bob, User::Robot].map(|user| platform.sender_id(user));
        let mut section = platform.config();
        merge(&mut section, json!({"allowFrom": everyone[..2], "groupAllowFrom": everyone, "streaming": "off"}));
        merge(&mut section, platform.group_config(json!({})));
        merge(&mut section, channel);
        let config = json!({
            "channels": {platform.name(): section},
            "commands": {"ownerAllowFrom": [format!("{}:{}", platform.name(), everyone[0])]},
            "messages": {"queue": {"mode": "followup"}},
        });
        Some(Self { supervisor: None, scene: Scene::with_backend(backend, config).await?, platform })
    }

    pub async fn started(mut self) -> Self {
        self.resume().await;
        self
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.supervisor.take().unwrap().kill().await;
    }

    pub async fn launch(&mut self) {
        self.supervisor = Some(self.scene.start().await);
    }

    /// Launches the supervisor, and waits until the bot listens.
    pub async fn resume(&mut self) {
        self.launch().await;
        self.health("the channel to connect", |health| health["state"] == "healthy").await;
        self.platform.listening().await;
    }

    /// While the supervisor is down: as if it had been so for two days.
    pub fn age(&self, table: &str, column: &str) {
        self.shift(table, column, -48);
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.scene.state.join("state.db")).unwrap()
    }

    pub fn shift(&self, table: &str, column: &str, hours: i64) {
        let sql = format!("UPDATE {table} SET {column} = {column} + ? * 3600 * 1000");
        assert!(self.database().execute(&sql, [hours]).unwrap() > 0);
    }

    pub fn supervisor(&self) -> &Supervisor {
        self.supervisor.as_ref().unwrap()
    }

    /// Waits until the account's entry in `channels.status` fits. The client cannot approve, so it changes nothing.
    pub async fn health(&self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        let mut reader = crate::Operator::connect(&self.supervisor().url, &["operator.read"]).await;
        let look = async || {
            let status = reader.call("channels.status", Value::Null).await;
            status["accounts"].as_array()?.iter().find(|it| it["channel"] == self.platform.name() && fits(it)).cloned()
        };
        eventually(what, look).await
    }

    pub async fn drained(&self) {
        self.health("the outbox to empty", |health| health["queued"] == 0).await;
    }

    pub fn who(&self, user: User) -> String {
        format!("{}:{}", self.platform.name(), self.platform.sender_id(user))
    }

    pub async fn say(&self, user: User, place: Place, say: impl Into<Say>) -> String {
        self.platform.say(user, place, say.into()).await
    }

    /// Says `text` to the bot, and waits for the scripted model's echo.
    pub async fn chat(&self, user: User, place: Place, text: &str) -> Shown {
        self.say(user, place, Say { mention: !matches!(place, Place::Direct(_)), ..text.into() }).await;
        self.sees(place, &format!("ECHO: {text}")).await
    }

    /// Waits until `find` finds something among the bot's messages, and shows them if it never does.
    pub async fn finds<T>(&self, place: Place, what: &str, find: impl Fn(&[Shown]) -> Option<T>) -> T {
        let started = std::time::Instant::now();
        loop {
            let shown = self.platform.shown(place).await;
            if let Some(found) = find(&shown) {
                return found;
            }
            let violations = self.platform.violations();
            assert!(started.elapsed() < PATIENCE, "no {what:?} in {place:?}: {shown:#?}\nviolations: {violations:?}");
            tokio::time::sleep(std::time::Duration::from_millis(25)).await;
        }
    }

    pub async fn sees(&self, place: Place, text: &str) -> Shown {
        self.finds(place, text, |shown| shown.iter().rfind(|message| message.text.contains(text)).cloned()).await
    }

    pub async fn texts(&self, place: Place) -> Vec<String> {
        self.platform.shown(place).await.into_iter().map(|message| message.text).collect()
    }

    pub async fn count(&self, place: Place, text: &str) -> usize {
        self.texts(place).await.iter().filter(|shown| shown.contains(text)).count()
    }

    /// Waits until the open card that shows `command` can be answered.
    pub async fn card(&self, place: Place, command: &str) -> Card {
        let features = self.platform.features();
        let find = |shown: &[Shown]| {
            let from = shown.iter().rposition(|message| message.text.contains(command))?;
            let message = shown[from..].iter().find(|message| message.text.contains("/approve "))?.clone();
            let id = message.text.split_once("/approve ")?.1.split(' ').next()?.to_owned();
            let is_ready =
                features.buttons || !features.reactions || message.reactions.iter().any(|emoji| emoji == "❌");
            is_ready.then_some(Card { id, message })
        };
        self.finds(place, &format!("card for {command}"), find).await
    }

    /// Answers in the platform's own way, and returns the notice if it gives one.
    pub async fn answer(&self, user: User, place: Place, card: &Card, label: &str) -> Option<String> {
        let (emoji, word) = match label {
            "Allow once" => ("✅", "allow-once"),
            "Always" => ("♾️", "allow-always"),
            _ => ("❌", "deny"),
        };
        let features = self.platform.features();
        if features.buttons {
            return Some(self.platform.press(user, place, &card.message.id, label).await);
        }
        if features.reactions {
            self.platform.react(user, place, &card.message.id, emoji).await;
        } else {
            let command = format!("/approve {} {word}", card.id);
            self.say(user, place, Say { mention: place == Place::Group, ..command.as_str().into() }).await;
        }
        None
    }

    /// Answers, and expects to be told `text`: in a notice where there are such, and else in the chat.
    pub async fn answer_and_learn(&self, user: User, place: Place, card: &Card, label: &str, text: &str) {
        match self.answer(user, place, card, label).await {
            Some(notice) => crate::assert_has(notice, text),
            None => drop(self.sees(place, text).await),
        }
    }

    /// Waits until the card says `outcome`, and checks that it can no longer be pressed.
    pub async fn closed(&self, place: Place, card: &Card, outcome: &str) {
        let line = format!("Approval {}: {outcome}", card.id);
        let edits = self.platform.features().edits;
        let is_it = |message: &&Shown| message.text.contains(&line) && (!edits || message.id == card.message.id);
        let message = self.finds(place, &line, |shown| shown.iter().find(is_it).cloned()).await;
        assert_eq!(message.buttons, [""; 0]);
    }
}

/// Every test also shows that the platform rejected nothing.
impl Drop for Stage {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let violations = self.platform.violations();
            assert!(violations.is_empty(), "{violations:#?}\n{}", self.scene.log());
        }
    }
}
