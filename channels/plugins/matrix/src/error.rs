//! Sorts the homeserver's and the SDK's failures by what the supervisor should do next.

use std::time::{Duration, SystemTime};

use matrix_sdk::{
    HttpError,
    media::MediaError,
    ruma::api::error::{self as api, RetryAfter},
};
use openclaw_channels::{Error, ErrorKind};

/// For a 429 that names no wait.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

pub fn sdk(error: impl Into<matrix_sdk::Error>) -> Error {
    let error = error.into();
    match (error.as_client_api_error(), &error) {
        (Some(refusal), _) => refused(refusal),
        (_, matrix_sdk::Error::WrongRoomState(_)) => Error::permanent("the bot is not in that room"),
        (_, matrix_sdk::Error::Media(MediaError::MediaTooLargeToUpload { .. })) => Error::permanent(error),
        (_, matrix_sdk::Error::Http(http)) if left_unanswered(http) => Error::unconfirmed(passing(&error)),
        _ => passing(&error),
    }
}

/// The request went out, and no answer that can be read came back.
fn left_unanswered(error: &HttpError) -> bool {
    match error {
        HttpError::Reqwest(error) => !error.is_connect() && !error.is_builder(),
        HttpError::Api(error) => matches!(**error, api::FromHttpResponseError::Deserialization(_)),
        _ => false,
    }
}

pub fn refused(error: &api::Error) -> Error {
    if let Some(api::ErrorKind::LimitExceeded(limit)) = error.error_kind() {
        return Error::rate_limited(match limit.retry_after {
            Some(RetryAfter::Delay(wait)) => wait,
            Some(RetryAfter::DateTime(end)) => end.duration_since(SystemTime::now()).unwrap_or_default(),
            None => DEFAULT_WAIT,
        });
    }
    let from_matrix = error.error_kind().is_some();
    let message = format!("the homeserver answered {:.300}", error.to_string());
    match error.status_code.as_u16() {
        429 => Error::rate_limited(DEFAULT_WAIT),
        401 if from_matrix => Error::new(ErrorKind::Revoked, format_args!("{message}; the access token is revoked")),
        504 => Error::unconfirmed(message),
        413 => Error::permanent(message),
        // Anything else comes from a proxy in between, and says nothing of the request.
        400..500 if from_matrix => Error::permanent(message),
        _ => Error::passing(message),
    }
}

/// With the innermost cause, since the outer ones only say that a request failed.
pub fn passing(error: &(dyn std::error::Error + 'static)) -> Error {
    match std::iter::successors(error.source(), |cause| cause.source()).last() {
        Some(cause) => Error::passing(format_args!("{error}: {cause}")),
        None => Error::passing(error),
    }
}
