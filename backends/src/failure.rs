//! Why an agent could not start or finish a turn.

/// `message` is for the person: plain words that name the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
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
    RateLimit,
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
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl FailureKind {
    /// What a provider's HTTP status and error text amount to.
    pub(crate) fn of_response(status: Option<u64>, text: &str) -> Self {
        const OVERFLOW: [&str; 5] =
            ["context_length_exceeded", "context window", "context length", "context size", "prompt is too long"];
        let text = text.to_lowercase();
        match status {
            Some(401 | 403) => Self::Auth,
            Some(429) => Self::RateLimit,
            _ if OVERFLOW.iter().any(|phrase| text.contains(phrase)) => Self::Overflow,
            Some(413) => Self::Overflow,
            Some(500..) => Self::Overloaded,
            _ => Self::Other,
        }
    }
}

/// A failed model call, in the same words whichever runtime made it. `detail` is the provider's own.
pub(crate) fn model_failure(kind: FailureKind, detail: &str) -> Failure {
    let summary = match kind {
        FailureKind::Auth => "The model provider refused the key. Check its apiKey under models.providers.",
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

/// The first `limit` characters, with any cut marked.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}… [{} more bytes]", &text[..end], text.len() - end),
        None => text.to_owned(),
    }
}
