//! What an adapter implements and what it is given. All but `client` is also the wire format of plugins.

mod action;
mod client;
mod error;
mod event;
mod setup;
mod voice;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use action::{Action, Button, ButtonStyle, Command, Done, File, Outgoing, Text};
pub use client::{Client, ClientKind, RunningClient};
pub use error::{Error, ErrorKind};
pub use event::{Attachment, Chat, ChatKind, Event, Message, Press, Quote, Reaction, Sender};
pub use setup::{Adapter, ConfigError, Setup};
pub use voice::VoiceFormat;

/// One account on one chat platform. It only translates: it never retries, queues, splits or judges a sender.
#[async_trait]
pub trait Channel: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// Connects and hands events to `inbox`, in order, until the link fails. The caller starts it again with backoff,
    /// and stops it by dropping the future. `cursor` is the last one that was committed.
    ///
    /// The account's own messages and reactions are never handed over. An event may be handed over twice.
    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error;

    /// Makes one attempt. Calls for different chats may overlap, and the caller sets the deadline.
    async fn perform(&self, action: Action) -> Result<Done, Error>;

    /// Tries the credential without listening, and returns the bot's name. `None` if the platform has no such call.
    async fn identify(&self) -> Option<Result<String, Error>> {
        None
    }

    /// Links the account with a person's help, where no token can. Returns what to tell them at the end.
    /// It is called in place of `listen`, in a plugin whose manifest says `channel.login`.
    async fn login(&self, _screen: &dyn Screen) -> Result<String, Error> {
        Err(Error::permanent("this channel has no login"))
    }

    /// Undoes [`Channel::login`].
    async fn logout(&self) -> Result<String, Error> {
        Err(Error::permanent("this channel has no logout"))
    }
}

/// The terminal of the person who logs in.
#[async_trait]
pub trait Screen: Send + Sync {
    async fn show(&self, notice: Notice) -> Result<(), Error>;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    /// To be drawn as a QR code, above the text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qr: Option<String>,
}

/// Where an adapter leaves what it hears. After an error, `listen` returns it without acknowledging the event.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Returns once `event` and `cursor` are on disk: only then may the platform be told that it arrived.
    /// It never waits for the adapter. For a press it returns a notice, under 200 characters, to show the presser.
    async fn deliver(&self, event: Event, cursor: Option<String>) -> Result<Option<String>, Error>;

    /// Commits a cursor that moved past nothing of interest.
    async fn advance(&self, cursor: String) -> Result<(), Error>;

    /// Reports that the platform answered: call it once connected, when `perform` can work, and after every
    /// successful poll or ping. A channel that is silent for four times [`Setup::ping_seconds`] is restarted.
    fn alive(&self);

    /// Starts the platform's own client, supervised and confined.
    async fn start(&self, client: &Client) -> Result<RunningClient, Error> {
        Err(Error::permanent(format_args!("{} cannot be started from here", client.name)))
    }
}

/// What a platform can do. An action that is not declared is never asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capabilities {
    pub edits: bool,
    pub threads: bool,
    pub buttons: bool,
    /// It can add reactions. One without `buttons` must also report them, since cards are answered that way.
    pub reactions: bool,
    /// It can upload and download files.
    pub media: bool,
    pub typing: bool,
    pub history: bool,
    pub command_menu: bool,
    /// A second send with the same [`Outgoing::key`] shows nothing new.
    pub idempotent_sends: bool,
    /// A voice note is converted to this before it is uploaded, if it can be.
    pub voice_format: Option<VoiceFormat>,
    pub markup: Markup,
    pub limit: Limit,
}

/// The dialect of [`Text::formatted`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Markup {
    #[default]
    Plain,
    TelegramHtml,
    Discord,
    SlackMrkdwn,
    MatrixHtml,
    /// Control codes for bold and italics. A message may have several lines, and each line stands alone.
    Irc,
    /// `*bold*`, `_italic_`, `~struck~` and backticks, with no escapes.
    WhatsApp,
    /// As on WhatsApp, and links as `<address|label>`.
    GoogleChat,
}

/// The most that one message holds. Both forms of a [`Text`] fit, markup included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub length: usize,
    pub unit: Unit,
}

impl Default for Limit {
    fn default() -> Self {
        Self { length: 4000, unit: Unit::Chars }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unit {
    Bytes,
    Chars,
    Utf16,
}

impl Unit {
    pub fn measure(self, text: &str) -> usize {
        match self {
            Self::Bytes => text.len(),
            Self::Chars => text.chars().count(),
            Self::Utf16 => text.encode_utf16().count(),
        }
    }
}
