//! Drives one adapter or plugin through the public contract, with no supervisor in between.

use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

use openclaw_channels::{
    ADAPTERS, Action, Channel, Chat, Done, Error, Event, File, Inbox, Message, Outgoing, Setup, Text, async_trait,
    plugin::Plugin,
};
use openclaw_tests::platforms::{Platform, User::Alice, servers::until};
use openclaw_tests::{assert_has, stage::ALICE};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    task::JoinSet,
};

/// Starts a real server, or skips the test where it is not installed.
macro_rules! start {
    ($platform:ty) => {
        if <$platform>::is_installed() { <$platform>::start().await } else { return }
    };
}
pub(crate) use start;

pub struct Bare {
    name: &'static str,
    pub setup: Setup,
    pub heard: Arc<Heard>,
    running: Option<Running>,
    _state: TempDir,
}

struct Running {
    channel: Arc<dyn Channel>,
    listener: JoinSet<()>,
    process: Option<Child>,
}

#[derive(Default)]
pub struct Heard(Mutex<Log>);

#[derive(Default)]
pub struct Log {
    /// Makes the next delivery fail, as a crash before its commit would.
    pub refuse: bool,
    pub cursor: Option<String>,
    events: Vec<Event>,
    read: usize,
    alive: usize,
    ended: Option<Error>,
}

impl Log {
    pub fn delivered(&self) -> usize {
        self.events.len()
    }
}

impl Heard {
    pub fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.0.lock().expect("no panic")
    }
}

#[async_trait]
impl Inbox for Heard {
    async fn deliver(&self, event: Event, cursor: Option<String>) -> Result<Option<String>, Error> {
        let mut log = self.log();
        if std::mem::take(&mut log.refuse) {
            return Err(Error::passing("the disk is full"));
        }
        log.events.push(event);
        log.cursor = cursor.or(log.cursor.take());
        Ok(None)
    }

    async fn advance(&self, cursor: String) -> Result<(), Error> {
        self.log().cursor = Some(cursor);
        Ok(())
    }

    fn alive(&self) {
        self.log().alive += 1;
    }
}

impl Bare {
    /// Not started yet. `extra` replaces keys of the platform's config, and a null removes one.
    pub fn new(platform: &(impl Platform + ?Sized), extra: Value) -> Self {
        let (mut config, state) = (platform.config(), TempDir::new().expect("a folder"));
        let keys = config.as_object_mut().expect("an object");
        keys.extend(extra.as_object().expect("an object").clone());
        keys.retain(|_, value| !value.is_null());
        let (account, state_dir) = ("default".into(), state.path().into());
        let setup = Setup { account, config, state_dir, ping_seconds: 1, unknown: Vec::new() };
        Self { name: platform.name(), setup, heard: Arc::default(), running: None, _state: state }
    }

    pub async fn started(platform: &(impl Platform + ?Sized), extra: Value) -> Self {
        let mut bare = Self::new(platform, extra);
        bare.start().await.expect("a channel that is up");
        bare
    }

    /// Starts again from the last cursor, and returns once the channel is alive or has failed.
    pub async fn start(&mut self) -> Result<(), Error> {
        self.kill().await;
        let mut setup = self.setup.clone();
        let (channel, process): (Arc<dyn Channel>, _) = match setup.config["plugin"]["command"].as_str() {
            Some(command) => {
                let mut command = Command::new(command);
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
                let mut child = command.spawn().expect("the plugin");
                let (stdout, stdin) = child.stdout.take().zip(child.stdin.take()).expect("pipes");
                (Arc::new(Plugin::connect(stdout, stdin, &mut setup).await?), Some(child))
            }
            None => {
                let adapter = ADAPTERS.iter().find(|adapter| adapter.name == self.name).expect("an adapter");
                ((adapter.build)(&mut setup).map_err(Error::permanent)?, None)
            }
        };
        self.listen(channel, process).await
    }

