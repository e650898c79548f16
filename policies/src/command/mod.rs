//! Which shell commands run unasked.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::resolver::expand_home;
use crate::{ApprovalsFile, Ask, ExecSettings, Resolver, Rule, Security, Verdict};

/// An entry of `tools.exec.deny` or `tools.exec.alwaysAsk`, such as `git push --force`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct CommandRule(String);

/// The command policy of one agent. Cheap to build; rebuild it when the config or the approvals file changes.
#[derive(Clone, Debug)]
pub struct CommandPolicy {
    security: Security,
    ask: Ask,
    timeout: Duration,
    path_prepend: Vec<PathBuf>,
}

impl CommandPolicy {
    /// `user_home` is what `~` means in the settings and in allowlist patterns.
    pub fn new(
        global: &ExecSettings,
        agent: Option<&ExecSettings>,
        approvals: &ApprovalsFile,
        agent_id: &str,
        user_home: &Path,
    ) -> Self {
        let own = agent.unwrap_or(global);
        let (security, ask) = own.security_and_ask();
        let file = approvals.limits(agent_id);
        Self {
            security: security.max(file.security).unwrap_or_default(),
            ask: ask.max(file.ask).unwrap_or_default(),
            timeout: Duration::from_secs(own.timeout_seconds.map_or(1800, u64::from)),
            path_prepend: own.path_prepend.iter().flatten().map(|dir| expand_home(dir, user_home)).collect(),
        }
    }

    /// Judges one shell string, to be run by non-interactive bash in the absolute folder `cwd`.
    pub fn check(&self, command: &str, _cwd: &Path, _resolver: &dyn Resolver) -> Verdict {
        Verdict::ask(Rule::Syntax, command, "the command cannot be parsed")
    }

    /// The verdict under `askFallback`, for a command that [`check`](Self::check) asked about and nobody answered:
    /// allow or deny.
    pub fn fallback(&self, command: &str, _cwd: &Path, _resolver: &dyn Resolver) -> Verdict {
        Verdict::deny(Rule::AskFallback, command, "nobody answered")
    }

    /// Like [`check`](Self::check), for a command that the `exec` tool was given together with `env` overrides.
    pub fn check_with_env(&self, command: &str, _env: &[(&str, &str)], cwd: &Path, resolver: &dyn Resolver) -> Verdict {
        self.check(command, cwd, resolver)
    }

    /// Like [`fallback`](Self::fallback), with `env` overrides.
    pub fn fallback_with_env(
        &self,
        command: &str,
        _env: &[(&str, &str)],
        cwd: &Path,
        resolver: &dyn Resolver,
    ) -> Verdict {
        self.fallback(command, cwd, resolver)
    }

    pub fn security(&self) -> Security {
        self.security
    }

    pub fn ask(&self) -> Ask {
        self.ask
    }

    /// How long a command may run unless the tool call says otherwise.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Folders to put in front of the command's `PATH`, and of the resolver's.
    pub fn path_prepend(&self) -> &[PathBuf] {
        &self.path_prepend
    }
}
