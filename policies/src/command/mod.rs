//! Which shell commands run unasked.

mod allowlist;
mod rules;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use allowlist::Allowlist;
pub use rules::CommandRule;
use rules::Match;

use crate::display::quote;
use crate::plan::{self, Plan};
use crate::resolver::expand_home;
use crate::{ApprovalsFile, Ask, Decision, ExecHost, ExecSettings, Grant, Resolver, Rule, Security, Verdict};

const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;
/// More than this cannot be read on a card.
const MAX_GRANTS: usize = 16;

/// The command policy of one agent. Cheap to build; rebuild it when the config or the approvals file changes.
#[derive(Clone, Debug)]
pub struct CommandPolicy {
    security: Security,
    ask: Ask,
    ask_fallback: Security,
    wants_node: bool,
    allowlist: Allowlist,
    deny: Vec<CommandRule>,
    always_ask: Vec<CommandRule>,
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
        let ((security, ask), (global_security, global_ask)) = (own.security_and_ask(), global.security_and_ask());
        let file = approvals.limits(agent_id);
        let sections = || std::iter::once(global).chain(agent);
        let timeout = own.timeout_seconds.or(global.timeout_seconds).map_or(DEFAULT_TIMEOUT_SECONDS, u64::from);
        let path_prepend = own.path_prepend.as_ref().or(global.path_prepend.as_ref());
        Self {
            // An absent value ranks below any other, so it imposes nothing.
            security: security.or(global_security).max(file.security).unwrap_or_default(),
            ask: ask.or(global_ask).max(file.ask).unwrap_or_default(),
            ask_fallback: own.ask_fallback.or(global.ask_fallback).max(file.ask_fallback).unwrap_or(Security::Deny),
            wants_node: own.host.or(global.host) == Some(ExecHost::Node),
            allowlist: Allowlist::new(global, own, approvals.grants_for(agent_id), user_home),
            deny: sections().flat_map(|section| section.deny.clone()).collect(),
            always_ask: sections().flat_map(|section| section.always_ask.clone()).collect(),
            timeout: Duration::from_secs(timeout),
            path_prepend: path_prepend.into_iter().flatten().map(|folder| expand_home(folder, user_home)).collect(),
        }
    }

    /// The same policy for commands that run on a node.
    pub fn on_node(self) -> Self {
        Self { wants_node: false, ..self }
    }

    /// Judges one shell string, to be run by non-interactive bash in the absolute folder `cwd`.
    pub fn check(&self, command: &str, cwd: &Path, resolver: &dyn Resolver) -> Verdict {
        self.check_with_env(command, &[], cwd, resolver)
    }

    /// The verdict under `askFallback`, for a command that [`check`](Self::check) asked about and nobody answered:
    /// allow or deny. What a `deny` or `alwaysAsk` rule may match is always denied.
    pub fn fallback(&self, command: &str, cwd: &Path, resolver: &dyn Resolver) -> Verdict {
        self.fallback_with_env(command, &[], cwd, resolver)
    }

    /// Like [`check`](Self::check), for a command that the `exec` tool was given together with `env` overrides.
    pub fn check_with_env(&self, command: &str, env: &[(&str, &str)], cwd: &Path, resolver: &dyn Resolver) -> Verdict {
        let plan = plan::trace(command, env, cwd, resolver);
        let ruled = self.overrule(&plan);
        let listed = || self.by_allowlist(&plan, resolver);
        let verdict = match (ruled, self.security, self.ask) {
            (Some(denied), ..) if denied.decision == Decision::Deny => denied,
            (ruled, Security::Allowlist, Ask::Off) => {
                match listed() {
                    missed if missed.decision == Decision::Ask => missed.without_asking(),
                    allowed => ruled.map_or(allowed, |ruled| {
                        if ruled.rule == Rule::AlwaysAsk { ruled } else { ruled.without_asking() }
                    }),
                }
            }
            (Some(ruled), ..) => ruled,
            (None, _, Ask::Always) => Verdict::new(Decision::Ask, Rule::Ask, None, "tools.exec.ask is always".into()),
            (None, Security::Full, _) => Verdict::allow(Rule::Security, "tools.exec.security is full"),
            (None, ..) => listed(),
        };
        Verdict { programs: programs(&plan), ..verdict }
    }

    /// Like [`fallback`](Self::fallback), with `env` overrides.
    pub fn fallback_with_env(
        &self,
        command: &str,
        env: &[(&str, &str)],
        cwd: &Path,
        resolver: &dyn Resolver,
    ) -> Verdict {
        let plan = plan::trace(command, env, cwd, resolver);
        let unanswered = |why: &str, word| {
            Verdict::new(Decision::Deny, Rule::AskFallback, word, format!("nobody answered, and {why}"))
        };
        let verdict = match (self.overrule(&plan), self.ask_fallback) {
            (Some(denied), _) if denied.decision == Decision::Deny => denied,
            (Some(ruled), _) => unanswered(&ruled.reason, ruled.word.as_deref()),
            (None, Security::Deny) => unanswered("tools.exec.askFallback is deny", None),
            (None, Security::Full) => Verdict::allow(Rule::AskFallback, "tools.exec.askFallback is full"),
            (None, Security::Allowlist) => match self.by_allowlist(&plan, resolver) {
                allowed if allowed.decision == Decision::Allow => Verdict { rule: Rule::AskFallback, ..allowed },
                missed => unanswered(&missed.reason, missed.word.as_deref()),
            },
        };
        Verdict { programs: programs(&plan), ..verdict }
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

    /// The settings and rules that outrank any allow.
    fn overrule(&self, plan: &Plan) -> Option<Verdict> {
        if self.security == Security::Deny {
            return Some(Verdict::new(Decision::Deny, Rule::Security, None, "tools.exec.security is deny".into()));
        }
        if self.wants_node {
            let reason = "tools.exec.host is \"node\", so nothing runs on this machine; use the `exec` tool";
            return Some(Verdict::deny(Rule::ExecHost, "node", reason));
        }
        let lists = [(&self.deny, Rule::Deny, "deny"), (&self.always_ask, Rule::AlwaysAsk, "alwaysAsk")];
        for wanted in [Match::Yes, Match::Maybe] {
            for (rules, rule, setting) in lists {
                let mut pairs = plan.runs.iter().flat_map(|run| rules.iter().map(move |entry| (run, entry)));
                let Some((run, entry)) = pairs.find(|(run, entry)| entry.matches(run) == wanted) else { continue };
                let entry = format!("{} in tools.exec.{setting}", quote(&entry.to_string()));
                if wanted == Match::Maybe {
                    let word = run.args.iter().find(|arg| !arg.known).map_or(run.name.as_str(), |arg| arg.word());
                    return Some(Verdict::ask(
                        rule,
                        word,
                        format!("{} could make the command match {entry}", quote(word)),
                    ));
                }
                let decision = if rule == Rule::Deny { Decision::Deny } else { Decision::Ask };
                return Some(Verdict::new(decision, rule, Some(&run.name), format!("the command matches {entry}")));
            }
        }
        let (_, _, setting) = lists.into_iter().find(|(rules, ..)| !rules.is_empty())?;
        let hidden = plan.obstacles.iter().find(|obstacle| obstacle.hides_commands)?.verdict.clone();
        Some(Verdict { reason: format!("{} (so tools.exec.{setting} cannot be applied)", hidden.reason), ..hidden })
    }

    fn by_allowlist(&self, plan: &Plan, resolver: &dyn Resolver) -> Verdict {
        if let Some(obstacle) = plan.obstacles.first() {
            return obstacle.verdict.clone();
        }
        let only_reads = plan.runs.iter().all(|run| run.covered || run.reading.read_only);
        let mut misses =
            plan.runs.iter().filter_map(|run| Some((run, self.allowlist.miss(run, only_reads, resolver)?)));
        let Some((first, verdict)) = misses.next() else {
            return Verdict::allow(Rule::Allowlist, "everything that the command runs is on the allowlist");
        };
        let mut grants: Vec<Grant> = Vec::new();
        for run in std::iter::once(first).chain(misses.map(|(run, _)| run)) {
            match allowlist::grant_for(run, resolver) {
                Some(grant) if grants.contains(&grant) => {}
                Some(grant) if grants.len() < MAX_GRANTS => grants.push(grant),
                _ => return verdict,
            }
        }
        Verdict { grants, ..verdict }
    }
}

fn programs(plan: &Plan) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let found = plan.runs.iter().filter_map(|run| run.program.as_ref()).map(|program| &program.real);
    found.filter(|real| seen.insert(*real)).cloned().collect()
}
