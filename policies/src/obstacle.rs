//! Something in a command that no allowlist entry can make pass.

use crate::display::quote;
use crate::shell::{MAX_DEPTH, Refusal};
use crate::{Rule, Verdict};

#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub verdict: Verdict,
    /// It could run a command that the policy has not seen, and so could get past a `deny` or `alwaysAsk` rule.
    pub hides_commands: bool,
}

impl Obstacle {
    /// `problem` completes a sentence that starts with the word.
    pub fn new(rule: Rule, word: &str, problem: &str) -> Self {
        Self { verdict: Verdict::ask(rule, word, format!("{} {problem}", quote(word))), hides_commands: false }
    }

    pub fn hiding(rule: Rule, word: &str, problem: &str) -> Self {
        Self { hides_commands: true, ..Self::new(rule, word, problem) }
    }

    pub fn limit(limit: &str) -> Self {
        let reason = format!("the command is past the policy's limit of {limit}; split it up");
        Self { verdict: Verdict::new(crate::Decision::Ask, Rule::Limit, None, reason), hides_commands: true }
    }
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::TooDeep => Self::limit(&format!("{MAX_DEPTH} levels of nesting")),
            Refusal::Syntax { near, problem } => {
                Self::hiding(Rule::Syntax, &near, &format!("cannot be checked: it is part of {problem}"))
            }
        }
    }
}
