//! Puts a call to each policy that bears on it. The strictest answer holds.

use std::path::{Path, PathBuf};

use openclaw_node::{Cell, Widening};
use openclaw_policies::files::{self, Access, FileRules};
use openclaw_policies::tools::{Caller, Sender, ToolPolicy};
use openclaw_policies::{ApprovalsFile, Ask, CommandPolicy, Decision, Rule, Security, Verdict};
use tokio::task::block_in_place;

use super::Call;
use crate::config::{Agent, Settings};
use crate::inbox::{Origin, Profile};
use crate::tools::{Errand, Reach};

/// The policies of one agent, for one person, as the settings stand now.
pub struct Judge {
    pub commands: CommandPolicy,
    pub tools: ToolPolicy,
    files: FileRules,
    is_guest: bool,
    /// Those of the agents that handed the work down.
    above: Vec<Judge>,
}

impl Judge {
    pub fn new(settings: &Settings, agent: &Agent, grants: &ApprovalsFile, origin: &Origin, model: &str) -> Self {
        let handed_down_by = origin.as_delegate().into_iter().flat_map(|delegate| &delegate.agents);
        let above = handed_down_by.filter(|id| **id != agent.id).map(|id| match settings.agents.get(id) {
            Some(above) => Self::of_one(settings, above, grants, origin, model),
            None => {
                let mut nothing = Self::of_one(settings, agent, grants, origin, model);
                nothing.tools.restrict(format!("the removal of the agent {id}, which started this"), Vec::new());
                nothing
            }
        });
        Self { above: above.collect(), ..Self::of_one(settings, agent, grants, origin, model) }
    }

    fn of_one(settings: &Settings, agent: &Agent, grants: &ApprovalsFile, origin: &Origin, model: &str) -> Self {
        let (delegate, origin) = (origin.as_delegate(), origin.principal());
        let (global, own) = (&settings.config.tools, Some(&agent.entry.tools));
        let commands =
            CommandPolicy::new(&global.exec, Some(&agent.entry.tools.exec), grants, &agent.id, &settings.home.user);
        let sender = match origin {
            Origin::Chat { route, sender, .. } => Some(Sender {
                channel: &route.channel,
                id: &sender.id,
                e164: None,
                username: None,
                name: Some(&sender.name),
            }),
            Origin::Operator { .. } | Origin::Delegate(_) => None,
        };
        let group = settings.chats.group_tools(origin);
        let caller = Caller {
            owner: origin.is_owner(),
            model,
            sender,
            group: group.as_ref(),
            depth: delegate.map_or(0, |delegate| delegate.depth),
            max_depth: crate::tasks::max_depth(settings),
        };
        let mut tools = ToolPolicy::new(global, own, &caller);
        for list in delegate.iter().flat_map(|delegate| &delegate.tools) {
            tools.restrict("the tools that this work was started with".into(), list.clone());
        }
        let is_guest = origin.profile() != Profile::Owner;
        let opened = |paths: &[PathBuf]| {
            paths.iter().filter(|_| !is_guest).map(|path| settings.home.resolve(&path.to_string_lossy())).collect()
        };
        let files = FileRules {
            workspace: PathBuf::new(),
            skills: Vec::new(),
            readable: opened(&agent.sandbox.read),
            writable: opened(&agent.sandbox.write),
            workspace_only: global.workspace_only(own),
            security: commands.security(),
            ask: commands.ask(),
        };
        Self { commands, tools, files, is_guest, above: Vec::new() }
    }

    /// Whether a call of this tool could pass at all.
    pub fn offers(&self, tool: &str) -> bool {
        self.above.iter().chain([self]).all(|judge| judge.tools.check(tool).decision != Decision::Deny)
    }

    pub fn check(&self, call: &Call, cell: &Cell) -> Verdict {
        self.above.iter().map(|above| above.check_alone(call, cell)).fold(self.check_alone(call, cell), stricter)
    }

    fn check_alone(&self, call: &Call, cell: &Cell) -> Verdict {
        let specific = match call {
            Call::Planning { .. } => {
                return verdict(Decision::Allow, Rule::Tool, "an agent's own planning touches nothing");
            }
            Call::Host { .. } => return verdict(Decision::Ask, Rule::Host, "this host is not in sandbox.hosts"),
            Call::Tool { name, .. } => return self.unlisted_tool(self.tools.check(name)),
            Call::Own { request } => {
                let by_name = self.tools.check(&request.name);
                let concern = request.concern.as_ref().map(|why| verdict(Decision::Ask, Rule::Tool, why));
                return self.unlisted_tool(concern.into_iter().fold(by_name, stricter));
            }
            Call::Message { errand } => self.message(errand),
            Call::Command { plan, env } => {
                let env: Vec<_> = env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
                // A huge command can take most of a second, and every look-up touches the disk.
                let command =
                    block_in_place(|| self.commands.check_with_env(plan.command(), &env, plan.cwd(), cell.resolver()));
                self.widened(command, plan.widening())
            }
            Call::File { .. } | Call::AgentRead { .. } | Call::AgentWrite { .. } => self.file_access(call, cell),
        };
        stricter(specific, self.tools.check(call.tool()))
    }

