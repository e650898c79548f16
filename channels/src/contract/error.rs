//! Failures, sorted by what the caller should do next.

use std::{fmt::Display, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause and, where there is one, the fix. It is logged and shown by `status`, so it holds no credential.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ErrorKind {
    /// Nothing more is sent from this account until the wait is over.
    RateLimited { wait_ms: u64 },
    /// The same text is sent again without markup.
    Formatting,
    /// It would fail again: the chat is gone, the bot is blocked, the request is wrong.
    Permanent,
    /// It had no effect and may work later: no connection, a server error, a link that is down.
    Passing,
    /// It may have taken effect: the request went out, and no clear answer came back.
    Unconfirmed,
    /// The platform does not accept the credential.
    Revoked,
    /// Another program is using this account.
    Conflict,
    /// The bot lacks an intent or scope that its owner must turn on.
    MissingIntent,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn passing(message: impl Display) -> Self {
        Self::new(ErrorKind::Passing, message)
    }

    pub fn unconfirmed(message: impl Display) -> Self {
        Self::new(ErrorKind::Unconfirmed, message)
    }

    pub fn permanent(message: impl Display) -> Self {
        Self::new(ErrorKind::Permanent, message)
    }

    /// For a step that shows nothing in a chat, so that it does not matter whether it took effect.
    pub fn repeatable(self) -> Self {
        if self.kind == ErrorKind::Unconfirmed { Self::passing(self) } else { self }
    }

    pub fn rate_limited(wait: Duration) -> Self {
        let wait_ms = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
        Self::new(ErrorKind::RateLimited { wait_ms }, format_args!("rate limited (429) for {wait:?}"))
    }
}
