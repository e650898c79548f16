//! The answer to every question that the policy is asked.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Grant;

/// Ordered from the most to the least permissive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// The rule that decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// `security` is `deny` or `full`.
    Security,
    /// `ask` is `always`.
    Ask,
    /// Nobody answered, so `askFallback` decided.
    AskFallback,
    /// `tools.exec.host` names a place where commands cannot run.
    ExecHost,
    /// An entry of `tools.exec.deny`.
    Deny,
    /// An entry of `tools.exec.alwaysAsk`.
    AlwaysAsk,
    /// Every program is on the allowlist, or one is not.
    Allowlist,
    /// A safe bin was given more than its standard input.
    SafeBin,
    /// The command cannot be parsed with certainty.
    Syntax,
    /// The command is too long or too deeply nested.
    Limit,
    /// A word's value is known only at run time.
    Expansion,
    /// A redirection writes a file or opens a connection.
    Redirection,
    /// A variable that changes what programs do is set.
    Variable,
    /// An option, script or builtin runs code that the policy cannot see.
    RunsCode,
    /// A file is inside, or outside, the agent's folders.
    Workspace,
    /// A file causes later execution.
    ProtectedFile,
    /// A host is listed, or is not.
    Host,
    /// A loopback, private or otherwise special address.
    PrivateAddress,
    /// A layer of the tool policy.
    Tool,
    /// A tool that only owners may use.
    OwnerOnly,
    /// A tool that the policy has never heard of.
    UnknownTool,
    /// `tools.elevated`.
    Elevated,
}

/// A decision with its explanation. `word` and `reason` quote the agent's text as it is: pass them through
/// [`display::escape`](crate::display::escape) before a person sees them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub decision: Decision,
    pub rule: Rule,
    /// The word at fault.
    pub word: Option<String>,
    /// Why, and how to rephrase or which setting applies.
    pub reason: String,
    /// Commands only: what allow-always would store. Empty when it cannot be offered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
    /// Commands only: the programs that were found, in order, with symlinks resolved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<PathBuf>,
}

impl Verdict {
    pub(crate) fn allow(rule: Rule, reason: impl Into<String>) -> Self {
        Self::new(Decision::Allow, rule, None, reason.into())
    }

    pub(crate) fn ask(rule: Rule, word: &str, reason: impl Into<String>) -> Self {
        Self::new(Decision::Ask, rule, Some(word), reason.into())
    }

    pub(crate) fn deny(rule: Rule, word: &str, reason: impl Into<String>) -> Self {
        Self::new(Decision::Deny, rule, Some(word), reason.into())
    }

    pub(crate) fn new(decision: Decision, rule: Rule, word: Option<&str>, reason: String) -> Self {
        Self { decision, rule, word: word.map(str::to_owned), reason, grants: Vec::new(), programs: Vec::new() }
    }

    /// The same verdict where nobody may be asked.
    pub(crate) fn without_asking(self) -> Self {
        let reason = format!("{} (refused without a prompt, because tools.exec.ask is off)", self.reason);
        Self { decision: Decision::Deny, reason, grants: Vec::new(), ..self }
    }
}
