//! Why an agent could not start or finish a turn.

use std::time::Duration;

/// `message` is for the person: plain words that name the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// How long the provider asks to be left alone.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Permanent: the program is not installed.
    MissingProgram,
    /// Permanent: the settings cannot work.
    Config,
    /// The subscription login is missing or has expired. The agent is ended, so that the next one
    /// reads the new login.
    NotSignedIn,
    /// The provider rejected the key.
    Auth,
    /// The account is out of credit.
    Billing,
    RateLimit,
    /// The provider has no such model, or not at this address.
    UnknownModel,
    /// The provider is overloaded or has a fault of its own.
    Overloaded,
    /// The provider could not be reached, or fell silent.
    Unreachable,
    /// The conversation no longer fits the model's context window.
    Overflow,
    /// The conversation named by `resume` is gone. Nothing of the turn has run.
    ResumeLost,
    /// The process ended, or never became ready.
    Crashed,
    /// The process said something that cannot be trusted or understood, and was ended.
    Protocol,
    /// The model went round in circles, or on for too long, and was stopped.
    Stuck,
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    /// For an overflow that compacting has not cured. Groq reports its limit on a minute's tokens as one, and then another
    /// model may help where a new conversation would not.
    pub(crate) fn past_compacting(self) -> Self {
        let is_allowance = self.kind == FailureKind::Overflow && self.detail().contains("tokens per minute");
        if is_allowance { model_failure(FailureKind::Other, self.detail()) } else { self }
    }

    /// The provider's own words in a [`model_failure`], which follow our sentences.
    pub(crate) fn detail(&self) -> &str {
        self.message.split_once(". (").and_then(|(_, detail)| detail.strip_suffix(')')).unwrap_or_default()
    }
}

impl FailureKind {
    /// What a provider's HTTP status and error text amount to.
    pub(crate) fn of_response(status: Option<u64>, text: &str) -> Self {
        const BILLING: &[&str] = &[
            "insufficient_quota",
            "credit balance",
            "insufficient balance",
            "insufficient credits",
            "billing_hard_limit",
            "billing_error",
            "arrearage",
            "accountoverdue",
            "specified api usage limits",
            "used all available credits",
            "credits are depleted",
        ];
        const OVERFLOW: &[&str] = &[
            "context_length_exceeded",
            "context window",
            "context length",
            "context size",
            "context limit",
            "prompt is too long",
            "input is too long",
            "maximum prompt length",
            "exceeds the maximum number of tokens",
            "exceeded model token limit",
            "range of input length",
            "max_prompt_tokens_exceeded",
            "maximum model length",
            "prompt exceeds max length",
            "prompt too long",
            "more than max tokens allowed",
            "exceed max message tokens",
        ];
        const UNKNOWN_MODEL: &[&str] = &["model_not_found", "invalid model", "not a valid model", "model not exist"];
        // Google and xAI refuse a key with 400.
        const BAD_KEY: &[&str] = &["api_key_invalid", "incorrect api key", "authentication_error"];
        let text = text.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        match status {
            // Groq could not parse the model's call, which it quotes. Another try may well work.
            _ if says(&["tool_use_failed"]) => Self::Overloaded,
            // OpenRouter's moderation quotes the prompt, and objects to that alone.
            Some(403) if says(&["flagged_input"]) => Self::Other,
            // Alibaba calls its limit on a minute's tokens a quota.
            _ if says(&["error-code#token-limit"]) => Self::RateLimit,
            _ if status == Some(402) || says(BILLING) => Self::Billing,
            _ if matches!(status, Some(404 | 410)) || says(UNKNOWN_MODEL) => Self::UnknownModel,
            _ if matches!(status, Some(401 | 403)) || says(BAD_KEY) => Self::Auth,
            Some(429) => Self::RateLimit,
            _ if status == Some(413) || says(OVERFLOW) => Self::Overflow,
            Some(408 | 504) => Self::Unreachable,
            Some(500..) => Self::Overloaded,
            // An error in the middle of a stream has no status.
            None if says(&["rate_limit", "rate limit"]) => Self::RateLimit,
            None if says(&["overloaded", "server_error", "api_error"]) => Self::Overloaded,
            None if says(&["timeout_error"]) => Self::Unreachable,
            _ => Self::Other,
        }
    }
}

/// A failed model call, in the same words whichever runtime made it. `detail` is the provider's own.
pub(crate) fn model_failure(kind: FailureKind, detail: &str) -> Failure {
    let summary = match kind {
        FailureKind::Auth => "The model provider refused the key. Check its apiKey under models.providers.",
        FailureKind::Billing => {
            "The account with the model provider is out of credit. Top it up, or use another model."
        }
        FailureKind::UnknownModel => {
            "The model provider does not know this model. Check its id (`openclaw-supervisor models scan` lists them) \
             and the baseUrl, which usually ends in /v1."
        }
        FailureKind::RateLimit => {
            "The model provider's rate or usage limit is reached. Try later, or use another model."
        }
        FailureKind::Overloaded => "The model provider is overloaded or failing. Try again shortly.",
        FailureKind::Unreachable => "The model provider did not answer. Check the network and the provider's baseUrl.",
        FailureKind::Overflow => {
            "The conversation no longer fits the model's context window. Send /new to start afresh."
        }
        _ => "The model call failed.",
    };
    Failure::new(kind, format!("{summary} ({})", excerpt(detail.trim(), 600)))
}

pub(crate) fn resume_lost(program: &str) -> Failure {
    Failure::new(FailureKind::ResumeLost, format!("{program} no longer has the earlier conversation."))
}

/// No convention covers this, so it goes by the words that such programs use.
pub(crate) fn says_conversation_is_gone(complaint: &str, id: &str) -> bool {
    const NAMES: [&str; 3] = ["session", "conversation", "thread"];
    const GONE: [&str; 8] = [
        "{} not found",
        "no {}",
        "no such {}",
        "unknown {}",
        "invalid {}",
        "{} does not exist",
        "no previous {}",
        "no rollout found for {}",
    ];
    let mut complaint = complaint.to_lowercase();
    // An "invalid session token" is a lost sign-in, after which the conversation is still there.
    for credential in ["token", "key", "cookie", "credential"] {
        complaint = complaint.replace(&format!("session {credential}"), credential);
    }
    // Leaves out the id, which often stands in the middle of the phrase.
    let words = complaint.split([' ', '\n', ':', '.', ',']).filter(|word| word.chars().all(char::is_alphabetic));
    let words = words.filter(|word| !matches!(*word, "" | "id" | "with") && !word.eq_ignore_ascii_case(id));
    let words = words.collect::<Vec<_>>().join(" ");
    NAMES.iter().any(|name| GONE.iter().any(|phrase| words.contains(&phrase.replace("{}", name))))
}

/// The first `limit` characters, with any cut marked.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}… [{} more bytes]", &text[..end], text.len() - end),
        None => text.to_owned(),
    }
}

/// A program's own words, without what was meant for a terminal.
pub(crate) fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().into_iter();
    let rest = pieces.map(|piece| piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest));
    first.chain(rest).collect::<String>().replace('\x1b', "").trim().to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_lost_sign_in_is_no_lost_conversation() {
        for (complaint, is_gone) in [
            ("Error: Session Blue not found.", true),
            ("No previous sessions found", true),
            ("invalid session id: 7f3a", true),
            ("Error: invalid session token", false),
            ("no session key is set", false),
            ("ChatSession 7f3a not found.\nToken usage: 0", true),
        ] {
            assert_eq!(super::says_conversation_is_gone(complaint, "Blue"), is_gone, "{complaint}");
        }
    }
}
