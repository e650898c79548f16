//! codex's account of a failed turn.

use serde_json::Value;

use crate::failure::model_failure;
use crate::json::Fields;
use crate::{Failure, FailureKind};

pub(super) fn classify(error: &Value) -> Failure {
    let text = format!("{} {}", error.text("message"), error.text("additionalDetails"));
    // It is a bare name, or an object of one name and its details.
    let (name, status) = match &error["codexErrorInfo"] {
        Value::Object(info) => {
            info.iter().next().map_or(("", None), |(name, details)| (name.as_str(), details["httpStatusCode"].as_u64()))
        }
        info => (info.as_str().unwrap_or_default(), None),
    };
    let kind = match (name, status) {
        ("contextWindowExceeded", _) => FailureKind::Overflow,
        ("unauthorized", _) => FailureKind::Auth,
        ("serverOverloaded" | "internalServerError", _) => FailureKind::Overloaded,
        _ if text.contains("Quota exceeded") => FailureKind::Billing,
        _ if name.ends_with("LimitExceeded") => FailureKind::RateLimit,
        ("httpConnectionFailed" | "responseStreamConnectionFailed" | "responseStreamDisconnected", None) => {
            FailureKind::Unreachable
        }
        _ => FailureKind::of_response(status, &text),
    };
    model_failure(kind, &text)
}