    /// Listens again on the same channel, as the supervisor does after a failure.
    pub async fn reconnect(&mut self) -> Result<(), Error> {
        let Running { channel, mut listener, process } = self.running.take().expect("a running channel");
        listener.shutdown().await;
        self.listen(channel, process).await
    }

    async fn listen(&mut self, channel: Arc<dyn Channel>, process: Option<Child>) -> Result<(), Error> {
        let cursor = {
            let mut log = self.heard.log();
            (log.alive, log.ended) = (0, None);
            log.cursor.clone()
        };
        let (listening, heard, mut listener) = (channel.clone(), self.heard.clone(), JoinSet::new());
        listener.spawn(async move {
            let error = listening.listen(cursor, heard.clone()).await;
            heard.log().ended = Some(error);
        });
        self.running = Some(Running { channel, listener, process });
        self.wait("a sign of life", |log| log.ended.clone().map(Err).or((log.alive > 0).then_some(Ok(())))).await
    }

    pub async fn kill(&mut self) {
        if let Some(mut running) = self.running.take() {
            running.listener.shutdown().await;
            if let Some(mut process) = running.process {
                process.kill().await.expect("the plugin to end");
            }
        }
    }

    pub async fn ended(&self) -> Error {
        self.wait("the end of listening", |log| log.ended.clone()).await
    }

    /// Waits out a whole poll or ping that starts after this call.
    pub async fn settle(&self) {
        let before = self.heard.log().alive;
        self.wait("two more polls", |log| (log.alive >= before + 2).then_some(())).await;
    }

    pub async fn event(&self) -> Event {
        self.wait("an event", |log| {
            let event = log.events.get(log.read).cloned();
            assert!(event.is_some() || log.ended.is_none(), "the channel ended: {:?}", log.ended);
            log.read += usize::from(event.is_some());
            event
        })
        .await
    }

    pub async fn message(&self) -> Message {
        match self.event().await {
            Event::Message(message) => *message,
            other => panic!("not a message: {other:?}"),
        }
    }

    pub async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.running.as_ref().expect("a running channel").channel.perform(action).await
    }

    /// Returns the new message's id.
    pub async fn send(&self, chat: &Chat, text: &str, key: &str) -> Result<String, Error> {
        let message = Outgoing { chat: chat.clone(), text: plain(text), key: key.into(), ..Outgoing::default() };
        match self.perform(Action::Send(message)).await? {
            Done::Sent { message } => Ok(message),
            other => panic!("not sent: {other:?}"),
        }
    }

    pub async fn upload(&self, chat: &Chat, name: &str, mime: &str, bytes: &[u8]) -> Result<Done, Error> {
        let file = File { name: name.into(), mime: mime.into(), bytes: bytes.into() };
        let key = uuid::Uuid::new_v4().simple().to_string()[..20].into();
        self.perform(Action::Upload { chat: chat.clone(), file, key }).await
    }

    pub async fn open_direct(&self, user: &str) -> Result<Chat, Error> {
        match self.perform(Action::OpenDirect { user: user.into() }).await? {
            Done::Chat { chat } => Ok(chat),
            other => panic!("not a chat: {other:?}"),
        }
    }

    async fn wait<T>(&self, what: &str, look: impl Fn(&mut Log) -> Option<T>) -> T {
        until(what, || async { look(&mut self.heard.log()) }).await
    }
}

pub fn plain(text: &str) -> Text {
    Text { plain: text.into(), formatted: None }
}

/// For a platform that hands a message over only once.
pub async fn outlives_a_failed_commit(platform: &dyn Platform, keys: Value) {
    let mut bot = Bare::started(platform, keys).await;
    platform.listening().await;
    bot.heard.log().refuse = true;
    platform.say(Alice, ALICE, "kept".into()).await;
    assert_has(bot.ended().await.message, "the disk is full");
    bot.heard.log().refuse = true;
    assert_has(bot.reconnect().await.unwrap_err().message, "the disk is full");
    bot.reconnect().await.unwrap();
    assert_eq!(bot.message().await.text, "kept");
    bot.reconnect().await.unwrap();
    assert_eq!(bot.heard.log().delivered(), 1);
}