    /// The verdict on a plain command, even one that could not be prepared to run.
    pub fn check_command(&self, command: &str, cwd: &Path, cell: &Cell) -> Verdict {
        stricter(self.commands.check(command, cwd, cell.resolver()), self.tools.check("exec"))
    }

    /// For a call that nobody answered. Only a command inside the sandbox can pass, and only by `askFallback`.
    pub fn fallback(&self, call: &Call, cell: &Cell) -> Verdict {
        self.above.iter().map(|above| above.fallback_alone(call, cell)).fold(self.fallback_alone(call, cell), stricter)
    }

    fn fallback_alone(&self, call: &Call, cell: &Cell) -> Verdict {
        match call {
            Call::Command { plan, env } if *plan.widening() == Widening::None => {
                let env: Vec<_> = env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
                self.commands.fallback_with_env(plan.command(), &env, plan.cwd(), cell.resolver())
            }
            _ => verdict(Decision::Deny, Rule::AskFallback, "nobody answered in time"),
        }
    }

    /// More than the sandbox gives always asks, and is never granted for good.
    fn widened(&self, command: Verdict, widening: &Widening) -> Verdict {
        let wider = match widening {
            Widening::None => return command,
            _ if self.is_guest => {
                verdict(Decision::Deny, Rule::Elevated, "only an owner's own conversation can go beyond the sandbox")
            }
            Widening::Elevated => self.tools.check_elevated(),
            Widening::Paths { .. } => verdict(Decision::Ask, Rule::Workspace, "it asks for paths outside the sandbox"),
        };
        let programs = command.programs.clone();
        Verdict { grants: Vec::new(), programs, ..stricter(wider, command) }
    }

    /// What is sent to another chat leaves the machine, so it asks as a connection to a new host does.
    fn message(&self, errand: &Errand) -> Verdict {
        let place = match errand.reach {
            Reach::Here => verdict(Decision::Allow, Rule::Tool, "it stays in the chat that asked"),
            _ if self.is_guest => {
                verdict(Decision::Deny, Rule::Tool, "only an owner's own conversation can reach another chat")
            }
            Reach::Owner => verdict(Decision::Allow, Rule::Tool, "it goes to an owner"),
            Reach::Elsewhere => self.unlisted_tool(verdict(
                Decision::Ask,
                Rule::Tool,
                "it reaches another chat than the one that asked",
            )),
        };
        if errand.file().is_some() { stricter(place, self.tools.check("read")) } else { place }
    }

    fn file_access(&self, call: &Call, cell: &Cell) -> Verdict {
        let access = if call.tool() == "read" { Access::Read } else { Access::Write };
        let (workspace, skills) = (cell.workspace().to_owned(), cell.skill_folders().to_vec());
        let rules = FileRules { workspace, skills, ..self.files.clone() };
        let check =
            |path: &PathBuf| files::check(access, &cell.absolute(path), cell.workspace(), &rules, cell.resolver());
        let unnamed = || verdict(Decision::Ask, Rule::Workspace, "the call names no file");
        call.paths().iter().map(check).reduce(stricter).unwrap_or_else(unnamed)
    }

    /// An unknown tool may do anything that a command can, so `security` and `ask` hold for it too.
    fn unlisted_tool(&self, found: Verdict) -> Verdict {
        match (found.decision, self.commands.security(), self.commands.ask()) {
            (Decision::Ask, Security::Full, Ask::Off | Ask::OnMiss) => {
                verdict(Decision::Allow, Rule::Security, "security is \"full\"")
            }
            (Decision::Ask, Security::Deny, _) | (Decision::Ask, _, Ask::Off) => {
                Verdict { decision: Decision::Deny, ..found }
            }
            _ => found,
        }
    }
}

/// The first, if they are equally strict.
fn stricter(first: Verdict, second: Verdict) -> Verdict {
    if second.decision > first.decision { second } else { first }
}

fn verdict(decision: Decision, rule: Rule, reason: &str) -> Verdict {
    Verdict { decision, rule, word: None, reason: reason.to_owned(), grants: Vec::new(), programs: Vec::new() }
}
