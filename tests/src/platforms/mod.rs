//! Chat platforms, real or fake, as their users see them. One suite runs over all of them.

pub mod dingtalk;
pub mod discord;
pub mod email;
mod fake;
pub mod feishu;
pub mod googlechat;
pub mod imessage;
pub mod line;
pub mod mattermost;
pub mod msteams;
mod program;
pub mod qqbot;
pub mod signal;
pub mod slack;
pub mod telegram;
pub mod wecom;
pub mod whatsapp;
pub mod whatsapp_cloud;
pub mod zalo;

pub mod irc;
pub mod matrix;
pub mod servers;

pub use async_trait::async_trait;
pub use fake::{Intercepted, Posting, feed::SDK, signing::VECTORS};
use serde_json::Value;

/// One bot account, three users and one group that all four are in. Nothing is shared with another instance, so
/// tests run side by side, and dropping it ends what it started. A method that cannot do its job panics.
#[async_trait]
pub trait Platform: Send + Sync {
    async fn start() -> Self
    where
        Self: Sized;

    /// Its key under `channels`.
    fn name(&self) -> &'static str;

    /// The keys of `channels.NAME` that reach this server as the bot and join the group, and no policy.
    /// For a plugin they include `plugin: { command }`.
    fn config(&self) -> Value;

    fn features(&self) -> Features;

    /// How an allowlist names `user`.
    fn sender_id(&self, user: User) -> String;

    /// The keys of `channels.NAME` that apply `rule`, such as `{ "requireMention": false }`, to the group.
    fn group_config(&self, rule: Value) -> Value;

    /// The group's id in bindings and delivery targets.
    fn group_id(&self) -> String;

    /// Waits until the bot would hear what is said, in the group too. Returns at once where messages wait for it.
    async fn listening(&self);

    /// Returns the message's id once the platform has it.
    async fn say(&self, user: User, place: Place, say: Say) -> String;

    /// Presses the button that `message` has or once had, as a client with a stale view can.
    /// Returns the notice that the presser is shown. Only called if [`Features::buttons`].
    async fn press(&self, user: User, place: Place, message: &str, label: &str) -> String;

    /// Only called if [`Features::reactions`] and not [`Features::buttons`].
    async fn react(&self, user: User, place: Place, message: &str, emoji: &str);

    /// The bot's messages in `place` as they stand now, oldest first. Notices to a presser are not among them.
    async fn shown(&self, place: Place) -> Vec<Shown>;

    /// Whether the bot has ever been seen typing in `place`.
    async fn saw_typing(&self, place: Place) -> bool;

    /// Returns false, having done nothing, if this platform has no such fault.
    async fn inject(&self, fault: Fault) -> bool;

    /// How many times the bot has opened its link or logged in.
    fn connections(&self) -> usize;

    /// What the bot did that the platform rejects or punishes: bad markup, overlong text, a late acknowledgement,
    /// a send during a rate limit, a mention of everyone that took effect. Injected faults are not listed.
    fn violations(&self) -> Vec<String>;

    /// Whether the bot's text carries styles such as bold.
    fn has_markup(&self) -> bool {
        true
    }

    /// Whether it delivers by webhook, so that the bot has no link to lose and learns of a fault only by a probe.
    fn has_webhook(&self) -> bool {
        false
    }

    /// As [`Platform::say`], but the request to the webhook is handed over and not posted.
    fn intercept(&self, _: User, _: Place, _: Say) -> Option<Intercepted> {
        None
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub edits: bool,
    pub threads: bool,
    pub buttons: bool,
    pub reactions: bool,
    pub media: bool,
    pub typing: bool,
    pub history: bool,
    /// A message can quote another.
    pub replies: bool,
    /// The platform marks [`User::Robot`] as a bot, and shows its messages to other bots.
    pub bots: bool,
    /// What is said while the bot is away reaches it when it returns.
    pub backlog: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum User {
    Alice,
    Bob,
    /// Somebody else's bot.
    Robot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The bot can open it first, as if that user had once talked to it.
    Direct(User),
    Group,
    /// One thread or forum topic of the group.
    Thread,
}

#[derive(Clone, Debug, Default)]
pub struct Say {
    pub text: String,
    /// Starts the message with a mention of the bot.
    pub mention: bool,
    pub reply_to: Option<String>,
    pub file: Option<SharedFile>,
}

impl From<&str> for Say {
    fn from(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SharedFile {
    pub name: String,
    pub mime: String,
    pub bytes: Vec<u8>,
}

/// One message of the bot; on IRC, one line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shown {
    pub id: String,
    /// What a reader sees: markup is gone and escapes are undone.
    pub text: String,
    /// What the bot sent, markup included.
    pub source: String,
    /// The labels of its buttons.
    pub buttons: Vec<String>,
    /// The bot's own reactions to it.
    pub reactions: Vec<String>,
    pub reply_to: Option<String>,
    pub edits: usize,
    pub file: Option<SharedFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The next send or edit is answered with 429, and so is any other until the wait is over.
    RateLimit { seconds: u64 },
    /// The next formatted send is rejected for its markup.
    RejectFormatting,
    /// Sends fail with a server error until [`Fault::Heal`].
    FailSends,
    /// The next send fails for good, as when the bot is blocked.
    RefuseSend,
    /// The next send is shown, but its request is never answered.
    SwallowAnswer,
    /// The open link is closed.
    Disconnect,
    /// The open link stays open and answers nothing. A new one works.
    Freeze,
    /// Polls are answered with 409 until [`Fault::Heal`].
    Conflict,
    /// The link is closed and the credential is refused until [`Fault::Heal`].
    Revoke,
    /// The link is closed and refused for a missing intent until [`Fault::Heal`].
    MissingIntent,
    /// Ends the faults that last.
    Heal,
}
