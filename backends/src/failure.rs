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
