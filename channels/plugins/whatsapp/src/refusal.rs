//! WhatsApp's ways to say no, as errors that say what to do.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use openclaw_channels::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use whatsapp_rust::{
    ErrorChainExt, SendError, anyhow,
    chrono::{DateTime, TimeDelta, Utc},
    prelude::Event,
    wacore::types::events::ConnectFailureReason as Reason,
};

use crate::logging::without_secrets;

/// Where WhatsApp names none.
pub const RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);
const FILE: &str = "refusal.json";
const LOG_IN: &str = "run `openclaw-supervisor channels login whatsapp`, with --account if it is not the default one";

/// Why WhatsApp ended a connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub error: Error,
    pub lasts: Lasts,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lasts {
    No,
    /// In seconds since the epoch.
    Until(i64),
    /// The keys are worthless.
    UntilLogin,
}

impl Refusal {
    pub fn of(event: &Event) -> Option<Self> {
        let new = |kind, lasts, message: String| Self { error: Error::new(kind, message), lasts };
        let ban = |length: TimeDelta, why: String| {
            let end = now().checked_add_signed(length).unwrap_or(DateTime::<Utc>::MAX_UTC);
            let message = format!("WhatsApp has banned this account for now ({why}); nothing is tried until {end}");
            new(ErrorKind::Permanent, Lasts::Until(end.timestamp()), message)
        };
        Some(match event {
            Event::LoggedOut(out) => {
                let what = match out.reason {
                    Reason::AccountLocked | Reason::UnknownLogout => {
                        "WhatsApp has locked or banned this account. The phone says more. If it lets you back in,"
                    }
                    _ => "logged out, from the phone or by WhatsApp. To link again,",
                };
                new(ErrorKind::Revoked, Lasts::UntilLogin, format!("{what} {LOG_IN}"))
            }
            Event::TemporaryBan(banned) => ban(banned.expire, banned.code.to_string()),
            Event::StreamReplaced(_) => new(
                ErrorKind::Conflict,
                Lasts::No,
                "replaced (409): another program connected with this device's keys, such as a copy of the state folder"
                    .into(),
            ),
            Event::ClientOutdated(_) => new(
                ErrorKind::Permanent,
                Lasts::No,
                "WhatsApp says that this client is too old; update the plugin".into(),
            ),
            Event::ConnectFailure(failure) if failure.reason == Reason::TempBanned => {
                ban(TimeDelta::hours(1), "it does not say for how long".into())
            }
            Event::ConnectFailure(failure) => {
                let kind = if failure.reason.should_reconnect() { ErrorKind::Passing } else { ErrorKind::Permanent };
                new(kind, Lasts::No, format!("WhatsApp refused the connection: {:?}", failure.reason))
            }
            _ => return None,
        })
    }

    /// One that lasts is written down, since knocking again can only make things worse for the account.
    pub fn keep(self, folder: &Path) -> Error {
        if self.lasts != Lasts::No
            && let Err(error) =
                serde_json::to_vec(&self).map_err(Into::into).and_then(|it| std::fs::write(folder.join(FILE), it))
        {
            log::warn!("cannot note the refusal: {error}");
        }
        self.error
    }

    pub fn in_force(folder: &Path) -> Option<Self> {
        let kept: Self = serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()?;
        (!matches!(kept.lasts, Lasts::Until(end) if end <= now().timestamp())).then_some(kept)
    }
}

fn now() -> DateTime<Utc> {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    DateTime::from_timestamp(seconds.try_into().unwrap_or_default(), 0).unwrap_or_default()
}

pub fn not_linked() -> Error {
    Error::permanent(format_args!("not linked; {LOG_IN}"))
}

/// Of a request or a message.
pub fn by_code(code: u16, wait_seconds: Option<u32>) -> Error {
    match code {
        429 => Error::rate_limited(wait_seconds.map_or(RATE_LIMIT_WAIT, |seconds| Duration::from_secs(seconds.into()))),
        408 | 500.. => Error::passing(format_args!("WhatsApp failed with {code}")),
        463 => Error::permanent("WhatsApp does not let this account start that chat (463); have them write first"),
        _ => Error::permanent(format_args!("WhatsApp refused it with {code}")),
    }
}

/// An error of the library. It seldom says how far a call got.
pub fn failed(error: anyhow::Error) -> Error {
    let refused = error.server_rejection().map(|it| (it.code, it.backoff));
    match (refused.or(error.http_status().map(|status| (status, None))), error.downcast_ref()) {
        (Some((code, wait)), _) => by_code(code, wait),
        (None, Some(SendError::InvalidRequest(why))) => Error::permanent(why),
        (None, Some(SendError::Internal(why))) if why.to_string().starts_with("encryption failed for all") => {
            Error::permanent("WhatsApp has no usable keys for that recipient")
        }
        (None, _) => Error::unconfirmed(without_secrets(&error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use whatsapp_rust::{
        ClientError, IqError,
        wacore::types::events::{ClientOutdated, ConnectFailure, LoggedOut, TempBanReason, TemporaryBan},
    };

    use super::*;

    fn banned(expire: TimeDelta) -> Event {
        Event::TemporaryBan(TemporaryBan::builder().code(TempBanReason::BlockedByUsers).expire(expire).build())
    }

    #[test]
    fn only_what_lasts_keeps_the_next_start_from_dialling() {
        let out = |reason| Event::LoggedOut(LoggedOut::builder().on_connect(true).reason(reason).build());
        let failure = |reason| Event::ConnectFailure(ConnectFailure::builder().reason(reason).build());
        for (event, kind, words, lasts) in [
            (out(Reason::LoggedOut), ErrorKind::Revoked, "logged out", true),
            (out(Reason::AccountLocked), ErrorKind::Revoked, "locked or banned", true),
            (banned(TimeDelta::days(1)), ErrorKind::Permanent, "banned", true),
            (banned(TimeDelta::MAX), ErrorKind::Permanent, "banned", true),
            (banned(TimeDelta::zero()), ErrorKind::Permanent, "banned", false),
            (failure(Reason::TempBanned), ErrorKind::Permanent, "banned", true),
            (failure(Reason::ServiceUnavailable), ErrorKind::Passing, "ServiceUnavailable", false),
            (failure(Reason::BadUserAgent), ErrorKind::Permanent, "BadUserAgent", false),
            (Event::ClientOutdated(ClientOutdated::builder().build()), ErrorKind::Permanent, "update", false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let error = Refusal::of(&event).unwrap().keep(folder.path());
            assert!(error.kind == kind && error.message.contains(words), "{error:?}");
            assert_eq!(Refusal::in_force(folder.path()).map(|kept| kept.error), lasts.then_some(error));
        }
    }

    #[test]
    fn the_librarys_errors_say_what_to_do_next() {
        let server = |code, backoff| {
            SendError::Iq(IqError::ServerError { code, text: String::new(), error_type: None, backoff })
        };
        for (error, kind) in [
            (server(429, Some(7)), ErrorKind::RateLimited { wait_ms: 7000 }),
            (server(429, None), ErrorKind::RateLimited { wait_ms: 60_000 }),
            (server(403, None), ErrorKind::Permanent),
            (server(503, None), ErrorKind::Passing),
            (SendError::InvalidRequest("no".into()), ErrorKind::Permanent),
            (SendError::Client(ClientError::NotConnected), ErrorKind::Unconfirmed),
        ] {
            assert_eq!(failed(error.into()).kind, kind);
        }
    }
}
